/**
 * One share group's reading of one partition, at its leader and in one leader epoch. A change takes effect in memory at
 * once, and is then stored with the group's coordinator. One write is under way at a time, and the next takes all that has
 * changed meanwhile.
 *
 * What must hold:
 * - An acknowledgement is confirmed only once a write that began after it has succeeded.
 * - The place where the group starts is stored before anything is delivered, or a successor would choose a later one.
 * - A leader that has been replaced delivers nothing, since its successor may have confirmed those records.
 */
import { Alarm, type Listeners, Serial } from "../../../host/async.ts";
import { limitLog } from "../../../host/log_limiter.ts";
import type { Clock, FileSlice, Logger } from "../../../host/mod.ts";
import { ErrorCode, ignoreRefusal, isRefusal, KafkaError, quote } from "../../../protocol/errors.ts";
import type { OffsetRange } from "../../../storage/batch_walk.ts";
import { isBug } from "../../base/is_bug.ts";
import type { MemoryBudget } from "../../base/memory_budget.ts";
import type { Meters } from "../../base/meters.ts";
import type { ProblemSink } from "../../base/problem.ts";
import { type GroupConfig, groupConfig } from "../../metadata/group_config.ts";
import { isLeadershipUnconfirmed } from "../../partitions/leader_check.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Visible } from "../../partitions/partition_reader.ts";
import { type ClaimId, Claims, type Receipt } from "./claims.ts";
import {
  type Acknowledgement,
  type Delivery,
  type DeliveryLimits,
  type Demand,
  type Holder,
  InFlight,
  type Lock,
  rangesOf,
  Verdict,
} from "./in_flight.ts";
import { firstOffsetFor, isolationOf, type OffsetReset } from "./start_offset.ts";
import { type StateContext, StoredState, type WriteOutcome } from "./stored_state.ts";
import { findUndeliverable } from "./undeliverable.ts";

const RUN_BYTES = 96;
/** While memory is short, a partition keeps about this many records in flight, so that every group still gets on. */
const SCARCE_RECORDS = 32;
/** How many releases and lapses of claims are remembered. */
const MAX_ENDINGS = 1000;
const MAX_NAMED_RANGES = 5;
const WARNINGS_PER_MINUTE = 10;

export type ShareContext = StateContext & {
  readonly host: { readonly clock: Clock; readonly logger: Logger };
  readonly config: Parameters<typeof groupConfig>[0];
  readonly memory: MemoryBudget;
  readonly meters: Meters;
  readonly problems: ProblemSink;
};

export interface Taker {
  readonly memberId: string;
  readonly isClosed: boolean;
}

export interface ByteLimits {
  readonly maxBytes: number;
  readonly atLeastOne: boolean;
}

export interface Acquired {
  /** Whole batches, which may also hold records that are not among the deliveries. The caller owns it. */
  readonly slice: FileSlice;
  readonly deliveries: readonly Delivery[];
  readonly recordCount: number;
}

export class SharePartition implements Disposable {
  readonly #leaderEpoch: number;
  readonly #lapse: Alarm;
  readonly #warn: (message: string) => void;
  readonly #reads = new Serial();
  readonly #claims: Claims;
  #writing?: Promise<void>;
  #storedRevision = 0;
  /** What revision 0 is written as: 1 if the coordinator has yet to store where the group starts. */
  #firstSequence = 0;
  /** How often it has been doubted that the coordinator still has this state. Only a write that begins later settles that. */
  #doubtCount = 0;
  #settledCount = 0;
  #confirmedMs = -Infinity;
  #heldBytes = 0;
  #isDisposed = false;

  private constructor(
    private readonly context: ShareContext,
    private readonly groupId: string,
    readonly partition: Partition,
    private readonly stored: StoredState,
    private readonly inFlight: InFlight,
    private readonly changes: Listeners,
  ) {
    this.#leaderEpoch = stored.leaderEpoch;
    this.#claims = new Claims(stored.stateEpoch, inFlight);
    this.#warn = limitLog(context.host.clock, WARNINGS_PER_MINUTE, (message) => context.host.logger.warn(message));
    this.#lapse = new Alarm(context.host.clock, () => this.#releaseLapsed());
    this.#account();
  }

  /** `changes` is told whenever more may have become available. */
  static async load(
    context: ShareContext,
    groupId: string,
    partition: Partition,
    changes: Listeners,
    reset?: OffsetReset,
  ) {
    const { stored, startOffset, runs } = await StoredState.read(context, groupId, partition);
    reset ??= groupConfig(context.config, context.metadata.image, groupId)["share.auto.offset.reset"];
    const start = startOffset ?? await firstOffsetFor(partition, reset, context.host.clock.wallMs());
    const loaded = new SharePartition(context, groupId, partition, stored, new InFlight(start, runs), changes);
    if (startOffset === undefined) {
      loaded.#firstSequence = 1;
      loaded.doubt();
    }
    return loaded;
  }

  get isCurrent(): boolean {
    return !this.#isDisposed && this.partition.isLeader && this.partition.leaderEpoch === this.#leaderEpoch;
  }

  /** Nothing is delivered while it is, and `store` settles it. */
  get isInDoubt(): boolean {
    return this.#settledCount < this.#doubtCount;
  }

  /** Nobody tells the leader when a group's offsets are reset or deleted. It finds out by repeating its last write. */
  doubt(): void {
    this.#doubtCount++;
  }

  /** About how many records `acquire` would give. */
  countAvailable(maxRecords: number): number {
    const range = this.#nextRead(maxRecords);
    return range ? Math.min(maxRecords, range.endOffset - range.offset) : 0;
  }

  /** Infinity if waiting would add nothing to a read. */
  async measureAvailable(maxRecords: number, maxBytes: number): Promise<number> {
    const batches = (await this.#read(maxRecords, { maxBytes, atLeastOne: true }))?.batches;
    if (!batches) return 0;
    batches.slice[Symbol.dispose]();
    return batches.nextOffset < this.#visibleEnd ? Infinity : batches.slice.length;
  }

  /** Throws unless this node is known to have led the partition at some moment from `sinceMs` on. */
  async confirmLeadership(sinceMs: number): Promise<void> {
    if (this.#confirmedMs >= sinceMs) return;
    const askedMs = this.#nowMs;
    if (await isLeadershipUnconfirmed(this.context, this.partition)) throw this.partition.notLeader();
    this.#confirmedMs = Math.max(this.#confirmedMs, askedMs);
  }

  /** Throws if the group has been reset or deleted, or a later leader has read its state. */
  async confirmHold(): Promise<void> {
    await this.#unlessFenced(this.stored.checkHold());
  }

  /** Members take turns, or they would all read the same records for one of them to get. */
  acquire(taker: Taker, demand: Demand, limits: ByteLimits): Promise<Acquired | undefined> {
    return this.#reads.run(async () => {
      const read = await this.#read(demand.maxRecords, limits);
      if (!read) return undefined;
      let acquired: Acquired | undefined;
      try {
        return acquired = await this.#lock(taker, demand, read.offset, read.batches);
      } finally {
        if (!acquired) read.batches.slice[Symbol.dispose]();
      }
    });
  }

  /** About how many offsets `claim` would lock. */
  countClaimable(maxRecords: number): number {
    const range = this.#nextRead(maxRecords, this.partition.stableOffset, this.#claimLimits);
    return range ? Math.min(maxRecords, range.endOffset - range.offset) : 0;
  }

  /** Locks offsets without reading them, so some may hold no record. It stops at the first open transaction. */
  claim(maxRecords: number): { id: ClaimId; deliveries: Delivery[] } | undefined {
    const limits = this.#claimLimits;
    const range = this.#nextRead(maxRecords, this.partition.stableOffset, limits);
    if (!range) return undefined;
    const id = this.#claims.next();
    const deliveries = this.inFlight.acquire(range, this.#lockFor(id.number), { maxRecords, isExact: true }, limits);
    this.#account();
    return { id, deliveries };
  }

  /** Takes back what no worker got of a claim, and finishes with the offsets that turned out to be `empty`. */
  putBack({ epoch, number }: ClaimId, unused: readonly OffsetRange[], empty: readonly OffsetRange[]): void {
    if (epoch !== this.stored.stateEpoch) return;
    this.inFlight.putBack(unused, number);
    this.inFlight.putBack(empty, number);
    this.inFlight.skip(empty);
    this.#onChange();
  }

  /** Says for each receipt whether the verdict holds, from now or from an earlier call, once that is durable. */
  async settle(receipts: readonly Receipt[], verdict: Verdict): Promise<boolean[]> {
    const claims = this.#claims;
    const outcomes = receipts.map((receipt) => claims.isHeld(receipt) || claims.isRepeat(receipt, verdict));
    const held = Map.groupBy(receipts.filter((receipt) => claims.isHeld(receipt)), ({ number }) => number);
    try {
      for (const [number, ofClaim] of held) {
        const ranges = rangesOf(ofClaim.map(({ offset }) => offset));
        this.#apply(number, ranges.map((range) => ({ ...range, verdict })));
        if (verdict === Verdict.Release) { for (const range of ranges) claims.noteEnding(number, range, "released"); }
      }
    } finally {
      this.#onChange();
    }
    await this.store();
    return outcomes;
  }

  /** Takes effect before it returns, and resolves once that is durable. */
  async acknowledge(memberId: string, acknowledgements: readonly Acknowledgement[]): Promise<void> {
    this.#apply(memberId, acknowledgements);
    this.#onChange();
    await this.store();
  }

  #apply(memberId: Holder, acknowledgements: readonly Acknowledgement[]): void {
    const { inFlight } = this;
    const isRenewal = ({ verdict }: Acknowledgement) => verdict === Verdict.Renew;
    if (!this.#config["share.renew.acknowledge.enable"] && acknowledgements.some(isRenewal)) {
      throw new KafkaError(ErrorCode.InvalidRecordState, "The group's share.renew.acknowledge.enable is false");
    }
    const { groups } = this.context.memory.shares;
    if (inFlight.runCount + acknowledgements.length > 2 * SCARCE_RECORDS && acknowledgements.length > 1) {
      const isRoom = groups.fits(2 * acknowledgements.length * RUN_BYTES);
      if (!isRoom) throw new KafkaError(ErrorCode.KafkaStorageError, groups.refuse());
    }
    inFlight.acknowledge(acknowledgements, this.#lockFor(memberId), this.#limits);
  }

  isHeldBy(memberId: string): boolean {
    return this.inFlight.isHeldBy(memberId);
  }

  releaseAllOf(memberId: string): void {
    this.#release((lock) => lock.memberId === memberId);
  }

  /** Resolves once all changes so far are durable. */
  async store(): Promise<void> {
    const { revision } = this.inFlight;
    const doubtCount = this.#doubtCount;
    while (this.#storedRevision < revision || this.#settledCount < doubtCount) {
      await (this.#writing ??= this.#write().finally(() => this.#writing = undefined));
    }
  }

  [Symbol.dispose](): void {
    this.#isDisposed = true;
    this.#lapse[Symbol.dispose]();
    this.#account();
    this.changes.notify();
  }

  get #nowMs(): number {
    return this.context.host.clock.monotonicMs();
  }

  get #config(): GroupConfig {
    return groupConfig(this.context.config, this.context.metadata.image, this.groupId);
  }

  get #limits(): DeliveryLimits {
    const config = this.#config;
    const maxInFlight = this.#isMemoryShort ? SCARCE_RECORDS : config["share.partition.max.record.locks"];
    return { maxDeliveries: config["share.delivery.count.limit"], maxInFlight };
  }

  /** Finished records take no room in a claim's window, so that one slow job holds up no others. */
  get #claimLimits(): DeliveryLimits {
    const limits = this.#limits;
    return { ...limits, maxInFlight: limits.maxInFlight + this.inFlight.finishedCount };
  }

  get #isMemoryShort(): boolean {
    return !this.context.memory.shares.groups.fits(2 * this.#config["share.partition.max.record.locks"] * RUN_BYTES);
  }

  get #visibleEnd(): number {
    return this.partition.reader.endOffsetFor(isolationOf(this.#config));
  }

  #nextRead(maxRecords: number, visibleEnd = this.#visibleEnd, limits = this.#limits) {
    if (!this.isCurrent || this.isInDoubt) return undefined;
    const { inFlight, partition: { startOffset } } = this;
    if (startOffset > inFlight.startOffset) {
      inFlight.skipTo(startOffset);
      this.#onChange();
    }
    return inFlight.nextRead(visibleEnd, maxRecords, limits);
  }

  async #read(maxRecords: number, { maxBytes, atLeastOne }: ByteLimits) {
    const range = this.#nextRead(maxRecords);
    if (!range) return undefined;
    const { offset, endOffset } = range;
    try {
      const batches = await this.partition.reader.read(
        offset,
        maxBytes,
        atLeastOne,
        isolationOf(this.#config),
        endOffset,
      );
      return batches && { offset, batches };
    } catch (error) {
      // Retention has overtaken the read. The next one follows it.
      if (!isRefusal(error, ErrorCode.OffsetOutOfRange)) throw error;
    }
  }

  async #lock(taker: Taker, demand: Demand, offset: number, batches: Visible): Promise<Acquired | undefined> {
    const { inFlight, partition } = this;
    const undeliverable = await findUndeliverable(partition, offset, batches);
    if (!this.isCurrent) throw partition.notLeader();
    if (taker.isClosed) return undefined;
    inFlight.skip(undeliverable);
    const deliveries = inFlight.acquire(
      { offset, endOffset: batches.nextOffset },
      this.#lockFor(taker.memberId),
      this.#isMemoryShort ? { maxRecords: Math.min(demand.maxRecords, SCARCE_RECORDS), isExact: true } : demand,
      this.#limits,
    );
    if (undeliverable.length > 0) this.#onChange();
    else this.#account();
    if (deliveries.length === 0) return undefined;
    const recordCount = deliveries.reduce((sum, { offset, endOffset }) => sum + endOffset - offset, 0);
    this.context.meters.traffic.countOut(partition.id.topicId, batches.slice.length, recordCount);
    return { slice: batches.slice, deliveries, recordCount };
  }

  #lockFor(memberId: Holder): Lock {
    const durationMs = this.#config["share.record.lock.duration.ms"];
    this.#lapse.ringWithin(durationMs);
    return { memberId, deadlineMs: this.#nowMs + durationMs };
  }

  #releaseLapsed(): void {
    const nowMs = this.#nowMs;
    this.#release(({ deadlineMs }) => deadlineMs <= nowMs);
    this.#lapse.ringWithin(Math.ceil(this.inFlight.nextDeadlineMs - nowMs));
  }

  #release(isOver: (lock: Lock) => boolean): void {
    const { revision } = this.inFlight;
    for (const run of this.inFlight.release(isOver, this.#limits)) {
      if (typeof run.lock!.memberId === "number") this.#claims.noteEnding(run.lock!.memberId, run, "lapsed");
    }
    if (this.inFlight.revision > revision) this.#onChange();
  }

  /** A disk that cannot take the report has a problem of its own, and must not stop the group. */
  async #reportGivenUp(ranges: readonly OffsetRange[]): Promise<void> {
    const { groupId, partition: { id, name } } = this;
    const count = ranges.reduce((sum, { offset, endOffset }) => sum + endOffset - offset, 0);
    this.context.meters.countGivenUp(count);
    for (const range of ranges) {
      const which = describeOffsets([range]);
      this.#warn(`Share group ${quote(groupId)} gives up ${which} of ${name} at share.delivery.count.limit`);
    }
    await this.context.problems.reportLoss({
      kind: "given-up-records",
      topic: id.topicName,
      partition: id.index,
      records: count,
      summary: `Share group ${quote(groupId)} has given up ${
        describeOffsets(ranges)
      } of ${name} at its limit of deliveries`,
    }).catch((error) => {
      if (isBug(error)) throw error;
    });
  }

  #onChange(): void {
    this.#claims.keepAtMost(this.#isMemoryShort ? SCARCE_RECORDS : MAX_ENDINGS);
    this.#account();
    this.store().catch(ignoreRefusal);
    this.changes.notify();
  }

  async #write(): Promise<void> {
    if (!this.isCurrent) throw this.partition.notLeader();
    // The report comes first: once the state is stored, nothing tells these records from those that were acknowledged.
    while (this.inFlight.hasGivenUp) {
      await this.confirmHold();
      await this.#reportGivenUp(this.inFlight.takeGivenUp());
    }
    const { inFlight, inFlight: { revision } } = this;
    const doubtCount = this.#doubtCount;
    const sequence = this.#firstSequence + revision;
    const outcome = await this.#unlessFenced(this.stored.replace(sequence, inFlight.startOffset, inFlight.snapshot()));
    const wasInDoubt = this.isInDoubt;
    this.#settledCount = doubtCount;
    if (wasInDoubt) this.changes.notify();
    // Deliveries go on although there is no room, since only they can make the state smaller.
    if (outcome instanceof KafkaError) throw outcome;
    this.#storedRevision = revision;
  }

  async #unlessFenced(write: Promise<WriteOutcome>): Promise<WriteOutcome> {
    const outcome = await write.catch((error) => {
      this.doubt();
      throw error;
    });
    if (outcome === "fenced") this[Symbol.dispose]();
    if (this.#isDisposed) throw this.partition.notLeader();
    return outcome;
  }

  #account(): void {
    const bytes = this.#isDisposed ? 0 : (this.inFlight.runCount + this.#claims.rangeCount) * RUN_BYTES;
    this.context.memory.shares.groups.take(bytes - this.#heldBytes);
    this.#heldBytes = bytes;
  }
}

function describeOffsets(ranges: readonly OffsetRange[]): string {
  const named = ranges.slice(0, MAX_NAMED_RANGES)
    .map(({ offset, endOffset }) => endOffset - offset === 1 ? `${offset}` : `${offset}-${endOffset - 1}`).join(", ");
  return `${/\D/.test(named) ? "offsets" : "offset"} ${named}${ranges.length > MAX_NAMED_RANGES ? " and more" : ""}`;
}
