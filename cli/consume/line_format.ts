import type { Page } from "../../protocol/client/consumer.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import { concat } from "../../protocol/writer.ts";
import { FIELDS } from "../choices.ts";
import { oneLine } from "../one_line.ts";
import { recordToJson } from "../record_json.ts";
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
const text = (value: string | number) => encoder.encode(`${value}`);
const [NEWLINE, COMMA, COLON] = ["\n", ",", ":"].map(text);

/** The formatter gives the pieces of a page's lines. */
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
  const show: Record<Field, (record: StoredRecord, page: Page) => Uint8Array> = {
    topic: (_, { topic }) => text(topic),
    timestamp: ({ timestamp }) => text(timeOf(timestamp)),
    partition: (_, { partition }) => text(partition),
    offset: ({ offset }) => text(offset),
    headers: ({ headers }) =>
      concat(headers.flatMap(({ key, value }) => [COMMA, key, COLON, value ?? nothing]).slice(1)),
    key: ({ key }) => key ?? nothing,
    value: ({ value }) => value ?? nothing,
  };
  // With the same --key-separator, `produce` reads these lines back.
  const isUsual = (field: Field) => field === "value" || (field === "key" && options.keySeparator !== undefined);
  const fields = options.print ??
    FIELDS.filter((field) => field !== "topic" && (format[`print.${field}`] ?? isUsual(field)));
  return function* (page) {
    for (const record of page.records) {
      for (let at = 0; at < fields.length; at++) {
        if (at > 0) yield between;
        const bytes = show[fields[at]](record, page);
        yield isTerminal ? text(decoder.decode(bytes).split("\t").map(oneLine).join("\t")) : bytes;
      }
      yield NEWLINE;
    }
  };
}

function* jsonLines({ topic, partition, records }: Page): Generator<Uint8Array> {
  for (const record of records) {
    yield text(`${oneLine(JSON.stringify({ topic, partition, ...recordToJson(record) }))}\n`);
  }
}
