/** Confluent's envelope, with Strimzi's text format, headers and timestamp. */
import * as z from "zod";
import type { NewRecord } from "../../../protocol/records.ts";
import { MAX_HEADERS } from "../../../protocol/validate_batch.ts";
import { HttpCode, HttpError, writeErrorOf } from "../errors.ts";
import { type Format, formatToWrite, jsonReply, mediaTypeOf, replyTypeFor, toBytes } from "../formats.ts";
import { PARSED_COPIES, readBody } from "../body.ts";
import { requestKeyOf } from "../idempotency_key.ts";
import { parseJson, refuseTooManyValues, validate } from "../input.ts";
import { cutEnvelope } from "../json_source.ts";
import { refuseIfOverQuota } from "../quotas.ts";
import { type Context, looseInteger, type Route, route, wholeNumber } from "../route.ts";
import { KeyedEnvelope } from "../../access/keyed_request.ts";
import { type Room, TopicWriter } from "../../access/topic_writer.ts";

/** A parsed body takes many times its size, so this is far below the limit for Kafka requests. */
const MIN_BODY_LIMIT_BYTES = 8 * 1024 * 1024;
const shapeHint = () => 'send {"records":[{"key":…,"value":…}]}, or a bare value to /topics/{topic}/records';

interface PostedRecord extends NewRecord {
  readonly partition?: number | null;
}

interface Outcome {
  readonly partition: number;
  readonly offset: number | null;
  readonly error_code: number | null;
  readonly error: string | null;
}

function schemas() {
  const text = z.string().refine(
    (text) => text.isWellFormed(),
    "has half of a surrogate pair, which UTF-8 cannot hold",
  );
  // Confluent's proxy does not need the padding.
  const base64 = z.string().overwrite((text) =>
    text.padEnd(4 * Math.ceil(text.length / 4), text.includes("=") ? "" : "=")
  )
    .pipe(z.base64()).nullable();
  const recordOf = <Field extends z.ZodType>(field: Field) =>
    z.strictObject({
      key: field.optional(),
      value: field.optional(),
      partition: looseInteger(0).nullish(),
      headers: z.array(z.strictObject({ key: text, value: base64 })).max(MAX_HEADERS).nullish(),
      timestamp: z.int().nonnegative().nullish(),
    });
  const noSchema = z.null("must be null, since there is no schema registry").optional();
  const envelopeOf = (record: z.ZodType) =>
    z.strictObject({
      records: z.array(record),
      key_schema: noSchema,
      key_schema_id: noSchema,
      value_schema: noSchema,
      value_schema_id: noSchema,
    });
  const records = {
    json: recordOf(z.unknown()),
    text: recordOf(text.nullable()),
    binary: recordOf(base64),
  };
  return {
    reads: Object.fromEntries([
      ["application/json", envelopeOf(records.json)],
      ...Object.entries(records).map(([format, record]) => [mediaTypeOf(format as Format), envelopeOf(record)]),
    ]),
    /** Records are checked one by one, because zod would describe every fault of every one. */
    envelope: envelopeOf(z.unknown()),
    /** In the JSON format, the key and the value have been replaced by the number of their source. */
    records: { ...records, json: recordOf(z.int()) },
  };
}

export function produceRoutes(): Route[] {
  const shapes = schemas();
  const input = z.strictObject({
    topic: z.string(),
    async: z.stringbool().optional().describe("Answer 204 without the offsets, though still once they are stored"),
  });
  return [
    route({
      method: "POST",
      path: "/topics/{topic}",
      summary: "Store the records of an envelope",
      input,
      reads: shapes.reads,
      takesKey: true,
      needs: ({ topic }) => [["Write", "topic", topic]],
      handle: (context) => produce(context, shapes),
    }),
    route({
      method: "POST",
      path: "/topics/{topic}/partitions/{partition}",
      summary: "Store the records of an envelope in one partition",
      input: input.extend({ partition: wholeNumber() }),
      reads: shapes.reads,
      takesKey: true,
      needs: ({ topic }) => [["Write", "topic", topic]],
      handle: (context) => produce(context, shapes),
    }),
  ];
}

/** All records are checked before anything is created or stored, and a 2xx means that all were. */
async function produce(
  context: Context<{ topic: string; partition?: number; async?: boolean }>,
  shapes: ReturnType<typeof schemas>,
): Promise<Response> {
  const { services, access, account, input, request } = context;
  const format = formatToWrite(request.headers.get("content-type") ?? undefined);
  const writer = new TopicWriter(services, access, input.topic);
  const key = requestKeyOf(context, writer);
  refuseIfOverQuota(account, "producer_byte_rate");
  using body = await readBody(
    request,
    { maxBytes: Math.max(MIN_BODY_LIMIT_BYTES, 2 * writer.maxBatchBytes), copies: PARSED_COPIES },
    services.requestMemory,
  );
  account.charge("producer_byte_rate", body.bytes.length);
  const nowMs = services.host.clock.wallMs();
  const records = recordsIn(body.bytes, format, shapes, nowMs);
  const wanted = (record: PostedRecord) => input.partition ?? record.partition ?? undefined;
  const astray = records.findIndex((record) => (record.partition ?? wanted(record)) !== wanted(record));
  if (astray >= 0) {
    throw new HttpError(HttpCode.InvalidBody, `records[${astray}] names another partition than the path`);
  }
  records.forEach((record, at) => writer.check(record, wanted(record), () => `records[${at}]`));
  const reply = (offsets: Outcome[], failure?: HttpError) =>
    input.async && !failure ? new Response(null, { status: 204 }) : jsonReply(
      { ...failure?.toJSON(), offsets, key_schema_id: null, value_schema_id: null },
      failure?.status,
      replyTypeFor(request),
    );
  if (records.length === 0) {
    await key?.refuseIfUsed();
    return reply([]);
  }
  await writer.open(records, body.roomFor(1));

  const keyed = key &&
    new KeyedEnvelope(key, [format, input.partition, input.async ?? false], body.bytes, records, records.map(wanted));
  const target = keyed ?? writer;
  const { partitionCount } = target;
  let stored = await store(records, wanted, target, (count) => body.roomFor(count));
  // An earlier attempt was spread over the partitions that the topic had then.
  if (target.partitionCount !== partitionCount) stored = await store(records, wanted, target);
  return reply(stored.offsets, stored.failure);
}

async function store(
  records: readonly PostedRecord[],
  wanted: (record: PostedRecord) => number | undefined,
  writer: Pick<TopicWriter, "partitionFor" | "write">,
  roomFor?: (partitionCount: number) => Room | undefined,
): Promise<{ offsets: Outcome[]; failure?: HttpError }> {
  const offsets: Outcome[] = [];
  let failure: HttpError | undefined;
  const byPartition = Map.groupBy(records.keys(), (at) => writer.partitionFor(records[at], wanted(records[at])));
  const room = roomFor?.(byPartition.size);
  await Promise.all(Array.from(byPartition, async ([partition, indexes]) => {
    const written = await writer.write(partition, indexes.map((at) => records[at]), room);
    const writeError = writeErrorOf(written);
    failure ??= writeError;
    indexes.forEach((at, i) => {
      const offset = written.offsets[i] ?? null;
      const wasNotSent = written.unconfirmedCount > 0 && i >= written.offsets.length + written.unconfirmedCount;
      const error = offset !== null
        ? undefined
        : wasNotSent
        ? new HttpError(HttpCode.Unavailable, "Not sent")
        : writeError;
      offsets[at] = { partition, offset, error_code: error?.code ?? null, error: error?.message ?? null };
    });
  }));
  return { offsets, failure };
}

function recordsIn(
  bytes: Uint8Array,
  format: Format,
  shapes: ReturnType<typeof schemas>,
  nowMs: number,
): PostedRecord[] {
  if (format === "json") refuseTooManyValues(bytes); // Cutting makes an object for each key and value.
  const cut = format === "json" ? cutEnvelope(bytes) : undefined;
  // What cannot be cut is no envelope, and these two say why.
  const json = parseJson(cut?.outline ?? bytes);
  const { records } = validate(shapes.envelope, json, HttpCode.InvalidBody, shapeHint);
  const bytesOf = (field?: string | number | null) =>
    typeof field === "number" ? cut!.sources[field] : toBytes(format, field);
  const shape = shapes.records[format];
  return records.map((given, index) => {
    const record = validate<z.output<typeof shape>>(shape, given, HttpCode.InvalidBody, shapeHint, `records[${index}]`);
    return {
      partition: record.partition,
      key: bytesOf(record.key),
      value: bytesOf(record.value),
      headers: record.headers?.map(({ key, value }) => ({
        key: toBytes("text", key)!,
        value: toBytes("binary", value),
      })),
      timestamp: record.timestamp ?? nowMs,
    };
  });
}
