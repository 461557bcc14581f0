import { WakeableSleep } from "../../host/async.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import { copyAgain, examine, mend, type Mended, rebuildIndex, relearnTransactions } from "../../storage/repair.ts";
import type { Segment } from "../../storage/segment.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Services } from "../services.ts";
import { pacer, Rewriter } from "../partitions/chores.ts";
import { donorFor, lendBatches, TombstonesGone } from "./repair_source.ts";

const REPAIR_INTERVAL_MS = 1000;
const REPAIR_RETRY_MS = 15_000;

/** A repair that fails after its report, as for want of room, must not count the same loss again at each try. */
const reported = new WeakMap<Partition, Set<string>>();

/** Mends the segments that the scrub or a reader has found damaged, and lends other nodes what they need to mend theirs. */
export async function repairLogs(services: Services, signal: AbortSignal): Promise<void> {
  lendBatches(services);
  const { host: { clock }, config: { settings }, replicas } = services;
  const pause = new WakeableSleep(clock, signal);
  const rewriter = new Rewriter(services.host, signal);
  const cases = new WeakMap<Segment, { sinceMs: number; retryMs: number }>();
  while (await pause.sleep(REPAIR_INTERVAL_MS)) {
    for (const partition of replicas.all()) {
      // What becomes of such damage depends on whether this replica is to lead or to follow.
      if (partition.log.damagedTail) continue;
      for (const segment of partition.log.segments.filter(({ isSuspect }) => isSuspect)) {
        const nowMs = clock.monotonicMs();
        const { sinceMs, retryMs } = cases.get(segment) ?? { sinceMs: nowMs, retryMs: nowMs };
        if (nowMs < retryMs) continue;
        cases.set(segment, { sinceMs, retryMs: nowMs + Math.min(nowMs - sinceMs, REPAIR_RETRY_MS) });
        const isPatient = nowMs - sinceMs < settings["node.replacement.delay.ms"];
        await rewriter.attempt(partition, () => repairSegment(services, partition, segment, isPatient, signal));
      }
      const { log } = partition;
      if (log.transactions.isPartial && !log.segments.some(({ isSuspect }) => isSuspect)) {
        await rewriter.attempt(partition, () => relearnTransactions(log, pacer(clock, Infinity, signal)));
      }
    }
  }
}

async function repairSegment(
  services: Services,
  partition: Partition,
  segment: Segment,
  isPatient: boolean,
  signal: AbortSignal,
): Promise<void> {
  const { clock, logger } = services.host;
  const { log, name } = partition;
  const pace = pacer(clock, Infinity, signal);
  // The scrub can be misled by a truncation under it.
  const verdict = segment.isClosed ? "intact" : await examine(log, segment, pace);
  if (verdict !== "intact") await log.seal(segment);
  if (verdict === "badIndex") await rebuildIndex(log, segment, pace);
  if (verdict === "damaged") {
    const donor = donorFor(services, partition, isPatient);
    const { restored } = await mend(log, segment, donor, pace, (loss) => reportDamage(services, partition, loss))
      .catch((error) => {
        if (!(error instanceof TombstonesGone)) throw error;
        return copyAgain(log, segment, error.donor, error.purgedBelow, pace);
      });
    if (restored.length > 0) {
      logger.warn(`Offsets ${listOf(restored)} of ${name} were damaged, and have been restored from a replica`);
    }
  }
  log.markRepaired(segment);
}

async function reportDamage({ host, problems }: Services, partition: Partition, loss: Mended): Promise<void> {
  const { id, log, name } = partition;
  const { lost, undecided } = loss;
  const known = reported.getOrInsert(partition, new Set());
  const withheld = undecided.length === 0
    ? ""
    : `; ${undecided.length} transaction(s) from offset ${
      Math.min(...undecided.map(({ firstOffset }) => firstOffset))
    } ` +
      "on may have ended there, and count as aborted";
  const summary = `Offsets ${listOf(lost)} of ${name} were damaged on disk, and no replica has them${withheld}`;
  if (known.has(summary)) return;
  host.logger.error(`${summary}; readers skip them, and what was left of them is kept in ${log.directory}`);
  const records = withheld ? null : lost.reduce((count, { offset, endOffset }) => count + endOffset - offset, 0);
  await problems.reportLoss({ kind: "damaged-records", topic: id.topicName, partition: id.index, records, summary });
  known.add(summary);
}

function listOf(ranges: readonly OffsetRange[]): string {
  return ranges.map(({ offset, endOffset }) => `${offset} to ${endOffset - 1}`).join(", ");
}
