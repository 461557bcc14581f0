/**
 * Keeps a node from starting on the empty mount point of a disk that is late, where all that it stored would vanish
 * under the mount. A disk is expected if `/etc/fstab` lists it, or if a node of this user has kept data on it before.
 * That is noted outside the disk, in one file for each mount point and not for each data directory, so a directory can
 * be deleted, and any number of them made, without leaving a trace.
 */
import { dirname } from "node:path/posix";
import { type Disk, type Host, messageOf } from "../host/mod.ts";
import { readChecked, writeChecked } from "./checked_file.ts";
import { makeDirectoryDurably } from "./data_directory.ts";
import { FSTAB, isWithin, type Mount, MountTable, readFstabPoints } from "./mount_table.ts";

/** Nothing is kept on these that is meant to outlast a boot. */
const TEMPORARY_POINTS = ["/tmp", "/var/tmp", "/run", "/dev", "/dev/shm"];
/** Past this, the notes of mount points that no longer exist are removed. */
const MAX_NOTES = 32;

type Note = Pick<Mount, "root">;

/** Completes "Waiting for ..." if a disk that the directory belongs on is not mounted. Writes nothing. */
export async function awaitedMount(host: Host, path: string): Promise<string | undefined> {
  const { disk } = host;
  // This look comes first, since it makes an automounter do its work.
  const isUsed = isThere(disk, `${path}/lock`);
  const table = await MountTable.read(disk);
  if (!table) return undefined;
  const places = placesOf(disk, path);
  const listed = await readFstabPoints(disk);
  for (const point of new Set(places.flatMap(ancestorsOf))) {
    const mount = table.at(point);
    const remedies = !mount && listed.includes(point) ? [`remove its line from ${FSTAB}`] : [];
    for (const directory of noteDirectories(host).filter((directory) => isThere(disk, notePath(directory, point)))) {
      // In a container the mount point is always mounted, but without the disk it shows another directory of the host.
      const note = mount && !isUsed && await readChecked<Note>(disk, directory, nameOf(point)).catch(() => undefined);
      if (!mount || (note && note.root !== mount.root)) remedies.push(`delete ${notePath(directory, point)}`);
    }
    if (remedies.length === 0) continue;
    return `the disk of ${path} to be mounted at ${point}; mount it, and the node carries on by itself or, ` +
      `if that disk is gone for good, ${remedies.join(" and ")}`;
  }
  return undefined;
}

/** Call before the directory takes any record. */
export async function rememberMounts(host: Host, path: string): Promise<void> {
  const mounts = await mountsOf(host.disk, path);
  for (const { point, root } of mounts.filter(({ point }) => !TEMPORARY_POINTS.includes(point))) {
    // A note on the disk itself would be missing whenever it was needed.
    const directories = noteDirectories(host).filter((directory) => !isWithin(host.disk.realPath(directory), point));
    const failures: string[] = [];
    for (const directory of directories) {
      const isSaved = await saveNote(host, directory, point, { root }).then(() => true, (error) => {
        failures.push(messageOf(error));
        return false;
      });
      if (isSaved) break;
    }
    const isUnguarded = failures.length > 0 && failures.length === directories.length &&
      !(await readFstabPoints(host.disk)).includes(point);
    if (!isUnguarded) continue;
    host.logger.warn(
      `Cannot note that ${path} needs the disk at ${point}, so a start without that disk would not wait for it: ` +
        `${failures[0]}; list it in ${FSTAB}, or set XDG_STATE_HOME to a directory that this user can write to`,
    );
  }
}

/** The topmost mount at each point on the way to the directory. */
export async function mountsOf(disk: Disk, path: string): Promise<Mount[]> {
  const table = await MountTable.read(disk);
  const mounts = table ? placesOf(disk, path).flatMap((place) => table.along(place)) : [];
  return [...new Map(mounts.map((mount) => [mount.point, mount])).values()];
}

async function saveNote(host: Host, directory: string, point: string, note: Note): Promise<void> {
  const { disk } = host;
  if ((await readChecked<Note>(disk, directory, nameOf(point)))?.root === note.root) return;
  await makeDirectoryDurably(host, directory);
  await writeChecked(disk, directory, nameOf(point), note);
  const names = disk.list(directory);
  for (const name of names.length > MAX_NOTES ? names : []) {
    if (!isThere(disk, decodeURIComponent(name))) await disk.remove(`${directory}/${name}`);
  }
}

function noteDirectories({ stateDirectories }: Host): string[] {
  return stateDirectories.map((directory) => `${directory}/mounts`);
}

function nameOf(point: string): string {
  return encodeURIComponent(point);
}

function notePath(directory: string, point: string): string {
  return `${directory}/${nameOf(point)}`;
}

/** Where the directory really is, and its parents, since a link on one disk may lead to another. */
function placesOf(disk: Disk, path: string): string[] {
  return [...new Set(ancestorsOf(path).map((ancestor) => disk.realPath(ancestor)))];
}

/** From the outermost to the path itself, without the root or the working directory. */
function ancestorsOf(path: string): string[] {
  return dirname(path) === path ? [] : [...ancestorsOf(dirname(path)), path];
}

/** What cannot be looked at is no evidence. */
function isThere(disk: Disk, path: string): boolean {
  try {
    return disk.exists(path);
  } catch {
    return false;
  }
}
