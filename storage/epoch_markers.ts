/**
 * No CRC covers a batch's leader epoch, and the checkpoint has only the epochs below the recovery point. So each epoch's
 * first batch comes with an empty file, whose name gives its offset and epoch under a checksum of its own.
 *
 * What must hold: a batch shows a new epoch on the disk only once its marker, or its copy in the journal, is durable. Until
 * then `withholding_file.ts` keeps the epoch blank there. So recovery can tell a first batch that was never acknowledged,
 * whose epoch is blank, from a flipped bit, which contradicts the markers.
 */
import type { Disk } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { fileName } from "./file_names.ts";
import type { EpochStart } from "./leader_epochs.ts";

const NAME = /^(\d{20})\.epoch\.(\d+)\./;

export class EpochMarkers {
  /** In the order of their offsets. */
  #starts: EpochStart[];

  constructor(private readonly disk: Disk, private readonly directory: string, names = disk.list(directory)) {
    this.#starts = names.flatMap((name) => {
      const [, startOffset, epoch] = NAME.exec(name) ?? [];
      const start = { startOffset: Number(startOffset), epoch: Number(epoch) };
      return epoch && name === nameOf(start) ? [start] : [];
    });
  }

  get latest(): EpochStart | undefined {
    return this.#starts.at(-1);
  }

  /** The marker that covers `offset`. Batches that format 1 wrote have none. */
  at(offset: number): EpochStart | undefined {
    return this.#starts.findLast(({ startOffset }) => startOffset <= offset);
  }

  /** The caller syncs the directory. */
  add(start: EpochStart): void {
    this.disk.create(this.#pathOf(start))[Symbol.dispose]();
    this.#starts = this.#starts.toSpliced(
      this.#starts.findLastIndex(({ startOffset }) => startOffset <= start.startOffset) + 1,
      0,
      start,
    );
  }

  /** Durably removes the markers of batches that the log does not have, before others take their offsets. */
  async dropFrom(endOffset: number): Promise<void> {
    const stale = this.#starts.splice(this.#starts.findLastIndex(({ startOffset }) => startOffset < endOffset) + 1);
    for (const start of stale) await this.disk.remove(this.#pathOf(start));
    if (stale.length > 0) await this.disk.syncDirectory(this.directory);
  }

  /** Removes the markers that cover nothing from `offset` on. */
  async dropBefore(offset: number): Promise<void> {
    while (this.#starts[1]?.startOffset <= offset) {
      await this.disk.remove(this.#pathOf(this.#starts[0]));
      this.#starts.shift();
    }
  }

  #pathOf(start: EpochStart): string {
    return `${this.directory}/${nameOf(start)}`;
  }
}

function nameOf({ startOffset, epoch }: EpochStart): string {
  const name = `${fileName(startOffset, "epoch")}.${epoch}`;
  return `${name}.${crc32c(new TextEncoder().encode(name)).toString(16).padStart(8, "0")}`;
}
