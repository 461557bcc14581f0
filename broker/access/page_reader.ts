/** Reads decoded records from any partitions, within the limits of the request and the memory of the node. */
import { Semaphore, sleep } from "../../host/async.ts";
import type { Host } from "../../host/mod.ts";
import { batchesIn } from "../../protocol/batch.ts";
import { PackedRecords, type RecordList } from "../../protocol/packed_records.ts";
import { BatchReader } from "../../protocol/records.ts";
import type { Meters } from "../base/meters.ts";
import type { Position } from "../coordinators/groups/http_readers.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { hasRecordsAfter, type ReadResult, type Router } from "./router.ts";

export const DEFAULT_BYTES = 1024 * 1024;
const MAX_BYTES = 2 * DEFAULT_BYTES;
export const MAX_WAIT_MS = 60_000;
/** A long poll is made of rounds this long, so that it notices new leaders, new partitions and leases that have ended. */
const ROUND_MS = 500;
/** Long enough for the owner of the memory to take it back from replies that have stalled. */
const MEMORY_WAIT_MS = 10_000;
/** A page takes several times its size while it is put together. */
const MAX_CONCURRENT_READS = 4;
/** As it is read, and as JSON, which is larger. */
const COPIES_OF_PAGE = 3;

export interface Limits {
  readonly maxBytes: number;
  readonly maxRecords: number;
}

/** Where a read of one partition begins. Its other fields are handed on to the page. */
export interface Start extends Position {
  /** No record is read from here on. The page's `offset` may still pass it, over offsets that hold none. */
  readonly endOffset?: number;
  /** How many offsets retention had removed before they were read. */
  readonly skipped?: number;
  /** In a group: the reader's position at the coordinator before this read. */
  readonly seen?: number | null;
}

/** What was read of one partition. `offset` is the next to read. */
export interface Page extends Start {
  readonly records: RecordList;
}

export interface Round {
  readonly pages: Page[];
  /** The partitions for which no leader answered. */
  readonly unreached: TopicIdPartition[];
}

/** The memory in which the caller keeps pages until it has passed them on. */
export interface PageMemory {
  /** How many bytes of records a read may return now. */
  readonly availableBytes: number;
  /** A batch or a record above this size is oversized. */
  readonly maxLargeBytes: number;
  /**
   * Runs `read` while nothing else that is oversized is in memory, or throws at the deadline. If its result keeps that many
   * bytes, the next oversized thing waits until they have been passed on.
   */
  withOversized<T>(bytes: number, deadlineMs: number, read: () => Promise<[T, isKept: boolean]>): Promise<T>;
  /** Tells it that a read was cut short for lack of memory. */
  reclaim(): void;
  /** Throws if there is still too little at the deadline. */
  untilAvailable(deadlineMs: number): Promise<void>;
}

interface Dependencies {
  readonly host: Pick<Host, "clock" | "countGarbage">;
  readonly router: Router;
  readonly meters: Meters;
}

/** Without pages, the records did not fit the memory, and it takes `neededBytes` to try again. */
interface Attempt {
  readonly pages?: Page[];
  readonly neededBytes: number;
  readonly isOversized?: boolean;
}

export class PageReader {
  readonly #running = new Semaphore(MAX_CONCURRENT_READS);
  #bytesInTurn = 0;
  #nextTurn?: Promise<void>;

  constructor(private readonly dependencies: Dependencies, private readonly memory: PageMemory) {}

  /**
   * Waits until any of the partitions has records, and reads those that have, beginning with the one at `firstIndex`. A
   * negative offset stands for the earliest, and one that retention has overtaken moves up to the log's start.
   */
  async readAvailable(
    starts: readonly Start[],
    limits: Limits,
    { waitMs, firstIndex }: { waitMs: number; firstIndex: number },
  ): Promise<Round> {
    const partitions = starts.map((start) => ({ ...start, offset: Math.max(0, start.offset) }));
    const bounds = await this.dependencies.router.listOffsets({ partitions, maxWaitMs: waitMs });
    const ready = starts.flatMap((_, i) => {
      const at = (i + firstIndex) % starts.length;
      if (!hasRecordsAfter(partitions[at], bounds[at])) return [];
      const wanted = starts[at].offset;
      const offset = Math.max(wanted, bounds[at]!.startOffset);
      return [{ ...starts[at], offset, skipped: wanted < 0 ? 0 : offset - wanted }];
    });
    // The first leader with records ends a wait, so the silence of the others means nothing.
    const unreached = ready.length > 0 && waitMs > 0 ? [] : starts.filter((_, at) => bounds[at] === null);
    return { pages: ready.length > 0 ? await this.read(ready, limits) : [], unreached };
  }

  /**
   * Reads one partition after another until the limits are reached, which leaves the rest of a backlog to other readers.
   * Only partitions in which the read got further have a page. A read that has to wait, for memory or for a new leader,
   * does so outside the semaphore and then starts over.
   */
  async read(starts: readonly Start[], limits: Limits): Promise<Page[]> {
    const { host: { clock }, router } = this.dependencies;
    const deadlineMs = clock.monotonicMs() + MEMORY_WAIT_MS;
    let neededBytes = 1;
    const tryUpTo = (limitBytes: number) =>
      this.#running.run(async () => {
        // Cached records are read without a pause, so a crowd of readers would keep every other client waiting.
        if (this.#bytesInTurn >= DEFAULT_BYTES) await (this.#nextTurn ??= this.#pause());
        return await this.#attempt(starts, limits, neededBytes, limitBytes);
      });
    const tryAnySize = async () => {
      const attempt = await tryUpTo(this.memory.maxLargeBytes);
      if (attempt.pages || !attempt.isOversized) return attempt;
      return await this.memory.withOversized(attempt.neededBytes, deadlineMs, async () => {
        const oversized = await tryUpTo(Number.MAX_SAFE_INTEGER);
        return [oversized, oversized.isOversized ?? false];
      });
    };
    while (true) {
      const attempt = await router.retry(tryAnySize);
      if (attempt.pages) return attempt.pages;
      neededBytes = attempt.neededBytes;
      await this.memory.untilAvailable(deadlineMs);
    }
  }

  async #pause(): Promise<void> {
    await sleep(this.dependencies.host.clock, 0);
    this.#bytesInTurn = 0;
    this.#nextTurn = undefined;
  }

  async #attempt(starts: readonly Start[], limits: Limits, neededBytes: number, limitBytes: number): Promise<Attempt> {
    const { host, router } = this.dependencies;
    const { availableBytes } = this.memory;
    if (availableBytes < neededBytes) return { neededBytes };
    const wantedBytes = Math.min(limits.maxBytes, MAX_BYTES);
    const budget = new Budget(Math.min(wantedBytes, availableBytes), limits.maxRecords);
    const pages: Page[] = [];
    for (const start of starts) {
      if (budget.isSpent) break;
      const { topicId, index, offset } = start;
      const maxBytes = Math.max(1, budget.bytesLeft);
      const read = await router.readOnce({
        topicId,
        index,
        offset,
        maxBytes,
        limitBytes,
        enoughOffset: start.endOffset,
      });
      if (read.refusedBytes && budget.takenBytes > 0) break;
      if (read.refusedBytes) return { neededBytes: read.refusedBytes, isOversized: true };
      const page = this.#decode(start, read, budget);
      // Aborted batches are read too, though they are left out of the result.
      this.#bytesInTurn += read.bytes.length || (read.nextOffset > offset ? maxBytes : 0);
      host.countGarbage(COPIES_OF_PAGE * read.bytes.length);
      if (page.offset > start.offset) pages.push(page);
    }
    if (budget.takenBytes > limitBytes) return { neededBytes: budget.takenBytes, isOversized: true };
    if (budget.takenBytes > this.memory.maxLargeBytes) return { pages, neededBytes, isOversized: true };
    if (budget.takenBytes > availableBytes) return { neededBytes: budget.takenBytes };
    if (availableBytes < wantedBytes && budget.bytesLeft <= 0) this.memory.reclaim();
    return { pages, neededBytes };
  }

  #decode(start: Start, read: ReadResult, budget: Budget): Page {
    const { traffic } = this.dependencies.meters;
    const { topicId, offset, endOffset = Infinity } = start;
    const records = new PackedRecords();
    let nextOffset: number | undefined;
    for (const batch of batchesIn(read.bytes)) {
      traffic.countOut(topicId, batch.length, 0);
      for (const reader = new BatchReader(batch); reader.advance();) {
        if (reader.offset < offset) continue;
        if (reader.offset >= endOffset || !budget.take(reader.sizeBound)) {
          nextOffset = reader.offset;
          break;
        }
        records.add(reader);
      }
      if (nextOffset !== undefined) break;
    }
    if (records.length > 0) traffic.countOut(topicId, 0, records.length);
    return { ...start, offset: nextOffset ?? read.nextOffset, records };
  }
}

/** What is left of a read's limits, in decompressed bytes. The first record is taken however large it is. */
class Budget {
  #takenBytes = 0;
  #bytesLeft: number;
  #recordsLeft: number;

  constructor(maxBytes: number, maxRecords: number) {
    this.#bytesLeft = maxBytes;
    this.#recordsLeft = maxRecords;
  }

  get takenBytes(): number {
    return this.#takenBytes;
  }

  get bytesLeft(): number {
    return this.#bytesLeft;
  }

  get isSpent(): boolean {
    return (this.#takenBytes > 0 && this.#bytesLeft <= 0) || this.#recordsLeft <= 0;
  }

  /** Whether the record fits. One that does not spends the budget, so that no later partition is read. */
  take(recordBytes: number): boolean {
    this.#bytesLeft -= recordBytes;
    if ((this.#bytesLeft < 0 && this.#takenBytes > 0) || this.#recordsLeft === 0) return false;
    this.#recordsLeft--;
    this.#takenBytes += recordBytes;
    return true;
  }
}

/**
 * Repeats `round` until it has records, the time is up or the client has gone. A round may get past aborted records
 * without finding any to show, and is then repeated at once.
 */
export async function poll(
  { host: { clock }, router }: Omit<Dependencies, "meters">,
  waitMs: number,
  hasGone: () => boolean,
  round: (waitMs: number) => Promise<Page[]>,
): Promise<Page[]> {
  const deadlineMs = clock.monotonicMs() + Math.min(waitMs, MAX_WAIT_MS);
  for (let roundMs = 0;; roundMs = Math.max(0, Math.min(ROUND_MS, deadlineMs - clock.monotonicMs()))) {
    const endMs = clock.monotonicMs() + roundMs;
    const pages = await round(roundMs);
    if (pages.some(({ records }) => records.length > 0) || router.closed.aborted) return pages;
    if (pages.length === 0 && (clock.monotonicMs() >= deadlineMs || hasGone())) return pages;
    // With no leader to wait at, a round ends early.
    const unusedMs = endMs - clock.monotonicMs();
    if (pages.length === 0 && unusedMs > 0) await sleep(clock, Math.min(unusedMs, ROUND_MS / 10), router.closed);
  }
}
