import { Alarm } from "../../host/async.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Clock } from "../../host/mod.ts";
import type { Part } from "../../protocol/writer.ts";

/** A reply this small, with no records, costs no more than its connection does. */
const SMALL_REPLY_BYTES = 4096;
/** Records stay in their files, but for a buffer of this size on the way to the socket. */
const SEND_BUFFER_BYTES = 64 * 1024;
/** Of the share, whatever fetch sessions and HTTP readers hold. */
const ASSURED_FRACTION = 1 / 4;
const REVIEW_MS = 500;

type Holding = Record<"encodedBytes" | "bytes" | "slices", number>;

/** While replies hold more than `maxIn` of something in all, the oldest that have waited `graceMs` are given up. */
const LIMITS: { of: keyof Holding; maxIn(share: MemoryShare, total: Holding): number; graceMs: number }[] = [
  { of: "encodedBytes", maxIn: (share) => share.limitBytes, graceMs: 0 },
  { of: "bytes", maxIn: (share, total) => share.roomFor(total.bytes, ASSURED_FRACTION), graceMs: 2000 },
  // A slice keeps a descriptor open once its segment is removed.
  { of: "slices", maxIn: () => 256, graceMs: 30_000 },
];

export interface Recipient {
  closeBecause(reason: string): void;
}

/** The node-wide bound on what is held for clients that are slow to read their replies, or never do. */
export class UnreadReplies implements Disposable {
  /** Oldest first. */
  readonly #sends = new Map<Recipient, Holding & { sinceMs: number }>();
  readonly #total: Holding = { encodedBytes: 0, bytes: 0, slices: 0 };
  readonly #alarm: Alarm;

  constructor(private readonly clock: Clock, private readonly share: MemoryShare) {
    this.#alarm = new Alarm(clock, () => this.#review());
  }

  add(recipient: Recipient, parts: readonly Part[]): void {
    let encodedBytes = 0;
    let slices = 0;
    for (const part of parts) {
      if (part instanceof Uint8Array) encodedBytes += part.length;
      else slices++;
    }
    if (slices === 0 && encodedBytes <= SMALL_REPLY_BYTES) return;
    const send = { encodedBytes, bytes: encodedBytes + SEND_BUFFER_BYTES, slices, sinceMs: this.clock.monotonicMs() };
    this.#sends.set(recipient, send);
    for (const { of } of LIMITS) this.#total[of] += send[of];
    this.share.take(send.bytes);
    this.#review();
  }

  remove(recipient: Recipient): void {
    const send = this.#sends.get(recipient);
    if (!send) return;
    this.#sends.delete(recipient);
    for (const { of } of LIMITS) this.#total[of] -= send[of];
    this.share.release(send.bytes);
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
  }

  #review(): void {
    for (const { of, maxIn, graceMs } of LIMITS) {
      const max = maxIn(this.share, this.#total);
      if (this.#total[of] <= max) continue;
      this.#alarm.ringWithin(REVIEW_MS);
      for (const [recipient, send] of this.#sends) {
        if (this.#total[of] <= max || this.clock.monotonicMs() - send.sinceMs < graceMs) break;
        // One reply of any size may always begin.
        if (send[of] === 0 || (graceMs === 0 && this.#sends.size === 1)) continue;
        this.remove(recipient);
        const cause = of === "slices" ? "Too many files are held open for such clients" : this.share.refuse();
        recipient.closeBecause(`it does not read its replies. ${cause}`);
      }
    }
  }
}
