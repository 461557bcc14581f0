/**
 * A data directory that is put back from a backup looks whole by itself. So its steps are counted: each start, each
 * stop and each minute with writes. The count is also noted outside it. The directory always learns a count before the
 * note does, so one that is behind its note has gone back, while a note that is old or missing says nothing.
 */
import type { Disk, Host } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { readChecked, writeChecked } from "./checked_file.ts";
import { type DataDirectory, type Identity, IDENTITY_FILE, makeDirectoryDurably, type Runs } from "./data_directory.ts";
import { isWithin } from "./mount_table.ts";
import { noteDirectories } from "./mounts.ts";

const FOLDER = "runs";
/** At this many, half are removed, so that few starts have to read them all. */
export const MAX_NOTES = 32;
export const NO_RUNS: Runs = { steps: 0, restores: 0 };

interface Note extends Pick<Identity, "directoryId" | "clusterId" | "restoredFrom"> {
  readonly path: string;
  readonly runs: Runs;
  readonly writtenMs: number;
}

/** The furthest that this directory is known to have got at this path. */
export async function readNotedRuns(directory: DataDirectory): Promise<Runs> {
  let latest = NO_RUNS;
  for (const { clusterId, runs } of await readNotes(directory)) {
    if (clusterId === directory.identity.clusterId && runs.steps > latest.steps) latest = runs;
  }
  return latest;
}

/** The directories on this box, present or gone, that were filled from a backup of the site. */
export async function earlierRestoresOf(host: Host, siteId: string): Promise<{ gapEndOffset: number; runs: Runs }[]> {
  const { disk } = host;
  const namesIn = (folder: string) => {
    try {
      return disk.list(folder);
    } catch {
      return [];
    }
  };
  const notes = await Promise.all(
    noteDirectories(host, FOLDER).flatMap((folder) =>
      namesIn(folder).map((name) => readOrNothing<Note>(disk, folder, name))
    ),
  );
  return notes.flatMap((note) =>
    note?.restoredFrom?.siteId === siteId ? { gapEndOffset: note.restoredFrom.gapEndOffset, runs: note.runs } : []
  );
}

async function readNotes(directory: DataDirectory): Promise<Note[]> {
  const { host } = directory;
  const notes: Note[] = [];
  for (const folder of noteDirectories(host, FOLDER)) {
    const note = await readOrNothing<Note>(host.disk, folder, nameOf(directory));
    if (note) notes.push(note);
  }
  return notes;
}

/** Call only once this start has been compared with the note. Rejects if the directory cannot be written. */
export async function recordStep(directory: DataDirectory): Promise<void> {
  const { runs = NO_RUNS } = directory.identity;
  await directory.updateIdentity({ runs: { ...runs, steps: runs.steps + 1 } });
  await noteRuns(directory);
}

/** Copies the directory's count to the first state directory that takes it. A node runs as well without one. */
export async function noteRuns(directory: DataDirectory): Promise<void> {
  const { host, identity: { directoryId, clusterId, restoredFrom, runs = NO_RUNS } } = directory;
  const { disk } = host;
  for (const folder of noteDirectories(host, FOLDER)) {
    try {
      const [path, name] = [disk.realPath(directory.path), nameOf(directory)];
      if (isWithin(disk.realPath(folder), path)) continue;
      await makeDirectoryDurably(host, folder);
      if (!disk.exists(`${folder}/${name}`)) await makeRoom(disk, folder);
      const note: Note = { directoryId, clusterId, restoredFrom, path, runs, writtenMs: host.clock.wallMs() };
      return await writeChecked(disk, folder, name, note);
    } catch {
      // The next may be writable.
    }
  }
}

/** Keeps the notes of directories that are still there, and then the newest. */
async function makeRoom(disk: Disk, folder: string): Promise<void> {
  const names = disk.list(folder);
  if (names.length < MAX_NOTES) return;
  const notes = await Promise.all(names.map(async (name) => {
    const note = await readOrNothing<Note>(disk, folder, name);
    const identity = note && await readOrNothing<Identity>(disk, note.path, IDENTITY_FILE);
    return { name, isInUse: !!identity && identity.directoryId === note.directoryId, writtenMs: note?.writtenMs ?? 0 };
  }));
  notes.sort((a, b) => Number(b.isInUse) - Number(a.isInUse) || b.writtenMs - a.writtenMs);
  for (const { name } of notes.slice(MAX_NOTES / 2)) await disk.remove(`${folder}/${name}`);
}

/** A copy at another path has a note of its own, so each note has one writer: the holder of that directory's lock. */
function nameOf({ host, path, identity }: DataDirectory): string {
  return `${identity.directoryId}-${crc32c(new TextEncoder().encode(host.disk.realPath(path))).toString(16)}`;
}

function readOrNothing<T>(disk: Disk, directory: string, name: string): Promise<T | undefined> {
  return readChecked<T>(disk, directory, name).catch(() => undefined);
}
