/**
 * An offset and a leader epoch do not say which records were forwarded: a directory that is put back from a copy uses
 * both again, for other records. So the progress also describes the records, in spans, by their epoch's random id. The
 * CRCs of a few batches serve for an epoch that has no id. `fingerprints.ts` deals with logs that diverge within an epoch.
 */
import type { TopicIdPartition } from "../metadata/commands.ts";

/** One would not do, since two futures of a site may well begin with the same batch. */
const LEADING_MARKS = 3;

/** The offset of a record, and the CRC of its batch. */
export type Mark = readonly [offset: number, crc: number];

/** A run of forwarded records of one leader epoch. It ends where records are removed unsent. */
export interface Span {
  /** Random. */
  readonly id: string;
  /** Of the span before it in the log. */
  readonly parentId?: string;
  readonly leaderEpoch: number;
  readonly epochId?: string;
  readonly startOffset: number;
  /** Set if the records before it were removed unsent. A copy of the site may still have them. */
  readonly followsRemoval?: boolean;
  /** Of its first few batches, and then of its last record. */
  readonly marks: readonly Mark[];
  /** The greatest among its records. */
  readonly maxTimestamp?: number;
  /** Of its last record that became a dead letter. */
  readonly refusedOffset?: number;
}

export interface Position extends TopicIdPartition {
  /** The next to forward. */
  readonly offset: number;
  /** Of the record before `offset`, or of the one at it. */
  readonly leaderEpoch?: number;
  /** The last that was forwarded. */
  readonly span?: Span;
  /** Set if records have been removed unsent since the span's last. */
  readonly followsRemoval?: boolean;
}

export function endOfSpan({ marks }: Span): number {
  return marks.at(-1)![0] + 1;
}

export function isSameSpan(span: Span, other: Span | undefined): boolean {
  return span.id === other?.id && span.marks.join() === other.marks.join();
}

/** The span after further records of one batch, which is a new one unless they carry on from its end. */
export function extendSpan(
  span: Span | undefined,
  records: Omit<Span, "id" | "parentId" | "marks"> & { endOffset: number; crc: number; maxTimestamp: number },
  newId: () => string,
): Span {
  const { leaderEpoch, epochId, startOffset, followsRemoval, endOffset, crc, maxTimestamp, refusedOffset } = records;
  const mark: Mark = [endOffset - 1, crc];
  return span?.leaderEpoch === leaderEpoch && endOfSpan(span) <= startOffset && !followsRemoval
    ? {
      ...span,
      marks: [...span.marks.slice(0, LEADING_MARKS), mark],
      maxTimestamp: Math.max(maxTimestamp, span.maxTimestamp ?? maxTimestamp),
      refusedOffset: refusedOffset ?? span.refusedOffset,
    }
    : {
      id: newId(),
      parentId: span?.id,
      leaderEpoch,
      epochId,
      startOffset,
      followsRemoval,
      marks: [mark],
      maxTimestamp,
      refusedOffset,
    };
}
