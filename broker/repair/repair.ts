/**
 * The scrub (scrub.ts) and readers only mark a segment as suspect. The loop here checks it again, and rewrites it with the
 * damaged batches taken from another replica (repair_source.ts).
 *
 * What must hold: no offset changes, no deleted record comes back, and records are given up only after the loss has been
 * reported. A replica that may have them is waited for until `node.replacement.delay.ms` has passed.
 */
import { WakeableSleep } from "../../host/async.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import {
  checkSegment,
  copyAgain,
  rebuildIndex,
  relearnTransactions,
  type RepairResult,
  repairSegment,
} from "../../storage/repair.ts";
import type { Segment } from "../../storage/segment.ts";
import type { MemoryBudget } from "../base/memory_budget.ts";
import type { Problems } from "../base/problems.ts";
import { chunkBytesIn } from "../base/send_window.ts";
import { type ChoreContext, pacer, Rewriter } from "../partitions/chores.ts";
import type { Partition } from "../partitions/partition.ts";
import { repairSourceFor, serveAsRepairSource, TombstonesGone } from "./repair_source.ts";

export interface RepairContext extends ChoreContext {
  readonly memory: MemoryBudget;
  readonly problems: Problems;
}

const REPAIR_INTERVAL_MS = 1000;
const REPAIR_RETRY_MS = 15_000;
/** For reading the old segment and writing the new one, besides a replica's answer. */
const BUFFER_BYTES = 512 * 1024;

/** A repair that fails after its report, as for want of room, must not count the same loss again at each try. */
const reported = new WeakMap<Partition, Set<string>>();

/** Repairs this node's suspect segments, and serves as a repair source for other nodes. */
export async function repairLogs(context: RepairContext, signal: AbortSignal): Promise<void> {
  const share = context.memory.shares.background;
  const repairBytes = BUFFER_BYTES + chunkBytesIn(share);
  serveAsRepairSource(context.peers, context.replicas, share);
  const { host: { clock }, config: { settings }, replicas } = context;
  const pause = new WakeableSleep(clock, signal);
  const rewriter = new Rewriter(context.host, signal);
  const schedules = new WeakMap<Segment, { sinceMs: number; retryMs: number }>();
  while (await pause.sleep(REPAIR_INTERVAL_MS)) {
    for (const partition of replicas.all()) {
      // A damaged tail waits for the role to be known: a follower truncates it, and a leader keeps it for repair.
      if (partition.log.damagedTail) continue;
      for (const segment of partition.log.segments.filter(({ isSuspect }) => isSuspect)) {
        const nowMs = clock.monotonicMs();
        const { sinceMs, retryMs } = schedules.get(segment) ?? { sinceMs: nowMs, retryMs: nowMs };
        if (nowMs < retryMs) continue;
        schedules.set(segment, { sinceMs, retryMs: nowMs + Math.min(nowMs - sinceMs, REPAIR_RETRY_MS) });
        const mayWait = nowMs - sinceMs < settings["node.replacement.delay.ms"];
        share.take(repairBytes);
        await rewriter.attempt(partition, () => repairIfDamaged(context, partition, segment, mayWait, signal));
        share.release(repairBytes);
      }
      const { log } = partition;
      if (log.transactions.isPartial && !log.segments.some(({ isSuspect }) => isSuspect)) {
        await rewriter.attempt(partition, () => relearnTransactions(log, pacer(clock, Infinity, signal)));
      }
    }
  }
}

async function repairIfDamaged(
  context: RepairContext,
  partition: Partition,
  segment: Segment,
  mayWait: boolean,
  signal: AbortSignal,
): Promise<void> {
  const { clock, logger } = context.host;
  const { log, name } = partition;
  const pace = pacer(clock, Infinity, signal);
  // Checked again, since a truncation during the scrub can look like damage.
  const finding = segment.isClosed ? "intact" : await checkSegment(log, segment, pace);
  if (finding !== "intact") await log.seal(segment);
  if (finding === "badIndex") await rebuildIndex(log, segment, pace);
  if (finding === "damaged") {
    const source = repairSourceFor(context, partition, mayWait);
    const { restored } = await repairSegment(
      log,
      segment,
      source,
      pace,
      (loss) => reportDamage(context, partition, loss),
    )
      .catch((error) => {
        if (!(error instanceof TombstonesGone)) throw error;
        return copyAgain(log, segment, error.source, error.purgedBelow, pace);
      });
    if (restored.length > 0) {
      logger.warn(`Offsets ${listOf(restored)} of ${name} were damaged, and have been restored from a replica`);
    }
  }
  log.markRepaired(segment);
}

async function reportDamage(
  { host, problems }: RepairContext,
  partition: Partition,
  loss: RepairResult,
): Promise<void> {
  const { id, log, name } = partition;
  const { lost, undecided } = loss;
  const known = reported.getOrInsert(partition, new Set());
  const undecidedNote = undecided.length === 0
    ? ""
    : `; ${undecided.length} transaction(s) from offset ${
      Math.min(...undecided.map(({ firstOffset }) => firstOffset))
    } ` +
      "on may have ended there, and count as aborted";
  const summary = `Offsets ${listOf(lost)} of ${name} were damaged on disk, and no replica has them${undecidedNote}`;
  if (known.has(summary)) return;
  host.logger.error(`${summary}; readers skip them, and what was left of them is kept in ${log.directory}`);
  const records = undecidedNote ? null : lost.reduce((count, { offset, endOffset }) => count + endOffset - offset, 0);
  await problems.reportLoss({ kind: "damaged-records", topic: id.topicName, partition: id.index, records, summary });
  known.add(summary);
}

function listOf(ranges: readonly OffsetRange[]): string {
  return ranges.map(({ offset, endOffset }) => `${offset} to ${endOffset - 1}`).join(", ");
}
