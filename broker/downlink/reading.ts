/** Reads a copy's own log. All of it throws `KafkaError`s. */
import { sleep } from "../../host/async.ts";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { visibleRecords } from "../../protocol/client/fetched.ts";
import type { LastRecord } from "../../protocol/client/follower.ts";
import { lastBetween, markOf } from "../../protocol/client/last_record.ts";
import type { Position } from "../../protocol/client/partitions.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { DownlinkContext } from "./context.ts";

const READ_BYTES = 256 * 1024;

/** The batches that reach into that range of offsets. */
export async function* batchesBetween(
  { router, host }: Pick<DownlinkContext, "router" | "host">,
  id: TopicIdPartition,
  from: number,
  to: number,
): AsyncGenerator<Uint8Array> {
  for (let offset = from; offset < to;) {
    const { bytes, nextOffset } = await router.read({ ...id, offset, maxBytes: READ_BYTES });
    if (nextOffset <= offset) throw new KafkaError(ErrorCode.OffsetNotAvailable, "The log cannot be read to its end");
    yield* batchesIn(bytes).filter((batch) => readBatchHeader(batch).baseOffset < to);
    offset = nextOffset;
    await sleep(host.clock, 0);
  }
}

export async function lastRecordBefore(
  context: DownlinkContext,
  id: TopicIdPartition,
  end: Position,
): Promise<LastRecord | undefined> {
  if (end.offset === 0) return;
  const [{ startOffset }] = await context.router.listAllOffsets({ partitions: [id] });
  const batch = await lastBetween(startOffset, end.offset, async function* (from, to) {
    for await (const batch of batchesBetween(context, id, from, to)) {
      if (readBatchHeader(batch).recordCount > 0) yield batch;
    }
  });
  if (!batch) return;
  let last: StoredRecord | undefined;
  for (last of visibleRecords(batch, { ...end, offset: startOffset }, []));
  return last && { ...markOf(last), batchBytes: batch.length };
}
