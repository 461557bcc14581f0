import { type Disk, StartupError } from "../host/mod.ts";
import { hasDuplicated, readChecked, readDuplicated, writeDuplicated } from "./checked_file.ts";
import {
  checkFormat,
  type DataDirectory,
  FORMAT_VERSION,
  type Identity,
  LABEL_FILE,
  LOCK_FILE,
  makeDirectoryDurably,
  randomId,
  refuseStrangers,
} from "./data_directory.ts";
import { findMissingMount, rememberMounts } from "./mounts.ts";
import { Volume } from "./volume.ts";

/** An empty directory is more often a disk that is not mounted yet than a new one, so a new one has to say so. */
const NEW_DISK_FILE = "new-disk";

interface Label {
  readonly formatVersion: number;
  readonly volumeId: string;
  /** That of the node's first directory. */
  readonly directoryId: string;
}

/** One of the further `log.dirs`. It holds partitions only, so the node runs on without it. */
export class ExtraDirectory extends Volume {
  private constructor(home: DataDirectory, path: string, readonly id: string, lock: Disposable) {
    super(home.host, path, home.time, home.memory, lock);
  }

  /** `disown` is called for logs that are there but are not this node's, before the directory is entered as its own. */
  static async open(
    home: DataDirectory,
    path: string,
    disown: (volume: Volume) => Promise<void>,
  ): Promise<ExtraDirectory> {
    const { host, host: { disk } } = home;
    const missing = await findMissingMount(host, path);
    if (missing) {
      throw new Error(
        `its disk is not mounted at ${missing.point}; mount it or, if it is gone for good, ${missing.remedy}`,
      );
    }
    const known = home.identity.volumes ?? {};
    const label = await readDuplicated<Label>(disk, path, LABEL_FILE);
    const { directoryId } = home.identity;
    const isNew = disk.exists(`${path}/${NEW_DISK_FILE}`);
    if (label) {
      checkLabel(disk, label, path, { path: home.path, directoryId });
    } else if (path in known && !isNew) {
      throw new Error(`its data is not there; mount its disk or, for a new disk, ${declareNew(path)}`);
    } else {
      await makeDirectoryDurably(host, path);
      if (!hasDuplicated(disk, path, LABEL_FILE)) refuseStrangers(disk, path);
    }

    using cleanup = new DisposableStack();
    const lock = cleanup.use(disk.lock(`${path}/${LOCK_FILE}`));
    if (!lock) throw new Error("another Rivulet is using it");
    const volumeId = label?.volumeId ?? randomId(host);
    const volume = new ExtraDirectory(home, path, volumeId, lock);
    if (label?.directoryId !== directoryId || label.formatVersion < FORMAT_VERSION) {
      volume.releaseReserve(); // The disk may be full.
      await writeDuplicated<Label>(disk, path, LABEL_FILE, { formatVersion: FORMAT_VERSION, volumeId, directoryId });
    }
    if (!Object.values(known).includes(volumeId)) await disown(volume);
    if (known[path] !== volumeId) {
      // Two disks may have swapped mount points, and both are still ours.
      const swapped = Object.keys(known).find((other) => known[other] === volumeId);
      const volumes = { ...home.identity.volumes, [path]: volumeId, ...swapped && { [swapped]: known[path] } };
      await home.updateIdentity({ volumes });
    }
    await disk.remove(`${path}/${NEW_DISK_FILE}`);
    await disk.syncDirectory(path);
    await rememberMounts(host, path);
    cleanup.move();
    return volume;
  }
}

/** Refuses what would stop a start, but changes nothing and needs no lock. `home` is undefined while that is new. */
export async function checkExtraDirectory(disk: Disk, path: string, homePath: string, home?: Identity): Promise<void> {
  if (!disk.exists(path)) return;
  const label = await readChecked<Label>(disk, path, LABEL_FILE);
  if (label) checkLabel(disk, label, path, { path: homePath, directoryId: home?.directoryId });
  else if (!home?.volumes?.[path] && !hasDuplicated(disk, path, LABEL_FILE)) refuseStrangers(disk, path);
}

function checkLabel(disk: Disk, label: Label, path: string, home: { path: string; directoryId?: string }): void {
  checkFormat(label, path);
  if (label.directoryId !== home.directoryId && !disk.exists(`${path}/${NEW_DISK_FILE}`)) {
    throw new StartupError(
      `${path} belongs to a node whose first directory is not at ${home.path}; mount that disk or, ` +
        `to set aside what ${path} holds and go on without it, ${declareNew(path)}`,
    );
  }
}

function declareNew(path: string): string {
  return `run: touch ${path}/${NEW_DISK_FILE}`;
}
