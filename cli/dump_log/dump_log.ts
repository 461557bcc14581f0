import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { errnoOf, StartupError } from "../../host/mod.ts";
import { RING_FILE } from "../../storage/journal/journal_files.ts";
import { oneLine } from "../one_line.ts";
import type { OutputOptions } from "../options.ts";
import { note } from "../print.ts";
import { ignoreReaderGone, inChunks, writeOut } from "../stdout.ts";
import { count, whyUnreadable } from "../wording.ts";
import { type Detail, entriesOf, type Entry, HEADINGS } from "./entries.ts";
import { piecesOf } from "./walk.ts";

interface Options extends OutputOptions, Detail {
  readonly files?: readonly string[];
  readonly verifyOnly?: boolean;
}

/** 1 is taken: it means that a file could not be read. */
const EXIT_CODE_FOR_DAMAGE = 2;

export async function dumpLog(given: readonly string[], options: Options): Promise<void> {
  const paths = [...options.files ?? [], ...given];
  if (paths.length === 0) throw new StartupError("Name a segment file or a partition's directory");
  const damaged = [];
  const journals = new Set<string>();
  try {
    for (const path of paths) {
      for (const file of await segmentsAt(path).catch(unreadable(path))) {
        if (!await dump(file, options).catch(unreadable(file))) damaged.push(file);
        journals.add(resolve(file, "../..", RING_FILE));
      }
    }
  } catch (error) {
    return ignoreReaderGone(error);
  }
  // An orderly stop removes the ring, so the node either runs or has crashed.
  for (const journal of journals.values().filter((path) => existsSync(path))) {
    note(`The newest records may be only in ${journal}; to see them too, let the node run, and stop it in order`);
  }
  if (damaged.length === 0) return;
  note(`Found damage in ${damaged.join(", ")}; docs/storage.md says how a broker mends it`);
  Deno.exitCode = EXIT_CODE_FOR_DAMAGE;
}

/** Returns whether the file is sound. */
async function dump(file: string, options: Options): Promise<boolean> {
  const encoder = new TextEncoder();
  const encode = (line: string) => encoder.encode(`${oneLine(line)}\n`);
  const show = (entries: IteratorObject<Entry>) =>
    writeOut(
      inChunks(entries, (out, { facts, line }) => out.bytes(encode(options.json ? JSON.stringify(facts) : line))),
    );
  const totals = { batches: 0, records: 0, damagedBytes: 0 };

  if (!options.json && !options.verifyOnly) await writeOut([encode(HEADINGS)]);
  for await (const piece of piecesOf(file)) {
    if (piece.kind === "damage") totals.damagedBytes += piece.size;
    else {
      totals.batches++;
      totals.records += piece.header.recordCount;
    }
    if (piece.kind === "damage" || !options.verifyOnly) await show(entriesOf(piece, options));
  }
  const { batches, records, damagedBytes } = totals;
  const verdict = damagedBytes > 0 ? `and ${count(damagedBytes, "damaged byte")}` : "all sound";
  const line = `${file}: ${count(records, "record")} in ${batches} batch${batches === 1 ? "" : "es"}, ${verdict}`;
  await show([{ facts: { kind: "file", file, ...totals }, line }].values());
  return damagedBytes === 0;
}

async function segmentsAt(path: string): Promise<string[]> {
  if (/\.(idx|index|timeindex|txnindex|checkpoint|snapshot|start|epoch\.\d+\.\w+)$/.test(path)) {
    throw new StartupError(`Cannot dump ${path}: it is no segment; name the .log file beside it`);
  }
  const info = await stat(path);
  if (info.isFile()) return [path];
  // A pipe has a size of 0, and would pass for a sound segment.
  if (!info.isDirectory()) {
    throw new StartupError(`Cannot dump ${path}: it is a pipe or a device; save it to a file first`);
  }
  const names = (await readdir(path)).filter((name) => name.endsWith(".log")).sort();
  if (names.length > 0) return names.map((name) => join(path, name));
  throw new StartupError(
    `Cannot dump ${path}: it holds no .log file; name a partition's directory, like data/orders-0`,
  );
}

function unreadable(path: string): (cause: unknown) => never {
  return (cause) => {
    if (!errnoOf(cause)) throw cause;
    const reason = whyUnreadable(cause);
    throw new StartupError(`Cannot read ${path}: ${reason}; check the path, and who may read it`, { cause });
  };
}
