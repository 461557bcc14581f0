import { Alarm } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { free } from "../../protocol/writer.ts";

/** A buffer that nobody takes is freed after one to two of these. */
const SWEEP_INTERVAL_MS = 2000;

/** Buffers to use again. They are kept only while they are in demand, so a burst of large requests leaves nothing behind. */
export class SpareBuffers implements Disposable {
  /** Oldest first. */
  readonly #buffers: Uint8Array[] = [];
  /** How many of the oldest have been here since the last sweep. */
  #idleCount = 0;
  #bytes = 0;
  readonly #alarm: Alarm;

  constructor(clock: Clock) {
    this.#alarm = new Alarm(clock, () => this.#sweep());
  }

  get bytes(): number {
    return this.#bytes;
  }

  add(buffer: Uint8Array): void {
    this.#buffers.push(buffer);
    this.#bytes += buffer.length;
    this.#alarm.ringWithin(SWEEP_INTERVAL_MS);
  }

  take(size: number): Uint8Array | undefined {
    const index = this.#buffers.findLastIndex(({ length }) => length === size);
    return index < 0 ? undefined : this.#remove(index);
  }

  /** There must be one. */
  freeOldest(): void {
    free(this.#remove(0));
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
  }

  #remove(index: number): Uint8Array {
    const [buffer] = this.#buffers.splice(index, 1);
    if (index < this.#idleCount) this.#idleCount--;
    this.#bytes -= buffer.length;
    return buffer;
  }

  #sweep(): void {
    while (this.#idleCount > 0) this.freeOldest();
    this.#idleCount = this.#buffers.length;
    if (this.#idleCount > 0) this.#alarm.ringWithin(SWEEP_INTERVAL_MS);
  }
}
