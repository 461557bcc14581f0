import { ClosedError, messageOf } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { findAborted } from "../../storage/aborted.ts";
import { CheckedReader } from "../../storage/checked_reader.ts";
import type { Log } from "../../storage/log.ts";
import {
  type Batches,
  copyBatches,
  findByTime,
  findMaxTimestamp,
  type ReadLimits,
  type TimedOffset,
} from "../../storage/log_reader.ts";
import type { Span } from "../../storage/transactions.ts";
import type { Volume } from "../../storage/volume.ts";

/** Kafka's isolation levels. Either way a reader sees only what is replicated; these are about transactions. */
export enum Isolation {
  ReadUncommitted = 0,
  ReadCommitted = 1,
}

export interface Visible extends Batches {
  /** Under `ReadCommitted`: the transactions whose records the reader must drop. */
  readonly aborted?: readonly Span[];
}

interface CommittedCopy {
  readonly bytes: Uint8Array;
  readonly nextOffset: number;
  readonly aborted: readonly Span[];
  readonly refusedBytes?: number;
}

/** What a reader needs of its `Partition`. */
interface ReadablePartition {
  readonly name: string;
  readonly log: Log;
  readonly volume: Volume;
  readonly isLeader: boolean;
  readonly leaderEpoch: number;
  readonly startOffset: number;
  readonly stableOffset: number;
  readonly highWatermark: number;
  notLeader(): KafkaError;
}

/** The log itself, or a reader that checks what it holds. */
type Source = Pick<CheckedReader, "read">;

/** Reads a partition at its leader. Each read checks afterwards that the leadership and the segments outlasted it. */
export class PartitionReader {
  readonly #checked: CheckedReader;

  constructor(private readonly partition: ReadablePartition) {
    this.#checked = new CheckedReader(partition.log, partition.volume.scratch);
  }

  endOffsetFor(isolation: Isolation): number {
    return isolation === Isolation.ReadCommitted ? this.partition.stableOffset : this.partition.highWatermark;
  }

  /** Whether `read` would find neither records nor a fault. This answer costs no promise. */
  isCaughtUp(offset: number, isolation: Isolation): boolean {
    const { log, startOffset } = this.partition;
    return offset === this.endOffsetFor(isolation) && offset >= startOffset && !log.transactions.isPartial;
  }

  /** What a consumer may see from `offset`, or undefined if there is nothing or the first batch does not fit. */
  read(
    offset: number,
    maxBytes: number,
    atLeastOne: boolean,
    isolation: Isolation,
    enoughOffset?: number,
  ): Promise<Visible | undefined> {
    return this.#readVisible(this.#checked, offset, maxBytes, atLeastOne, isolation, enoughOffset);
  }

  /** A checked copy of what `read` gives under `ReadCommitted`, or only its size if that is over `limitBytes`. */
  async copyCommitted(
    offset: number,
    maxBytes: number,
    limitBytes = Infinity,
    enoughOffset?: number,
  ): Promise<CommittedCopy | undefined> {
    // The copying checks the batches, so this read only has to tell how far they go.
    const visible = await this.#readVisible(
      this.partition.log,
      offset,
      maxBytes,
      true,
      Isolation.ReadCommitted,
      enoughOffset,
    );
    if (!visible) return undefined;
    discard(visible);
    const { length } = visible.slice;
    if (length > limitBytes) return { bytes: NO_BYTES, nextOffset: offset, aborted: [], refusedBytes: length };
    return { ...await this.copy(offset, visible.nextOffset, length), aborted: visible.aborted! };
  }

  /** For followers. The bytes of the slice are good only if this node still leads after they have been copied. */
  readUnreplicated(offset: number, maxBytes: number): Promise<Batches | undefined> {
    const { log } = this.partition;
    const limits = { endOffset: log.endOffset, maxBytes, atLeastOne: true };
    return this.#read(log, offset, log.startOffset, limits);
  }

  /** A copy that has been checked for damage. A follower may ask past the high watermark. */
  async copy(
    offset: number,
    endOffset: number,
    maxBytes: number,
    into?: Uint8Array,
  ): Promise<{ bytes: Uint8Array; nextOffset: number }> {
    const { log, volume } = this.partition;
    const copied = await this.#asLeader(() =>
      volume.scratch.lend((scratch) => copyBatches(log, offset, endOffset, maxBytes, scratch, into))
    );
    if (offset < log.startOffset) throw this.#outOfRange(offset);
    return copied;
  }

  /** The first visible record at or after a time, or with the greatest timestamp. */
  findRecord(timestamp: number | "greatest", isolation: Isolation): Promise<TimedOffset | undefined> {
    const { startOffset, log } = this.partition;
    const endOffset = this.endOffsetFor(isolation);
    return this.#asLeader(() =>
      timestamp === "greatest"
        ? findMaxTimestamp(log, startOffset, endOffset)
        : findByTime(log, timestamp, startOffset, endOffset)
    );
  }

  async #readVisible(
    source: Source,
    offset: number,
    maxBytes: number,
    atLeastOne: boolean,
    isolation: Isolation,
    enoughOffset?: number,
  ): Promise<Visible | undefined> {
    const { log, log: { revision }, startOffset } = this.partition;
    if (isolation === Isolation.ReadCommitted && log.transactions.isPartial) {
      throw new KafkaError(ErrorCode.KafkaStorageError, `${this.partition.name} is being mended`);
    }
    const limits = { endOffset: this.endOffsetFor(isolation), maxBytes, atLeastOne, enoughOffset };
    const batches = await this.#read(source, offset, startOffset, limits);
    if (!batches || isolation !== Isolation.ReadCommitted) return batches;

    const aborted = await this.#asLeader(() => findAborted(log, offset, batches.nextOffset)).catch((error) => {
      discard(batches);
      throw error;
    });
    if (log.revision === revision) return { ...batches, aborted };
    // The slice may hold aborted records that were gone from the log by the time that it was searched.
    discard(batches);
    return await this.#readVisible(source, offset, maxBytes, atLeastOne, isolation, enoughOffset);
  }

  async #read(
    source: Source,
    offset: number,
    startOffset: number,
    limits: ReadLimits,
  ): Promise<Batches | undefined> {
    const { log } = this.partition;
    if (offset < startOffset || offset > log.endOffset) throw this.#outOfRange(offset);
    if (offset >= limits.endOffset || (limits.maxBytes <= 0 && !limits.atLeastOne)) return undefined;
    const batches = await this.#asLeader(() => source.read(offset, limits), discard);
    if (offset >= log.startOffset) return batches;
    // Retention has overtaken the read, which then went on from the new start. The reader must hear of the gap.
    discard(batches);
    throw this.#outOfRange(offset);
  }

  #outOfRange(offset: number): KafkaError {
    const { name, startOffset, highWatermark } = this.partition;
    return new KafkaError(
      ErrorCode.OffsetOutOfRange,
      `Offset ${offset} is out of range: ${name} starts at ${startOffset}, and ${highWatermark} is next`,
    );
  }

  async #asLeader<T>(read: () => Promise<T>, discard?: (result: T) => void): Promise<T> {
    const { partition, partition: { leaderEpoch } } = this;
    const isStillLeader = () => partition.isLeader && partition.leaderEpoch === leaderEpoch;
    try {
      const result = await read();
      if (isStillLeader()) return result;
      discard?.(result);
    } catch (error) {
      if (isStillLeader() && !(error instanceof ClosedError)) {
        if (error instanceof KafkaError) throw error;
        partition.volume.reportFault(error);
        throw new KafkaError(ErrorCode.KafkaStorageError, `Cannot read ${partition.name}: ${messageOf(error)}`);
      }
    }
    throw partition.notLeader(); // Every client answers this by asking again.
  }
}

function discard(batches: Batches | undefined): void {
  batches?.slice[Symbol.dispose]();
}
