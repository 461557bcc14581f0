import fs from "node:fs";
import { BLOCK_BYTES, type DiskFile, type DurableFile, errnoOf } from "../mod.ts";
import { canCallLibc } from "./libc.ts";

/** While writes take less than this on average, they cost less on the event loop than a trip to the thread pool would. */
const QUICK_MS = 1;
/** A longer write is quicker through the page cache, and the next requests can be read meanwhile. */
const MAX_DIRECT_BYTES = 128 * 1024;
/** The share of the average that the latest write makes up. One stall is enough to leave the event loop for a while. */
const WEIGHT = 1 / 16;

/** Writes past the page cache and on the event loop while the disk is quick, and otherwise syncs in the thread pool. */
export class DenoDurableFile implements DurableFile {
  #descriptor?: number;
  #aligned?: Uint8Array;
  /** It starts high, so that a disk has to prove that it is quick. */
  #averageMs = 2 * QUICK_MS;

  constructor(path: string, private readonly file: DiskFile) {
    try {
      const { O_WRONLY, O_DIRECT, O_DSYNC } = fs.constants;
      // Only with FFI can a buffer be aligned, as O_DIRECT demands.
      if (canCallLibc()) this.#descriptor = fs.openSync(path, O_WRONLY | O_DIRECT | O_DSYNC);
    } catch {
      // The file system has no O_DIRECT.
    }
  }

  async write(bytes: Uint8Array, position: number): Promise<void> {
    const startMs = performance.now();
    const isShort = bytes.length <= MAX_DIRECT_BYTES;
    const isDirect = isShort && this.#averageMs < QUICK_MS && this.#writeDirectly(bytes, position);
    if (!isDirect) {
      this.file.write(bytes, position);
      await this.file.sync();
    }
    // The pool is slower for the same disk, and a busy event loop hears late that it has finished.
    const tookMs = (performance.now() - startMs) / (isDirect ? 1 : 4);
    if (isShort) this.#averageMs += WEIGHT * (tookMs - this.#averageMs);
  }

  [Symbol.dispose](): void {
    this.#closeDescriptor();
    this.file[Symbol.dispose]();
  }

  #writeDirectly(bytes: Uint8Array, position: number): boolean {
    if (this.#descriptor === undefined) return false;
    this.#aligned ??= alignedBuffer(MAX_DIRECT_BYTES);
    this.#aligned.set(bytes);
    try {
      if (fs.writeSync(this.#descriptor, this.#aligned, 0, bytes.length, position) === bytes.length) return true;
    } catch (error) {
      // That is a file system which takes the flag, but not blocks of our size.
      if (errnoOf(error) !== "EINVAL") throw error;
    }
    this.#closeDescriptor();
    return false;
  }

  #closeDescriptor(): void {
    if (this.#descriptor !== undefined) fs.closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

function alignedBuffer(length: number): Uint8Array {
  const buffer = new Uint8Array(length + BLOCK_BYTES);
  const start = Number(-Deno.UnsafePointer.value(Deno.UnsafePointer.of(buffer)) & BigInt(BLOCK_BYTES - 1));
  return buffer.subarray(start, start + length);
}
