/** What a node does by itself to last: each chore is a loop that runs until the signal aborts. */
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { Services } from "../services.ts";
import { compactLogs } from "./compaction.ts";
import { watchDirectories } from "./directories.ts";
import { raiseOffsetLimits } from "./offset_limits.ts";
import { abortOrphans } from "./orphans.ts";
import { repairLogs } from "../repair/repair.ts";
import { expireRecords } from "./retention.ts";
import { saveRunningTime } from "./running_time.ts";
import { scrubLogs } from "../repair/scrub.ts";
import { probeSlowDisks } from "./slow_disks.ts";
import { watchSpace } from "./space.ts";
import { standDownWhenUnfit } from "./stand_down.ts";

export async function keepHouse(directory: DataDirectory, services: Services, signal: AbortSignal): Promise<void> {
  await Promise.all([
    expireRecords(directory, services, signal),
    saveRunningTime(directory, services, signal),
    compactLogs(services, signal),
    scrubLogs(services, signal),
    repairLogs(services, signal),
    abortOrphans(services, signal),
    raiseOffsetLimits(services, signal),
    watchSpace(services, signal),
    watchDirectories(services, signal),
    probeSlowDisks(services, signal),
    standDownWhenUnfit(services, signal),
  ]);
}
