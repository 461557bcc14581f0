/**
 * While a log moves between two disks, it has a directory under its own name on both. The node's first directory says
 * which of the two does not count, so that a start goes on with the same one whichever disks it finds. It goes on
 * saying where a log has been, since that disk may be put back from an earlier copy.
 */
import { Serial } from "../host/async.ts";
import { readChecked, writeChecked } from "./checked_file.ts";
import type { DataDirectory } from "./data_directory.ts";
import { moveInto, SET_ASIDE } from "./folders.ts";
import type { Volume } from "./volume.ts";

const FILE = "stale-copies";
const MAX_REMEMBERED = 10_000;

interface StaleCopy {
  readonly volumeId: string;
  readonly name: string;
  /** Set once its directory has been taken away. */
  readonly isGone?: true;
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

  /** Whether the log has left that volume, or was never more than a spare copy there. */
  isGoneFrom(volume: Volume, name: string): boolean {
    return this.#find(volume, name)?.isGone ?? false;
  }

  /** Sets aside a stale copy of that name, if there is one. */
  async clear(volume: Volume, name: string): Promise<void> {
    const copy = this.#find(volume, name);
    if (!copy || copy.isGone) return;
    const { disk, logger } = volume.host;
    if (disk.exists(`${volume.path}/${name}`)) {
      const path = await volume.withReserve(() => moveInto(volume, SET_ASIDE, name));
      logger.warn(`${volume.path}/${name} is a spare copy from a move that was interrupted; it is now ${path}`);
    } else await disk.syncDirectory(volume.path); // After kill -9, its removal may not be durable yet.
    await this.#writes.run(() => {
      const copies = [...this.#without(volume, name), { ...copy, isGone: true as const }];
      return this.#save(copies.filter(({ isGone }, at) => !isGone || at >= copies.length - MAX_REMEMBERED));
    });
  }

  /** Call before the name is used again on that volume. */
  async forget(volume: Volume, name: string): Promise<void> {
    if (!this.#find(volume, name)) return;
    await this.clear(volume, name);
    await this.#writes.run(() => this.#save(this.#without(volume, name)));
  }

  /** Call before anything else looks at the volume's logs. */
  async clearAll(volume: Volume): Promise<void> {
    for (const { name, isGone } of this.copies) if (!isGone) await this.clear(volume, name);
  }

  #find({ id }: Volume, name: string): StaleCopy | undefined {
    return this.copies.find((copy) => copy.volumeId === id && copy.name === name);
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
