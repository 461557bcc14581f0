/**
 * Follows partitions of another cluster, and hands their committed records to a sink as stretches. Each leader has one
 * fetch under way while the sink stores what its last one brought, so at most twice `maxBytes` are held, or one batch if
 * that is larger. Fetches name the topic's id and the last leader epoch, so two histories of a log are never joined.
 * A restored source can reach the same epoch and offset again, so after any break the sink's last record is compared first.
 */
import { sleep, WakeableSleep } from "../../host/async.ts";
import { Backoff } from "../../host/retry.ts";
import type { ResponseOf } from "../api.ts";
import { ErrorCode, isRefusal, isRetriableCode, isUnknownTopicCode, KafkaError } from "../errors.ts";
import { fetchApi } from "../messages/fetch.ts";
import { NO_BYTES, ZERO_UUID } from "../schema.ts";
import type { Client } from "./client.ts";
import { FetchSizer } from "./fetch_sizer.ts";
import { offsetAfter, recordAt } from "./fetched.ts";
import { isMarked, type RecordMark } from "./last_record.ts";
import { EARLIEST, Isolation, LATEST, positionsAt } from "./offsets.ts";
import { nameOf, type Position, type TopicPartition } from "./partitions.ts";
import { accepted } from "./refusals.ts";
import { committedStretch, type FetchedStretch } from "./stretch.ts";

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 5000;
/** By now a broker has heard of an election, or has been shut out. */
const STALE_METADATA_MS = 60_000;
const MAX_KEPT_BYTES = 8 * 1024 * 1024;
const LAST_VERSION_WITH_NAMES = 12;
/** Later ones add only what brokers need among themselves. */
const LAST_VERSION = 15;

export interface SourcePosition extends Position {
  /** The source's. Zero if it has none. */
  readonly topicId: string;
  /** The source's, of the record before `offset`, or -1 if that is not known. */
  readonly leaderEpoch: number;
}

export interface SourceStretch extends FetchedStretch, TopicPartition {
  /** Where the source's log starts, or -1 if it does not say. */
  readonly startOffset: number;
  /** How far the source's log can be read. */
  readonly stableOffset: number;
  /** Set if the source has deleted all of this stretch, which then ends at its start. */
  readonly isDeleted: boolean;
}

/** The source's log is no longer the one that was being copied. */
export class Diverged extends KafkaError {
  constructor(message: string) {
    super(ErrorCode.OffsetOutOfRange, message);
  }
}

export interface LastRecord extends RecordMark {
  /** Of the batch that it is in, which is about what it takes to fetch it. */
  readonly batchBytes: number;
}

export interface Sink {
  /**
   * Gets each partition's stretches in order, one at a time, and empty ones while it is idle. Their bytes are reused once
   * the result settles. A `KafkaError` drops the partition.
   */
  store(stretch: SourceStretch): Promise<void>;
  /** The last that it holds below the position. A sink that has no such method has nothing compared. */
  lastRecord?(position: Position): Promise<LastRecord | undefined>;
  /** Unless the partition has been dropped, it is tried again without end. */
  onFailure(partition: TopicPartition, error: KafkaError, isDropped: boolean): void;
}

export interface FollowOptions {
  /** For one fetch from each leader, together. */
  readonly maxBytes: number;
  /** A partition whose next batch makes an answer larger is dropped, with MessageTooLarge. */
  readonly maxResponseBytes?: number;
  /** How long a leader may hold a fetch. A partition that is added waits for up to this long. */
  readonly maxWaitMs: number;
  /** Is told the size of each answer, and the next fetch waits for it. */
  pace?(bytes: number): Promise<void>;
}

interface Cursor extends TopicPartition {
  readonly topicId: string;
  offset: number;
  leaderEpoch: number;
  /** Since when the source has named an earlier epoch than `leaderEpoch`. */
  behindSinceMs?: number;
  leader?: { readonly id: number; readonly epoch: number };
  /** Whether the source has shown, since the last failure, that it has the sink's last record. */
  isCompared?: boolean;
  /** Set while that is being fetched. */
  last?: LastRecord;
}

/** What one fetch asks for. */
interface Round {
  readonly cursors: readonly Cursor[];
  readonly isComparison: boolean;
  readonly maxWaitMs: number;
}

type Answer = ResponseOf<typeof fetchApi>["responses"][number]["partitions"][number];

export class Follower {
  /** By name. Those that were served last come last, so that each has its turn when fetches are full. */
  readonly #cursors = new Map<string, Cursor>();
  readonly #busyLeaders = new Set<number>();
  /** By partition, so that its stretches stay in order when its leader changes. */
  readonly #storing = new Map<Cursor, Promise<void>>();
  /** By leader. Comparisons have their own, or each would undo the longer timeout that a failed fetch has earned. */
  readonly #sizers = new Map<string, FetchSizer>();
  /** By name: those that may have made an answer too large, and so are fetched alone. */
  readonly #suspects = new Set<string>();
  readonly #pause: WakeableSleep;
  readonly #backoff = new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS);
  readonly #bug = Promise.withResolvers<never>();

  constructor(private readonly client: Client, private readonly sink: Sink, private readonly options: FollowOptions) {
    this.#pause = new WakeableSleep(client.host.clock, client.closed);
  }

  follow({ topic, topicId, partition, offset, leaderEpoch }: SourcePosition): void {
    this.#cursors.set(nameOf({ topic, partition }), { topic, topicId, partition, offset, leaderEpoch });
    this.#pause.wake();
  }

  /** The sink gets no further stretch of it. */
  drop(partition: TopicPartition): void {
    this.#cursors.delete(nameOf(partition));
  }

  has(partition: TopicPartition): boolean {
    return this.#cursors.has(nameOf(partition));
  }

  /** Goes on until the client is disposed of. Rejects only with an error that is not a `KafkaError`. */
  run(): Promise<void> {
    return Promise.race([this.#dispatch(), this.#bug.promise]);
  }

  async #dispatch(): Promise<void> {
    const { client } = this;
    const lost = () => [...this.#cursors.values()].filter(({ leader }) => !leader);
    do {
      if (lost().length > 0) await this.#findLeaders(lost());
      for (const { leader } of this.#cursors.values()) {
        if (!leader || this.#busyLeaders.has(leader.id)) continue;
        this.#busyLeaders.add(leader.id);
        this.#followLeader(leader.id).catch(this.#bug.reject);
      }
      await sleep(client.host.clock, this.#backoff.next(), client.closed);
    } while (await this.#pause.sleep(lost().length > 0 ? 0 : Infinity));
  }

  async #findLeaders(cursors: readonly Cursor[]): Promise<void> {
    const byTopic = Map.groupBy(cursors, ({ topic }) => topic);
    const metadata = await this.client.metadata([...byTopic.keys()]).catch((error) => this.#fail(cursors, error));
    for (const { name, topicId, errorCode, partitions } of metadata?.topics ?? []) {
      for (const cursor of byTopic.get(name!) ?? []) {
        try {
          accepted({ errorCode });
          if (topicId !== cursor.topicId) throw new KafkaError(ErrorCode.UnknownTopicId, `${name} has been made anew`);
          const found = partitions.find(({ partitionIndex }) => partitionIndex === cursor.partition);
          if (!found || found.leaderId < 0) {
            throw new KafkaError(ErrorCode.LeaderNotAvailable, `${nameOf(cursor)} has no leader now`);
          }
          this.#checkEpoch(cursor, found.leaderEpoch);
          cursor.leader = { id: found.leaderId, epoch: found.leaderEpoch };
        } catch (error) {
          this.#fail([cursor], error);
        }
      }
    }
  }

  /** A deposed leader lacks the latest records, and must not be taken for one that has cut them. A restored one stays behind. */
  #checkEpoch(cursor: Cursor, epoch: number): void {
    if (epoch < 0 || epoch >= cursor.leaderEpoch) return void (cursor.behindSinceMs = undefined);
    const nowMs = this.client.host.clock.monotonicMs();
    const message = `The source has gone back to an earlier leader epoch of ${nameOf(cursor)} than was copied`;
    if (nowMs - (cursor.behindSinceMs ??= nowMs) > STALE_METADATA_MS) throw new Diverged(message);
    throw new KafkaError(ErrorCode.UnknownLeaderEpoch, message);
  }

  async #followLeader(leaderId: number): Promise<void> {
    // A fetch that waits for records must not hold up the look-ups.
    using client = this.client.fork();
    const close = () => client[Symbol.dispose]();
    this.client.closed.addEventListener("abort", close);
    let [buffer, lent] = [new AnswerBuffer(), new AnswerBuffer()];
    let round: Round | undefined;
    while (!this.client.closed.aborted) {
      const all = [...this.#cursors.values()].filter(({ leader }) => leader?.id === leaderId);
      if (all.length === 0) break;
      const { cursors, isComparison } = round = await this.#nextRound(all, round);
      if (cursors.length === 0) continue;
      const { answers = [], isThrottled = false } = await this.#fetch(client, leaderId, round, buffer).catch((error) =>
        isRefusal(error, ErrorCode.MessageTooLarge) ? this.#suspect(cursors) : this.#fail(all, error)
      ) ?? {};
      const byteCount = answers.reduce((sum, [, { records }]) =>
        sum + (records?.length ?? 0), 0);
      await Promise.all([...lent.readers, ...cursors.map((cursor) => this.#storing.get(cursor))]);
      for (const [cursor, answer] of answers) {
        if (!this.#isFollowed(cursor)) continue;
        const isCrowdedOut = byteCount > 0 || isThrottled;
        await (isComparison ? this.#compare(cursor, answer, isCrowdedOut) : this.#take(cursor, answer))
          .catch((error) => this.#fail([cursor], error));
      }
      buffer.readers = cursors.map((cursor) => this.#storing.get(cursor));
      [buffer, lent] = [lent, buffer];
      await this.options.pace?.(byteCount);
    }
    this.client.closed.removeEventListener("abort", close);
    this.#busyLeaders.delete(leaderId);
  }

  /** Comparing and copying take turns, so that a link which keeps breaking still brings something new. */
  async #nextRound(all: readonly Cursor[], previous?: Round): Promise<Round> {
    for (const cursor of all.filter(({ isCompared, last }) => !isCompared && !last)) {
      await this.#storing.get(cursor);
      if (!this.#isFollowed(cursor)) continue;
      try {
        cursor.last = await this.sink.lastRecord?.(cursor);
        cursor.isCompared = !cursor.last;
      } catch (error) {
        this.#fail([cursor], error);
      }
    }
    const ready = all.filter((cursor) => cursor.leader && this.#isFollowed(cursor));
    const suspect = ready.find((cursor) => this.#suspects.has(nameOf(cursor)));
    if (suspect) return { cursors: [suspect], isComparison: !suspect.isCompared, maxWaitMs: 0 };
    const { compared = [], due = [] } = Object.groupBy(ready, ({ isCompared }) => isCompared ? "compared" : "due");
    const isComparison = due.length > 0 && (compared.length === 0 || !previous?.isComparison);
    const maxWaitMs = due.length > 0 ? 0 : this.options.maxWaitMs;
    return { cursors: isComparison ? due : compared, isComparison, maxWaitMs };
  }

  /** An answer that is not read does not tell whose batch it has. */
  #suspect(cursors: readonly Cursor[]): undefined {
    for (const cursor of cursors) this.#suspects.add(nameOf(cursor));
    if (cursors.length > 1) return;
    const [cursor] = cursors;
    const message = `The batch at offset ${cursor.last?.offset ?? cursor.offset} of ${nameOf(cursor)} is larger than ` +
      `the ${this.options.maxResponseBytes} bytes that there is memory for`;
    this.#fail(cursors, new KafkaError(ErrorCode.MessageTooLarge, message), { mayRetry: false });
  }

  async #fetch(
    client: Client,
    leaderId: number,
    { cursors, isComparison, maxWaitMs }: Round,
    { bufferFor }: AnswerBuffer,
  ): Promise<{ answers: [Cursor, Answer][]; isThrottled: boolean }> {
    const leader = await client.broker(leaderId);
    const sizer = this.#sizers.getOrInsertComputed(
      `${leaderId} ${isComparison}`,
      () => new FetchSizer(client.host.clock),
    );
    const hasIds = cursors.every(({ topicId }) => topicId !== ZERO_UUID);
    const maxVersion = hasIds ? LAST_VERSION : LAST_VERSION_WITH_NAMES;
    const byTopic = Map.groupBy(cursors, ({ topic }) => topic);
    const shareBytes = this.options.maxBytes / this.#busyLeaders.size;
    const { responses, throttleTimeMs } = await sizer.run(shareBytes, (maxBytes, timeoutMs) => {
      const topics = Array.from(byTopic, ([topic, own]) => ({
        topic,
        topicId: own[0].topicId,
        partitions: own.map(({ partition, offset, leaderEpoch, leader, last }) => ({
          partition,
          fetchOffset: last?.offset ?? offset,
          lastFetchedEpoch: leaderEpoch,
          // A failed store may have dropped it while the connection was being made. Its answer is then ignored.
          currentLeaderEpoch: leader?.epoch ?? -1,
          partitionMaxBytes: last?.batchBytes ?? maxBytes,
        })),
      }));
      const { maxResponseBytes } = this.options;
      const request = { maxWaitMs, minBytes: 1, maxBytes, isolationLevel: Isolation.Committed, topics };
      return leader.call(fetchApi, request, { maxVersion, timeoutMs, bufferFor, maxResponseBytes }).then(accepted);
    });
    const names = new Map(cursors.map(({ topic, topicId }) => [topicId, topic]));
    const asked = new Map(cursors.map((cursor) => [nameOf(cursor), cursor]));
    const answers = responses.flatMap(({ topic, topicId, partitions }) =>
      partitions.flatMap((answer): [Cursor, Answer][] => {
        const cursor = asked.get(nameOf({ topic: topic || names.get(topicId)!, partition: answer.partitionIndex }));
        return cursor ? [[cursor, answer]] : [];
      })
    );
    return { answers, isThrottled: throttleTimeMs > 0 };
  }

  /** A record that retention or compaction has taken from the source tells nothing, and is let pass. */
  async #compare(cursor: Cursor, answer: Answer, isCrowdedOut: boolean): Promise<void> {
    const last = cursor.last!;
    const at = { ...cursor, offset: last.offset };
    if (answer.errorCode === ErrorCode.OffsetOutOfRange) await this.#endOfUncut(cursor);
    else {
      const bytes = recordsOf(cursor, answer);
      if (answer.lastStableOffset <= last.offset) {
        await this.#endOfUncut(cursor);
        const message = `The source does not show offset ${last.offset} of ${nameOf(cursor)} yet, which was copied`;
        throw new KafkaError(ErrorCode.OffsetNotAvailable, message);
      }
      if (isCrowdedOut && offsetAfter(bytes, at) === last.offset) return;
      const found = recordAt(bytes, at, answer.abortedTransactions ?? []);
      if (found && !(found.isVisible && isMarked(found.record, last))) {
        throw new Diverged(
          `The source has another record at offset ${last.offset} of ${nameOf(cursor)} than was copied`,
        );
      }
    }
    [cursor.isCompared, cursor.last] = [true, undefined];
  }

  async #take(cursor: Cursor, answer: Answer): Promise<void> {
    this.#suspects.delete(nameOf(cursor));
    const stretch = answer.errorCode === ErrorCode.OffsetOutOfRange
      ? await this.#deletedStretch(cursor)
      : stretchOf(cursor, answer);
    if (!this.#isFollowed(cursor)) return;
    this.#backoff.reset();
    if (stretch.nextOffset > cursor.offset) {
      cursor.offset = stretch.nextOffset;
      cursor.leaderEpoch = stretch.leaderEpoch;
      this.drop(cursor);
      this.#cursors.set(nameOf(cursor), cursor);
    }
    const stored = this.sink.store(stretch).catch((error) => this.#fail([cursor], error, { mayRetry: false }));
    this.#storing.set(cursor, stored.catch(this.#bug.reject).finally(() => this.#storing.delete(cursor)));
  }

  async #deletedStretch(cursor: Cursor): Promise<SourceStretch> {
    const { topic, partition, offset } = cursor;
    const [{ offset: startOffset }] = await positionsAt(this.client, [cursor], EARLIEST);
    const endOffset = await this.#endOfUncut(cursor);
    if (offset >= startOffset) {
      throw new KafkaError(ErrorCode.OffsetNotAvailable, `The leader of ${nameOf(cursor)} refuses offset ${offset}`);
    }
    const nothing = committedStretch(NO_BYTES, cursor, []);
    const bounds = { nextOffset: startOffset, startOffset, stableOffset: endOffset };
    return { ...nothing, ...bounds, topic, partition, isDeleted: true };
  }

  /** Throws if the source ends before the cursor. */
  async #endOfUncut(cursor: Cursor): Promise<number> {
    const [{ offset }] = await positionsAt(this.client, [cursor], LATEST);
    if (cursor.offset > offset) throw cutBack(cursor, offset);
    return offset;
  }

  #isFollowed(cursor: Cursor): boolean {
    return this.#cursors.get(nameOf(cursor)) === cursor && !this.client.closed.aborted;
  }

  #fail(cursors: readonly Cursor[], error: unknown, { mayRetry } = { mayRetry: true }): undefined {
    if (!(error instanceof KafkaError)) throw error;
    const isDropped = !mayRetry || !(isRetriableCode(error.code) || isUnknownTopicCode(error.code));
    for (const cursor of cursors.filter((cursor) => this.#isFollowed(cursor))) {
      cursor.leader = undefined;
      cursor.isCompared = false;
      if (isDropped) this.drop(cursor);
      this.sink.onFailure(cursor, error, isDropped);
    }
    this.#pause.wake();
  }
}

/** Holds one answer after another. A new buffer for each would be tens of megabytes of garbage between two collections. */
class AnswerBuffer {
  /** The stores that still read the last answer. */
  readers: readonly (Promise<void> | undefined)[] = [];
  #bytes = NO_BYTES;

  readonly bufferFor = (bytes: number): Uint8Array => {
    // Answers are alike in size but seldom equal. One huge batch must not keep its room for good.
    const fits = bytes <= this.#bytes.length && this.#bytes.length <= Math.max(MAX_KEPT_BYTES, 2 * bytes);
    return this.#bytes = fits ? this.#bytes : new Uint8Array(Math.ceil(1.25 * bytes));
  };
}

function recordsOf(cursor: Cursor, answer: Answer): Uint8Array {
  const { records, divergingEpoch } = accepted(answer);
  if (divergingEpoch.endOffset >= 0) throw cutBack(cursor, Math.min(cursor.offset, divergingEpoch.endOffset));
  return records ?? NO_BYTES;
}

function stretchOf(cursor: Cursor, answer: Answer): SourceStretch {
  const { abortedTransactions, logStartOffset, lastStableOffset } = answer;
  return {
    ...committedStretch(recordsOf(cursor, answer), cursor, abortedTransactions ?? []),
    topic: cursor.topic,
    partition: cursor.partition,
    startOffset: logStartOffset,
    stableOffset: lastStableOffset,
    isDeleted: false,
  };
}

function cutBack(cursor: Cursor, offset: number): Diverged {
  return new Diverged(`The source has lost records of ${nameOf(cursor)} that were copied, and went back to ${offset}`);
}
