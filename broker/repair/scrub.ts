import { sleep } from "../../host/async.ts";
import { checkSegment } from "../../storage/repair.ts";
import { attempt, type ChoreContext, pacer } from "../partitions/chores.ts";

const FIRST_SCRUB_DELAY_MS = 60_000;

/** Slowly reads all that is stored, to find damage before a reader needs those bytes. */
export async function scrubLogs(
  { host: { clock, random }, config: { settings }, replicas }: ChoreContext,
  signal: AbortSignal,
): Promise<void> {
  const intervalMs = settings["log.scrub.interval.ms"];
  const pace = pacer(clock, settings["log.scrub.bytes.per.second"], signal);
  await sleep(clock, Math.min(FIRST_SCRUB_DELAY_MS, intervalMs), signal);
  while (!signal.aborted) {
    const dueMs = clock.monotonicMs() + intervalMs;
    // In a new order each time, so that a box that never runs for a whole round still covers everything.
    const segments = replicas.all()
      .flatMap((partition) =>
        partition.log.segments.map((segment) => ({ partition, segment, rank: random.fraction() }))
      )
      .sort((a, b) => a.rank - b.rank);
    for (const { partition, segment } of segments) {
      if (segment.isClosed || segment.size === 0) continue;
      const finding = await attempt(partition, signal, () => checkSegment(partition.log, segment, pace));
      if (finding && finding !== "intact") segment.markSuspect();
    }
    await sleep(clock, dueMs - clock.monotonicMs(), signal);
  }
}
