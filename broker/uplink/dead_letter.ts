/** A dead letter is the record as it was, with two more headers at the end that say where it was and why it was refused. */
import { batchesIn, crcOf } from "../../protocol/batch.ts";
import { encodeBatch, type NewRecord, recordsIn, type StoredRecord } from "../../protocol/records.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { UplinkContext } from "./context.ts";
import { Turns } from "../base/turns.ts";

const SOURCE = "rivulet-source";
const REASON = "rivulet-reason";
const READ_BYTES = 512 * 1024;

const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** A record, at its offset in the partition that it was written to. */
export interface Original {
  readonly topicName: string;
  readonly index: number;
  readonly record: StoredRecord;
}

export function deadLetterOf({ topicName, index, record }: Original, reason: string): NewRecord {
  const notes = Object.entries({ [SOURCE]: `${topicName}-${index}@${record.offset}`, [REASON]: reason })
    .map(([key, value]) => ({ key: encoder.encode(key), value: encoder.encode(value) }));
  return { ...record, headers: [...record.headers, ...notes] };
}

/** Undefined for a record that somebody else has written to the topic. */
export function originalOf(deadLetter: StoredRecord): Original | undefined {
  const [source, reason] = deadLetter.headers.slice(-2);
  if (!reason || decoder.decode(source.key) !== SOURCE || decoder.decode(reason.key) !== REASON) return undefined;
  const [, topicName, index, offset] = /^(.+)-(\d{1,5})@(\d+)$/.exec(decoder.decode(source.value ?? undefined)) ?? [];
  if (topicName === undefined) return undefined;
  const record = { ...deadLetter, offset: Number(offset), headers: deadLetter.headers.slice(0, -2) };
  return { topicName, index: Number(index), record };
}

export function reasonOf(deadLetter: NewRecord): string {
  return decoder.decode(deadLetter.headers?.at(-1)?.value ?? undefined);
}

/**
 * The same for two dead letters of one record. The content counts too, since a topic that is made again repeats its
 * offsets.
 */
export function fingerprintOf({ topicName, index, record }: Original): string {
  return `${topicName}-${index}@${record.offset} ${crcOf(encodeBatch([record]))}`;
}

/** Throws a `KafkaError`. */
export async function* readRecords(
  { router, host: { clock } }: Pick<UplinkContext, "router" | "host">,
  partition: TopicIdPartition,
  offset: number,
  endOffset: number,
): AsyncGenerator<StoredRecord> {
  const turns = new Turns(clock);
  while (offset < endOffset) {
    const { bytes, nextOffset } = await router.readOnce({ ...partition, offset, maxBytes: READ_BYTES });
    for (const batch of batchesIn(bytes)) {
      yield* recordsIn(batch).filter((deadLetter) => offset <= deadLetter.offset && deadLetter.offset < endOffset);
    }
    if (nextOffset === offset) return;
    offset = nextOffset;
    await turns.giveWay();
  }
}
