import * as z from "zod";
import { BATCH_HEADER_BYTES } from "../../protocol/batch.ts";
import { partitionForKey } from "../../protocol/partitioner.ts";
import { encodeBatch, type NewRecord, recordSizeBound } from "../../protocol/records.ts";
import { MAX_HEADERS } from "../../protocol/validate_batch.ts";
import { topicConfig } from "../config/mod.ts";
import { findOrCreateTopic } from "../metadata/find_topic.ts";
import { refuseIfInternal } from "../metadata/topic_names.ts";
import type { Access } from "../security/access.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError, toHttpError } from "./errors.ts";
import { formatToWrite, jsonReply, toBytes } from "./formats.ts";
import { readJson, validate } from "./input.ts";
import { fieldSources } from "./json_source.ts";
import { checkPartition, writeBatch } from "./partitions.ts";

/** A parsed body takes many times its size, so this is far below the limit for Kafka requests. */
const MIN_BODY_LIMIT_BYTES = 8 * 1024 * 1024;
const SHAPE_HINT = 'send {"records":[{"key":…,"value":…}]}';

/** Records are checked one by one, because zod would describe every fault of every one. */
const BODY = z.strictObject({ records: z.array(z.unknown()).min(1) });
const TEXT = z.string().refine((text) => text.isWellFormed(), "has half of a surrogate pair, which UTF-8 cannot hold");
const recordOf = (field: z.ZodType<string | null>) =>
  z.strictObject({
    key: field.optional(),
    value: field,
    partition: z.int().nonnegative().nullish(),
    headers: z.array(z.unknown()).max(MAX_HEADERS)
      .pipe(z.array(z.strictObject({ key: TEXT, value: z.base64().nullable() }))).nullish(),
    timestamp: z.int().nonnegative().nullish(),
  });
/** In the JSON format, the key and the value have been replaced by their source. */
const RECORDS = {
  json: recordOf(z.string()),
  text: recordOf(TEXT.nullable()),
  binary: recordOf(z.base64().nullable()),
};

interface Given extends NewRecord {
  readonly partition?: number | null;
  /** Where it stood in the request. */
  readonly index: number;
}

interface Batch {
  readonly records: readonly Given[];
  readonly bytes: Uint8Array;
}

interface Outcome {
  readonly partition: number;
  readonly offset: number | null;
  readonly error_code: number | null;
  readonly error: string | null;
}

/** `POST /topics/{topic}`. All records are checked before anything is created or stored, and a 2xx means that all were. */
export async function produce(services: Services, access: Access, name: string, request: Request): Promise<Response> {
  access.require("Write", "topic", name);
  const { config, metadata, nodeId, host } = services;
  const known = metadata.image.topics.get(name);
  const settings = topicConfig(config, metadata.image, nodeId, known ?? { name, overrides: {} });
  const maxBatchBytes = settings["max.message.bytes"];
  const records = await readRecordsOf(request, Math.max(MIN_BODY_LIMIT_BYTES, 2 * maxBatchBytes), services);
  refuseIfInternal(name);
  const keyless = settings["cleanup.policy"].includes("compact") && records.find(({ key }) => key === null);
  if (keyless) {
    throw new HttpError(HttpCode.InvalidBody, `records[${keyless.index}] has no key, which a compacted topic needs`);
  }

  const plan = (partitionCount: number): [number, Batch[]][] => {
    // Keyless records of one request stay together, and so in order.
    const anyPartition = Math.floor(host.random.fraction() * partitionCount);
    const groups = Map.groupBy(
      records,
      ({ partition, key }) => partition ?? (key ? partitionForKey(key, partitionCount) : anyPartition),
    );
    return Array.from(groups, ([partition, group]) => {
      checkPartition(name, partitionCount, partition);
      return [partition, splitToFit(group, maxBatchBytes).map((records) => encode(records, maxBatchBytes))];
    });
  };
  if (!known && config.settings["auto.create.topics.enable"]) plan(config.settings["num.partitions"]);
  const topic = await findOrCreateTopic(services, name, access);

  const offsets: Outcome[] = [];
  let failure: HttpError | undefined;
  await Promise.all(
    plan(topic.partitions.length).map(async ([partition, batches]) => {
      // One after another, so that what is stored of a partition has no hole in it.
      let error: HttpError | undefined;
      for (const { records, bytes } of batches) {
        const baseOffset = error ? -1 : await writeBatch(services, topic, partition, bytes).catch((cause) => {
          failure = error = toHttpError(cause);
          return -1;
        });
        records.forEach(({ index }, i) => {
          const offset = error ? null : baseOffset + i;
          offsets[index] = { partition, offset, error_code: error?.code ?? null, error: error?.message ?? null };
        });
      }
    }),
  );
  return jsonReply({ ...failure?.toJSON(), offsets }, failure?.status);
}

async function readRecordsOf(request: Request, maxBytes: number, { host, requestMemory }: Services): Promise<Given[]> {
  const format = formatToWrite(request.headers.get("content-type") ?? undefined);
  const { text, json } = await readJson(request, maxBytes, requestMemory);
  const { records } = validate(BODY, json, HttpCode.InvalidBody, SHAPE_HINT);
  const sources = format === "json" ? fieldSources(text) : undefined;
  return records.map((given, index) => {
    const isObject = typeof given === "object" && given !== null && !Array.isArray(given);
    const source = isObject && sources?.[index];
    const input = source ? { ...given, key: source.get("key"), value: source.get("value") } : given;
    const record = validate(RECORDS[format], input, HttpCode.InvalidBody, SHAPE_HINT, `records[${index}]`);
    return {
      index,
      partition: record.partition,
      key: toBytes(format, record.key),
      value: toBytes(format, record.value),
      headers: record.headers?.map(({ key, value }) => ({
        key: toBytes("text", key)!,
        value: toBytes("binary", value),
      })),
      timestamp: record.timestamp ?? host.clock.wallMs(),
    };
  });
}

function splitToFit(records: readonly Given[], maxBatchBytes: number): Given[][] {
  const batches: Given[][] = [];
  let roomBytes = 0;
  for (const record of records) {
    const size = recordSizeBound(record);
    if (size > roomBytes) {
      batches.push([]);
      roomBytes = maxBatchBytes - BATCH_HEADER_BYTES;
    }
    batches.at(-1)!.push(record);
    roomBytes -= size;
  }
  return batches;
}

function encode(records: readonly Given[], maxBatchBytes: number): Batch {
  const bytes = encodeBatch(records);
  if (bytes.length <= maxBatchBytes) return { records, bytes };
  throw new HttpError(
    HttpCode.TooLarge,
    `records[${records[0].index}] takes ${bytes.length} bytes, over the topic's max.message.bytes of ${maxBatchBytes}`,
  );
}
