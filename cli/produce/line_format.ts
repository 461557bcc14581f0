import { Buffer } from "node:buffer";
import { messageOf } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import type { NewRecord } from "../../protocol/records.ts";
import { type ParsedRecord, recordFromJson } from "../record_json.ts";
import { formatOf } from "../tuning.ts";
import { keyAndValue, separator, truth } from "../values.ts";
import { BadInput } from "./lines.ts";

export interface LineOptions {
  readonly key?: string;
  readonly keySeparator?: string;
  readonly nullMarker?: string;
  readonly header?: readonly string[];
  readonly whole?: boolean;
  readonly fromJson?: boolean;
  readonly property?: readonly string[];
}

const [SPACE, TAB, CR] = Buffer.from(" \t\r");

/**
 * The parser throws `BadInput`. Where a line must have parts, a blank one that lacks them is no record: editors leave
 * those in a file.
 */
export function lineParser(options: LineOptions): (line: Uint8Array, nowMs: number) => ParsedRecord | undefined {
  const format = formatOf(options.property, {
    "parse.key": truth,
    "key.separator": separator,
    "parse.headers": truth,
    "headers.delimiter": separator,
    "headers.separator": separator,
    "headers.key.separator": separator,
    "null.marker": () => String,
  });
  const headers = (options.header ?? []).map(keyAndValue)
    .map(([key, value]) => ({ key: Buffer.from(key), value: Buffer.from(value) }));
  if (options.fromJson) {
    return (line, nowMs) => {
      if (isBlank(line)) return undefined;
      try {
        const record = recordFromJson(line, nowMs);
        return headers.length === 0 ? record : { ...record, headers: [...record.headers!, ...headers] };
      } catch (error) {
        throw new BadInput(`${messageOf(error)}; write a record like {"key":"a","value":"b"}`);
      }
    };
  }

  const [key, marker] = [options.key, options.nullMarker ?? format["null.marker"]]
    .map((text) => text === undefined ? null : Buffer.from(text));
  const orNull = (field: Uint8Array) => marker?.equals(field) ? null : field;
  const keySeparator = options.keySeparator ?? (format["parse.key"] ? format["key.separator"] ?? "\t" : undefined);
  const splitKey = keySeparator && splitterAt(keySeparator, "between its key and its value");
  const afterHeaders = format["parse.headers"] ? format["headers.delimiter"] ?? "\t" : undefined;
  const splitHeaders = afterHeaders && splitterAt(afterHeaders, "after its headers");
  const firstSeparator = options.whole ? undefined : afterHeaders ?? keySeparator;
  const required = firstSeparator && Buffer.from(firstSeparator);
  const splitHeader = splitterAt(format["headers.key.separator"] ?? ":", "between each header's key and its value");
  const betweenHeaders = Buffer.from(format["headers.separator"] ?? ",");

  const recordOf = (text: Uint8Array, headers: NewRecord["headers"], timestamp: number): NewRecord => {
    if (!splitKey) return { key, value: orNull(text), headers, timestamp };
    const [before, after] = splitKey(text);
    return { key: orNull(before), value: orNull(after), headers, timestamp };
  };
  return (line, nowMs) => {
    if (required && isBlank(line) && indexIn(line, required) < 0) return undefined;
    if (!splitHeaders) return recordOf(line, headers, nowMs);
    const [list, rest] = splitHeaders(line);
    const own = list.length === 0 || !orNull(list) ? [] : split(list, betweenHeaders).map(splitHeader);
    return recordOf(rest, [...own.map(([key, value]) => ({ key, value: orNull(value) })), ...headers], nowMs);
  };
}

function isBlank(line: Uint8Array): boolean {
  return line.every((byte) => byte === SPACE || byte === TAB || byte === CR);
}

/** The function that this returns gives what is before and after the first `text`. `place` says where that belongs. */
function splitterAt(text: string, place: string): (bytes: Uint8Array) => [Uint8Array, Uint8Array] {
  const between = Buffer.from(text);
  return (bytes) => {
    const at = indexIn(bytes, between);
    if (at < 0) throw new BadInput(`it has no ${quote(text)}; put that ${place}`);
    return [bytes.subarray(0, at), bytes.subarray(at + between.length)];
  };
}

function split(bytes: Uint8Array, between: Uint8Array): Uint8Array[] {
  const parts = [];
  for (let at; (at = indexIn(bytes, between)) >= 0; bytes = bytes.subarray(at + between.length)) {
    parts.push(bytes.subarray(0, at));
  }
  return [...parts, bytes];
}

/** A separator is near the start, and making a `Buffer` to search with would take longer than this does. */
function indexIn(bytes: Uint8Array, wanted: Uint8Array): number {
  for (let at = 0; (at = bytes.indexOf(wanted[0], at)) >= 0; at++) {
    let matched = 1;
    while (matched < wanted.length && bytes[at + matched] === wanted[matched]) matched++;
    if (matched === wanted.length) return at;
  }
  return -1;
}
