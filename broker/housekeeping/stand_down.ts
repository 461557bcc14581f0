import { ignoreRefusal } from "../../protocol/errors.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import type { Partition } from "../replication/partition.ts";
import type { Services } from "../services.ts";
import { Nap } from "./chores.ts";

const REVIEW_INTERVAL_MS = 1000;

/** A node whose disk is full or hangs still answers pings, so it has to say itself that others should carry its partitions. */
export async function standDownWhenUnfit(services: Services, signal: AbortSignal): Promise<void> {
  const { host, config, metadata, nodeId, peers, replicas, space } = services;
  const hasRoom = (id: number) => peers.get(metadata.image.directoryOf(id))?.standing.isFull === false;
  const isUnfit = ({ state, config: topic, log, isOutOfRoom }: Partition) => {
    const isHung = log.syncWaitMs > config.settings["replica.lag.time.max.ms"];
    // Only once the leaders have heard that this node is full, or they would take it straight back.
    if (!((isOutOfRoom && peers.isFull) || isHung) || !state.isr.includes(nodeId)) return false;
    // Where all are full, leaving would gain nothing and cost a replica.
    const others = state.isr.filter((id) => id !== nodeId && (isHung || hasRoom(id)));
    return others.length >= minIsrOf(state, topic["min.insync.replicas"]);
  };

  for (const nap = new Nap(host.clock, signal); config.cluster && await nap.take(REVIEW_INTERVAL_MS);) {
    const partitions = replicas.all().filter(isUnfit).map(({ id: { topicId, index } }) => ({ topicId, index }));
    peers.isFull = space.refusals.length > 0;
    if (partitions.length === 0) continue;
    await metadata.submit({ kind: "standDown", nodeId, incarnation: peers.incarnation, partitions })
      .catch(ignoreRefusal);
  }
}
