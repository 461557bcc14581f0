/**
 * Finds out whether a copy has missed a tombstone, with no trust in any clock: it has if it holds a live key of which the
 * source has no record at all. That takes one more reading of the source's partition, of which only hashes are kept.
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
import type { SourceTopic } from "./source_topics.ts";

/** Of the share for background work. */
const MEMORY_FRACTION = 1 / 2;
const READ_BYTES = 256 * 1024;
/** Of keys that are live in the copy so far and missing at the source. A later tombstone may yet clear each. */
const MAX_SUSPECTS = 100_000;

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
  const tooMany = "The source may have removed tombstones before they were copied, and has too many keys to tell";
  share.take(memoryBytes);
  try {
    const sourceStart = await readSource(client, options, source, id.index, keys);
    if (keys.hasOverflowed) return tooMany;
    keys.sort();
    const suspects = new Set<number>();
    const [{ startOffset, highWatermark }] = await context.router.listAllOffsets({ partitions: [id] });
    const fromOffset = Math.max(startOffset, sourceStart);
    for (let offset = fromOffset; offset < highWatermark;) {
      const { bytes, nextOffset } = await context.router.read({ ...id, offset, maxBytes: READ_BYTES });
      if (nextOffset <= offset) {
        throw new KafkaError(ErrorCode.OffsetNotAvailable, "The copy cannot be read to its end");
      }
      for (const { hash, isTombstone } of keysIn(bytes, fromOffset, source)) {
        if (isTombstone) suspects.delete(hash);
        else if (!keys.has(hash)) suspects.add(hash);
      }
      if (suspects.size > MAX_SUSPECTS) return tooMany;
      offset = nextOffset;
      await sleep(context.host.clock, 0);
    }
    if (suspects.size === 0) return undefined;
    return `It held ${suspects.size} key(s) that the source deleted more than delete.retention.ms before this site asked`;
  } finally {
    share.release(memoryBytes);
  }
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
    if (nextOffset >= stableOffset || keys.hasOverflowed || parent.closed.aborted) outcome.resolve(startOffset);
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

/** Takes eight bytes for each, where a `Set` takes five times that. */
class HashSet {
  hasOverflowed = false;
  readonly #hashes: Float64Array;
  #count = 0;

  constructor(bytes: number) {
    this.#hashes = new Float64Array(Math.floor(bytes / Float64Array.BYTES_PER_ELEMENT));
  }

  add(hash: number): void {
    if (this.hasOverflowed) return;
    this.#hashes[this.#count++] = hash;
    if (this.#count < this.#hashes.length) return;
    this.sort();
    // With less room than this, it would do little but sort.
    this.hasOverflowed = this.#count > 0.9 * this.#hashes.length;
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
