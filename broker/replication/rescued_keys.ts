/**
 * What a rescue does with a batch that has an idempotency key. Its script may have repeated the request in the leader's
 * history, in whole or in part and in any partition, or may still do so. Where that is in doubt, the records are stored
 * all the same, since twice beats never, and are counted as possible duplicates.
 */
import { readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, ignoreRefusal, KafkaError } from "../../protocol/errors.ts";
import { filterBatch } from "../../protocol/filter_batch.ts";
import { FINGERPRINTS, isKeyed, type KeyMark, nameOfKey, readMark, stampMark } from "../../protocol/keyed_batch.ts";
import { encodeBatch, type NewRecord, recordsIn } from "../../protocol/records.ts";
import type { Log } from "../../storage/log.ts";
import { recordCountOf, type RequestKeys } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import { NO_LEADER } from "../metadata/records.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { type Method, method } from "../peers/link.ts";
import { areAlike, Prefix, prefixOf } from "./request_prefix.ts";
import { appendSequel, beingRepeated, storeSequel } from "./request_sequel.ts";

/** More than one message can need. A comparison that is forgotten is made again. */
const MAX_COMPARISONS = 16_384;
/** More than any topic has partitions. */
const MAX_SPREAD = 2 ** 17;

const Key = is.tuple(is.integer, is.integer);

/** What the sender's log has under one key. */
const SentRequest = is.object({
  key: Key,
  offset: is.natural,
  count: is.natural,
  /** These three are those of its last batch. */
  fingerprint: is.natural,
  isLast: is.boolean,
  isSpread: is.boolean,
  /** Of its batch before the first that is in this message. */
  previousFingerprint: is.optional(is.natural),
  /** Is added when the leader asks for it. */
  prefix: is.optional(Prefix),
});
type SentRequest = is.Infer<typeof SentRequest>;

export const SentKeys = is.object({
  requests: is.array(SentRequest),
  /** For each batch with a key that the sender remembers: which request it is of, and how many records come before it. */
  places: is.array(is.nullable(is.object({ at: is.natural, recordsBefore: is.natural }))),
});
export type SentKeys = is.Infer<typeof SentKeys>;

/** The requests of which the leader must see the first `count` records before it stores anything of a message. */
export const WantedPrefixes = is.array(is.object({ at: is.natural, count: is.natural }));
export type WantedPrefixes = is.Infer<typeof WantedPrefixes>;

const readPrefix = method(
  "readRequestPrefix",
  is.object({ ...TopicIdPartition.fields, key: Key, count: is.natural }),
  Prefix,
);

export function describeKeys(keys: RequestKeys, batches: readonly Uint8Array[]): SentKeys {
  const requests: SentRequest[] = [];
  const places: SentKeys["places"][number][] = batches.map(() => null);
  const keyed = batches.keys().filter((i) => isKeyed(readBatchHeader(batches[i])));
  for (const indexes of Map.groupBy(keyed, (i) => nameOfKey(readMark(batches[i]).key)).values()) {
    const indexAt = new Map(indexes.map((i) => [readBatchHeader(batches[i]).baseOffset, i]));
    const stored = keys.batchesOf(readMark(batches[indexes[0]]).key);
    const first = stored.findIndex(({ baseOffset }) => indexAt.has(baseOffset));
    if (first < 0) continue;
    let count = 0;
    for (const { baseOffset, nextOffset } of stored) {
      if (indexAt.has(baseOffset)) places[indexAt.get(baseOffset)!] = { at: requests.length, recordsBefore: count };
      count += nextOffset - baseOffset;
    }
    const { key, fingerprint, isLast, isSpread } = stored.at(-1)!;
    const previousFingerprint = stored[first - 1]?.fingerprint;
    requests.push({ key, offset: stored[0].baseOffset, count, fingerprint, isLast, isSpread, previousFingerprint });
  }
  return { requests, places };
}

export async function withPrefixes(log: Log, sent: SentKeys, wanted: WantedPrefixes): Promise<SentKeys> {
  const requests = [...sent.requests];
  for (const { at, count } of wanted) {
    requests[at] = { ...requests[at], prefix: await prefixOf(log, requests[at].key, count) };
  }
  return { ...sent, requests };
}

/** What one partition has under a key in the leader's history. */
interface Held {
  readonly index: number;
  readonly offset: number;
  readonly nextOffset: number;
  readonly count: number;
  readonly fingerprint: number;
  readonly isComplete: boolean;
  readonly isSpread: boolean;
}

export interface KeyContext extends Cluster {
  readonly replicas: Replicas;
  readonly keyedWrites: {
    flag(partition: Partition, mark: Pick<KeyMark, "key" | "fingerprint" | "isSpread">): Disposable;
    rivalOf(partition: Partition, mark: Pick<KeyMark, "key" | "fingerprint" | "isSpread">): Promise<Held | undefined>;
  };
}

/** Answers what the leaders of a topic's other partitions ask during their rescues. */
export function serveKeyJudges({ peers, replicas }: KeyContext): void {
  peers.handle(storeSequel, (sequel) => appendSequel(replicas.leader({ id: sequel.topicId }, sequel.index), sequel));
  peers.handle(
    readPrefix,
    ({ topicId, index, key, count }) => prefixOf(replicas.leader({ id: topicId }, index).log, key, count),
  );
}

/** "same" also if one history has only the start of what the other has, or nothing. */
type Likeness = "same" | "different" | "unknown";

/** Where a request goes on whose start the leader's history has. `after` rises as batches are stored. */
export interface Sequel {
  readonly index: number;
  readonly keepsValuesFrom?: number;
  after: number;
}

interface Verdict {
  readonly sequel?: Sequel;
  readonly likeness: Likeness;
  /** Whether the request can go on under its key in this partition. */
  readonly keepsKey: boolean;
  /** How many of its records need no rescue. It rises as batches are stored. */
  heldCount: number;
}

/** What is to be stored of a batch. */
export interface Remainder {
  readonly batch: Uint8Array;
  readonly keepsKey: boolean;
  /** Whether the leader's history may have these records too, or a repeat may store them again. */
  readonly mayDouble: boolean;
  /** If so, it is to be stored there instead. */
  readonly sequel?: Sequel;
}

/** The leader's side, for one window of a rescue. */
export class KeyJudge {
  readonly #comparisons = new Map<string, Likeness>();
  /** Each search would wait again for a partition that has no leader. */
  #hasSearchFailed = false;

  constructor(
    private readonly node: KeyContext,
    private readonly partition: Partition,
    private readonly forkOffset: number,
    private readonly isCompacted: boolean,
  ) {}

  /** Until it is disposed of, no other partition takes these keys for a new request. */
  flag({ requests }: SentKeys): Disposable {
    const flags = new DisposableStack();
    for (const request of requests) flags.use(this.node.keyedWrites.flag(this.partition, request));
    return flags;
  }

  /** Unless prefixes are `wanted`, `remainderOf` decides on each batch in order. That holds while `checkUnchanged` passes. */
  async judge({ requests, places }: SentKeys) {
    const endsOf = () => requests.map(({ key }) => this.partition.log.requestKeys.newest(key)?.nextOffset).join();
    const ends = endsOf();
    if (this.#comparisons.size > MAX_COMPARISONS) this.#comparisons.clear();
    // They are asked together so that they share one search.
    const found = await Promise.all(requests.map((request) => this.#find(request)));
    const wanted: WantedPrefixes[number][] = [];
    const verdicts: Verdict[] = [];
    for (const [at, request] of requests.entries()) {
      const held = found[at];
      if (!held || held === "unknown") {
        verdicts[at] = { likeness: held ?? "same", keepsKey: true, heldCount: 0 };
        continue;
      }
      const likeness = this.#likenessAtSight(request, held) ?? await this.#compare(request, held);
      if (!likeness) wanted.push({ at, count: Math.min(request.count, held.count) });
      const keepsKey = likeness === "same" && held.index === this.partition.id.index;
      const sequel = likeness === "same" ? this.#sequelOf(held) : undefined;
      verdicts[at] = {
        likeness: likeness ?? "unknown",
        keepsKey,
        sequel,
        heldCount: likeness === "same" ? held.count : 0,
      };
    }
    const checkUnchanged = () => {
      if (endsOf() !== ends) throw beingRepeated();
    };
    const decide = (batch: Uint8Array, i: number): Remainder | undefined => {
      const place = places[i];
      return place ? remainderOf(batch, place.recordsBefore, verdicts[place.at]) : this.#withoutPlace(batch);
    };
    return { wanted, checkUnchanged, remainderOf: decide };
  }

  async storeSequel(bytes: Uint8Array, sequel: Sequel): Promise<void> {
    sequel.after = await this.#callLeader(storeSequel, { topicId: this.partition.id.topicId, ...sequel, bytes });
  }

  /** In a compacted topic it is needed in this partition too, or the request's own start would pass for a later value. */
  #sequelOf({ index, offset, nextOffset: after }: Held): Sequel | undefined {
    const isHere = index === this.partition.id.index;
    if (this.isCompacted) return { index, after, keepsValuesFrom: isHere ? this.forkOffset : offset };
    return isHere ? undefined : { index, after };
  }

  #callLeader<Request extends TopicIdPartition, Response>(method: Method<Request, Response>, request: Request) {
    const leader = this.node.metadata.image.partition(request)?.leader ?? NO_LEADER;
    if (leader === NO_LEADER) throw new KafkaError(ErrorCode.LeaderNotAvailable, "A partition has lost its leader");
    return callNode(this.node, leader, method, request, "bulk");
  }

  /** If the sender has forgotten a key, it cannot say which request that was. */
  #withoutPlace(batch: Uint8Array): Remainder {
    const newest = isKeyed(readBatchHeader(batch)) && this.partition.log.requestKeys.newest(readMark(batch).key);
    return { batch, keepsKey: false, mayDouble: !!newest && newest.baseOffset >= this.forkOffset };
  }

  async #find(request: SentRequest): Promise<Held | "unknown" | undefined> {
    const { partition, partition: { id: { index } } } = this;
    const batches = partition.log.requestKeys.batchesOf(request.key);
    if (batches.length > 0) {
      const { nextOffset, fingerprint, isLast: isComplete, isSpread } = batches.at(-1)!;
      return {
        index,
        offset: batches[0].baseOffset,
        nextOffset,
        count: recordCountOf(batches),
        fingerprint,
        isComplete,
        isSpread,
      };
    }
    if (this.#hasSearchFailed) return "unknown";
    return await this.node.keyedWrites.rivalOf(partition, request).catch((error) => {
      ignoreRefusal(error);
      this.#hasSearchFailed = true;
      return "unknown" as const;
    });
  }

  /** Undefined if it takes a look at the records. */
  #likenessAtSight(sent: SentRequest, held: Held): Likeness | undefined {
    const isHere = held.index === this.partition.id.index;
    // The sender had let the key expire, and then took it for a new request.
    if (isHere && held.offset < this.forkOffset && held.offset !== sent.offset) return "different";
    if (held.isSpread !== sent.isSpread) return "different";
    if (held.fingerprint === sent.fingerprint) return "same";
    if (sent.isSpread) {
      // One envelope's fingerprints differ by as much as the numbers of partitions over which it was spread.
      const distance = Math.abs(held.fingerprint - sent.fingerprint);
      return Math.min(distance, FINGERPRINTS - distance) < MAX_SPREAD ? "unknown" : "different";
    }
    if ((held.isComplete && held.count <= sent.count) || (sent.isLast && sent.count <= held.count)) return "different";
    return held.fingerprint === sent.previousFingerprint ? "same" : undefined;
  }

  /** Undefined until the sender has given its prefix. */
  async #compare({ key, count: sentCount, prefix }: SentRequest, held: Held): Promise<Likeness | undefined> {
    const name = `${nameOfKey(key)} ${held.fingerprint}`;
    const count = Math.min(sentCount, held.count);
    if (this.#comparisons.has(name) || prefix?.count !== count) return this.#comparisons.get(name);
    const place = { topicId: this.partition.id.topicId, index: held.index };
    const isAlike = areAlike(prefix, await this.#callLeader(readPrefix, { ...place, key, count }));
    const likeness = isAlike === undefined ? "unknown" : isAlike ? "same" : "different";
    this.#comparisons.set(name, likeness);
    return likeness;
  }
}

function remainderOf(batch: Uint8Array, recordsBefore: number, verdict: Verdict): Remainder | undefined {
  const { baseOffset, nextOffset } = readBatchHeader(batch);
  const recordsAfter = recordsBefore + nextOffset - baseOffset;
  const { heldCount, likeness } = verdict;
  if (recordsAfter <= heldCount) return undefined;
  const keepsKey = verdict.keepsKey && recordsBefore <= heldCount;
  const sequel = recordsBefore <= heldCount ? verdict.sequel : undefined;
  if (keepsKey || sequel) verdict.heldCount = recordsAfter;
  return {
    batch: recordsBefore < heldCount ? withoutFirst(batch, heldCount - recordsBefore) : batch,
    keepsKey,
    sequel,
    mayDouble: likeness === "unknown" || (likeness === "same" && !keepsKey && !sequel),
  };
}

/** Drops `count` offsets from the front. The others stay, even if compaction has emptied them, since a repeat counts them. */
function withoutFirst(batch: Uint8Array, count: number): Uint8Array {
  const { baseOffset, nextOffset, codec, baseTimestamp: timestamp } = readBatchHeader(batch);
  const records = new Map<number, NewRecord>(recordsIn(batch).map((it) => [it.offset - baseOffset - count, it]));
  const padded = Array.from(
    { length: nextOffset - baseOffset - count },
    (_, offset) => records.get(offset) ?? { key: null, value: null, timestamp },
  );
  const rest = filterBatch(encodeBatch(padded, { codec }), ({ offset }) => records.has(offset));
  stampMark(rest, { ...readMark(batch), isFirst: false });
  return rest;
}
