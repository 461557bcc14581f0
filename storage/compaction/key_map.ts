import { free } from "../../protocol/writer.ts";

const FIRST_SLOTS = 1024;
const OFFSET_BYTES = 8;
/** A length below this takes one byte. For others, this byte is followed by four more. */
const LONG_KEY = 0xff;

/**
 * The latest offset of each key, in two flat arrays. It keeps the keys themselves, since with hashes alone a collision
 * would delete a record. The arena has an offset, a length and a key for each entry. A slot has the position of an entry's
 * length, which is never 0.
 */
export class KeyMap implements Disposable {
  #arena: Uint8Array<ArrayBuffer>;
  #view: DataView;
  #arenaLength = 0;
  #slots = new Uint32Array(FIRST_SLOTS);
  #count = 0;

  /**
   * `salt` should be random, so that nobody can choose keys that crowd together. `arenaBytes` are reserved at once, which
   * spares copying, and take memory only as they are filled.
   */
  constructor(private readonly salt: number, arenaBytes: number) {
    this.#arena = new Uint8Array(arenaBytes);
    this.#view = new DataView(this.#arena.buffer);
  }

  /** What the map would take if its table had to grow now. */
  get peakBytes(): number {
    return this.#arenaLength + this.#slots.byteLength * (this.#count > 0.9 * this.#capacity ? 2 : 1);
  }

  get(key: Uint8Array): number | undefined {
    const entry = this.#slots[this.#slotOf(key)];
    return entry === 0 ? undefined : this.#view.getFloat64(entry - OFFSET_BYTES, true);
  }

  set(key: Uint8Array, offset: number): void {
    if (this.#count >= this.#capacity) this.#grow();
    const slot = this.#slotOf(key);
    const entry = this.#slots[slot] ||= this.#store(key);
    this.#view.setFloat64(entry - OFFSET_BYTES, offset, true);
  }

  /** An idle process collects no garbage. */
  [Symbol.dispose](): void {
    free(this.#arena);
    free(new Uint8Array(this.#slots.buffer));
  }

  get #capacity(): number {
    return 0.75 * this.#slots.length;
  }

  /** The key's slot, or the free one where it belongs. */
  #slotOf(key: Uint8Array): number {
    const slots = this.#slots;
    const mask = slots.length - 1;
    let slot = this.#hash(key, 0, key.length) & mask;
    while (slots[slot] !== 0 && !this.#holds(slots[slot], key)) slot = (slot + 1) & mask;
    return slot;
  }

  #hash(bytes: Uint8Array, start: number, end: number): number {
    let hash = this.salt;
    for (let i = start; i < end; i++) hash = Math.imul(hash ^ bytes[i] ^ hash >>> 15, 0x2c1b3c6d);
    return hash ^ hash >>> 16;
  }

  #lengthAt(entry: number): number {
    return this.#arena[entry] < LONG_KEY ? this.#arena[entry] : this.#view.getUint32(entry + 1);
  }

  #holds(entry: number, key: Uint8Array): boolean {
    if (this.#lengthAt(entry) !== key.length) return false;
    const start = keyStart(entry, key.length);
    for (let i = key.length - 1; i >= 0; i--) if (this.#arena[start + i] !== key[i]) return false;
    return true;
  }

  #store(key: Uint8Array): number {
    const entry = this.#arenaLength + OFFSET_BYTES;
    const start = keyStart(entry, key.length);
    this.#arenaLength = start + key.length;
    if (this.#arenaLength > this.#arena.length) {
      this.#arena = new Uint8Array(this.#arena.buffer.transfer(Math.max(2 * this.#arena.length, this.#arenaLength)));
      this.#view = new DataView(this.#arena.buffer);
    }
    this.#arena[entry] = Math.min(key.length, LONG_KEY);
    if (key.length >= LONG_KEY) this.#view.setUint32(entry + 1, key.length);
    this.#arena.set(key, start);
    this.#count++;
    return entry;
  }

  /** Rebuilds the table from the arena, so the old one can go first. */
  #grow(): void {
    const mask = 2 * this.#slots.length - 1;
    free(new Uint8Array(this.#slots.buffer));
    const slots = this.#slots = new Uint32Array(mask + 1);
    for (let entry = OFFSET_BYTES; entry < this.#arenaLength;) {
      const length = this.#lengthAt(entry);
      const start = keyStart(entry, length);
      let slot = this.#hash(this.#arena, start, start + length) & mask;
      while (slots[slot] !== 0) slot = (slot + 1) & mask;
      slots[slot] = entry;
      entry = start + length + OFFSET_BYTES;
    }
  }
}

function keyStart(entry: number, keyLength: number): number {
  return entry + (keyLength < LONG_KEY ? 1 : 5);
}
