import type { RecordCursor } from "./record_cursor.ts";
import { type BatchReader, recordSizeBound, type StoredRecord } from "./records.ts";

/** An array of records, or `PackedRecords`. */
export interface RecordList extends Iterable<StoredRecord> {
  readonly length: number;
  at(index: number): StoredRecord | undefined;
}

/**
 * Records that stay in their batches, and are objects only while they are looked at. The objects of a whole page would
 * take several times its size, and outlive enough collections to cost more than reading them does.
 */
export class PackedRecords implements RecordList {
  #sizeBound = 0;
  readonly #cursors: RecordCursor[] = [];
  readonly #positions: number[] = [];
  readonly #offsets: number[] = [];
  readonly #timestamps: number[] = [];

  get length(): number {
    return this.#offsets.length;
  }

  /** The sum of `recordSizeBound`, or slightly more. */
  static sizeBoundOf(records: RecordList): number {
    if (records instanceof PackedRecords) return records.#sizeBound;
    return Iterator.from(records).reduce((sum, record) => sum + recordSizeBound(record), 0);
  }

  /** Adds the record that the reader is at. */
  add(reader: BatchReader): void {
    this.#cursors.push(reader.cursor);
    this.#positions.push(reader.cursor.contentsPosition);
    this.#offsets.push(reader.offset);
    this.#timestamps.push(reader.timestamp);
    this.#sizeBound += reader.sizeBound;
  }

  at(index: number): StoredRecord | undefined {
    if (index < 0) index += this.length;
    if (index < 0 || index >= this.length) return undefined;
    const { key, value, headers } = this.#cursors[index].contents(this.#positions[index]);
    return { offset: this.#offsets[index], timestamp: this.#timestamps[index], key, value, headers };
  }

  *[Symbol.iterator](): Generator<StoredRecord> {
    for (let index = 0; index < this.length; index++) yield this.at(index)!;
  }
}
