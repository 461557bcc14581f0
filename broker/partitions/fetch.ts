/** How consumers read, whether over Kafka or HTTP. */
import { KafkaError } from "../../protocol/errors.ts";
import type { EpochEnd } from "../../storage/leader_epochs.ts";
import type { Traffic } from "../base/traffic.ts";
import type { Services } from "../services.ts";
import { mayEndTooEarly } from "./leader_check.ts";
import { findDivergence } from "../replication/divergence.ts";
import { longPoll } from "./long_poll.ts";
import { notLeader, type Partition } from "./partition.ts";
import type { Isolation, Visible } from "./partition_reader.ts";

export interface FetchTarget {
  /** Throws a `KafkaError` if the partition cannot be read here. */
  locate(): Partition;
  readonly offset: number;
  /** The leader epoch of the last record that the reader has, if it wants that checked against the log. */
  readonly lastEpoch?: number;
  readonly maxBytes: number;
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

/** Reads committed batches, one result per target. Waits for `minBytes` unless one fails or diverges. */
export function fetchCommitted(
  services: Pick<Services, "host" | "config" | "metadata" | "peers" | "nodeId" | "meters">,
  targets: readonly FetchTarget[],
  { minBytes, maxBytes, maxWaitMs, isolationLevel, needsRecords, signal }: FetchLimits,
): Promise<Fetched[]> {
  return longPoll(services.host.clock, {
    maxWaitMs: targets.length > 0 ? maxWaitMs : 0,
    signal,
    watch: (wake) =>
      targets.flatMap((target) => {
        try {
          return [target.locate().watch(wake)];
        } catch {
          return []; // The first attempt reports it.
        }
      }),
    async attempt(isLast) {
      const budget = Math.min(maxBytes, services.config.settings["fetch.max.bytes"]);
      const results: Fetched[] = [];
      const read = new Set<Partition>();
      let bytes = 0;
      let isUrgent = isLast;
      for (const target of targets) {
        try {
          const partition = target.locate();
          // A request that names a partition over and over must not cost a read each time.
          const isRepeat = read.has(partition);
          read.add(partition);
          isUrgent ||= isRepeat; // Nor may it wait, holding memory for each.
          const divergence = findDivergence(partition, target.offset, target.lastEpoch);
          const movesReader = divergence !== undefined || target.offset > partition.log.endOffset;
          if (movesReader && (isRepeat || await mayEndTooEarly(services, partition))) throw notLeader(partition.name);
          if (divergence) {
            results.push(divergence instanceof KafkaError ? divergence : { partition, divergence });
            isUrgent = true;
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
          results.push({ partition, batches });
          bytes += batches?.slice.length ?? 0;
          // A read that a limit or a segment's end cut short would gain nothing by waiting.
          isUrgent ||= batches !== undefined && batches.nextOffset < endOffset;
        } catch (error) {
          if (!(error instanceof KafkaError)) throw error;
          results.push(error);
          isUrgent = true;
        }
      }
      if (isUrgent || bytes >= minBytes) return counted(results, targets, services.meters.traffic);
      for (const result of results) if ("partition" in result) result.batches?.slice[Symbol.dispose]();
    },
  });
}

function counted(results: Fetched[], targets: readonly FetchTarget[], traffic: Traffic): Fetched[] {
  results.forEach((result, at) => {
    if (result instanceof KafkaError || !result.batches) return;
    const { slice, nextOffset, recordCount = Infinity } = result.batches;
    traffic.countOut(result.partition.id.topicId, slice.length, Math.min(recordCount, nextOffset - targets[at].offset));
  });
  return results;
}
