/**
 * The node-wide bound on the records that are held for HTTP readers. Deno takes a whole body at once and never tells
 * when it has been sent, so a large one is handed over in chunks, each when the socket has taken the last.
 */
import { Alarm, Listeners } from "../../host/async.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Clock, Host } from "../../host/mod.ts";
import type { PageMemory } from "../access/page_reader.ts";
import type { Reservation } from "../base/memory_lane.ts";
import type { RequestMemory } from "../base/request_memory.ts";
import { HttpCode, HttpError } from "./errors.ts";
import type { Payload } from "./payload.ts";

/** Of the share, whatever Kafka consumers hold. */
const ASSURED_FRACTION = 1 / 4;
/** The last part of the room is for small pages. They need a limit too, since as JSON they can outgrow a chunk. */
export const FRACTION_FOR_ANY_PAGE = 2 / 3;
const SMALL_PAGE_BYTES = 16 * 1024;
/** While reads wait for memory, a reply that has not moved for this long is cut short. */
export const STALL_MS = 5000;
/** And so is one that takes this long over a single page. */
const TRICKLE_MS = 30_000;
const REVIEW_MS = 500;
const LAST_CUT_MS = 1000;
/** An oversized page that has not become a reply by then has been dropped. */
const HAND_OVER_MS = 2000;

export interface Source {
  /** For a reply that goes on, and so has no stated length: its next page, or undefined at the end. */
  next?(): Promise<Payload | undefined>;
  /** Asked before the last chunk of a page, which is cut off there if the answer is no. */
  mayFinish?(): Promise<boolean>;
  /** The reader has gone before the end, or is cut off, which it sees only once this has finished. */
  cancel?(): Promise<void> | void;
}

interface Held {
  readonly page: Payload;
  /** What counts against the share for replies, which an oversized page does not. */
  readonly bytes: number;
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

/** The node's one place for something oversized, while a page has it. */
interface OversizedTurn {
  readonly room: Reservation;
  reply?: Reply;
}

export class SlowReaders implements PageMemory, Disposable {
  /** Oldest first. Nothing else may refer to the bytes, or a cut would not free them. */
  readonly #held = new Map<Reply, Held>();
  #heldBytes = 0;
  #waitingCount = 0;
  readonly #onAvailable = new Listeners();
  readonly #alarm: Alarm;
  readonly #clock: Clock;
  #turn?: OversizedTurn;
  readonly #handOver: Alarm;

  constructor(
    private readonly host: Pick<Host, "clock" | "countGarbage" | "resident">,
    private readonly share: MemoryShare,
    private readonly requestMemory: RequestMemory,
  ) {
    this.#clock = host.clock;
    this.#alarm = new Alarm(host.clock, () => this.#review());
    this.#handOver = new Alarm(host.clock, () => this.#endTurn());
  }

  get maxLargeBytes(): number {
    return this.requestMemory.maxLargeBytes;
  }

  /** How many bytes of records a page may have without waiting. */
  get availableBytes(): number {
    if (!this.#isFull) return Infinity;
    return this.#heldBytes < this.#roomBytes ? SMALL_PAGE_BYTES : 0;
  }

  /** Cuts off replies that have stalled, the longest stalled first, until the rest are within the bound. */
  reclaim(): void {
    const nowMs = this.#clock.monotonicMs();
    for (
      const [reply, { sinceMs, progressMs }] of [...this.#held].sort(([, a], [, b]) => a.progressMs - b.progressMs)
    ) {
      if (!this.#isFull) return;
      if (reply === this.#turn?.reply) continue;
      if (nowMs - progressMs >= STALL_MS || nowMs - sinceMs >= TRICKLE_MS) this.#cut(reply);
    }
  }

  /** Comes before a read, so that one which is refused has moved no position and taken no lease. */
  async untilAvailable(deadlineMs: number): Promise<void> {
    while (this.#isFull) {
      const leftMs = deadlineMs - this.#clock.monotonicMs();
      if (leftMs <= 0) throw this.#refusal();
      const { promise, resolve } = Promise.withResolvers<void>();
      using _timer = this.#clock.after(Math.min(leftMs, REVIEW_MS), resolve);
      using _subscription = this.#onAvailable.add(resolve);
      this.#waitingCount++;
      this.#alarm.ringWithin(0);
      await promise;
      this.#waitingCount--;
    }
  }

  async withOversized<T>(bytes: number, deadlineMs: number, read: () => Promise<[T, isKept: boolean]>): Promise<T> {
    const late = new AbortController();
    let turn: OversizedTurn | undefined = undefined;
    const borrower = {
      ended: late.signal,
      isReceiving: () => turn?.reply !== undefined,
      evict: () => turn?.reply && this.#cut(turn.reply),
    };
    using _timer = this.#clock.after(deadlineMs - this.#clock.monotonicMs(), () => late.abort());
    const room = await this.requestMemory.reserveToRead(bytes, borrower);
    if (!room) throw this.#refusal();
    using unlessKept = new DisposableStack();
    unlessKept.use(room);
    const [result, isKept] = await read();
    if (!isKept) return result;
    unlessKept.move();
    turn = this.#turn = { room };
    this.#handOver.ringWithin(HAND_OVER_MS);
    return result;
  }

  /** A body that counts against the bound until it has been taken. */
  stream(first: Payload, source: Source = {}): ReadableStream<Uint8Array> {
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
    using _timer = this.#clock.after(LAST_CUT_MS, late.resolve);
    await Promise.race([Promise.all([...this.#held.keys()].map((reply) => this.#cut(reply))), late.promise]);
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
    this.#handOver[Symbol.dispose]();
    for (const reply of this.#held.keys()) this.#cut(reply);
  }

  get #roomBytes(): number {
    return this.share.roomFor(this.#heldBytes, ASSURED_FRACTION);
  }

  /** Putting pages together takes several times their size, so there must be that much room in the process too. */
  get #isFull(): boolean {
    if (this.#heldBytes >= FRACTION_FOR_ANY_PAGE * this.#roomBytes || !this.share.fits(0)) return true;
    return this.#heldBytes > 0 && (this.host.resident?.roomBytes() ?? Infinity) < this.maxLargeBytes;
  }

  #refusal(): HttpError {
    return new HttpError(HttpCode.Unavailable, `Too much is held for readers that are slow. ${this.share.refuse()}`);
  }

  #endTurn(): void {
    const room = this.#turn?.room;
    this.#turn = undefined;
    this.#handOver.cancel();
    room?.[Symbol.dispose]();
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
    const chunk = held.page.nextChunk();
    const isLast = (held.sentBytes += chunk.length) >= held.page.length;
    if (reply.source.mayFinish && isLast) {
      const mayFinish = await reply.source.mayFinish();
      if (reply.isOver) return;
      if (!mayFinish) {
        this.#release(reply);
        return this.#end(reply);
      }
    }
    this.host.countGarbage(chunk.length);
    held.progressMs = this.#clock.monotonicMs();
    if (this.#turn?.reply === reply) this.#turn.room.progressed();
    if (isLast) this.#release(reply);
    controller.enqueue(chunk);
    if (isLast && !reply.source.next) this.#end(reply);
  }

  #hold(reply: Reply, page: Payload): void {
    const nowMs = this.#clock.monotonicMs();
    let bytes = page.heldBytes;
    if (bytes > this.maxLargeBytes && this.#turn && !this.#turn.reply) {
      this.#turn.reply = reply;
      this.#turn.room.progressed();
      this.#handOver.cancel();
      bytes = 0;
    }
    this.#held.set(reply, { page, bytes, sinceMs: nowMs, sentBytes: 0, progressMs: nowMs });
    this.#heldBytes += bytes;
    this.share.take(bytes);
  }

  #release(reply: Reply): void {
    const held = this.#held.get(reply);
    if (!held) return;
    this.#held.delete(reply);
    held.page.free();
    this.#heldBytes -= held.bytes;
    this.share.release(held.bytes);
    if (this.#turn?.reply === reply) this.#endTurn();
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
