const EMPTY: ReadonlyMap<never, never> = new Map<never, never>();

/** A `Map` that holds no table while it is empty. An empty `Map` takes 200 bytes, and most groups have no members. */
export class LazyMap<Key, Value> implements ReadonlyMap<Key, Value> {
  #map: Map<Key, Value> | undefined;

  get size(): number {
    return this.#map?.size ?? 0;
  }

  get(key: Key): Value | undefined {
    return this.#map?.get(key);
  }

  has(key: Key): boolean {
    return this.#map?.has(key) ?? false;
  }

  set(key: Key, value: Value): void {
    (this.#map ??= new Map()).set(key, value);
  }

  delete(key: Key): boolean {
    const wasThere = this.#map?.delete(key) ?? false;
    if (this.#map?.size === 0) this.#map = undefined;
    return wasThere;
  }

  clear(): void {
    this.#map = undefined;
  }

  keys(): MapIterator<Key> {
    return (this.#map ?? EMPTY).keys();
  }

  values(): MapIterator<Value> {
    return (this.#map ?? EMPTY).values();
  }

  entries(): MapIterator<[Key, Value]> {
    return (this.#map ?? EMPTY).entries();
  }

  forEach(visit: (value: Value, key: Key, map: ReadonlyMap<Key, Value>) => void): void {
    this.#map?.forEach(visit);
  }

  [Symbol.iterator](): MapIterator<[Key, Value]> {
    return this.entries();
  }
}
