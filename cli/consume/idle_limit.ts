import { sleep } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";

/** For a request that is under way at the limit, or begins after it, as the last commit does. */
const GRACE_MS = 5000;
const PROBE_INTERVAL_MS = 1000;

/** Keeps `--timeout-ms`, also against the client, which would wait minutes for a broker to come back. */
export class IdleLimit {
  hasGivenUp = false;
  #sinceMs: number;

  constructor(private readonly clock: Clock, private readonly limitMs: number) {
    this.#sinceMs = clock.monotonicMs();
  }

  get isReached(): boolean {
    return this.#leftMs < 0;
  }

  restart(): void {
    this.#sinceMs = this.clock.monotonicMs();
  }

  /** Fails if `work` outlasts the limit and the grace, since silence does not show that a topic has no more. */
  async bound<Result>(work: Promise<Result>): Promise<Result> {
    if (await this.#endsWithin(this.#leftMs, work) || await this.#endsWithin(GRACE_MS, work)) return await work;
    this.hasGivenUp = true;
    throw new KafkaError(
      ErrorCode.RequestTimedOut,
      `No record came in ${this.limitMs} ms, and no broker answered in ${GRACE_MS / 1000} s more`,
    );
  }

  /** For work that a sound broker may hold up. Past the limit, it may go on for as long as `probe` is answered. */
  async boundByProbe<Result>(work: Promise<Result>, probe: () => Promise<unknown>): Promise<Result> {
    while (!await this.#endsWithin(Math.max(this.#leftMs, PROBE_INTERVAL_MS), work)) {
      await this.bound(Promise.race([work, probe()]));
    }
    return await work;
  }

  get #leftMs(): number {
    return this.#sinceMs + this.limitMs - this.clock.monotonicMs();
  }

  async #endsWithin(waitMs: number, work: Promise<unknown>): Promise<boolean> {
    if (waitMs === Infinity) return true;
    const ending = new AbortController();
    const end = () => ending.abort();
    work.then(end, end);
    await sleep(this.clock, Math.max(0, waitMs), ending.signal);
    return ending.signal.aborted;
  }
}
