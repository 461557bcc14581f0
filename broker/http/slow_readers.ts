/**
 * The node-wide bound on the records that are held for HTTP readers. Deno takes a whole body at once and never tells
 * when it has been sent, so a large one is handed over in chunks, each when the socket has taken the last.
 */
import { Alarm, Listeners } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { HttpCode, HttpError } from "./errors.ts";

export const CHUNK_BYTES = 64 * 1024;
const MAX_HELD_BYTES = 32 * 1024 * 1024;
/** While reads wait for room, a reply that has not moved for this long is cut short. */
const STALL_MS = 5000;
/** And so is one that takes this long over a single page. */
const TRICKLE_MS = 30_000;
const REVIEW_MS = 500;

/** The further pages of a reply that goes on. */
export interface Sequel {
  /** Undefined is the end. */
  next(): Promise<Uint8Array | undefined>;
  /** The reader has gone, or was cut off. */
  cancel(): void;
}

interface Held {
  readonly bytes: Uint8Array;
  readonly sinceMs: number;
  sentBytes: number;
  progressMs: number;
}

interface Reply {
  readonly sequel?: Sequel;
  controller?: ReadableStreamDefaultController<Uint8Array>;
  isOver: boolean;
}

export class SlowReaders implements Disposable {
  /** Oldest first. Nothing else may refer to the bytes, or a cut would not free them. */
  readonly #held = new Map<Reply, Held>();
  #heldBytes = 0;
  #waitingCount = 0;
  readonly #onRoom = new Listeners();
  readonly #alarm: Alarm;

  constructor(private readonly clock: Clock) {
    this.#alarm = new Alarm(clock, () => this.#cutStalled());
  }

  /** Comes before a read, so that one which is refused has moved no position and taken no lease. */
  async untilRoom(deadlineMs: number): Promise<void> {
    while (this.#isFull) {
      const leftMs = deadlineMs - this.clock.monotonicMs();
      if (leftMs <= 0) {
        throw new HttpError(HttpCode.Unavailable, "Too much is held for readers that are slow; try again shortly");
      }
      const { promise, resolve } = Promise.withResolvers<void>();
      using _timer = this.clock.after(leftMs, resolve);
      using _subscription = this.#onRoom.add(resolve);
      this.#waitingCount++;
      this.#alarm.ringWithin(0);
      await promise;
      this.#waitingCount--;
    }
  }

  /** A body that counts against the bound until it has been taken. */
  stream(first: Uint8Array, sequel?: Sequel): ReadableStream<Uint8Array> {
    const reply: Reply = { sequel, isOver: false };
    this.#hold(reply, first);
    return new ReadableStream({
      start: (controller) => void (reply.controller = controller),
      pull: (controller) => this.#sendChunk(reply, controller),
      cancel: () => this.#abandon(reply),
    }, { highWaterMark: 0 });
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
    for (const reply of this.#held.keys()) this.#cut(reply);
  }

  get #isFull(): boolean {
    return this.#heldBytes >= MAX_HELD_BYTES;
  }

  async #sendChunk(reply: Reply, controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    if (!this.#held.has(reply)) {
      const page = await reply.sequel?.next();
      if (reply.isOver) return;
      if (!page) return controller.close();
      this.#hold(reply, page);
    }
    const held = this.#held.get(reply)!;
    // A copy, since a view would keep the whole page alive for as long as the socket is full.
    const chunk = held.bytes.slice(held.sentBytes, held.sentBytes += CHUNK_BYTES);
    held.progressMs = this.clock.monotonicMs();
    if (held.sentBytes >= held.bytes.length) this.#release(reply);
    controller.enqueue(chunk);
  }

  #hold(reply: Reply, bytes: Uint8Array): void {
    const nowMs = this.clock.monotonicMs();
    this.#held.set(reply, { bytes, sinceMs: nowMs, sentBytes: 0, progressMs: nowMs });
    this.#heldBytes += bytes.length;
  }

  #release(reply: Reply): void {
    this.#heldBytes -= this.#held.get(reply)?.bytes.length ?? 0;
    this.#held.delete(reply);
    if (!this.#isFull) this.#onRoom.notify();
  }

  #abandon(reply: Reply): void {
    reply.isOver = true;
    this.#release(reply);
    reply.sequel?.cancel();
  }

  /** The reader finds less than the stated length, or half an event. Failing the stream would make Deno print a stack. */
  #cut(reply: Reply): void {
    this.#abandon(reply);
    reply.controller!.close();
  }

  #cutStalled(): void {
    if (this.#waitingCount === 0) return;
    const nowMs = this.clock.monotonicMs();
    for (const [reply, { sinceMs, progressMs }] of this.#held) {
      if (!this.#isFull) return;
      if (nowMs - progressMs >= STALL_MS || nowMs - sinceMs >= TRICKLE_MS) this.#cut(reply);
    }
    this.#alarm.ringWithin(REVIEW_MS);
  }
}
