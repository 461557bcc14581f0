/** Parsing JSON and writing it out again would round numbers and reorder keys, so keys and values are cut from the source. */
import { afterSpace, afterValue, INVALID, isUtf8 } from "../base/json_syntax.ts";
import { JsonWriter } from "../base/json_writer.ts";

const SPACE = 0x20, QUOTE = 0x22, COMMA = 0x2c, COLON = 0x3a, BACKSLASH = 0x5c, N = 0x6e;
const OPEN_ARRAY = 0x5b, CLOSE_ARRAY = 0x5d, OPEN_OBJECT = 0x7b, CLOSE_OBJECT = 0x7d;

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const [RECORDS, KEY, VALUE] = ['"records"', '"key"', '"value"'].map((name) => encoder.encode(name));
const BOM = encoder.encode("\uFEFF");

export interface CutEnvelope {
  /** The body with a number in place of each record's key and value. It is JSON only if the body is. */
  readonly outline: Uint8Array;
  /** By that number: the JSON as it was written, less the white space, or null for `null`. They are copies. */
  readonly sources: readonly (Uint8Array | null)[];
}

/** For a body like `{"records":[{…}]}`. Undefined if it is no JSON object in UTF-8. */
export function cutEnvelope(body: Uint8Array): CutEnvelope | undefined {
  const outline = new JsonWriter(Math.min(body.length, 4096));
  const sources: (Uint8Array | null)[] = [];
  const compacted = new Uint8Array(body.length);
  let compactedLength = 0;
  let copiedUpTo = 0;

  const cut = (start: number): number => {
    const end = afterValue(body, start);
    if (end === INVALID) return INVALID;
    outline.range(body, copiedUpTo, start);
    outline.integer(sources.length);
    copiedUpTo = end;
    const from = compactedLength;
    compactedLength = copyWithoutSpace(body, start, end, compacted, from);
    sources.push(body[start] === N ? null : compacted.subarray(from, compactedLength));
    return end;
  };
  const afterField: Visit = (at, name, nameEnd) =>
    isNamed(body, name, nameEnd, VALUE) || isNamed(body, name, nameEnd, KEY) ? cut(at) : afterValue(body, at);
  const afterRecord: Visit = (at) => body[at] === OPEN_OBJECT ? afterEach(body, at, afterField) : afterValue(body, at);
  const afterMember: Visit = (at, name, nameEnd) =>
    body[at] === OPEN_ARRAY && isNamed(body, name, nameEnd, RECORDS)
      ? afterEach(body, at, afterRecord)
      : afterValue(body, at);

  const start = afterSpace(body, BOM.every((byte, at) => body[at] === byte) ? BOM.length : 0);
  const end = body[start] === OPEN_OBJECT ? afterEach(body, start, afterMember) : INVALID;
  if (end === INVALID || afterSpace(body, end) < body.length || !isUtf8(body)) return undefined;
  outline.range(body, copiedUpTo, end);
  return { outline: outline.take(), sources };
}

/** Given where a value begins, and where its name is if it has one, returns where it ends. */
type Visit = (at: number, name: number, nameEnd: number) => number;

/** Goes through the array or the object that begins at `at`, and returns where it ends. */
function afterEach(body: Uint8Array, at: number, visit: Visit): number {
  const closer = body[at] === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY;
  if (body[at = afterSpace(body, at + 1)] === closer) return at + 1;
  while (true) {
    const name = at;
    let nameEnd = at;
    if (closer === CLOSE_OBJECT) {
      if (body[name] !== QUOTE || (nameEnd = afterValue(body, name)) === INVALID) return INVALID;
      if (body[at = afterSpace(body, nameEnd)] !== COLON) return INVALID;
      at = afterSpace(body, at + 1);
    }
    if ((at = visit(at, name, nameEnd)) === INVALID) return INVALID;
    if (body[at = afterSpace(body, at)] !== COMMA) return body[at] === closer ? at + 1 : INVALID;
    at = afterSpace(body, at + 1);
  }
}

/** Whether the valid string from `start` to `end` is that name, which is given in its quotes. */
function isNamed(body: Uint8Array, start: number, end: number, name: Uint8Array): boolean {
  for (let at = 0; at < name.length; at++) {
    const byte = body[start + at];
    if (byte === name[at]) continue;
    return byte === BACKSLASH && `"${JSON.parse(decoder.decode(body.subarray(start, end)))}"` === decoder.decode(name);
  }
  return true;
}

/** Takes valid JSON, and returns where the copy ends. */
function copyWithoutSpace(source: Uint8Array, start: number, end: number, target: Uint8Array, to: number): number {
  for (let at = start; at < end;) {
    let byte = source[at++];
    if (byte <= SPACE) continue;
    target[to++] = byte;
    if (byte !== QUOTE) continue;
    while ((byte = target[to++] = source[at++]) !== QUOTE) if (byte === BACKSLASH) target[to++] = source[at++];
  }
  return to;
}
