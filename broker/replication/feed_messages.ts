/** The peer messages of replication. feed.ts says how they are used. */
import type { ProducerState } from "../../storage/producer_table.ts";
import * as is from "../base/shape.ts";
import { method } from "../peers/link.ts";
import { TopicIdPartition } from "../metadata/commands.ts";

/** Where a log starts, and each of its epochs. */
export const LogHistory = is.object({
  startOffset: is.natural,
  epochs: is.array(is.object({ epoch: is.integer, startOffset: is.natural, crc: is.optional(is.natural) })),
});

export const Subscription = is.object({
  ...TopicIdPartition.fields,
  /** The follower's name for this subscription. It uses a new one each time, so stale messages match nothing. */
  token: is.integer,
  leaderEpoch: is.integer,
  endOffset: is.natural,
  /** The epoch of the follower's last batch. */
  lastEpoch: is.integer,
  durableOffset: is.natural,
  isEmpty: is.boolean,
  /** Absent from peers of protocol 1. */
  history: is.optional(LogHistory),
  marks: is.object({ sparseBelow: is.natural, purgeId: is.string }),
});
export type Subscription = is.Infer<typeof Subscription>;

export const Producer: is.Shape<ProducerState> = is.object({
  id: is.integer,
  epoch: is.integer,
  lastSeenMs: is.number,
  batches: is.array(is.object({
    baseSequence: is.integer,
    baseOffset: is.integer,
    nextOffset: is.integer,
    maxTimestamp: is.integer,
    leaderEpoch: is.integer,
  })),
  lastMarker: is.optional(is.object({ offset: is.integer, timestamp: is.integer, coordinatorEpoch: is.integer })),
});

/** Ends a subscription, and says what the follower should do before its next. */
const Correction = is.kinds({
  wait: {},
  /** The logs agree at most up to the end of this epoch in each. */
  truncate: { epoch: is.integer, endOffset: is.integer, leaderEndOffset: is.optional(is.natural) },
  /** The follower is about to copy a compacted range, so it must first take over the leader's compaction marks. */
  adopt: {
    marks: is.object({
      sparseBelow: is.natural,
      purgedBelow: is.optional(is.natural),
      purgeId: is.optional(is.string),
    }),
  },
  /**
   * The follower lacks records or tombstones that the leader has removed, so it must empty its log and begin at `offset`.
   * `producers` is the producer state before that offset, which it could not rebuild from the batches. It asks for
   * the `keyRowCount` rows of idempotency keys separately (history_copy.ts), and for the producers too if they `arePaged`.
   */
  restart: {
    offset: is.natural,
    producers: is.array(Producer),
    keyRowCount: is.optional(is.natural),
    arePaged: is.optional(is.boolean),
  },
});
export type Correction = is.Infer<typeof Correction>;

const Delivery = is.ifHas(
  "correction",
  is.object({ token: is.integer, correction: Correction }),
  // The next `length` of the message's bytes are whole batches.
  is.object({ token: is.integer, length: is.natural, highWatermark: is.natural }),
);
export type Delivery = is.Infer<typeof Delivery>;

export const subscribe = method(
  "subscribe",
  is.object({ nodeId: is.integer, nodeEpoch: is.integer, subscriptions: is.array(Subscription) }),
  is.nothing,
);
export const deliver = method("deliver", is.object({ deliveries: is.array(Delivery), bytes: is.bytes }), is.nothing);
/** `offsets` pairs tokens with durable offsets, and `ended` names the subscriptions that the follower has given up. */
export const confirm = method(
  "confirm",
  is.object({ offsets: is.array(is.tuple(is.integer, is.natural)), ended: is.array(is.integer) }),
  is.nothing,
);
