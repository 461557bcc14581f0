import { sleep } from "../../host/async.ts";
import { checkSegment } from "../../storage/repair.ts";
import { attempt, pacer } from "../partitions/chores.ts";
import type { RepairContext } from "./repair.ts";

const FIRST_SCRUB_DELAY_MS = 60_000;
/** What a scan reads ahead, and the part before it that is still being checked. */
const BUFFER_BYTES = 256 * 1024;

/** Slowly reads all that is stored, to find damage before a reader needs those bytes. */
export async function scrubLogs(context: RepairContext, signal: AbortSignal): Promise<void> {
  const { host: { clock }, config: { settings }, memory: { shares: { background } } } = context;
  const intervalMs = settings["log.scrub.interval.ms"];
  await sleep(clock, Math.min(FIRST_SCRUB_DELAY_MS, intervalMs), signal);
  while (!signal.aborted) {
    const dueMs = clock.monotonicMs() + intervalMs;
    background.take(BUFFER_BYTES);
    await scrubOnce(context, signal);
    background.release(BUFFER_BYTES);
    await sleep(clock, dueMs - clock.monotonicMs(), signal);
  }
}

async function scrubOnce(
  { host: { clock, random }, config: { settings }, replicas }: RepairContext,
  signal: AbortSignal,
): Promise<void> {
  const pace = pacer(clock, settings["log.scrub.bytes.per.second"], signal);
  // In a new order each time, so that a box that never runs for a whole round still covers everything.
  const segments = replicas.all()
    .flatMap((partition) => partition.log.segments.map((segment) => ({ partition, segment, rank: random.fraction() })))
    .sort((a, b) => a.rank - b.rank);
  for (const { partition, segment } of segments) {
    if (segment.isClosed || segment.size === 0) continue;
    const finding = await attempt(partition, signal, () => checkSegment(partition.log, segment, pace));
    if (finding && finding !== "intact") segment.markSuspect();
  }
}
