/** Base64 from bytes to bytes. `toBase64` makes a string, which costs more than encoding a short field does. */

const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
export const BASE64 = new TextEncoder().encode(`${LETTERS}+/`);
export const BASE64_URL = new TextEncoder().encode(`${LETTERS}-_`);

/** Encodes the groups of three bytes that begin from `start` to before `end`, without padding. Returns where it stopped. */
export function encodeBase64(
  alphabet: Uint8Array,
  source: Uint8Array,
  start: number,
  end: number,
  target: Uint8Array,
  at: number,
): number {
  for (let from = start; from < end; from += 3) {
    const left = source.length - from;
    const bits = source[from] << 16 | (left > 1 ? source[from + 1] << 8 : 0) | (left > 2 ? source[from + 2] : 0);
    target[at++] = alphabet[bits >> 18];
    target[at++] = alphabet[bits >> 12 & 63];
    if (left > 1) target[at++] = alphabet[bits >> 6 & 63];
    if (left > 2) target[at++] = alphabet[bits & 63];
  }
  return at;
}
