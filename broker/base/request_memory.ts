import { Alarm, Cleanup } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import type { Loan } from "../../protocol/frames.ts";
import { free } from "../../protocol/writer.ts";

const MIB = 1024 * 1024;
/** Requests up to this size use recycled buffers, in powers of two. Larger ones get a buffer of their own. */
const MAX_RECYCLED_BYTES = 8 * MIB;
const MAX_SPARE_BYTES = MAX_RECYCLED_BYTES + 2 * MIB;
const MAX_ORDINARY_BYTES = 2 * MIB;
/** As many as an idempotent producer has in flight. */
const PIPELINED_REQUESTS = 5;
const MIN_RECYCLED_BYTES = 128 * 1024;
const ORDINARY_BUDGET_BYTES = 32 * MIB;
/** The most that one larger Kafka request may hold while it arrives, and all of them together. */
export const MAX_UNSPOOLED_BYTES = 32 * MIB;
/** While others wait for memory, a borrower that has received nothing for this long is closed. */
const STALL_MS = 2_000;
/** While others wait for memory, a borrower that takes this long over a single request is closed too. */
const MAX_LOAN_MS = 30_000;
/** Deno's HTTP server has no limits of its own on how many bodies are under way, or for how long. */
const MAX_HTTP_BODIES = 1000;
const HTTP_BODY_TIMEOUT_MS = 120_000;

export interface Borrower {
  readonly ended: AbortSignal;
  /** False while it is the broker that keeps the request waiting. */
  isReceiving(): boolean;
  /** Ends the connection, which returns its loan. */
  evict(): void;
}

/**
 * The node-wide bound on the bytes of requests that are being received. Ordinary, larger and spooled requests have
 * separate budgets, so that no kind holds up another, and one request of the largest allowed size always fits.
 */
export class RequestMemory implements Disposable {
  readonly #ordinary: Budget;
  readonly #large: Budget;
  readonly #spooled: Budget;
  #spares: Uint8Array[] = [];
  /** The HTTP bodies that are being received, with their deadlines, oldest first. */
  readonly #httpBodies = new Map<Borrower, number>();
  readonly #httpAlarm: Alarm;

  constructor(private readonly clock: Clock, maxRequestBytes: number) {
    this.#ordinary = new Budget(clock, ORDINARY_BUDGET_BYTES);
    this.#large = new Budget(clock, Math.min(maxRequestBytes, MAX_UNSPOOLED_BYTES));
    this.#spooled = new Budget(clock, 0);
    this.#httpAlarm = new Alarm(clock, () => this.#evictHttpBodies());
  }

  lend(bytes: number, borrower: Borrower): Loan | Promise<Loan | undefined> {
    if (bytes > MAX_RECYCLED_BYTES) return this.#large.lend(bytes, borrower, () => new Uint8Array(bytes), free);
    // The buffer has room for several pipelined requests, because those that arrive in one read share one sync.
    const pipelineBytes = this.#ordinary.isMostlyFree ? Math.min(PIPELINED_REQUESTS * bytes, MIB) : 0;
    const size = 2 ** Math.ceil(Math.log2(Math.max(MIN_RECYCLED_BYTES, bytes, pipelineBytes)));
    const budget = bytes > MAX_ORDINARY_BYTES ? this.#large : this.#ordinary;
    return budget.lend(size, borrower, () => this.#takeSpare(size), (buffer) => this.#keepSpare(buffer));
  }

  /**
   * Lends to one borrower at a time, for one request. The buffer has exactly that size, and costs nothing until
   * written.
   */
  async lendForSpool(bytes: number, borrower: Borrower): Promise<Loan | undefined> {
    const loan = await this.#spooled.lend(bytes, borrower, () => new Uint8Array(bytes), free);
    return loan && { ...loan, renew: () => false };
  }

  /** Evicts the sender of a body that takes too long, or that is the oldest of too many. */
  watchHttpBody(borrower: Borrower): Disposable {
    this.#httpBodies.set(borrower, this.clock.monotonicMs() + HTTP_BODY_TIMEOUT_MS);
    // If older bodies are being watched, the alarm is set already.
    if (this.#httpBodies.size === 1 || this.#httpBodies.size > MAX_HTTP_BODIES) this.#evictHttpBodies();
    return new Cleanup(() => this.#httpBodies.delete(borrower));
  }

  [Symbol.dispose](): void {
    this.#ordinary[Symbol.dispose]();
    this.#large[Symbol.dispose]();
    this.#spooled[Symbol.dispose]();
    this.#httpAlarm[Symbol.dispose]();
    for (const borrower of this.#httpBodies.keys()) borrower.evict();
  }

  #evictHttpBodies(): void {
    for (const [borrower, deadlineMs] of this.#httpBodies) {
      const leftMs = deadlineMs - this.clock.monotonicMs();
      if (leftMs > 0 && this.#httpBodies.size <= MAX_HTTP_BODIES) return this.#httpAlarm.ringWithin(leftMs);
      this.#httpBodies.delete(borrower);
      borrower.evict();
    }
  }

  #takeSpare(size: number): Uint8Array {
    const index = this.#spares.findLastIndex(({ length }) => length === size);
    return index < 0 ? new Uint8Array(size) : this.#spares.splice(index, 1)[0];
  }

  #keepSpare(buffer: Uint8Array): void {
    this.#spares.push(buffer);
    while (this.#spares.reduce((sum, { length }) => sum + length, 0) > MAX_SPARE_BYTES) free(this.#spares.shift()!);
  }
}

interface Holder {
  readonly borrower: Borrower;
  sinceMs: number;
  progressMs: number;
}

class Budget implements Disposable {
  #usedBytes = 0;
  readonly #holders = new Set<Holder>();
  readonly #waiting = new Set<{ bytes: number; grant(): void }>();
  readonly #alarm: Alarm;

  constructor(private readonly clock: Clock, private readonly limitBytes: number) {
    this.#alarm = new Alarm(clock, () => this.#evictStalled());
  }

  get isMostlyFree(): boolean {
    return this.#usedBytes < this.limitBytes / 4;
  }

  lend(
    bytes: number,
    borrower: Borrower,
    allocate: () => Uint8Array,
    recycle: (buffer: Uint8Array) => void,
  ): Loan | Promise<Loan | undefined> {
    const take = (): Loan => {
      const nowMs = this.clock.monotonicMs();
      const holder = { borrower, sinceMs: nowMs, progressMs: nowMs };
      const buffer = allocate();
      this.#holders.add(holder);
      this.#usedBytes += bytes;
      const giveBack = () => {
        this.#holders.delete(holder);
        this.#usedBytes -= bytes;
        recycle(buffer);
        this.#grantWaiting();
      };
      return {
        buffer,
        progressed: () => holder.progressMs = this.clock.monotonicMs(),
        renew: () => {
          holder.sinceMs = holder.progressMs = this.clock.monotonicMs();
          return this.#waiting.size === 0;
        },
        [Symbol.dispose]: giveBack,
      };
    };
    if (this.#waiting.size === 0 && this.#fits(bytes)) return take();

    return new Promise((resolve) => {
      const leave = (loan?: Loan) => {
        this.#waiting.delete(waiter);
        borrower.ended.removeEventListener("abort", giveUp);
        resolve(loan);
      };
      const giveUp = () => {
        leave();
        this.#grantWaiting();
      };
      const waiter = { bytes, grant: () => leave(take()) };
      this.#waiting.add(waiter);
      borrower.ended.addEventListener("abort", giveUp);
      if (borrower.ended.aborted) giveUp();
      this.#alarm.ringWithin(0);
    });
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
  }

  #fits(bytes: number): boolean {
    return this.#usedBytes === 0 || this.#usedBytes + bytes <= this.limitBytes;
  }

  #grantWaiting(): void {
    for (const waiter of this.#waiting) {
      if (!this.#fits(waiter.bytes)) return;
      waiter.grant();
    }
  }

  #evictStalled(): void {
    if (this.#waiting.size === 0) return;
    const nowMs = this.clock.monotonicMs();
    for (const { borrower, sinceMs, progressMs } of this.#holders) {
      const isStalled = borrower.isReceiving() && nowMs - progressMs >= STALL_MS;
      if (isStalled || nowMs - sinceMs >= MAX_LOAN_MS) borrower.evict();
    }
    this.#alarm.ringWithin(STALL_MS / 4);
  }
}
