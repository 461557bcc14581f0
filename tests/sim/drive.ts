/**
 * A drive behind a page cache, as unkind as POSIX allows. In a power cut each unsynced write, truncation and change of
 * a name is kept, dropped or torn on its own. A failed sync drops the data from the drive but not from the cache.
 */
import { allocate } from "./bytes.ts";

export const SECTOR_BYTES = 512;

const splitPaths = new Map();

export function errnoError(code, what) {
  return Object.assign(new Error(`${code}: ${what}`), { code });
}

class Content {
  bytes = allocate(0);
  size = 0;

  apply({ position, data, size }) {
    if (data) {
      this.#resize(Math.max(this.size, position + data.length));
      this.bytes.set(data, position);
    } else this.#resize(size);
  }

  view() {
    return this.bytes.subarray(0, this.size);
  }

  #resize(size) {
    if (size > this.bytes.length) {
      const grown = allocate(Math.max(size, this.bytes.length * 2));
      grown.set(this.view());
      this.bytes = grown;
    }
    this.bytes.fill(0, size, this.size);
    this.size = size;
  }
}

export class FileNode {
  cached = new Content();
  durable = new Content();
  unsynced = [];
  /** Space that the file holds without content. */
  allocatedBytes = 0;
  readMs = -Infinity;
  /** How often its pages have left the page cache. */
  evictions = 0;
  /** Ranges that are waiting to be sent. */
  sliceCount = 0;

  change(change) {
    this.cached.apply(change);
    this.unsynced.push(change);
  }

  /** Flips a bit that is on the drive, and syncs nothing else. It shows at once, because the file is evicted. */
  rot(position, bit) {
    this.evictions++;
    for (const { bytes } of [this.cached, this.durable]) bytes[position] ^= 1 << bit;
  }

  /** Returns the step that completes a sync which begins now. */
  beginSync() {
    const covered = new Set(this.unsynced);
    return ({ failed }) => {
      for (const change of this.unsynced) {
        if (covered.has(change) && !(failed && change.data)) this.durable.apply(change);
      }
      this.unsynced = this.unsynced.filter((change) => !covered.has(change));
    };
  }

  losePower(random) {
    const keepShare = random.pick([0, 0.5, 0.9]);
    for (const change of this.unsynced) {
      if (!random.chance(keepShare)) continue;
      const isTorn = change.data && random.chance(0.3);
      this.durable.apply(isTorn ? tear(change, this.durable.view(), change === this.unsynced.at(-1), random) : change);
    }
    this.unsynced = [];
    this.cached = new Content();
    this.cached.apply({ position: 0, data: this.durable.view() });
  }
}

/**
 * Cuts a write short, or leaves out a sector, which then holds what it held before or, in new space, zeros or ones. A file
 * may end at any byte, but a hole in it begins with a sector.
 */
function tear({ position, data }, before, isLast, random) {
  const at = random.integer(0, data.length - 1);
  const sectorAt = at - (position + at) % SECTOR_BYTES;
  const [start, end] = [Math.max(0, sectorAt), Math.min(sectorAt + SECTOR_BYTES, data.length)];
  const leavesHole = !isLast || before[position + at] === 0;
  if (random.chance(0.5)) return { position, data: data.subarray(0, leavesHole ? start : at) };
  const torn = data.slice().fill(random.pick([0, 0xff]), start, end);
  torn.set(before.subarray(position + start, position + end), start);
  return { position, data: torn };
}

export class DirectoryNode {
  cached = new Map();
  durable = new Map();
}

export class Drive {
  root = new DirectoryNode();
  capacityBytes = Infinity;
  /** As on btrfs, where even the journal, which is overwritten in place, needs free space. */
  copiesOnWrite = false;
  /** Set to make the next sync fail. */
  failNextSync = false;
  /** While set, everything fails. */
  isBroken = false;
  /** The least and the most that a sync takes. */
  syncMs = [0.2, 3];
  cacheMissChance = 0.05;
  writtenBytes = 0;
  syncCount = 0;
  locks = new Map();
  /** Each is a list of `{ directory, name, node }` that happen together; without `node` the name goes. */
  #unsyncedRenames = [];
  #foreignBytes = 0;

  find(path) {
    let node = this.root;
    for (const name of namesIn(path)) node = node?.cached.get?.(name);
    return node;
  }

  require(path) {
    const node = this.find(path);
    if (!node) throw errnoError("ENOENT", path);
    return node;
  }

  locate(path) {
    const cut = path.lastIndexOf("/");
    return { directory: this.require(path.slice(0, cut)), name: path.slice(cut + 1) };
  }

  changeNames(...changes) {
    applyNames(changes, "cached");
    this.#unsyncedRenames.push(changes);
  }

  beginDirectorySync(directory) {
    // A move between directories brings along what came before it in both.
    const involved = new Set([directory]);
    const covered = new Set(
      this.#unsyncedRenames.toReversed().filter((changes) => {
        if (!changes.some((change) => involved.has(change.directory))) return false;
        for (const change of changes) involved.add(change.directory);
        return true;
      }),
    );
    return ({ failed }) => {
      if (failed) return;
      for (const changes of this.#unsyncedRenames) if (covered.has(changes)) applyNames(changes, "durable");
      this.#unsyncedRenames = this.#unsyncedRenames.filter((changes) => !covered.has(changes));
    };
  }

  losePower(random) {
    for (const changes of this.#unsyncedRenames) if (random.chance(0.5)) applyNames(changes, "durable");
    this.#unsyncedRenames = [];
    const restore = (node) => {
      if (node instanceof FileNode) return node.losePower(random);
      node.cached = new Map(node.durable);
      node.cached.forEach(restore);
    };
    restore(this.root);
  }

  get usedBytes() {
    return this.#foreignBytes + total(this.root, (file) => file.cached.size + file.allocatedBytes);
  }

  /** Without space that is only allocated. */
  get contentBytes() {
    return total(this.root, (file) => file.cached.size);
  }

  /** Another program takes all the free space but `roomBytes`, until `free`. */
  fill(roomBytes = 0) {
    this.capacityBytes = Math.min(this.capacityBytes, 2 ** 40);
    this.#foreignBytes += Math.max(0, this.capacityBytes - this.usedBytes - roomBytes);
  }

  free() {
    this.#foreignBytes = 0;
  }

  /** A copy of a file's bytes. */
  read(path) {
    return this.require(path).cached.view().slice();
  }

  /** Replaces a file's bytes behind the back of whoever uses it, as rot or an operator would. */
  overwrite(path, data) {
    const file = this.require(path);
    file.evictions++;
    file.change({ size: 0 });
    file.change({ position: 0, data });
    file.beginSync()({ failed: false });
  }

  flipBit(path, position) {
    const data = this.read(path);
    data[position < 0 ? data.length + position : position] ^= 1;
    this.overwrite(path, data);
  }

  delete(path) {
    const place = this.locate(path);
    this.changeNames(place);
    this.beginDirectorySync(place.directory)({ failed: false });
  }

  /** Puts back what `backup`, a clone, has at the path, and leaves the rest of the drive as it is. */
  restore(path, backup) {
    const place = this.locate(path);
    this.changeNames({ ...place, node: backup.clone().require(path) });
    this.beginDirectorySync(place.directory)({ failed: false });
  }

  list(path) {
    return [...this.require(path).cached.keys()].sort();
  }

  /** Another drive with what this one's cache shows, as an image of it would be. */
  clone() {
    const copy = (node) => {
      const twin = new node.constructor();
      if (node instanceof FileNode) {
        twin.change({ position: 0, data: node.cached.view().slice() });
        twin.beginSync()({ failed: false });
      } else {
        twin.cached = new Map(node.cached.entries().map(([name, child]) => [name, copy(child)]));
        twin.durable = new Map(twin.cached);
      }
      return twin;
    };
    return Object.assign(new Drive(), { root: copy(this.root) });
  }
}

/** The same few paths are looked up over and over. */
function namesIn(path) {
  if (splitPaths.size > 1000) splitPaths.clear();
  return splitPaths.getOrInsertComputed(path, () => path.split("/").filter(Boolean));
}

function total(node, sizeOf) {
  if (node instanceof FileNode) return sizeOf(node);
  let sum = 0;
  for (const child of node.cached.values()) sum += total(child, sizeOf);
  return sum;
}

function applyNames(changes, layer) {
  for (const { directory, name, node } of changes) {
    if (node) directory[layer].set(name, node);
    else directory[layer].delete(name);
  }
}
