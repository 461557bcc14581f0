import type { Clock } from "../host/mod.ts";
import type { StorageContext } from "./context.ts";

const SHARE_OF_TIME = 0.1;
/** One sync that stalled says little about the next. */
const MAX_REST_MS = 1000;

/** It must not reject. */
type Sync = () => Promise<void>;

const byDirectory = new WeakMap<StorageContext, BackgroundSyncs>();

/** Syncs that no write waits for. They take turns and rest in between, so that any number cost a disk a small share of its time. */
export class BackgroundSyncs {
  readonly #waiting = new Set<Sync>();
  #running?: { readonly sync: Sync; readonly ended: Promise<void> };
  #timer?: Disposable;
  #restedMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  static of(storage: StorageContext): BackgroundSyncs {
    return byDirectory.getOrInsertComputed(storage, () => new BackgroundSyncs(storage.host.clock));
  }

  /** One that is waiting already keeps its place. */
  request(sync: Sync): void {
    this.#waiting.add(sync);
    this.#schedule();
  }

  /** Resolves once `sync` neither runs nor will. */
  async cancel(sync: Sync): Promise<void> {
    this.#waiting.delete(sync);
    this.#schedule();
    if (this.#running?.sync === sync) await this.#running.ended;
  }

  #schedule(): void {
    this.#timer?.[Symbol.dispose]();
    this.#timer = undefined;
    if (this.#running || this.#waiting.size === 0) return;
    this.#timer = this.clock.after(Math.max(0, this.#restedMs - this.clock.monotonicMs()), () => this.#runNext());
  }

  #runNext(): void {
    const [sync] = this.#waiting;
    this.#waiting.delete(sync);
    const startMs = this.clock.monotonicMs();
    const ended = sync().then(() => {
      const nowMs = this.clock.monotonicMs();
      this.#restedMs = nowMs + Math.min((nowMs - startMs) * (1 / SHARE_OF_TIME - 1), MAX_REST_MS);
      this.#running = undefined;
      this.#schedule();
    });
    this.#running = { sync, ended };
  }
}
