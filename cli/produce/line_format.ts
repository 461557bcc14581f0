import { Buffer } from "node:buffer";
import { messageOf } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import type { NewRecord } from "../../protocol/records.ts";
import { recordFromJson } from "../record_json.ts";
import { formatOf } from "../tuning.ts";
import { keyAndValue, separator, truth } from "../values.ts";
import { BadInput } from "./lines.ts";

export interface LineOptions {
  readonly key?: string;
  readonly keySeparator?: string;
  readonly nullMarker?: string;
  readonly header?: readonly string[];
  readonly fromJson?: boolean;
  readonly property?: readonly string[];
}

/** The parser throws `BadInput`. */
export function lineParser(options: LineOptions): (line: Uint8Array, nowMs: number) => NewRecord {
  const format = formatOf(options.property, {
    "parse.key": truth,
    "key.separator": separator,
    "null.marker": () => String,
  });
  const headers = (options.header ?? []).map(keyAndValue)
    .map(([key, value]) => ({ key: Buffer.from(key), value: Buffer.from(value) }));
  if (options.fromJson) {
    return (line, nowMs) => {
      try {
        const record = recordFromJson(line, nowMs);
        return { ...record, headers: [...record.headers!, ...headers] };
      } catch (error) {
        throw new BadInput(`${messageOf(error)}; write a record like {"key":"a","value":"b"}`);
      }
    };
  }

  const separatorText = options.keySeparator ?? (format["parse.key"] ? format["key.separator"] ?? "\t" : undefined);
  const [key, between, marker] = [options.key, separatorText, options.nullMarker ?? format["null.marker"]]
    .map((text) => text === undefined ? null : Buffer.from(text));
  const orNull = (field: Uint8Array) => marker?.equals(field) ? null : field;
  return (line, timestamp) => {
    if (!between) return { key, value: orNull(line), headers, timestamp };
    const at = Buffer.from(line.buffer, line.byteOffset, line.length).indexOf(between);
    if (at < 0) throw new BadInput(`it has no ${quote(separatorText!)}; put that between its key and its value`);
    return { key: orNull(line.subarray(0, at)), value: orNull(line.subarray(at + between.length)), headers, timestamp };
  };
}
