/**
 * A disk that nobody had announced may be mounted over a running node. The node then stops, and its next start finds
 * another directory at the same path, with no sign of the first. So it leaves a note for that start, outside the disk.
 */
import { readChecked } from "./checked_file.ts";
import type { DataDirectory } from "./data_directory.ts";
import { isThere, mountsOf, noteDirectories, noteNameOf, saveNote } from "./mounts.ts";

const FOLDER = "hidden";

interface Note {
  readonly directoryId: string;
  readonly point: string;
}

/** On disposal, leaves the note if a disk has been mounted over the directory in the meantime. */
export async function noteIfHidden(directory: DataDirectory): Promise<AsyncDisposable> {
  const { host, path } = directory;
  const known = new Set((await mountsOf(host.disk, path)).map(({ id }) => id));
  return {
    async [Symbol.asyncDispose]() {
      const point = (await mountsOf(host.disk, path)).find(({ id }) => !known.has(id))?.point;
      if (!point) return;
      host.logger.error(`A disk has been mounted at ${point}, and hides all that this node had stored in ${path}`);
      await saveNote<Note>(host, FOLDER, path, point, { directoryId: directory.identity.directoryId, point });
    },
  };
}

/** Calls `report` with the mount point if the last process had another directory at this path, and then forgets that. */
export async function reportIfHidden(
  { host, path, identity }: DataDirectory,
  report: (point: string) => Promise<void>,
): Promise<void> {
  const name = noteNameOf(path);
  for (const directory of noteDirectories(host, FOLDER).filter((it) => isThere(host.disk, `${it}/${name}`))) {
    const note = await readChecked<Note>(host.disk, directory, name);
    if (note && note.directoryId !== identity.directoryId) await report(note.point);
    await host.disk.remove(`${directory}/${name}`);
  }
}
