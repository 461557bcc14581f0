/**
 * One write-ahead journal for the logs of a directory, so that a single synced write acknowledges the small appends of any
 * number of partitions. Segments stay the only thing that is read. They are synced later, by a drain, which frees the ring.
 * The ring is overwritten in place, so that its writes change none of the file system's metadata.
 *
 * What must hold:
 * - A round is written only once the one before it is durable.
 * - The head file names the first round that a start replays. It moves past a round only once the segments that the round
 *   names are synced, and only then is that round's space used again.
 * - Nothing but an append changes a segment that a replay would write to. Whoever does more calls `release` first.
 *
 * The journal may refuse any batch. Its log then syncs its own segment, as it does for a large one.
 */
import { Alarm, forEachConcurrently, Serial } from "../../host/async.ts";
import { invariant } from "../../host/invariant.ts";
import { BLOCK_BYTES, ClosedError, type DurableFile, SyncError } from "../../host/mod.ts";
import { isShortage } from "../context.ts";
import { WriteBuffers } from "../gathered_file.ts";
import type { Volume } from "../volume.ts";
import { JournalFiles, type JournalOwner } from "./journal_files.ts";
import { Ring } from "./ring.ts";
import { RoundBuilder } from "./round.ts";

/** The ring starts small and grows under load, since making it means writing all of it. */
const FIRST_CAPACITY = 256 * 1024;
const GROWTH_FACTOR = 4;
const MIN_CAPACITY = 8 * BLOCK_BYTES;
/** It grows if half of it fills within this time. */
const MIN_DRAIN_INTERVAL_MS = 2000;
/** But only up to this size, and this much for each log that a drain must sync, unless it has had to refuse a batch. */
const AMPLE_CAPACITY = 16 * 1024 * 1024;
const AMPLE_BYTES_PER_LOG = 256 * 1024;
/** A larger batch is not worth writing twice. */
const MAX_BATCH_BYTES = 128 * 1024;
/** A little longer than a log waits with its checkpoint, which leaves a drain nothing to sync. */
const DRAIN_DELAY_MS = 6000;
/** Damage to the last round looks like a torn write. So if no other follows within this time, an empty one does. */
const SEAL_DELAY_MS = 100;
const RETRY_MS = 100;
const CONCURRENT_SYNCS = 16;

export interface JournaledLog {
  /** Of its directory. */
  readonly name: string;
  readonly encodedName: Uint8Array;
  /** The batches that it has added, up to this offset, are durable. */
  onJournaled(endOffset: number): void;
  /** The batches that it has added since will not be written, so it must sync them itself. */
  onReturned(): void;
  onFailure(error: unknown): void;
  /** Resolves once all that it has added is on disk in its segments. */
  syncSegments(): Promise<void>;
}

interface Round {
  readonly endOffsets: Map<JournaledLog, number>;
  /** Resolves once its write has ended, well or badly. */
  readonly ended: PromiseWithResolvers<void>;
}

interface Run {
  readonly id: number;
  readonly ring: Ring;
  readonly file: DurableFile;
  /** The last round whose write has ended, and where it ends. */
  last: { readonly sequence: number; readonly position: number };
  drainedSequence: number;
  /** Set once a write has found no room, as it can where the file system copies on write. No round may follow that one. */
  isAbandoned?: boolean;
}

export class Journal {
  readonly buffers: WriteBuffers;
  readonly #builder: RoundBuilder;
  /** Begun by the first batch after a start, so that a node which takes no records writes nothing. */
  #run?: Run;
  #filling = newRound();
  #writing?: Round & { readonly startMs: number };
  #writer?: Promise<void>;
  /** By name: the logs that a replay would write to, each with the last round that it is in. */
  readonly #undrained = new Map<string, { readonly log: JournaledLog; sequence: number }>();
  /** Whatever writes the head file, or makes the ring longer. */
  readonly #upkeep = new Serial();
  #isUpkeepQueued = false;
  #lastUpkeepMs = -Infinity;
  /** Whether a batch has found no room since the ring last grew. */
  #hasOverflowed = false;
  readonly #drainAlarm: Alarm;
  readonly #sealAlarm: Alarm;
  #lastRoundMs = 0;
  #state: "open" | "closed" | "failed" = "open";
  #failure?: Error;

  private constructor(
    private readonly volume: Volume,
    readonly maxBytes: number,
    private readonly files: JournalFiles,
  ) {
    this.#builder = new RoundBuilder(volume.memory.background);
    this.buffers = new WriteBuffers(volume, () => volume.reservedBytes / 4);
    this.#drainAlarm = new Alarm(volume.host.clock, () => this.#queueUpkeep(() => this.#drain()));
    this.#sealAlarm = new Alarm(volume.host.clock, () => this.#seal());
  }

  /** Replays what the last process left. Call it before any log of the directory is opened. */
  static async open(volume: Volume, maxBytes: number, owner: JournalOwner): Promise<Journal> {
    return new Journal(volume, maxBytes - maxBytes % BLOCK_BYTES, await JournalFiles.recover(volume, owner));
  }

  /** Whether a replay has met damage, after which any log of the directory may lack records that were acknowledged. */
  get hasLostRounds(): boolean {
    return this.files.hasLostRounds;
  }

  /** The size of the ring, and how much of it a start would replay. */
  get usage(): { readonly sizeBytes: number; readonly usedBytes: number } {
    return { sizeBytes: this.#run?.ring.capacity ?? 0, usedBytes: this.#run?.ring.usedBytes ?? 0 };
  }

  /** How long the round that is being written has taken so far. */
  get waitMs(): number {
    return this.#writing ? this.volume.host.clock.monotonicMs() - this.#writing.startMs : 0;
  }

  accepts(log: JournaledLog, batchBytes: number): boolean {
    if (batchBytes > MAX_BATCH_BYTES || this.#state !== "open") return false;
    if (!this.#run) {
      if (this.maxBytes >= MIN_CAPACITY && this.#hasRestedFor(RETRY_MS)) this.#queueUpkeep(() => this.#beginRun());
      return false;
    }
    const { ring, isAbandoned } = this.#run;
    if (isAbandoned) return false;
    const size = this.#builder.sizeWith(log.encodedName, batchBytes);
    // The block to spare is for the empty round that may follow.
    if (size <= Math.min(this.#builder.maxBytes, ring.capacity / 4) && ring.fits(size + BLOCK_BYTES)) return true;
    this.#hasOverflowed = true;
    if (this.#hasRestedFor(RETRY_MS)) this.#makeRoom();
    return false;
  }

  /** Takes a copy of a batch that it `accepts`, and that has been appended at that place in a segment. */
  add(log: JournaledLog, baseOffset: number, position: number, batch: Uint8Array, nextOffset: number): void {
    this.#builder.add(log.encodedName, baseOffset, position, batch);
    this.#filling.endOffsets.set(log, nextOffset);
    this.#writer ??= this.#writeRounds();
  }

  /** Resolves once no replay will write what the log of that name has added so far. */
  async release(name: string): Promise<void> {
    const round = [this.#filling, this.#writing].find((it) => it?.endOffsets.keys().some((log) => log.name === name));
    await round?.ended.promise;
    if (this.#undrained.has(name)) await this.#upkeep.run(() => this.#undrained.has(name) ? this.#drain() : undefined);
    if (this.#failure) throw this.#failure;
  }

  /** Call once the controller knows. */
  async forgetLostRounds(): Promise<void> {
    if (this.hasLostRounds) await this.#upkeep.run(() => this.files.forgetLostRounds());
  }

  /** Call after the logs have closed. With `drain` on, it leaves nothing to replay, and removes the ring. */
  async close({ drain }: { drain: boolean }): Promise<void> {
    if (this.#state === "open") this.#state = "closed";
    for (const part of [this.#drainAlarm, this.#sealAlarm, this.buffers, this.#builder]) part[Symbol.dispose]();
    await this.#writer;
    await this.#upkeep.run(async () => {
      this.#run?.file[Symbol.dispose]();
      if (!drain || this.#state === "failed" || !this.files.hasRing) return;
      await this.#syncSegments();
      await this.files.removeRing();
    }).catch(this.volume.reportFault);
  }

  async #beginRun(): Promise<void> {
    const { disk, random } = this.volume.host;
    const capacity = Math.min(FIRST_CAPACITY, this.maxBytes);
    if (!this.#hasSpaceFor(capacity)) return;
    await this.files.createRing(capacity);
    const id = random.bytes(6).reduce((id, byte) => 256 * id + byte, 1);
    if (!await this.files.begin({ runId: id, sequence: 1 })) return;
    const file = disk.openDurable(this.files.ringPath);
    this.#run = { id, ring: new Ring(capacity), file, last: { sequence: 0, position: 0 }, drainedSequence: 0 };
  }

  /** All that one turn of the event loop adds, or that is added while a round is being written, makes one round. */
  async #writeRounds(): Promise<void> {
    do {
      await this.volume.host.clock.nextTurn();
      await this.#writeRound(this.#run!);
    } while (!this.#builder.isEmpty);
    this.#writer = undefined;
  }

  async #writeRound(run: Run): Promise<void> {
    const { host: { clock }, syncDurations, syncTimer } = this.volume;
    const { endOffsets, ended } = this.#writing = { ...this.#filling, startMs: clock.monotonicMs() };
    this.#filling = newRound();
    const sequence = run.last.sequence + 1;
    const bytes = this.#builder.finish({ runId: run.id, sequence });
    const timing = syncTimer.start();
    try {
      if (this.#state !== "failed" && !run.isAbandoned) {
        const position = run.ring.take(bytes.length);
        invariant(position !== undefined, "The journal accepted more than it has room for");
        await run.file.write(bytes, position);
      }
    } catch (error) {
      if (isShortage(error)) run.isAbandoned = true;
      else this.#fail(error);
    }
    timing[Symbol.dispose]();
    this.#lastRoundMs = clock.monotonicMs();
    syncDurations.observe(this.#lastRoundMs - this.#writing.startMs);
    this.#writing = undefined;
    ended.resolve();
    if (this.#state === "failed") return endOffsets.keys().forEach((log) => log.onFailure(this.#failure));

    run.last = { sequence, position: run.ring.tail };
    for (const [log, endOffset] of endOffsets) {
      const known = this.#undrained.get(log.name);
      if (known?.log === log) known.sequence = sequence;
      else this.#undrained.set(log.name, { log, sequence });
      if (run.isAbandoned) log.onReturned();
      else log.onJournaled(endOffset);
    }
    if (endOffsets.size > 0) this.#sealAlarm.ringWithin(SEAL_DELAY_MS);
    this.#drainAlarm.ringWithin(DRAIN_DELAY_MS);
    if (run.ring.usedBytes > run.ring.capacity / 2) this.#makeRoom();
  }

  #seal(): void {
    const leftMs = this.#lastRoundMs + SEAL_DELAY_MS - this.volume.host.clock.monotonicMs();
    if (leftMs > 0) this.#sealAlarm.ringWithin(leftMs);
    else if (this.#undrained.size > 0 && this.#run!.ring.fits(BLOCK_BYTES)) this.#writer ??= this.#writeRounds();
  }

  /** A ring that fills quickly grows, which costs less than a drain of many partitions. */
  #makeRoom(): void {
    const ampleBytes = Math.max(AMPLE_CAPACITY, AMPLE_BYTES_PER_LOG * this.#undrained.size);
    const isTooSmall = !this.#hasRestedFor(MIN_DRAIN_INTERVAL_MS) &&
      (this.#hasOverflowed || this.#run!.ring.capacity < ampleBytes);
    this.#queueUpkeep(async () => {
      const ring = this.#run?.ring;
      const hasRoom = isTooSmall && ring && await this.#grow(ring) && ring.fits(ring.capacity / 2);
      if (!hasRoom) await this.#drain();
    });
  }

  /** Returns whether it did. */
  async #grow(ring: Ring): Promise<boolean> {
    const capacity = Math.min(GROWTH_FACTOR * ring.capacity, this.maxBytes);
    if (capacity === ring.capacity || !this.#hasSpaceFor(capacity)) return false;
    try {
      await this.files.extendRing(ring.capacity, capacity);
    } catch (error) {
      if (isShortage(error)) return false;
      // That sync may have taken the error for a round that was being written.
      if (error instanceof SyncError) this.#fail(error);
      throw error;
    }
    ring.growTo(capacity);
    this.#hasOverflowed = false;
    return true;
  }

  async #drain(): Promise<void> {
    this.#checkOpen();
    const run = this.#run;
    if (!run || run.last.sequence === run.drainedSequence) return;
    const { sequence, position } = run.last;
    await this.#syncSegments();
    await this.files.replayFrom({ runId: run.id, sequence: sequence + 1 });
    run.drainedSequence = sequence;
    run.ring.freeTo(position);
    for (const [name, known] of this.#undrained) if (known.sequence <= sequence) this.#undrained.delete(name);
    if (run.isAbandoned && !this.#writer && sequence === run.last.sequence) {
      run.file[Symbol.dispose]();
      this.#run = undefined;
    }
  }

  #syncSegments(): Promise<void> {
    return forEachConcurrently(this.#undrained.values(), CONCURRENT_SYNCS, ({ log }) => log.syncSegments());
  }

  #fail(cause: unknown): void {
    this.#state = "failed";
    this.#failure ??= cause instanceof SyncError ? cause : new SyncError(this.files.ringPath, cause);
    this.volume.reportFailedChange(this.#failure);
  }

  /** Once it has closed, its files may belong to a later journal of the same directory. */
  #checkOpen(): void {
    if (this.#state !== "open") throw this.#failure ?? new ClosedError(`${this.files.ringPath} is closed`);
  }

  #hasSpaceFor(capacity: number): boolean {
    return this.volume.reservedBytes > 0 && this.volume.space().freeBytes > 2 * capacity;
  }

  #hasRestedFor(durationMs: number): boolean {
    return this.volume.host.clock.monotonicMs() - this.#lastUpkeepMs >= durationMs;
  }

  /** One at a time. Whatever fails for want of room is asked for again by a later batch, or by the timer. */
  #queueUpkeep(task: () => Promise<void>): void {
    if (this.#isUpkeepQueued) return void this.#drainAlarm.ringWithin(DRAIN_DELAY_MS);
    this.#isUpkeepQueued = true;
    this.#upkeep.run(() => this.#state === "open" ? task() : undefined).catch((error) => {
      this.volume.reportFault(error);
      if (this.#run) this.#drainAlarm.ringWithin(DRAIN_DELAY_MS);
    }).finally(() => {
      this.#isUpkeepQueued = false;
      this.#lastUpkeepMs = this.volume.host.clock.monotonicMs();
    });
  }
}

function newRound(): Round {
  return { endOffsets: new Map(), ended: Promise.withResolvers() };
}
