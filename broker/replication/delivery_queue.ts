import type { MemoryShare } from "../../host/memory_share.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { SendWindow } from "../base/send_window.ts";
import type { Link } from "../peers/link.ts";
import type { Parcel } from "../peers/parcel.ts";
import { type Correction, deliver, type Delivery } from "./feed_messages.ts";

const GATHERED_BYTES = 256 * 1024;
/** So much is worth a message of its own, which spares a copy. */
export const LARGE_BYTES = 64 * 1024;
const MAX_UNSENT_BYTES = 1024 * 1024;

/**
 * Gathers the deliveries for one follower into messages, in order. A message costs far more than a delivery, so all that
 * is added in one go, or while the link is busy, shares one.
 */
export class DeliveryQueue {
  #deliveries: Delivery[] = [];
  #buffer = NO_BYTES;
  #filled = 0;
  readonly #unsent: SendWindow;
  #lastSend = Promise.resolve();
  #isFlushDue = false;

  constructor(private readonly link: Link, share: MemoryShare) {
    this.#unsent = new SendWindow(share, MAX_UNSENT_BYTES);
  }

  /** Whether the follower is taking bytes more slowly than they are added. */
  get isFull(): boolean {
    return this.#unsent.isFull;
  }

  async whenNotFull(): Promise<void> {
    while (this.isFull) await this.#lastSend;
  }

  /**
   * Keeps no reference to the batches. Without any, this passes on only the high watermark. Large ones go as the `parcel`
   * that holds them, if there is one.
   */
  addBatches(token: number, batches: Uint8Array, highWatermark: number, parcel?: Parcel): void {
    const { length } = batches;
    const isLarge = length >= LARGE_BYTES;
    if (isLarge || this.#filled + length > GATHERED_BYTES) this.#flush();
    if (isLarge) return this.#send([{ token, length, highWatermark }], batches, parcel);
    if (length > this.#buffer.length) this.#buffer = new Uint8Array(GATHERED_BYTES);
    this.#buffer.set(batches, this.#filled);
    this.#filled += length;
    this.#add({ token, length, highWatermark });
  }

  addCorrection(token: number, correction: Correction): void {
    this.#add({ token, correction });
  }

  #add(delivery: Delivery): void {
    this.#deliveries.push(delivery);
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    this.#lastSend.then(() => {
      this.#isFlushDue = false;
      this.#flush();
    });
  }

  #flush(): void {
    if (this.#deliveries.length === 0) return;
    this.#send(this.#deliveries, this.#buffer.subarray(0, this.#filled));
    this.#deliveries = [];
    this.#filled = 0;
  }

  #send(deliveries: Delivery[], bytes: Uint8Array, parcel?: Parcel): void {
    const { length } = bytes;
    this.#unsent.take(length);
    const sent = this.link.notify(deliver, { deliveries, bytes }, parcel);
    this.#lastSend = sent.then(() => this.#unsent.release(length));
  }
}
