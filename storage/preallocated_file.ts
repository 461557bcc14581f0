/**
 * A small value that can be replaced even on a full disk, since it is written in place, into space that was taken in
 * advance. The file holds two copies, each behind its CRC-32C and length, so that a power cut can tear only one.
 */
import type { DiskFile } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import type { Volume } from "./volume.ts";

const HEADER_BYTES = 8;

export class PreallocatedFile<T> {
  readonly #path: string;
  /** The copies in the order of writing. One that is known to be good comes last. */
  #order = [1, 0];

  /** `copyBytes` is a multiple of the disk's block size, and more than any value takes as JSON. */
  constructor(private readonly volume: Volume, name: string, private readonly copyBytes: number) {
    this.#path = `${volume.path}/${name}`;
  }

  /** Takes the space if it can. Returns undefined if nothing was ever written. */
  async open(): Promise<T | undefined> {
    try {
      using file = this.#openFile();
      if (file.size < 2 * this.copyBytes) file.write(new Uint8Array(2 * this.copyBytes - file.size), file.size);
    } catch (error) {
      this.volume.reportFault(error);
    }
    return await this.#read();
  }

  /** A power cut leaves the old value or the new, and the new once this resolves. One call at a time. */
  async write(value: T): Promise<void> {
    const json = new TextEncoder().encode(JSON.stringify(value));
    const bytes = new Uint8Array(HEADER_BYTES + json.length);
    if (bytes.length > this.copyBytes) throw new RangeError(`${bytes.length} bytes do not fit in ${this.#path}`);
    const header = new DataView(bytes.buffer);
    header.setUint32(0, crc32c(json));
    header.setUint32(4, json.length);
    bytes.set(json, HEADER_BYTES);

    using file = this.#openFile();
    // After kill -9, the good copy may be only in the page cache.
    await file.sync();
    for (const copy of this.#order) {
      file.write(bytes, copy * this.copyBytes);
      await file.sync();
    }
    await this.volume.host.disk.syncDirectory(this.volume.path);
  }

  #openFile(): DiskFile {
    const { disk } = this.volume.host;
    return disk.exists(this.#path) ? disk.open(this.#path) : disk.create(this.#path);
  }

  async #read(): Promise<T | undefined> {
    const { disk } = this.volume.host;
    if (!disk.exists(this.#path)) return undefined;
    using file = disk.open(this.#path);
    for (const copy of [0, 1]) {
      const bytes = new Uint8Array(this.copyBytes);
      await file.read(bytes, copy * this.copyBytes);
      const header = new DataView(bytes.buffer);
      const json = bytes.subarray(HEADER_BYTES, HEADER_BYTES + header.getUint32(4));
      if (json.length === 0 || crc32c(json) !== header.getUint32(0)) continue;
      this.#order = [1 - copy, copy];
      return JSON.parse(new TextDecoder().decode(json));
    }
    return undefined;
  }
}
