/**
 * Replication on the wire. A follower subscribes to a partition from where its log ends, and the leader then pushes
 * batches as they are appended, while the follower reports what it has synced. Nothing waits for a round trip, and an
 * idle partition costs no traffic.
 */
import type { Marks } from "../../storage/compaction/marks.ts";
import type { EpochEnd } from "../../storage/leader_epochs.ts";
import type { ProducerState } from "../../storage/producers.ts";
import { method } from "../cluster/peers/link.ts";
import type { PartitionRef } from "../metadata/commands.ts";

export interface Subscription extends PartitionRef {
  /** The follower's name for this subscription. It uses a new one each time, so stale messages match nothing. */
  readonly token: number;
  readonly leaderEpoch: number;
  readonly endOffset: number;
  /** The epoch of the follower's last batch. */
  readonly lastEpoch: number;
  readonly durableOffset: number;
  readonly isEmpty: boolean;
  readonly marks: Pick<Marks, "sparseBelow" | "purgeId">;
}

/** Ends a subscription, and says what the follower should do before its next. */
export type Correction =
  | { kind: "wait" }
  /** The logs agree at most up to the end of this epoch in each. */
  | ({ kind: "truncate" } & EpochEnd)
  /** The follower is about to copy what the leader has compacted. */
  | { kind: "adopt"; marks: Pick<Marks, "sparseBelow"> & Partial<Pick<Marks, "purgedBelow" | "purgeId">> }
  /** The follower lacks what the leader no longer has: records, or tombstones. The producers are those that no batch of it will tell of. */
  | { kind: "restart"; offset: number; producers: readonly ProducerState[] };

export type Delivery =
  /** The next `length` of the message's bytes are whole batches. */
  | { token: number; length: number; highWatermark: number }
  | { token: number; correction: Correction };

export const subscribe = method<{ nodeId: number; nodeEpoch: number; subscriptions: Subscription[] }>("subscribe");
export const deliver = method<{ deliveries: Delivery[]; bytes: Uint8Array }>("deliver");
/** `ended` names the subscriptions that the follower has given up. */
export const confirm = method<{ offsets: [token: number, durableOffset: number][]; ended: number[] }>("confirm");
