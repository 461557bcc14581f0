/**
 * In a fetch session (KIP-227), a request names only the partitions whose position has changed, and the response only
 * those that have news. A partition in which the consumer has caught up is not even looked at until it changes.
 */
import { Cleanup } from "../../host/async.ts";
import { KafkaError } from "../../protocol/errors.ts";
import type { TopicRef } from "../metadata/image.ts";
import type { Fetched, FetchTarget } from "../partitions/fetch.ts";
import type { Partition } from "../partitions/partition.ts";

const MAX_EPOCH = 0x7fffffff;
/** Retention moves a log's start without telling anybody, so every partition is looked at this often. */
const REVIEW_MS = 30_000;
/** About what a partition costs in a session, apart from its topic's name. */
const PARTITION_BYTES = 640;

export interface PartitionName {
  readonly topic: TopicRef;
  readonly index: number;
}

/** What a request says about one partition. */
export interface Wanted extends PartitionName, FetchTarget {
  readonly currentLeaderEpoch: number;
}

export interface CachedPartition extends Wanted {
  /** As the consumer last heard them. */
  highWatermark: number;
  startOffset: number;
  watched?: Partition;
  subscription?: Disposable;
}

/** Serves one request at a time. */
export class FetchSession implements Disposable {
  readonly #partitions = new Map<string, CachedPartition>();
  /** Those that returned records last come last, so that a byte limit starves none. */
  readonly #due = new Set<CachedPartition>();
  #epoch = 0;
  #bytes = 0;
  #nextReviewMs = 0;
  #wake?: () => void;
  #isClosed = false;

  constructor(readonly id: number, readonly usesTopicIds: boolean) {}

  /** The one that the next request must have. */
  get epoch(): number {
    return this.#epoch;
  }

  get bytes(): number {
    return this.#bytes;
  }

  get isEmpty(): boolean {
    return this.#partitions.size === 0;
  }

  get isWaiting(): boolean {
    return this.#wake !== undefined;
  }

  /** The partitions that may have news. It grows while a request waits. */
  get due(): ReadonlySet<CachedPartition> {
    return this.#due;
  }

  /** Takes in a request. */
  update(changed: readonly Wanted[], forgotten: readonly PartitionName[], nowMs: number): void {
    this.#epoch = this.#epoch % MAX_EPOCH + 1;
    for (const wanted of changed) this.#put(wanted);
    for (const name of forgotten) this.#forget(name);
    if (nowMs < this.#nextReviewMs) return;
    this.#nextReviewMs = nowMs + REVIEW_MS;
    for (const cached of this.#partitions.values()) this.#due.add(cached);
  }

  /** Has the next request look at every partition, since any may have a new ACL. */
  reviewSoon(): void {
    this.#nextReviewMs = 0;
  }

  /** Has the next request look at these, which may have a new leader or start. */
  review(changed: readonly Partition[]): void {
    if (changed.length > this.#partitions.size) return this.reviewSoon();
    for (const { id: { topicId, topicName, index } } of changed) {
      const cached = this.#partitions.get(
        keyOf({ topic: this.usesTopicIds ? { id: topicId } : { name: topicName }, index }),
      );
      if (cached) this.#due.add(cached);
    }
  }

  /** Calls back whenever a partition that is followed has changed. */
  watch(wake: () => void): Disposable {
    this.#wake = wake;
    return new Cleanup(() => this.#wake = undefined);
  }

  /** Call before each read of the partition, so that no change after it is missed. */
  follow(cached: CachedPartition, partition: Partition): Partition {
    if (cached.watched === partition || this.#isClosed) return partition;
    cached.subscription?.[Symbol.dispose]();
    cached.watched = partition;
    cached.subscription = partition.watch(() => {
      this.#due.add(cached);
      this.#wake?.();
    });
    return partition;
  }

  /** Notes a result as sent, and returns whether the response must list it. */
  settle(cached: CachedPartition, result: Fetched): boolean {
    if (result instanceof KafkaError) {
      cached.highWatermark = -1; // So that the partition is listed again once the error has passed.
      return true;
    }
    const { batches, divergence, partition: { highWatermark, startOffset } } = result;
    const hasMoved = highWatermark !== cached.highWatermark || startOffset !== cached.startOffset;
    cached.highWatermark = highWatermark;
    cached.startOffset = startOffset;
    if (divergence) return true;
    if (batches || cached.offset >= highWatermark) this.#due.delete(cached);
    if (batches) this.#due.add(cached);
    return hasMoved || batches !== undefined;
  }

  [Symbol.dispose](): void {
    this.#isClosed = true;
    for (const { subscription } of this.#partitions.values()) subscription?.[Symbol.dispose]();
  }

  #put(wanted: Wanted): void {
    const key = keyOf(wanted);
    let cached = this.#partitions.get(key);
    if (cached) {
      Object.assign(cached, wanted);
    } else {
      cached = { ...wanted, highWatermark: -1, startOffset: -1, watched: undefined, subscription: undefined };
      this.#partitions.set(key, cached);
      this.#bytes += bytesFor(wanted);
    }
    this.#due.add(cached);
  }

  #forget(name: PartitionName): void {
    const key = keyOf(name);
    const cached = this.#partitions.get(key);
    if (!cached) return;
    cached.subscription?.[Symbol.dispose]();
    this.#partitions.delete(key);
    this.#due.delete(cached);
    this.#bytes -= bytesFor(name);
  }
}

export function nameOrId(topic: TopicRef): string {
  return "id" in topic ? topic.id : topic.name;
}

/** The most that a request can add to a session. */
export function bytesToCache(partitions: readonly PartitionName[]): number {
  return partitions.reduce((sum, name) => sum + bytesFor(name), 0);
}

function keyOf({ topic, index }: PartitionName): string {
  return `${index} ${nameOrId(topic)}`;
}

function bytesFor({ topic }: PartitionName): number {
  return PARTITION_BYTES + 4 * nameOrId(topic).length;
}
