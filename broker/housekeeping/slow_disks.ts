import type { Volume } from "../../storage/volume.ts";
import { SLOW_SYNC_MS } from "../replication/replica_health.ts";
import type { Services } from "../services.ts";
import { Nap } from "./chores.ts";

const PROBE_INTERVAL_MS = 2000;

/** Keeps trying a disk that has been slow, since an idle node would otherwise never learn that it is well again. */
export async function probeSlowDisks({ host, logs }: Services, signal: AbortSignal): Promise<void> {
  const isSlow = ({ syncTimer }: Volume) => syncTimer.slowestMs >= SLOW_SYNC_MS;
  for (const nap = new Nap(host.clock, signal); await nap.take(PROBE_INTERVAL_MS);) {
    await Promise.all(logs.volumes.filter(isSlow).map((volume) => volume.probe()));
  }
}
