import type { Clock } from "../../host/mod.ts";

const MIN_BYTES = 64 * 1024;
const FIRST_BYTES = 256 * 1024;
/** A fetch that takes less may grow, and one that takes several times as long shrinks. */
const QUICK_MS = 1000;
const SLOW_MS = 5000;
/** A leader that has lost power closes no socket. */
const MIN_TIMEOUT_MS = 15_000;
const MAX_TIMEOUT_MS = 480_000;

/** Fits the size and the timeout of fetches to the link. A batch comes whole, however long that takes. */
export class FetchSizer {
  #bytes = FIRST_BYTES;
  #timeoutMs = MIN_TIMEOUT_MS;

  constructor(private readonly clock: Clock) {}

  async run<Result>(maxBytes: number, fetch: (bytes: number, timeoutMs: number) => Promise<Result>): Promise<Result> {
    const bytes = Math.ceil(Math.min(this.#bytes, maxBytes));
    const startMs = this.clock.monotonicMs();
    try {
      return await fetch(bytes, this.#timeoutMs);
    } finally {
      const tookMs = this.clock.monotonicMs() - startMs;
      if (tookMs < QUICK_MS) this.#bytes = 2 * bytes;
      if (tookMs > SLOW_MS) this.#bytes = Math.max(MIN_BYTES, bytes / 4);
      this.#timeoutMs = Math.min(MAX_TIMEOUT_MS, Math.max(MIN_TIMEOUT_MS, 2 * tookMs));
    }
  }
}
