/** Age here comes from `RunningTime`: neither a wrong clock nor a record's own timestamp can shorten a record's life. */
import type { StorageContext } from "./context.ts";
import type { Segment } from "./segment.ts";

/** A negative limit means none. */
export interface RetentionPolicy {
  readonly retentionMs: number;
  readonly retentionBytes: number;
  /** The age of its first record at which a segment is closed. */
  readonly segmentMs: number;
  /** The records below this have been deleted by request. */
  readonly startOffset: number;
  /** Neither age nor size removes the records from here on. */
  readonly keptOffset?: number;
}

/** Deletes nothing, and closes the last segment once its first record is that old. */
export function rollingAt(segmentMs: number): RetentionPolicy {
  return { retentionMs: -1, retentionBytes: -1, segmentMs, startOffset: 0 };
}

/** Only whole segments go, so one that fills slowly must not stay the last for ever. */
export function isDueToRoll(policy: RetentionPolicy, active: Segment, firstBatchAgeMs: number): boolean {
  return active.end.offset <= policy.startOffset ||
    firstBatchAgeMs >= Math.min(policy.segmentMs, limit(policy.retentionMs));
}

export function firstOffsetToKeep(
  policy: RetentionPolicy,
  segments: readonly Segment[],
  time: Pick<StorageContext, "elapsedSince">,
): number {
  return (firstToKeep(policy, segments, time) ?? segments.at(-1)!).baseOffset;
}

/** Whether the policy no longer keeps the first segment, which may be the only one. */
export function hasExpired(
  policy: RetentionPolicy,
  segments: readonly Segment[],
  time: Pick<StorageContext, "elapsedSince">,
): boolean {
  return (segments.length > 1 || segments[0].size > 0) && firstToKeep(policy, segments, time) !== segments[0];
}

function firstToKeep(
  policy: RetentionPolicy,
  segments: readonly Segment[],
  time: Pick<StorageContext, "elapsedSince">,
): Segment | undefined {
  let bytesAfter = segments.reduce((sum, segment) => sum + segment.size, 0);
  return segments.find(({ size, end, isSuspect }) => {
    bytesAfter -= size;
    // One that stands in for a missing segment has no age until it is mended.
    if (isSuspect && size === 0) return true;
    const isWithinLimits = bytesAfter < limit(policy.retentionBytes) &&
      time.elapsedSince(end.writtenMs) < limit(policy.retentionMs);
    return end.offset > policy.startOffset && (isWithinLimits || end.offset > (policy.keptOffset ?? Infinity));
  });
}

function limit(value: number): number {
  return value < 0 ? Infinity : value;
}
