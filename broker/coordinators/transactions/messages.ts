/** What a transaction's coordinator and the leaders of its partitions say to each other, on one node or across two. */
import * as is from "../../base/shape.ts";
import { method } from "../../peers/link.ts";
import { TopicIdPartition } from "../../metadata/commands.ts";

const Producer = is.object({ producerId: is.integer, producerEpoch: is.integer });

/** When a coordinator said something: its leader epoch, and the offset of the record that it went by. */
export const Stamp = is.object({
  coordinatorEpoch: is.integer,
  offset: is.integer,
});
export type Stamp = is.Infer<typeof Stamp>;

export const Admission = is.object({
  ...Producer.fields,
  transactionalId: is.string,
  /** Whether the write adds its partition to the transaction, as opposed to having to be in it already. */
  joins: is.boolean,
});
export type Admission = is.Infer<typeof Admission>;

export const MarkerOrder = is.object({
  ...TopicIdPartition.fields,
  ...Producer.fields,
  ...Stamp.fields,
  isCommit: is.boolean,
  /** Only a leader that has been there since remembers the stamps that would show this order to be late. */
  leaderEpoch: is.integer,
});
export type MarkerOrder = is.Infer<typeof MarkerOrder>;

export const askAdmission = method(
  "askAdmission",
  is.object({ ...Admission.fields, ...TopicIdPartition.fields }),
  Stamp,
);
export const writeMarker = method("writeMarker", MarkerOrder, is.nothing);
/** Whether one partition of `__transaction_state` has a transaction of this producer that is yet to mark that partition. */
export const askIfOwed = method(
  "askIfOwed",
  is.object({ ...TopicIdPartition.fields, shard: is.natural, producerId: is.integer }),
  is.object({ isOwed: is.boolean }),
);
