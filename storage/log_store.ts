import { forEachConcurrently, Listeners, Serial } from "../host/async.ts";
import { invariant } from "../host/invariant.ts";
import { ClosedError, messageOf, StartupError } from "../host/mod.ts";
import { isShortage } from "./context.ts";
import { type DataDirectory, makeDirectoryDurably } from "./data_directory.ts";
import { ExtraDirectory } from "./extra_directory.ts";
import { moveInto, SET_ASIDE, TRASH } from "./folders.ts";
import { Journal } from "./journal/journal.ts";
import { JournalLedger, strangerOwning } from "./journal/ledger.ts";
import { Log } from "./log.ts";
import type { LogCopy } from "./log_copy.ts";
import { LogEnds } from "./log_ends.ts";
import { LogSwitch } from "./log_switch.ts";
import { discardEmptied, hasLog, isAheadOf, partitionsIn } from "./partition_directories.ts";
import { type PartitionLabel, readLabel, writeLabel } from "./partition_label.ts";
import { lastIndexedMs } from "./segment.ts";
import { SetAsideTally } from "./set_aside_tally.ts";
import { StaleCopies } from "./stale_copies.ts";
import { type StoredLog, StoredLogs } from "./stored_logs.ts";
import { onVolume, type Volume } from "./volume.ts";
import { WatermarkFile } from "./watermark_file.ts";

/** Of a disk, or of `disk.max.bytes`. */
export const MAX_JOURNAL_SHARE = 1 / 64;
export const CONCURRENT_LOG_OPERATIONS = 16;

const MAX_PREFERENCES = 1000;

export type { StoredLog };

/** The partition directories of a node, over all its disks, each with its open log. */
export class LogStore {
  readonly #offline = new Map<string, string>();
  readonly #lost = new Set<StoredLog>();
  readonly #volumes = new Map<string, Volume>();
  readonly #journals = new Map<Volume, Journal>();
  readonly #logs = new StoredLogs();
  /** By directory name: the logs that are being made. They count too, or those of one topic would all go to the same disk. */
  readonly #placed = new Map<string, Volume>();
  readonly #failureListeners = new Listeners();
  /** By path: the closing of what was open on a directory that has failed. */
  readonly #closing = new Map<string, Promise<void>>();
  /** Those that a journal's records may have missed, until the controller knows. */
  readonly #short = new WeakSet<Log>();
  readonly #settling = new Serial();
  readonly #switch: LogSwitch;
  /** By directory name: where an admin client wants a log that has yet to be made. */
  readonly #preferredPaths = new Map<string, string>();

  private constructor(
    private readonly home: DataDirectory,
    private readonly paths: readonly string[],
    private readonly maxJournalBytes: number,
    private readonly ends: LogEnds,
    private readonly ledger: JournalLedger,
    private readonly staleCopies: StaleCopies,
  ) {
    this.#switch = new LogSwitch(
      {
        isOnline: (volume) => this.isOnline(volume),
        journalOf: (volume) => this.#journalOf(volume),
        replace: (old, stored) => this.#replace(old, stored),
      },
      home,
      ledger,
      staleCopies,
    );
  }

  /** Opens, and so recovers, every log that is there. New logs go to `paths`, of which the home directory may be one. */
  static async open(
    home: DataDirectory,
    paths: readonly string[] = [home.path],
    maxJournalBytes = 0,
  ): Promise<LogStore> {
    const store = new LogStore(
      home,
      paths,
      maxJournalBytes,
      await LogEnds.open(home),
      await JournalLedger.open(home),
      await StaleCopies.open(home),
    );
    try {
      await store.#start();
      if (paths.every((path) => store.offline.has(path))) {
        throw new StartupError(
          `Cannot use any of log.dirs: ${[...store.offline].map((entry) => entry.join(": ")).join("; ")}`,
        );
      }
    } catch (error) {
      await store.close({ checkpoint: false });
      throw error;
    }
    return store;
  }

  get volumes(): Volume[] {
    return [...this.#volumes.values()];
  }

  /** By path: why each directory that is offline is. */
  get offline(): ReadonlyMap<string, string> {
    return this.#offline;
  }

  /** The logs of directories that have failed. None is made anew until it has been passed to `forgetLost`. */
  get lost(): ReadonlySet<StoredLog> {
    return this.#lost;
  }

  /** Call once the controller knows that these replicas are offline. */
  forgetLost(logs: readonly StoredLog[]): void {
    for (const stored of logs) this.#lost.delete(stored);
  }

  all(): StoredLog[] {
    return this.#logs.all();
  }

  find(topicName: string, index: number, topicId: string): StoredLog | undefined {
    return this.#logs.named(topicName, index).find((stored) => stored.topicId === topicId);
  }

  /** Of every topic that has had this name. */
  ofTopic(topicName: string): StoredLog[] {
    return this.#logs.ofTopic(topicName);
  }

  /** The most that the journals may take. */
  get journalBytes(): number {
    return this.#journals.values().reduce((sum, { maxBytes }) => sum + maxBytes, 0);
  }

  journalUsageAt(volume: Volume): Journal["usage"] | undefined {
    return this.#journals.get(volume)?.usage;
  }

  /**
   * Whether a log that looks whole may lack records that it had: it is an earlier copy, or its journal was damaged or did
   * not reach it.
   */
  mayLackEnd(stored: StoredLog): boolean {
    return this.ends.hasGoneBack(stored) || this.#short.has(stored.log) ||
      (this.#journals.get(stored.volume)?.hasLostRounds ?? false);
  }

  /** Call once the controller has taken the report of the logs on these volumes. */
  async forgetJournalDamage(volumes: readonly Volume[]): Promise<void> {
    const short = this.all().filter(({ log, volume }) => this.#short.has(log) && volumes.includes(volume));
    for (const stored of short) await this.#settling.run(() => this.#settle(stored)).catch(stored.volume.reportFault);
    for (const volume of volumes) await this.#journals.get(volume)?.forgetLostRounds().catch(volume.reportFault);
  }

  /** Forgets the directories that `log.dirs` no longer names, so that their logs are stale if they come back. */
  async forgetOtherDirectories(): Promise<void> {
    const known = Object.entries(this.home.identity.volumes ?? {});
    const kept = known.filter(([path]) => this.paths.includes(path));
    if (kept.length < known.length) await this.home.updateIdentity({ volumes: Object.fromEntries(kept) });
  }

  /** Calls back when a directory has failed. Its logs are closing by then. */
  onFailure(listener: () => void): Disposable {
    return this.#failureListeners.add(listener);
  }

  /** Tries to open a directory, through recovery. Returns whether it is online. */
  async bringOnline(path: string): Promise<boolean> {
    await this.#closing.get(path);
    await this.#switch.idle(); // One may be about to decide whether a log there still counts.
    let volume: Volume | undefined;
    try {
      volume = await this.#openDirectory(path);
      await this.#replayJournal(volume, [volume]);
      await this.#openLogsIn(volume, { isStart: false });
      return true;
    } catch (error) {
      this.#leaveOffline(path, volume, error);
      return false;
    }
  }

  /** Returns the log of that name, making it if need be. Returns undefined while another topic's log has the name. */
  async ensure(topicName: string, index: number, topicId: string): Promise<StoredLog | undefined> {
    const name = `${topicName}-${index}`;
    const namesakes = this.#logs.named(topicName, index);
    if (namesakes.some((other) => other.topicId)) return this.find(topicName, index, topicId);
    const [stored]: (StoredLog | undefined)[] = namesakes;
    if (this.#lost.values().some((lost) => lost.topicName === topicName && lost.index === index)) return undefined;
    const volume = stored?.volume ?? this.#place(name);
    if (!volume) return undefined;
    const { host } = volume;
    const journal = this.#journals.get(volume)!;
    const path = `${volume.path}/${name}`;
    return await onVolume(volume, async () => {
      // Otherwise a replay would put the records of a deleted topic into its successor.
      await journal.release(name);
      await this.staleCopies.forget(volume, name);
      await makeDirectoryDurably(host, path, volume.path);
      await writeLabel(host.disk, path, this.ledger.settledLabel(name, topicId, volume));
      const log = stored?.log ?? await Log.open(volume, path, journal);
      if (this.#volumes.get(volume.path) !== volume) return void await log.close({ checkpoint: false });
      const labelled = { topicName, index, topicId, volume, log };
      if (stored) this.#logs.delete(stored);
      this.#logs.add(labelled);
      this.#placed.delete(name);
      this.#preferredPaths.delete(name);
      return labelled;
    });
  }

  /** Has a log that does not exist yet made in that directory, if it is made during this run. */
  prefer(name: string, path: string): void {
    const paths = this.#preferredPaths;
    if (paths.set(name, path).size > MAX_PREFERENCES) paths.delete(paths.keys().next().value!);
  }

  isOnline(volume: Volume): boolean {
    return this.#volumes.get(volume.path) === volume;
  }

  /** See `LogSwitch.move`. */
  move(stored: StoredLog, copy: LogCopy): Promise<void> {
    return this.#switch.move(stored, copy);
  }

  emptyTrash(): Promise<void> {
    return this.#switch.emptyTrash();
  }

  /** Moves the directory away first, so that a power cut cannot leave half of it under its name. */
  delete(stored: StoredLog): Promise<void> {
    return onVolume(stored.volume, async () => await stored.volume.host.disk.remove(await this.#retire(stored, TRASH)));
  }

  /** Takes the log out of service but keeps its files, and returns where. */
  setAside(stored: StoredLog): Promise<string> {
    return onVolume(stored.volume, async () => {
      await stored.log.sync().catch(stored.volume.reportFault);
      return await this.#retire(stored, SET_ASIDE);
    });
  }

  async close(options: { checkpoint: boolean }): Promise<void> {
    const { volumes } = this;
    this.#volumes.clear();
    await forEachConcurrently(this.all(), CONCURRENT_LOG_OPERATIONS, ({ log }) => log.close(options));
    await Promise.all([
      ...this.#closing.values(),
      ...volumes.map((volume) => this.#closeJournal(volume, options.checkpoint)),
    ]);
    if (options.checkpoint) {
      await this.ends.save(this.all(), { isComplete: this.#offline.size === 0 }).catch(this.home.reportFault);
    }
    for (const volume of volumes) if (volume !== this.home) volume[Symbol.dispose]();
  }

  /**
   * Each step is taken in every directory before the next is in any. A journal may hold records of a log that has been
   * moved to another directory, and the running time must be right before a recovery stamps records with it.
   */
  async #start(): Promise<void> {
    const unopened = new Map<string, Volume>([[this.home.path, this.home]]);
    const attempt = (path: string, step: () => Promise<unknown>) =>
      step().catch((error) => {
        // What is refused outright is a mistake in the settings, which no retry mends.
        if (path === this.home.path || error instanceof StartupError) throw error;
        this.#leaveOffline(path, unopened.get(path), error);
        unopened.delete(path);
      });
    try {
      for (const path of this.paths.filter((path) => path !== this.home.path)) {
        await attempt(path, async () => unopened.set(path, await this.#openDirectory(path)));
      }
      for (const [path, volume] of unopened) {
        await attempt(path, () => this.#replayJournal(volume, [...unopened.values()]));
      }
      for (const [path, volume] of unopened) await attempt(path, () => catchUpRunningTime(volume));
      for (const [path, volume] of unopened) {
        await attempt(path, () => this.#openLogsIn(volume, { isStart: true }));
        unopened.delete(path);
      }
    } finally {
      for (const volume of unopened.values()) if (volume !== this.home) volume[Symbol.dispose]();
    }
  }

  #openDirectory(path: string): Promise<Volume> {
    return ExtraDirectory.open(this.home, path, (stranger) => this.#setAsideAllIn(stranger));
  }

  #leaveOffline(path: string, volume: Volume | undefined, error: unknown): void {
    if (this.#offline.get(path) !== messageOf(error)) {
      this.home.host.logger.error(`Cannot use ${path}: ${messageOf(error)}`);
    }
    this.#offline.set(path, messageOf(error));
    if (volume) this.#journals.delete(volume);
    volume?.[Symbol.dispose]();
  }

  async #replayJournal(volume: Volume, unopened: readonly Volume[]): Promise<void> {
    await volume.host.disk.remove(`${volume.path}/${TRASH}`);
    await this.staleCopies.clearAll(volume);
    const maxBytes = Math.min(this.maxJournalBytes, MAX_JOURNAL_SHARE * volume.space().totalBytes);
    this.#journals.set(volume, await Journal.open(volume, maxBytes, this.ledger.ownerOf(volume, unopened)));
  }

  async #openLogsIn(volume: Volume, { isStart }: { isStart: boolean }): Promise<void> {
    const { disk, logger } = volume.host;
    const journal = this.#journals.get(volume)!;
    const opened: StoredLog[] = [];
    const isAnotherOffline = this.#offline.keys().some((path) => path !== volume.path);
    try {
      await forEachConcurrently(partitionsIn(volume), CONCURRENT_LOG_OPERATIONS, async ([name, topicName, index]) => {
        const path = `${volume.path}/${name}`;
        // It is reported as missing, like a directory that is gone, since as a log it would start again at offset 0.
        if (!hasLog(disk, path)) return await discardEmptied(volume, name);
        const label = await readLabel(disk, path);
        const topicId = label?.topicId;
        // Of two topics with one name, the metadata will tell which is deleted. Of one topic, an empty twin is what a
        // failing disk left of its creation.
        const twin = this.#logs.named(topicName, Number(index)).find((other) =>
          !topicId || !other.topicId || other.topicId === topicId
        );
        const warnOfSpare = (spare: string, now: string) =>
          logger.warn(`${spare} is also on another disk; this one is now ${now}`);
        // A disk that is put back from before a move has the log too. At a start the later copy prevails, even unseen.
        const isAtHome = label?.volumeId === volume.id;
        if (isAtHome && !twin && isAnotherOffline && this.staleCopies.isGoneFrom(volume, name)) {
          return warnOfSpare(path, await moveInto(volume, SET_ASIDE, name));
        }
        const mayLackMarkers = () => journal.hasLostRounds || this.ledger.isShort(name, label);
        const isRival = isStart && twin?.topicId && isAtHome;
        if (twin?.log.endOffset === 0 && isStart) await this.delete(twin);
        else if (twin && isRival && await isAheadOf(twin.log, volume, path, mayLackMarkers())) {
          warnOfSpare(twin.log.directory, await this.setAside(twin));
        } else if (twin) return warnOfSpare(path, await moveInto(volume, SET_ASIDE, name));
        if (label && !isAtHome) {
          await this.staleCopies.forget(volume, name);
          await this.#adopt(volume, name, label);
        }
        const log = await Log.open(volume, path, journal, mayLackMarkers());
        if (this.ledger.isShort(name, label)) this.#short.add(log);
        opened.push({ topicName, index: Number(index), topicId, volume, log });
      });
    } catch (error) {
      await Promise.all(opened.map(({ log }) => log.close({ checkpoint: false })));
      throw error;
    }
    volume.scratch.shrink(); // Recovery may have used every buffer, and serving seldom needs more than one.
    this.#volumes.set(volume.path, volume);
    for (const stored of opened) this.#logs.add(stored);
    this.#offline.delete(volume.path);
    if (volume !== this.home) volume.failure.then((failure) => this.#takeOffline(volume, failure));
  }

  /** For a log that has been moved here, or is of format 1. From now on, only this volume's journal is replayed into it. */
  async #adopt(volume: Volume, name: string, label: PartitionLabel): Promise<void> {
    const relabel = () => writeLabel(volume.host.disk, `${volume.path}/${name}`, { ...label, volumeId: volume.id });
    if (label.volumeId === undefined) {
      // It can do without, as long as it stays here.
      return await relabel().catch((error) => isShortage(error) ? undefined : Promise.reject(error));
    }
    const [, source] = this.#journals.entries().find(([{ id }]) => id === label.volumeId) ?? [];
    if (source?.hasLostRounds ?? this.ledger.expectsRing(label.volumeId)) {
      volume.host.logger.warn(
        `${volume.path}/${name} comes from a directory whose journal is damaged or not there, so it may lack its last records`,
      );
      await this.ledger.noteMissed([name], label.volumeId);
    }
    await volume.withReserve(relabel);
  }

  async #settle({ topicName, index, topicId, volume, log }: StoredLog): Promise<void> {
    // One that has no label gets it from `ensure`.
    if (topicId !== undefined && log.isOpen) {
      await writeLabel(
        volume.host.disk,
        log.directory,
        this.ledger.settledLabel(`${topicName}-${index}`, topicId, volume),
      );
    }
    this.#short.delete(log);
  }

  async #setAsideAllIn(volume: Volume): Promise<void> {
    await Journal.open(volume, 0, strangerOwning(volume)); // Its replay completes what is set aside.
    for (const [name] of partitionsIn(volume)) {
      volume.host.logger.warn(
        `${volume.path}/${name} is not this node's; it is now ${await moveInto(volume, SET_ASIDE, name)}`,
      );
    }
  }

  #takeOffline(volume: Volume, failure: Error): void {
    if (this.#volumes.get(volume.path) !== volume) return;
    volume.host.logger.error(`${failure.message}; its partitions are offline, and it will be tried again`);
    this.#volumes.delete(volume.path);
    this.#offline.set(volume.path, messageOf(failure.cause));
    const lost = this.all().filter((stored) => stored.volume === volume);
    for (const [name, placed] of this.#placed) if (placed === volume) this.#placed.delete(name);
    for (const stored of lost) {
      this.#logs.delete(stored);
      this.#lost.add(stored);
    }
    const closed = Promise.all(lost.map(({ log }) => log.close({ checkpoint: false })));
    this.#closing.set(
      volume.path,
      closed.then(() => this.#closeJournal(volume, false)).then(() => volume[Symbol.dispose]()),
    );
    this.#failureListeners.notify();
    if (this.paths.every((path) => this.#offline.has(path))) {
      this.home.reportFailedChange(new Error("none of log.dirs is left"));
    }
  }

  async #closeJournal(volume: Volume, drain: boolean): Promise<void> {
    const journal = this.#journals.get(volume);
    this.#journals.delete(volume);
    await journal?.close({ drain });
  }

  /** The disk with the fewest logs, of those that are not full. */
  #place(name: string): Volume | undefined {
    const load = (volume: Volume) =>
      this.#logs.countOn(volume) + this.#placed.values().reduce((count, other) => count + Number(other === volume), 0);
    const isFull = (volume: Volume) => Number(volume.reservedBytes === 0);
    const candidates = this.volumes.filter(({ path }) => this.paths.includes(path));
    const preferred = candidates.find((volume) => volume.path === this.#preferredPaths.get(name) && !isFull(volume));
    const volume = this.#placed.get(name) ?? preferred ??
      candidates.sort((a, b) => isFull(a) - isFull(b) || load(a) - load(b))[0];
    if (volume) this.#placed.set(name, volume);
    return volume;
  }

  async #replace(old: StoredLog, stored: StoredLog): Promise<void> {
    const { log, volume } = stored;
    this.#logs.delete(old);
    this.#lost.delete(old);
    if (!this.isOnline(volume)) {
      this.#lost.add(stored);
      this.#failureListeners.notify();
      return await log.close({ checkpoint: false });
    }
    invariant(log.endOffset === old.log.endOffset, "A log has changed its end while it was closed");
    log.raiseHighWatermark(old.log.highWatermark);
    log.saveWatermark();
    SetAsideTally.of(volume).findCopiesIn(log.directory);
    this.#logs.add(stored);
  }

  #journalOf(volume: Volume): Journal {
    if (!this.isOnline(volume)) throw new ClosedError(`${volume.path} is offline`);
    return this.#journals.get(volume)!;
  }

  async #retire(stored: StoredLog, folder: string): Promise<string> {
    const name = `${stored.topicName}-${stored.index}`;
    // So that a replay misses only logs that somebody has moved. A full disk must not hold up a deletion, though.
    await this.#journals.get(stored.volume)?.release(name).catch(stored.volume.reportFault);
    await stored.log.discard();
    await this.#settling.idle();
    const target = await moveInto(stored.volume, folder, name);
    await WatermarkFile.of(stored.volume, stored.log.directory).erase(stored.log.directory);
    this.#logs.delete(stored);
    return target;
  }
}

/** A crash sets the clock back to its last save, and new records would pass for older than those from before the crash. */
async function catchUpRunningTime(volume: Volume): Promise<void> {
  if (!volume.time.mayBeBehind) return;
  await forEachConcurrently(partitionsIn(volume), CONCURRENT_LOG_OPERATIONS, async ([name]) => {
    volume.time.hasRunFor(await lastIndexedMs(volume.host.disk, `${volume.path}/${name}`));
  });
}
