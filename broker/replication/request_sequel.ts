/** Adds a rescued batch to a keyed request of which the leader's history has the start, in whichever partition that is. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { filterBatch } from "../../protocol/filter_batch.ts";
import { readMark, stampKeptRows } from "../../protocol/keyed_batch.ts";
import * as is from "../base/shape.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import type { Partition } from "../partitions/partition.ts";
import { method } from "../peers/link.ts";
import { keysIn, mustReadOn, nameOf, OutcomeReader, requestOf, stillOpen } from "./rescue_selection.ts";

export const STORE_TIMEOUT_MS = 30_000;

const Sequel = is.object({
  ...TopicIdPartition.fields,
  /** Where the request's last batch there ends. */
  after: is.natural,
  /** In a compacted topic, the values that others have written from this offset on are not replaced. */
  keepsValuesFrom: is.optional(is.natural),
  /** One batch. Unlike a client's, it may have gaps or be empty. */
  bytes: is.bytes,
});
export type Sequel = is.Infer<typeof Sequel>;

/** Answers with where the request ends now, once that is committed. */
export const storeSequel = method("storeRequestSequel", Sequel, is.natural);

export async function appendSequel(partition: Partition, { after, keepsValuesFrom, bytes }: Sequel): Promise<number> {
  const { leaderEpoch, log } = partition;
  let batch: Uint8Array = bytes.slice(); // A peer's are reused after the first wait.
  if (keepsValuesFrom !== undefined) {
    const isDisplaced = new Map(keysIn(batch).map((name) => [name, false]));
    // Clients write on while the log is read.
    for (let offset = keepsValuesFrom, reads = 0; isDisplaced.size > 0 && mustReadOn(partition, offset, reads++);) {
      offset = await markDisplaced(partition, requestOf(batch)!, isDisplaced, offset);
    }
    batch = filterBatch(batch, ({ key }) => !isDisplaced.get(nameOf(key)));
  }
  partition.checkLeader(leaderEpoch);
  if (log.requestKeys.newest(readMark(batch).key)?.nextOffset !== after) throw beingRepeated();
  stampKeptRows(batch, log.requestKeys.size);
  const { nextOffset } = partition.append(batch, 1, Infinity);
  const code = await partition.whenCommitted(nextOffset, STORE_TIMEOUT_MS);
  if (code) throw new KafkaError(code, `The rest of a rescued request could not be stored in ${partition.name}`);
  return nextOffset;
}

/** Notes which of the keys have their newest value from another write than `request`. Returns how far it has read. */
async function markDisplaced(
  partition: Partition,
  request: string,
  isDisplaced: Map<string, boolean>,
  offset: number,
): Promise<number> {
  const reader = new OutcomeReader(partition.log);
  for await (const { batch, outcome } of reader.from(offset)) {
    if (outcome === "aborted") continue;
    const isOwn = requestOf(batch) === request;
    for (const name of keysIn(batch).filter((name) => isDisplaced.has(name))) {
      if (outcome === "open" && !isDisplaced.get(name)) throw stillOpen(partition);
      isDisplaced.set(name, !isOwn);
    }
  }
  return reader.endOffset;
}

export function beingRepeated(): KafkaError {
  return new KafkaError(ErrorCode.LeaderNotAvailable, "A rescued request is being repeated");
}
