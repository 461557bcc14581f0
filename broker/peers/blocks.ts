const BLOCK_BYTES = 256 * 1024;
const MAX_SPARE_BLOCKS = 16;

/** Shared, so that an idle link holds none. Fresh memory costs a page fault for every 4 KiB, which is more than the cipher. */
const spareBlocks: Uint8Array[] = [];

/** Bytes in pooled memory, which goes back to the pool once every holder has released it. */
export class Blocks {
  #blocks: Uint8Array[] = [];
  /** Of the last block. */
  #filled = BLOCK_BYTES;
  #holders = 0;

  get parts(): Uint8Array[] {
    return this.#blocks.with(-1, this.#blocks.at(-1)!.subarray(0, this.#filled));
  }

  get isEmpty(): boolean {
    return this.#blocks.length === 0;
  }

  /** Takes a copy. */
  add(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length;) {
      if (this.#filled === BLOCK_BYTES) {
        this.#blocks.push(spareBlocks.pop() ?? new Uint8Array(BLOCK_BYTES));
        this.#filled = 0;
      }
      const count = Math.min(bytes.length - at, BLOCK_BYTES - this.#filled);
      this.#blocks.at(-1)!.set(count === bytes.length ? bytes : bytes.subarray(at, at + count), this.#filled);
      this.#filled += count;
      at += count;
    }
  }

  hold(): void {
    this.#holders++;
  }

  /** The last release leaves it empty. */
  release(): void {
    if (--this.#holders > 0) return;
    spareBlocks.push(...this.#blocks.slice(0, MAX_SPARE_BLOCKS - spareBlocks.length));
    this.#blocks = [];
    this.#filled = BLOCK_BYTES;
  }
}
