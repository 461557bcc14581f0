/**
 * One pass of compaction. It maps the keys of the oldest dirty records, as many as its memory holds, and rewrites the
 * segments up to there without the records that those replace. What is left dirty waits for the next pass.
 */
import { readBatchHeader } from "../../protocol/batch.ts";
import { walkRecords } from "../../protocol/records.ts";
import { judgeBatches } from "../aborted.ts";
import { randomId } from "../data_directory.ts";
import { type Log, Superseded } from "../log.ts";
import type { Pace } from "../pace.ts";
import { agesIn } from "../repair.ts";
import type { Segment } from "../segment.ts";
import { SegmentDraft } from "../segment_draft.ts";
import { KeyMap } from "./key_map.ts";
import type { Marks } from "./marks.ts";
import { CompactionFilter } from "./filter.ts";

/** Past this, the newest entry takes in the next, which only keeps some tombstones for longer. */
const MAX_TOMBSTONE_ENTRIES = 64;
/** Reading into one buffer leaves no garbage. A larger batch gets its own. */
export const SCRATCH_BYTES = 256 * 1024;

export interface CompactionPolicy {
  readonly minDirtyRatio: number;
  readonly minLagMs: number;
  readonly maxLagMs: number;
  readonly deleteRetentionMs: number;
  /** Segments are merged only within this span of ages, since retention deletes them whole. */
  readonly maxAgeSpanMs: number;
  readonly keyMapBytes: number;
  /** The records from here on stay as they are. */
  readonly keptOffset?: number;
}

export interface Compacted {
  readonly bytesBefore: number;
  readonly bytesAfter: number;
}

/** Returns undefined if no pass is due, or it got nowhere. Throws `Superseded` if the log is truncated meanwhile. */
export async function compactIfDue(log: Log, policy: CompactionPolicy, pace: Pace): Promise<Compacted | undefined> {
  const { storage, marks, truncationCount } = log;
  // The keys of records that have been cut would delete those that are the latest again, or have come since.
  const confirm = () => {
    if (log.truncationCount !== truncationCount) throw new Superseded();
  };
  const nowMs = storage.runningMs();
  const { keptOffset = Infinity } = policy;
  const stable = log.sealedSegments().filter(({ end }) => end.offset <= Math.min(log.stableOffset, keptOffset));
  const cleanable = stable.filter(({ end }) => nowMs - end.writtenMs >= policy.minLagMs);
  const dirty = cleanable.filter(({ end }) => end.offset > marks.cleanOffset);
  // A replica that is still copying the purged part must keep the name of its leader's purge.
  const mayPurge = log.endOffset >= marks.purgedBelow && marks.cleanOffset <= keptOffset;
  const purge = marks.tombstones.findLast(({ ms }) => mayPurge && nowMs - ms >= policy.deleteRetentionMs);
  const isDirty = dirty.length > 0 && (
    sizeOf(dirty) >= policy.minDirtyRatio * sizeOf(cleanable) || dirty[0].baseOffset < marks.cleanOffset ||
    nowMs - await dirty[0].firstWrittenMs() >= policy.maxLagMs
  );
  if (!isDirty && !purge) return undefined;

  const salt = Math.floor(storage.host.random.fraction() * 2 ** 31);
  using keys = new KeyMap(salt, Math.min(policy.keyMapBytes, sizeOf(dirty)));
  const { cleanOffset, tombstonesBelow } = await mapKeys(log, keys, dirty.at(-1)?.end.offset ?? 0, policy, pace);
  const segments = log.sealedSegments().filter(({ baseOffset, end }) =>
    baseOffset < cleanOffset && end.offset <= log.stableOffset
  );
  await log.updateMarks(({ sparseBelow, purgedBelow }) => {
    confirm();
    return {
      sparseBelow: Math.max(sparseBelow, segments.at(-1)?.end.offset ?? 0),
      ...purge && { purgedBelow: Math.max(purgedBelow, purge.offset), purgeId: randomId(storage.host) },
    };
  });

  const bytesBefore = sizeOf(segments);
  let bytesAfter = 0;
  const filter = new CompactionFilter(log, keys, purge?.offset ?? 0);
  for (const group of await groupsOf(segments, log.settings.segmentBytes, policy.maxAgeSpanMs)) {
    bytesAfter += await rewrite(log, group, filter, pace, confirm);
  }

  const pending = marks.tombstones.filter(({ offset }) => offset > (purge?.offset ?? 0));
  const tombstones: Marks["tombstones"] = tombstonesBelow === 0
    ? pending
    : [...pending.slice(0, MAX_TOMBSTONE_ENTRIES - 1), { offset: tombstonesBelow, ms: storage.runningMs() }];
  await log.updateMarks((current) => {
    confirm();
    // A repair meanwhile has brought back records that this pass has not seen.
    return current.tombstones === marks.tombstones ? { cleanOffset, tombstones } : {};
  });
  return purge || cleanOffset > marks.cleanOffset ? { bytesBefore, bytesAfter } : undefined;
}

async function mapKeys(
  log: Log,
  keys: KeyMap,
  endOffset: number,
  { keyMapBytes }: CompactionPolicy,
  pace: Pace,
): Promise<{ cleanOffset: number; tombstonesBelow: number }> {
  let { cleanOffset } = log.marks;
  let tombstonesBelow = 0;
  const scratch = new Uint8Array(SCRATCH_BYTES);
  for await (const { batch, header, isAborted } of judgeBatches(log, cleanOffset, endOffset, scratch)) {
    // A marker is to its transaction what a tombstone is to its key, and goes the same way.
    if (header.control) tombstonesBelow = header.nextOffset;
    for (const { offset, cursor } of header.control || isAborted ? [] : walkRecords(batch)) {
      if (!cursor.hasKey) continue;
      keys.set(cursor.key()!, offset);
      if (!cursor.hasValue) tombstonesBelow = offset + 1;
    }
    cleanOffset = header.nextOffset;
    if (keys.peakBytes > keyMapBytes) break;
    await pace(workOf(batch));
  }
  return { cleanOffset, tombstonesBelow };
}

async function groupsOf(segments: readonly Segment[], maxBytes: number, maxAgeSpanMs: number): Promise<Segment[][]> {
  const groups: Segment[][] = [];
  let startMs = 0;
  for (const segment of segments) {
    const group = groups.at(-1);
    const fits = group && sizeOf(group) + segment.size <= maxBytes && segment.end.writtenMs - startMs <= maxAgeSpanMs;
    // Merging across lost offsets would hide the damage.
    if (fits && group.at(-1)!.end.offset === segment.baseOffset) group.push(segment);
    else {
      groups.push([segment]);
      startMs = await segment.firstWrittenMs();
    }
  }
  return groups;
}

/** Returns the size that the group has afterwards. */
async function rewrite(
  log: Log,
  group: readonly Segment[],
  filter: CompactionFilter,
  pace: Pace,
  confirm: () => void,
): Promise<number> {
  const [{ baseOffset }] = group;
  const endOffset = group.at(-1)!.end.offset;
  const rewind = filter.bookmark();
  const scratch = new Uint8Array(SCRATCH_BYTES);
  /** Each batch as it is to be: the same, another, or none. */
  async function* outcomes() {
    rewind();
    for await (const { batch, header, isAborted } of judgeBatches(log, baseOffset, endOffset, scratch)) {
      // The last batch stays so that segments still meet, and a reader can reach the end of this one.
      const kept = filter.sift(batch, { isAborted, keepsHeader: header.nextOffset === endOffset });
      yield { offset: header.baseOffset, kept, isSame: kept === batch };
      await pace(workOf(batch));
    }
  }

  // Reading twice is cheaper than wearing the flash for nothing.
  let hasChanges = group.length > 1;
  if (!hasChanges) { for await (const { isSame } of outcomes()) if ((hasChanges = !isSame)) break; }
  if (!hasChanges) return sizeOf(group);

  await using draft = new SegmentDraft(log.storage.host.disk, log.directory, baseOffset);
  const writtenMs = agesIn(log);
  for await (const { offset, kept } of outcomes()) if (kept) draft.append(kept, await writtenMs(offset));
  await log.replace(group, draft, confirm);
  return draft.end.position;
}

/** A compressed batch can hold far more work than its size shows. */
function workOf(batch: Uint8Array): number {
  return batch.length + 64 * readBatchHeader(batch).recordCount;
}

function sizeOf(segments: readonly Segment[]): number {
  return segments.reduce((sum, { size }) => sum + size, 0);
}
