import type { Clock } from "../../host/mod.ts";

interface Poll<T> {
  readonly maxWaitMs: number;
  /** Ends the wait early. */
  readonly signal: AbortSignal;
  /** Subscribes to whatever could change the outcome of `attempt`. */
  watch(wake: () => void): Disposable[];
  /** Returns undefined to wait on, which it may not do if `isLast`. */
  attempt(isLast: boolean): Promise<T | undefined>;
}

/** Repeats an attempt after each change that concerns it, until it returns a result or its time is up. */
export async function longPoll<T>(clock: Clock, poll: Poll<T>): Promise<T> {
  let isLast = poll.maxWaitMs <= 0 || poll.signal.aborted;
  let change = Promise.withResolvers<void>();
  const expire = () => {
    isLast = true;
    change.resolve();
  };
  // Subscribed before the first attempt, so that a change during it is not missed.
  const subscriptions = poll.watch(() => change.resolve());
  let timer: Disposable | undefined;
  try {
    while (true) {
      const result = await poll.attempt(isLast);
      if (result !== undefined) return result;
      if (!timer) {
        timer = clock.after(poll.maxWaitMs, expire);
        if (poll.signal.aborted) expire();
        poll.signal.addEventListener("abort", expire);
      }
      await change.promise;
      change = Promise.withResolvers();
    }
  } finally {
    if (timer) poll.signal.removeEventListener("abort", expire);
    timer?.[Symbol.dispose]();
    for (const subscription of subscriptions) subscription[Symbol.dispose]();
  }
}
