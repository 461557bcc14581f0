import { Alarm } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import type { Copy, CopyThrottle } from "./copy_throttle.ts";

/** How soon a throttled copy notices that its rate has been raised or removed. */
const RECHECK_MS = 1000;

/**
 * The order in which one follower's copies are read back from the log. Those that writes depend on all get a turn for each
 * turn of one other, so a write never waits behind a backlog of many partitions, and a backlog still gets on under load.
 */
export class CatchUpQueue<Item extends Copy> implements Disposable {
  readonly #urgent = new Set<Item>();
  readonly #backlog = new Set<Item>();
  readonly #throttled = new Set<Item>();
  readonly #alarm: Alarm;
  #urgentTurns = 0;

  /** `onDue` is called when throttled copies may go on. */
  constructor(clock: Clock, private readonly throttle: CopyThrottle, onDue: () => void) {
    this.#alarm = new Alarm(clock, () => {
      for (const item of this.#throttled) this.#backlog.add(item);
      this.#throttled.clear();
      onDue();
    });
  }

  has(item: Item): boolean {
    return this.#urgent.has(item) || this.#backlog.has(item) || this.#throttled.has(item);
  }

  /** One that is there already keeps its place, unless it has become urgent. */
  add(item: Item): void {
    if (this.#urgent.has(item)) return;
    if (item.partition.dependsOn(item.nodeId)) {
      this.delete(item);
      this.#urgent.add(item);
    } else if (!this.has(item)) this.#backlog.add(item);
  }

  delete(item: Item): void {
    this.#urgent.delete(item);
    this.#backlog.delete(item);
    this.#throttled.delete(item);
  }

  /** Removes the one whose turn it is. */
  take(): Item | undefined {
    if (this.#urgentTurns > 0 && this.#urgent.size > 0) return this.#takeUrgent();
    this.#urgentTurns = Math.max(1, this.#urgent.size);
    for (const item of this.#backlog) {
      this.#backlog.delete(item);
      const delayMs = this.throttle.take(item, 0);
      if (delayMs === 0) return item;
      this.#throttled.add(item);
      this.#alarm.ringWithin(Math.min(delayMs, RECHECK_MS));
    }
    return this.#takeUrgent();
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
  }

  #takeUrgent(): Item | undefined {
    const [item] = this.#urgent;
    if (this.#urgent.delete(item)) this.#urgentTurns--;
    return item;
  }
}
