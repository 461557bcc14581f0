/**
 * What a rescue does with a batch that has an idempotency key. Its script may have repeated the request in the leader's
 * history, in whole or in part and in any partition, or may still do so. Where that is in doubt, the records are stored
 * all the same, since twice beats never, and are counted as possible duplicates.
 */
import { readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, ignoreRefusal, KafkaError } from "../../protocol/errors.ts";
import { filterBatch } from "../../protocol/filter_batch.ts";
import { isKeyed, nameOfKey, readMark, stampMark } from "../../protocol/keyed_batch.ts";
import { encodeBatch, type NewRecord, recordsIn } from "../../protocol/records.ts";
import { recordCountOf } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import { NO_LEADER } from "../metadata/records.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { type Method, method } from "../peers/link.ts";
import { areAlike, ContentCounts, countContents, Prefix, prefixOf } from "./request_prefix.ts";
import { appendSequel, beingRepeated, storeSequel } from "./request_sequel.ts";
import { type Held, isRespread, RespreadPart, type Spreads } from "./respread_envelope.ts";
import { Key, type SentKeys, type SentRequest, type WantedPrefixes } from "./sent_keys.ts";

/** More than one message can need. A comparison that is forgotten is made again. */
const MAX_COMPARISONS = 16_384;

const readPrefix = method(
  "readRequestPrefix",
  is.object({ ...TopicIdPartition.fields, key: Key, count: is.natural }),
  Prefix,
);

const readContents = method(
  "countRequestContents",
  is.object({ ...TopicIdPartition.fields, key: Key, count: is.natural, contents: is.array(is.string) }),
  ContentCounts,
);

/** What is rescued, as its sender describes it. */
export const RescueScope = is.object({
  /** Where the two logs diverge. */
  offset: is.natural,
  /** If so, only the last record of each key is sent, and a key that the leader has written since keeps that value. */
  isCompacted: is.boolean,
  /** If the log is of another topic with that name. */
  source: is.optional(is.object({ index: is.natural, partitionCount: is.natural })),
});
type RescueScope = is.Infer<typeof RescueScope>;

export interface KeyContext extends Cluster {
  readonly replicas: Replicas;
  readonly keyedWrites: {
    flag(partition: Partition, request: SentRequest): Disposable;
    rivalOf(partition: Partition, request: SentRequest): Promise<Held | undefined>;
    partsOf(partition: Partition, request: Pick<SentRequest, "key" | "fingerprint" | "isSpread">): Promise<Held[]>;
  };
}

/** Answers what the leaders of a topic's other partitions ask during their rescues. */
export function serveKeyJudges({ peers, replicas }: KeyContext): void {
  peers.handle(storeSequel, (sequel) => appendSequel(replicas.leader({ id: sequel.topicId }, sequel.index), sequel));
  peers.handle(
    readContents,
    ({ topicId, index, key, count, contents }) =>
      countContents(replicas.leader({ id: topicId }, index).log, key, count, contents),
  );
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
    private readonly scope: RescueScope,
  ) {}

  /** Until it is disposed of, no other partition takes these keys for a new request. */
  flag({ requests }: SentKeys): Disposable {
    const flags = new DisposableStack();
    for (const request of requests) flags.use(this.node.keyedWrites.flag(this.partition, request));
    return flags;
  }

  /** Unless prefixes are `wanted`, `remainderOf` decides on each batch in order. That holds while `checkUnchanged` passes. */
  async judge({ requests, places }: SentKeys, batches: readonly Uint8Array[]) {
    const endsOf = () => requests.map(({ key }) => this.partition.log.requestKeys.newest(key)?.nextOffset).join();
    const ends = endsOf();
    if (this.#comparisons.size > MAX_COMPARISONS) this.#comparisons.clear();
    // They are asked together so that they share one search.
    const found = await Promise.all(requests.map((request) => this.#find(request)));
    const wanted: WantedPrefixes[number][] = [];
    const verdicts: Verdict[] = [];
    const indexesAt = Map.groupBy(places.keys(), (i) => places[i]?.at);
    const allParts = await Promise.all(requests.map((request, at) => this.#partsIfRespread(request, found[at])));
    /** By the index of each batch that is matched by content. */
    const unheld = new Map<number, Uint8Array | undefined>();
    for (const [at, request] of requests.entries()) {
      const [held, parts] = [found[at], allParts[at]];
      if (parts) {
        const indexes = indexesAt.get(at)!;
        const part = await this.#match(request, indexes.map((i) => batches[i]), parts);
        const count = places[indexes[0]]!.recordsBefore;
        if (request.earlier) part.passEarlier(request.earlier);
        else if (count > 0 && part.needsEarlier) wanted.push({ at, count, contents: part.contents });
        for (const i of indexes) unheld.set(i, part.unheldOf(batches[i]));
        continue;
      }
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
    const decide = (i: number): Remainder | undefined => {
      const [batch, place, rest] = [batches[i], places[i], unheld.get(i)];
      // These are no start of any part of the leader's spread, so they cannot have its key, and a repeat would add them.
      if (unheld.has(i)) return rest && { batch: rest, keepsKey: false, mayDouble: true };
      return place ? remainderOf(batch, place.recordsBefore, verdicts[place.at]) : this.#withoutPlace(batch);
    };
    const isHeldByContent = (i: number) => unheld.has(i) && !unheld.get(i);
    return { wanted, checkUnchanged, isHeldByContent, remainderOf: decide };
  }

  async storeSequel(bytes: Uint8Array, sequel: Sequel): Promise<void> {
    sequel.after = await this.#callLeader(storeSequel, { topicId: this.partition.id.topicId, ...sequel, bytes });
  }

  get #spreads(): Spreads {
    const { scope: { source }, partition: { id: { topicId, index } } } = this;
    const heldLimit = this.node.metadata.image.topicsById.get(topicId)?.partitions.length ?? 0;
    return { sentIndex: source?.index ?? index, sentLimit: source?.partitionCount ?? heldLimit, heldLimit };
  }

  /** All that the topic has under the key, if the request must be matched by content. */
  async #partsIfRespread(sent: SentRequest, held: Held | "unknown" | undefined): Promise<Held[] | undefined> {
    const spreads = this.#spreads;
    // Where several partitions are merged into one, their parts of an envelope would be taken for each other.
    const isFolded = sent.isSpread && spreads.sentIndex !== this.partition.id.index;
    if (!isFolded && !(typeof held === "object" && isRespread(sent, held, spreads))) return undefined;
    const parts = await this.#search(() => this.node.keyedWrites.partsOf(this.partition, sent));
    return parts !== "unknown" ? parts : typeof held === "object" ? [held] : [];
  }

  async #match(sent: SentRequest, batches: readonly Uint8Array[], parts: readonly Held[]): Promise<RespreadPart> {
    const part = new RespreadPart(sent, batches);
    const question = { topicId: this.partition.id.topicId, key: sent.key, contents: part.contents };
    const countIn = ({ index, count }: Held) => this.#callLeader(readContents, { ...question, index, count });
    await part.match(parts, this.#spreads, countIn);
    return part;
  }

  /** In a compacted topic it is needed in this partition too, or the request's own start would pass for a later value. */
  #sequelOf({ index, offset, nextOffset: after }: Held): Sequel | undefined {
    const isHere = index === this.partition.id.index;
    if (this.scope.isCompacted) return { index, after, keepsValuesFrom: isHere ? this.scope.offset : offset };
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
    return { batch, keepsKey: false, mayDouble: !!newest && newest.baseOffset >= this.scope.offset };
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
    return await this.#search(() => this.node.keyedWrites.rivalOf(partition, request));
  }

  /** A partition may stay without a leader for good, so a rescue that waited for one could hide its records for good. */
  async #search<Found>(search: () => Promise<Found>): Promise<Found | "unknown"> {
    if (this.#hasSearchFailed) return "unknown";
    return await search().catch((error) => {
      ignoreRefusal(error);
      this.#hasSearchFailed = true;
      return "unknown" as const;
    });
  }

  /** Undefined if it takes a look at the records. */
  #likenessAtSight(sent: SentRequest, held: Held): Likeness | undefined {
    const isHere = held.index === this.partition.id.index;
    // The sender had let the key expire, and then took it for a new request.
    if (isHere && held.offset < this.scope.offset && held.offset !== sent.offset) return "different";
    if (held.isSpread !== sent.isSpread) return "different";
    if (held.fingerprint === sent.fingerprint) return "same";
    if (sent.isSpread) return "different";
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
