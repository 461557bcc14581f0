export type ForkableMap<Key, Value extends object> = Map<Key, Value> | OverlayMap<Key, Value>;

/** A map that starts as another, without the cost of a copy. It is valid only while that one stays as it is. */
export class OverlayMap<Key, Value extends object> implements ReadonlyMap<Key, Value> {
  /** Undefined where a key has been deleted. */
  readonly #changes = new Map<Key, Value | undefined>();
  #size: number;

  constructor(private readonly base: ReadonlyMap<Key, Value>) {
    this.#size = base.size;
  }

  get size(): number {
    return this.#size;
  }

  get(key: Key): Value | undefined {
    return this.#changes.has(key) ? this.#changes.get(key) : this.base.get(key);
  }

  has(key: Key): boolean {
    return this.get(key) !== undefined;
  }

  set(key: Key, value: Value): void {
    if (!this.has(key)) this.#size++;
    this.#changes.set(key, value);
  }

  delete(key: Key): void {
    if (this.has(key)) this.#size--;
    this.#changes.set(key, undefined);
  }

  *entries(): MapIterator<[Key, Value]> {
    for (const key of this.base.keys()) {
      const value = this.get(key);
      if (value) yield [key, value];
    }
    for (const [key, value] of this.#changes) if (value && !this.base.has(key)) yield [key, value];
  }

  *keys(): MapIterator<Key> {
    for (const [key] of this) yield key;
  }

  *values(): MapIterator<Value> {
    for (const [, value] of this) yield value;
  }

  forEach(visit: (value: Value, key: Key, map: ReadonlyMap<Key, Value>) => void): void {
    for (const [key, value] of this) visit(value, key, this);
  }

  [Symbol.iterator](): MapIterator<[Key, Value]> {
    return this.entries();
  }
}
