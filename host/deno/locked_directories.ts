import { Cleanup } from "../async.ts";

/**
 * A lock holds a directory, but not its path. If a disk is mounted over it, open files go on into the directory that is
 * now hidden, and new ones would land among another node's. So every use of a path first checks where it leads.
 */
export class LockedDirectories {
  /** By path: the device and inode. */
  readonly #ids = new Map<string, string>();

  add(directory: string): Disposable {
    this.#ids.set(directory, idOf(directory));
    return new Cleanup(() => this.#ids.delete(directory));
  }

  /** Throws if the path is in a locked directory that is no longer in its place. */
  check(path: string): void {
    for (const [directory, id] of this.#ids) {
      if ((path !== directory && !path.startsWith(`${directory}/`)) || idOf(directory) === id) continue;
      const message = `${directory} is now another directory, as when a disk is mounted over it or unmounted`;
      throw Object.assign(new Error(message), { code: "ESTALE" });
    }
  }
}

function idOf(directory: string): string {
  const { dev, ino } = Deno.statSync(directory);
  return `${dev}:${ino}`;
}
