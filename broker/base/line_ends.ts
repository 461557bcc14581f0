import { Buffer } from "node:buffer";

/** Returns a search for the next line feed, or -1. V8 searches a string so much faster than bytes that it pays for the copy. */
export function lineEndsIn(bytes: Uint8Array): (from: number) => number {
  const text = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("latin1");
  return (from) => text.indexOf("\n", from);
}
