/** How far a share group has come in one partition, as the partition's leader reads and writes it. */
import { NO_BYTES } from "../../../../protocol/schema.ts";
import * as is from "../../../base/shape.ts";
import { TopicIdPartition } from "../../../metadata/commands.ts";
import type { StoredState } from "./records.ts";

/** The start offset of a partition that the group has yet to read. */
export const NO_START_OFFSET = -1;

/** With Kafka's numbers. A lock is not stored, so a record that was acquired is available again after a failover. */
export enum DeliveryState {
  Available = 0,
  Acknowledged = 2,
  Archived = 4,
}

/** Leaves room for each `DeliveryState` beside a delivery count, in one number. */
const STATE_RANGE = 8;

export const StateBatch = is.object({
  firstOffset: is.natural,
  lastOffset: is.natural,
  deliveryState: (value: unknown): value is DeliveryState => is.natural(value) && value in DeliveryState,
  deliveryCount: is.natural,
});
export type StateBatch = is.Infer<typeof StateBatch>;

/** All before `startOffset` is done with. The batches follow it in order, and what they leave out was never delivered. */
export const ShareState = is.object({ stateEpoch: is.integer, startOffset: is.integer, batches: is.array(StateBatch) });
export type ShareState = is.Infer<typeof ShareState>;

export const StateRead = is.object({ groupId: is.string, ...TopicIdPartition.fields, leaderEpoch: is.integer });
export type StateRead = is.Infer<typeof StateRead>;

/** `sequence` rises from 0 with each change in one state epoch, so that a repeat which comes late undoes nothing. */
export const StateWrite = is.object({ ...StateRead.fields, ...ShareState.fields, sequence: is.natural });
export type StateWrite = is.Infer<typeof StateWrite>;

export function isInOrder({ startOffset, batches }: Omit<ShareState, "stateEpoch">): boolean {
  return batches.every(({ firstOffset, lastOffset }, at) =>
    firstOffset <= lastOffset && firstOffset >= (at > 0 ? batches[at - 1].lastOffset + 1 : startOffset)
  );
}

/**
 * Three varints for each run of like batches: its distance from the last, its length, and its count and state. That is
 * mostly 3 bytes. The batches must be `isInOrder`.
 */
export function packBatches(startOffset: number, batches: readonly StateBatch[]): Uint8Array {
  if (batches.length === 0) return NO_BYTES;
  const numbers: number[] = [];
  let nextOffset = startOffset;
  for (const { firstOffset, lastOffset, deliveryState, deliveryCount } of batches) {
    const kind = deliveryCount * STATE_RANGE + deliveryState;
    const length = lastOffset - firstOffset + 1;
    if (firstOffset === nextOffset && numbers.at(-1) === kind) numbers[numbers.length - 2] += length;
    else numbers.push(firstOffset - nextOffset, length, kind);
    nextOffset = lastOffset + 1;
  }
  // The wire's varints end at 32 bits, and a gap in the offsets need not.
  const packed: number[] = [];
  for (let number of numbers) {
    for (; number >= 0x80; number = Math.floor(number / 0x80)) packed.push(0x80 + number % 0x80);
    packed.push(number);
  }
  return Uint8Array.from(packed);
}

export function unpackBatches({ startOffset, batches: packed }: Pick<StoredState, "startOffset" | "batches">) {
  let at = 0;
  const next = () => {
    let number = 0;
    for (let scale = 1; at < packed.length; scale *= 0x80) {
      number += packed[at] % 0x80 * scale;
      if (packed[at++] < 0x80) break;
    }
    return number;
  };
  const batches: StateBatch[] = [];
  for (let nextOffset = startOffset; at < packed.length;) {
    const firstOffset = nextOffset + next();
    nextOffset = firstOffset + next();
    const kind = next();
    const deliveryCount = Math.floor(kind / STATE_RANGE);
    batches.push({ firstOffset, lastOffset: nextOffset - 1, deliveryState: kind % STATE_RANGE, deliveryCount });
  }
  return batches;
}

/** How many offsets past the start will not be delivered again, and so are no part of the lag. */
export function countSettled(state: StoredState): number {
  return unpackBatches(state).filter(({ deliveryState }) => deliveryState !== DeliveryState.Available)
    .reduce((sum, { firstOffset, lastOffset }) => sum + lastOffset - firstOffset + 1, 0);
}
