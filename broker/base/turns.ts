import { sleep } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";

/** A pause takes a millisecond or two, so one after every step would slow the loop by much. */
const WORK_MS = 4;

/**
 * Lets local clients in between the steps of a long loop, since reads from the page cache never do. `nextTurn` is not
 * enough for that: in a chain of those, Deno seldom looks at its sockets.
 */
export class Turns {
  #sinceMs: number;

  constructor(private readonly clock: Clock) {
    this.#sinceMs = clock.monotonicMs();
  }

  async giveWay(): Promise<void> {
    if (this.clock.monotonicMs() - this.#sinceMs < WORK_MS) return await this.clock.nextTurn();
    await sleep(this.clock, 0);
    this.#sinceMs = this.clock.monotonicMs();
  }
}
