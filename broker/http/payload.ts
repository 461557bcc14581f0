/** The body of a reply with records. A long key or value is rendered piece by piece as it is sent, and so is held only once. */
import { Buffer } from "node:buffer";
import { free } from "../../protocol/writer.ts";

export const CHUNK_BYTES = 64 * 1024;

/** A field of a record, whose text can be gone through any number of times. */
export interface LongField {
  /** Where it goes among the other bytes of the body. */
  readonly position: number;
  readonly source: Uint8Array;
  pieces(): Iterable<string>;
}

const encoder = new TextEncoder();

export class Payload {
  private constructor(
    readonly length: number,
    /** The memory that it keeps until it has been sent. */
    private readonly sources: readonly Uint8Array[],
    private readonly chunks: Iterator<Uint8Array<ArrayBuffer>, undefined>,
    private readonly ownsSources = true,
  ) {}

  /** Takes over the whole buffers under `bytes` and under the long fields. */
  static ofBytes(bytes: Uint8Array, longFields: readonly LongField[] = []): Payload {
    let { length } = bytes;
    for (const field of longFields) for (const piece of field.pieces()) length += Buffer.byteLength(piece);
    return new Payload(length, [bytes, ...longFields.map(({ source }) => source)], chunksOf(bytes, longFields));
  }

  /** Sent without a copy, and never freed here. For a reply of which a node has only one at a time. */
  static ofOneChunk(bytes: Uint8Array): Payload {
    return new Payload(bytes.length, [bytes], [bytes as Uint8Array<ArrayBuffer>].values(), false);
  }

  static ofText(text: string): Payload {
    return Payload.ofBytes(encoder.encode(text));
  }

  get heldBytes(): number {
    return new Set(this.sources.map(({ buffer }) => buffer)).values().reduce((sum, each) => sum + each.byteLength, 0);
  }

  /** A copy, since a view would keep the whole alive for as long as the socket is full. */
  nextChunk(): Uint8Array<ArrayBuffer> {
    return this.chunks.next().value ?? new Uint8Array(0);
  }

  /** At once, since what has waited for a reader is old by then, and old garbage stays long. */
  free(): void {
    if (!this.ownsSources) return;
    for (const source of this.sources) if (!(source.buffer as ArrayBuffer).detached) free(source);
  }
}

function* chunksOf(bytes: Uint8Array, longFields: readonly LongField[]): Generator<Uint8Array<ArrayBuffer>, undefined> {
  let start = 0;
  for (const { position, pieces } of longFields) {
    yield* slicesOf(bytes.subarray(start, start = position));
    for (const piece of pieces()) yield encoder.encode(piece);
  }
  yield* slicesOf(bytes.subarray(start));
}

function* slicesOf(bytes: Uint8Array): Generator<Uint8Array<ArrayBuffer>, undefined> {
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) yield bytes.slice(at, at + CHUNK_BYTES);
}
