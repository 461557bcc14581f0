/** The bytes of a key, a value or a header, shown so that none is invisible and none passes for another. */
import { count } from "./format.ts";
import { type Child, code, p, pre, span } from "./tags.ts";

export interface Field {
  readonly bytes: Uint8Array;
  /** Before it was cut. */
  readonly length: number;
}

const PREVIEW_LENGTH = 200;
const PREVIEW_BYTES = 40;
const DUMP_LINE_BYTES = 8;
const MAX_DUMP_BYTES = 4096;
/** Text may have a stray control byte or a colour code. With more of them than this, it is data. */
const MAX_CONTROL_FRACTION = 0.1;
/** Control characters, and those that have no width or turn the text round. */
const UNSEEN = /([\p{Cc}\u200b\u202a-\u202e\u2066-\u2069\ufeff])/u;
const LAYOUT = /^[\t\n\r]$/;

/** Undefined unless it is UTF-8. A character that the cut has split is left out. */
export function decode({ bytes, length }: Field): string | undefined {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: length > bytes.length });
  } catch {
    return undefined;
  }
}

/** Line ends and tabs are layout in a value. In a key they make it another key, and so are marked. */
export function preview(field: Field | null, { isValue = false } = {}): Child {
  if (!field?.length) return span({ class: "muted" }, field ? "empty" : "null");
  const text = textOf(field);
  return text === undefined
    ? code(
      span({ class: "tag" }, "hex"),
      hex(field.bytes.subarray(0, PREVIEW_BYTES)),
      field.length > PREVIEW_BYTES && "…",
    )
    : code(marked(text.slice(0, PREVIEW_LENGTH), isValue));
}

/** `layOut` is for a value. */
export function block(field: Field | null, layOut?: (text: string) => string): Child {
  if (!field?.length) return preview(field);
  const text = textOf(field);
  const shown = text === undefined ? field.bytes.subarray(0, MAX_DUMP_BYTES) : field.bytes;
  return [
    pre(text === undefined ? dump(shown) : marked(layOut?.(text) ?? text, layOut !== undefined)),
    text === undefined && p({ class: "muted" }, "Not text, so shown as bytes in hex."),
    shown.length < field.length && p({ class: "muted" }, `Only the first ${count(shown.length)} bytes are shown.`),
  ];
}

/** A tail draws hundreds of records twice a second. */
const texts = new WeakMap<Field, string | undefined>();

function textOf(field: Field): string | undefined {
  if (!texts.has(field)) texts.set(field, isData(field) ? undefined : decode(field));
  return texts.get(field);
}

function isData(field: Field): boolean {
  const controlCount = field.bytes.filter((byte) => byte < 0x20 && !LAYOUT.test(String.fromCharCode(byte))).length;
  return controlCount > MAX_CONTROL_FRACTION * field.bytes.length;
}

function marked(text: string, hasLayout: boolean): Child {
  // Spaces alone would look like nothing at all.
  return text.split(/^ +$/.test(text) ? /( +)/ : UNSEEN).map((part, at) =>
    at % 2 === 0 || (hasLayout && LAYOUT.test(part))
      ? part
      : span({ class: "tag byte", title: "Bytes in hex" }, hex(new TextEncoder().encode(part)))
  );
}

function hex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).toUpperCase().padStart(2, "0")).join(" ");
}

/** Narrow enough for a phone. */
function dump(bytes: Uint8Array): string {
  return Array.from({ length: Math.ceil(bytes.length / DUMP_LINE_BYTES) }, (_, at) => {
    const line = bytes.subarray(at * DUMP_LINE_BYTES, (at + 1) * DUMP_LINE_BYTES);
    return `${hex(line).padEnd(3 * DUMP_LINE_BYTES)} ${String.fromCharCode(...line).replace(/[^ -~]/g, "·")}`;
  }).join("\n");
}
