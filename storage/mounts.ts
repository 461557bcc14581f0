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
/** From this many on, the notes about paths that no longer exist are removed. */
const MAX_NOTES = 32;
const FOLDER = "mounts";

type Note = Pick<Mount, "root">;

export interface MissingMount {
  readonly path: string;
  readonly point: string;
  /** What makes the node go on without it, as a command to the operator. */
  readonly remedy: string;
}

/** Tells whether a disk that the directory belongs on is not mounted. Writes nothing. */
export async function findMissingMount(host: Host, path: string): Promise<MissingMount | undefined> {
  const { disk } = host;
  // This look comes first, since it makes an automounter do its work.
  const isUsed = isThere(disk, `${path}/lock`);
  const table = await MountTable.read(disk);
  if (!table) return undefined;
  const listed = await readFstabPoints(disk);
  for (const point of new Set(placesOf(disk, path).flatMap(ancestorsOf))) {
    const [mount, name] = [table.at(point), noteNameOf(point)];
    const remedies = !mount && listed.includes(point) ? [`remove its line from ${FSTAB}`] : [];
    for (const directory of noteDirectories(host, FOLDER).filter((it) => isThere(disk, `${it}/${name}`))) {
      // In a container the mount point is always mounted, but without the disk it shows another directory of the host.
      const note = mount && !isUsed && await readChecked<Note>(disk, directory, name).catch(() => undefined);
      if (!mount || (note && note.root !== mount.root)) remedies.push(`delete ${directory}/${name}`);
    }
    if (remedies.length > 0) return { path, point, remedy: remedies.join(" and ") };
  }
  return undefined;
}

/** Call before the directory takes any record. */
export async function rememberMounts(host: Host, path: string): Promise<void> {
  const mounts = await mountsOf(host.disk, path);
  for (const { point, root } of mounts.filter(({ point }) => !TEMPORARY_POINTS.includes(point))) {
    const failure = await saveNote<Note>(host, FOLDER, point, point, { root });
    if (!failure || (await readFstabPoints(host.disk)).includes(point)) continue;
    host.logger.warn(
      `Cannot note that ${path} needs the disk at ${point}, so a start without that disk would not wait for it: ` +
        `${failure}; list it in ${FSTAB}, or set XDG_STATE_HOME to a directory that this user can write to`,
    );
  }
}

/** The topmost mount at each point on the way to the directory. */
export async function mountsOf(disk: Disk, path: string): Promise<Mount[]> {
  const table = await MountTable.read(disk);
  const mounts = table ? placesOf(disk, path).flatMap((place) => table.along(place)) : [];
  return [...new Map(mounts.map((mount) => [mount.point, mount])).values()];
}

/**
 * Saves a note about a path in the first state directory that takes it, and returns the cause if all refuse. None on the
 * disk at `point` is tried, where it would be missing when it was needed.
 */
export async function saveNote<T>(
  host: Host,
  folder: string,
  path: string,
  point: string,
  note: T,
): Promise<string | undefined> {
  const { disk } = host;
  const name = noteNameOf(path);
  let failure: string | undefined;
  for (const directory of noteDirectories(host, folder).filter((it) => !isWithin(disk.realPath(it), point))) {
    try {
      if (JSON.stringify(await readChecked<T>(disk, directory, name)) === JSON.stringify(note)) return undefined;
      await makeDirectoryDurably(host, directory);
      const names = disk.list(directory);
      for (const old of names.length < MAX_NOTES ? [] : names) {
        if (!isThere(disk, decodeURIComponent(old))) await disk.remove(`${directory}/${old}`);
      }
      await writeChecked(disk, directory, name, note);
      return undefined;
    } catch (error) {
      failure ??= messageOf(error);
    }
  }
  return failure;
}

export function noteDirectories({ stateDirectories }: Host, folder: string): string[] {
  return stateDirectories.map((directory) => `${directory}/${folder}`);
}

export function noteNameOf(path: string): string {
  return encodeURIComponent(path);
}

/** Where the directory really is, and its parents, since a link on one disk may lead to another. */
function placesOf(disk: Disk, path: string): string[] {
  return [...new Set(ancestorsOf(path).map((ancestor) => disk.realPath(ancestor)))];
}

/** From the outermost to the path itself, without the root. */
function ancestorsOf(path: string): string[] {
  return dirname(path) === path ? [] : [...ancestorsOf(dirname(path)), path];
}

/** What cannot be looked at is no evidence. */
export function isThere(disk: Disk, path: string): boolean {
  try {
    return disk.exists(path);
  } catch {
    return false;
  }
}
