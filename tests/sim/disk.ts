import { ClosedError, SyncError } from "../../host/mod.ts";
import { DirectoryNode, errnoError, FileNode, SECTOR_BYTES } from "./drive.ts";

/** One process's view of its machine's drives, behind the host's `Disk` interface. */
export class SimulatedDisk {
  constructor(process, random) {
    this.process = process;
    this.random = random;
  }

  driveOf(path) {
    const drive = this.process.machine.driveOf(path);
    if (drive.isBroken) throw errnoError("EIO", path);
    return drive;
  }

  open(path) {
    return new SimulatedFile(this, path, this.driveOf(path).require(path));
  }

  create(path) {
    const existing = this.driveOf(path).find(path);
    if (existing) existing.change({ size: 0 });
    else this.driveOf(path).changeNames({ ...this.driveOf(path).locate(path), node: new FileNode() });
    return this.open(path);
  }

  openDurable(path) {
    const file = this.open(path);
    return {
      write: async (bytes, position) => {
        const drive = this.driveOf(path);
        // Either part may reach the drive without the other.
        const split = SECTOR_BYTES * this.random.integer(1, bytes.length / SECTOR_BYTES - 1);
        file.write(bytes.subarray(0, split), position);
        if (drive.copiesOnWrite && this.space(path).freeBytes < bytes.length) {
          throw errnoError("ENOSPC", "No space left on device");
        }
        file.write(bytes.subarray(split), position + split);
        await file.sync();
      },
      [Symbol.dispose]: () => file[Symbol.dispose](),
    };
  }

  exists(path) {
    return this.driveOf(path).find(path) !== undefined;
  }

  realPath(path) {
    return path;
  }

  async readFile(path) {
    using file = this.open(path);
    const bytes = new Uint8Array(file.size);
    await file.read(bytes, 0);
    return bytes;
  }

  list(path) {
    return this.driveOf(path).list(path);
  }

  makeDirectory(path) {
    if (this.exists(path)) return;
    if (path.lastIndexOf("/") > 0) this.makeDirectory(path.slice(0, path.lastIndexOf("/")));
    this.driveOf(path).changeNames({ ...this.driveOf(path).locate(path), node: new DirectoryNode() });
  }

  rename(from, to) {
    const drive = this.driveOf(from);
    drive.changeNames(drive.locate(from), { ...drive.locate(to), node: drive.require(from) });
  }

  async remove(path) {
    await this.process.sleep(this.random.between(0, 0.3));
    if (this.exists(path)) this.driveOf(path).changeNames(this.driveOf(path).locate(path));
  }

  syncDirectory(path) {
    try {
      return this.sync(path, this.driveOf(path).beginDirectorySync(this.driveOf(path).require(path)));
    } catch (error) {
      return Promise.reject(error); // The real one never throws at once.
    }
  }

  lock(path) {
    const { locks } = this.driveOf(path);
    if (locks.get(path)?.isAlive) return undefined;
    if (!this.exists(path)) this.create(path);
    locks.set(path, this.process);
    return { [Symbol.dispose]: () => locks.delete(path) };
  }

  allocate(path, bytes) {
    const drive = this.driveOf(path);
    if (!this.exists(path)) this.create(path);
    const node = drive.require(path);
    node.allocatedBytes = 0;
    if (bytes > drive.capacityBytes - drive.usedBytes) throw errnoError("ENOSPC", "No space left on device");
    node.allocatedBytes = bytes;
  }

  sizeOf(path) {
    const node = this.driveOf(path).find(path);
    if (!(node instanceof DirectoryNode)) return node?.cached.size ?? 0;
    return this.list(path).reduce((sum, name) => sum + this.sizeOf(`${path}/${name}`), 0);
  }

  space(path) {
    const totalBytes = Math.min(this.driveOf(path).capacityBytes, 2 ** 40);
    return { totalBytes, freeBytes: Math.max(0, totalBytes - this.driveOf(path).usedBytes) };
  }

  async sync(path, complete) {
    const drive = this.process.machine.driveOf(path);
    const failed = drive.failNextSync || drive.isBroken;
    drive.failNextSync = false;
    drive.syncCount++;
    await this.process.sleep(this.random.between(...drive.syncMs));
    complete({ failed });
    if (failed) throw new SyncError(path, errnoError("EIO", "the drive failed"));
  }
}

class SimulatedFile {
  cacheMisses = 0;
  /** Unless that is the count of its node, the next read goes to the drive. */
  #evictionsAtLastRead;
  #isClosed = false;

  constructor(disk, path, node) {
    this.disk = disk;
    this.path = path;
    this.node = node;
    this.#evictionsAtLastRead = node.evictions;
  }

  get size() {
    return this.node.cached.size;
  }

  write(bytes, position) {
    const drive = this.#open().disk.driveOf(this.path);
    const roomBytes = drive.capacityBytes === Infinity ? Infinity : Math.max(0, drive.capacityBytes - drive.usedBytes);
    const data = bytes.slice(0, Math.max(0, this.size + roomBytes - position));
    if (data.length > 0) this.node.change({ position, data });
    drive.writtenBytes += data.length;
    if (data.length < bytes.length) throw errnoError("ENOSPC", "No space left on device");
  }

  read(into, position) {
    return Promise.try(() => this.#open().#read(into, position));
  }

  isCached() {
    const isCached = this.#evictionsAtLastRead === this.#open().node.evictions;
    if (!isCached) this.cacheMisses++;
    return isCached;
  }

  truncate(size) {
    this.#open().node.change({ size });
  }

  sync() {
    return this.#open().disk.sync(this.path, this.node.beginSync());
  }

  slice(position, length) {
    const { node } = this.#open();
    let isDisposed = false;
    node.sliceCount++;
    return {
      length,
      read: async (into, skip) => {
        if (await this.#read(into, position + skip) < into.length) throw errnoError("EIO", "The file was truncated");
      },
      [Symbol.dispose]() {
        if (!isDisposed) node.sliceCount--;
        isDisposed = true;
      },
    };
  }

  [Symbol.dispose]() {
    this.#isClosed = true;
  }

  async #read(into, position) {
    const { random, process } = this.disk;
    const missesCache = random.chance(process.machine.driveOf(this.path).cacheMissChance);
    if (missesCache) await process.sleep(random.between(0, 2));
    if (missesCache || this.#evictionsAtLastRead !== this.node.evictions) this.cacheMisses++;
    this.#evictionsAtLastRead = this.node.evictions;
    const bytes = this.node.cached.view().subarray(position, position + into.length);
    into.set(bytes);
    this.node.readMs = process.machine.world.nowMs;
    return bytes.length;
  }

  #open() {
    if (this.#isClosed) throw new ClosedError(`${this.path} is closed`);
    return this;
  }
}
