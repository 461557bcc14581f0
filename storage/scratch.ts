/** A disk that has to seek gains from a few reads at once. */
const MAX_BUFFERS = 4;
/** Holds the largest batch that the defaults allow. Only the part that is used becomes resident. */
const BUFFER_BYTES = 1024 * 1024 + 4096;

/** Buffers for batches that are read only to be checked. Fresh ones would cost more than the checking, and have no bound. */
export class Scratch {
  readonly #spare: Uint8Array[] = [];
  readonly #waiting: ((buffer: Uint8Array) => void)[] = [];
  #count = 0;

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

  #another(): Uint8Array | Promise<Uint8Array> {
    if (this.#count === MAX_BUFFERS) return new Promise((resolve) => this.#waiting.push(resolve));
    this.#count++;
    return new Uint8Array(BUFFER_BYTES);
  }
}
