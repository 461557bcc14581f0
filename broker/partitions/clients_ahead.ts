/**
 * A site whose boxes were all reverted to a snapshot finds nothing amiss on its disks. But its clients remember what it
 * had told them, and come back with leader epochs and offsets that it has never had.
 *
 * A client may also be mistaken, or remember a deleted topic of the same name. So its word changes nothing, and raises a
 * condition that ends by itself rather than a loss. An offset without an epoch counts for nothing, since any seek gives one.
 */
import type { Clock } from "../../host/mod.ts";
import type { Problem } from "../base/problem.ts";
import type { Partition } from "./partition.ts";

/** A client may hear of a new leader before this node does. */
const GRACE_MS = 30_000;
const REMEMBER_MS = 60 * 60_000;

interface Claim {
  readonly leaderEpoch: number;
  /** The client has read all before this, by the end of that epoch. */
  readonly offset: number;
  readonly firstMs: number;
  readonly lastMs: number;
}

export class ClientsAhead {
  readonly #claims = new WeakMap<Partition, Claim>();

  constructor(private readonly clock: Clock) {}

  /** Notes that a client knows this leader epoch, and has read up to `offset` in it. */
  note(partition: Partition | undefined, leaderEpoch = -1, offset = 0): void {
    if (!partition || leaderEpoch < 0) return;
    // Some clients commit later offsets under an old epoch, so an offset counts only past the end of a leader's log.
    if (!partition.isLeader) offset = 0;
    if (leaderEpoch <= partition.leaderEpoch && offset <= partition.log.endOffset) return;
    const lastMs = this.clock.monotonicMs();
    const claim = { leaderEpoch, offset, firstMs: this.#standingClaim(partition)?.firstMs ?? lastMs, lastMs };
    if (isUnexplained(partition, claim)) this.#claims.set(partition, claim);
  }

  /** One for each topic. */
  conditions(partitions: readonly Partition[]): Problem[] {
    const dueMs = this.clock.monotonicMs() - GRACE_MS;
    const behind = partitions.filter((partition) =>
      partition.isLeader && (this.#standingClaim(partition)?.firstMs ?? Infinity) <= dueMs
    );
    return Array.from(Map.groupBy(behind, ({ id }) => id.topicName), ([topic, [partition]]) => {
      const { leaderEpoch, offset } = this.#claims.get(partition)!;
      const known = `${offset > 0 ? `offset ${offset} in ` : ""}leader epoch ${leaderEpoch}`;
      return {
        kind: "client-ahead",
        severity: "warning",
        topic,
        summary: `A client knows of ${known} of ${partition.name}, which this site has no record of`,
        effect:
          "If the site was reverted to a snapshot, what it stored after that is gone, and readers may skip new records",
        nextStep:
          "Restart that client; if the site was reverted, also move its readers back and send the later records again",
      };
    });
  }

  #standingClaim(partition: Partition): Claim | undefined {
    const claim = this.#claims.get(partition);
    return claim && this.clock.monotonicMs() - claim.lastMs < REMEMBER_MS && isUnexplained(partition, claim)
      ? claim
      : undefined;
  }
}

/** Offsets before the end of a gap may be those of a loss that has been reported. */
function isUnexplained(partition: Partition, { leaderEpoch, offset }: Claim): boolean {
  return leaderEpoch > partition.leaderEpoch ||
    offset > Math.max(partition.endOfEpoch(leaderEpoch).endOffset, partition.state.gapEndOffset ?? 0);
}
