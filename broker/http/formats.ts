/** How keys and values appear inside JSON bodies. `Content-Type` picks the format for writing, `Accept` for reading. */
import { quote } from "../../protocol/errors.ts";
import { HttpCode, HttpError } from "./errors.ts";

export type Format = "json" | "binary" | "text";

const FORMATS: Record<string, Format | undefined> = {
  "application/json": "json",
  "application/vnd.kafka.json.v2+json": "json",
  "application/vnd.kafka.binary.v2+json": "binary",
  "application/vnd.kafka.text.v2+json": "text",
};
const MEDIA_TYPES = Object.keys(FORMATS).join(", ");
const ANY_JSON = ["", "*/*", "application/*", "application/vnd.kafka.v2+json"];

const encoder = new TextEncoder();
const strictDecoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export function formatToWrite(contentType = ""): Format {
  const format = formatOf(contentType);
  if (format) return format;
  throw new HttpError(
    HttpCode.UnsupportedMediaType,
    `Content-Type is ${quote(contentType)}; send one of ${MEDIA_TYPES}, as in curl -H 'Content-Type: application/json'`,
  );
}

export function formatToRead(accept = ""): Format {
  const offers = accept.split(",");
  const format = offers.map(formatOf).find(Boolean);
  if (format || offers.some((offer) => ANY_JSON.includes(essence(offer)))) return format ?? "json";
  throw new HttpError(HttpCode.NotAcceptable, `Accept is ${quote(accept)}; ask for one of ${MEDIA_TYPES}`);
}

/** Takes JSON source, a string or base64, as the format has it. */
export function toBytes(format: Format, field: string | null | undefined): Uint8Array | null {
  if (field === null || field === undefined || (format === "json" && field === "null")) return null;
  return format === "binary" ? Uint8Array.fromBase64(field) : encoder.encode(field);
}

/** The JSON for a stored field. Bytes that are not in the format asked for come as text or base64, and say so. */
export function fromBytes(format: Format, bytes: Uint8Array | null): { json: string; format: Format } {
  if (bytes === null) return { json: "null", format };
  const text = format === "binary" ? undefined : attempt(() => strictDecoder.decode(bytes));
  if (text === undefined) return { json: `"${bytes.toBase64()}"`, format: "binary" };
  const isJson = format === "json" && attempt(() => JSON.parse(text)) !== undefined;
  return isJson ? { json: text, format } : { json: JSON.stringify(text), format: "text" };
}

function formatOf(mediaType: string): Format | undefined {
  return Object.hasOwn(FORMATS, essence(mediaType)) ? FORMATS[essence(mediaType)] : undefined;
}

function essence(mediaType: string): string {
  return mediaType.split(";")[0].trim().toLowerCase();
}

function attempt<T>(task: () => T): T | undefined {
  try {
    return task();
  } catch {
    return undefined;
  }
}

/** With a final newline, so that a terminal's prompt does not follow on the same line. */
export function jsonReply(body: unknown, status = 200): Response {
  return new Response(`${JSON.stringify(body)}\n`, { status, headers: { "content-type": "application/json" } });
}
