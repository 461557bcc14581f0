import { sleep } from "../../../host/async.ts";
import type { Clock } from "../../../host/mod.ts";

const SLICE_MS = 20;
const PACERS = new WeakMap<Clock, LoadPacer>();

/**
 * Gives clients a turn while shards load, since reads from the page cache never wait. All shards of a node pause together:
 * while one of them is always ready to run, the runtime does not look at its sockets for seconds.
 */
export class LoadPacer {
  #sliceStartMs = 0;
  #pause: Promise<void> | undefined;

  private constructor(private readonly clock: Clock) {}

  static of(clock: Clock): LoadPacer {
    return PACERS.getOrInsertComputed(clock, () => new LoadPacer(clock));
  }

  beginSlice(): void {
    this.#sliceStartMs = this.clock.monotonicMs();
  }

  /** Await this between steps. `signal` cuts the pause short. */
  giveWay(signal: AbortSignal): Promise<void> | undefined {
    if (this.clock.monotonicMs() - this.#sliceStartMs >= SLICE_MS) this.#pause ??= this.#rest(signal);
    return this.#pause;
  }

  async #rest(signal: AbortSignal): Promise<void> {
    await this.clock.nextTurn(); // By then the other shards have stopped too.
    await sleep(this.clock, 0, signal);
    this.#pause = undefined;
    this.beginSlice();
  }
}
