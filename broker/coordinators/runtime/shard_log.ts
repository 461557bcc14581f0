import type { Host } from "../../../host/mod.ts";
import { type BatchHeader, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { isFiller } from "../../../protocol/filter_batch.ts";
import { encodeMarker, type Marker, readMarker } from "../../../protocol/marker.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import { encodeBatch, recordsIn } from "../../../protocol/records.ts";
import type { Metadata } from "../../cluster/metadata.ts";
import { isLeadershipUnconfirmed, isLogEndUnconfirmed } from "../../partitions/leader_check.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Peers } from "../../peers/peers.ts";
import type { Codec } from "./layouts.ts";
import { LoadPacer } from "./load_pacer.ts";
import { PendingReplies } from "./pending_replies.ts";

/** Kafka's default for `offsets.commit.timeout.ms`. */
const COMMIT_TIMEOUT_MS = 5000;
/** A load reads into one buffer, which leaves no garbage. A larger batch gets its own. */
const SCRATCH_BYTES = 256 * 1024;

/** What every shard needs: the outside world, and the other nodes, to ask whether it still leads. */
export interface ShardDependencies {
  readonly host: Host;
  readonly nodeId: number;
  readonly metadata: Metadata;
  readonly peers: Peers;
}

/** A record with a producer is part of that producer's transaction, and counts only after a marker that commits it. */
export type Change<Record> =
  | { readonly record: Record; readonly offset: number; readonly producerId?: number }
  | { readonly marker: Marker };

/** Each method is called for every change that this leader makes, in log order. */
interface ChangeListener<Record> {
  onAppended(change: Change<Record>): void;
  onCommitted?(change: Change<Record>): void;
}

/** One partition of an internal topic, for as long as this broker leads it in one epoch. */
export class ShardLog<Record> {
  readonly leaderEpoch: number;
  #lossOffset = -1;
  readonly #watch: Disposable;
  readonly #pacer: LoadPacer;
  readonly #waiters = new PendingReplies<ErrorCode>();
  /** A write that timed out may be committed yet, so only the high watermark takes anything off this queue. */
  readonly #uncommitted: { nextOffset: number; onCommitted(): void }[] = [];
  readonly #closing = new AbortController();
  readonly #checkLeadership = shareCheck(() => isLeadershipUnconfirmed(this.dependencies, this.partition));
  readonly #checkLogEnd = shareCheck(() => isLogEndUnconfirmed(this.dependencies, this.partition));

  constructor(
    readonly partition: Partition,
    private readonly dependencies: ShardDependencies,
    private readonly codec: Codec<Record>,
    private readonly listener: ChangeListener<Record>,
  ) {
    this.leaderEpoch = partition.leaderEpoch;
    this.#pacer = LoadPacer.of(dependencies.host.clock);
    this.#watch = partition.watch(() => this.#followHighWatermark());
  }

  /** Where `load` last found records to be lost, or -1. A change before this offset may have been replaced by one of them. */
  get lossOffset(): number {
    return this.#lossOffset;
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  get isLeading(): boolean {
    return !this.#closing.signal.aborted && this.partition.isLeader &&
      this.partition.leaderEpoch === this.leaderEpoch;
  }

  /** Gives None if no other node has become the leader. Call it before an answer that writes nothing, which may be stale. */
  async confirmLeadership(): Promise<ErrorCode> {
    const isSure = this.isLeading && !await this.#checkLeadership();
    return isSure ? ErrorCode.None : ErrorCode.NotCoordinator;
  }

  /** Like `confirmLeadership`, and also doubts a log that a restore may have shortened. For an answer that clients act on for good. */
  async confirmLogEnd(): Promise<ErrorCode> {
    const isSure = this.isLeading && !await this.#checkLogEnd();
    return isSure ? ErrorCode.None : ErrorCode.NotCoordinator;
  }

  /**
   * Replays all that earlier leaders wrote, and ends only once that is committed, or the log is closed. A new leader's
   * high watermark may lag behind commits that were acknowledged.
   */
  async load(replay: (change: Change<Record>) => void): Promise<void> {
    const { log } = this.partition;
    const { startOffset, endOffset } = log;
    this.#pacer.beginSlice();
    for await (const batch of log.batches(startOffset, endOffset, new Uint8Array(SCRATCH_BYTES))) {
      const header = readBatchHeader(batch);
      if (isFiller(header)) this.#lossOffset = header.baseOffset;
      for (const change of this.#decode(batch, header)) replay(change);
      await this.#pacer.giveWay(this.closed);
      if (!this.isLeading) return;
    }
    if (!this.isLeading) return;
    const { ticket, answered } = this.#waiters.park();
    this.#enqueue(endOffset, () => this.#waiters.answer(ticket, ErrorCode.None));
    await answered;
  }

  /** A lower bound on how long this node has been running since it stored the record at `offset`. */
  async ageMs(offset: number): Promise<number> {
    const { log } = this.partition;
    const ageMs = Math.max(0, log.storage.runningMs() - (await log.writtenBy(offset)).writtenMs);
    await this.#pacer.giveWay(this.closed); // A load asks this for thousands of keys.
    return ageMs;
  }

  /** Appends all of the records or none. They are durable only after `committed`. */
  append(records: readonly Record[], producer?: Pick<Marker, "producerId" | "producerEpoch">): ErrorCode {
    if (records.length === 0) return this.isLeading ? ErrorCode.None : ErrorCode.NotCoordinator;
    const timestamp = this.dependencies.host.clock.wallMs();
    const { producerId, producerEpoch } = producer ?? {};
    const batch = encodeBatch(
      this.codec.encodeRecords(records).map(({ key, value }) => ({ key, value, timestamp })),
      { producerId, producerEpoch, transactional: producer !== undefined },
    );
    const { endOffset } = this.partition.log;
    return this.#append(batch, records.map((record, i) => ({ record, offset: endOffset + i, producerId })));
  }

  appendMarker(marker: Marker): ErrorCode {
    return this.#append(encodeMarker(marker, this.dependencies.host.clock.wallMs()), [{ marker }]);
  }

  /** Like `append`, but not atomic: records that do not fit one batch are split over several. */
  appendInParts(records: readonly Record[]): ErrorCode {
    const errorCode = this.append(records);
    if (errorCode !== ErrorCode.MessageTooLarge || records.length === 1) return errorCode;
    const half = records.length >> 1;
    return this.appendInParts(records.slice(0, half)) || this.appendInParts(records.slice(half));
  }

  /** Gives None once everything appended so far is committed, and the listener has been told so. */
  committed(): Promise<ErrorCode> {
    if (!this.isLeading) return Promise.resolve(ErrorCode.NotCoordinator);
    const last = this.#uncommitted.at(-1);
    if (!last) return Promise.resolve(ErrorCode.None);
    const { ticket, answered } = this.#waiters.park();
    this.partition.whenCommitted(last.nextOffset, COMMIT_TIMEOUT_MS).then((errorCode) => {
      this.#followHighWatermark();
      this.#waiters.answer(ticket, this.isLeading ? asCoordinatorError(errorCode) : ErrorCode.NotCoordinator);
    });
    return answered;
  }

  /** Gives None once the state in memory is safe to answer from: it is committed and whole, and this node still leads. */
  async confirmed(): Promise<ErrorCode> {
    return await this.committed() || await this.confirmLogEnd();
  }

  close(): void {
    this.#closing.abort();
    this.#watch[Symbol.dispose]();
    this.#waiters.answerAll(ErrorCode.NotCoordinator);
  }

  #append(batch: Uint8Array, changes: readonly Change<Record>[]): ErrorCode {
    if (!this.isLeading) return ErrorCode.NotCoordinator;
    let nextOffset: number;
    try {
      ({ nextOffset } = this.partition.append(batch, -1));
    } catch (error) {
      return asCoordinatorError(errorFields(error).errorCode);
    }
    for (const change of changes) this.listener.onAppended(change);
    this.#enqueue(nextOffset, () => changes.forEach((change) => this.listener.onCommitted?.(change)));
    return ErrorCode.None;
  }

  #enqueue(nextOffset: number, onCommitted: () => void): void {
    this.#uncommitted.push({ nextOffset, onCommitted });
    this.#followHighWatermark();
  }

  #followHighWatermark(): void {
    // Under another leader, the same offsets may hold other records.
    if (!this.isLeading) return;
    while (this.#uncommitted.length > 0 && this.#uncommitted[0].nextOffset <= this.partition.highWatermark) {
      this.#uncommitted.shift()!.onCommitted();
    }
  }

  *#decode(batch: Uint8Array, header: BatchHeader): Generator<Change<Record>> {
    const marker = readMarker(batch, header);
    if (marker) return yield { marker };
    const producerId = header.transactional ? header.producerId : undefined;
    for (const { offset, key, value } of recordsIn(batch)) {
      try {
        const record = this.codec.decodeRecord(key, value);
        if (record) yield { record, offset, producerId };
      } catch (error) {
        if (!(error instanceof MalformedError)) throw error;
        this.dependencies.host.logger.warn(
          `Skipping the record at offset ${offset} of ${this.partition.name}: ${error.message}`,
        );
      }
    }
  }
}

/**
 * One request can name thousands of groups, and a check asks the other replicas. So calls that come together share one,
 * which begins only after the last of them.
 */
function shareCheck(check: () => Promise<boolean>): () => Promise<boolean> {
  let next: Promise<boolean> | undefined;
  return () =>
    next ??= Promise.resolve().then(() => {
      next = undefined;
      return check();
    });
}

/** Clients treat a partition's errors as fatal here, so those become codes on which they find the coordinator and retry. */
function asCoordinatorError(errorCode: ErrorCode): ErrorCode {
  switch (errorCode) {
    case ErrorCode.None:
    case ErrorCode.MessageTooLarge:
    case ErrorCode.InvalidProducerEpoch:
      return errorCode;
    case ErrorCode.NotLeaderOrFollower:
    case ErrorCode.KafkaStorageError:
      return ErrorCode.NotCoordinator;
    default:
      return ErrorCode.CoordinatorNotAvailable;
  }
}
