/** What Linux says is mounted, and what `/etc/fstab` says should be. All paths are absolute, and free of symbolic links. */
import { join, relative } from "node:path/posix";
import type { Disk } from "../host/mod.ts";

export const FSTAB = "/etc/fstab";
const MOUNTINFO = "/proc/self/mountinfo";

export interface Mount {
  readonly id: string;
  readonly parentId: string;
  readonly device: string;
  /** The directory of the device that shows at the mount point. */
  readonly root: string;
  readonly point: string;
  readonly type: string;
}

export class MountTable {
  private constructor(private readonly mounts: readonly Mount[]) {}

  /** Undefined where the system does not tell. */
  static async read(disk: Disk): Promise<MountTable | undefined> {
    const mounts = (await readFields(disk, MOUNTINFO)).map(([id, parentId, device, root, point, ...rest]) => (
      { id, parentId, device, root, point, type: rest[rest.indexOf("-") + 1] }
    ));
    return mounts.length > 0 ? new MountTable(mounts) : undefined;
  }

  /** The mounts that a path leads through, outermost first. It leaves out the root, and those that bring no disk. */
  along(path: string): Mount[] {
    const passed: Mount[] = [];
    for (let parent: Mount | undefined, mount; (mount = this.#next(parent, path)); parent = mount) {
      if (mount.point !== "/" && mount.type !== "autofs" && !(parent && isBoundToItself(mount, parent))) {
        passed.push(mount);
      }
    }
    return passed;
  }

  at(point: string): Mount | undefined {
    return this.along(point).findLast((mount) => mount.point === point);
  }

  /** Of two mounts on one parent, the one with the shorter path hides the other. */
  #next(parent: Mount | undefined, path: string): Mount | undefined {
    const parentOf = ({ id, parentId }: Mount) => this.mounts.find((other) => other.id === parentId && other.id !== id);
    return this.mounts.filter((mount) => isWithin(path, mount.point) && parentOf(mount) === parent)
      .sort((a, b) => a.point.length - b.point.length)[0];
  }
}

export async function readFstabPoints(disk: Disk): Promise<string[]> {
  const entries = (await readFields(disk, FSTAB)).filter(([source]) => !source.startsWith("#"));
  return entries.flatMap(([, point]) => point?.startsWith("/") ? disk.realPath(point) : []);
}

export function isWithin(path: string, directory: string): boolean {
  return directory === "/" || path === directory || path.startsWith(`${directory}/`);
}

/** systemd's sandbox does this to each directory that a service may write to, whether its disk is there or not. */
function isBoundToItself({ device, root, point }: Mount, parent: Mount): boolean {
  return device === parent.device && root === join(parent.root, relative(parent.point, point));
}

/** Both files write a space in a field as an octal escape. One that cannot be read counts as empty. */
async function readFields(disk: Disk, path: string): Promise<string[][]> {
  const text = await disk.readFile(path).then((bytes) => new TextDecoder().decode(bytes), () => "");
  const unescape = (field: string) =>
    field.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(parseInt(octal, 8)));
  return text.split("\n").flatMap((line) => line.trim() ? [line.trim().split(/\s+/).map(unescape)] : []);
}
