import { concat } from "../../protocol/writer.ts";
import { HttpCode, HttpError } from "./errors.ts";

const [TAB, LF, CR, SPACE] = new TextEncoder().encode("\t\n\r ");
const BOM = new TextEncoder().encode("\uFEFF");

export interface Line {
  readonly bytes: Uint8Array;
  /** From 1, as an editor counts. */
  readonly number: number;
}

/** Splits a stream of bytes into lines, without their ends, a BOM, or those that are blank. */
export class LineSplitter {
  #partial: Uint8Array[] = [];
  #partialBytes = 0;
  #number = 0;

  constructor(private readonly maxLineBytes: number) {}

  /** The lines that the chunk completes, as views of it. Undefined is the end. */
  *split(chunk: Uint8Array | undefined): Generator<Line> {
    const bytes = chunk ?? Uint8Array.of(LF);
    let start = 0;
    for (let end; (end = bytes.indexOf(LF, start)) >= 0; start = end + 1) {
      let line = this.#partialBytes > 0
        ? concat([...this.#partial, bytes.subarray(start, end)])
        : bytes.subarray(start, end);
      this.#partial = [];
      this.#partialBytes = 0;
      this.#number++;
      // Files that were joined by cat have one each.
      if (line[0] === BOM[0] && BOM.every((byte, at) => line[at] === byte)) line = line.subarray(BOM.length);
      if (line.at(-1) === CR) line = line.subarray(0, -1);
      if (line.some((byte) => byte !== SPACE && byte !== TAB && byte !== CR)) {
        yield { bytes: line, number: this.#number };
      }
    }
    this.#partial.push(bytes.subarray(start));
    this.#partialBytes += bytes.length - start;
    if (this.#partialBytes > this.maxLineBytes) {
      throw new HttpError(
        HttpCode.TooLarge,
        `Line ${this.#number + 1} is over the topic's max.message.bytes of ${this.maxLineBytes}`,
      );
    }
  }
}
