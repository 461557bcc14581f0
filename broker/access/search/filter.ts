/** Which records a search wants. */
import type { StoredRecord } from "../../../protocol/records.ts";

export type Filter = (record: StoredRecord) => boolean;

const LOWER_CASE = Uint8Array.from({ length: 256 }, (_, byte) => byte >= 0x41 && byte <= 0x5a ? byte + 0x20 : byte);

/** `key` is the whole key. `text` is anywhere in the key, the value or a header's value. Undefined if anything will do. */
export function filterFor(key?: Uint8Array, text?: Uint8Array): Filter | undefined {
  if (!key && !text) return undefined;
  const isKey = (bytes: Uint8Array | null) =>
    !key || (bytes?.length === key.length && key.every((byte, at) => byte === bytes[at]));
  if (!text) return (record) => isKey(record.key);
  const hasText = finderOf(text);
  return ({ key, value, headers }) =>
    isKey(key) && (hasText(value) || hasText(key) || headers.some(({ value }) => hasText(value)));
}

/** Ignores the case of ASCII letters. Knuth, Morris and Pratt's method, so that no text makes a search slow. */
function finderOf(text: Uint8Array): (bytes: Uint8Array | null) => boolean {
  const wanted = text.map((byte) => LOWER_CASE[byte]);
  /** By the length of a partial match: how much of it still counts when the next byte differs. */
  const fallback = new Uint16Array(wanted.length + 1);
  const extend = (matched: number, byte: number) => {
    while (matched > 0 && wanted[matched] !== byte) matched = fallback[matched];
    return wanted[matched] === byte ? matched + 1 : 0;
  };
  for (let at = 1; at < wanted.length; at++) fallback[at + 1] = extend(fallback[at], wanted[at]);
  return (bytes) => {
    if (bytes === null) return false;
    for (let at = 0, matched = 0; at < bytes.length; at++) {
      matched = extend(matched, LOWER_CASE[bytes[at]]);
      if (matched === wanted.length) return true;
    }
    return false;
  };
}
