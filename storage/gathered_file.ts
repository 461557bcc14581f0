/**
 * A system call for each small batch costs more than all else that is done with it. So batches that the journal holds
 * wait in memory for a moment, and go to their segment together. Readers see them all the same.
 */
import { Alarm } from "../host/async.ts";
import type { MemoryShare } from "../host/memory_share.ts";
import type { DiskFile, FileSlice } from "../host/mod.ts";
import { isShortage, type StorageContext } from "./context.ts";

/** A write goes to the smallest buffer that takes four of its kind. Small ones let many partitions have one. */
const BUFFER_SIZES = [4 * 1024, 16 * 1024, 128 * 1024];
/** Of the background share, spare buffers included. */
const MAX_BUFFERED_FRACTION = 1 / 2;
/** Each reader gets a copy of its own, and a slow one holds it for long. */
const MAX_COPIED_FRACTION = 1 / 8;
const FLUSH_DELAY_MS = 20;
/**
 * Beyond this many files, each write must open its file anew, and a short wait gathers little for any of them. So they
 * wait longer, and make do with buffers that take two writes.
 */
const MANY_FILES = 128;
const MANY_FILES_DELAY_MS = 1000;
/** Further files are written at once. Thousands of partitions need the memory for themselves. */
const MAX_FILES = 512;
/** How long buffers are kept after their last use, and a flush that found the disk full waits. */
const IDLE_MS = 1000;

/** The buffers that the files of one directory share. */
export class WriteBuffers implements Disposable {
  readonly #borrowers = new Set<GatheredFile>();
  #borrowedBytes = 0;
  #spareBytes = 0;
  #copiedBytes = 0;
  #lastFlushMs = -Infinity;
  /** By size. */
  readonly #spare = new Map<number, Uint8Array[]>();
  readonly #alarm: Alarm;
  readonly #share: MemoryShare;
  #isClosed = false;

  /** `roomBytes` is the disk space that is sure to be there for what waits, even if another program fills the disk. */
  constructor(readonly storage: StorageContext, private readonly roomBytes: () => number) {
    this.#share = storage.memory.background;
    this.#alarm = new Alarm(storage.host.clock, () => this.#flushAll());
  }

  borrow(file: GatheredFile, writeBytes: number): Uint8Array | undefined {
    const writes = this.#borrowers.size > MANY_FILES ? 2 : 4;
    const size = BUFFER_SIZES.find((size) => size >= writes * writeBytes) ?? Infinity;
    if (this.#borrowedBytes + size > this.roomBytes() || size === Infinity) return undefined;
    if (this.#borrowers.size >= MAX_FILES) return undefined;
    const buffer = this.#takeSpare(size) ?? this.#allocate(size);
    if (!buffer) return undefined;
    this.#borrowers.add(file);
    this.#borrowedBytes += size;
    this.#alarm.ringWithin(FLUSH_DELAY_MS);
    return buffer;
  }

  giveBack(file: GatheredFile, buffer: Uint8Array): void {
    this.#borrowers.delete(file);
    this.#borrowedBytes -= buffer.length;
    this.#spare.getOrInsert(buffer.length, []).push(buffer);
    this.#spareBytes += buffer.length;
    if (this.#isClosed) this.#dropSpare();
  }

  /** A slice that outlasts the buffer, unless readers hold too many already. */
  copy(bytes: Uint8Array): FileSlice | undefined {
    const { length } = bytes;
    const share = this.#share;
    if (this.#copiedBytes + length > MAX_COPIED_FRACTION * share.limitBytes || !share.fits(length)) return undefined;
    this.#copiedBytes += length;
    share.take(length);
    return new MemorySlice(bytes.slice(), () => {
      this.#copiedBytes -= length;
      share.release(length);
    });
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
    this.#isClosed = true;
    this.#dropSpare();
  }

  #takeSpare(size: number): Uint8Array | undefined {
    const buffer = this.#spare.get(size)?.pop();
    if (buffer) this.#spareBytes -= size;
    return buffer;
  }

  /** Spare buffers of other sizes make way if need be. */
  #allocate(size: number): Uint8Array | undefined {
    const share = this.#share;
    const fits = () =>
      this.#borrowedBytes + this.#spareBytes + size <= MAX_BUFFERED_FRACTION * share.limitBytes && share.fits(size);
    if (!fits()) this.#dropSpare();
    if (!fits()) return undefined;
    share.take(size);
    return new Uint8Array(size);
  }

  #dropSpare(): void {
    if (this.#spareBytes === 0) return;
    this.#share.release(this.#spareBytes);
    this.#spareBytes = 0;
    this.#spare.clear();
  }

  #flushAll(): void {
    if (this.#borrowers.size === 0) return this.#dropSpare();
    const nowMs = this.storage.host.clock.monotonicMs();
    const leftMs = this.#lastFlushMs + MANY_FILES_DELAY_MS - nowMs;
    if (this.#borrowers.size > MANY_FILES && leftMs > 0) return this.#alarm.ringWithin(leftMs);
    this.#lastFlushMs = nowMs;
    for (const file of [...this.#borrowers]) {
      try {
        file.flush();
      } catch (error) {
        this.storage.reportFault(error);
      }
    }
    this.#alarm.ringWithin(IDLE_MS);
  }
}

/** A file of which one run of bytes may still be in memory. */
export class GatheredFile implements DiskFile {
  #waiting?: { readonly pool: WriteBuffers; readonly buffer: Uint8Array; readonly position: number; length: number };

  constructor(private readonly file: DiskFile) {}

  get size(): number {
    const waiting = this.#waiting;
    return waiting ? Math.max(this.file.size, waiting.position + waiting.length) : this.file.size;
  }

  get cacheMisses(): number {
    return this.file.cacheMisses;
  }

  isCached(position: number, length: number): boolean {
    const storedLength = length - (this.#waitingIn(position, length)?.length ?? 0);
    return storedLength === 0 || this.file.isCached(position, storedLength);
  }

  /** As `write`, but the bytes may not outlive the process until the next `flush`. */
  gather(bytes: Uint8Array, position: number, pool: WriteBuffers): void {
    let waiting = this.#waiting;
    if (
      !waiting || position !== waiting.position + waiting.length ||
      waiting.length + bytes.length > waiting.buffer.length
    ) {
      this.flush();
      const buffer = pool.borrow(this, bytes.length);
      if (!buffer) return this.file.write(bytes, position);
      waiting = this.#waiting = { pool, buffer, position, length: 0 };
    }
    waiting.buffer.set(bytes, waiting.length);
    waiting.length += bytes.length;
  }

  /** If this throws, the bytes go on waiting. */
  flush(): void {
    if (!this.#waiting) return;
    const { pool, buffer, position, length } = this.#waiting;
    try {
      this.file.write(buffer.subarray(0, length), position);
    } catch (error) {
      if (!isShortage(error)) throw error;
      pool.storage.reportFault(error); // That releases the directory's reserve.
      this.file.write(buffer.subarray(0, length), position);
    }
    this.#drop();
  }

  write(bytes: Uint8Array, position: number): void {
    this.flush();
    this.file.write(bytes, position);
  }

  read(into: Uint8Array, position: number): Promise<number> {
    const waiting = this.#waitingIn(position, into.length);
    if (!waiting) return this.file.read(into, position);
    // The buffer is read first, since it may have gone to another file by the time that this one has been read.
    const storedLength = Math.max(0, this.#waiting!.position - position);
    into.set(waiting, storedLength);
    if (storedLength === 0) return Promise.resolve(waiting.length);
    return this.file.read(into.subarray(0, storedLength), position).then((count) =>
      count < storedLength ? count : count + waiting.length
    );
  }

  slice(position: number, length: number): FileSlice {
    const waiting = this.#waitingIn(position, length);
    const copy = waiting?.length === length && this.#waiting!.pool.copy(waiting);
    if (copy) return copy;
    if (waiting) this.flush();
    return this.file.slice(position, length);
  }

  /** Even if this throws, what was waiting beyond `size` never reaches the file. */
  truncate(size: number): void {
    const waiting = this.#waiting;
    if (waiting) {
      waiting.length = Math.min(waiting.length, size - waiting.position);
      if (waiting.length <= 0) this.#drop();
      if (size === this.size) return;
    }
    this.flush();
    this.file.truncate(size);
  }

  sync(): Promise<void> {
    return Promise.try(() => {
      this.flush();
      return this.file.sync();
    });
  }

  /** What is still waiting is left to the journal. */
  [Symbol.dispose](): void {
    this.#drop();
    this.file[Symbol.dispose]();
  }

  /** The part of a range that is in memory, which is always its end. */
  #waitingIn(position: number, length: number): Uint8Array | undefined {
    if (!this.#waiting || position + length <= this.#waiting.position) return undefined;
    const start = position - this.#waiting.position;
    return this.#waiting.buffer.subarray(Math.max(0, start), Math.min(this.#waiting.length, start + length));
  }

  #drop(): void {
    this.#waiting?.pool.giveBack(this, this.#waiting.buffer);
    this.#waiting = undefined;
  }
}

class MemorySlice implements FileSlice {
  constructor(private readonly bytes: Uint8Array, private release?: () => void) {}

  get length(): number {
    return this.bytes.length;
  }

  read(into: Uint8Array, skip: number): Promise<void> {
    into.set(this.bytes.subarray(skip, skip + into.length));
    return Promise.resolve();
  }

  [Symbol.dispose](): void {
    this.release?.();
    this.release = undefined;
  }
}
