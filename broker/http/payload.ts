/** The body of a reply with records. A long key or value is rendered piece by piece as it is sent, and so is held only once. */
import { free } from "../../protocol/writer.ts";

export const CHUNK_BYTES = 64 * 1024;

/** A field of a record, whose text can be gone through any number of times. */
export interface LongField {
  readonly source: Uint8Array;
  pieces(): Iterable<string>;
}

export type Text = string | readonly (string | LongField)[];

const encoder = new TextEncoder();

/** As a template would, with `separator` between the `items`. */
export function joinText(before: string, items: readonly Text[], separator: string, after: string): Text {
  if (items.every((item) => typeof item === "string")) return before + items.join(separator) + after;
  return [before, ...items.flatMap((item, at) => at > 0 ? [separator, item].flat() : item), after];
}

export function mapText(text: Text, change: (piece: string) => string): Text {
  if (typeof text === "string") return change(text);
  return text.map((part) =>
    typeof part === "string" ? change(part) : { ...part, pieces: () => Iterator.from(part.pieces()).map(change) }
  );
}

export class Payload {
  private constructor(
    readonly length: number,
    /** The memory that it keeps until it has been sent. */
    private readonly sources: readonly Uint8Array[],
    private readonly chunks: Iterator<Uint8Array<ArrayBuffer>, undefined>,
    private readonly ownsSources = true,
  ) {}

  /** Takes over the whole buffer under `bytes`. */
  static ofBytes(bytes: Uint8Array): Payload {
    return new Payload(bytes.length, [bytes], slicesOf(bytes));
  }

  /** Sent without a copy, and never freed here. For a reply of which a node has only one at a time. */
  static ofOneChunk(bytes: Uint8Array): Payload {
    return new Payload(bytes.length, [bytes], [bytes as Uint8Array<ArrayBuffer>].values(), false);
  }

  /** Takes over the whole buffers under its long fields. */
  static ofText(text: Text): Payload {
    if (typeof text === "string") return Payload.ofBytes(encoder.encode(text));
    const chunks = () =>
      text.values().flatMap((part) => typeof part === "string" ? [part] : part.pieces())
        .filter((piece) => piece !== "").map((piece) => encoder.encode(piece));
    const sources = text.flatMap((part) => typeof part === "string" ? [] : [part.source]);
    return new Payload(chunks().reduce((sum, { length }) => sum + length, 0), sources, chunks());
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

function* slicesOf(bytes: Uint8Array): Generator<Uint8Array<ArrayBuffer>, undefined> {
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) yield bytes.slice(at, at + CHUNK_BYTES);
}
