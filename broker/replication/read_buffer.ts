import { Alarm } from "../../host/async.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Clock } from "../../host/mod.ts";
import { chunkBytesIn } from "../base/send_window.ts";

const KEPT_MS = 5000;

/** Where a feed reads batches back from the log. It is kept for a few seconds, so a follower that has caught up has none. */
export class ReadBuffer implements Disposable {
  readonly size: number;
  readonly #alarm: Alarm;
  #bytes?: Uint8Array;
  #isClosed = false;

  constructor(clock: Clock, private readonly share: MemoryShare) {
    this.size = chunkBytesIn(share);
    this.#alarm = new Alarm(clock, () => this.#drop());
  }

  /** Valid until the next call. Any length is served, so that no setting can keep a batch from replicating. */
  lend(length: number): Uint8Array {
    if (length > this.size || this.#isClosed) return new Uint8Array(length);
    if (!this.#bytes) {
      this.#bytes = new Uint8Array(this.size);
      this.share.take(this.size);
      this.#alarm.ringWithin(KEPT_MS);
    }
    return this.#bytes.subarray(0, length);
  }

  [Symbol.dispose](): void {
    this.#isClosed = true;
    this.#alarm[Symbol.dispose]();
    this.#drop();
  }

  #drop(): void {
    this.share.release(this.#bytes?.length ?? 0);
    this.#bytes = undefined;
  }
}
