import type { Log } from "./log.ts";
import type { Volume } from "./volume.ts";

export interface StoredLog {
  readonly topicName: string;
  readonly index: number;
  /** Undefined where the file that names it is missing or damaged. */
  readonly topicId: string | undefined;
  readonly volume: Volume;
  readonly log: Log;
}

/** A node's logs by topic name, so that a change to one topic need not visit those of the others. */
export class StoredLogs {
  /** Each is sorted by index. Several logs have the same one only until those of deleted topics have been removed. */
  readonly #byTopic = new Map<string, StoredLog[]>();
  readonly #counts = new WeakMap<Volume, number>();

  all(): StoredLog[] {
    return [...this.#byTopic.values()].flat();
  }

  ofTopic(topicName: string): StoredLog[] {
    return [...this.#byTopic.get(topicName) ?? []];
  }

  named(topicName: string, index: number): StoredLog[] {
    const logs = this.#byTopic.get(topicName) ?? [];
    return logs.slice(countBelow(logs, index), countBelow(logs, index + 1));
  }

  countOn(volume: Volume): number {
    return this.#counts.get(volume) ?? 0;
  }

  add(stored: StoredLog): void {
    const logs = this.#byTopic.get(stored.topicName);
    if (logs) logs.splice(countBelow(logs, stored.index + 1), 0, stored);
    else this.#byTopic.set(stored.topicName, [stored]);
    this.#counts.set(stored.volume, this.countOn(stored.volume) + 1);
  }

  delete(stored: StoredLog): void {
    const logs = this.#byTopic.get(stored.topicName) ?? [];
    const at = logs.indexOf(stored, countBelow(logs, stored.index));
    if (at < 0) return;
    logs.splice(at, 1);
    if (logs.length === 0) this.#byTopic.delete(stored.topicName);
    this.#counts.set(stored.volume, this.countOn(stored.volume) - 1);
  }
}

function countBelow(sorted: readonly StoredLog[], index: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle].index < index) low = middle + 1;
    else high = middle;
  }
  return low;
}
