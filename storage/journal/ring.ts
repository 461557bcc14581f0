/** Which part of the journal's file is in use. Rounds lie one after another, and one that does not fit goes to the start. */
export class Ring {
  /** Where the oldest round that is still needed begins. The tail meets it only while there is none. */
  #head = 0;
  #tail = 0;

  #capacity: number;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get capacity(): number {
    return this.#capacity;
  }

  /** Where the last round ends. */
  get tail(): number {
    return this.#tail;
  }

  get usedBytes(): number {
    return this.#tail >= this.#head ? this.#tail - this.#head : this.#capacity - this.#head + this.#tail;
  }

  /** Once this holds, it does until the next `take`. */
  fits(size: number): boolean {
    return this.#positionFor(size) !== undefined;
  }

  /** Returns where a round of that size goes, or undefined if there is no room. */
  take(size: number): number | undefined {
    const position = this.#positionFor(size);
    if (position !== undefined) this.#tail = position + size;
    return position;
  }

  /** Frees every round up to the one that ends at `position`. */
  freeTo(position: number): void {
    this.#head = position;
  }

  growTo(capacity: number): void {
    this.#capacity = capacity;
  }

  #positionFor(size: number): number | undefined {
    if (this.#tail < this.#head) return this.#tail + size < this.#head ? this.#tail : undefined;
    if (this.#tail + size <= this.#capacity) return this.#tail;
    return size < this.#head ? 0 : undefined;
  }
}
