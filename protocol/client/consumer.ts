/** Reads the partitions that it is given, with one fetch under way at each leader. */
import { sleep } from "../../host/async.ts";
import { ErrorCode, isRetriable } from "../errors.ts";
import { fetchApi } from "../messages/fetch.ts";
import type { StoredRecord } from "../records.ts";
import { NO_BYTES } from "../schema.ts";
import { free } from "../writer.ts";
import type { BrokerConnection } from "./broker_connection.ts";
import { type Client, OUTAGE_TIMEOUT_MS, RETRY_TIMEOUT_MS } from "./client.ts";
import { offsetAfter, visibleRecords } from "./fetched.ts";
import { acceptedByLeader, Leaders } from "./leaders.ts";
import { EARLIEST, Isolation, positionsAt } from "./offsets.ts";
import { byName, flattened, nameOf, nested, type Position, type TopicPartition } from "./partitions.ts";
import { accepted } from "./refusals.ts";

const WAIT_MS = 500;
const RETRY_MS = 200;
const PARTITION_BYTES = 1024 * 1024;
const FETCH_BYTES = 4 * PARTITION_BYTES;
/** A leader that has lost power closes no socket. The last version that names topics is 12. */
const CALL = { timeoutMs: 15_000, maxVersion: 12 };

export interface ConsumerOptions {
  readonly isolation: Isolation;
  /** The time at which to go on if a position is past the end, as it is in a topic that was made anew. */
  readonly restartAt: number;
  /** A position was not in its partition, and reading goes on at `offset`. */
  onOffsetReset(from: Position, offset: number): void;
}

/** A stretch of one partition. `offset` is where the next starts, even if this one shows no record. */
export interface Page extends Position {
  readonly records: Iterable<StoredRecord>;
  readonly fetchMs: number;
}

/** Replaced whenever the partition is read further, by which a fetch that has been overtaken is known. */
interface Cursor extends Position {
  failingSinceMs?: number;
  /** Whether the fetch from here has left records behind. */
  hasLeftMore?: boolean;
}

interface Arrival {
  readonly from: Cursor;
  readonly page: Page;
  /** A view of the fetch's response, which it shares with the other pages of that fetch. */
  readonly bytes: Uint8Array;
}

export class Consumer {
  /** By name. Those that were served last come last, so that each has its turn when fetches are full. */
  readonly #cursors = new Map<string, Cursor>();
  /** By leader. They never reject. */
  readonly #fetches = new Map<number, Promise<void>>();
  readonly #arrived: Arrival[] = [];
  #polled: readonly Arrival[] = [];
  readonly #leaders: Leaders;
  #retryTimeoutMs = RETRY_TIMEOUT_MS;
  #failure?: unknown;

  /** Disposing of the client ends the consumer. */
  constructor(private readonly client: Client, private readonly options: ConsumerOptions) {
    this.#leaders = new Leaders(client);
  }

  seek({ topic, partition, offset }: Position): void {
    const name = nameOf({ topic, partition });
    if (!this.#cursors.delete(name)) this.#leaders.forget(); // It may be newer than the last lookup.
    this.#cursors.set(name, { topic, partition, offset });
  }

  drop(partition: TopicPartition): void {
    this.#cursors.delete(nameOf(partition));
  }

  dropAll(): void {
    this.#cursors.clear();
  }

  /** Returns as soon as any leader answers, which may be with nothing. */
  async poll(): Promise<Page[]> {
    const groups = await this.client.retry(() => this.#leaders.group(this.#cursors.values()), this.#retryTimeoutMs);
    if (this.#arrived.length === 0 && !this.#failure) {
      for (const [id, cursors] of groups) this.#startFetch(id, cursors);
      await (this.#fetches.size > 0 ? Promise.race(this.#fetches.values()) : this.#pause(WAIT_MS));
    }
    if (this.#failure) throw this.#failure;
    this.#polled = this.#arrived.splice(0);
    const pages = this.#polled.flatMap(({ from, page }) => {
      if (this.#cursors.get(nameOf(from)) !== from) return [];
      this.seek(page);
      return [page];
    });
    // The next pages come while the caller works. A fetch that had to wait would hold up a commit on its connection.
    for (const [id, cursors] of groups) {
      if (!cursors.some(({ hasLeftMore }) => hasLeftMore)) continue;
      const led = byName(cursors);
      this.#startFetch(id, [...this.#cursors.values()].filter((cursor) => led.has(nameOf(cursor))));
    }
    return pages;
  }

  /**
   * For a caller that is done with the last poll's records. Left to the garbage collector, they cause a full collection
   * every few fetches.
   */
  freePages(): void {
    for (const { bytes } of this.#polled) if (bytes.length > 0) free(bytes);
  }

  #startFetch(leaderId: number, cursors: readonly Cursor[]): void {
    if (this.#fetches.has(leaderId) || cursors.length === 0) return;
    this.#fetches.set(leaderId, this.#fetch(cursors).finally(() => this.#fetches.delete(leaderId)));
  }

  async #fetch(cursors: readonly Cursor[]): Promise<void> {
    try {
      await this.#leaders.at(cursors[0], (leader) => this.#fetchFrom(leader, cursors));
    } catch (error) {
      this.#noteFailure(cursors, error);
      await this.#pause(RETRY_MS);
    }
  }

  async #fetchFrom(leader: BrokerConnection, cursors: readonly Cursor[]): Promise<void> {
    const { clock } = this.client.host;
    const topics = nested(
      cursors,
      ({ partition, offset }) => ({ partition, fetchOffset: offset, partitionMaxBytes: PARTITION_BYTES }),
    ).map(({ name, partitions }) => ({ topic: name, partitions }));
    const limits = { maxWaitMs: WAIT_MS, minBytes: 1, maxBytes: FETCH_BYTES };
    const startMs = clock.monotonicMs();
    const { responses } = accepted(
      await leader.call(fetchApi, { ...limits, isolationLevel: this.options.isolation, topics }, CALL),
    );
    const fetchMs = clock.monotonicMs() - startMs;
    this.#retryTimeoutMs = OUTAGE_TIMEOUT_MS;

    const asked = byName(cursors);
    const arrivals: Arrival[] = [];
    let hasFailed = false;
    for (const answer of flattened(responses.map(({ topic, partitions }) => ({ name: topic, partitions })))) {
      const from = asked.get(nameOf(answer))!;
      const { topic, partition } = from;
      try {
        const isOutOfRange = answer.errorCode === ErrorCode.OffsetOutOfRange;
        const bytes = isOutOfRange ? NO_BYTES : acceptedByLeader(answer, from).records ?? NO_BYTES;
        const offset = isOutOfRange ? await this.#resetOffset(from) : offsetAfter(bytes, from);
        const records = visibleRecords(bytes, from, answer.abortedTransactions ?? []);
        const end = this.options.isolation === Isolation.Committed ? answer.lastStableOffset : answer.highWatermark;
        from.failingSinceMs = undefined;
        from.hasLeftMore = from.offset < offset && offset < end;
        if (offset !== from.offset) {
          arrivals.push({ from, bytes, page: { topic, partition, offset, records, fetchMs } });
        }
      } catch (error) {
        this.#noteFailure([from], error);
        hasFailed = true;
      }
    }
    for (const arrival of arrivals) this.#arrived.push(arrival); // At once, so that one poll has all that share a response.
    // One partition's error ends a fetch at once, so without a pause this would spin.
    if (hasFailed && this.#arrived.length === 0) await this.#pause(RETRY_MS);
  }

  async #resetOffset(from: Cursor): Promise<number> {
    const { isolation, restartAt, onOffsetReset } = this.options;
    const [start] = await positionsAt(this.client, [from], EARLIEST);
    const [{ offset }] = from.offset < start.offset
      ? [start]
      : await positionsAt(this.client, [from], restartAt, isolation);
    onOffsetReset(from, offset);
    return offset;
  }

  #noteFailure(cursors: readonly Cursor[], error: unknown): void {
    const nowMs = this.client.host.clock.monotonicMs();
    this.#leaders.forget();
    for (const cursor of cursors) {
      cursor.failingSinceMs ??= nowMs;
      if (!isRetriable(error) || nowMs - cursor.failingSinceMs > this.#retryTimeoutMs) this.#failure ??= error;
    }
  }

  #pause(delayMs: number): Promise<void> {
    return sleep(this.client.host.clock, delayMs, this.client.closed);
  }
}
