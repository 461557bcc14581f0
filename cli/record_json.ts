/** A record as JSON, which `consume` and `dump-log` write and `produce` reads. Nothing is lost on the way. */
import { isUtf8 } from "node:buffer";
import type { NewRecord, StoredRecord } from "../protocol/records.ts";

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

export function recordToJson({ offset, timestamp, key, value, headers }: StoredRecord): Record<string, unknown> {
  const isText = [{ key, value }, ...headers].every(({ key, value }) =>
    (!key || isUtf8(key)) && (!value || isUtf8(value))
  );
  const show = (bytes: Uint8Array | null) => bytes && (isText ? decoder.decode(bytes) : bytes.toBase64());
  return {
    offset,
    timestamp,
    key: show(key),
    value: show(value),
    headers: headers.map(({ key, value }) => ({ key: show(key), value: show(value) })),
    encoding: isText ? undefined : "base64",
  };
}

/** Throws an error that says what is wrong with it. */
export function recordFromJson(line: Uint8Array, nowMs: number): NewRecord {
  if (!isUtf8(line)) throw new Error("it is not UTF-8");
  const { key = null, value, headers = [], timestamp = nowMs, encoding } = JSON.parse(decoder.decode(line)) ?? {};
  const bytesOf = (text: unknown, name: string) => {
    if (typeof text !== "string") throw new Error(`${name} is not a string`);
    return encoding ? Uint8Array.fromBase64(text) : encoder.encode(text);
  };
  const orNull = (text: unknown, name: string) => text === null ? null : bytesOf(text, name);
  if (value === undefined) throw new Error('it has no "value"');
  if (encoding !== undefined && encoding !== "base64") throw new Error('its encoding is not "base64"');
  if (!Number.isSafeInteger(timestamp) || timestamp < -1) {
    throw new Error("its timestamp is not milliseconds since 1970");
  }
  if (!Array.isArray(headers)) throw new Error("its headers are not an array");
  return {
    key: orNull(key, "its key"),
    value: orNull(value, "its value"),
    headers: headers.map((header) => ({
      key: bytesOf(header?.key, "a header's key"),
      value: orNull(header.value, "a header's value"),
    })),
    timestamp,
  };
}
