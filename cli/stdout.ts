/** Standard output for commands that stream, and so must wait for their reader and notice when it has gone. */
import { fdatasyncSync, fstatSync } from "node:fs";
import { errnoOf } from "../host/mod.ts";
import { Writer } from "../protocol/writer.ts";
import { unwritable } from "./print.ts";

const CHUNK_BYTES = 64 * 1024;
const STDOUT = 1;
/** A pipe without a reader gives the first, and a socket the second. */
const [POLLERR, POLLHUP] = [8, 16];

/** Ends a command quietly, as `head` expects. */
export class ReaderGone extends Error {}

/** Returns once the system has all of it. */
export async function writeOut(pieces: Iterable<Uint8Array>): Promise<void> {
  let [chunk, length] = [new Writer(), 0];
  try {
    for (const piece of pieces) {
      chunk.attach(piece);
      if ((length += piece.length) < CHUNK_BYTES) continue;
      const bytes = chunk.toBytes();
      [chunk, length] = [new Writer(), 0];
      await writeAll(bytes);
    }
  } finally {
    await writeAll(chunk.toBytes()); // What came before a failure is good.
  }
}

/** If the output is a file, returns once its disk has it. */
export function syncOut(): void {
  try {
    if (fstatSync(STDOUT).isFile()) fdatasyncSync(STDOUT);
  } catch (cause) {
    throw unwritable(cause);
  }
}

/** The check throws `ReaderGone`. A write would too, but on a quiet topic there may never be another. */
export function watchReader(): () => void {
  if (Deno.build.os !== "linux") return () => {};
  const { poll } =
    Deno.dlopen("libc.so.6", { poll: { parameters: ["buffer", "usize", "i32"], result: "i32" } }).symbols;
  const request = Int16Array.of(STDOUT, 0, 0, 0); // The descriptor in two halves, what to wait for, and what happened.
  return () => {
    if (poll(request, 1n, 0) > 0 && request[3] & (POLLERR | POLLHUP)) throw new ReaderGone();
  };
}

export function ignoreReaderGone(error: unknown): void {
  if (!(error instanceof ReaderGone)) throw error;
}

export async function writeAll(bytes: Uint8Array): Promise<void> {
  try {
    for (let at = 0; at < bytes.length;) at += await Deno.stdout.write(bytes.subarray(at));
  } catch (cause) {
    if (errnoOf(cause) === "EPIPE") throw new ReaderGone();
    throw unwritable(cause);
  }
}
