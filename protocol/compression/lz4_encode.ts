/** A greedy LZ4 encoder. It writes what the Java client does: a frame of independent 64 KiB blocks. */
import type { Output } from "./output.ts";

/** As in Kafka, this level takes the first match that it sees. The others search, and harder as they rise. */
export const FAST_LZ4_LEVEL = 9;
export const LZ4_BLOCK_BYTES = 64 * 1024;

/** The magic number, the flags and block size, and their checksum. */
const FRAME_HEADER = Uint8Array.of(0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82);
const END_MARK = new Uint8Array(4);
const NOT_COMPRESSED = 0x80000000;
const HASH_BITS = 13;
const MIN_MATCH_BYTES = 4;
/** The format's margins: how close to a block's end a match may start, and end. */
const MATCH_START_MARGIN = 12;
const MATCH_END_MARGIN = 5;
/** The fast search strides one byte further after each 2^6 bytes without a match. */
const STRIDE_SHIFT = 6;
const MAX_ATTEMPTS = 256;
/** Up to this many literals are copied as words, which overshoots. */
const SHORT_LITERAL_BYTES = 64;
/** For the block's length, that overshoot, and the lengths of literals that do not compress. */
const BLOCK_SLACK_BYTES = 512;

/** Positions in the block, by the hash of the word there. */
const lastSeenAt = new Uint16Array(1 << HASH_BITS);
/** For each position, the one before it with the same hash. */
const seenBefore = new Uint16Array(LZ4_BLOCK_BYTES);

/** Pauses after each `stepBytes`, a multiple of the block size. */
export function* encodeLz4(
  bytes: Uint8Array,
  output: Output,
  stepBytes: number,
  level = FAST_LZ4_LEVEL,
): Generator<void> {
  output.append(FRAME_HEADER);
  for (let start = 0; start < bytes.length; start += LZ4_BLOCK_BYTES) {
    if (start > 0 && start % stepBytes === 0) yield;
    appendBlock(bytes.subarray(start, start + LZ4_BLOCK_BYTES), output, level);
  }
  output.append(END_MARK);
}

function appendBlock(block: Uint8Array, output: Output, level: number): void {
  output.reserve(block.length + BLOCK_SLACK_BYTES);
  const target = output.bytes.subarray(output.length);
  const writer = new SequenceWriter(block, target.subarray(4));
  lastSeenAt.fill(0);
  if (level === FAST_LZ4_LEVEL) takeFirstMatches(writer);
  else takeLongestMatches(writer, Math.min(2 ** (level - 1), MAX_ATTEMPTS));
  const length = writer.finish();
  const isSmaller = length < block.length;
  if (!isSmaller) target.set(block, 4);
  viewOf(target).setInt32(0, isSmaller ? length : block.length | NOT_COMPRESSED, true);
  output.length += 4 + Math.min(length, block.length);
}

function takeFirstMatches(writer: SequenceWriter): void {
  const { words, block: { length } } = writer;
  for (let at = 1, literalStart = 0; at <= length - MATCH_START_MARGIN;) {
    const word = words.getInt32(at, true);
    const hash = hashOf(word);
    const earlier = lastSeenAt[hash];
    lastSeenAt[hash] = at;
    if (words.getInt32(earlier, true) === word) {
      at = literalStart = writer.match(earlier, at, matchLength(words, earlier, at, length));
    } else at += 1 + (at - literalStart >> STRIDE_SHIFT);
  }
}

function takeLongestMatches(writer: SequenceWriter, attempts: number): void {
  const { words, block: { length } } = writer;
  for (let at = 1, indexed = 0; at <= length - MATCH_START_MARGIN;) {
    for (; indexed <= at; indexed++) {
      const hash = hashOf(words.getInt32(indexed, true));
      seenBefore[indexed] = lastSeenAt[hash];
      lastSeenAt[hash] = indexed;
    }
    const word = words.getInt32(at, true);
    let best = 0;
    let bestLength = 0;
    for (let earlier = at, left = attempts; earlier > 0 && left > 0; left--) {
      earlier = seenBefore[earlier];
      if (words.getInt32(earlier, true) !== word) continue;
      const found = matchLength(words, earlier, at, length);
      if (found <= bestLength) continue;
      best = earlier;
      bestLength = found;
    }
    at = bestLength > 0 ? writer.match(best, at, bestLength) : at + 1;
  }
}

function hashOf(word: number): number {
  return Math.imul(word, 0x9e3779b1) >>> (32 - HASH_BITS);
}

/** The first word is known to match. */
function matchLength(words: DataView, earlier: number, at: number, blockBytes: number): number {
  const most = blockBytes - MATCH_END_MARGIN - at;
  for (let length = MIN_MATCH_BYTES; length < most; length += 4) {
    const difference = words.getInt32(earlier + length, true) ^ words.getInt32(at + length, true);
    if (difference !== 0) return Math.min(most, length + (31 - Math.clz32(difference & -difference) >> 3));
  }
  return most;
}

/** Writes a block as sequences, each of some literals and a match. */
class SequenceWriter {
  readonly words: DataView;
  readonly #targetWords: DataView;
  #literalStart = 0;
  #position = 0;

  constructor(readonly block: Uint8Array, private readonly target: Uint8Array) {
    this.words = viewOf(block);
    this.#targetWords = viewOf(target);
  }

  /** Returns where the match ends. */
  match(earlier: number, at: number, length: number): number {
    const { block } = this;
    const end = at + length;
    const distance = at - earlier;
    while (at > this.#literalStart && at > distance && block[at - 1] === block[at - 1 - distance]) at--;
    const matchCode = end - at - MIN_MATCH_BYTES;
    const count = this.#token(at, matchCode);
    if (count > SHORT_LITERAL_BYTES) this.target.set(block.subarray(this.#literalStart, at), this.#position);
    else {
      for (let i = 0; i < count; i += 4) {
        this.#targetWords.setInt32(this.#position + i, this.words.getInt32(this.#literalStart + i, true), true);
      }
    }
    this.#targetWords.setUint16(this.#position + count, distance, true);
    this.#position += count + 2;
    this.#continueNibble(matchCode);
    return this.#literalStart = end;
  }

  /** Returns how many bytes the block has come to. */
  finish(): number {
    const count = this.#token(this.block.length, 0);
    this.target.set(this.block.subarray(this.#literalStart), this.#position);
    return this.#position + count;
  }

  /** Returns the number of literals. */
  #token(literalEnd: number, matchCode: number): number {
    const count = literalEnd - this.#literalStart;
    this.target[this.#position++] = Math.min(count, 15) << 4 | Math.min(matchCode, 15);
    this.#continueNibble(count);
    return count;
  }

  #continueNibble(value: number): void {
    for (let rest = value - 15; rest >= 0; rest -= 255) this.target[this.#position++] = Math.min(rest, 255);
  }
}

function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}
