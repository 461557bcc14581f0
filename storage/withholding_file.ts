/**
 * The kernel may put a write on the disk at any moment, and an append cannot wait. So where a few bytes must not get there
 * before something else has, the file holds ones in their place for a while. Readers see the true bytes all the same.
 */
import type { DiskFile, FileSlice } from "../host/mod.ts";

const BLANK_BYTE = 0xff;

interface Withheld {
  readonly position: number;
  readonly bytes: Uint8Array;
  /** Whether the file holds the blanks. Often the bytes are released before anybody writes them. */
  isBlanked: boolean;
}

export class WithholdingFile implements DiskFile {
  /** Replaced, never changed, since a read goes by what was withheld when it began. */
  #withheld: readonly Withheld[] = [];

  constructor(private readonly file: DiskFile) {}

  get size(): number {
    return this.file.size;
  }

  get cacheMisses(): number {
    return this.file.cacheMisses;
  }

  /** Call before the write that includes these bytes. Keeps a copy of them. */
  withhold(bytes: Uint8Array, position: number): void {
    this.#withheld = [...this.#withheld, { position, bytes: bytes.slice(), isBlanked: false }];
  }

  /** Lets the bytes that were withheld in this range reach the disk. If this throws, it can be repeated. */
  release(position: number, length: number): void {
    for (const withheld of this.#within(position, length)) {
      if (withheld.isBlanked) this.file.write(withheld.bytes, withheld.position);
      this.#withheld = this.#withheld.filter((other) => other !== withheld);
    }
  }

  /** For a write that has failed: drops what was withheld from `position` on. */
  forgetFrom(position: number): void {
    this.#withheld = this.#withheld.filter((withheld) => withheld.position < position);
  }

  isCached(position: number, length: number): boolean {
    return this.file.isCached(position, length);
  }

  write(bytes: Uint8Array, position: number): void {
    if (this.#withheld.length === 0) return this.file.write(bytes, position);
    // The caller's bytes are blanked and put back, which spares a copy of a large batch.
    const within = this.#within(position, bytes.length);
    for (const withheld of within) {
      withheld.isBlanked = true;
      const start = withheld.position - position;
      bytes.fill(BLANK_BYTE, start, start + withheld.bytes.length);
    }
    try {
      this.file.write(bytes, position);
    } finally {
      fillIn(within, bytes, position);
    }
  }

  read(into: Uint8Array, position: number): Promise<number> {
    const withheld = this.#withheld;
    const reading = this.file.read(into, position);
    return withheld.length === 0 ? reading : reading.finally(() => fillIn(withheld, into, position));
  }

  slice(position: number, length: number): FileSlice {
    const slice = this.file.slice(position, length);
    const within = this.#within(position, length);
    if (within.length === 0) return slice;
    return {
      length,
      read: (into, skip) => slice.read(into, skip).then(() => fillIn(within, into, position + skip)),
      [Symbol.dispose]: () => slice[Symbol.dispose](),
    };
  }

  truncate(size: number): void {
    this.file.truncate(size);
  }

  sync(): Promise<void> {
    return this.file.sync();
  }

  [Symbol.dispose](): void {
    this.file[Symbol.dispose]();
  }

  #within(start: number, length: number): Withheld[] {
    return this.#withheld.filter(({ position, bytes }) => position < start + length && position + bytes.length > start);
  }
}

/** `into` holds the file's bytes from `start` on. */
function fillIn(withheld: readonly Withheld[], into: Uint8Array, start: number): void {
  for (const { position, bytes } of withheld) {
    const part = bytes.subarray(Math.max(0, start - position), Math.max(0, start + into.length - position));
    if (part.length > 0) into.set(part, Math.max(0, position - start));
  }
}
