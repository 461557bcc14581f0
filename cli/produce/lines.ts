import { lineEndsIn } from "../../broker/base/line_ends.ts";
import { concat } from "../../protocol/writer.ts";
import { size } from "../wording.ts";

const CR = 0x0d;
const BOM = [0xef, 0xbb, 0xbf];
/** As Windows PowerShell's `>` writes it, and the other way round. */
const UTF16_BOMS = [[0xff, 0xfe], [0xfe, 0xff]];

/** Input that makes no record. The message says why, and the remedy. */
export class BadInput extends Error {}

/** Cuts bytes into lines, without their ends or a first BOM. If `isWhole`, they are one piece, and stay as they are. */
export class LineSplitter {
  #partial: Uint8Array[] = [];
  #partialBytes = 0;
  #isFirst = true;

  constructor(private readonly maxBytes: number, private readonly isWhole = false) {}

  /** The lines that the chunk completes, as views of it. It keeps no view. */
  *split(chunk: Uint8Array): Generator<Uint8Array> {
    const nextEnd = lineEndsIn(chunk);
    let start = 0;
    for (let end; !this.isWhole && (end = nextEnd(start)) >= 0; start = end + 1) {
      const line = this.#complete(chunk.subarray(start, end));
      yield line[line.length - 1] === CR ? line.subarray(0, -1) : line;
    }
    if (start < chunk.length) this.#keep(chunk.subarray(start));
  }

  /** What followed the last line's end, if anything did. */
  *rest(): Generator<Uint8Array> {
    const rest = this.isWhole ? concat(this.#partial) : this.#complete(new Uint8Array());
    if (this.isWhole || rest.length > 0) yield rest;
  }

  #complete(last: Uint8Array): Uint8Array {
    let line = last;
    if (this.#partialBytes > 0) {
      this.#keep(last);
      line = concat(this.#partial);
      [this.#partial, this.#partialBytes] = [[], 0];
    }
    if (!this.#isFirst) return line;
    this.#isFirst = false;
    const startsWith = (bytes: readonly number[]) => bytes.every((byte, at) => line[at] === byte);
    if (UTF16_BOMS.some(startsWith)) {
      throw new BadInput("the input is UTF-16; save it as UTF-8, or pipe it through iconv -f utf-16 -t utf-8");
    }
    return startsWith(BOM) ? line.subarray(BOM.length) : line;
  }

  #keep(bytes: Uint8Array): void {
    this.#partial.push(bytes.slice());
    this.#partialBytes += bytes.length;
    if (this.#partialBytes > this.maxBytes) throw new BadInput(`it is over ${size(this.maxBytes)}; split it up`);
  }
}
