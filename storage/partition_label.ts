/** The file in a partition's directory that says whose it is. */
import type { Disk } from "../host/mod.ts";
import { readChecked, writeChecked } from "./checked_file.ts";

const LABEL_FILE = "partition.metadata";

export interface PartitionLabel {
  /** It tells a topic's directory from that of an earlier topic with the same name. */
  readonly topicId: string;
  /** Where the log was last opened, and so whose journal may hold its end. Format 1 has none. */
  readonly volumeId?: string;
  /** The last ring whose records missed a log of this name, once this log has been reported for that or made after it. */
  readonly settledRingId?: string;
}

/** Returns undefined if the file is missing or damaged. */
export function readLabel(disk: Disk, directory: string): Promise<PartitionLabel | undefined> {
  return readChecked(disk, directory, LABEL_FILE);
}

export function writeLabel(disk: Disk, directory: string, label: PartitionLabel): Promise<void> {
  return writeChecked(disk, directory, LABEL_FILE, label);
}
