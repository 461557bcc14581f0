/**
 * A machine that is resumed from a snapshot with its memory goes on in the same leader epoch, and writes other records at
 * offsets that it has forwarded. So the progress keeps a fingerprint of each of a partition's latest batches, which shows
 * where the two histories part. They are stored in a ring of chunks, so that a transaction rewrites only the last.
 */
import { crcOf, readBatchHeader } from "../../protocol/batch.ts";
import type { DeletedRun } from "../metadata/records.ts";
import type { Span } from "./span.ts";

const FINGERPRINTS_PER_CHUNK = 32;
const CHUNKS_PER_PARTITION = 64;
const RADIX = 36;
/** Enough for 32 bits. */
const DIGITS = 7;

export interface FingerprintChunk {
  /** Counts up within a partition. */
  readonly number: number;
  readonly spanId: string;
  /** Every batch of the span from here on is in this chunk or a later one. */
  readonly startOffset: number;
  /** Written one after the other. */
  readonly fingerprints: string;
}

/** A batch that a transaction has passed, wholly or in part. */
export interface PassedBatch {
  readonly spanId: string;
  /** Where the span ended before it. */
  readonly startOffset: number;
  readonly fingerprint: string;
}

/** A batch's CRC does not cover its offset. */
export function fingerprintOfBatch(batch: Uint8Array): string {
  return ((crcOf(batch) ^ readBatchHeader(batch).baseOffset) >>> 0).toString(RADIX).padStart(DIGITS, "0");
}

/** A chunk replaces the one that had its slot in the ring. */
export function slotOf({ number }: FingerprintChunk): number {
  return number % CHUNKS_PER_PARTITION;
}

/** The chunks that must be written to add these batches. */
export function chunksFor(stored: Iterable<FingerprintChunk>, batches: readonly PassedBatch[]): FingerprintChunk[] {
  let last = inOrder(stored).at(-1);
  const changed = new Map<number, FingerprintChunk>();
  for (const { spanId, startOffset, fingerprint } of batches) {
    last = last?.spanId === spanId && last.fingerprints.length < FINGERPRINTS_PER_CHUNK * DIGITS
      ? { ...last, fingerprints: last.fingerprints + fingerprint }
      : { number: (last?.number ?? -1) + 1, spanId, startOffset, fingerprints: fingerprint };
    changed.set(slotOf(last), last);
  }
  return [...changed.values()];
}

/** Makes a test of whether a batch within a span's offsets is one of the span's. It gives undefined where nothing tells. */
export function membershipIn(
  span: Span,
  stored: Iterable<FingerprintChunk>,
): (batch: Uint8Array) => boolean | undefined {
  const chunks = [...stored].filter(({ spanId }) => spanId === span.id);
  const knownOffset = Math.min(...chunks.map(({ startOffset }) => startOffset));
  const known = new Set(chunks.flatMap(fingerprintsIn));
  return (batch) => {
    if (known.has(fingerprintOfBatch(batch))) return true;
    const { baseOffset, nextOffset, recordCount, maxTimestamp } = readBatchHeader(batch);
    // Compaction changes a batch's CRC.
    if (recordCount !== nextOffset - baseOffset) return undefined;
    return baseOffset >= knownOffset || maxTimestamp > (span.maxTimestamp ?? Infinity) ? false : undefined;
  };
}

/** Their sum, in 32 bits. */
export function digestOf(fingerprints: readonly string[]): number {
  return fingerprints.reduce((sum, fingerprint) => (sum + parseInt(fingerprint, RADIX)) >>> 0, 0);
}

/** Whether that many batches, with that digest, were passed one after the other. */
export function hasRun(stored: Iterable<FingerprintChunk>, { batchCount, digest }: DeletedRun): boolean {
  // A batch that was passed in parts is there once for each.
  const passed = inOrder(stored).flatMap(fingerprintsIn).filter((fingerprint, at, all) => fingerprint !== all[at - 1]);
  const sums = [0];
  for (const fingerprint of passed) sums.push(sums.at(-1)! + digestOf([fingerprint]));
  return sums.slice(batchCount).some((sum, first) => (sum - sums[first]) >>> 0 === digest);
}

function inOrder(chunks: Iterable<FingerprintChunk>): FingerprintChunk[] {
  return [...chunks].sort((a, b) => a.number - b.number);
}

function fingerprintsIn({ fingerprints }: FingerprintChunk): string[] {
  return fingerprints.match(new RegExp(`.{${DIGITS}}`, "g"))!;
}
