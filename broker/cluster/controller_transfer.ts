import type { Peer, Peers } from "../peers/peers.ts";
import type { Quorum } from "./quorum.ts";

/** A slower disk would drag out the election, for which the candidate has to sync its vote. */
const MAX_SUCCESSOR_SYNC_MS = 250;

/**
 * Only the controller sends out the metadata. A node whose link to it is cut would never learn that its partitions have
 * moved, and would go on misleading its clients. So the controller gives way to a voter that reaches more nodes.
 * Call this at every tick.
 */
export function transferIfBetterConnected(quorum: Quorum, peers: Peers): void {
  const { raft, image } = quorum;
  if (!raft.isActiveLeader) return;
  const members = Array.from(image.nodes.values(), ({ directoryId }) => directoryId);
  const reached = members.filter((id) => id === raft.self || peers.get(id));
  const missed = members.filter((id) =>
    !reached.includes(id) && !peers.hasEnded(id) && peers.silenceMs(id) > peers.timeoutMs
  );
  if (missed.length === 0) return;
  const isBetter = ({ link, standing: { hears = [], syncMs = 0, latestSyncMs = syncMs } }: Peer) =>
    latestSyncMs <= MAX_SUCCESSOR_SYNC_MS && missed.some((id) => hears.includes(id)) &&
    reached.every((id) => id === link.peer.directoryId || hears.includes(id));
  const successors = peers.all().filter(isBetter).map(({ link }) => link.peer.directoryId);
  if (successors.length > 0) quorum.transferLeadership((id) => successors.includes(id));
}
