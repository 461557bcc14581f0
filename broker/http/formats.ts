/** How keys and values appear inside JSON bodies. `Content-Type` picks the format for writing, `Accept` for reading. */
import { messageOf } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import { HttpCode, HttpError } from "./errors.ts";

export type Format = "json" | "binary" | "text";

const FORMATS: Record<string, Format | undefined> = {
  "application/json": "json",
  "application/vnd.kafka.json.v2+json": "json",
  "application/vnd.kafka.binary.v2+json": "binary",
  "application/vnd.kafka.text.v2+json": "text",
};
const MEDIA_TYPES = Object.keys(FORMATS).join(", ");
const CONTROL_TYPE = "application/vnd.kafka.v2+json";
const ANY_JSON = ["", "*/*", "application/*", CONTROL_TYPE];
/** What curl and `fetch` send when they are not told. */
const UNSTATED_TYPES = ["", "application/x-www-form-urlencoded", "text/plain"];

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const strictDecoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export function formatToWrite(contentType = ""): Format {
  const format = essenceOf(contentType) === CONTROL_TYPE ? "binary" : formatOf(contentType); // As Confluent takes it.
  if (format || UNSTATED_TYPES.includes(essenceOf(contentType))) return format ?? "json";
  throw new HttpError(
    HttpCode.UnsupportedMediaType,
    `Content-Type is ${quote(contentType)}; send one of ${MEDIA_TYPES}, as in curl -H 'Content-Type: application/json'`,
  );
}

export function formatToRead(accept = "", otherwise: Format = "json"): Format {
  const offers = accept.split(",");
  const format = offers.map(formatOf).find(Boolean);
  if (format || offers.some((offer) => ANY_JSON.includes(essenceOf(offer)))) return format ?? otherwise;
  throw new HttpError(HttpCode.NotAcceptable, `Accept is ${quote(accept)}; ask for one of ${MEDIA_TYPES}`);
}

export function mediaTypeOf(format: Format): string {
  return `application/vnd.kafka.${format}.v2+json`;
}

/** Why the bytes are not JSON in UTF-8, if they are not. */
export function jsonFaultIn(bytes: Uint8Array): string | undefined {
  try {
    JSON.parse(strictDecoder.decode(bytes));
  } catch (error) {
    return messageOf(error);
  }
}

/** Takes JSON source, a string or base64, as the format has it. */
export function toBytes(format: Format, field: string | null | undefined): Uint8Array | null {
  if (field === null || field === undefined || (format === "json" && field === "null")) return null;
  return format === "binary" ? Uint8Array.fromBase64(field) : encoder.encode(field);
}

/** Built as text, so that stored JSON is passed on byte for byte. */
export function renderRecord(topic: string, partition: number, record: StoredRecord, format: Format): string {
  const key = fromBytes(format, record.key);
  const value = fromBytes(format, record.value);
  const rest = JSON.stringify({
    partition,
    offset: record.offset,
    timestamp: record.timestamp,
    headers: record.headers.map(({ key, value }) => ({ key: decoder.decode(key), value: value?.toBase64() ?? null })),
    key_format: key.format === format ? undefined : key.format,
    value_format: value.format === format ? undefined : value.format,
  });
  return `{"topic":${JSON.stringify(topic)},"key":${key.json},"value":${value.json},${rest.slice(1)}`;
}

/** The JSON for a stored field. Bytes that are not in the format asked for come as text or base64, and say so. */
function fromBytes(format: Format, bytes: Uint8Array | null): { json: string; format: Format } {
  if (bytes === null) return { json: "null", format };
  const text = format === "binary" ? undefined : attempt(() => strictDecoder.decode(bytes));
  if (text === undefined) return { json: `"${bytes.toBase64()}"`, format: "binary" };
  const isJson = format === "json" && attempt(() => JSON.parse(text)) !== undefined;
  return isJson ? { json: text, format } : { json: JSON.stringify(text), format: "text" };
}

function formatOf(mediaType: string): Format | undefined {
  const essence = essenceOf(mediaType);
  return Object.hasOwn(FORMATS, essence) ? FORMATS[essence] : undefined;
}

export function essenceOf(mediaType: string): string {
  const end = mediaType.indexOf(";");
  return (end < 0 ? mediaType : mediaType.slice(0, end)).trim().toLowerCase();
}

function attempt<T>(task: () => T): T | undefined {
  try {
    return task();
  } catch {
    return undefined;
  }
}

/** Some clients of Confluent's proxy insist on the type that they asked for. */
export function replyTypeFor({ headers }: Request): string {
  const offers = headers.get("accept")?.split(",").map(essenceOf) ?? [];
  return offers.find((offer) => offer === CONTROL_TYPE || formatOf(offer)) ?? "application/json";
}

/** With a final newline, so that a terminal's prompt does not follow on the same line. */
export function jsonReply(body: unknown, status = 200, type = "application/json"): Response {
  return new Response(`${JSON.stringify(body)}\n`, { status, headers: { "content-type": type } });
}
