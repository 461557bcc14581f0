import { WakeableSleep } from "../../host/async.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import { recordStep } from "../../storage/run_notes.ts";
import type { ChoreContext } from "../partitions/chores.ts";

const REVIEW_INTERVAL_MS = 5000;
const MIN_SAVE_INTERVAL_MS = 30_000;
const IDLE_SAVE_INTERVAL_MS = 3_600_000;
/** While records arrive: only those from before the last save age during a power cut, and the disk is being written anyway. */
const BUSY_SAVE_INTERVAL_MS = 60_000;
/** So many may come sooner after a quiet time, so that a short burst of records is noted within seconds. */
const EARLY_SAVES = 2;
/** After a power cut another is likely, so at most this share of the time since the start is left unsaved. */
const UNSAVED_SHARE = 1 / 5;

/** Saves the clock by which records age: often enough to outlast power cuts, and seldom enough to spare the flash. */
export async function saveRunningTime(
  directory: DataDirectory,
  { host: { clock }, replicas }: ChoreContext,
  signal: AbortSignal,
): Promise<void> {
  const { time, reportFault } = directory;
  const startMs = clock.monotonicMs();
  const review = () => ({
    ms: clock.monotonicMs(),
    isSynchronized: time.readWallClock(),
    offsetSum: replicas.all().reduce((sum, { log }) => sum + log.endOffset, 0),
  });

  let saved = review();
  let nextBusySaveMs = -Infinity;
  await time.save().catch(reportFault);
  for (const pause = new WakeableSleep(clock, signal); await pause.sleep(REVIEW_INTERVAL_MS);) {
    const now = review();
    const hasChanged = now.offsetSum !== saved.offsetSum || (now.isSynchronized && !saved.isSynchronized);
    const idleMs = Math.min(IDLE_SAVE_INTERVAL_MS, time.wasInterrupted ? UNSAVED_SHARE * (now.ms - startMs) : Infinity);
    const isDue = (hasChanged && now.ms >= nextBusySaveMs) ||
      now.ms - saved.ms >= Math.max(idleMs, MIN_SAVE_INTERVAL_MS);
    if (!isDue || now.offsetSum === 0) continue;
    // A run that ends in a crash records no stop, and copies that lack its records must still be behind the note.
    if (now.offsetSum !== saved.offsetSum) await recordStep(directory).catch(reportFault);
    saved = now;
    if (hasChanged) {
      nextBusySaveMs = Math.max(nextBusySaveMs, now.ms - EARLY_SAVES * BUSY_SAVE_INTERVAL_MS) + BUSY_SAVE_INTERVAL_MS;
    }
    await time.save().catch(reportFault);
  }
  time.readWallClock();
  await time.save({ isFinal: true }).catch(reportFault);
}
