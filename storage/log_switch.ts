import { dirname } from "node:path";
import { Serial } from "../host/async.ts";
import { ClosedError, messageOf } from "../host/mod.ts";
import type { DataDirectory } from "./data_directory.ts";
import { moveInto, TRASH } from "./folders.ts";
import type { Journal } from "./journal/journal.ts";
import type { JournalLedger } from "./journal/ledger.ts";
import { Log } from "./log.ts";
import type { LogCopy } from "./log_copy.ts";
import { writeLabel } from "./partition_label.ts";
import type { StaleCopies } from "./stale_copies.ts";
import type { StoredLog } from "./stored_logs.ts";
import { onVolume, type Volume } from "./volume.ts";
import { WatermarkFile } from "./watermark_file.ts";

interface Store {
  isOnline(volume: Volume): boolean;
  /** Throws if the volume is offline. */
  journalOf(volume: Volume): Journal;
  replace(old: StoredLog, stored: StoredLog): Promise<void>;
}

/** The last step of a move between disks, at which a log's copy takes its place. One is made at a time. */
export class LogSwitch {
  readonly #moves = new Serial();
  readonly #trash: { volume: Volume; path: string }[] = [];

  constructor(
    private readonly store: Store,
    private readonly home: DataDirectory,
    private readonly ledger: JournalLedger,
    private readonly staleCopies: StaleCopies,
  ) {}

  idle(): Promise<unknown> {
    return this.#moves.idle();
  }

  /**
   * Closes a log that nobody uses, completes its copy and opens that in its place. If it throws, `find` gives a log that
   * is open on one of the two disks, unless that disk has failed.
   *
   * The log leaves its journal first, so no replay looks for it. It takes no write while it has two directories and the
   * outcome is open, and throughout that time one of them is marked as stale. Moving the mark is what decides.
   */
  move(stored: StoredLog, copy: LogCopy): Promise<void> {
    return this.#moves.run(async () => {
      const { log, volume: source } = stored;
      const name = `${stored.topicName}-${stored.index}`;
      using _ = log.makeReadOnly();
      await onVolume(source, async () => {
        await log.sync();
        await log.checkpoint();
        await this.store.journalOf(source).release(name);
      });
      await log.close();
      const moved = await this.#openCopy(stored, copy).catch(async (error) => {
        await this.#reopen(stored);
        throw error;
      });
      try {
        await this.staleCopies.mark(name, { stale: source, current: copy.target });
      } catch (cause) {
        // Only a start can tell which copy the file names now, so neither may be written to.
        this.home.reportFailedChange(new Error(`moving ${name} failed: ${messageOf(cause)}`, { cause }));
        await moved.log.close({ checkpoint: false });
        throw cause;
      }
      await this.store.replace(stored, moved);
      if (!this.store.isOnline(moved.volume)) throw new ClosedError(`${moved.volume.path} has failed`);
      if (this.store.isOnline(source)) await this.#removeStale(source, name).catch(source.reportFault);
    });
  }

  /** Frees the space of the copies that moves have left. */
  async emptyTrash(): Promise<void> {
    for (const { volume, path } of this.#trash.splice(0)) await volume.host.disk.remove(path).catch(volume.reportFault);
  }

  async #openCopy(stored: StoredLog, copy: LogCopy): Promise<StoredLog> {
    const { target, target: { host: { disk } } } = copy;
    const name = `${stored.topicName}-${stored.index}`;
    const path = `${target.path}/${name}`;
    await copy.finish();
    await this.staleCopies.clear(target, name);
    if (disk.exists(path)) throw new ClosedError(`${path} is in the way`);
    await this.staleCopies.mark(name, { stale: target });
    try {
      const log = await onVolume(target, async () => {
        await this.store.journalOf(target).release(name);
        await writeLabel(disk, copy.directory, this.ledger.settledLabel(name, stored.topicId!, target));
        disk.rename(copy.directory, path);
        await disk.syncDirectory(dirname(copy.directory));
        await disk.syncDirectory(target.path);
        return await Log.open(target, path, this.store.journalOf(target));
      });
      const isSame = log.startOffset === stored.log.startOffset && log.endOffset === stored.log.endOffset;
      if (isSame && log.condition === "whole" && this.store.isOnline(target)) return { ...stored, volume: target, log };
      await log.close({ checkpoint: false });
      throw new ClosedError(`its copy in ${target.path} did not open whole`);
    } catch (error) {
      if (this.store.isOnline(target)) await this.#removeStale(target, name).catch(target.reportFault);
      throw error;
    }
  }

  /** Without it the partition would be neither served nor reported, so even a shortage takes the directory offline. */
  async #reopen(stored: StoredLog): Promise<void> {
    const { volume, log: { directory } } = stored;
    if (!this.store.isOnline(volume)) return;
    try {
      const log = await volume.withReserve(() => Log.open(volume, directory, this.store.journalOf(volume)));
      if (this.store.isOnline(volume)) await this.store.replace(stored, { ...stored, log });
      else await log.close({ checkpoint: false });
    } catch (cause) {
      volume.reportFailedChange(new Error(`opening ${directory} failed: ${messageOf(cause)}`, { cause }));
    }
  }

  /** Only renames it. Removing a large log takes long, and is left to `emptyTrash`. */
  async #removeStale(volume: Volume, name: string): Promise<void> {
    const path = `${volume.path}/${name}`;
    if (volume.host.disk.exists(path)) {
      this.#trash.push({ volume, path: await volume.withReserve(() => moveInto(volume, TRASH, name)) });
    }
    await WatermarkFile.of(volume, path).erase(path);
    await this.staleCopies.clear(volume, name);
  }
}
