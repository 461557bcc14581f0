/**
 * A partition that has lost the end of its log must not give those offsets out again, or a consumer that had read them
 * would skip as many new records. Nobody may know where the log ended, so the metadata keeps a limit that its leader
 * stays far below, and after a loss the offsets resume there.
 */
import type { PartitionState } from "./records.ts";

/** Round, so that a gap is easy to spot, and so large that half of it outlasts any absence of the controller. */
export const OFFSET_BLOCK = 10_000_000_000;

/** A partition from before version 2 is taken to have its first block. */
export function offsetLimitOf({ offsetLimit }: PartitionState): number {
  return offsetLimit ?? OFFSET_BLOCK;
}

/** The limit that a log with this end needs: at least half a block further on. */
export function offsetLimitFor(endOffset: number): number {
  return (Math.round(endOffset / OFFSET_BLOCK) + 1) * OFFSET_BLOCK;
}

/** Whether no leader has opened the partition's log yet, so that there is nothing to lose. */
export function isUnwritten(state: PartitionState): boolean {
  return state.offsetLimit === 0;
}

/** The changes that make a partition resume beyond every offset that it may have given out. */
export function resumingAfterGap(state: PartitionState): Pick<PartitionState, "gapEndOffset" | "offsetLimit"> {
  if (isUnwritten(state)) return { offsetLimit: 0 };
  const gapEndOffset = offsetLimitOf(state);
  return { gapEndOffset, offsetLimit: offsetLimitFor(gapEndOffset) };
}
