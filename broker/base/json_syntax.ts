/** Checks JSON on its bytes, without building its values. */
import { isUtf8 as isUtf8Natively } from "node:buffer";

// Literals, which V8 folds into the loops.
const TAB = 0x09, LF = 0x0a, CR = 0x0d, SPACE = 0x20, QUOTE = 0x22, PLUS = 0x2b, COMMA = 0x2c, MINUS = 0x2d;
const DOT = 0x2e, ZERO = 0x30, NINE = 0x39, COLON = 0x3a, BACKSLASH = 0x5c, E = 0x65, U = 0x75, LOWER_CASE = 0x20;
const OPEN_ARRAY = 0x5b, OPEN_OBJECT = 0x7b, CLOSE_OBJECT = 0x7d, OPEN_TO_CLOSE = 2;

const WORDS = ["true", "false", "null"].map((word) => new TextEncoder().encode(word));
const IS_ESCAPE = tableOf(/["\\/bfnrt]/);
const IS_HEX = tableOf(/[0-9a-f]/i);
/** By byte: whether it stands for itself in a string. */
const IS_PLAIN_ASCII = tableOf(/[ !#-[\]-\x7f]/);

/** Past this, the text counts as no JSON. */
const MAX_DEPTH = 1024 * 1024;
/** Up to this length, a loop is quicker than a call out of JavaScript. */
const SHORT_BYTES = 200;
export const INVALID = -1;

// A scan is synchronous, so all can share these.
const shallowClosers = new Uint8Array(64);
let isAscii = true;
let hasLineBreak = false;

/** Whether the bytes are one JSON value in UTF-8. */
export function isJson(bytes: Uint8Array): boolean {
  return jsonLayoutOf(bytes) !== undefined;
}

/** Undefined unless the bytes are one JSON value in UTF-8. */
export function jsonLayoutOf(bytes: Uint8Array): "one line" | "lines" | undefined {
  isAscii = true;
  hasLineBreak = false;
  const end = afterValue(bytes, 0);
  if (end === INVALID || afterSpace(bytes, end) < bytes.length || !(isAscii || isUtf8Natively(bytes))) return undefined;
  return hasLineBreak ? "lines" : "one line";
}

export function isUtf8(bytes: Uint8Array): boolean {
  if (bytes.length > SHORT_BYTES) return isUtf8Natively(bytes);
  let bits = 0;
  for (let at = 0; at < bytes.length; at++) bits |= bytes[at];
  return bits < 0x80 || isUtf8Natively(bytes);
}

/** Where the value that begins at `at`, perhaps after white space, ends. It does not check the UTF-8. */
export function afterValue(bytes: Uint8Array, at: number): number {
  let closers = shallowClosers;
  let depth = 0;
  let closer = 0;
  while (true) {
    if (closer === CLOSE_OBJECT && (at = afterKey(bytes, at)) === INVALID) return INVALID;
    const first = byteAt(bytes, at = afterSpace(bytes, at));
    if (first === OPEN_ARRAY || first === OPEN_OBJECT) {
      if (depth === MAX_DEPTH) return INVALID;
      if (depth === closers.length) closers = doubled(closers);
      closers[depth++] = closer;
      closer = first + OPEN_TO_CLOSE;
      if (byteAt(bytes, at = afterSpace(bytes, at + 1)) !== closer) continue;
    } else {
      at = first === QUOTE ? afterString(bytes, at) : first <= NINE ? afterNumber(bytes, at) : afterWord(bytes, at);
      if (at === INVALID) return INVALID;
    }
    for (; depth > 0 && byteAt(bytes, at = afterSpace(bytes, at)) === closer; at++) closer = closers[--depth];
    if (depth === 0) return at;
    if (byteAt(bytes, at++) !== COMMA) return INVALID;
  }
}

export function afterSpace(bytes: Uint8Array, at: number): number {
  for (let byte; (byte = byteAt(bytes, at)) <= SPACE; at++) {
    if (byte === LF || byte === CR) hasLineBreak = true;
    else if (byte !== SPACE && byte !== TAB) break;
  }
  return at;
}

/** Zero past the end, since one read out of bounds would slow every later one. */
function byteAt(bytes: Uint8Array, at: number): number {
  return at < bytes.length ? bytes[at] : 0;
}

function afterKey(bytes: Uint8Array, at: number): number {
  if (byteAt(bytes, at = afterSpace(bytes, at)) !== QUOTE || (at = afterString(bytes, at)) === INVALID) return INVALID;
  return byteAt(bytes, at = afterSpace(bytes, at)) === COLON ? at + 1 : INVALID;
}

function afterString(bytes: Uint8Array, at: number): number {
  const { length } = bytes;
  const isPlain = IS_PLAIN_ASCII;
  while (++at < length) {
    const byte = bytes[at];
    if (isPlain[byte] === 1) continue;
    if (byte === QUOTE) return at + 1;
    if (byte >= 0x80) isAscii = false;
    else if (byte !== BACKSLASH || !isEscape(bytes, ++at)) break;
  }
  return INVALID;
}

function isEscape(bytes: Uint8Array, at: number): boolean {
  if (byteAt(bytes, at) !== U) return IS_ESCAPE[byteAt(bytes, at)] === 1;
  for (let digit = 1; digit <= 4; digit++) if (IS_HEX[byteAt(bytes, at + digit)] === 0) return false;
  return true;
}

function afterNumber(bytes: Uint8Array, at: number): number {
  if (byteAt(bytes, at) === MINUS) at++;
  if ((at = byteAt(bytes, at) === ZERO ? at + 1 : afterDigits(bytes, at)) === INVALID) return INVALID;
  if (byteAt(bytes, at) === DOT && (at = afterDigits(bytes, at + 1)) === INVALID) return INVALID;
  if ((byteAt(bytes, at) | LOWER_CASE) !== E) return at;
  const sign = byteAt(bytes, ++at);
  return afterDigits(bytes, sign === PLUS || sign === MINUS ? at + 1 : at);
}

function afterDigits(bytes: Uint8Array, start: number): number {
  let at = start;
  for (let byte; (byte = byteAt(bytes, at)) >= ZERO && byte <= NINE;) at++;
  return at > start ? at : INVALID;
}

function afterWord(bytes: Uint8Array, at: number): number {
  const word = WORDS[bytes[at] === WORDS[0][0] ? 0 : bytes[at] === WORDS[1][0] ? 1 : 2];
  for (let i = 0; i < word.length; i++) if (byteAt(bytes, at + i) !== word[i]) return INVALID;
  return at + word.length;
}

function doubled(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const grown = new Uint8Array(2 * bytes.length);
  grown.set(bytes);
  return grown;
}

function tableOf(pattern: RegExp): Uint8Array {
  return Uint8Array.from({ length: 256 }, (_, byte) => Number(pattern.test(String.fromCharCode(byte))));
}
