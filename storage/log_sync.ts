import { allEnded } from "../host/async.ts";
import type { BatchHeader } from "../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";
import { isShortage, type StorageContext } from "./context.ts";
import type { EpochMarkers } from "./epoch_markers.ts";
import type { Journal, JournaledLog } from "./journal/journal.ts";
import type { Segment } from "./segment.ts";

const FULL_DISK_RETRY_MS = 100;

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

/** The first batch of an epoch. */
interface FirstBatch {
  readonly segment: Segment;
  readonly position: number;
  readonly offset: number;
  readonly isJournaled: boolean;
}

interface SyncListener {
  onDurable(): void;
  onFailure(error: unknown): void;
}

/**
 * Takes a log's appends to the disk. A small batch is durable once the directory's journal has written it. Any other needs
 * a sync of its segment, of which one runs at a time and vouches for all that was appended before it began. A batch counts
 * as durable only once all before it are.
 */
export class LogSync implements JournaledLog {
  readonly name: string;
  readonly encodedName: Uint8Array;
  #durableOffset: number;
  /** Everything below is on disk in the segments. */
  #syncedOffset: number;
  /** Where the last batch ends that the journal was given, and the last that it has written. */
  #addedOffset = 0;
  #journaledOffset = 0;
  /** Spans the batches that are neither in the journal nor synced. */
  #bypassed?: { offset: number; endOffset: number };
  /** Until all below this is on disk, nothing else counts as durable. Write caching lets it lag behind the log's end. */
  #requiredOffset = 0;
  #running?: Promise<unknown>;
  #startedMs = 0;
  /**
   * Counts the changes that a replay of the journal would not repeat: a new segment, and the undoing of a failed write.
   * Until a sync has covered them all, batches go round the journal.
   */
  #changeCount = 0;
  #syncedChangeCount = 0;
  /** Those whose markers are not synced yet. */
  readonly #firstBatches: FirstBatch[] = [];
  #state: "open" | "failed" | "closed" | "discarded" = "open";

  constructor(
    private readonly log: SyncedLog,
    private readonly journal: Journal | undefined,
    private readonly markers: EpochMarkers,
    private readonly listener: SyncListener,
  ) {
    this.name = log.directory.slice(log.directory.lastIndexOf("/") + 1);
    this.encodedName = new TextEncoder().encode(this.name);
    this.#durableOffset = this.#syncedOffset = log.endOffset;
  }

  /** Everything below may be acknowledged. */
  get durableOffset(): number {
    return this.#durableOffset;
  }

  /** How long the sync that the log is waiting for has taken so far. */
  get waitMs(): number {
    const journalMs = this.#addedOffset > this.#journaledOffset ? this.journal!.waitMs : 0;
    return Math.max(journalMs, this.#running ? this.log.storage.runningMs() - this.#startedMs : 0);
  }

  /**
   * Appends a batch to the log's last segment, whole or not at all. Returns false if it counts as durable without a sync,
   * which is then the caller's to see to.
   */
  append(segment: Segment, batch: Uint8Array, header: BatchHeader, runningMs: number): boolean {
    const { settings, endOffset } = this.log;
    const { nextOffset } = header;
    const position = segment.size;
    const mayJournal = settings.flushMessages === 1 && this.#changeCount === this.#syncedChangeCount;
    const journal = mayJournal && this.journal?.accepts(this, batch.length) ? this.journal : undefined;
    const isFirst = header.leaderEpoch !== this.markers.latest?.epoch;
    try {
      segment.append(batch, header, runningMs, journal?.buffers, isFirst ? this.markers : undefined);
    } catch (error) {
      this.#changeCount++;
      throw error;
    }
    if (isFirst) this.#firstBatches.push({ segment, position, offset: endOffset, isJournaled: !!journal });
    if (journal) journal.add(this, segment.baseOffset, position, batch, this.#addedOffset = nextOffset);
    else {
      (this.#bypassed ??= { offset: endOffset, endOffset }).endOffset = nextOffset;
      // Whatever the settings, a transaction that lost a record or a marker would be torn, or never end.
      if (!header.transactional && nextOffset - this.#syncedOffset < settings.flushMessages) {
        this.#updateDurableOffset();
        return false;
      }
    }
    this.#requiredOffset = nextOffset;
    if (this.#bypassed) this.#run();
    return true;
  }

  rolled(): void {
    this.#changeCount++;
  }

  /** Resolves once everything below `offset` is on disk in the segments. */
  async syncTo(offset: number): Promise<void> {
    while (this.#syncedOffset < Math.min(offset, this.log.endOffset)) {
      if (this.#state !== "open") {
        throw new KafkaError(ErrorCode.KafkaStorageError, `${this.log.directory} is offline`);
      }
      const shortage = await this.#run();
      if (shortage) throw shortage;
    }
  }

  /** Call before a segment is cut or replaced, so that no replay of the journal undoes that. */
  async leaveJournal(): Promise<void> {
    await this.journal?.release(this.name);
  }

  /** For a change that leaves all on disk, and during which no sync ran. */
  rewritten(): void {
    this.#durableOffset = this.#requiredOffset = this.#syncedOffset = this.log.endOffset;
    this.#addedOffset = this.#journaledOffset = 0;
  }

  /** For a log that has failed. It is not synced again, since a sync that succeeded now could not be believed. */
  fail(): void {
    if (this.#state === "open") this.#state = "failed";
  }

  /** For a log that is to be deleted, so that the journal need not wait for its segments. */
  discard(): void {
    this.#state = "discarded";
  }

  async close(): Promise<void> {
    if (this.#state === "open") this.#state = "closed";
    await this.#running;
  }

  onJournaled(endOffset: number): void {
    this.#journaledOffset = endOffset;
    if (this.#firstBatches.length > 0) this.#showJournaledEpochs();
    this.#updateDurableOffset();
    this.listener.onDurable();
  }

  onReturned(): void {
    this.#bypassed = { offset: this.#syncedOffset, endOffset: this.log.endOffset };
    this.#run();
  }

  onFailure(error: unknown): void {
    this.listener.onFailure(error);
  }

  syncSegments(): Promise<void> {
    return this.syncTo(this.#addedOffset).catch((error) => {
      if (this.#state !== "discarded") throw error;
    });
  }

  /** Starts a sync unless one is running. Resolves when that has ended, with the error if the disk had no room. */
  #run(): Promise<unknown> {
    if (!this.#running) this.#startedMs = this.log.storage.runningMs();
    return this.#running ??= this.#sync();
  }

  async #sync(): Promise<unknown> {
    await undefined; // Lets the other requests of the same socket read join this sync.
    const { log, log: { endOffset, storage: { host: { clock, disk }, syncDurations, syncTimer } } } = this;
    const startMs = clock.monotonicMs();
    const timing = syncTimer.start();
    const changeCount = this.#changeCount;
    try {
      if (this.#firstBatches.length > 0) await this.#syncMarkers();
      const files = segmentsAfter(log.segments, this.#syncedOffset).map(({ file }) => file);
      const hasChanged = changeCount > this.#syncedChangeCount;
      if (hasChanged && files.length === 0) files.push(log.segments.at(-1)!.file);
      for (const file of files) file.flush();
      const syncs = files.map((file) => file.sync());
      if (hasChanged) syncs.push(disk.syncDirectory(log.directory));
      await allEnded(syncs);
    } catch (error) {
      if (!isShortage(error)) return void this.onFailure(error);
      clock.after(FULL_DISK_RETRY_MS, () => this.#continueIfNeeded());
      return error;
    } finally {
      timing[Symbol.dispose]();
      this.#running = undefined;
    }
    syncDurations.observe(clock.monotonicMs() - startMs);
    this.#syncedOffset = endOffset;
    this.#syncedChangeCount = changeCount;
    if (this.#bypassed && this.#bypassed.endOffset <= endOffset) this.#bypassed = undefined;
    this.#continueIfNeeded();
    this.#updateDurableOffset();
    this.listener.onDurable();
  }

  /** A replay would make their markers again, so the directory need not be synced before the segments are. */
  #showJournaledEpochs(): void {
    try {
      for (const { segment, position, offset, isJournaled } of this.#firstBatches) {
        if (isJournaled && offset < this.#journaledOffset) segment.showEpoch(position);
      }
    } catch (error) {
      this.log.storage.reportFault(error); // The next sync tries again.
    }
  }

  async #syncMarkers(): Promise<void> {
    const batches = [...this.#firstBatches];
    await this.log.storage.host.disk.syncDirectory(this.log.directory);
    for (const { segment, position } of batches) segment.showEpoch(position);
    this.#firstBatches.splice(0, batches.length);
  }

  #continueIfNeeded(): void {
    if (this.#bypassed && this.#requiredOffset > this.#syncedOffset && this.log.isOpen) this.#run();
  }

  #updateDurableOffset(): void {
    const journaledOffset = Math.min(this.#journaledOffset, this.#bypassed?.offset ?? Infinity);
    const storedOffset = Math.max(this.#syncedOffset, journaledOffset);
    const offset = storedOffset >= this.#requiredOffset ? this.log.endOffset : storedOffset;
    this.#durableOffset = Math.max(this.#durableOffset, offset);
  }
}

export function segmentsAfter(segments: readonly Segment[], offset: number): Segment[] {
  return segments.slice(segments.findLastIndex(({ end }) => end.offset <= offset) + 1);
}
