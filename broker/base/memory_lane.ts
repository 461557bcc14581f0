import { Alarm } from "../../host/async.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Clock } from "../../host/mod.ts";

/** While others wait for memory, a borrower that has received nothing for this long is closed. */
const STALL_MS = 2_000;
/** While others wait for memory, a borrower that takes this long over a single request is closed too. */
const MAX_HOLD_MS = 30_000;

export interface Borrower {
  readonly ended: AbortSignal;
  /** False while it is the broker that keeps the request waiting. */
  isReceiving(): boolean;
  /** Ends the connection, which returns its memory. */
  evict(): void;
}

/** Room in a lane. It may be disposed of more than once. */
export interface Reservation extends Disposable {
  /** Tells the lane that bytes are still arriving. */
  progressed(): void;
  /** Tells it that all have arrived, so that silence is no longer a stall. */
  finish(): void;
  /** Asks to keep the room for another request. False if others are waiting for it. */
  renew(): boolean;
}

interface Holder {
  readonly borrower: Borrower;
  sinceMs: number;
  progressMs: number;
}

/** A part of a memory share that borrowers wait for in order. An empty lane takes one borrower of any size. */
export class MemoryLane implements Disposable {
  #usedBytes = 0;
  readonly #holders = new Set<Holder>();
  readonly #waiting = new Set<{ bytes: number; grant(): void }>();
  readonly #alarm: Alarm;

  constructor(private readonly clock: Clock, private readonly share: MemoryShare, readonly limitBytes: number) {
    this.#alarm = new Alarm(clock, () => this.#evictStalled());
  }

  get isMostlyFree(): boolean {
    return this.#usedBytes < this.limitBytes / 2;
  }

  isAvailable(bytes: number): boolean {
    return this.#waiting.size === 0 && this.#fits(bytes);
  }

  /** Undefined if the borrower ends first. */
  reserve(bytes: number, borrower: Borrower): Reservation | Promise<Reservation | undefined> {
    if (this.isAvailable(bytes)) return this.#take(bytes, borrower);
    return new Promise((resolve) => {
      const leave = (reservation?: Reservation) => {
        this.#waiting.delete(waiter);
        borrower.ended.removeEventListener("abort", giveUp);
        resolve(reservation);
      };
      const giveUp = () => {
        leave();
        this.#grantWaiting();
      };
      const waiter = { bytes, grant: () => leave(this.#take(bytes, borrower)) };
      this.#waiting.add(waiter);
      borrower.ended.addEventListener("abort", giveUp);
      if (borrower.ended.aborted) giveUp();
      this.#alarm.ringWithin(0);
    });
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
  }

  #take(bytes: number, borrower: Borrower): Reservation {
    const nowMs = this.clock.monotonicMs();
    const holder = { borrower, sinceMs: nowMs, progressMs: nowMs };
    this.#holders.add(holder);
    this.#usedBytes += bytes;
    this.share.take(bytes);
    const giveBack = () => {
      if (!this.#holders.delete(holder)) return;
      this.#usedBytes -= bytes;
      this.share.release(bytes);
      this.#grantWaiting();
    };
    return {
      progressed: () => holder.progressMs = this.clock.monotonicMs(),
      finish: () => holder.progressMs = Infinity,
      renew: () => {
        holder.sinceMs = holder.progressMs = this.clock.monotonicMs();
        return this.#waiting.size === 0;
      },
      [Symbol.dispose]: giveBack,
    };
  }

  #fits(bytes: number): boolean {
    return this.#holders.size === 0 || this.#usedBytes + bytes <= this.limitBytes;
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
    for (const { borrower, sinceMs, progressMs } of [...this.#holders]) {
      const isStalled = borrower.isReceiving() && nowMs - progressMs >= STALL_MS;
      if (!isStalled && nowMs - sinceMs < MAX_HOLD_MS) continue;
      this.share.refuse();
      borrower.evict();
    }
    this.#alarm.ringWithin(STALL_MS / 4);
  }
}
