import { SyncError } from "../../host/mod.ts";
import { DirectoryNode, errnoError, FileNode } from "./drive.ts";

/** One process's view of a drive, behind the host's `Disk` interface. */
export class SimulatedDisk {
  constructor(process, drive, random) {
    this.process = process;
    this.drive = drive;
    this.random = random;
  }

  open(path) {
    return new SimulatedFile(this, path, this.drive.require(path));
  }

  create(path) {
    const existing = this.drive.find(path);
    if (existing) existing.change({ size: 0 });
    else this.drive.changeNames({ ...this.drive.locate(path), node: new FileNode() });
    return this.open(path);
  }

  exists(path) {
    return this.drive.find(path) !== undefined;
  }

  list(path) {
    return this.drive.list(path);
  }

  makeDirectory(path) {
    if (this.exists(path)) return;
    this.makeDirectory(path.slice(0, path.lastIndexOf("/")));
    this.drive.changeNames({ ...this.drive.locate(path), node: new DirectoryNode() });
  }

  rename(from, to) {
    this.drive.changeNames(this.drive.locate(from), { ...this.drive.locate(to), node: this.drive.require(from) });
  }

  async remove(path) {
    await this.process.sleep(this.random.between(0, 0.3));
    if (this.exists(path)) this.drive.changeNames(this.drive.locate(path));
  }

  syncDirectory(path) {
    return this.sync(path, this.drive.beginDirectorySync(this.drive.require(path)));
  }

  lock(path) {
    if (this.drive.locks.get(path)?.isAlive) return undefined;
    this.drive.locks.set(path, this.process);
    return { [Symbol.dispose]: () => this.drive.locks.delete(path) };
  }

  space() {
    const totalBytes = Math.min(this.drive.capacityBytes, 2 ** 40);
    return { totalBytes, freeBytes: totalBytes - this.drive.usedBytes };
  }

  async sync(path, complete) {
    const { drive } = this;
    const failed = drive.failNextSync;
    drive.failNextSync = false;
    drive.syncCount++;
    await this.process.sleep(this.random.between(...drive.syncMs));
    complete({ failed });
    if (failed) throw new SyncError(path, errnoError("EIO", "the drive failed"));
  }
}

class SimulatedFile {
  #isClosed = false;

  constructor(disk, path, node) {
    this.disk = disk;
    this.path = path;
    this.node = node;
  }

  get size() {
    return this.node.cached.size;
  }

  write(bytes, position) {
    const { drive } = this.#open().disk;
    const roomBytes = drive.capacityBytes === Infinity ? Infinity : Math.max(0, drive.capacityBytes - drive.usedBytes);
    const data = bytes.slice(0, Math.max(0, this.size + roomBytes - position));
    if (data.length > 0) this.node.change({ position, data });
    drive.writtenBytes += data.length;
    if (data.length < bytes.length) throw errnoError("ENOSPC", "No space left on device");
  }

  read(into, position) {
    return Promise.try(() => this.#open().#read(into, position));
  }

  truncate(size) {
    this.#open().node.change({ size });
  }

  sync() {
    return this.#open().disk.sync(this.path, this.node.beginSync());
  }

  slice(position, length) {
    this.#open();
    return {
      length,
      read: async (into, skip) => {
        if (await this.#read(into, position + skip) < into.length) throw new Error("The file was truncated");
      },
      [Symbol.dispose]() {},
    };
  }

  [Symbol.dispose]() {
    this.#isClosed = true;
  }

  async #read(into, position) {
    const missesCache = this.disk.random.chance(0.05);
    if (missesCache) await this.disk.process.sleep(this.disk.random.between(0, 2));
    const bytes = this.node.cached.view().subarray(position, position + into.length);
    into.set(bytes);
    return bytes.length;
  }

  #open() {
    if (this.#isClosed) throw new Error(`${this.path} is closed`);
    return this;
  }
}
