/** What `dump-log` says of each thing that it meets: as facts for JSON, and as a line. */
import { recordsIn, type StoredRecord } from "../../protocol/records.ts";
import { CODECS } from "../choices.ts";
import { recordToJson } from "../record_json.ts";
import { count, timeOf } from "../wording.ts";
import type { Piece } from "./walk.ts";

export interface Entry {
  readonly facts: object;
  readonly line: string;
}

export interface Detail {
  readonly deepIteration?: boolean;
  readonly printDataLog?: boolean;
}

/** The file is not read twice to measure its columns. */
const COLUMNS = {
  "POSITION": 10,
  "OFFSETS": 21,
  "RECORDS": 7,
  "BYTES": 8,
  "EPOCH": 5,
  "CODEC": 6,
  "MAX-TIME": 24,
  "PRODUCER": 0,
};
const WIDTHS = Object.values(COLUMNS);
/** By the type in a control record's key. Kafka's metadata log has further ones. */
const MARKERS = ["abort", "commit"];

export const HEADINGS = row(Object.keys(COLUMNS));

export function* entriesOf(piece: Piece, { deepIteration, printDataLog }: Detail): Generator<Entry> {
  if (piece.kind === "damage") {
    yield { facts: piece, line: row([piece.position, `DAMAGE of ${count(piece.size, "byte")}: ${piece.problem}`]) };
    return;
  }
  const { position, batch, header: { magic: _, nextOffset, ...header } } = piece;
  const { baseOffset, recordCount, size, leaderEpoch, maxTimestamp, producerId, producerEpoch, baseSequence } = header;
  const [codec, lastOffset] = [CODECS[header.codec], nextOffset - 1];
  const marker = header.control ? markerIn(batch) : undefined;
  const producer = [
    producerId >= 0 && `id ${producerId} epoch ${producerEpoch}`,
    baseSequence >= 0 && `sequence ${baseSequence}`,
    marker ?? (header.transactional && "transactional"),
  ].filter(Boolean).join(" ");
  yield {
    facts: { kind: "batch", position, ...header, lastOffset, codec, marker },
    line: row([
      position,
      `${baseOffset}-${lastOffset}`,
      recordCount,
      size,
      leaderEpoch,
      codec,
      timeOf(maxTimestamp),
      producer || "-",
    ]),
  };
  if (!deepIteration && !printDataLog) return;
  for (const record of recordsIn(batch)) yield recordEntry(record, printDataLog);
}

function recordEntry(record: StoredRecord, showsContents?: boolean): Entry {
  const { offset, timestamp, key, value, headers } = record;
  const { offset: _, timestamp: __, ...details } = showsContents ? recordToJson(record) : {
    offset,
    timestamp,
    keyBytes: key?.length ?? null,
    valueBytes: value?.length ?? null,
    headerCount: headers.length,
  };
  const words = Object.entries(details).filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return {
    facts: { kind: "record", offset, timestamp, ...details },
    line: `  | ${offset}  ${timeOf(timestamp)}  ${words.join(" ")}`,
  };
}

function markerIn(batch: Uint8Array): string {
  const [record] = recordsIn(batch);
  return MARKERS[record?.key?.[3] ?? -1] ?? "control";
}

function row(cells: readonly (string | number)[]): string {
  return cells.map((cell, at) => `${cell}`.padEnd(WIDTHS[at])).join("  ").trimEnd();
}
