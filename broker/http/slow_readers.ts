/**
 * The node-wide bound on the records that are held for HTTP readers. Deno takes a whole body at once and never tells
 * when it has been sent, so a large one is handed over in chunks, each when the socket has taken the last.
 */
import { Alarm, Listeners } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import type { PageMemory } from "../access/page_reader.ts";
import { HttpCode, HttpError } from "./errors.ts";

export const CHUNK_BYTES = 64 * 1024;
const MAX_HELD_BYTES = 32 * 1024 * 1024;
/** Up to this second limit, small pages need not wait. They need a limit too, since as JSON they can outgrow a chunk. */
const MAX_HELD_WITH_SMALL_BYTES = 48 * 1024 * 1024;
const SMALL_PAGE_BYTES = 16 * 1024;
/** While reads wait for memory, a reply that has not moved for this long is cut short. */
const STALL_MS = 5000;
/** And so is one that takes this long over a single page. */
const TRICKLE_MS = 30_000;
const REVIEW_MS = 500;
const LAST_CUT_MS = 1000;

export interface Source {
  /** For a reply that goes on, and so has no stated length: its next page, or undefined at the end. */
  next?(): Promise<Uint8Array | undefined>;
  /** Asked before the last chunk of a page, which is cut off there if the answer is no. */
  mayFinish?(): Promise<boolean>;
  /** The reader has gone before the end, or is cut off, which it sees only once this has finished. */
  cancel?(): Promise<void> | void;
}

interface Held {
  readonly bytes: Uint8Array;
  readonly sinceMs: number;
  sentBytes: number;
  progressMs: number;
}

interface Reply {
  readonly source: Source;
  controller?: ReadableStreamDefaultController<Uint8Array>;
  isOver: boolean;
  hasGone?: boolean;
}

export class SlowReaders implements PageMemory, Disposable {
  /** Oldest first. Nothing else may refer to the bytes, or a cut would not free them. */
  readonly #held = new Map<Reply, Held>();
  #heldBytes = 0;
  #waitingCount = 0;
  readonly #onAvailable = new Listeners();
  readonly #alarm: Alarm;

  constructor(private readonly clock: Clock) {
    this.#alarm = new Alarm(clock, () => this.#review());
  }

  /** How many bytes of records a page may have without waiting. */
  get availableBytes(): number {
    if (!this.#isFull) return Infinity;
    return this.#heldBytes < MAX_HELD_WITH_SMALL_BYTES ? SMALL_PAGE_BYTES : 0;
  }

  /** Cuts off replies that have stalled, the longest stalled first, until the rest are within the bound. */
  reclaim(): void {
    const nowMs = this.clock.monotonicMs();
    for (
      const [reply, { sinceMs, progressMs }] of [...this.#held].sort(([, a], [, b]) => a.progressMs - b.progressMs)
    ) {
      if (!this.#isFull) return;
      if (nowMs - progressMs >= STALL_MS || nowMs - sinceMs >= TRICKLE_MS) this.#cut(reply);
    }
  }

  /** Comes before a read, so that one which is refused has moved no position and taken no lease. */
  async untilAvailable(deadlineMs: number): Promise<void> {
    while (this.#isFull) {
      const leftMs = deadlineMs - this.clock.monotonicMs();
      if (leftMs <= 0) {
        throw new HttpError(HttpCode.Unavailable, "Too much is held for readers that are slow; try again shortly");
      }
      const { promise, resolve } = Promise.withResolvers<void>();
      using _timer = this.clock.after(leftMs, resolve);
      using _subscription = this.#onAvailable.add(resolve);
      this.#waitingCount++;
      this.#alarm.ringWithin(0);
      await promise;
      this.#waitingCount--;
    }
  }

  /** A body that counts against the bound until it has been taken. */
  stream(first: Uint8Array, source: Source = {}): ReadableStream<Uint8Array> {
    const reply: Reply = { source, isOver: false };
    this.#hold(reply, first);
    return new ReadableStream({
      start: (controller) => void (reply.controller = controller),
      pull: (controller) => this.#sendChunk(reply, controller),
      cancel: () => {
        reply.hasGone = true;
        return this.#abandon(reply);
      },
    }, { highWaterMark: 0 });
  }

  /** For a node that is about to stop, while their sources can still reach the other nodes. */
  async cutAll(): Promise<void> {
    const late = Promise.withResolvers<void>();
    using _timer = this.clock.after(LAST_CUT_MS, late.resolve);
    await Promise.race([Promise.all([...this.#held.keys()].map((reply) => this.#cut(reply))), late.promise]);
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
    for (const reply of this.#held.keys()) this.#cut(reply);
  }

  get #isFull(): boolean {
    return this.#heldBytes >= MAX_HELD_BYTES;
  }

  async #sendChunk(reply: Reply, controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    if (reply.isOver) return;
    if (!this.#held.has(reply)) {
      const page = await reply.source.next!();
      if (reply.isOver) return;
      if (!page) return controller.close();
      this.#hold(reply, page);
    }
    const held = this.#held.get(reply)!;
    if (reply.source.mayFinish && held.sentBytes + CHUNK_BYTES >= held.bytes.length) {
      const mayFinish = await reply.source.mayFinish();
      if (reply.isOver) return;
      if (!mayFinish) {
        this.#release(reply);
        return this.#end(reply);
      }
    }
    // A copy, since a view would keep the whole page alive for as long as the socket is full.
    const chunk = held.bytes.slice(held.sentBytes, held.sentBytes += CHUNK_BYTES);
    held.progressMs = this.clock.monotonicMs();
    const isLast = held.sentBytes >= held.bytes.length;
    if (isLast) this.#release(reply);
    controller.enqueue(chunk);
    if (isLast && !reply.source.next) this.#end(reply);
  }

  #hold(reply: Reply, bytes: Uint8Array): void {
    const nowMs = this.clock.monotonicMs();
    this.#held.set(reply, { bytes, sinceMs: nowMs, sentBytes: 0, progressMs: nowMs });
    this.#heldBytes += bytes.length;
  }

  #release(reply: Reply): void {
    this.#heldBytes -= this.#held.get(reply)?.bytes.length ?? 0;
    this.#held.delete(reply);
    if (!this.#isFull) this.#onAvailable.notify();
  }

  #end(reply: Reply): void {
    reply.isOver = true;
    reply.controller!.close();
  }

  async #abandon(reply: Reply): Promise<void> {
    if (reply.isOver) return;
    reply.isOver = true;
    this.#release(reply);
    await reply.source.cancel?.();
  }

  /** A page that ends short of its stated length fails by itself. A stream must be failed, and Deno prints the reason. */
  async #cut(reply: Reply): Promise<void> {
    await this.#abandon(reply);
    if (reply.source.next) reply.controller!.error("A stream of records was cut off before its reader had taken them");
    else if (!reply.hasGone) this.#end(reply);
  }

  #review(): void {
    if (this.#waitingCount === 0) return;
    this.reclaim();
    this.#alarm.ringWithin(REVIEW_MS);
  }
}
