/** A seeded generator (splitmix32), so that a seed replays exactly. */
export class SeededRandom {
  #state;

  constructor(seed) {
    this.#state = Math.imul(seed + 1, 0x2c1b3c6d) ^ 0x5bd1e995;
  }

  fraction() {
    let z = this.#state = (this.#state + 0x9e3779b9) | 0;
    z = Math.imul(z ^ z >>> 16, 0x21f0aaad);
    z = Math.imul(z ^ z >>> 15, 0x735a2d97);
    return ((z ^ z >>> 15) >>> 0) / 2 ** 32;
  }

  bytes(length) {
    return Uint8Array.from({ length }, () => this.fraction() * 256);
  }

  between(low, high) {
    return low + this.fraction() * (high - low);
  }

  /** From `low` to `high`, both included. */
  integer(low, high) {
    return Math.floor(this.between(low, high + 1));
  }

  chance(probability) {
    return this.fraction() < probability;
  }

  pick(items) {
    return items[this.integer(0, items.length - 1)];
  }
}
