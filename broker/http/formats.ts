/** How keys and values appear inside JSON bodies. `Content-Type` picks the format for writing, `Accept` for reading. */
import { messageOf } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { isJson } from "../base/json_syntax.ts";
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
const strictDecoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Whether the media type names NDJSON, by any of its names. */
export function isLinesType(mediaType: string): boolean {
  return /^application\/(x-)?(ndjson|jsonl|jsonlines)$/.test(essenceOf(mediaType));
}

export function formatToWrite(contentType = ""): Format {
  const format = essenceOf(contentType) === CONTROL_TYPE ? "binary" : formatOf(contentType); // As Confluent takes it.
  if (format || UNSTATED_TYPES.includes(essenceOf(contentType))) return format ?? "json";
  const reason = /avro|protobuf|jsonschema/.test(contentType) ? ", which needs a schema registry" : "";
  throw new HttpError(
    HttpCode.UnsupportedMediaType,
    `Content-Type is ${
      quote(contentType)
    }${reason}; send one of ${MEDIA_TYPES}, as in curl -H 'Content-Type: application/json'`,
  );
}

export function formatToRead(accept = "", otherwise: Format = "json"): Format {
  const offers = accept.split(",");
  const format = offers.map(formatOf).find(Boolean);
  if (format || offers.some((offer) => ANY_JSON.includes(essenceOf(offer)))) return format ?? otherwise;
  throw new HttpError(HttpCode.NotAcceptable, `Accept is ${quote(accept)}; ask for one of ${MEDIA_TYPES}`);
}

/** For a consumer instance, whose format is fixed. Plain JSON suits any, since every reply is that. */
export function acceptsFormat(accept: string, format: Format): boolean {
  const suitable = [...ANY_JSON, "application/json", mediaTypeOf(format)];
  return !accept.includes("vnd.kafka.") || accept.split(",").some((offer) => suitable.includes(essenceOf(offer)));
}

export function mediaTypeOf(format: Format): string {
  return `application/vnd.kafka.${format}.v2+json`;
}

/** Why the bytes are not JSON in UTF-8, if they are not. */
export function jsonFaultIn(bytes: Uint8Array): string | undefined {
  if (isJson(bytes)) return undefined;
  try {
    JSON.parse(strictDecoder.decode(bytes));
  } catch (error) {
    return messageOf(error);
  }
}

/** Takes a string or base64, as the format has it. */
export function toBytes(format: Format, field: string | null | undefined): Uint8Array | null {
  if (field === null || field === undefined) return null;
  return format === "binary" ? Uint8Array.fromBase64(field) : encoder.encode(field);
}

function formatOf(mediaType: string): Format | undefined {
  const essence = essenceOf(mediaType);
  return Object.hasOwn(FORMATS, essence) ? FORMATS[essence] : undefined;
}

export function essenceOf(mediaType: string): string {
  const end = mediaType.indexOf(";");
  return (end < 0 ? mediaType : mediaType.slice(0, end)).trim().toLowerCase();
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
