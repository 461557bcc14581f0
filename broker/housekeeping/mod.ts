/**
 * The background work that lets a node run untended. Each chore is a loop that runs until the signal aborts, and each
 * replica does it for itself. A chore that touches a log goes through partitions/chores.ts, since the partition may be
 * deleted or truncated meanwhile.
 */
import type { DataDirectory } from "../../storage/data_directory.ts";
import { type RepairContext, repairLogs } from "../repair/repair.ts";
import { scrubLogs } from "../repair/scrub.ts";
import { type CompactionContext, compactLogs } from "./compaction.ts";
import { type DirectoriesContext, probeSlowDisks, watchDirectories } from "./directories.ts";
import type { LogMoves } from "./log_moves.ts";
import { raiseOffsetLimits } from "./offset_limits.ts";
import { abortOrphans, type OrphansContext } from "./orphans.ts";
import { expireRecords, trimAsWritten } from "./retention.ts";
import { saveRunningTime } from "./running_time.ts";
import { measureSetAside } from "./set_aside.ts";
import { type SpaceContext, watchSpace } from "./space.ts";
import { type StandDownContext, standDownWhenUnfit } from "./stand_down.ts";

type Context =
  & CompactionContext
  & DirectoriesContext
  & OrphansContext
  & RepairContext
  & SpaceContext
  & StandDownContext
  & { readonly logMoves: LogMoves };

export async function keepHouse(directory: DataDirectory, context: Context, signal: AbortSignal): Promise<void> {
  await Promise.all([
    expireRecords(context, signal),
    trimAsWritten(context, signal),
    saveRunningTime(directory, context, signal),
    compactLogs(context, signal),
    scrubLogs(context, signal),
    repairLogs(context, signal),
    abortOrphans(context, signal),
    raiseOffsetLimits(context, signal),
    measureSetAside(context, signal),
    watchSpace(context, signal),
    watchDirectories(context, signal),
    probeSlowDisks(context, signal),
    standDownWhenUnfit(context, signal),
    context.logMoves.run(signal),
  ]);
}
