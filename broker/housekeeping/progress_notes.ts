import { WakeableSleep } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { LogStore } from "../../storage/log_store.ts";
import { recordStep } from "../../storage/run_notes.ts";

const INTERVAL_MS = 60_000;

/** A run that ends in a crash records no stop. So it takes a step now and then, which leaves earlier copies behind the note. */
export async function noteProgress(
  directory: DataDirectory,
  { host: { clock }, logs }: { readonly host: { readonly clock: Clock }; readonly logs: LogStore },
  signal: AbortSignal,
): Promise<void> {
  const offsetSum = () => logs.all().reduce((sum, { log }) => sum + log.endOffset, 0);
  let notedSum = offsetSum();
  for (const pause = new WakeableSleep(clock, signal); await pause.sleep(INTERVAL_MS);) {
    const sum = offsetSum();
    if (sum !== notedSum) await recordStep(directory).then(() => notedSum = sum, directory.reportFault);
  }
}
