/** A record as JSON, which `consume` and `dump-log` write and `produce` reads. Nothing is lost on the way. */
import { Buffer } from "node:buffer";
import { isUtf8 } from "../broker/base/json_syntax.ts";
import type { JsonWriter } from "../broker/base/json_writer.ts";
import type { NewRecord, StoredRecord } from "../protocol/records.ts";

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function isAllText(record: StoredRecord): boolean {
  return isPairText(record) && record.headers.every(isPairText);
}

function isPairText({ key, value }: Pick<NewRecord, "key" | "value">): boolean {
  return (!key || isUtf8(key)) && (!value || isUtf8(value));
}

/** The members of `recordToJson`, without the braces, and many times as fast. */
export function writeRecordMembers(out: JsonWriter, record: StoredRecord): void {
  const isText = isAllText(record);
  out.ascii('"offset":');
  out.integer(record.offset);
  out.ascii(',"timestamp":');
  out.integer(record.timestamp);
  out.ascii(',"key":');
  writePair(out, record, isText);
  out.ascii(',"headers":[');
  for (let at = 0; at < record.headers.length; at++) {
    out.ascii(at === 0 ? '{"key":' : ',{"key":');
    writePair(out, record.headers[at], isText);
    out.ascii("}");
  }
  out.ascii(isText ? "]" : '],"encoding":"base64"');
}

function writePair(out: JsonWriter, { key, value }: Pick<NewRecord, "key" | "value">, isText: boolean): void {
  writeField(out, key, isText);
  out.ascii(',"value":');
  writeField(out, value, isText);
}

function writeField(out: JsonWriter, bytes: Uint8Array | null, isText: boolean): void {
  if (!bytes) out.ascii("null");
  else if (isText) out.string(bytes);
  else out.base64(bytes);
}

export function recordToJson(record: StoredRecord): Record<string, unknown> {
  const { offset, timestamp, key, value, headers } = record;
  const isText = isAllText(record);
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

/** With the partition that its line names. That is unchecked, since it is of use only to some. */
export interface ParsedRecord extends NewRecord {
  readonly partition?: unknown;
}

/** Throws an error that says what is wrong with it. */
export function recordFromJson(line: Uint8Array, nowMs: number): ParsedRecord {
  if (!isUtf8(line)) throw new Error("it is not UTF-8");
  const fields = JSON.parse(decoder.decode(line)) ?? {};
  const { key = null, value, headers = [], timestamp = nowMs, encoding, partition } = fields;
  // These look much the same, but do not always say which of their fields are base64.
  if (fields.cursor ?? fields.key_format ?? fields.value_format) {
    throw new Error("it is from a read over HTTP, which encodes records otherwise than consume --json");
  }
  const bytesOf = (text: unknown, name: string) => {
    if (typeof text !== "string") throw new Error(`${name} is not a string`);
    return encoding ? Uint8Array.fromBase64(text) : Buffer.from(text); // From a pool, unlike TextEncoder.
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
    partition,
  };
}
