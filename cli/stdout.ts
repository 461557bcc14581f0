/** Standard output for commands that stream, and so must wait for their reader and notice when it has gone. */
import { fdatasyncSync, fstatSync } from "node:fs";
import { JsonWriter } from "../broker/base/json_writer.ts";
import { errnoOf } from "../host/mod.ts";
import { free } from "../protocol/writer.ts";
import { unwritable } from "./print.ts";

const CHUNK_BYTES = 256 * 1024;
/** For the item that fills a chunk. */
const SPARE_BYTES = 16 * 1024;
const STDOUT = 1;
/** A pipe without a reader gives the first, and a socket the second. */
const [POLLERR, POLLHUP] = [8, 16];

/** Ends a command quietly, as `head` expects. */
export class ReaderGone extends Error {}

/** Returns once the system has all of it. Each chunk is made while the one before it is being written, and then freed. */
export async function writeOut(chunks: Iterable<Uint8Array>): Promise<void> {
  let writing: Promise<void> | undefined;
  try {
    for (const chunk of chunks) {
      await writing;
      writing = writeAll(chunk).then(() => free(chunk));
    }
  } finally {
    await writing;
  }
}

/** Gathers what `write` makes of the items into chunks that are worth a system call. */
export function* inChunks<Item>(
  items: Iterable<Item>,
  write: (out: JsonWriter, item: Item) => void,
): Generator<Uint8Array> {
  const gathered = new JsonWriter(CHUNK_BYTES + SPARE_BYTES);
  try {
    for (const item of items) {
      write(gathered, item);
      if (gathered.length >= CHUNK_BYTES) yield gathered.take();
    }
  } finally {
    if (gathered.length > 0) yield gathered.take(); // What came before a failure is good.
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
