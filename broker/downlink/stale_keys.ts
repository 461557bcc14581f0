/**
 * Finds out whether a copy has missed a tombstone, with no trust in any clock: it has if it holds a live key of which the
 * source has no record at all. That takes one more reading of the source's partition, of which only hashes are kept.
 * If they do not all fit, each reading settles one range of hashes, and the next takes up where that range ends.
 */
import { sleep } from "../../host/async.ts";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import type { Client } from "../../protocol/client/client.ts";
import { MAX_EXPANDED_BYTES, unreadable } from "../../protocol/client/fetched.ts";
import { Follower, type FollowOptions, type SourceStretch } from "../../protocol/client/follower.ts";
import { xxhash32 } from "../../protocol/compression/xxhash32.ts";
import { crc32c } from "../../protocol/crc32c.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { walkRecords } from "../../protocol/records.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { DownlinkContext } from "./context.ts";
import { batchesBetween } from "./reading.ts";
import type { SourceTopic } from "./source_topics.ts";

/** Of the share for background work. */
const MEMORY_FRACTION = 1 / 2;
/** Of keys that are live in the copy so far and missing at the source. A later tombstone may yet clear each. */
const MAX_SUSPECTS = 100_000;
/** Of a full set of hashes. With less room than the rest, it would do little but sort. */
const KEPT_FRACTION = 0.9;

/** Returns why the copy must be made again, if it must. Nothing may be appended meanwhile. Throws a `KafkaError`. */
export async function findStaleKeys(
  context: DownlinkContext,
  client: Client,
  options: FollowOptions,
  source: SourceTopic,
  id: TopicIdPartition,
): Promise<string | undefined> {
  const share = context.memory.shares.background;
  const memoryBytes = Math.floor(MEMORY_FRACTION * share.limitBytes);
  const keys = new HashSet(memoryBytes);
  share.take(memoryBytes);
  try {
    do {
      const sourceStart = await readSource(client, options, source, id.index, keys);
      keys.sort();
      const count = await countMissing(context, source, id, sourceStart, keys);
      if (count > 0) {
        return `It held at least ${count} key(s) that the source deleted more than delete.retention.ms before this site asked`;
      }
    } while (keys.startNextRange());
  } finally {
    share.release(memoryBytes);
  }
}

/** Counts the copy's live keys that are in the range of `keys`, but not among them. May narrow that range. */
async function countMissing(
  context: DownlinkContext,
  source: SourceTopic,
  id: TopicIdPartition,
  sourceStart: number,
  keys: HashSet,
): Promise<number> {
  let suspects = new Set<number>();
  const [{ startOffset, highWatermark }] = await context.router.listAllOffsets({ partitions: [id] });
  const fromOffset = Math.max(startOffset, sourceStart);
  for await (const bytes of batchesBetween(context, id, fromOffset, highWatermark)) {
    for (const { hash, isTombstone } of keysIn(bytes, fromOffset, source)) {
      if (isTombstone) suspects.delete(hash);
      else if (keys.covers(hash) && !keys.has(hash)) suspects.add(hash);
      if (suspects.size <= MAX_SUSPECTS) continue;
      suspects = new Set(keys.narrowToMostOf(Float64Array.from(suspects).sort()));
    }
  }
  return suspects.size;
}

/** Reads until it has caught up, and returns where the source then starts. */
async function readSource(
  parent: Client,
  options: FollowOptions,
  source: SourceTopic,
  partition: number,
  keys: HashSet,
): Promise<number> {
  using client = parent.fork();
  const outcome = Promise.withResolvers<number>();
  const store = async ({ bytes, offset, nextOffset, startOffset, stableOffset }: SourceStretch) => {
    for (const { hash } of keysIn(bytes, offset, source)) keys.add(hash);
    if (nextOffset >= stableOffset || parent.closed.aborted) outcome.resolve(startOffset);
    await sleep(client.host.clock, 0);
  };
  const follower = new Follower(client, { store, onFailure: (_, error) => outcome.reject(error) }, options);
  follower.follow({ topic: source.name, topicId: source.id, partition, offset: 0, leaderEpoch: -1 });
  follower.run().catch(outcome.reject);
  const startOffset = await outcome.promise;
  if (parent.closed.aborted) throw new KafkaError(ErrorCode.NetworkException, "The client is closed");
  return startOffset;
}

function* keysIn(bytes: Uint8Array, fromOffset: number, { name }: SourceTopic) {
  for (const batch of batchesIn(bytes)) {
    try {
      for (const { offset, cursor } of walkRecords(batch, MAX_EXPANDED_BYTES)) {
        const key = offset >= fromOffset && cursor.key();
        // 53 bits, which is all that a number holds.
        if (key) yield { hash: (crc32c(key) >>> 0) * 2 ** 21 + (xxhash32(key) >>> 11), isTombstone: !cursor.hasValue };
      }
    } catch (cause) {
      throw unreadable(readBatchHeader(batch), name, cause);
    }
  }
}

/** Holds the hashes of one range, which it narrows to stay within its memory. Takes eight bytes for each, a fifth of a `Set`'s. */
class HashSet {
  readonly #hashes: Float64Array;
  #count = 0;
  #rangeStart = 0;
  #rangeEnd = Infinity;

  constructor(bytes: number) {
    this.#hashes = new Float64Array(Math.floor(bytes / Float64Array.BYTES_PER_ELEMENT));
  }

  covers(hash: number): boolean {
    return hash >= this.#rangeStart && hash < this.#rangeEnd;
  }

  add(hash: number): void {
    if (!this.covers(hash)) return;
    this.#hashes[this.#count++] = hash;
    if (this.#count < this.#hashes.length) return;
    this.sort();
    if (this.#count <= KEPT_FRACTION * this.#hashes.length) return;
    this.#count = this.narrowToMostOf(this.#hashes.subarray(0, this.#count)).length;
  }

  /** Ends the range before the highest of these hashes, and returns those that are still in it. */
  narrowToMostOf(sorted: Float64Array): Float64Array {
    const count = Math.floor(KEPT_FRACTION * sorted.length);
    this.#rangeEnd = sorted[count];
    return sorted.subarray(0, count);
  }

  /** Empties it. Returns false if this range was the last. */
  startNextRange(): boolean {
    [this.#rangeStart, this.#rangeEnd, this.#count] = [this.#rangeEnd, Infinity, 0];
    return this.#rangeStart < Infinity;
  }

  /** Also removes those that it has twice. */
  sort(): void {
    const sorted = this.#hashes.subarray(0, this.#count).sort();
    this.#count = 0;
    for (const hash of sorted) if (hash !== sorted[this.#count - 1]) sorted[this.#count++] = hash;
  }

  /** Only after `sort`. */
  has(hash: number): boolean {
    let [low, high] = [0, this.#count];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.#hashes[middle] < hash) low = middle + 1;
      else high = middle;
    }
    return low < this.#count && this.#hashes[low] === hash;
  }
}
