import { concat } from "../../protocol/writer.ts";
import { afterSpace } from "../base/json_syntax.ts";
import { lineEndsIn } from "../base/line_ends.ts";
import { HttpCode, HttpError } from "./errors.ts";

const LF = 0x0a, CR = 0x0d;
const BOM = new TextEncoder().encode("\uFEFF");

/** Splits a stream of bytes into lines, without their ends, a BOM, or those that are blank. */
export class LineSplitter {
  #partial: Uint8Array[] = [];
  #partialBytes = 0;
  #number = 0;

  constructor(private readonly maxLineBytes: number) {}

  /** Passes on the lines that the chunk completes, as views of it and numbered from 1. Undefined is the end. */
  split(chunk: Uint8Array | undefined, onLine: (bytes: Uint8Array, number: number) => void): void {
    const bytes = chunk ?? Uint8Array.of(LF);
    const nextEnd = lineEndsIn(bytes);
    let start = 0;
    for (let end; (end = nextEnd(start)) >= 0; start = end + 1) {
      let line = bytes.subarray(start, end);
      if (this.#partial.length > 0) {
        line = concat([...this.#partial.splice(0), line]);
        this.#partialBytes = 0;
      }
      this.#number++;
      // Files that were joined by cat have one each.
      if (startsWithBom(line)) line = line.subarray(BOM.length);
      if (afterSpace(line, 0) === line.length) continue;
      onLine(line[line.length - 1] === CR ? line.subarray(0, -1) : line, this.#number);
    }
    if (start < bytes.length) this.#partial.push(bytes.subarray(start));
    this.#partialBytes += bytes.length - start;
    if (this.#partialBytes > this.maxLineBytes) {
      throw new HttpError(
        HttpCode.TooLarge,
        `Line ${this.#number + 1} is over the topic's max.message.bytes of ${this.maxLineBytes}`,
      );
    }
  }
}

function startsWithBom(line: Uint8Array): boolean {
  return line.length >= BOM.length && line[0] === BOM[0] && line[1] === BOM[1] && line[2] === BOM[2];
}
