/**
 * The journal's two files: the ring, and the head file, which names the first round that a start replays. A ring with no
 * head beside it counts as damage, and so does a head that names a round of no ring. One call at a time.
 */
import { BLOCK_BYTES } from "../../host/mod.ts";
import { isShortage } from "../context.ts";
import { PreallocatedFile } from "../preallocated_file.ts";
import type { Volume } from "../volume.ts";
import { replay } from "./replay.ts";
import type { RoundHeader } from "./round.ts";

export const RING_FILE = "journal";
const HEAD_FILE = "journal-head";
const ZEROS_BYTES = 1024 * 1024;

interface Head {
  /** Absent while there is nothing to replay. */
  readonly first?: RoundHeader;
  readonly hasLostRounds?: boolean;
}

export class JournalFiles {
  readonly ringPath: string;
  readonly #headFile: PreallocatedFile<Head>;
  #head?: Head;

  private constructor(private readonly volume: Volume) {
    this.ringPath = `${volume.path}/${RING_FILE}`;
    this.#headFile = new PreallocatedFile(volume, HEAD_FILE, BLOCK_BYTES);
  }

  /** Replays what the last process left, and removes its ring. */
  static async recover(volume: Volume): Promise<JournalFiles> {
    const files = new JournalFiles(volume);
    const head = files.#head = await files.#headFile.open();
    const { hasRing, ringPath } = files;
    if (!hasRing && !head?.first) return files;
    const isWhole = hasRing && head && (!head.first || await files.#replay(head.first));
    if (!isWhole) {
      const fault = !hasRing
        ? `${ringPath} is missing`
        : !head
        ? `${volume.path}/${HEAD_FILE} is missing or damaged`
        : `${ringPath} is damaged`;
      volume.host.logger.error(`${fault}, so any partition beside it may lack its last records`);
      files.#head = { hasLostRounds: true };
    }
    // This writes even a head that names no round. After kill -9, one that does may still be on the disk.
    await files.removeRing();
    return files;
  }

  get hasRing(): boolean {
    return this.volume.host.disk.exists(this.ringPath);
  }

  get hasLostRounds(): boolean {
    return this.#head?.hasLostRounds ?? false;
  }

  forgetLostRounds(): Promise<void> {
    return this.#saveHead({ hasLostRounds: undefined });
  }

  /** The segments must hold all that the rounds before this one do, and be synced. */
  replayFrom(first: RoundHeader): Promise<void> {
    return this.#saveHead({ first });
  }

  /** Any ring that is there must hold nothing that is needed. */
  async createRing(capacity: number): Promise<void> {
    const { host: { disk }, path } = this.volume;
    if (!this.#head) await this.#saveHead({});
    disk.create(this.ringPath)[Symbol.dispose]();
    await this.extendRing(0, capacity);
    await disk.syncDirectory(path);
  }

  /** Writes zeros piece by piece, or the rounds that are written meanwhile would wait for all of them. */
  async extendRing(from: number, to: number): Promise<void> {
    using file = this.volume.host.disk.openDurable(this.ringPath);
    const zeros = new Uint8Array(Math.min(ZEROS_BYTES, to - from));
    for (let position = from; position < to; position += zeros.length) {
      await file.write(zeros.subarray(0, to - position), position);
    }
  }

  /** The segments must hold all that it does, and be synced. */
  async removeRing(): Promise<void> {
    const { host: { disk }, path } = this.volume;
    await this.#saveHead({ first: undefined });
    await disk.remove(this.ringPath);
    await disk.syncDirectory(path);
  }

  #replay(first: RoundHeader): Promise<boolean> {
    return replay(this.volume, this.ringPath, first).catch((error) => {
      if (!isShortage(error)) throw error;
      this.volume.reportFault(error); // That releases the directory's reserve.
      return replay(this.volume, this.ringPath, first);
    });
  }

  async #saveHead(changes: Head): Promise<void> {
    const head = { ...this.#head, ...changes };
    await this.#headFile.write(head);
    this.#head = head;
  }
}
