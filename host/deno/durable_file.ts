import fs from "node:fs";
import { BLOCK_BYTES, type DiskFile, type DurableFile, errnoOf, type Logger } from "../mod.ts";
import type { Libc } from "./libc.ts";

/** While writes take less than this on average, a short one costs less on the event loop than a trip to the pool would. */
const QUICK_MS = 1;
/** A longer write stands for enough work that it pays to read the next requests meanwhile. */
const MAX_BLOCKING_BYTES = 16 * 1024;
/** A longer write is no slower through the page cache, and so needs no aligned copy. */
const MAX_DIRECT_BYTES = 128 * 1024;
/** The share of the average that the latest write makes up. One stall is enough to leave the event loop for a while. */
const WEIGHT = 1 / 16;

/** Writes past the page cache while the disk is quick, and otherwise writes to the cache and syncs in the thread pool. */
export class DenoDurableFile implements DurableFile {
  #descriptor?: number;
  #aligned?: Uint8Array;
  /** It starts high, so that a disk has to prove that it is quick. */
  #averageMs = 2 * QUICK_MS;

  constructor(
    private readonly path: string,
    private readonly file: DiskFile,
    private readonly libc: Libc | undefined,
    private readonly logger?: Logger,
  ) {
    try {
      const { O_WRONLY, O_DIRECT, O_DSYNC } = fs.constants;
      // Only with FFI can a buffer be aligned, as O_DIRECT demands.
      if (libc) this.#descriptor = fs.openSync(path, O_WRONLY | O_DIRECT | O_DSYNC);
    } catch {
      // The file system has no O_DIRECT.
    }
  }

  async write(bytes: Uint8Array, position: number): Promise<void> {
    const startMs = performance.now();
    const isShort = bytes.length <= MAX_DIRECT_BYTES;
    const descriptor = isShort && this.#averageMs < QUICK_MS ? this.#descriptor : undefined;
    const isBlocking = descriptor !== undefined && bytes.length <= MAX_BLOCKING_BYTES;
    if (descriptor === undefined) await this.#writeThroughCache(bytes, position);
    else {
      const copy = (this.#aligned ??= alignedBuffer(MAX_DIRECT_BYTES)).subarray(0, bytes.length);
      copy.set(bytes);
      const count = isBlocking
        ? writeNow(descriptor, copy, position)
        : await this.libc!.writeInPool(descriptor, copy, position);
      if (count < copy.length) {
        // The pool gives no reason for a failure. This does, and its success can be believed, since it writes all anew.
        this.#closeDescriptor();
        if (!isBlocking) {
          this.logger?.warn(
            `A direct write to ${this.path} failed after ${count} of ${copy.length} bytes, and is repeated through the page ` +
              "cache; look for disk errors in the kernel's log",
          );
        }
        await this.#writeThroughCache(copy, position);
      }
    }
    // The pool is slower for the same disk, and a busy event loop hears late that it has finished.
    const tookMs = (performance.now() - startMs) / (isBlocking ? 1 : 4);
    if (isShort) this.#averageMs += WEIGHT * (tookMs - this.#averageMs);
  }

  [Symbol.dispose](): void {
    this.#closeDescriptor();
    this.file[Symbol.dispose]();
  }

  #writeThroughCache(bytes: Uint8Array, position: number): Promise<void> {
    this.file.write(bytes, position);
    return this.file.sync();
  }

  #closeDescriptor(): void {
    if (this.#descriptor !== undefined) fs.closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

function writeNow(descriptor: number, bytes: Uint8Array, position: number): number {
  try {
    return fs.writeSync(descriptor, bytes, 0, bytes.length, position);
  } catch (error) {
    // That is a file system which takes the flag, but not blocks of our size.
    if (errnoOf(error) === "EINVAL") return 0;
    throw error;
  }
}

function alignedBuffer(length: number): Uint8Array {
  const buffer = new Uint8Array(length + BLOCK_BYTES);
  const start = Number(-Deno.UnsafePointer.value(Deno.UnsafePointer.of(buffer)) & BigInt(BLOCK_BYTES - 1));
  return buffer.subarray(start, start + length);
}
