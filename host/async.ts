/** Small tools for asynchronous code that must also run on a simulated clock. */
import type { Clock } from "./mod.ts";

/** A class, since V8 takes a slow path for a literal with a `[Symbol.dispose]` function. */
export class Cleanup implements Disposable {
  constructor(private readonly cleanUp: () => unknown) {}

  [Symbol.dispose](): void {
    this.cleanUp();
  }
}

/** Resolves after the delay, or as soon as `signal` aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const timer = clock.after(delayMs, wake);
    signal?.addEventListener("abort", wake);

    function wake(): void {
      timer[Symbol.dispose]();
      signal?.removeEventListener("abort", wake);
      resolve();
    }
  });
}

/** Calls back at once if the signal has aborted already. */
export function whenAborted(signal: AbortSignal, listener: () => void): Disposable {
  if (signal.aborted) listener();
  else signal.addEventListener("abort", listener);
  return new Cleanup(() => signal.removeEventListener("abort", listener));
}

const RESOLVED = Promise.resolve();

/** Runs tasks one at a time, in order. */
export class Serial {
  #last: Promise<unknown> = RESOLVED;

  run<T>(task: () => T | Promise<T>): Promise<T> {
    const result = this.#last.then(task);
    this.#last = result.catch(() => {});
    return result;
  }

  /** Resolves once the tasks given so far have ended, well or badly. */
  async idle(): Promise<void> {
    await this.#last;
  }
}

/** Runs at most `limit` tasks at a time, and the rest in order. */
export class Semaphore {
  readonly #waiting: (() => void)[] = [];

  constructor(private limit: number) {}

  async run<T>(task: () => Promise<T>): Promise<T> {
    if (--this.limit < 0) await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      return await task();
    } finally {
      this.limit++;
      this.#waiting.shift()?.();
    }
  }
}

/** As `Semaphore`, but the sockets are served between any two starts, so that thousands of tasks hold up no client. */
export class BackgroundQueue {
  readonly #slots: Semaphore;
  readonly #starts = new Serial();

  constructor(private readonly clock: Clock, limit: number) {
    this.#slots = new Semaphore(limit);
  }

  run<T>(task: () => Promise<T>): Promise<T> {
    // A timer, since Deno may run dozens of turns without a look at its sockets while the thread pool keeps it busy.
    return this.#slots.run(() => this.#starts.run(() => sleep(this.clock, 0)).then(task));
  }
}

export class Listeners<Event = void> {
  /** Made on first use, since each partition has several of these that may never get a listener. */
  #listeners?: Set<(event: Event) => void>;

  add(listener: (event: Event) => void): Disposable {
    (this.#listeners ??= new Set()).add(listener);
    return new Cleanup(() => this.#listeners?.delete(listener));
  }

  notify(event: Event): void {
    if (this.#listeners?.size) { for (const listener of [...this.#listeners]) listener(event); }
  }
}

/** A timer that is set at most once at a time, to the earliest moment asked for. */
export class Alarm implements Disposable {
  #timer?: Disposable;
  #dueMs = Infinity;
  #delayMs = Infinity;

  constructor(private readonly clock: Clock, private readonly ring: () => void) {}

  get isSet(): boolean {
    return Number.isFinite(this.#dueMs);
  }

  ringWithin(delayMs: number): void {
    // This spares most calls a look at the clock: it was set earlier, for no longer.
    if (delayMs >= this.#delayMs) return;
    const dueMs = this.clock.monotonicMs() + delayMs;
    if (dueMs >= this.#dueMs) return;
    this.cancel();
    this.#dueMs = dueMs;
    this.#delayMs = delayMs;
    this.#timer = this.clock.after(delayMs, () => {
      this.#timer = undefined;
      this.#dueMs = this.#delayMs = Infinity;
      this.ring();
    });
  }

  cancel(): void {
    this.#timer?.[Symbol.dispose]();
    this.#timer = undefined;
    this.#dueMs = this.#delayMs = Infinity;
  }

  /** Cancels, and ignores all later requests. */
  [Symbol.dispose](): void {
    this.cancel();
    this.#dueMs = -Infinity;
  }
}

/** As `Promise.all`, but even after a failure it leaves nothing running. */
export async function allEnded(tasks: readonly Promise<unknown>[]): Promise<void> {
  for (const outcome of await Promise.allSettled(tasks)) if (outcome.status === "rejected") throw outcome.reason;
}

/** Works through `items`, at most `limit` at a time. */
export function forEachConcurrently<T>(
  items: Iterable<T>,
  limit: number,
  task: (item: T) => Promise<void>,
): Promise<void> {
  const all = [...items];
  const queue = all.values();
  return allEnded(Array.from({ length: Math.min(limit, all.length) }, async () => {
    for (const item of queue) await task(item);
  }));
}

/** A sleep that an event can cut short, also one that came just before. */
export class WakeableSleep {
  #waker = new AbortController();

  constructor(private readonly clock: Clock, private readonly signal: AbortSignal) {
    signal.addEventListener("abort", this.wake);
  }

  readonly wake = (): void => this.#waker.abort();

  /** Returns whether the caller should go on, which it should until `signal` aborts. */
  async sleep(delayMs: number): Promise<boolean> {
    if (!this.signal.aborted) await sleep(this.clock, delayMs, this.#waker.signal);
    if (this.#waker.signal.aborted) this.#waker = new AbortController();
    return !this.signal.aborted;
  }
}

/** Waits for many tasks with one promise, where a promise for each would cost more than the task. */
export class Countdown {
  /** The one is the caller's own, until it calls `ended`. */
  #count = 1;
  readonly #end = Promise.withResolvers<void>();

  add(): void {
    this.#count++;
  }

  done(): void {
    if (--this.#count === 0) this.#end.resolve();
  }

  fail(error: unknown): void {
    this.#end.reject(error);
  }

  /** Call once, when all tasks have been added. */
  ended(): Promise<void> {
    this.done();
    return this.#end.promise;
  }
}
