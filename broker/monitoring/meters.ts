import type { Clock } from "../../host/mod.ts";
import { Traffic } from "./traffic.ts";

/** What a node has counted since it started. Whatever can be read off its state at a scrape is not kept here. */
export class Meters {
  readonly traffic = new Traffic();
  readonly #startMs: number;

  constructor(private readonly clock: Clock) {
    this.#startMs = clock.monotonicMs();
  }

  get uptimeMs(): number {
    return Math.round(this.clock.monotonicMs() - this.#startMs);
  }
}
