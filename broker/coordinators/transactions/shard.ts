/**
 * Drives the transactional ids of one partition of `__transaction_state`, for one leader epoch. Requests are decided
 * against all that has been appended and answered once that is committed; only a committed decision is carried out.
 */
import { Alarm, sleep, whenAborted } from "../../../host/async.ts";
import { Backoff, retry } from "../../../host/retry.ts";
import type { TopicPartition } from "../../../protocol/client/partitions.ts";
import { ErrorCode, ignoreRefusal, KafkaError, quote } from "../../../protocol/errors.ts";
import type { ProducerMemory } from "../../../storage/producer_memory.ts";
import { callNode } from "../../cluster/call_node.ts";
import type { BrokerConfig } from "../../config/mod.ts";
import { type Change, type ShardDependencies, ShardLog } from "../runtime/shard_log.ts";
import { newProducerId } from "../../metadata/producer_ids.ts";
import type { Partition } from "../../partitions/partition.ts";
import { CommitHolds } from "./commit_holds.ts";
import { type Stamp, writeMarker } from "./messages.ts";
import { decodeRecord, encodeRecords, Status, type Transaction, type TransactionRecord } from "./records.ts";
import {
  complete,
  isEnding,
  type Outcome,
  partitionsOf,
  type Producer,
  timeOut,
  type TransitionContext,
  verifyPartition,
} from "./transitions.ts";

/** What an id takes on the heap besides its characters, and what each topic and partition of its transaction adds. */
const ID_BYTES = 400;
const TOPIC_BYTES = 200;
const PARTITION_BYTES = 12;
/** A request that finds the last transaction still ending waits up to this long, which spares its client a retry. */
const ENDING_WAIT_MS = 2000;
const FIRST_RETRY_MS = 10;
const MAX_RETRY_MS = 500;

export interface TransactionDependencies extends ShardDependencies {
  readonly config: BrokerConfig;
  readonly memory: { readonly producers: ProducerMemory };
}

interface Entry {
  readonly state: Transaction;
  /** The offset of its record. */
  readonly offset: number;
  /** When the open transaction times out, or else the id expires. */
  dueMs: number;
  /** Aborted once the markers that this state calls for are written. */
  ending?: AbortController;
}

export type Decision = { readonly errorCode: ErrorCode.None; readonly state: Transaction; readonly stamp: Stamp } | {
  readonly errorCode: Exclude<ErrorCode, ErrorCode.None>;
  readonly state?: undefined;
};

export type Transition = (state: Transaction | undefined, context: TransitionContext) => Outcome;

export function refusal(errorCode: ErrorCode): Decision {
  return { errorCode } as Decision;
}

function bytesOf(id: string, state: Transaction | null | undefined): number {
  if (!state) return 0;
  let bytes = ID_BYTES + 2 * id.length;
  for (const { topic, partitions } of state.topics ?? []) {
    bytes += TOPIC_BYTES + topic.length + PARTITION_BYTES * partitions.length;
  }
  return bytes;
}

export class TransactionShard {
  readonly log: ShardLog<TransactionRecord>;
  readonly #entries = new Map<string, Entry>();
  readonly #alarm: Alarm;
  readonly #holds: CommitHolds;
  #countedBytes = 0;

  constructor(
    partition: Partition,
    private readonly dependencies: TransactionDependencies,
  ) {
    this.log = new ShardLog(partition, dependencies, { encodeRecords, decodeRecord }, {
      onAppended: (change) => this.#apply(change),
      onCommitted: (change) => "record" in change && this.#carryOut(change.record.key, change.offset),
    });
    this.#alarm = new Alarm(dependencies.host.clock, () => this.#sweep());
    this.#holds = new CommitHolds(dependencies.host.clock);
  }

  get isLeading(): boolean {
    return this.log.isLeading;
  }

  /** Call first. Finishes what earlier coordinators decided. */
  async load(): Promise<void> {
    await this.log.load((change) => this.#apply(change));
    // Time that has passed counts, or a series of failovers could keep a transaction open for ever.
    for (const entry of this.#entries.values()) entry.dueMs -= await this.log.ageMs(entry.offset);
    if (!this.isLeading) return;
    for (const [id, { state, offset }] of [...this.#entries]) {
      const mayCommit = state.status === Status.Ongoing || state.status === Status.PrepareCommit;
      if (mayCommit && offset < this.log.lossOffset) await this.#abortAfterLoss(id, state);
      else this.#carryOut(id, offset);
    }
  }

  close(): void {
    this.#count(-this.#countedBytes);
    this.log.close();
    this.#holds.endAll();
    this.#alarm[Symbol.dispose]();
    for (const { ending } of this.#entries.values()) ending?.abort();
  }

  get(transactionalId: string): Transaction | undefined {
    return this.#entries.get(transactionalId)?.state;
  }

  all(): { transactionalId: string; state: Transaction }[] {
    return Array.from(this.#entries, ([transactionalId, { state }]) => ({ transactionalId, state }));
  }

  /**
   * Applies a transition, and resolves once its outcome is committed. An answer that takes no write could come from a
   * coordinator that has been replaced, so it is confirmed, unless the asker `checksStamp` itself.
   */
  async decide(id: string, transition: Transition, { checksStamp = false } = {}): Promise<Decision> {
    const { clock, random } = this.dependencies.host;
    const attempt = (): Outcome =>
      transition(this.get(id), { timestamp: clock.wallMs(), newProducerId: () => newProducerId(random) });
    let outcome = attempt();
    if (outcome === ErrorCode.ConcurrentTransactions) {
      await sleep(clock, ENDING_WAIT_MS, this.#entries.get(id)!.ending!.signal);
      outcome = attempt();
    }
    if (typeof outcome === "number") return refusal(await this.log.confirmed() || outcome);

    const isChange = outcome !== this.get(id);
    const refused = isChange ? this.#write(id, outcome) : ErrorCode.None;
    if (refused) return refusal(refused);
    const stamp = { coordinatorEpoch: this.log.leaderEpoch, offset: this.#entries.get(id)!.offset };
    const errorCode = await (isChange || checksStamp ? this.log.committed() : this.log.confirmed());
    return errorCode ? { errorCode } : { errorCode, state: outcome, stamp };
  }

  /** Whether a producer's transaction is yet to write its marker to a partition. */
  async owes(producerId: number, { topic, partition }: TopicPartition): Promise<boolean | ErrorCode> {
    const isOwed = this.#entries.values().some(({ state }) =>
      state.producerId === producerId &&
      partitionsOf(state).some((it) => it.topic === topic && it.partition === partition)
    );
    return await this.log.confirmed() || isOwed;
  }

  /** Keeps back the markers of commits from now on. Gives None once every earlier commit has all of its markers. */
  async holdCommits(holdId: string): Promise<ErrorCode> {
    const committing = this.#entries.values().filter(({ state }) => state.status === Status.PrepareCommit);
    const finished = Promise.all(
      committing.map(({ ending }) => new Promise<void>((resolve) => whenAborted(ending!.signal, resolve))),
    );
    const lapsed = this.#holds.begin(holdId, this.log.partition.log.endOffset);
    return await Promise.race([finished.then(() => ErrorCode.None), lapsed.then(() => ErrorCode.RequestTimedOut)]);
  }

  /** Gives None if no commit marker has been sent since the hold, by this coordinator or a successor. */
  async releaseCommits(holdId: string): Promise<ErrorCode> {
    return this.#holds.end(holdId) ? await this.log.confirmLogEnd() : ErrorCode.RequestTimedOut;
  }

  /** Ends an open transaction as its timeout would. */
  abortForRoom(producer: Producer, partition: TopicPartition): void {
    const { clock, logger } = this.dependencies.host;
    const found = this.#entries.entries().find(([, { state }]) =>
      verifyPartition(state, producer, partition) === state
    );
    if (!found) return;
    const [id, { state }] = found;
    this.#writeOrThrow(id, timeOut(state, clock.wallMs()));
    logger.warn(
      `Aborting the transaction of ${quote(id)}: it keeps disk.full.policy=delete-oldest from making room in ` +
        `${partition.topic}-${partition.partition}`,
    );
  }

  #write(transactionalId: string, value: Transaction | null): ErrorCode {
    const { host: { logger }, memory: { producers } } = this.dependencies;
    if (!this.#entries.has(transactionalId) && !producers.admitsTransactionalId(bytesOf(transactionalId, value))) {
      logger.warn(
        `Cannot add transactional id ${quote(transactionalId)}. ${producers.share.refuse()}, ` +
          "reuse ids, or lower transactional.id.expiration.ms",
      );
      return ErrorCode.PolicyViolation;
    }
    return this.log.append([{ kind: "transaction", key: transactionalId, value }]);
  }

  #apply(change: Change<TransactionRecord>): void {
    if (!("record" in change)) return;
    const { record: { key: id, value: state }, offset } = change;
    const before = this.#entries.get(id);
    before?.ending?.abort();
    this.#count(bytesOf(id, state) - bytesOf(id, before?.state));
    if (!state) return void this.#entries.delete(id);
    const { host: { clock }, config: { settings } } = this.dependencies;
    const isOpen = state.status === Status.Ongoing;
    const lifetimeMs = isOpen ? state.timeoutMs : settings["transactional.id.expiration.ms"];
    const dueMs = isOpen && before?.state.status === Status.Ongoing ? before.dueMs : clock.monotonicMs() + lifetimeMs;
    this.#entries.set(id, { state, offset, dueMs, ending: isEnding(state) ? new AbortController() : undefined });
  }

  #count(change: number): void {
    // A load may go on for a moment after the shard has closed.
    if (this.log.closed.aborted) return;
    this.#countedBytes += change;
    this.dependencies.memory.producers.countTransactionalIdBytes(change);
  }

  /**
   * For a transaction whose record is followed by lost ones. Those may hold its abort, or the start of the producer's next
   * transaction, which a late commit marker would end. So it is not safe to commit.
   */
  async #abortAfterLoss(id: string, state: Transaction): Promise<void> {
    const { clock, logger } = this.dependencies.host;
    logger.warn(`Aborting the transaction of ${quote(id)}: ${this.log.partition.name} has lost what became of it`);
    await this.#retry(() => this.#writeOrThrow(id, timeOut(state, clock.wallMs())));
  }

  /** Follows the commit of a record, unless a later one has replaced it. */
  #carryOut(id: string, offset: number): void {
    const entry = this.#entries.get(id);
    if (entry?.offset !== offset) return;
    if (isEnding(entry.state)) this.#finish(id, entry);
    else this.#alarm.ringWithin(Math.max(0, entry.dueMs - this.dependencies.host.clock.monotonicMs()));
  }

  async #finish(id: string, entry: Entry): Promise<void> {
    const { state } = entry;
    if (state.status === Status.PrepareCommit) { for (const hold of this.#holds.before(entry.offset)) await hold; }
    await Promise.all(partitionsOf(state).map((partition) => this.#retry(() => this.#sendMarker(partition, entry))));
    await this.#retry(() => this.#writeOrThrow(id, complete(state, this.dependencies.host.clock.wallMs())));
  }

  async #sendMarker({ topic: name, partition: index }: TopicPartition, { state, offset }: Entry): Promise<void> {
    const topic = this.dependencies.metadata.image.topics.get(name);
    if (!topic?.partitions[index]) return; // It has been deleted.
    const { leader, leaderEpoch } = topic.partitions[index];
    const { producerId, producerEpoch } = state;
    const marker = { producerId, producerEpoch, isCommit: state.status === Status.PrepareCommit };
    const stamp = { coordinatorEpoch: this.log.leaderEpoch, offset };
    await callNode(this.dependencies, leader, writeMarker, {
      topicId: topic.id,
      index,
      leaderEpoch,
      ...marker,
      ...stamp,
    });
  }

  #writeOrThrow(id: string, state: Transaction): void {
    const errorCode = this.#write(id, state);
    if (errorCode) throw new KafkaError(errorCode, `Cannot write to ${this.log.partition.name}`);
  }

  /** A decision must be carried out, so every refusal is retried until the work has passed to another coordinator. */
  async #retry(attempt: () => void | Promise<void>): Promise<void> {
    const policy = {
      backoff: new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS),
      signal: this.log.closed,
      isRetriable: (error: unknown) => error instanceof KafkaError,
    };
    await retry(this.dependencies.host.clock, policy, async () => {
      if (this.isLeading) await attempt();
    }).catch(ignoreRefusal);
  }

  /** One alarm serves all ids. Most transactions have ended by their deadline, so it mostly finds nothing to do. */
  #sweep(): void {
    const { clock, logger } = this.dependencies.host;
    const nowMs = clock.monotonicMs();
    let nextMs = Infinity;
    for (const [id, { state, dueMs }] of this.#entries) {
      if (isEnding(state)) continue;
      if (dueMs <= nowMs) {
        const isOpen = state.status === Status.Ongoing;
        const refused = this.#write(id, isOpen ? timeOut(state, clock.wallMs()) : null);
        if (!refused && isOpen) logger.warn(`Aborting the transaction of ${quote(id)}: it has outlasted its timeout`);
        if (!refused) continue;
      }
      nextMs = Math.min(nextMs, dueMs);
    }
    if (nextMs < Infinity) this.#alarm.ringWithin(Math.max(MAX_RETRY_MS, nextMs - nowMs));
  }
}
