import { Alarm } from "../host/async.ts";
import type { MemoryShare } from "../host/memory_share.ts";
import type { Clock } from "../host/mod.ts";

const REMEMBER_MS = 5 * 60_000;
/** Of the share. A megabyte is enough for 60,000 batches. */
const MAX_FRACTION = 1 / 8;

interface Range {
  readonly bytes: number;
}

/** Bounds the `CheckedRanges` of one directory's logs in size and age. The oldest go first. */
export class RangeMemory {
  readonly #ranges = new Map<Range, { readonly untilMs: number; evict(): void }>();
  readonly #alarm: Alarm;
  #bytes = 0;

  constructor(private readonly clock: Clock, private readonly share: MemoryShare) {
    this.#alarm = new Alarm(clock, () => this.#trim());
  }

  /** `evict` must call `remove`. */
  add(range: Range, evict: () => void): void {
    this.#ranges.set(range, { untilMs: this.clock.monotonicMs() + REMEMBER_MS, evict });
    this.#alarm.ringWithin(REMEMBER_MS);
    this.grow(range.bytes);
  }

  grow(bytes: number): void {
    this.#bytes += bytes;
    this.share.take(bytes);
    if (this.#isTooLarge) this.#trim();
  }

  remove(range: Range): void {
    this.#ranges.delete(range);
    this.#bytes -= range.bytes;
    this.share.release(range.bytes);
    if (this.#ranges.size === 0) this.#alarm.cancel();
  }

  get #isTooLarge(): boolean {
    return this.#bytes > MAX_FRACTION * this.share.limitBytes || !this.share.fits(0);
  }

  #trim(): void {
    const nowMs = this.clock.monotonicMs();
    for (const { untilMs, evict } of this.#ranges.values()) {
      if (untilMs > nowMs && !this.#isTooLarge) return this.#alarm.ringWithin(untilMs - nowMs);
      evict();
    }
  }
}
