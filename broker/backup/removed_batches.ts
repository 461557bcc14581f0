/** The entries that come before a log's records: the keys and producers by which it knows a retry of a batch that is gone. */
import { fileName } from "../../storage/file_names.ts";
import { type ProducerState, ProducerTable } from "../../storage/producer_table.ts";
import { firstOffsetIn, ROW_BYTES } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";
import { Producer } from "../replication/feed_messages.ts";
import { BadArchive, type Entry } from "./archive.ts";

const Producers = is.array(Producer);

export function keysEntry(folder: string, rows: Uint8Array): Entry {
  return { name: `${folder}/${fileName(firstOffsetIn(rows), "keys")}`, bytes: rows };
}

export function producersEntry(folder: string, producers: readonly ProducerState[]): Entry {
  const bytes = new TextEncoder().encode(JSON.stringify(producers));
  return { name: `${folder}/${fileName(producers[0].id, "producers")}`, bytes };
}

/** Gathers those entries of one log. */
export class RemovedBatches {
  readonly producers = new ProducerTable();
  /** Newest first. */
  readonly #keyPages: Uint8Array[] = [];

  constructor(private readonly folder: string, private endOffset: number, private readonly runningMs: number) {}

  /** Returns whether the entry is one of them. */
  take({ name, bytes }: Entry): boolean {
    if (!name.startsWith(`${this.folder}/`)) return false;
    if (name.endsWith(".keys")) this.#takeKeys(bytes);
    else if (name.endsWith(".producers")) this.#takeProducers(bytes);
    else return false;
    return true;
  }

  keyRows(): Uint8Array<ArrayBuffer> {
    let at = this.#keyPages.reduce((sum, { length }) => sum + length, 0);
    const rows = new Uint8Array(at);
    for (const page of this.#keyPages.splice(0)) rows.set(page, at -= page.length);
    return rows;
  }

  #takeKeys(rows: Uint8Array): void {
    const isInPlace = rows.length > 0 && rows.length % ROW_BYTES === 0 &&
      firstOffsetIn(rows.subarray(-ROW_BYTES)) < this.endOffset;
    if (!isInPlace) throw new BadArchive(`in ${this.folder}, idempotency keys are out of place`);
    this.endOffset = firstOffsetIn(rows);
    this.#keyPages.push(rows.slice());
  }

  #takeProducers(bytes: Uint8Array): void {
    let json: unknown;
    try {
      json = JSON.parse(new TextDecoder().decode(bytes));
    } catch {
      // Refused below.
    }
    if (!Producers(json)) throw new BadArchive(`in ${this.folder}, the producers cannot be read`);
    for (const state of json) this.producers.put({ ...state, lastSeenMs: this.runningMs });
  }
}
