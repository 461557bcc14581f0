import { allEnded } from "../host/async.ts";
import type { StorageContext } from "./context.ts";
import type { Segment } from "./segment.ts";

export interface FlushSettings {
  /** Once this many records are unsynced, they count as durable only after a sync. 1 keeps the promise in full. */
  readonly flushMessages: number;
  /** The longest that a record stays unsynced where `flushMessages` lets it, unless a checkpoint comes first. */
  readonly flushMs: number;
}

interface SyncedLog {
  readonly storage: StorageContext;
  readonly directory: string;
  readonly segments: readonly Segment[];
  readonly endOffset: number;
  readonly settings: FlushSettings;
  readonly isOpen: boolean;
}

interface SyncListener {
  onDurable(): void;
  onFailure(error: unknown): void;
}

/** Syncs a log, one sync at a time. Each vouches for all that was appended before it began, and for nothing later. */
export class LogSync {
  /** Everything below may be acknowledged. */
  durableOffset: number;
  /** Everything below is on disk. */
  syncedOffset: number;
  /** While this is above the synced offset, nothing unsynced counts as durable. */
  #requiredOffset = 0;
  #running?: Promise<void>;
  #startedMs = 0;
  #isDirectorySynced = true;

  constructor(private readonly log: SyncedLog, private readonly listener: SyncListener) {
    this.durableOffset = this.syncedOffset = log.endOffset;
  }

  /** How long the sync that is running has taken so far. */
  get waitMs(): number {
    return this.#running ? this.log.storage.runningMs() - this.#startedMs : 0;
  }

  /** Returns false if the append counts as durable without a sync, which is then the caller's to see to. */
  appended({ mustSync }: { mustSync: boolean }): boolean {
    const { endOffset, settings } = this.log;
    if (!mustSync && endOffset - this.syncedOffset < settings.flushMessages) {
      this.#updateDurableOffset();
      return false;
    }
    this.#requiredOffset = endOffset;
    this.run();
    return true;
  }

  rolled(): void {
    this.#isDirectorySynced = false;
  }

  /** For a change that leaves all on disk, and during which no sync ran. */
  rewritten(): void {
    this.durableOffset = this.#requiredOffset = this.syncedOffset = this.log.endOffset;
  }

  /** Starts a sync unless one is running, and resolves when that has ended, well or badly. */
  run(): Promise<void> {
    if (!this.#running) this.#startedMs = this.log.storage.runningMs();
    return this.#running ??= this.#sync();
  }

  idle(): Promise<void> | undefined {
    return this.#running;
  }

  async #sync(): Promise<void> {
    await undefined; // Lets the other requests of the same socket read join this sync.
    const { log, log: { endOffset, storage: { host: { clock, disk }, syncDurations, syncTimer } } } = this;
    const startMs = clock.monotonicMs();
    const timing = syncTimer.start();
    const syncs = segmentsAfter(log.segments, this.syncedOffset).map((segment) => segment.file.sync());
    if (!this.#isDirectorySynced) syncs.push(disk.syncDirectory(log.directory));
    this.#isDirectorySynced = true;
    try {
      await allEnded(syncs);
    } catch (error) {
      return this.listener.onFailure(error);
    } finally {
      timing[Symbol.dispose]();
      this.#running = undefined;
    }
    syncDurations.observe(clock.monotonicMs() - startMs);
    this.syncedOffset = endOffset;
    if (this.#requiredOffset > endOffset && log.isOpen) this.run();
    this.#updateDurableOffset();
    this.listener.onDurable();
  }

  #updateDurableOffset(): void {
    const offset = this.syncedOffset >= this.#requiredOffset ? this.log.endOffset : this.syncedOffset;
    this.durableOffset = Math.max(this.durableOffset, offset);
  }
}

export function segmentsAfter(segments: readonly Segment[], offset: number): Segment[] {
  return segments.slice(segments.findLastIndex(({ end }) => end.offset <= offset) + 1);
}
