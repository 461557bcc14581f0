import type { Clock } from "../../host/mod.ts";

/** The remote's time, carried forward by the monotonic clock, since the site's own wall clock may be anything. */
export class RemoteClock {
  #originMs?: number;

  constructor(private readonly clock: Clock) {}

  get monotonicMs(): number {
    return this.clock.monotonicMs();
  }

  /** Undefined until the remote has told it. It is a little behind, by the time that the answer took. */
  get nowMs(): number | undefined {
    return this.#originMs === undefined ? undefined : Math.floor(this.#originMs + this.monotonicMs);
  }

  /** How far this node's wall clock is ahead of the remote's. */
  get skewMs(): number | undefined {
    const { nowMs } = this;
    return nowMs === undefined ? undefined : this.clock.wallMs() - nowMs;
  }

  set(remoteMs: number, monotonicMs = this.monotonicMs): void {
    this.#originMs = remoteMs - monotonicMs;
  }
}
