/** What can be told of the partitions' directories on a disk before their logs are open. */
import type { Disk } from "../host/mod.ts";
import { offsetsIn } from "./file_names.ts";
import { moveInto, SET_ASIDE } from "./folders.ts";
import { Log } from "./log.ts";
import type { Volume } from "./volume.ts";

const SIDE_FILES =
  /^(partition\.metadata|compaction|\d+\.(idx|checkpoint|producers|start|epoch\.\d+\.\w+))(\.copy|\.tmp)*$/;

/** Whether any file tells how far a log had got. */
export function hasLog(disk: Disk, path: string): boolean {
  const names = disk.list(path);
  return offsetsIn(names, "log").length > 0 || offsetsIn(names, "checkpoint").some((offset) => offset > 0);
}

/** It is set aside if it holds more than side files, such as bytes that were cut from its segments. */
export async function discardEmptied(volume: Volume, name: string): Promise<void> {
  const { disk } = volume.host;
  const path = `${volume.path}/${name}`;
  if (disk.list(path).every((file) => SIDE_FILES.test(file))) await disk.remove(path);
  else await moveInto(volume, SET_ASIDE, name);
}

export function partitionsIn({ host: { disk }, path }: Volume): RegExpExecArray[] {
  return disk.list(path).flatMap((name) => [...name.matchAll(/^([\w.-]+)-(0|[1-9]\d*)$/g)]);
}

/** Whether the log at `path`, which is not open, has got further than `other`. */
export async function isAheadOf(other: Log, volume: Volume, path: string, mayLackMarkers: boolean): Promise<boolean> {
  const log = await Log.open(volume, path, undefined, mayLackMarkers);
  // An earlier copy may be the longer, if a tail has been cut since. An emptied log has no epoch to go by.
  const epochLead = log.size > 0 && other.size > 0 ? log.epochs.latest - other.epochs.latest : 0;
  const lead = epochLead || log.endOffset - other.endOffset;
  await log.close({ checkpoint: false });
  return lead > 0;
}
