import { WakeableSleep } from "../../host/async.ts";
import type { Volume } from "../../storage/volume.ts";
import { SLOW_SYNC_MS } from "../partitions/replica_health.ts";
import type { Services } from "../services.ts";

const PROBE_INTERVAL_MS = 2000;

/** Keeps trying a disk that has been slow, since an idle node would otherwise never learn that it is well again. */
export async function probeSlowDisks({ host, logs }: Services, signal: AbortSignal): Promise<void> {
  const isSlow = ({ syncTimer }: Volume) => syncTimer.slowestMs >= SLOW_SYNC_MS;
  for (const pause = new WakeableSleep(host.clock, signal); await pause.sleep(PROBE_INTERVAL_MS);) {
    await Promise.all(logs.volumes.filter(isSlow).map((volume) => volume.probe()));
  }
}
