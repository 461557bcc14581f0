/** What a transaction's coordinator and the leaders of its partitions say to each other, on one node or across two. */
import type { Marker } from "../../protocol/marker.ts";
import { method } from "../cluster/peers/link.ts";
import type { PartitionRef } from "../metadata/commands.ts";
import type { Producer } from "./transitions.ts";

/** When a coordinator said something: its leader epoch, and the offset of the record that it went by. */
export interface Stamp {
  readonly coordinatorEpoch: number;
  readonly offset: number;
}

export interface Admission extends Producer {
  readonly transactionalId: string;
  /** Whether the write adds its partition to the transaction, as opposed to having to be in it already. */
  readonly joins: boolean;
}

export interface MarkerOrder extends PartitionRef, Marker, Stamp {
  /** Only a leader that has been there since remembers the stamps that would show this order to be late. */
  readonly leaderEpoch: number;
}

export const askAdmission = method<Admission & PartitionRef, Stamp>("askAdmission");
export const writeMarker = method<MarkerOrder>("writeMarker");
/** Whether one partition of `__transaction_state` has a transaction of this producer that is yet to mark that partition. */
export const askIfOwed = method<{ shard: number; producerId: number } & PartitionRef, { isOwed: boolean }>("askIfOwed");
