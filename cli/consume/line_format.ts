import type { JsonWriter } from "../../broker/base/json_writer.ts";
import type { Page } from "../../protocol/client/consumer.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import { FIELDS } from "../choices.ts";
import { oneLine, safeJsonLines } from "../one_line.ts";
import { writeRecordMembers } from "../record_json.ts";
import { inChunks } from "../stdout.ts";
import { formatOf } from "../tuning.ts";
import { separator, truth } from "../values.ts";
import { timeOf } from "../wording.ts";

type Field = typeof FIELDS[number];

export interface LineOptions {
  readonly json?: boolean;
  readonly print?: readonly Field[];
  readonly keySeparator?: string;
  readonly property?: readonly string[];
}

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const text = (value: string) => encoder.encode(value);

/** The formatter gives a page's lines in chunks. */
export function lineFormatter(options: LineOptions, isTerminal: boolean): (page: Page) => Iterable<Uint8Array> {
  const format = formatOf(options.property, {
    "print.timestamp": truth,
    "print.partition": truth,
    "print.offset": truth,
    "print.headers": truth,
    "print.key": truth,
    "print.value": truth,
    "key.separator": separator,
    "null.literal": () => String,
  });
  if (options.json) return jsonLines;

  const nothing = text(format["null.literal"] ?? "null");
  const between = text(options.keySeparator ?? format["key.separator"] ?? "\t");
  const writeBytes = (out: JsonWriter, bytes: Uint8Array | null) =>
    out.bytes(isTerminal ? forTerminal(bytes ?? nothing) : bytes ?? nothing);
  let [lastTimestamp, lastTime] = [NaN, ""]; // Neighbours mostly share one, and a date is slow to format.
  const write: Record<Field, (out: JsonWriter, record: StoredRecord, page: Page) => void> = {
    topic: (out, _, { topic }) => out.ascii(topic),
    timestamp(out, { timestamp }) {
      if (timestamp !== lastTimestamp) [lastTimestamp, lastTime] = [timestamp, timeOf(timestamp)];
      out.ascii(lastTime);
    },
    partition: (out, _, { partition }) => out.integer(partition),
    offset: (out, { offset }) => out.integer(offset),
    headers: (out, { headers }) =>
      headers.forEach(({ key, value }, at) => {
        if (at > 0) out.ascii(",");
        writeBytes(out, key);
        out.ascii(":");
        writeBytes(out, value);
      }),
    key: (out, { key }) => writeBytes(out, key),
    value: (out, { value }) => writeBytes(out, value),
  };
  // With the same --key-separator, `produce` reads these lines back.
  const isUsual = (field: Field) => field === "value" || (field === "key" && options.keySeparator !== undefined);
  const fields = options.print ??
    FIELDS.filter((field) => field !== "topic" && (format[`print.${field}`] ?? isUsual(field)));
  const writers = fields.map((field) => write[field]);
  return (page) =>
    inChunks(page.records, (out, record) => {
      for (let at = 0; at < writers.length; at++) {
        if (at > 0) out.bytes(between);
        writers[at](out, record, page);
      }
      out.ascii("\n");
    });
}

function forTerminal(bytes: Uint8Array): Uint8Array {
  return text(decoder.decode(bytes).split("\t").map(oneLine).join("\t"));
}

function jsonLines({ topic, partition, records }: Page): Iterable<Uint8Array> {
  const start = text(`${JSON.stringify({ topic, partition }).slice(0, -1)},`);
  return inChunks(records, (out, record) => {
    out.bytes(start);
    writeRecordMembers(out, record);
    out.ascii("}\n");
  }).map(safeJsonLines);
}
