import { sleep } from "./async.ts";
import type { Clock } from "./mod.ts";

/** The delays between attempts, each twice the last, up to a limit. */
export class Backoff {
  #delayMs: number;

  constructor(private readonly firstMs: number, private readonly maxMs = firstMs) {
    this.#delayMs = firstMs;
  }

  /** What `next` would return. */
  get delayMs(): number {
    return this.#delayMs;
  }

  next(): number {
    const delayMs = this.#delayMs;
    this.#delayMs = Math.min(2 * delayMs, this.maxMs);
    return delayMs;
  }

  reset(): void {
    this.#delayMs = this.firstMs;
  }
}

export interface RetryPolicy {
  readonly backoff: Backoff;
  /** No attempt begins later than this after the first. */
  readonly timeoutMs?: number;
  readonly signal: AbortSignal;
  isRetriable(error: unknown): boolean;
}

/** Repeats an attempt until it succeeds. Throws its last error if that is not retriable, time is up or `signal` aborts. */
export async function retry<Result>(
  clock: Clock,
  { backoff, timeoutMs = Infinity, signal, isRetriable }: RetryPolicy,
  attempt: () => Promise<Result>,
): Promise<Result> {
  const deadlineMs = clock.monotonicMs() + timeoutMs;
  while (true) {
    try {
      return await attempt();
    } catch (error) {
      if (!isRetriable(error) || signal.aborted || clock.monotonicMs() + backoff.delayMs > deadlineMs) throw error;
    }
    await sleep(clock, backoff.next(), signal);
  }
}
