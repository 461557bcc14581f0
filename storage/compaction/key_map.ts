const FIRST_SLOTS = 1024;
/** A key's start (4) and length (4) in the arena, and its offset (8). */
const SLOT_BYTES = 16;
const FREE = -1;

/**
 * The latest offset of each key, in a few flat arrays. It keeps the keys themselves, since with hashes alone a
 * collision would delete a record.
 */
export class KeyMap {
  #arena = new Uint8Array(16 * FIRST_SLOTS);
  #arenaLength = 0;
  #spans = new Int32Array(2 * FIRST_SLOTS);
  #offsets = new Float64Array(FIRST_SLOTS).fill(FREE);
  #count = 0;

  /** `salt` should be random, so that nobody can choose keys that crowd together. */
  constructor(private readonly salt: number) {}

  /** What the map would take if it had to grow now, the old arrays included. */
  get peakBytes(): number {
    const growsArena = this.#arenaLength > 0.9 * this.#arena.length;
    const growsTable = this.#count > 0.9 * this.#capacity;
    return this.#arena.length * (growsArena ? 3 : 1) + this.#offsets.length * SLOT_BYTES * (growsTable ? 3 : 1);
  }

  get(key: Uint8Array): number | undefined {
    const offset = this.#offsets[this.#slotOf(key)];
    return offset === FREE ? undefined : offset;
  }

  set(key: Uint8Array, offset: number): void {
    if (this.#count >= this.#capacity) this.#grow();
    const slot = this.#slotOf(key);
    if (this.#offsets[slot] === FREE) {
      this.#count++;
      this.#spans[2 * slot] = this.#store(key);
      this.#spans[2 * slot + 1] = key.length;
    }
    this.#offsets[slot] = offset;
  }

  get #capacity(): number {
    return 0.75 * this.#offsets.length;
  }

  /** The key's slot, or the free one where it belongs. */
  #slotOf(key: Uint8Array): number {
    const mask = this.#offsets.length - 1;
    let hash = this.salt;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key[i] ^ hash >>> 15, 0x2c1b3c6d);
    let slot = (hash ^ hash >>> 16) & mask;
    while (this.#offsets[slot] !== FREE && !this.#holds(slot, key)) slot = (slot + 1) & mask;
    return slot;
  }

  #holds(slot: number, key: Uint8Array): boolean {
    if (this.#spans[2 * slot + 1] !== key.length) return false;
    const start = this.#spans[2 * slot];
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
    const [spans, offsets] = [this.#spans, this.#offsets];
    this.#spans = new Int32Array(2 * spans.length);
    this.#offsets = new Float64Array(2 * offsets.length).fill(FREE);
    offsets.forEach((offset, old) => {
      if (offset === FREE) return;
      const [start, length] = [spans[2 * old], spans[2 * old + 1]];
      const slot = this.#slotOf(this.#arena.subarray(start, start + length));
      this.#spans[2 * slot] = start;
      this.#spans[2 * slot + 1] = length;
      this.#offsets[slot] = offset;
    });
  }
}
