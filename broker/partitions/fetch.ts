/**
 * Every consumer's read, in three steps: find whether the reader's last epoch diverges from the log, confirm the log's end
 * before telling it to move, and take what is visible from the `PartitionReader`. `fetchCommitted` does that for many
 * partitions and returns slices of files, for a Kafka client. `copyCommitted` does it for one and returns bytes, for a
 * broker that decodes them on a client's behalf.
 */
import type { Clock } from "../../host/mod.ts";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { concat } from "../../protocol/writer.ts";
import { abortedBy } from "../../storage/aborted.ts";
import { type EpochEnd, NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { Span } from "../../storage/transactions.ts";
import type { Traffic } from "../base/traffic.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { confirmLogEnd } from "./leader_check.ts";
import { longPoll } from "./long_poll.ts";
import type { Partition } from "./partition.ts";
import type { Isolation, Visible } from "./partition_reader.ts";

interface FetchContext extends Cluster {
  readonly host: { readonly clock: Clock };
  readonly config: BrokerConfig;
  readonly meters: { readonly traffic: Traffic };
}

export interface FetchTarget {
  readonly offset: number;
  /** The leader epoch of the last record that the reader has, if it wants that checked against the log. */
  readonly lastEpoch?: number;
  readonly maxBytes: number;
}

export interface FetchTargets<T extends FetchTarget> {
  /** What each attempt reads, in order. It may grow while the fetch waits. */
  readonly due: Iterable<T>;
  /** Throws a `KafkaError` if the partition cannot be read here. */
  locate(target: T): Partition;
  /** Subscribes to the partitions that the fetch waits for. */
  watch(wake: () => void): Disposable[];
}

export interface FetchLimits {
  readonly minBytes: number;
  readonly maxBytes: number;
  readonly maxWaitMs: number;
  readonly isolationLevel: Isolation;
  /** For a client that may fail on a reply without records. In a gap it then waits for the first record after it. */
  readonly needsRecords?: boolean;
  readonly signal: AbortSignal;
}

/** The caller owns the slices. */
export type Fetched = { partition: Partition; batches?: Visible; divergence?: EpochEnd } | KafkaError;

export interface Answer<T> {
  readonly target: T;
  readonly result: Fetched;
}

/** Reads committed batches, one answer for each target that is due. Waits for `minBytes` unless one fails or diverges. */
export function fetchCommitted<T extends FetchTarget>(
  context: FetchContext,
  targets: FetchTargets<T>,
  { minBytes, maxBytes, maxWaitMs, isolationLevel, needsRecords, signal }: FetchLimits,
): Promise<Answer<T>[]> {
  return longPoll(context.host.clock, {
    maxWaitMs,
    signal,
    watch: targets.watch,
    async attempt(isLast) {
      const budget = Math.min(maxBytes, context.config.settings["fetch.max.bytes"]);
      const answers: Answer<T>[] = [];
      const read = new Set<Partition>();
      let bytes = 0;
      let isUrgent = isLast;
      for (const target of targets.due) {
        try {
          const partition = targets.locate(target);
          // A request that names a partition over and over must not cost a read each time.
          const isRepeat = read.has(partition);
          read.add(partition);
          isUrgent ||= isRepeat; // Nor may it wait, since each repeat holds memory.
          const divergence = findDivergence(partition, target.offset, target.lastEpoch);
          if (movesReader(partition, target.offset, divergence)) {
            if (isRepeat) throw partition.notLeader();
            await confirmLogEnd(context, partition);
          }
          if (divergence) {
            answers.push({ target, result: divergence instanceof KafkaError ? divergence : { partition, divergence } });
            isUrgent = true;
            continue;
          }
          if (partition.reader.isCaughtUp(target.offset, isolationLevel)) {
            answers.push({ target, result: { partition } });
            continue;
          }
          const endOffset = partition.reader.endOffsetFor(isolationLevel);
          const roomBytes = isRepeat ? 0 : Math.min(target.maxBytes, budget - bytes);
          let batches = await partition.reader.read(
            target.offset,
            roomBytes,
            bytes === 0 && !isRepeat,
            isolationLevel,
          );
          if (needsRecords && batches?.recordCount === 0 && batches.nextOffset === partition.state.gapEndOffset) {
            batches = void batches.slice[Symbol.dispose]();
          }
          answers.push({ target, result: { partition, batches } });
          bytes += batches?.slice.length ?? 0;
          // A read that a limit or a segment's end cut short would gain nothing by waiting.
          isUrgent ||= batches !== undefined && batches.nextOffset < endOffset;
        } catch (error) {
          if (!(error instanceof KafkaError)) throw error;
          answers.push({ target, result: error });
          isUrgent = true;
        }
      }
      if (isUrgent || bytes >= minBytes) return counted(answers, context.meters.traffic);
      for (const { result } of answers) if ("partition" in result) result.batches?.slice[Symbol.dispose]();
    },
  });
}

export interface CopyRequest {
  readonly offset: number;
  readonly maxBytes: number;
  /** A first batch that is larger is not read. */
  readonly limitBytes?: number;
  /** No batch that begins here or later is needed. */
  readonly enoughOffset?: number;
  /** As the previous copy gave it. */
  readonly leaderEpoch?: number;
}

export interface Copied {
  /** Whole batches, the first of which may start before the offset. Markers and aborted batches are left out. */
  readonly bytes: Uint8Array;
  /** Lower than the offset asked for if the log has diverged: it is then where the two still agree. */
  readonly nextOffset: number;
  /** Of the record before `nextOffset`. */
  readonly leaderEpoch: number;
  /** The size of the batch that `limitBytes` kept out. */
  readonly refusedBytes?: number;
  /** If the log has diverged: an offset by which the reader's epoch had ended. Unlike `nextOffset`, it may be a removed one. */
  readonly epochEndOffset?: number;
}

/** Reads under `ReadCommitted`, without waiting. The node that serves the client counts the traffic. */
export async function copyCommitted(
  cluster: Cluster,
  partition: Partition,
  { offset, maxBytes, limitBytes, enoughOffset, leaderEpoch }: CopyRequest,
): Promise<Copied> {
  const rewind = findRewind(partition, offset, leaderEpoch);
  if (movesReader(partition, offset, rewind)) await confirmLogEnd(cluster, partition);
  const copy = rewind ? undefined : await partition.reader.copyCommitted(offset, maxBytes, limitBytes, enoughOffset);
  const nextOffset = rewind?.offset ?? copy?.nextOffset ?? offset;
  return {
    bytes: copy ? committedDataIn(copy.bytes, copy.aborted) : NO_BYTES,
    nextOffset,
    leaderEpoch: partition.log.epochs.at(nextOffset - 1),
    refusedBytes: copy?.refusedBytes,
    epochEndOffset: rewind?.epochEndOffset,
  };
}

/** Whether the answer would make the reader give up its position. */
function movesReader(partition: Partition, offset: number, divergence: unknown): boolean {
  return divergence !== undefined || offset > partition.log.endOffset;
}

/**
 * Kafka's check of a reader at `offset` whose last record was of `lastEpoch`. Returns where the log diverges from what it
 * has read, if it does, or an error if that cannot be told.
 */
function findDivergence(partition: Partition, offset: number, lastEpoch = NO_EPOCH): EpochEnd | KafkaError | undefined {
  // Before the start, the read itself is out of range whatever the epoch.
  if (lastEpoch < 0 || offset < partition.startOffset) return undefined;
  const end = partition.endOfEpoch(lastEpoch);
  if (end.epoch === NO_EPOCH) {
    return new KafkaError(ErrorCode.OffsetOutOfRange, `${partition.name} has not reached leader epoch ${lastEpoch}`);
  }
  // An epoch that ended among deleted records is taken to end with them, so that nobody is sent before the start.
  const shared = end.endOffset < partition.startOffset ? { epoch: lastEpoch, endOffset: partition.startOffset } : end;
  return shared.epoch < lastEpoch || shared.endOffset < offset ? shared : undefined;
}

/**
 * The same check for a reader that knows only one epoch and has no reset policy, so that it can do nothing but go back.
 * An epoch that the log lacks matters only if the reader is past the place where it would have ended.
 */
function findRewind(
  { log, startOffset }: Partition,
  offset: number,
  lastEpoch?: number,
): { offset: number; epochEndOffset: number } | undefined {
  if (lastEpoch === undefined) return undefined;
  const epochEndOffset = log.epochs.endOf(lastEpoch, log.endOffset).endOffset;
  const sharedEnd = Math.max(epochEndOffset, startOffset);
  return offset > sharedEnd ? { offset: sharedEnd, epochEndOffset } : undefined;
}

function committedDataIn(bytes: Uint8Array, aborted: readonly Span[]): Uint8Array {
  const isAborted = abortedBy(aborted);
  const batches = batchesIn(bytes).filter((batch) => {
    const header = readBatchHeader(batch);
    return !header.control && !isAborted(header);
  }).toArray();
  const isAll = batches.reduce((sum, { length }) => sum + length, 0) === bytes.length;
  return isAll ? bytes : concat(batches);
}

function counted<T extends FetchTarget>(answers: Answer<T>[], traffic: Traffic): Answer<T>[] {
  for (const { target, result } of answers) {
    if (result instanceof KafkaError || !result.batches) continue;
    const { slice, nextOffset, recordCount = Infinity } = result.batches;
    traffic.countOut(result.partition.id.topicId, slice.length, Math.min(recordCount, nextOffset - target.offset));
  }
  return answers;
}
