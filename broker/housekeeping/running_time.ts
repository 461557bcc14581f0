import { WakeableSleep } from "../../host/async.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { Services } from "../services.ts";

const REVIEW_INTERVAL_MS = 5000;
const MIN_SAVE_INTERVAL_MS = 30_000;
const IDLE_SAVE_INTERVAL_MS = 3_600_000;
/** A record ages through a power cut only from the last save on, and a node that stores records is writing anyway. */
const BUSY_SAVE_INTERVAL_MS = 60_000;
/** After a power cut another is likely, and may then lose at most this share of the time run. */
const UNSAVED_SHARE = 1 / 5;

/** Saves the clock by which records age: often enough to outlast power cuts, and seldom enough to spare the flash. */
export async function saveRunningTime(
  { time, reportFault }: DataDirectory,
  { host: { clock }, replicas }: Services,
  signal: AbortSignal,
): Promise<void> {
  const startMs = clock.monotonicMs();
  const review = () => ({
    ms: clock.monotonicMs(),
    isSynchronized: time.readWallClock(),
    offsetSum: replicas.all().reduce((sum, { log }) => sum + log.endOffset, 0),
  });

  let saved = review();
  let nextBusySaveMs = startMs;
  await time.save().catch(reportFault);
  for (const pause = new WakeableSleep(clock, signal); await pause.sleep(REVIEW_INTERVAL_MS);) {
    const now = review();
    const hasRecordsAfter = now.offsetSum !== saved.offsetSum || (now.isSynchronized && !saved.isSynchronized);
    const idleMs = Math.min(IDLE_SAVE_INTERVAL_MS, time.wasInterrupted ? UNSAVED_SHARE * (now.ms - startMs) : Infinity);
    const isDue = (hasRecordsAfter && now.ms >= nextBusySaveMs) ||
      now.ms - saved.ms >= Math.max(idleMs, MIN_SAVE_INTERVAL_MS);
    if (!isDue || now.offsetSum === 0) continue;
    saved = now;
    if (hasRecordsAfter) nextBusySaveMs = now.ms + BUSY_SAVE_INTERVAL_MS;
    await time.save().catch(reportFault);
  }
  time.readWallClock();
  await time.save({ isFinal: true }).catch(reportFault);
}
