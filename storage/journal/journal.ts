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
import { BLOCK_BYTES, type DurableFile, messageOf } from "../../host/mod.ts";
import { WriteBuffers } from "../gathered_file.ts";
import { PreallocatedFile } from "../preallocated_file.ts";
import type { Volume } from "../volume.ts";
import { replay } from "./replay.ts";
import { Ring } from "./ring.ts";
import { RoundBuilder, type RoundHeader } from "./round.ts";

const RING_FILE = "journal";
const HEAD_FILE = "journal-head";

/** The ring starts small and doubles under load, since making it means writing all of it. */
const FIRST_CAPACITY = 256 * 1024;
const MIN_CAPACITY = 8 * BLOCK_BYTES;
const ZEROS_BYTES = 1024 * 1024;
/** It grows if half of it fills within this time. */
const MIN_DRAIN_INTERVAL_MS = 2000;
const MAX_ROUND_BYTES = 4 * 1024 * 1024;
/** A larger batch is not worth writing twice. */
const MAX_BATCH_BYTES = 128 * 1024;
/** A little longer than a log waits with its checkpoint, which leaves a drain nothing to sync. */
const DRAIN_DELAY_MS = 6000;
/** Damage to the last round looks like a torn write. So if no other follows within this time, an empty one does. */
const SEAL_DELAY_MS = 100;
const RETRY_MS = 100;
const CONCURRENT_SYNCS = 16;

interface Head {
  /** Absent while there is nothing to replay. */
  readonly first?: RoundHeader;
  readonly hasLostRounds?: boolean;
}

export interface JournaledLog {
  /** Of its directory. */
  readonly name: string;
  readonly encodedName: Uint8Array;
  /** The batches that it has added, up to this offset, are durable. */
  onJournaled(endOffset: number): void;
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
  /** The last round that is durable, and where it ends. */
  last: { readonly sequence: number; readonly position: number };
  drainedSequence: number;
}

export class Journal {
  readonly buffers: WriteBuffers;
  readonly #path: string;
  readonly #builder = new RoundBuilder();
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
  readonly #drainAlarm: Alarm;
  readonly #sealAlarm: Alarm;
  #lastRoundMs = 0;
  #state: "open" | "closed" | "failed" = "open";

  private constructor(
    private readonly volume: Volume,
    readonly maxBytes: number,
    private readonly headFile: PreallocatedFile<Head>,
    private head: Head | undefined,
  ) {
    this.#path = `${volume.path}/${RING_FILE}`;
    this.buffers = new WriteBuffers(volume, () => volume.reservedBytes / 4);
    this.#drainAlarm = new Alarm(volume.host.clock, () => this.#queueUpkeep(() => this.#drain()));
    this.#sealAlarm = new Alarm(volume.host.clock, () => this.#seal());
  }

  /** Replays what the last process left. Call it before any log of the directory is opened. */
  static async open(volume: Volume, maxBytes: number): Promise<Journal> {
    const headFile = new PreallocatedFile<Head>(volume, HEAD_FILE, BLOCK_BYTES);
    const head = await headFile.open();
    const path = `${volume.path}/${RING_FILE}`;
    const hasRing = volume.host.disk.exists(path);
    const isWhole = head?.first ? hasRing && await replay(volume, path, head.first) : head !== undefined || !hasRing;
    if (!isWhole) volume.host.logger.error(`${path} is damaged, so any partition beside it may lack its last records`);
    const ringBytes = maxBytes - maxBytes % BLOCK_BYTES;
    const journal = new Journal(volume, ringBytes, headFile, head);
    if (head?.first || !isWhole) await journal.#saveHead({ hasLostRounds: journal.hasLostRounds || !isWhole });
    return journal;
  }

  /** Whether a replay has met damage, after which any log of the directory may lack records that were acknowledged. */
  get hasLostRounds(): boolean {
    return this.head?.hasLostRounds ?? false;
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
    const { ring } = this.#run;
    const size = this.#builder.sizeWith(log.encodedName, batchBytes);
    // The block to spare is for the empty round that may follow.
    if (size <= Math.min(MAX_ROUND_BYTES, ring.capacity / 4) && ring.fits(size + BLOCK_BYTES)) return true;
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
    if (this.#state === "failed") throw new Error(`${this.#path} has failed`);
  }

  /** Call once the controller knows. */
  async forgetLostRounds(): Promise<void> {
    if (this.hasLostRounds) await this.#upkeep.run(() => this.#saveHead({ first: this.head?.first }));
  }

  /** Call after the logs have closed. With `drain` on, it leaves nothing to replay, and removes the ring. */
  async close({ drain }: { drain: boolean }): Promise<void> {
    if (this.#state === "open") this.#state = "closed";
    for (const part of [this.#drainAlarm, this.#sealAlarm, this.buffers]) part[Symbol.dispose]();
    await this.#writer;
    await this.#upkeep.run(async () => {
      this.#run?.file[Symbol.dispose]();
      const { disk } = this.volume.host;
      if (!drain || this.#state === "failed" || !disk.exists(this.#path)) return;
      await this.#syncSegments();
      await this.#saveHead({ ...this.head, first: undefined });
      await disk.remove(this.#path);
      await disk.syncDirectory(this.volume.path);
    }).catch(this.volume.reportFault);
  }

  async #beginRun(): Promise<void> {
    const { disk, random } = this.volume.host;
    const capacity = Math.min(FIRST_CAPACITY, this.maxBytes);
    if (!this.#hasSpaceFor(capacity)) return;
    // A ring with no head beside it counts as damage, and so does a head that names a round of no ring.
    if (!this.head) await this.#saveHead({});
    await this.#extendFile(0, capacity);
    await disk.syncDirectory(this.volume.path);
    const id = random.bytes(6).reduce((id, byte) => 256 * id + byte, 1);
    await this.#saveHead({ ...this.head, first: { runId: id, sequence: 1 } });
    const file = disk.openDurable(this.#path);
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
      if (this.#state === "failed") throw new Error(`${this.#path} has failed`);
      const position = run.ring.take(bytes.length);
      invariant(position !== undefined, "The journal accepted more than it has room for");
      await run.file.write(bytes, position);
    } catch (error) {
      this.#state = "failed";
      this.volume.reportFailedChange(new Error(`writing ${this.#path} failed: ${messageOf(error)}`, { cause: error }));
      for (const log of endOffsets.keys()) log.onFailure(error);
      return;
    } finally {
      timing[Symbol.dispose]();
      this.#lastRoundMs = clock.monotonicMs();
      syncDurations.observe(this.#lastRoundMs - this.#writing.startMs);
      this.#writing = undefined;
      ended.resolve();
    }
    run.last = { sequence, position: run.ring.tail };
    for (const [log, endOffset] of endOffsets) {
      const known = this.#undrained.get(log.name);
      if (known?.log === log) known.sequence = sequence;
      else this.#undrained.set(log.name, { log, sequence });
      log.onJournaled(endOffset);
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

  #makeRoom(): void {
    const isTooSmall = !this.#hasRestedFor(MIN_DRAIN_INTERVAL_MS);
    this.#queueUpkeep(async () => {
      await this.#drain();
      const { ring } = this.#run!;
      const capacity = Math.min(2 * ring.capacity, this.maxBytes);
      if (!isTooSmall || capacity === ring.capacity || !this.#hasSpaceFor(capacity)) return;
      await this.#extendFile(ring.capacity, capacity);
      ring.growTo(capacity);
    });
  }

  async #drain(): Promise<void> {
    const run = this.#run!;
    const { sequence, position } = run.last;
    if (sequence === run.drainedSequence) return;
    await this.#syncSegments();
    await this.#saveHead({ ...this.head, first: { runId: run.id, sequence: sequence + 1 } });
    run.drainedSequence = sequence;
    run.ring.freeTo(position);
    for (const [name, known] of this.#undrained) if (known.sequence <= sequence) this.#undrained.delete(name);
  }

  #syncSegments(): Promise<void> {
    return forEachConcurrently(this.#undrained.values(), CONCURRENT_SYNCS, ({ log }) => log.syncSegments());
  }

  /** Writes zeros piece by piece, or the rounds that are written meanwhile would wait for all of them. */
  async #extendFile(from: number, to: number): Promise<void> {
    const { disk } = this.volume.host;
    using file = from === 0 ? disk.create(this.#path) : disk.open(this.#path);
    const zeros = new Uint8Array(Math.min(ZEROS_BYTES, to - from));
    for (let position = from; position < to; position += zeros.length) {
      file.write(zeros.subarray(0, to - position), position);
      await file.sync();
    }
  }

  async #saveHead(head: Head): Promise<void> {
    await this.headFile.write(head);
    this.head = head;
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
