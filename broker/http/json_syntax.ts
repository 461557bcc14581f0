/** Checks JSON without building it, for text so long that its values would not fit in memory. */

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT, SPACE, TAB, LF, CR] =
  new TextEncoder().encode('"\\,:[]{} \t\n\r');
const ESCAPE = /^(["\\/bfnrt]|u[0-9a-fA-F]{4})/;
const SCALAR = /^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$/;
/** Past these, the text counts as no JSON, and so is passed on as a string. */
const MAX_SCALAR_BYTES = 10_000;
const MAX_DEPTH = 100_000;
const INVALID = -1;

/** Whether valid UTF-8 is one JSON value. */
export function isJson(bytes: Uint8Array): boolean {
  const closers: number[] = [];
  let at = 0;
  while (true) {
    if (closers.at(-1) === CLOSE_OBJECT && (at = afterKey(bytes, at)) === INVALID) return false;
    const first = bytes[at = afterSpace(bytes, at)];
    if (first === OPEN_ARRAY || first === OPEN_OBJECT) {
      if (closers.push(first === OPEN_ARRAY ? CLOSE_ARRAY : CLOSE_OBJECT) > MAX_DEPTH) return false;
      if (bytes[at = afterSpace(bytes, at + 1)] !== closers.at(-1)) continue;
    } else if ((at = first === QUOTE ? afterString(bytes, at) : afterScalar(bytes, at)) === INVALID) return false;

    for (at = afterSpace(bytes, at); closers.length > 0 && bytes[at] === closers.at(-1); closers.pop()) {
      at = afterSpace(bytes, at + 1);
    }
    if (closers.length === 0) return at === bytes.length;
    if (bytes[at++] !== COMMA) return false;
  }
}

function isSpace(byte: number): boolean {
  return byte === SPACE || byte === LF || byte === TAB || byte === CR;
}

function afterSpace(bytes: Uint8Array, at: number): number {
  while (isSpace(bytes[at])) at++;
  return at;
}

function afterKey(bytes: Uint8Array, at: number): number {
  if (bytes[at = afterSpace(bytes, at)] !== QUOTE || (at = afterString(bytes, at)) === INVALID) return INVALID;
  return bytes[at = afterSpace(bytes, at)] === COLON ? at + 1 : INVALID;
}

function afterString(bytes: Uint8Array, at: number): number {
  for (at++; at < bytes.length && bytes[at] >= SPACE; at++) {
    if (bytes[at] === QUOTE) return at + 1;
    if (bytes[at] === BACKSLASH && !ESCAPE.test(String.fromCharCode(...bytes.subarray(++at, at + 5)))) break;
  }
  return INVALID;
}

function afterScalar(bytes: Uint8Array, start: number): number {
  let text = "";
  let at = start;
  for (let byte; (byte = bytes[at]) > SPACE && byte !== COMMA && byte !== CLOSE_ARRAY && byte !== CLOSE_OBJECT; at++) {
    if (at - start === MAX_SCALAR_BYTES) return INVALID;
    text += String.fromCharCode(byte);
  }
  return SCALAR.test(text) ? at : INVALID;
}
