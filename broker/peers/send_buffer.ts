import type { Connection } from "../../host/mod.ts";

const BLOCK_BYTES = 256 * 1024;
const MAX_SPARE_BLOCKS = 16;

/** Shared, so that an idle link holds none. Fresh memory costs a page fault for every 4 KiB, which is more than the cipher. */
const spareBlocks: Uint8Array[] = [];

/** The bytes that wait to go out on a connection. All that gathers while one write runs goes out in the next. */
export class SendBuffer {
  #blocks: Uint8Array[] = [];
  /** Of the last block. */
  #filled = BLOCK_BYTES;
  #nextFlush?: Promise<void>;
  #lastFlush = Promise.resolve();

  constructor(private readonly connection: Connection) {}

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

  /** Resolves once all that was added has left. A failure closes the connection, which its reader then finds. */
  flush(): Promise<void> {
    return this.#nextFlush ??= this.#lastFlush = this.#lastFlush.then(() => this.#write());
  }

  async #write(): Promise<void> {
    const blocks = this.#blocks;
    const parts = blocks.with(-1, blocks.at(-1)!.subarray(0, this.#filled));
    this.#nextFlush = undefined;
    this.#blocks = [];
    this.#filled = BLOCK_BYTES;
    await this.connection.send(parts).catch(() => this.connection.close());
    spareBlocks.push(...blocks.slice(0, MAX_SPARE_BLOCKS - spareBlocks.length));
  }
}
