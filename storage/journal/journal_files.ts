/**
 * The journal's two files: the ring, and the head file, which names the first round that a start replays. A ring with no
 * head beside it counts as damage, and so does a head that names a round of no ring, or the lack of both where the node
 * expects a ring. It expects one only while a head is on the disk. One call at a time.
 */
import { BLOCK_BYTES } from "../../host/mod.ts";
import { moveInto, SET_ASIDE } from "../folders.ts";
import { PreallocatedFile } from "../preallocated_file.ts";
import type { Volume } from "../volume.ts";
import { type LogLocator, replay } from "./replay.ts";
import type { RoundHeader } from "./round.ts";

export const RING_FILE = "journal";
const HEAD_FILE = "journal-head";
const ZEROS_BYTES = 1024 * 1024;

interface Head {
  /** Absent while there is nothing to replay. */
  readonly first?: RoundHeader;
  readonly hasLostRounds?: boolean;
}

/** The node, which keeps what it knows of a journal apart from these files. */
export interface JournalOwner extends LogLocator {
  expectsRing(): boolean;
  /** Returns whether that is durable. */
  expectRing(): Promise<boolean>;
  forgetRing(): Promise<void>;
}

export class JournalFiles {
  readonly ringPath: string;
  readonly #headFile: PreallocatedFile<Head>;
  #head?: Head;

  private constructor(private readonly volume: Volume, private readonly owner: JournalOwner) {
    this.ringPath = `${volume.path}/${RING_FILE}`;
    this.#headFile = new PreallocatedFile(volume, HEAD_FILE, BLOCK_BYTES);
  }

  /** Replays what the last process left, and removes its ring. */
  static async recover(volume: Volume, owner: JournalOwner): Promise<JournalFiles> {
    const files = new JournalFiles(volume, owner);
    const head = files.#head = await files.#headFile.open();
    if (!files.hasRing && (head ? !head.first : !owner.expectsRing())) {
      await files.#forgetRingIfSettled();
      return files;
    }
    const fault = await files.#replay();
    if (fault) {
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

  async forgetLostRounds(): Promise<void> {
    await this.#saveHead({ hasLostRounds: undefined });
    await this.#forgetRingIfSettled();
  }

  /** Returns whether the ring may be used, from the round `first` on. */
  async begin(first: RoundHeader): Promise<boolean> {
    await this.replayFrom(first);
    return await this.owner.expectRing();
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
    await this.#forgetRingIfSettled();
  }

  /** Returns what is wrong, if acknowledged rounds may be lost. */
  async #replay(): Promise<string | undefined> {
    const { volume, ringPath, owner } = this;
    if (!this.hasRing) return `${ringPath} is missing`;
    if (!this.#head) {
      // Only the head tells which rounds came before a truncation or a deletion, and their replay would undo that.
      await owner.expectRing();
      const kept = await volume.withReserve(() => moveInto(volume, SET_ASIDE, RING_FILE));
      volume.host.logger.warn(`${ringPath} cannot be replayed without its head; it is now ${kept}`);
      return `${volume.path}/${HEAD_FILE} is missing or damaged`;
    }
    const { first } = this.#head;
    const isWhole = !first || await volume.withReserve(() => replay(volume, ringPath, first, owner));
    return isWhole ? undefined : `${ringPath} is damaged`;
  }

  async #forgetRingIfSettled(): Promise<void> {
    if (!this.#head?.first && !this.hasLostRounds) await this.owner.forgetRing();
  }

  async #saveHead(changes: Head): Promise<void> {
    const head = { ...this.#head, ...changes };
    await this.#headFile.write(head);
    this.#head = head;
  }
}
