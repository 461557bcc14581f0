/**
 * The journal's format. A round is what one write puts on the disk: a header, its entries, and padding up to a block, so
 * that a write which tears cannot touch an earlier round. An entry is one batch, and the place in a segment where it belongs.
 */
import type { MemoryShare } from "../../host/memory_share.ts";
import { BLOCK_BYTES } from "../../host/mod.ts";
import { crc32c } from "../../protocol/crc32c.ts";
import { int32At, int64At } from "../../protocol/reader.ts";
import { setInt32, setInt64 } from "../../protocol/writer.ts";

const At = { runId: 0, sequence: 8, length: 16, bodyCrc: 20, headerCrc: 24, body: 28 };
/** The name of the log's directory follows these, and then the batch. */
const EntryAt = { baseOffset: 0, position: 8, batchLength: 12, nameLength: 16, name: 20 };

const MAX_ROUND_BYTES = 4 * 1024 * 1024;
/** Of the share. */
const MAX_FRACTION = 1 / 4;

export interface RoundHeader {
  /** Random, and new at each start. Records end up in the journal, and must not be able to pass for a header. */
  readonly runId: number;
  /** Rises by one with each round, so that a round of an earlier lap is never taken for one of this. */
  readonly sequence: number;
}

export interface StoredRound {
  readonly sequence: number;
  readonly position: number;
  readonly length: number;
}

export interface Entry {
  readonly logName: string;
  /** Of the segment. */
  readonly baseOffset: number;
  readonly position: number;
  readonly batch: Uint8Array;
}

/** Builds one round after another in the same buffer. */
export class RoundBuilder implements Disposable {
  /** The most that a round may take. It is a power of two, as the buffer's size is. */
  readonly maxBytes: number;
  #bytes = new Uint8Array(BLOCK_BYTES);
  #length = At.body;
  #countedBytes = 0;

  constructor(private readonly share: MemoryShare) {
    this.maxBytes = Math.min(MAX_ROUND_BYTES, 2 ** Math.floor(Math.log2(MAX_FRACTION * share.limitBytes)));
  }

  get isEmpty(): boolean {
    return this.#length === At.body;
  }

  /** What the round would take on the disk with one more entry. */
  sizeWith(logName: Uint8Array, batchLength: number): number {
    return padded(this.#length + EntryAt.name + logName.length + batchLength);
  }

  add(logName: Uint8Array, baseOffset: number, position: number, batch: Uint8Array): void {
    const size = this.sizeWith(logName, batch.length);
    if (size > this.#bytes.length) this.#grow(size);
    const [bytes, start] = [this.#bytes, this.#length];
    setInt64(bytes, start + EntryAt.baseOffset, baseOffset);
    setInt32(bytes, start + EntryAt.position, position);
    setInt32(bytes, start + EntryAt.batchLength, batch.length);
    setInt32(bytes, start + EntryAt.nameLength, logName.length);
    bytes.set(logName, start + EntryAt.name);
    bytes.set(batch, start + EntryAt.name + logName.length);
    this.#length += EntryAt.name + logName.length + batch.length;
  }

  /** Returns the round, which is valid until the next `add`. */
  finish({ runId, sequence }: RoundHeader): Uint8Array {
    const [bytes, length] = [this.#bytes, this.#length];
    this.#length = At.body;
    setInt64(bytes, At.runId, runId);
    setInt64(bytes, At.sequence, sequence);
    setInt32(bytes, At.length, length);
    setInt32(bytes, At.bodyCrc, crc32c(bytes.subarray(At.body, length)));
    setInt32(bytes, At.headerCrc, crc32c(bytes.subarray(0, At.headerCrc)));
    return bytes.subarray(0, padded(length)).fill(0, length);
  }

  [Symbol.dispose](): void {
    this.#count(0);
  }

  #count(bytes: number): void {
    this.share.take(bytes - this.#countedBytes);
    this.#countedBytes = bytes;
  }

  #grow(size: number): void {
    const grown = new Uint8Array(2 ** Math.ceil(Math.log2(size)));
    grown.set(this.#bytes.subarray(0, this.#length));
    this.#bytes = grown;
    this.#count(grown.length);
  }
}

/** The round that begins with `block`, if one of that run does. */
export function roundAt(block: Uint8Array, position: number, runId: number): StoredRound | undefined {
  if (int64At(block, At.runId) !== runId || !matchesCrc(block, At.headerCrc, block.subarray(0, At.headerCrc))) return;
  return { sequence: int64At(block, At.sequence), position, length: int32At(block, At.length) };
}

/** Undefined if the round is torn or damaged. */
export function entriesOf(round: Uint8Array): Entry[] | undefined {
  if (!matchesCrc(round, At.bodyCrc, round.subarray(At.body))) return undefined;
  const entries: Entry[] = [];
  const decoder = new TextDecoder();
  for (let start = At.body; start < round.length;) {
    const batchStart = start + EntryAt.name + int32At(round, start + EntryAt.nameLength);
    const end = batchStart + int32At(round, start + EntryAt.batchLength);
    entries.push({
      logName: decoder.decode(round.subarray(start + EntryAt.name, batchStart)),
      baseOffset: int64At(round, start + EntryAt.baseOffset),
      position: int32At(round, start + EntryAt.position),
      batch: round.subarray(batchStart, end),
    });
    start = end;
  }
  return entries;
}

function matchesCrc(bytes: Uint8Array, crcPosition: number, covered: Uint8Array): boolean {
  return int32At(bytes, crcPosition) >>> 0 === crc32c(covered);
}

function padded(length: number): number {
  return Math.ceil(length / BLOCK_BYTES) * BLOCK_BYTES;
}
