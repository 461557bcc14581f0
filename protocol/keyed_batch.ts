/**
 * A batch of a request with an idempotency key says so in the 14 bytes of its producer's id, epoch and sequence. The key is
 * thus synced, replicated and backed up with its records. The id is negative, which readers take for no producer.
 *
 *     2 bits: 10    62: the key's hash    1: isFirst    1: isLast    1: isSpread    37: fingerprint    8: rows to keep
 */
import { At, type BatchHeader, stampCrc } from "./batch.ts";
import { int32At } from "./reader.ts";
import { setInt32 } from "./writer.ts";

/** The hash of a key, in 30 and 32 bits. Both are int32s. */
export type KeyHash = readonly [high: number, low: number];

export interface KeyMark {
  readonly key: KeyHash;
  /** Tells this request from another with the same key. It is below `FINGERPRINTS`. */
  readonly fingerprint: number;
  /** Of the request's batches in this partition. */
  readonly isFirst: boolean;
  readonly isLast: boolean;
  /** Whether the request may have batches in other partitions too. All its batches then have one fingerprint. */
  readonly isSpread: boolean;
}

const FINGERPRINTS = 2 ** 37;

const Mark = { high: 0, low: 4, flags: 8, fingerprint: 9, keptRows: 13 } as const;
/** All but the rows to keep. */
export const MARK_BYTES = Mark.keptRows;
const TAG = 1 << 31;
const HIGH_MASK = 0x3fffffff;
const FIRST = 0x80;
const LAST = 0x40;
const SPREAD = 0x20;
const FINGERPRINT_MASK = 0x1f;
/** The rows to keep are on a logarithmic scale that starts here. */
const LEAST_KEPT_ROWS = 1024;
const STEPS_PER_DOUBLING = 12;

export function isKeyed({ producerId }: BatchHeader): boolean {
  return producerId <= -(2 ** 62);
}

export function nameOfKey([high, low]: KeyHash): string {
  return `${high} ${low}`;
}

/** Takes the hash from the first 8 bytes of a digest, or of a mark. */
export function keyHashAt(bytes: Uint8Array, at: number): KeyHash {
  return [int32At(bytes, at + Mark.high) & HIGH_MASK, int32At(bytes, at + Mark.low)];
}

/** Likewise, from the 5 bytes after those. */
export function fingerprintAt(bytes: Uint8Array, at: number): number {
  return (bytes[at + Mark.flags] & FINGERPRINT_MASK) * 2 ** 32 + (int32At(bytes, at + Mark.fingerprint) >>> 0);
}

/**
 * That of an envelope. The lowest bit says whether it has twins: like records that are addressed differently, and so may
 * be in several partitions. The rest is its hash plus the number of partitions over which it was spread.
 */
export function spreadFingerprint(hash: number, hasTwins: boolean, partitionCount: number): number {
  return (hash - hash % 2 + Number(hasTwins) + 2 * partitionCount) % FINGERPRINTS;
}

export function mayHaveTwins(fingerprint: number): boolean {
  return fingerprint % 2 === 1;
}

/** If both are of one envelope: over how many more partitions `to` was spread. Otherwise it is far from 0, or infinite. */
export function spreadGrowth(from: number, to: number): number {
  const distance = (to - from + 1.5 * FINGERPRINTS) % FINGERPRINTS - FINGERPRINTS / 2;
  return distance % 2 === 0 ? distance / 2 : Infinity;
}

export function readMark(bytes: Uint8Array, at: number = At.producerId): KeyMark {
  const flags = bytes[at + Mark.flags];
  return {
    key: keyHashAt(bytes, at),
    fingerprint: fingerprintAt(bytes, at),
    isFirst: (flags & FIRST) !== 0,
    isLast: (flags & LAST) !== 0,
    isSpread: (flags & SPREAD) !== 0,
  };
}

/** The CRC is wrong until the leader has called `stampKeptRows`. */
export function stampMark(batch: Uint8Array, mark: KeyMark): void {
  const { key: [high, low], fingerprint, isFirst, isLast, isSpread } = mark;
  const at = At.producerId;
  setInt32(batch, at + Mark.high, TAG | high);
  setInt32(batch, at + Mark.low, low);
  batch[at + Mark.flags] = (isFirst ? FIRST : 0) | (isLast ? LAST : 0) | (isSpread ? SPREAD : 0) |
    Math.floor(fingerprint / 2 ** 32);
  setInt32(batch, at + Mark.fingerprint, fingerprint | 0);
}

/**
 * Notes that the leader remembers fewer keyed batches than some bound above `rowCount`. Whoever replays a week of the log
 * in a minute, as a new replica does, can then forget what the leader has, although no batch tells its true age.
 */
export function stampKeptRows(batch: Uint8Array, rowCount: number): void {
  batch[At.producerId + Mark.keptRows] = Math.ceil(STEPS_PER_DOUBLING * Math.log2(1 + rowCount / LEAST_KEPT_ROWS));
  stampCrc(batch);
}

export function keptRowsOf(batch: Uint8Array): number {
  return Math.ceil(LEAST_KEPT_ROWS * 2 ** (batch[At.producerId + Mark.keptRows] / STEPS_PER_DOUBLING));
}
