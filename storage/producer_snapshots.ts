/**
 * A log with many producers keeps them in snapshot files: a full one, and then some that hold only what had changed since
 * the one before. A checkpoint names those, and lists the few producers that have changed since the last. A snapshot is
 * never changed, and is durable before any checkpoint names it.
 */
import type { Disk } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { fileName, offsetsIn } from "./file_names.ts";
import { type ProducerState, ProducerTable, type SnapshotName } from "./producer_table.ts";

/** So few are not worth the syncs of a snapshot. */
const MAX_LISTED = 64;
const MAX_SNAPSHOTS = 16;

/** A checkpoint's producers. Format 1 has no snapshots. */
export interface StoredProducers {
  readonly snapshots?: readonly SnapshotName[];
  readonly producers: Iterable<ProducerState>;
}

export class ProducerSnapshots {
  constructor(private readonly disk: Disk, private readonly directory: string) {}

  /** Undefined if a snapshot is missing or damaged. */
  async load({ snapshots = [], producers }: StoredProducers): Promise<ProducerTable | undefined> {
    const table = snapshots.length > 0 ? await this.#read(snapshots[0]) : new ProducerTable();
    if (!table) return undefined;
    for (const name of snapshots.slice(1)) {
      const changes = await this.#read(name);
      if (!changes) return undefined;
      for (const row of changes.rows()) table.put(changes.state(row));
    }
    table.rebase().names = snapshots;
    for (const state of producers) table.put(state);
    return table;
  }

  /** Takes the producers as they are at the call, which is at `offset`. */
  async store(table: ProducerTable, offset: number): Promise<StoredProducers> {
    const isBased = table.size > MAX_LISTED && table.base.every(({ offset }) => this.#exists(offset));
    const base = isBased ? table.base : [];
    const changed = table.rows((row) => base.length === 0 || table.hasChanged(row));
    // Another checkpoint may name the snapshot that is at this offset.
    if (changed.length <= MAX_LISTED || this.#exists(offset)) {
      return { snapshots: base, producers: changed.map((row) => table.state(row)) };
    }
    const isFull = base.length === MAX_SNAPSHOTS || 2 * changed.length > table.size;
    const content = isFull ? table : ProducerTable.of(changed.values().map((row) => table.state(row)));
    const next = table.rebase();
    next.names = [...isFull ? [] : base, await this.#write(content, offset)];
    return { snapshots: next.names, producers: [] };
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

  async #read({ offset, rowBytes, crcs }: SnapshotName): Promise<ProducerTable | undefined> {
    if (!this.#exists(offset)) return undefined;
    using file = this.disk.open(this.#pathOf(offset));
    const bytes = new Uint8Array(file.size);
    await file.read(bytes, 0);
    const isIntact = crc32c(bytes.subarray(0, rowBytes)) === crcs[0] && crc32c(bytes.subarray(rowBytes)) === crcs[1];
    return isIntact ? ProducerTable.decode(bytes.buffer) : undefined;
  }

  #exists(offset: number): boolean {
    return this.disk.exists(this.#pathOf(offset));
  }

  #pathOf(offset: number): string {
    return `${this.directory}/${fileName(offset, "producers")}`;
  }
}
