import { Alarm } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";

/** A callback and not a promise, since one request may wait for a thousand partitions. */
export interface OffsetListener {
  /** Must not call back into the partition. */
  onOutcome(code: ErrorCode): void;
}

interface Waiter {
  readonly offset: number;
  readonly deadlineMs: number;
  readonly listener: OffsetListener;
}

/** Requests that wait for some offset to be reached. They share one timer, since nearly all are answered in time. */
export class OffsetWaiters {
  readonly #waiters: Waiter[] = [];
  readonly #alarm: Alarm;

  constructor(private readonly clock: Clock) {
    this.#alarm = new Alarm(clock, () => {
      const nowMs = clock.monotonicMs();
      this.#answer(-1, nowMs, ErrorCode.RequestTimedOut);
      for (const { deadlineMs } of this.#waiters) this.#alarm.ringWithin(deadlineMs - nowMs);
    });
  }

  add(offset: number, timeoutMs: number, listener: OffsetListener, nowMs = this.clock.monotonicMs()): void {
    this.#alarm.ringWithin(timeoutMs);
    this.#waiters.push({ offset, deadlineMs: nowMs + timeoutMs, listener });
  }

  reached(offset: number): void {
    if (this.#waiters.length > 0) this.#answer(offset, -Infinity, ErrorCode.None);
  }

  abandon(code: ErrorCode): void {
    this.#answer(Infinity, -Infinity, code);
    this.#alarm.cancel();
  }

  /** Answers those that wait for no more than `offset`, or no longer than until `nowMs`. */
  #answer(offset: number, nowMs: number, code: ErrorCode): void {
    let keptCount = 0;
    for (const waiter of this.#waiters) {
      if (waiter.offset <= offset || waiter.deadlineMs <= nowMs) waiter.listener.onOutcome(code);
      else this.#waiters[keptCount++] = waiter;
    }
    // Setting the length to 0 would also give up the array's memory.
    while (this.#waiters.length > keptCount) this.#waiters.pop();
  }
}
