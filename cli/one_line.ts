import { Buffer, isAscii } from "node:buffer";

/** Whatever could start a forged line, command a terminal or reorder the text around it. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gv;
const UNSAFE_WITHIN_LINE = new RegExp(`[${UNSAFE.source}--\\n]`, "gv");

export function oneLine(text: string): string {
  return text.replace(UNSAFE, escaped);
}

/** `oneLine` for each line of JSON in UTF-8. JSON has escaped all that is unsafe in ASCII, except DEL. */
export function safeJsonLines(lines: Uint8Array): Uint8Array {
  const bytes = Buffer.from(lines.buffer, lines.byteOffset, lines.length);
  // A string is searched several times as fast as bytes are, copy included.
  if (isAscii(bytes) && !bytes.toString("latin1").includes("\x7f")) return lines;
  const text = bytes.toString();
  return text.search(UNSAFE_WITHIN_LINE) < 0
    ? lines
    : new TextEncoder().encode(text.replace(UNSAFE_WITHIN_LINE, escaped));
}

function escaped(character: string): string {
  return character === "\n" ? "\\n" : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
