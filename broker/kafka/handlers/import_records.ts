/**
 * How `rivulet import` hands over records. They are taken only at the log's very end, so that they never follow, or
 * stand in for, a record that somebody else wrote meanwhile. Choosing offsets takes Alter as well as Write.
 */
import type { RequestOf } from "../../../protocol/api.ts";
import { batchesIn, readBatchHeader } from "../../../protocol/batch.ts";
import type { Stretch } from "../../../protocol/client/stretch.ts";
import { ErrorCode, errorFields, KafkaError, NO_ERROR } from "../../../protocol/errors.ts";
import { importRecordsApi, ONLY_ASKING } from "../../../protocol/messages/import_records.ts";
import { validateProducedBatch } from "../../../protocol/validate_batch.ts";
import { refusedForCopy } from "../../metadata/copies.ts";
import { requireVersion } from "../../metadata/image.ts";
import { OFFSET_BLOCK, offsetLimitFor, offsetLimitOf } from "../../metadata/offset_limits.ts";
import { refuseIfInternal } from "../../metadata/topic_names.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Services } from "../../services.ts";
import { handler } from "../handler.ts";

type Request = RequestOf<typeof importRecordsApi>;

const ACK_TIMEOUT_MS = 30_000;
/** Nothing else runs while batches are decompressed, or a gap is filled. What is left is sent again. */
const MAX_CHECKING_MS = 25;
const MAX_OFFSETS_AT_ONCE = 2 ** 36;
/** Leaves the log room to grow before a number would round its offsets. */
const MAX_OFFSET = 2 ** 52;
/** More than a request has around its batches. */
const FRAMING_BYTES = 4096;

export const importRecords = handler(
  importRecordsApi,
  { whole: ({ topic }) => [["Write", "topic", topic], ["Alter", "topic", topic]] },
  async (request, services, { session, clientId, startMs }) => {
    const account = session.throttle.accountOf(session.login.access!.principal, clientId);
    const { throttleTimeMs } = session.throttle.chargeWrite(account, request.batches.length, startMs);
    try {
      const partition = findLeader(request, services);
      if (request.offset !== ONLY_ASKING) {
        checkPlace(partition, request);
        const stretch = checkedStart(request, services);
        // A gap can carry the log past its offset limit in one step. Then the limit is raised, and the stretch is sent again.
        if (isWithinLimit(partition, stretch)) partition.appendStretch(stretch);
        else await reserveOffsets(partition, stretch, services);
      }
      const { endOffset } = partition.log;
      const outcome = await partition.whenCommitted(endOffset, ACK_TIMEOUT_MS);
      if (outcome) throw new KafkaError(outcome, `The replicas of ${partition.name} have not confirmed its records`);
      const { requestMemory, config: { settings } } = services;
      const maxBatchBytes = Math.min(requestMemory.maxBatchBytes, settings["socket.request.max.bytes"] - FRAMING_BYTES);
      return { ...NO_ERROR, throttleTimeMs, startOffset: partition.startOffset, endOffset, maxBatchBytes };
    } catch (error) {
      return { ...errorFields(error), throttleTimeMs };
    }
  },
  { isPipelined: () => true },
);

function findLeader({ topic, topicId, partition: index }: Request, { metadata, replicas }: Services): Partition {
  requireVersion(metadata.image, 2, "An import");
  refuseIfInternal(topic);
  const partition = replicas.leader({ name: topic }, index);
  if (partition.isReadOnly) throw refusedForCopy({ name: topic });
  if (partition.id.topicId === topicId) return partition;
  throw new KafkaError(ErrorCode.UnknownTopicId, `Topic ${topic} has been made anew`);
}

function checkPlace(partition: Partition, { offset, nextOffset }: Request): void {
  const { endOffset } = partition.log;
  if (offset !== endOffset) {
    throw new KafkaError(ErrorCode.OffsetOutOfRange, `${partition.name} ends at ${endOffset}, not at ${offset}`);
  }
  if (nextOffset < offset || nextOffset > MAX_OFFSET) {
    throw new KafkaError(ErrorCode.InvalidRequest, `Records cannot reach from offset ${offset} to ${nextOffset}`);
  }
}

/** A new partition counts as having its first block, which its leader is about to reserve. */
function isWithinLimit({ state }: Partition, { nextOffset }: Stretch): boolean {
  return offsetLimitFor(nextOffset) <= Math.max(OFFSET_BLOCK, offsetLimitOf(state));
}

async function reserveOffsets({ id }: Partition, { nextOffset }: Stretch, { metadata }: Services): Promise<void> {
  const reservation = { topicId: id.topicId, index: id.index, offsetLimit: offsetLimitFor(nextOffset) };
  await metadata.submit({ kind: "reserveOffsets", reservations: [reservation] });
}

/** As much of the stretch as one turn has time for. */
function checkedStart({ offset, nextOffset, batches }: Request, { host: { clock }, requestMemory }: Services): Stretch {
  const rules = {
    maxBytes: requestMemory.maxBatchBytes,
    memory: requestMemory,
    allowZstd: true,
    requireKeys: false,
    isCopy: true,
  };
  const deadlineMs = clock.monotonicMs() + MAX_CHECKING_MS;
  const limit = Math.min(nextOffset, offset + MAX_OFFSETS_AT_ONCE);
  let [length, reached] = [0, offset];
  const upTo = (nextOffset: number) => ({ offset, nextOffset, bytes: batches.subarray(0, length) });
  for (const batch of batchesIn(batches)) {
    const header = readBatchHeader(batch);
    if (header.baseOffset < reached || header.nextOffset > nextOffset) {
      throw new KafkaError(ErrorCode.InvalidRecord, `The batch at offset ${header.baseOffset} is out of place`);
    }
    if (header.baseOffset >= limit) return upTo(Math.max(reached, limit));
    if (length > 0 && clock.monotonicMs() > deadlineMs) return upTo(reached);
    validateProducedBatch(batch, rules, header);
    length += batch.length;
    reached = header.nextOffset;
  }
  if (length === batches.length) return upTo(Math.max(reached, limit));
  throw new KafkaError(ErrorCode.InvalidRecord, `The batch after offset ${reached} is cut short`);
}
