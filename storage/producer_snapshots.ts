/**
 * A log with many producers keeps them in a snapshot file, and each checkpoint names that and lists only those that have
 * changed since. A snapshot is never changed, and is durable before any checkpoint names it.
 */
import type { Disk } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { fileName, offsetsIn } from "./file_names.ts";
import { type ProducerState, ProducerTable, type SnapshotName } from "./producer_table.ts";

/** So few are not worth the syncs of a snapshot. */
const MAX_ALWAYS_LISTED = 64;
/** A producer takes about this many times the bytes in a checkpoint that it takes in a snapshot. */
const LISTING_COST = 4;

/** A checkpoint's producers. Format 1 has no snapshots. */
export interface StoredProducers {
  readonly snapshot?: SnapshotName;
  readonly producers: readonly ProducerState[];
}

export class ProducerSnapshots {
  constructor(private readonly disk: Disk, private readonly directory: string) {}

  /** Undefined if the snapshot is missing or damaged. */
  async load({ snapshot, producers }: StoredProducers): Promise<ProducerTable | undefined> {
    const table = snapshot ? await this.#read(snapshot) : new ProducerTable();
    for (const state of producers) table?.put(state);
    return table;
  }

  /**
   * Takes the producers as they are at the call, which is at `offset`. It writes a new snapshot once listing the changes
   * again and again has cost as much as one.
   */
  async store(table: ProducerTable, offset: number): Promise<StoredProducers> {
    const isWorthOne = table.size > MAX_ALWAYS_LISTED;
    const base = isWorthOne && table.base?.name && this.#exists(table.base.name.offset) ? table.base : undefined;
    const listed = table.rows((row) => !base || table.hasChanged(row));
    if (base) base.listedCount += listed.length;
    const isCheap = listed.length <= MAX_ALWAYS_LISTED || (base && LISTING_COST * base.listedCount < table.size);
    // Another checkpoint may name the one that is at this offset.
    if (isCheap || this.#exists(offset)) {
      return {
        snapshot: base?.name,
        producers: listed.map((row) => table.state(row)),
      };
    }
    const newBase = table.rebase();
    return { snapshot: newBase.name = await this.#write(table, offset), producers: [] };
  }

  /** The offsets of those on disk, some of which no checkpoint may name. */
  list(): number[] {
    return offsetsIn(this.disk.list(this.directory), "producers");
  }

  remove(offset: number): Promise<void> {
    return this.disk.remove(this.#pathOf(offset));
  }

  /** Writes before it first waits, so that the table need not be copied. */
  async #write(table: ProducerTable, offset: number): Promise<SnapshotName> {
    const [rows, cells] = table.parts();
    const name = { offset, rowBytes: rows.length, crcs: [crc32c(rows), crc32c(cells)] } as const;
    using file = this.disk.create(this.#pathOf(offset));
    file.write(rows, 0);
    file.write(cells, rows.length);
    await file.sync();
    await this.disk.syncDirectory(this.directory);
    return name;
  }

  async #read(name: SnapshotName): Promise<ProducerTable | undefined> {
    const { offset, rowBytes, crcs } = name;
    if (!this.#exists(offset)) return undefined;
    using file = this.disk.open(this.#pathOf(offset));
    const bytes = new Uint8Array(file.size);
    await file.read(bytes, 0);
    const isIntact = crc32c(bytes.subarray(0, rowBytes)) === crcs[0] && crc32c(bytes.subarray(rowBytes)) === crcs[1];
    return isIntact ? ProducerTable.decode(bytes.buffer, name) : undefined;
  }

  #exists(offset: number): boolean {
    return this.disk.exists(this.#pathOf(offset));
  }

  #pathOf(offset: number): string {
    return `${this.directory}/${fileName(offset, "producers")}`;
  }
}
