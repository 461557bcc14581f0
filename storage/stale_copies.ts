/**
 * While a log moves between two disks, it has a directory under its own name on both. The node's first directory says
 * which of the two does not count, so that a start goes on with the same one whichever disks it finds.
 */
import { Serial } from "../host/async.ts";
import { readChecked, writeChecked } from "./checked_file.ts";
import type { DataDirectory } from "./data_directory.ts";
import { moveInto, SET_ASIDE } from "./folders.ts";
import type { Volume } from "./volume.ts";

const FILE = "stale-copies";

interface StaleCopy {
  readonly volumeId: string;
  readonly name: string;
}

export class StaleCopies {
  readonly #writes = new Serial();

  /** `copies` has all that the file may have, even after a write whose outcome is unknown. */
  private constructor(private readonly home: DataDirectory, private copies: readonly StaleCopy[]) {}

  static async open(home: DataDirectory): Promise<StaleCopies> {
    return new StaleCopies(home, await readChecked<StaleCopy[]>(home.host.disk, home.path, FILE) ?? []);
  }

  /** Durably, and in one step, makes the directory on `stale` count no longer, and that on `current` count. */
  mark(name: string, { stale, current }: { stale: Volume; current?: Volume }): Promise<void> {
    return this.#writes.run(() => {
      this.copies = [...this.#without(stale, name), { volumeId: stale.id, name }];
      return this.#save(current ? this.#without(current, name) : this.copies);
    });
  }

  /** Sets aside a stale copy of that name, if there is one. Call it before the name is used again on that volume. */
  async clear(volume: Volume, name: string): Promise<void> {
    if (this.#without(volume, name).length === this.copies.length) return;
    const { disk, logger } = volume.host;
    if (disk.exists(`${volume.path}/${name}`)) {
      const path = await volume.withReserve(() => moveInto(volume, SET_ASIDE, name));
      logger.warn(`${volume.path}/${name} is a spare copy from a move that was interrupted; it is now ${path}`);
    } else await disk.syncDirectory(volume.path); // After kill -9, its removal may not be durable yet.
    await this.#writes.run(() => this.#save(this.#without(volume, name)));
  }

  /** Call before anything else looks at the volume's logs. */
  async clearAll(volume: Volume): Promise<void> {
    for (const { name } of this.copies) await this.clear(volume, name);
  }

  #without({ id }: Volume, name: string): StaleCopy[] {
    return this.copies.filter((copy) => copy.volumeId !== id || copy.name !== name);
  }

  async #save(copies: readonly StaleCopy[]): Promise<void> {
    const { home } = this;
    try {
      await home.withReserve(() => writeChecked(home.host.disk, home.path, FILE, copies));
    } catch (error) {
      home.reportFault(error);
      throw error;
    }
    this.copies = copies;
  }
}
