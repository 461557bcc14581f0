import * as z from "zod";
import type { StoredRecord } from "../../protocol/records.ts";
import { findTopic } from "../metadata/find_topic.ts";
import type { Access } from "../security/access.ts";
import type { Services } from "../services.ts";
import { HttpCode } from "./errors.ts";
import { type Format, formatToRead, fromBytes } from "./formats.ts";
import { validate } from "./input.ts";
import { checkPartition, readRecords } from "./partitions.ts";

const DEFAULT_BYTES = 1024 * 1024;
const MAX_BYTES = 8 * DEFAULT_BYTES;
const MAX_WAIT_MS = 60_000;

const wholeNumber = z.string().regex(/^\d{1,19}$/, "expected a whole number").transform(Number);
const PARAMETERS = z.strictObject({
  partition: wholeNumber,
  offset: wholeNumber.optional(),
  timeout: wholeNumber.default(0),
  max_bytes: wholeNumber.default(DEFAULT_BYTES),
});

/** `GET /topics/{topic}/partitions/{partition}/records` */
export async function read(
  services: Services,
  access: Access,
  topicName: string,
  parameters: Record<string, string>,
  accept?: string,
): Promise<Response> {
  access.require("Read", "topic", topicName);
  const format = formatToRead(accept);
  const { partition, offset, timeout, max_bytes } = validate(
    PARAMETERS,
    parameters,
    HttpCode.BadRequest,
    "ask for /topics/{topic}/partitions/{n}/records?offset=&timeout=&max_bytes=",
  );
  const topic = findTopic(services, topicName);
  checkPartition(topic.name, topic.partitions.length, partition);
  const records = await readRecords(services, {
    topicId: topic.id,
    index: partition,
    offset,
    maxBytes: Math.min(max_bytes, MAX_BYTES),
    maxWaitMs: Math.min(timeout, MAX_WAIT_MS),
  });
  access.require("Read", "topic", topicName); // The wait may have outlasted the permission.
  const body = records.map((record) => render(topic.name, partition, record, format)).join(",");
  return new Response(`[${body}]\n`, { headers: { "content-type": "application/json" } });
}

/** Built as text, so that stored JSON is passed on byte for byte. */
function render(topic: string, partition: number, record: StoredRecord, format: Format): string {
  const key = fromBytes(format, record.key);
  const value = fromBytes(format, record.value);
  const rest = JSON.stringify({
    partition,
    offset: record.offset,
    timestamp: record.timestamp,
    headers: record.headers.map(({ key, value }) => ({
      key: new TextDecoder().decode(key),
      value: value?.toBase64() ?? null,
    })),
    key_format: key.format === format ? undefined : key.format,
    value_format: value.format === format ? undefined : value.format,
  });
  return `{"topic":${JSON.stringify(topic)},"key":${key.json},"value":${value.json},${rest.slice(1)}`;
}
