/** One partition of `__consumer_offsets`, for as long as this broker leads it in one epoch. */
import { sleep } from "../../host/async.ts";
import type { Host } from "../../host/mod.ts";
import { ErrorCode, errorFields } from "../../protocol/errors.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { encodeBatch, recordsIn } from "../../protocol/records.ts";
import type { Partition } from "../replication/partition.ts";
import { Parking } from "./parking.ts";
import { decodeRecord, encodeRecord, type GroupRecord } from "./records.ts";

/** Kafka's default for `offsets.commit.timeout.ms`. */
const COMMIT_TIMEOUT_MS = 5000;
/** One read from the disk can bring thousands of records. Other clients get a turn after this much replaying. */
const LOAD_SLICE_MS = 20;

/** Both are told of every record, in log order. */
export interface RecordListener {
  onAppended(record: GroupRecord): void;
  onCommitted(record: GroupRecord): void;
}

export class GroupLog {
  readonly #partition: Partition;
  readonly #leaderEpoch: number;
  readonly #host: Host;
  readonly #listener: RecordListener;
  readonly #watch: Disposable;
  readonly #waiters = new Parking<ErrorCode>();
  /** A write that timed out may be committed yet, so only the high watermark takes anything off this queue. */
  readonly #uncommitted: { nextOffset: number; onCommitted(): void }[] = [];
  readonly #closing = new AbortController();

  constructor(partition: Partition, host: Host, listener: RecordListener) {
    this.#partition = partition;
    this.#leaderEpoch = partition.leaderEpoch;
    this.#host = host;
    this.#listener = listener;
    this.#watch = partition.watch(() => this.#followHighWatermark());
  }

  get isLeading(): boolean {
    return !this.#closing.signal.aborted && this.#partition.isLeader &&
      this.#partition.leaderEpoch === this.#leaderEpoch;
  }

  /**
   * Replays all that earlier leaders wrote, and ends only once that is committed, or the log is closed. A new leader's
   * high watermark may lag behind commits that were acknowledged.
   */
  async load(replay: (record: GroupRecord, offset: number) => void): Promise<void> {
    const { clock } = this.#host;
    const { startOffset, endOffset } = this.#partition.log;
    let sliceStartMs = clock.monotonicMs();
    for await (const batch of this.#partition.log.batches(startOffset, endOffset)) {
      for (const [record, offset] of this.#decode(batch)) replay(record, offset);
      if (clock.monotonicMs() - sliceStartMs >= LOAD_SLICE_MS) {
        await sleep(clock, 0, this.#closing.signal);
        sliceStartMs = clock.monotonicMs();
      }
      if (!this.isLeading) return;
    }
    if (!this.isLeading) return;
    const { ticket, answered } = this.#waiters.park();
    this.#enqueue(endOffset, () => this.#waiters.answer(ticket, ErrorCode.None));
    await answered;
  }

  /** For at least how long this node has run since it stored the record at `offset`. */
  async ageMs(offset: number): Promise<number> {
    const { log } = this.#partition;
    return Math.max(0, log.storage.runningMs() - (await log.writtenBy(offset)).writtenMs);
  }

  /** Appends all of the records or none. They are durable only after `committed`. */
  append(records: readonly GroupRecord[]): ErrorCode {
    if (!this.isLeading) return ErrorCode.NotCoordinator;
    if (records.length === 0) return ErrorCode.None;
    const timestamp = this.#host.clock.wallMs();
    const batch = encodeBatch(records.map((record) => ({ ...encodeRecord(record), timestamp })));
    let nextOffset: number;
    try {
      ({ nextOffset } = this.#partition.append(batch, -1));
    } catch (error) {
      return asCoordinatorError(errorFields(error).errorCode);
    }
    for (const record of records) this.#listener.onAppended(record);
    this.#enqueue(nextOffset, () => records.forEach((record) => this.#listener.onCommitted(record)));
    return ErrorCode.None;
  }

  /** Like `append`, but in as many batches as it takes: what grew by many commits may not fit one. */
  appendInParts(records: readonly GroupRecord[]): ErrorCode {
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
    this.#partition.whenCommitted(last.nextOffset, COMMIT_TIMEOUT_MS).then((errorCode) => {
      this.#followHighWatermark();
      this.#waiters.answer(ticket, this.isLeading ? asCoordinatorError(errorCode) : ErrorCode.NotCoordinator);
    });
    return answered;
  }

  close(): void {
    this.#closing.abort();
    this.#watch[Symbol.dispose]();
    this.#waiters.answerAll(ErrorCode.NotCoordinator);
  }

  #enqueue(nextOffset: number, onCommitted: () => void): void {
    this.#uncommitted.push({ nextOffset, onCommitted });
    this.#followHighWatermark();
  }

  #followHighWatermark(): void {
    // Under another leader, the same offsets may hold other records.
    if (!this.isLeading) return;
    while (this.#uncommitted.length > 0 && this.#uncommitted[0].nextOffset <= this.#partition.highWatermark) {
      this.#uncommitted.shift()!.onCommitted();
    }
  }

  *#decode(batch: Uint8Array): Generator<[GroupRecord, offset: number]> {
    for (const { offset, key, value } of recordsIn(batch)) {
      try {
        const record = decodeRecord(key, value);
        if (record) yield [record, offset];
      } catch (error) {
        if (!(error instanceof MalformedError)) throw error;
        this.#host.logger.warn(
          `Skipping the group record at offset ${offset} of ${this.#partition.name}: ${error.message}`,
        );
      }
    }
  }
}

/** Group clients give up on a partition's errors, but answer these by finding the coordinator and trying again. */
function asCoordinatorError(errorCode: ErrorCode): ErrorCode {
  switch (errorCode) {
    case ErrorCode.None:
    case ErrorCode.MessageTooLarge:
      return errorCode;
    case ErrorCode.NotLeaderOrFollower:
    case ErrorCode.KafkaStorageError:
      return ErrorCode.NotCoordinator;
    default:
      return ErrorCode.CoordinatorNotAvailable;
  }
}
