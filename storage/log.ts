/**
 * A `Log` is a `SegmentList` and the `History` that its batches add up to, and decides when either may change. `LogSync`
 * makes appends durable, `Checkpoints` bound what `recovery.ts` must check after a crash, and `log_reader.ts` reads.
 *
 * What must hold: the recovery point is at or below what is synced; an offset that was durable is given out again only
 * after a truncation; and after a failed sync the log takes no more writes, since the kernel may have dropped the data.
 */
import { Alarm, Cleanup, Serial } from "../host/async.ts";
import { invariant } from "../host/invariant.ts";
import { messageOf, SyncError } from "../host/mod.ts";
import { type BatchHeader, readBatchHeader } from "../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";
import { CheckedRanges } from "./checked_ranges.ts";
import type { Checkpoint, Checkpoints } from "./checkpoints.ts";
import { dirtyFrom, follows, isOriginal, type Marks, NEVER_COMPACTED, saveMarks } from "./compaction/marks.ts";
import type { StorageContext } from "./context.ts";
import type { EpochMarkers } from "./epoch_markers.ts";
import { History } from "./history.ts";
import type { Journal } from "./journal/journal.ts";
import type { LeaderEpochs } from "./leader_epochs.ts";
import * as reader from "./log_reader.ts";
import { type FlushSettings, LogSync, segmentsAfter } from "./log_sync.ts";
import { type ProducerState, ProducerTable } from "./producer_table.ts";
import type { Producers } from "./producers.ts";
import { type DamagedTail, recover, type Recovered } from "./recovery.ts";
import { RequestKeys } from "./request_keys.ts";
import { firstOffsetToKeep, isDueToRoll, type RetentionPolicy } from "./retention.ts";
import { hasGapAfter, type Segment } from "./segment.ts";
import type { SegmentDraft } from "./segment_draft.ts";
import type { IndexEntry } from "./segment_index.ts";
import { SegmentList } from "./segment_list.ts";
import type { Tail } from "./tail_budget.ts";
import type { Transactions } from "./transactions.ts";
import { WatermarkFile } from "./watermark_file.ts";

/** This and the directory's `TailBudget` bound what a restart has to check and rewrite. */
const CHECKPOINT_DELAY_MS = 5_000;
/** Such a tail is checkpointed as soon as it is recovered, or each crash of a series would leave more than the last. */
const LARGE_TAIL_BYTES = 1024 * 1024;

export interface LogSettings extends FlushSettings {
  readonly segmentBytes: number;
  /** The longest that an open transaction keeps its records from being removed. */
  readonly maxTransactionMs: number;
}

/** The segments that a draft was to replace have been removed or truncated meanwhile. */
export class Superseded extends Error {}

/** One partition's records on disk. Appends are synchronous, and one sync covers all that came before it. */
export class Log {
  readonly checked: CheckedRanges;
  #settings: LogSettings = { segmentBytes: 4 * 1024 * 1024, flushMessages: 1, flushMs: 0, maxTransactionMs: 0 };
  #onDurable = (): void => {};
  #highWatermark: number;
  #condition: Recovered["condition"];
  #damagedTail?: DamagedTail;
  #marks: Marks;
  #isReadOnly = false;
  #revision = 0;
  #truncationCount = 0;
  readonly #list: SegmentList;
  readonly #checkpoints: Checkpoints;
  readonly #markers: EpochMarkers;
  #history: History;
  readonly #sync: LogSync;
  readonly #tail: Tail = { cost: 0, checkpoint: () => this.#checkpointAlarm.ringWithin(0) };
  /** Checkpoints, truncations and removals, which must not overlap. */
  readonly #maintenance = new Serial();
  readonly #drafting = new Serial();
  #isAwaitingTurn = false;
  #queuedCheckpoint?: Promise<void>;
  readonly #checkpointAlarm: Alarm;
  readonly #flushAlarm: Alarm;
  readonly #watermarkFile: WatermarkFile;
  #state: "open" | "closed" | "failed" = "open";

  private constructor(
    readonly storage: StorageContext,
    readonly directory: string,
    journal: Journal | undefined,
    recovered: Recovered,
  ) {
    this.checked = new CheckedRanges(storage.rangeMemory);
    this.#list = new SegmentList(storage, directory, recovered.segments, () => this.#revision++);
    this.#checkpoints = recovered.checkpoints;
    this.#markers = recovered.markers;
    this.#history = recovered.history;
    // No checkpoint follows an expiry, so all logs together may have many more on disk than were ever held at once.
    this.expireProducersAndKeys();
    this.#history.countIn(storage.memory);
    this.#condition = recovered.condition;
    this.#damagedTail = recovered.damagedTail;
    this.#marks = recovered.marks;
    this.#watermarkFile = WatermarkFile.of(storage, directory);
    this.#sync = new LogSync(this, journal, this.#markers, {
      onDurable: () => this.#onDurable(),
      onFailure: (error) => this.#fail(error),
    });
    this.#highWatermark = Math.max(this.startOffset, recovered.highWatermark);
    this.#checkpointAlarm = new Alarm(storage.host.clock, () => this.#checkpointInTurn().catch(storage.reportFault));
    this.#flushAlarm = new Alarm(storage.host.clock, () => this.sync().catch(storage.reportFault));
    if (this.endOffset > this.recoveryPoint) {
      this.#checkpointAlarm.ringWithin(recovered.tailBytes < LARGE_TAIL_BYTES ? CHECKPOINT_DELAY_MS : 0);
    }
  }

  /** Without a journal, the log syncs its own segments for every append. */
  static async open(
    storage: StorageContext,
    directory: string,
    journal?: Journal,
    mayLackMarkers = false,
  ): Promise<Log> {
    return new Log(storage, directory, journal, await recover(storage, directory, mayLackMarkers));
  }

  get startOffset(): number {
    return this.segments[0].baseOffset;
  }

  get endOffset(): number {
    return this.#active.end.offset;
  }

  /** Everything below may be acknowledged. */
  get durableOffset(): number {
    return this.#sync.durableOffset;
  }

  /** Everything below is committed. */
  get highWatermark(): number {
    return this.#highWatermark;
  }

  /** Everything below is synced and described by a checkpoint, so a restart need not check it. */
  get recoveryPoint(): number {
    return this.#checkpoints.recoveryPoint;
  }

  get size(): number {
    return this.segments.reduce((sum, segment) => sum + segment.size, 0);
  }

  get diskBytes(): number {
    return this.segments.reduce((sum, segment) => sum + segment.diskBytes, 0);
  }

  get syncWaitMs(): number {
    return this.#sync.waitMs;
  }

  get isOpen(): boolean {
    return this.#state === "open";
  }

  get settings(): LogSettings {
    return this.#settings;
  }

  /** As recovery found it, until damage has been repaired. */
  get condition(): Recovered["condition"] {
    return this.#condition;
  }

  /** While there is one the recovery point stays, so that every start finds the damage anew. A truncation ends it. */
  get damagedTail(): DamagedTail | undefined {
    return this.#damagedTail;
  }

  get marks(): Marks {
    return this.#marks;
  }

  /** Rises whenever a segment is replaced, cut or removed from under readers. */
  get revision(): number {
    return this.#revision;
  }

  /** Rises at the end of each truncation or restart, after which other records may take the same offsets. */
  get truncationCount(): number {
    return this.#truncationCount;
  }

  get segments(): readonly Segment[] {
    return this.#list.segments;
  }

  get epochs(): LeaderEpochs {
    return this.#history.epochs;
  }

  get producers(): Producers {
    return this.#history.producers;
  }

  get requestKeys(): RequestKeys {
    return this.#history.requestKeys;
  }

  get transactions(): Transactions {
    return this.#history.transactions;
  }

  /** Replaced by a truncation. */
  get history(): History {
    return this.#history;
  }

  get stableOffset(): number {
    return this.transactions.stableOffset(this.#highWatermark);
  }

  get #active(): Segment {
    return this.#list.active;
  }

  configure(settings: LogSettings): void {
    this.#settings = settings;
  }

  /** They do not age while the node is off, since their clients may have been off too. */
  expireProducersAndKeys(): void {
    const nowMs = this.storage.runningMs();
    const { producerExpirationMs, keyExpirationMs } = this.storage.memory;
    this.#history.forgetProducersIdleSince(nowMs - producerExpirationMs);
    this.requestKeys.forgetBefore(nowMs - keyExpirationMs);
  }

  /** Names the one listener that is called when `durableOffset` has risen after a sync. */
  onDurable(listener: () => void): void {
    this.#onDurable = listener;
  }

  /** Notes that everything below `offset` is committed. Only a truncation lowers the high watermark. */
  raiseHighWatermark(offset: number): void {
    this.#highWatermark = Math.max(this.#highWatermark, offset);
  }

  /** For a replica that is to lead, and so has nobody to copy its tail from again. The repair takes over from here. */
  keepDamagedTail(): void {
    this.#damagedTail = undefined;
  }

  /** Notes that a suspect segment has been repaired, or found intact. */
  markRepaired(segment: Segment): void {
    segment.markIntact();
    this.#reviewDamage();
  }

  /** Damage ends with the last suspect segment, whether that was repaired or removed. */
  #reviewDamage(): void {
    if (this.#condition === "damaged" && !this.segments.some(({ isSuspect }) => isSuspect)) this.#condition = "whole";
  }

  /** Refuses appends until the result is disposed of, while the records are moved to another log. */
  makeReadOnly(): Disposable {
    this.#isReadOnly = true;
    return new Cleanup(() => this.#isReadOnly = false);
  }

  /** Stores a batch that is stamped with the end offset and its epoch, whole or not at all. Keeps no reference to it. */
  append(batch: Uint8Array, header: BatchHeader = readBatchHeader(batch)): void {
    this.#checkOpen();
    if (this.#isReadOnly) throw new KafkaError(ErrorCode.NotLeaderOrFollower, `${this.directory} is being moved`);
    const { endOffset, marks } = this;
    invariant(this.follows(header, endOffset), "A batch was appended that does not follow the log's end");
    const runningMs = this.storage.runningMs();
    try {
      if (this.#active.size + batch.length > this.#settings.segmentBytes) this.roll();
      const isSyncing = this.#sync.append(this.#active, batch, header, runningMs);
      if (!isSyncing) this.#flushAlarm.ringWithin(this.#settings.flushMs);
    } catch (error) {
      this.storage.reportFailedChange(error);
      throw new KafkaError(ErrorCode.KafkaStorageError, `Cannot write to ${this.directory}: ${messageOf(error)}`, {
        cause: error,
      });
    }
    this.checked.add(this.#active, this.#active.size - batch.length, header);
    this.#history.apply(batch, header, runningMs, isOriginal(header, endOffset, marks));
    this.#checkpointAlarm.ringWithin(CHECKPOINT_DELAY_MS);
    this.storage.tailBudget.add(this.#tail, batch.length);
  }

  follows(header: BatchHeader, endOffset: number): boolean {
    return follows(header, endOffset, this.#marks);
  }

  /** Starts a new segment, unless the last is empty. */
  roll(): void {
    if (this.#active.size === 0) return;
    this.#list.roll();
    this.#sync.rolled();
  }

  read(offset: number, limits: reader.ReadLimits): Promise<reader.Batches | undefined> {
    return reader.readBatches(this.segments, offset, limits);
  }

  batches(offset: number, endOffset: number, scratch?: Uint8Array): AsyncGenerator<Uint8Array> {
    return reader.scanBatches(this, offset, endOffset, scratch);
  }

  outlines(offset: number, endOffset: number): AsyncGenerator<Uint8Array> {
    return reader.scanOutlines(this, offset, endOffset);
  }

  /** Resolves once all that was appended so far is on disk. */
  sync(): Promise<void> {
    return this.#sync.syncTo(this.endOffset);
  }

  /** For a log that has other replicas: soon notes the high watermark where a restart finds it. */
  saveWatermark(): void {
    if (this.isOpen) this.#watermarkFile.save(this);
  }

  /** Syncs all that was appended so far, and makes that the recovery point. */
  checkpoint(): Promise<void> {
    this.storage.tailBudget.clear(this.#tail);
    return this.#queuedCheckpoint ??= this.#maintain(() => {
      this.#queuedCheckpoint = undefined;
      return this.#checkpoint();
    });
  }

  /** Removes the segments that end at or below `offset`, as far as they are committed and checkpointed. */
  removeBefore(offset: number): Promise<void> {
    return this.#maintain(() => this.#removeBefore(offset));
  }

  /** Removes even the only segment, but none that holds an uncommitted record. */
  removeFirstSegment(): Promise<void> {
    return this.#maintain(() => {
      if (this.segments.length === 1) this.roll();
      return this.#removeBefore(this.segments[1]?.baseOffset ?? 0);
    });
  }

  enforceRetention(policy: RetentionPolicy): Promise<void> {
    return this.#maintain(async () => {
      const keepFrom = () => firstOffsetToKeep(policy, this.segments, this.storage);
      await this.#removeBefore(keepFrom());
      const active = this.#active;
      const isDue = isDueToRoll(policy, active, this.storage.elapsedSince(await active.firstWrittenMs()));
      if (isDue && active === this.#active) this.roll();
      await this.#removeBefore(keepFrom());
    });
  }

  /** Durably removes the batch that holds `offset` and all after it. Nothing may be appended meanwhile. */
  truncateTo(offset: number, { keepsCopy } = { keepsCopy: false }): Promise<void> {
    if (offset < this.startOffset) return this.restartAt(offset);
    return this.#rewrite(async () => {
      const cut = await this.#list.findCut(offset);
      const { boundary } = cut;
      // They were never acknowledged, unless the leader has lost records. Then this is all that is left of them.
      if (keepsCopy) await this.#list.setAsideFrom(cut);
      if (boundary.offset < this.#marks.sparseBelow) {
        // Only an unclean election goes this far back.
        await this.#saveMarks({ ...this.#marks, ...dirtyFrom(this.#marks, boundary.offset) });
      }
      await this.#checkpoints.dropAbove(boundary.offset);
      await this.#list.truncate(cut);
      const checkpoint = await this.#checkpoints.load();
      this.#replaceHistory(await this.#replay(checkpoint, this.segments));
      if (hasGapAfter(this.segments, checkpoint.offset)) this.transactions.markPartial();
    });
  }

  /** Durably removes everything, and continues at `offset`. Nothing may be appended meanwhile. */
  restartAt(offset: number, producers: Iterable<ProducerState> = [], keyRows = new Uint8Array()): Promise<void> {
    return this.#rewrite(async () => {
      // If what follows is cut short, the records that come next must not pass for compacted.
      await this.#saveMarks({ ...this.#marks, ...dirtyFrom(this.#marks, 0) });
      await this.#checkpoints.dropAbove(-1);
      await this.#list.restartAt(offset);
      await this.#saveMarks({ ...NEVER_COMPACTED, tombstones: [] });
      const lastSeenMs = this.storage.runningMs();
      const table = ProducerTable.of(Iterator.from(producers).map((state) => ({ ...state, lastSeenMs })));
      const requestKeys = RequestKeys.renewed(keyRows, lastSeenMs);
      this.#replaceHistory(new History({ epochs: [], producers: table, requestKeys }));
      this.#condition = "whole";
      this.#highWatermark = offset;
    });
  }

  updateMarks(changes: (current: Marks) => Partial<Marks>): Promise<void> {
    return this.#maintenance.run(() => {
      this.#checkOpen();
      return this.#saveMarks({ ...this.#marks, ...changes(this.#marks) });
    });
  }

  /** The segments that nothing but `replace` and removal will change any more. */
  sealedSegments(): Segment[] {
    const limit = this.#checkpoints.committedPoint(this.#highWatermark);
    return this.segments.slice(0, -1).filter(({ end }) => end.offset <= limit);
  }

  /** Makes a segment one that `replace` takes. */
  async seal(segment: Segment): Promise<void> {
    if (segment === this.#active) this.roll();
    await this.checkpoint();
  }

  /** Runs a task that writes a draft, of which there can be only one at a time. */
  rewriteAlone<T>(task: () => Promise<T>): Promise<T> {
    return this.#drafting.run(task);
  }

  /**
   * Puts a draft in the place of consecutive segments below the recovery point. A power cut leaves one or the other.
   * `confirm` may refuse by throwing, at a moment when no truncation is under way.
   */
  async replace(group: readonly Segment[], draft: SegmentDraft, confirm?: () => void): Promise<void> {
    const entries = await draft.finish();
    await this.#maintenance.run(async () => {
      await this.#sync.leaveJournal();
      this.#checkOpen();
      if (!this.#list.hasRun(group, draft.end.offset) || draft.end.offset > this.recoveryPoint) throw new Superseded();
      confirm?.();
      const segment = await this.#orFail(() => this.#list.replace(group, draft.path, entries));
      await segment.syncIndex();
    });
  }

  replaceIndex(segment: Segment, entries: readonly IndexEntry[]): Promise<void> {
    return this.#maintain(async () => {
      if (segment.isClosed || segment === this.#active || segment.size !== entries.at(-1)?.position) {
        throw new Superseded();
      }
      await segment.dropIndex();
      segment.fillIndex(entries);
      await segment.syncIndex();
    });
  }

  /** The running time by which the record at `offset` had been written, and the offset up to which that holds. */
  writtenBy(offset: number): Promise<{ offset: number; writtenMs: number }> {
    return this.#list.at(offset).entryAfter(offset);
  }

  /** With `checkpoint` off, what is unsynced is left to the next recovery. */
  async close({ checkpoint } = { checkpoint: true }): Promise<void> {
    this.#checkpointAlarm[Symbol.dispose]();
    this.#flushAlarm[Symbol.dispose]();
    if (checkpoint) await this.checkpoint().catch(this.storage.reportFault);
    if (this.#state === "open") this.#state = "closed";
    this.checked.clear();
    this.storage.tailBudget.clear(this.#tail);
    await this.#watermarkFile.release(this);
    await this.#maintenance.idle();
    this.#history.countIn(undefined);
    await this.#sync.close();
    this.#list[Symbol.dispose]();
  }

  /** Closes a log that is to be deleted. What is unsynced may be lost. */
  discard(): Promise<void> {
    this.#sync.discard();
    return this.close({ checkpoint: false });
  }

  #checkOpen(): void {
    if (this.#state !== "open") throw new KafkaError(ErrorCode.KafkaStorageError, `${this.directory} is offline`);
  }

  /** Queues a checkpoint or a removal, which is skipped if the log has closed by then. */
  #maintain(task: () => Promise<void>): Promise<void> {
    return this.#maintenance.run(async () => {
      try {
        if (this.#state === "open") await task();
      } catch (error) {
        if (error instanceof SyncError) this.#fail(error);
        throw error;
      }
    });
  }

  /** Runs a change that cuts the log. It first waits for the syncs, or one could end later and vouch for other bytes. */
  #rewrite(change: () => Promise<void>): Promise<void> {
    return this.#maintenance.run(async () => {
      await this.#sync.syncTo(this.endOffset);
      await this.#sync.leaveJournal();
      this.#checkOpen();
      // Twice, since neither what a reader found before the change nor what it finds during it will hold.
      this.#revision++;
      this.checked.clear();
      await this.#orFail(() => change().then(() => this.#markers.dropFrom(this.endOffset)));
      this.#revision++;
      this.checked.clear();
      this.#truncationCount++;
      this.#sync.rewritten();
      this.#damagedTail = undefined;
      this.#reviewDamage();
      this.#highWatermark = Math.min(this.#highWatermark, this.endOffset);
      this.#checkpointAlarm.ringWithin(0);
    });
  }

  /** Half done, memory no longer describes the files, so even a full disk takes the directory offline. */
  async #orFail<T>(change: () => Promise<T>): Promise<T> {
    try {
      return await change();
    } catch (error) {
      this.#fail(new Error(`rewriting ${this.directory} failed: ${messageOf(error)}`, { cause: error }));
      throw error;
    }
  }

  async #saveMarks(marks: Marks): Promise<void> {
    if (JSON.stringify(marks) !== JSON.stringify(this.#marks)) {
      await saveMarks(this.storage.host.disk, this.directory, marks);
    }
    this.#marks = marks;
  }

  async #removeBefore(offset: number): Promise<void> {
    // First what can go without a write, since the disk may be full.
    if (offset > this.recoveryPoint) await this.#removeBefore(this.recoveryPoint);
    if (offset < (this.segments[1]?.baseOffset ?? Infinity)) return;
    if (offset > this.recoveryPoint) await this.#checkpoint();
    const wanted = Math.min(offset, this.#heldOffset(), this.#highWatermark);
    if (this.endOffset === this.recoveryPoint) await this.#checkpointEarlier(wanted);
    // A truncation replays from there, and must find every batch after it.
    const limit = Math.min(wanted, this.#checkpoints.committedPoint(this.#highWatermark));
    const first = this.#list.at(limit);
    if (first === this.segments[0]) return;
    await this.#list.removeBefore(first);
    this.epochs.forgetBefore(this.startOffset);
    if (!this.#damagedTail) this.#reviewDamage();
  }

  /** Open transactions keep their records from retention, but not for ever: their markers may be waiting for the room. */
  #heldOffset(): number {
    const oldMs = this.storage.runningMs() - this.#settings.maxTransactionMs;
    return Math.max(this.stableOffset, this.segments.findLast(({ end }) => end.writtenMs <= oldMs)?.end.offset ?? 0);
  }

  /**
   * Adds a checkpoint at the end of a committed segment. Retention needs one, and would get none while the log's tail
   * stays uncommitted, as it does while the followers' disks are full.
   */
  async #checkpointEarlier(limit: number): Promise<void> {
    const committed = this.#checkpoints.committedPoint(this.#highWatermark);
    const segments = this.segments.slice(0, -1).filter(({ end }) => committed < end.offset && end.offset <= limit);
    if (segments.length === 0) return;
    const { offset } = segments.at(-1)!.end;
    const checkpoint = await this.#checkpoints.load(committed);
    const history = await this.#replay(checkpoint, segments);
    await this.#checkpoints.save(history.checkpoint(offset, offset), () => this.#highWatermark);
  }

  async #checkpointInTurn(): Promise<void> {
    // A tail that cannot wait has no cost: the budget has cleared it, or it was recovered.
    if (this.#tail.cost === 0) return await this.checkpoint();
    if (this.#isAwaitingTurn) return;
    this.#isAwaitingTurn = true;
    await this.storage.checkpointQueue.run(() => {
      this.#isAwaitingTurn = false;
      return this.checkpoint();
    });
  }

  async #checkpoint(): Promise<void> {
    if (this.endOffset === this.recoveryPoint || this.#damagedTail) return;
    const checkpoint = this.#history.checkpoint(this.endOffset, this.#highWatermark);
    const indexSyncs = segmentsAfter(this.segments, this.recoveryPoint).map((segment) => segment.syncIndex());
    const syncs = [this.#sync.syncTo(checkpoint.offset), ...indexSyncs];
    await this.#checkpoints.save(checkpoint, () => this.#highWatermark, syncs);
    await this.#markers.dropBefore(this.#checkpoints.committedPoint(this.#highWatermark));
  }

  #replaceHistory(history: History): void {
    this.#history.countIn(undefined);
    this.#history = history;
    history.countIn(this.storage.memory);
  }

  #replay(checkpoint: Checkpoint, segments: readonly Segment[]): Promise<History> {
    return History.replay(checkpoint, segments, this.#marks, this.storage.runningMs(), this.epochs);
  }

  #fail(error: unknown): void {
    this.#state = "failed";
    this.#sync.fail();
    this.storage.reportFailedChange(error);
  }
}
