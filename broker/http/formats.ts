/** How keys and values appear inside JSON bodies. `Content-Type` picks the format for writing, `Accept` for reading. */
import { messageOf } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import { HttpCode, HttpError } from "./errors.ts";
import { isJson } from "./json_syntax.ts";
import { joinText, type Text } from "./payload.ts";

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

/** A longer key or value is never held as text. */
export const LONG_FIELD_BYTES = 2 * 1024 * 1024;
/** A multiple of three, so that pieces of base64 can be joined. */
const PIECE_BYTES = 48 * 1024;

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
export function renderRecord(topic: string, partition: number, record: StoredRecord, format: Format): Text {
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
  return joinText(`{"topic":${JSON.stringify(topic)},"key":`, [key.json, value.json], ',"value":', `,${rest.slice(1)}`);
}

/** The JSON for a stored field. Bytes that are not in the format asked for come as text or base64, and say so. */
function fromBytes(format: Format, bytes: Uint8Array | null): { json: Text; format: Format } {
  if (bytes === null) return { json: "null", format };
  if (bytes.length > LONG_FIELD_BYTES) return fromLongBytes(format, bytes);
  const text = format === "binary" ? undefined : attempt(() => strictDecoder.decode(bytes));
  if (text === undefined) return { json: `"${bytes.toBase64()}"`, format: "binary" };
  const isValue = format === "json" && attempt(() => JSON.parse(text)) !== undefined;
  return isValue ? { json: text, format } : { json: JSON.stringify(text), format: "text" };
}

function fromLongBytes(format: Format, source: Uint8Array): { json: Text; format: Format } {
  const quoted = (pieces: () => Iterable<string>) => ['"', { source, pieces }, '"'];
  if (format === "binary" || !attempt(() => textPiecesOf(source).every(() => true))) {
    return { json: quoted(() => piecesOf(source).map((piece) => piece.toBase64())), format: "binary" };
  }
  if (format === "json" && isJson(source)) return { json: [{ source, pieces: () => textPiecesOf(source) }], format };
  return { json: quoted(() => textPiecesOf(source).map((text) => JSON.stringify(text).slice(1, -1))), format: "text" };
}

function* piecesOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
}

/** Throws if the bytes are not UTF-8. */
function* textPiecesOf(bytes: Uint8Array): Generator<string> {
  for (let start = 0, end; start < bytes.length; start = end) {
    end = start + PIECE_BYTES;
    // Neither a character nor the two that end a line are split.
    while (end < start + PIECE_BYTES + 3 && (bytes[end] & 0xc0) === 0x80) end++;
    if (bytes[end - 1] === 0x0d && bytes[end] === 0x0a) end++;
    yield strictDecoder.decode(bytes.subarray(start, end));
  }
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
