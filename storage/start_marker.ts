/**
 * An empty file named after the offset at which a log starts. It tells a first segment that is missing from one that
 * retention removed, and moves by a rename, which works on a full disk.
 */
import type { Disk } from "../host/mod.ts";
import { fileName, offsetsIn } from "./file_names.ts";

export function readStart(disk: Disk, directory: string): number | undefined {
  return offsetsIn(disk.list(directory), "start").at(-1);
}

export async function moveStart(disk: Disk, directory: string, offset: number): Promise<void> {
  const old = readStart(disk, directory);
  const path = `${directory}/${fileName(offset, "start")}`;
  if (old === undefined) disk.create(path)[Symbol.dispose]();
  else if (old !== offset) disk.rename(`${directory}/${fileName(old, "start")}`, path);
  await disk.syncDirectory(directory);
}
