/**
 * Divides the share for requests into lanes by size, so that no kind of request holds up another. A request has room in a
 * lane from its first bytes until they have been copied, and never while it waits for a leader or for replicas.
 */
import { Alarm, Cleanup } from "../../host/async.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Host } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Loan } from "../../protocol/frames.ts";
import type { BatchMemory } from "../../protocol/validate_batch.ts";
import { type Borrower, MemoryLane, type Reservation } from "./memory_lane.ts";
import { SpareBuffers } from "./spare_buffers.ts";
import { WaitingWrites } from "./waiting_writes.ts";

const MIB = 1024 * 1024;
const FRACTIONS = { small: 1 / 16, ordinary: 7 / 16, large: 5 / 16, waiting: 3 / 16 };
const MAX_SMALL_BYTES = 128 * 1024;
const MAX_ORDINARY_BYTES = 2 * MIB;
/** Buffers come in powers of two, and in this size, since the default max.message.bytes is just over 1 MiB. */
export const FULL_BATCH_BYTES = 1.25 * MIB;
/** As many as an idempotent producer has in flight. */
const PIPELINED_REQUESTS = 5;
/** Of the share. While waiting connections keep this much that they had read ahead, no connection reads ahead. */
const MAX_REMAINDER_FRACTION = 1 / 8;
const MAX_SPARE_BYTES = 10 * MIB;
/** Deno's HTTP server has no limits of its own on how many bodies are under way, or for how long. */
const MAX_HTTP_BODIES = 1000;
const HTTP_BODY_TIMEOUT_MS = 120_000;

/**
 * The most that a batch may take, as it is sent and once decompressed. It is twice the share, since one batch at a time
 * may also use the part of the budget that is left for garbage.
 */
export function maxBatchBytesIn(share: MemoryShare): number {
  return 2 * share.limitBytes;
}

export class RequestMemory implements BatchMemory, Disposable {
  readonly maxBatchBytes: number;
  /** A larger request is oversized: it is in memory only while no other oversized request or page is. */
  readonly maxLargeBytes: number;
  /** The turn to use the one file in which an oversized Kafka request arrives. */
  readonly spool: MemoryLane;
  readonly waitingWrites: WaitingWrites;
  /** Takes the small requests for which the ordinary lane has no room. */
  readonly #small: MemoryLane;
  readonly #ordinary: MemoryLane;
  readonly #large: MemoryLane;
  readonly #oversized: MemoryLane;
  /** They stay only while the share has room that nobody uses. */
  readonly #spares: SpareBuffers;
  #remainderBytes = 0;
  /** The HTTP bodies that are being received, with their deadlines, oldest first. */
  readonly #httpBodies = new Map<Borrower, number>();
  readonly #httpAlarm: Alarm;

  constructor(
    private readonly host: Pick<Host, "clock" | "resident" | "memoryLimitBytes">,
    readonly share: MemoryShare,
  ) {
    const { clock } = host;
    const lane = (fraction: number) => new MemoryLane(clock, share, fraction * share.limitBytes);
    this.#small = lane(FRACTIONS.small);
    this.#ordinary = lane(FRACTIONS.ordinary);
    this.#large = lane(FRACTIONS.large);
    this.#oversized = lane(0);
    this.spool = lane(0);
    this.#spares = new SpareBuffers(clock);
    this.waitingWrites = new WaitingWrites(clock, share, FRACTIONS.waiting * share.limitBytes);
    this.maxBatchBytes = maxBatchBytesIn(share);
    this.maxLargeBytes = Math.max(MAX_ORDINARY_BYTES, 2 ** Math.floor(Math.log2(this.#large.limitBytes)));
    this.#httpAlarm = new Alarm(clock, () => this.#evictHttpBodies());
  }

  get freeBatchBytes(): number {
    return Math.max(this.maxLargeBytes, this.host.resident?.roomBytes() ?? Infinity);
  }

  refuseForNow(): KafkaError {
    return new KafkaError(ErrorCode.NotEnoughReplicas, `There is no room for so much now. ${this.share.refuse()}`);
  }

  /** Room for a borrower that brings its own buffer. Undefined if the borrower ends first. May refuse what is oversized. */
  reserve(bytes: number, borrower: Borrower): Reservation | Promise<Reservation | undefined> {
    this.#dropSpares(bytes);
    if (bytes > this.maxLargeBytes) return this.#reserveOversized(bytes, borrower);
    return this.#laneFor(bytes).reserve(bytes, borrower);
  }

  /** For an oversized record that is stored. Only the cgroup limits that, or a node past its budget could never serve it. */
  reserveToRead(bytes: number, borrower: Borrower): Promise<Reservation | undefined> {
    this.#dropSpares(bytes);
    return this.#reserveOversized(bytes, borrower, this.host.memoryLimitBytes);
  }

  /** A recycled buffer for a request of up to `maxLargeBytes`. */
  lend(bytes: number, borrower: Borrower): Loan | Promise<Loan | undefined> {
    // The buffer has room for several pipelined requests, because those that arrive in one read share one sync.
    const pipelineBytes = Math.min(Math.max(MAX_SMALL_BYTES, PIPELINED_REQUESTS * bytes), MIB);
    const hasRoom = this.#ordinary.isMostlyFree && this.#ordinary.isAvailable(pipelineBytes) &&
      this.#remainderBytes < MAX_REMAINDER_FRACTION * this.share.limitBytes;
    const size = bufferSizeFor(hasRoom ? Math.max(bytes, pipelineBytes) : bytes);
    const room = this.#laneFor(size).reserve(size, borrower);
    return room instanceof Promise ? room.then((room) => room && this.#loan(size, room)) : this.#loan(size, room);
  }

  /** For the requests that a connection had read ahead when it had to give its buffer back. They are in no lane. */
  countRemainder(bytes: number): Disposable {
    const count = (change: number) => {
      this.#remainderBytes += change;
      this.share.take(change);
    };
    count(bytes);
    return new Cleanup(() => count(-bytes));
  }

  /** Evicts the sender of a body that takes too long, or that is the oldest of too many. */
  watchHttpBody(borrower: Borrower): Disposable {
    this.#httpBodies.set(borrower, this.host.clock.monotonicMs() + HTTP_BODY_TIMEOUT_MS);
    // An alarm that is set already was set for an older body, and so rings in time.
    if (!this.#httpAlarm.isSet || this.#httpBodies.size > MAX_HTTP_BODIES) this.#evictHttpBodies();
    return new Cleanup(() => this.#httpBodies.delete(borrower));
  }

  [Symbol.dispose](): void {
    for (const lane of [this.#small, this.#ordinary, this.#large, this.#oversized, this.spool]) lane[Symbol.dispose]();
    this.#spares[Symbol.dispose]();
    this.#httpAlarm[Symbol.dispose]();
    for (const borrower of this.#httpBodies.keys()) borrower.evict();
  }

  /** No share has room for it, so it can have only what the others do not use at the moment. */
  async #reserveOversized(bytes: number, borrower: Borrower, limitBytes?: number): Promise<Reservation | undefined> {
    const room = await this.#oversized.reserve(bytes, borrower);
    if (!room || (this.host.resident?.makeRoom(bytes, limitBytes) ?? true)) return room;
    room[Symbol.dispose]();
    throw this.refuseForNow();
  }

  #laneFor(bytes: number): MemoryLane {
    if (bytes > MAX_ORDINARY_BYTES) return this.#large;
    return bytes > MAX_SMALL_BYTES || this.#ordinary.isAvailable(bytes) ? this.#ordinary : this.#small;
  }

  #loan(size: number, room: Reservation): Loan {
    const spare = this.#spares.take(size);
    if (!spare) this.#dropSpares(0);
    const buffer = spare ?? new Uint8Array(size);
    const giveBack = () => {
      this.#spares.add(buffer);
      room[Symbol.dispose]();
      this.#dropSpares(0);
    };
    return { buffer, progressed: room.progressed, renew: room.renew, [Symbol.dispose]: giveBack };
  }

  #dropSpares(neededBytes: number): void {
    const spares = this.#spares;
    while (spares.bytes > MAX_SPARE_BYTES || (spares.bytes > 0 && !this.share.fits(spares.bytes + neededBytes))) {
      spares.freeOldest();
    }
  }

  #evictHttpBodies(): void {
    for (const [borrower, deadlineMs] of this.#httpBodies) {
      const leftMs = deadlineMs - this.host.clock.monotonicMs();
      if (leftMs > 0 && this.#httpBodies.size <= MAX_HTTP_BODIES) return this.#httpAlarm.ringWithin(leftMs);
      this.#httpBodies.delete(borrower);
      borrower.evict();
    }
  }
}

function bufferSizeFor(bytes: number): number {
  return bytes > MIB && bytes <= FULL_BATCH_BYTES ? FULL_BATCH_BYTES : 2 ** Math.ceil(Math.log2(bytes));
}
