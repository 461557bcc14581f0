import type { Disk } from "../../host/mod.ts";
import { hasDuplicated, readDuplicated, readText, writeDuplicated } from "../checked_file.ts";

const FILE = "compaction";

/** What compaction has done to a log. A mark is always saved before the change that needs it. */
export interface Marks {
  /** Batches that start at or below this may have gaps before them. Elsewhere a gap is damage. */
  readonly sparseBelow: number;
  /** Below this, no key occurs twice. */
  readonly cleanOffset: number;
  /** Tombstones below each offset were first compacted at that running time. Oldest first. */
  readonly tombstones: readonly { readonly offset: number; readonly ms: number }[];
  /** Tombstones below this may be gone, so a replica that ends before it may hold keys that were deleted. */
  readonly purgedBelow: number;
  /** Names the latest removal of tombstones. A replica that began its copy after that has the same name. */
  readonly purgeId: string;
}

export const NEVER_COMPACTED: Marks = { sparseBelow: 0, cleanOffset: 0, tombstones: [], purgedBelow: 0, purgeId: "" };

/** A log that was never compacted has an empty file and no copy. The caller syncs the directory. */
export async function loadMarks(disk: Disk, directory: string, recoveryPoint: number): Promise<Marks> {
  const path = `${directory}/${FILE}`;
  if (recoveryPoint === 0 && !hasDuplicated(disk, directory, FILE)) disk.create(path)[Symbol.dispose]();
  if (disk.exists(path) && !disk.exists(`${path}.copy`) && await readText(disk, path) === "") return NEVER_COMPACTED;
  // With both copies lost, assume the most that could have happened.
  const assumed = { ...NEVER_COMPACTED, sparseBelow: recoveryPoint, purgedBelow: recoveryPoint, purgeId: "unknown" };
  return await readDuplicated<Marks>(disk, directory, FILE) ?? assumed;
}

export function saveMarks(disk: Disk, directory: string, marks: Marks): Promise<void> {
  return writeDuplicated(disk, directory, FILE, marks);
}

/** Whether a batch may come straight after `endOffset`. */
export function follows({ baseOffset }: { baseOffset: number }, endOffset: number, { sparseBelow }: Marks): boolean {
  return baseOffset === endOffset || (baseOffset > endOffset && baseOffset <= sparseBelow);
}

/** Whether a batch comes straight after `endOffset`, where no compaction or repair has been. */
export function isOriginal({ baseOffset }: { baseOffset: number }, endOffset: number, { sparseBelow }: Marks): boolean {
  return baseOffset === endOffset && baseOffset >= sparseBelow;
}

/** The changes that make the cleaner look at everything from `offset` again, before it removes any tombstone there. */
export function dirtyFrom(marks: Marks, offset: number): Pick<Marks, "cleanOffset" | "tombstones"> {
  const cleanOffset = Math.min(marks.cleanOffset, offset);
  return {
    cleanOffset,
    tombstones: marks.tombstones.map(({ offset, ms }) => ({ offset: Math.min(offset, cleanOffset), ms })),
  };
}
