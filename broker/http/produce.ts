import * as z from "zod";
import { BATCH_HEADER_BYTES } from "../../protocol/batch.ts";
import { partitionForKey } from "../../protocol/partitioner.ts";
import { encodeBatch, type NewRecord } from "../../protocol/records.ts";
import { topicConfig } from "../config/mod.ts";
import { findOrCreateTopic } from "../metadata/find_topic.ts";
import { refuseIfInternal } from "../metadata/topic_names.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError, toHttpError } from "./errors.ts";
import { type Format, formatToWrite, toBytes } from "./formats.ts";
import { readJson, validate } from "./input.ts";
import { checkPartition, writeBatch } from "./partitions.ts";

/** A parsed body takes many times its size, so this is far below the limit for Kafka requests. */
const MIN_BODY_LIMIT_BYTES = 8 * 1024 * 1024;
/** The most that a record or a header adds to its key and value. */
const FRAMING_BYTES = 36;

const FIELDS = { json: z.unknown(), text: z.string().nullable(), binary: z.base64().nullable() };
const bodyOf = (format: Format) =>
  z.object({
    records: z.array(z.strictObject({
      key: FIELDS[format].optional(),
      value: FIELDS[format],
      partition: z.int().nonnegative().nullish(),
      headers: z.array(z.strictObject({ key: z.string(), value: z.base64().nullable() })).optional(),
      timestamp: z.int().nonnegative().optional(),
    })).min(1),
  });
const BODIES = { json: bodyOf("json"), text: bodyOf("text"), binary: bodyOf("binary") };

interface Placed extends NewRecord {
  readonly partition: number;
  /** Where it stood in the request. */
  readonly index: number;
}

interface Outcome {
  readonly partition: number;
  readonly offset: number | null;
  readonly error_code: number | null;
  readonly error: string | null;
}

/** `POST /topics/{topic}`. All records are checked before any is stored, and a 2xx means that all were. */
export async function produce(services: Services, topicName: string, request: Request): Promise<Response> {
  const { config, metadata, nodeId, host } = services;
  const format = formatToWrite(request.headers.get("content-type") ?? undefined);
  const known = metadata.image.topics.get(topicName) ?? { name: topicName, overrides: {} };
  const maxBatchBytes = topicConfig(config, metadata.image, nodeId, known)["max.message.bytes"];
  const json = await readJson(request, Math.max(MIN_BODY_LIMIT_BYTES, 2 * maxBatchBytes));
  const body = validate(BODIES[format], json, HttpCode.InvalidBody, 'send {"records":[{"key":…,"value":…}]}');
  refuseIfInternal(topicName);
  const topic = await findOrCreateTopic(services, topicName);

  // Keyless records of one request stay together, and so in order.
  const anyPartition = Math.floor(host.random.fraction() * topic.partitions.length);
  const records = body.records.map((record, index): Placed => {
    const key = toBytes(format, record.key);
    const partition = record.partition ?? (key ? partitionForKey(key, topic.partitions.length) : anyPartition);
    checkPartition(topic, partition);
    return {
      index,
      partition,
      key,
      value: toBytes(format, record.value),
      headers: record.headers?.map(({ key, value }) => ({
        key: toBytes("text", key)!,
        value: toBytes("binary", value),
      })),
      timestamp: record.timestamp ?? host.clock.wallMs(),
    };
  });
  const batches = [...Map.groupBy(records, ({ partition }) => partition).values()]
    .map((group) =>
      splitToFit(group, maxBatchBytes).map((records) => ({ records, bytes: encode(records, maxBatchBytes) }))
    );

  const offsets: Outcome[] = [];
  let failure: HttpError | undefined;
  await Promise.all(batches.map(async (batchesOfPartition) => {
    // One after another, so that what is stored of a partition has no hole in it.
    let error: HttpError | undefined;
    for (const { records, bytes } of batchesOfPartition) {
      const [{ partition }] = records;
      const baseOffset = error ? -1 : await writeBatch(services, topic, partition, bytes).catch((cause) => {
        failure = error = toHttpError(cause);
        return -1;
      });
      records.forEach(({ index }, i) => {
        const offset = error ? null : baseOffset + i;
        offsets[index] = { partition, offset, error_code: error?.code ?? null, error: error?.message ?? null };
      });
    }
  }));
  return Response.json({ ...failure?.toJSON(), offsets }, { status: failure?.status ?? 200 });
}

function splitToFit(records: readonly Placed[], maxBatchBytes: number): Placed[][] {
  const batches: Placed[][] = [];
  let roomBytes = 0;
  for (const record of records) {
    const size = [record, ...record.headers ?? []]
      .reduce((sum, { key, value }) => sum + (key?.length ?? 0) + (value?.length ?? 0) + FRAMING_BYTES, 0);
    if (size > roomBytes) {
      batches.push([]);
      roomBytes = maxBatchBytes - BATCH_HEADER_BYTES;
    }
    batches.at(-1)!.push(record);
    roomBytes -= size;
  }
  return batches;
}

function encode(records: readonly Placed[], maxBatchBytes: number): Uint8Array {
  const bytes = encodeBatch(records);
  if (bytes.length <= maxBatchBytes) return bytes;
  throw new HttpError(
    HttpCode.TooLarge,
    `records[${records[0].index}] takes ${bytes.length} bytes, over the topic's max.message.bytes of ${maxBatchBytes}`,
  );
}
