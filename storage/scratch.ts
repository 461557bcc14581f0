import type { MemoryShare } from "../host/memory_share.ts";
import { free } from "../protocol/writer.ts";
import { USUAL_BATCH_BYTES } from "./batch_cursor.ts";

/** A disk that has to seek gains from a few reads at once. */
const MAX_BUFFERS = 4;
/** Of the share. There is one buffer however small or full that is. */
const MAX_FRACTION = 1 / 4;
const BUFFER_BYTES = USUAL_BATCH_BYTES;

/** Buffers for batches that are read only to be checked. Fresh ones would cost more than the checking, and have no bound. */
export class Scratch implements Disposable {
  readonly #spare: Uint8Array[] = [];
  readonly #waiting: ((buffer: Uint8Array) => void)[] = [];
  #count = 0;

  constructor(private readonly share: MemoryShare) {}

  async lend<Result>(use: (buffer: Uint8Array) => Promise<Result>): Promise<Result> {
    const buffer = this.#spare.pop() ?? await this.#another();
    try {
      return await use(buffer);
    } finally {
      const next = this.#waiting.shift();
      if (next) next(buffer);
      else this.#spare.push(buffer);
    }
  }

  /** Gives back the buffers that nobody is using. */
  shrink(): void {
    this.#count -= this.#spare.length;
    this.share.release(this.#spare.length * BUFFER_BYTES);
    this.#spare.splice(0).forEach(free);
  }

  [Symbol.dispose](): void {
    this.share.release(this.#count * BUFFER_BYTES);
    this.#count = this.#spare.length = 0;
  }

  #another(): Uint8Array | Promise<Uint8Array> {
    const { share } = this;
    const maxCount = Math.min(MAX_BUFFERS, Math.floor(MAX_FRACTION * share.limitBytes / BUFFER_BYTES));
    const hasRoom = this.#count < maxCount && share.fits(BUFFER_BYTES);
    if (this.#count > 0 && !hasRoom) return new Promise((resolve) => this.#waiting.push(resolve));
    this.#count++;
    share.take(BUFFER_BYTES);
    return new Uint8Array(BUFFER_BYTES);
  }
}
