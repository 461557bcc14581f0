import { allEnded } from "../host/async.ts";
import type { Disk } from "../host/mod.ts";
import { readCheckedJson, writeChecked } from "./checked_file.ts";
import { parseCheckpoint } from "./checkpoint_json.ts";
import { fileName, offsetsIn } from "./file_names.ts";
import { KeyFiles, type StoredKeys } from "./key_files.ts";
import type { EpochStart } from "./leader_epochs.ts";
import { ProducerSnapshots, type StoredProducers } from "./producer_snapshots.ts";
import { ProducerTable } from "./producer_table.ts";
import type { RequestKeys } from "./request_keys.ts";
import { salvageEnd } from "./salvage.ts";
import type { TransactionsSnapshot } from "./transactions.ts";

/** What the batches before `offset` add up to. Its file is written only once they are synced. */
export interface Checkpoint {
  readonly offset: number;
  readonly highWatermark: number;
  readonly epochs: readonly EpochStart[];
  /** Not a copy: whoever is given a checkpoint takes the table over, or stores it at once. */
  readonly producers: ProducerTable;
  /** Likewise. */
  readonly requestKeys?: RequestKeys;
  readonly transactions?: TransactionsSnapshot;
}

type StoredCheckpoint = Omit<Checkpoint, "producers" | "requestKeys"> & StoredProducers & {
  readonly requestKeys?: StoredKeys;
};

const ORIGIN_OFFSET = 0;

/**
 * A log's checkpoint files. The newest one's name is the recovery point, and stays good even if its content does not.
 * One at or below the high watermark is kept too, for a truncation to replay from. So is an empty one for offset 0, by
 * which a log that has lost them all is told from one that has had none yet.
 */
export class Checkpoints {
  #offsets: number[];

  private constructor(private readonly disk: Disk, private readonly directory: string) {
    this.#offsets = offsetsIn(disk.list(directory), "checkpoint");
  }

  /** The caller syncs the directory. */
  static async open(disk: Disk, directory: string): Promise<Checkpoints> {
    if (offsetsIn(disk.list(directory), "checkpoint").length === 0) {
      for (const offset of new Set([await salvageEnd(disk, directory), ORIGIN_OFFSET])) {
        disk.create(`${directory}/${fileName(offset, "checkpoint")}`)[Symbol.dispose]();
      }
    }
    return new Checkpoints(disk, directory);
  }

  get recoveryPoint(): number {
    return this.#offsets.at(-1) ?? 0;
  }

  /** The offset of the newest checkpoint that no truncation will take, since it is at or below the high watermark. */
  committedPoint(highWatermark: number): number {
    return this.#offsets.findLast((offset) => offset <= highWatermark) ?? 0;
  }

  /** The newest up to `limit` that is intact. */
  async load(limit = Infinity): Promise<Checkpoint> {
    for (const offset of this.#offsets.filter((offset) => offset <= limit).reverse()) {
      const checkpoint = await this.#read(offset, async (stored) => {
        const producers = await this.#snapshots.load(stored);
        const requestKeys = await this.#keyFiles.load(stored.requestKeys);
        return producers && requestKeys && { ...stored, producers, requestKeys };
      });
      if (checkpoint) return checkpoint;
    }
    return { offset: ORIGIN_OFFSET, highWatermark: 0, epochs: [], producers: new ProducerTable() };
  }

  /** Takes the producers and keys as they are at the call, and writes the checkpoint once its batches are `synced`. */
  async save(checkpoint: Checkpoint, highWatermark: () => number, synced: Promise<unknown>[] = []): Promise<void> {
    const storing = this.#snapshots.store(checkpoint.producers, checkpoint.offset);
    const storingKeys = this.#keyFiles.store(checkpoint.requestKeys, checkpoint.offset);
    await allEnded([storing, storingKeys, ...synced]);
    const stored: StoredCheckpoint = { ...checkpoint, ...await storing, requestKeys: await storingKeys };
    await writeChecked(this.disk, this.directory, fileName(checkpoint.offset, "checkpoint"), stored);
    this.#offsets = [...new Set([...this.#offsets, checkpoint.offset])].sort((a, b) => a - b);
    const committed = this.committedPoint(highWatermark());
    await this.#keep((offset) => offset === this.recoveryPoint || offset === committed);
    await this.#removeUnused(this.#snapshots, stored, ({ snapshots }) => snapshots);
    await this.#removeUnused(this.#keyFiles, stored, ({ requestKeys }) => requestKeys?.files);
  }

  /** Durably lowers the recovery point to `limit` or below. */
  async dropAbove(limit: number): Promise<void> {
    await this.#keep((offset) => offset <= limit);
    await this.disk.syncDirectory(this.directory);
  }

  get #snapshots(): ProducerSnapshots {
    return new ProducerSnapshots(this.disk, this.directory);
  }

  get #keyFiles(): KeyFiles {
    return new KeyFiles(this.disk, this.directory);
  }

  async #read<T>(offset: number, use: (stored: StoredCheckpoint) => T | Promise<T>): Promise<T | undefined> {
    const json = await readCheckedJson(this.disk, this.directory, fileName(offset, "checkpoint"));
    if (!json) return undefined;
    const result = await use(parseCheckpoint<StoredCheckpoint>(json));
    json.buffer.transfer(0); // Otherwise those of many logs pile up during a start, until the collector frees them.
    return result;
  }

  async #removeUnused(
    files: ProducerSnapshots | KeyFiles,
    saved: StoredCheckpoint,
    namedBy: (stored: StoredCheckpoint) => readonly { readonly offset: number }[] | undefined,
  ): Promise<void> {
    const unused = new Set(files.list());
    const spare = (stored: StoredCheckpoint) => namedBy(stored)?.forEach(({ offset }) => unused.delete(offset));
    spare(saved);
    if (unused.size === 0) return;
    for (const offset of this.#offsets) if (offset !== saved.offset) await this.#read(offset, spare);
    for (const offset of unused) await files.remove(offset);
  }

  async #keep(isKept: (offset: number) => boolean): Promise<void> {
    // The directory is asked, since a save that failed half way may have left its file.
    for (const offset of offsetsIn(this.disk.list(this.directory), "checkpoint")) {
      if (offset !== ORIGIN_OFFSET && !isKept(offset)) {
        await this.disk.remove(`${this.directory}/${fileName(offset, "checkpoint")}`);
      }
    }
    this.#offsets = this.#offsets.filter(isKept);
  }
}
