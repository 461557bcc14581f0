import { Alarm } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";

interface Waiter {
  readonly offset: number;
  readonly deadlineMs: number;
  readonly resolve: (code: ErrorCode) => void;
}

/** Requests that wait for some offset to be reached. They share one timer, since nearly all are answered in time. */
export class OffsetWaiters {
  #waiters: Waiter[] = [];
  readonly #alarm: Alarm;

  constructor(private readonly clock: Clock) {
    this.#alarm = new Alarm(clock, () => {
      const nowMs = clock.monotonicMs();
      this.#answer((waiter) => waiter.deadlineMs <= nowMs, ErrorCode.RequestTimedOut);
      for (const { deadlineMs } of this.#waiters) this.#alarm.ringWithin(deadlineMs - nowMs);
    });
  }

  wait(offset: number, timeoutMs: number): Promise<ErrorCode> {
    this.#alarm.ringWithin(timeoutMs);
    const deadlineMs = this.clock.monotonicMs() + timeoutMs;
    return new Promise((resolve) => this.#waiters.push({ offset, deadlineMs, resolve }));
  }

  reached(offset: number, code = ErrorCode.None): void {
    if (this.#waiters.length > 0) this.#answer((waiter) => waiter.offset <= offset, code);
  }

  abandon(code: ErrorCode): void {
    this.#answer(() => true, code);
    this.#alarm.cancel();
  }

  #answer(isDue: (waiter: Waiter) => boolean, code: ErrorCode): void {
    this.#waiters = this.#waiters.filter((waiter) => {
      if (!isDue(waiter)) return true;
      waiter.resolve(code);
    });
  }
}
