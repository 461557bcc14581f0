import { free } from "../../protocol/writer.ts";

const FIRST_SLOTS = 1024;
/** A key's start (4) and length (4) in the arena, and its offset (8). They lie together, to cost one cache miss. */
const SLOT_BYTES = 16;
const FREE = -1;

/**
 * The latest offset of each key, in a few flat arrays. It keeps the keys themselves, since with hashes alone a
 * collision would delete a record.
 */
export class KeyMap implements Disposable {
  #arena = new Uint8Array(16 * FIRST_SLOTS);
  #arenaLength = 0;
  #slots = FIRST_SLOTS;
  /** Two views of the slots. */
  #offsets = new Float64Array(2 * FIRST_SLOTS).fill(FREE);
  #spans = new Int32Array(this.#offsets.buffer);
  #count = 0;

  /** `salt` should be random, so that nobody can choose keys that crowd together. */
  constructor(private readonly salt: number) {}

  /** What the map would take if it had to grow now, the old arrays included. */
  get peakBytes(): number {
    const growsArena = this.#arenaLength > 0.9 * this.#arena.length;
    const growsTable = this.#count > 0.9 * this.#capacity;
    return this.#arena.length * (growsArena ? 3 : 1) + this.#slots * SLOT_BYTES * (growsTable ? 3 : 1);
  }

  get(key: Uint8Array): number | undefined {
    const offset = this.#offsets[2 * this.#slotOf(key) + 1];
    return offset === FREE ? undefined : offset;
  }

  set(key: Uint8Array, offset: number): void {
    if (this.#count >= this.#capacity) this.#grow();
    const slot = this.#slotOf(key);
    if (this.#offsets[2 * slot + 1] === FREE) {
      this.#count++;
      this.#spans[4 * slot] = this.#store(key);
      this.#spans[4 * slot + 1] = key.length;
    }
    this.#offsets[2 * slot + 1] = offset;
  }

  /** An idle process collects no garbage. */
  [Symbol.dispose](): void {
    free(this.#arena);
    free(new Uint8Array(this.#offsets.buffer));
  }

  get #capacity(): number {
    return 0.75 * this.#slots;
  }

  /** The key's slot, or the free one where it belongs. */
  #slotOf(key: Uint8Array): number {
    const mask = this.#slots - 1;
    let hash = this.salt;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key[i] ^ hash >>> 15, 0x2c1b3c6d);
    let slot = (hash ^ hash >>> 16) & mask;
    while (this.#offsets[2 * slot + 1] !== FREE && !this.#holds(slot, key)) slot = (slot + 1) & mask;
    return slot;
  }

  #holds(slot: number, key: Uint8Array): boolean {
    if (this.#spans[4 * slot + 1] !== key.length) return false;
    const start = this.#spans[4 * slot];
    for (let i = key.length - 1; i >= 0; i--) if (this.#arena[start + i] !== key[i]) return false;
    return true;
  }

  #store(key: Uint8Array): number {
    const start = this.#arenaLength;
    this.#arenaLength += key.length;
    if (this.#arenaLength > this.#arena.length) {
      this.#arena = new Uint8Array(this.#arena.buffer.transfer(Math.max(2 * this.#arena.length, this.#arenaLength)));
    }
    this.#arena.set(key, start);
    return start;
  }

  #grow(): void {
    const [spans, offsets, oldSlots] = [this.#spans, this.#offsets, this.#slots];
    this.#slots *= 2;
    this.#offsets = new Float64Array(2 * this.#slots).fill(FREE);
    this.#spans = new Int32Array(this.#offsets.buffer);
    for (let old = 0; old < oldSlots; old++) {
      if (offsets[2 * old + 1] === FREE) continue;
      const [start, length] = [spans[4 * old], spans[4 * old + 1]];
      const slot = this.#slotOf(this.#arena.subarray(start, start + length));
      this.#spans[4 * slot] = start;
      this.#spans[4 * slot + 1] = length;
      this.#offsets[2 * slot + 1] = offsets[2 * old + 1];
    }
    free(new Uint8Array(offsets.buffer));
  }
}
