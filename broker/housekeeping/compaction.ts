import { WakeableSleep } from "../../host/async.ts";
import { compactIfDue, type CompactionPolicy, SCRATCH_BYTES } from "../../storage/compaction/cleaner.ts";
import { rollingAt } from "../../storage/retention.ts";
import type { MemoryBudget } from "../base/memory_budget.ts";
import type { Meters } from "../base/meters.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import { firstKeptOffset } from "../metadata/uplink_scope.ts";
import { type ChoreContext, pacer, Rewriter } from "../partitions/chores.ts";
import type { Partition } from "../partitions/partition.ts";

/** The rest of the share is for caches and replication. */
const KEY_MAP_FRACTION = 1 / 2;
/** For reading, for filtering and for the new segment. */
const BUFFER_BYTES = 3 * SCRATCH_BYTES;

export interface CompactionContext extends ChoreContext {
  readonly memory: MemoryBudget;
  readonly meters: Meters;
}

/** Compacts one partition at a time, so that one key map bounds the memory. Each replica does this for itself. */
export async function compactLogs(
  { host, config: { settings }, metadata, replicas, memory, meters }: CompactionContext,
  signal: AbortSignal,
): Promise<void> {
  const pause = new WakeableSleep(host.clock, signal);
  const rewriter = new Rewriter(host, signal);
  const pace = pacer(host.clock, Infinity, signal);
  const share = memory.shares.background;
  const keyMapBytes = Math.min(
    settings["log.cleaner.dedupe.buffer.size"],
    Math.floor(KEY_MAP_FRACTION * share.limitBytes),
  );
  const isCompacted = ({ config, id, log }: Partition) =>
    config["cleanup.policy"].includes("compact") && (settings["log.cleaner.enable"] || isInternalTopic(id.topicName)) &&
    !log.segments.some(({ isSuspect }) => isSuspect) && !log.transactions.isPartial;

  for (let wasBusy = false; await pause.sleep(wasBusy ? 0 : settings["log.cleaner.backoff.ms"]);) {
    wasBusy = false;
    for (const partition of replicas.all().filter(isCompacted)) {
      const pass = await rewriter.attempt(partition, async () => {
        const { config, log, isOutOfRoom } = partition;
        if (partition.isHeldForBackup && !partition.isCompactionRequested) return undefined;
        await log.enforceRetention(rollingAt(Math.min(config["segment.ms"], config["max.compaction.lag.ms"])));
        // In these cases no write may come to roll the active segment or raise the dirty ratio, so wait for neither.
        const isUrgent = isOutOfRoom || partition.isCompactionRequested;
        if (isUrgent) await log.seal(log.segments.at(-1)!);
        const keptOffset = firstKeptOffset(metadata.image, partition);
        const policy = { ...policyOf(partition), keyMapBytes, keptOffset, ...isUrgent && { minDirtyRatio: 0 } };
        share.take(keyMapBytes + BUFFER_BYTES);
        return await compactIfDue(log, policy, pace).finally(() => share.release(keyMapBytes + BUFFER_BYTES));
      });
      if (!pass) continue;
      host.logger.debug(`Compacted ${pass.bytesBefore} bytes of ${partition.name} to ${pass.bytesAfter}`);
      meters.countCompaction(pass.bytesBefore, pass.bytesAfter);
      wasBusy = true;
    }
  }
}

function policyOf({ config }: Partition): Omit<CompactionPolicy, "keyMapBytes"> {
  const expires = config["cleanup.policy"].includes("delete") && config["retention.ms"] >= 0;
  return {
    minDirtyRatio: config["min.cleanable.dirty.ratio"],
    minLagMs: config["min.compaction.lag.ms"],
    maxLagMs: config["max.compaction.lag.ms"],
    deleteRetentionMs: config["delete.retention.ms"],
    maxAgeSpanMs: expires ? Math.min(config["retention.ms"], config["segment.ms"]) : Infinity,
  };
}
