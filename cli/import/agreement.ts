/**
 * Decides whether a partition here is the beginning of the source's, so that copying may go on from its end.
 *
 * The site takes imported records only at the end that the command expects. So whatever else was written here is last,
 * and a source that was cut or made anew differs there too. Comparing the last record is therefore enough.
 */
import type { Client } from "../../protocol/client/client.ts";
import { Consumer } from "../../protocol/client/consumer.ts";
import { isMarked, lastBetween, markOf } from "../../protocol/client/last_record.ts";
import { Isolation, LATEST } from "../../protocol/client/offsets.ts";
import { nameOf, type TopicPartition } from "../../protocol/client/partitions.ts";
import { DiagnosedError } from "../../protocol/client/refusals.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import type { Bounds } from "./door.ts";
import type { Receipt } from "./receipts.ts";
import type { Run } from "./run.ts";
import { atSource } from "./source.ts";

export interface Pair extends TopicPartition {
  readonly here: Bounds;
  /** It ends at the first open transaction. */
  readonly there: Bounds;
  readonly isCompacted: boolean;
  /** Of this same source. */
  readonly receipt?: Receipt;
}

export function notACopy(problem: string): KafkaError {
  const remedy = "delete the topic here to copy it afresh, or name only the other topics";
  return new DiagnosedError(ErrorCode.InvalidRequest, { problem, remedy });
}

/** Throws if it is not, or if there is no telling. */
export async function requireAgreement({ site, source }: Run, pair: Pair): Promise<void> {
  const { here, there, isCompacted, receipt } = pair;
  if (here.end === 0) return;
  const name = nameOf(pair);
  const receivedEnd = receipt && receipt.offset <= here.end ? receipt.offset : 0;
  const cause = receivedEnd === here.end
    ? "the source has lost records or was made anew"
    : receipt
    ? "it was written to since the last import, or the source has changed"
    : "it has records of its own, or from another source";
  if (here.end > there.end) throw notACopy(`${name} ends at ${here.end} here and at ${there.end} there, so ${cause}`);

  const readHere = (from: number, to: number) => recordsOf(site, pair, from, to, Isolation.Uncommitted);
  const last = await lastBetween(here.start, here.end, readHere).then((record) => record && markOf(record));
  const from = last?.offset ?? here.start;
  const differsAt = (offset: number) => notACopy(`${name} differs from the source at offset ${offset}, so ${cause}`);
  // Compaction here may have removed the last records, if a tombstone ended them.
  const isExpected = (record: StoredRecord) =>
    record.offset === last?.offset ? isMarked(record, last) : isCompacted && record.offset < receivedEnd;
  let isMatched = false;
  const firstDifference = async () => {
    for await (const record of recordsOf(source, pair, Math.max(from, there.start), here.end, Isolation.Committed)) {
      if (!isExpected(record)) return record;
      isMatched ||= record.offset === last?.offset;
    }
  };
  const difference = await atSource(firstDifference());
  if (difference) throw differsAt(difference.offset);
  if (isMatched) return;
  if (last && !isCompacted && last.offset >= there.start) throw differsAt(last.offset);
  // Without a record to compare, the receipt must cover all but offsets that hold nothing on either side.
  if (last ? last.offset < receivedEnd : here.start <= Math.max(receivedEnd, there.start)) return;
  throw notACopy(`${name} may have records of its own, since one side no longer has its last record to compare`);
}

async function* recordsOf(
  client: Client,
  { topic, partition }: TopicPartition,
  from: number,
  to: number,
  isolation: Isolation,
): AsyncGenerator<StoredRecord> {
  const consumer = new Consumer(client, {
    isolation,
    restartAt: LATEST,
    onOffsetReset(position, offset) {
      if (offset > position.offset) return;
      throw new KafkaError(ErrorCode.OffsetOutOfRange, `${nameOf(position)} was cut while it was read`);
    },
  });
  consumer.seek({ topic, partition, offset: from });
  while (from < to) {
    for (const page of await consumer.poll()) {
      for (const record of page.records) {
        if (record.offset >= to) return;
        yield record;
      }
      from = page.offset;
    }
  }
}
