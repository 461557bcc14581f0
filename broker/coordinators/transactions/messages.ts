/** What a transaction's coordinator and the leaders of its partitions say to each other, on one node or across two. */
import * as is from "../../base/shape.ts";
import { method } from "../../peers/link.ts";
import { TopicIdPartition } from "../../metadata/commands.ts";

const Producer = is.object({ producerId: is.integer, producerEpoch: is.integer });

/** Orders a coordinator's messages: its leader epoch, and the offset of the record that a message is based on. */
export const Stamp = is.object({
  coordinatorEpoch: is.integer,
  offset: is.integer,
});
export type Stamp = is.Infer<typeof Stamp>;

/** What a leader asks the coordinator before a write opens a transaction in its partition. */
export const Admission = is.object({
  ...Producer.fields,
  transactionalId: is.string,
  /** Whether the write adds its partition to the transaction, as opposed to having to be in it already. */
  joins: is.boolean,
});
export type Admission = is.Infer<typeof Admission>;

export const MarkerRequest = is.object({
  ...TopicIdPartition.fields,
  ...Producer.fields,
  ...Stamp.fields,
  isCommit: is.boolean,
  /** Stamps are kept in memory, so only the leader of this epoch can tell whether the request has been overtaken. */
  leaderEpoch: is.integer,
});
export type MarkerRequest = is.Infer<typeof MarkerRequest>;

export const askAdmission = method(
  "askAdmission",
  is.object({ ...Admission.fields, ...TopicIdPartition.fields }),
  Stamp,
);
export const writeMarker = method("writeMarker", MarkerRequest, is.nothing);
/** Whether one partition of `__transaction_state` has a transaction of this producer that is yet to mark that partition. */
export const askIfOwed = method(
  "askIfOwed",
  is.object({ ...TopicIdPartition.fields, shard: is.natural, producerId: is.integer }),
  is.object({ isOwed: is.boolean }),
);
/** Has one partition of `__transaction_state` abort this producer's transaction, if it is open and has that partition. */
export const abortForRoom = method(
  "abortForRoom",
  is.object({ ...TopicIdPartition.fields, ...Producer.fields, shard: is.natural }),
  is.nothing,
);
