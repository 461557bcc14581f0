/**
 * A checkpoint of format 1 lists up to 10,000 producers, which would take ten times their size if they were parsed at
 * once. That list has no strings but its keys, so its brackets alone tell where each producer ends.
 */
import type { ProducerState } from "./producer_table.ts";

const LIST_START = new TextEncoder().encode('"producers":[');
const [COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = new TextEncoder().encode(",[]{}");
const PIECE_BYTES = 8 * 1024;

/** Parses the producers only as they are asked for, until when `json` must stay as it is. */
export function parseCheckpoint<T>(json: Uint8Array): T & { producers: Iterable<ProducerState> } {
  const decoder = new TextDecoder();
  const text = (start: number, end?: number) => decoder.decode(json.subarray(start, end));
  const start = json.findIndex((_, at) => LIST_START.every((byte, i) => json[at + i] === byte)) + LIST_START.length;
  const pieceEnds = pieceEndsOf(json, start);
  function* producers(): Generator<ProducerState> {
    for (const [i, end] of pieceEnds.entries()) yield* JSON.parse(`[${text(i ? pieceEnds[i - 1] + 1 : start, end)}]`);
  }
  return { ...JSON.parse(text(0, start) + text(pieceEnds.at(-1)!)), producers: producers() };
}

/** The positions of some of the commas between a list's items, and then of its closing bracket. */
function pieceEndsOf(json: Uint8Array, start: number): number[] {
  const ends = [];
  let at = start;
  for (let depth = 0, due = start + PIECE_BYTES; at < json.length; at++) {
    const byte = json[at];
    if (byte === OPEN_LIST || byte === OPEN_OBJECT) depth++;
    else if ((byte === CLOSE_LIST || byte === CLOSE_OBJECT) && --depth < 0) break;
    else if (byte === COMMA && depth === 0 && at >= due) {
      ends.push(at);
      due = at + PIECE_BYTES;
    }
  }
  return [...ends, at];
}
