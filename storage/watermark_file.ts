/**
 * Keeps the high watermarks of a directory's replicated logs between checkpoints, by which a restarted replica knows what
 * it must not cut. Nothing else tells records that a restored leader has lost from those that it had pushed and never
 * synced. So the file is synced soon after each change, though no write waits for that: an old value is still true.
 *
 * Each log has a slot with a checksum of its own, which is overwritten in place. So one sync serves any number of logs,
 * and a torn write can cost only the values that it was changing.
 */
import { Alarm, Serial } from "../host/async.ts";
import type { DiskFile } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { int32At, int64At } from "../protocol/reader.ts";
import { setInt32, setInt64 } from "../protocol/writer.ts";
import { isShortage, type StorageContext } from "./context.ts";
import type { LeaderEpochs } from "./leader_epochs.ts";

const FILE = "watermarks";
/** A hash of the log's name, its high watermark, the leader epoch of the record before that, and a CRC-32C of the three. */
const At = { key: 0, offset: 16, epoch: 24, crc: 28, end: 32 };
const PAGE_BYTES = 4096;
const MIN_INTERVAL_MS = 100;
/** The syncs rest in between, so that they cost a slow disk a small share of its time. */
const SYNC_SHARE_OF_TIME = 0.1;
/** One sync that stalled says little about the next. */
const MAX_REST_MS = 1000;

interface Marked {
  readonly directory: string;
  readonly highWatermark: number;
  readonly epochs: LeaderEpochs;
  readonly settings: { readonly flushMessages: number };
}

interface Slot {
  readonly position: number;
  readonly bytes: Uint8Array;
}

const byDirectory = new WeakMap<StorageContext, WatermarkFile>();

export class WatermarkFile {
  readonly #path: string;
  #loaded?: Promise<void>;
  readonly #pages: Uint8Array[] = [];
  readonly #dirtyPages = new Set<number>();
  /** By key, in hex. */
  readonly #slots = new Map<string, Slot>();
  readonly #freeSlots: Slot[] = [];
  /** The open logs that have saved a value. */
  readonly #users = new Map<Marked, Slot>();
  readonly #changed = new Set<Marked>();
  readonly #writeAlarm: Alarm;
  readonly #syncAlarm: Alarm;
  readonly #syncs = new Serial();
  #isSyncWanted = false;
  #isNameSynced = false;
  #writtenMs = -Infinity;
  /** Infinite while a sync runs in the background. */
  #restedMs = -Infinity;

  private constructor(private readonly storage: StorageContext, private readonly directory: string) {
    this.#path = `${directory}/${FILE}`;
    this.#writeAlarm = new Alarm(storage.host.clock, () => this.#writeChanged());
    this.#syncAlarm = new Alarm(storage.host.clock, () => this.#syncAndRest());
  }

  /** The file that lies beside a log's directory. */
  static of(storage: StorageContext, logDirectory: string): WatermarkFile {
    const directory = logDirectory.slice(0, logDirectory.lastIndexOf("/"));
    return byDirectory.getOrInsertComputed(storage, () => new WatermarkFile(storage, directory));
  }

  /**
   * Call as a log is opened. Gives 0 if its value is missing or torn, or speaks of records that it does not hold. Such a
   * value is erased, since it may be an earlier log's of the same name, and would come to fit this one as it grows.
   */
  async read(logDirectory: string, epochs: LeaderEpochs, endOffset: number): Promise<number> {
    await (this.#loaded ??= this.#load().catch((error) => {
      this.#loaded = undefined;
      throw error;
    }));
    const slot = this.#slots.size > 0 && this.#slots.get(keyOf(logDirectory));
    if (!slot) return 0;
    const offset = int64At(slot.bytes, At.offset);
    if (offset <= endOffset && epochs.at(offset - 1) === int32At(slot.bytes, At.epoch)) return offset;
    await this.erase(logDirectory);
    return 0;
  }

  save(log: Marked): void {
    if (this.#changed.has(log)) return;
    const slot = this.#users.get(log);
    if (log.highWatermark === (slot ? int64At(slot.bytes, At.offset) : 0) && this.#dirtyPages.size === 0) return;
    this.#changed.add(log);
    if (this.#writeAlarm.isSet) return;
    this.#writeAlarm.ringWithin(Math.max(0, this.#writtenMs + MIN_INTERVAL_MS - this.#nowMs));
  }

  /** Call as a log closes. Writes what is waiting, and leaves nothing running after the last log. */
  async release(log: Marked): Promise<void> {
    if (this.#changed.has(log)) this.#writeChanged();
    if (!this.#users.delete(log) || this.#users.size > 0) return;
    this.#isSyncWanted = false;
    this.#syncAlarm.cancel();
    await this.#syncs.idle();
  }

  /** Durably frees the slot of a log that is not open. */
  async erase(logDirectory: string): Promise<void> {
    const key = keyOf(logDirectory);
    const slot = this.#slots.get(key);
    if (!slot) return;
    this.#slots.delete(key);
    this.#freeSlots.push(slot);
    slot.bytes.fill(0);
    this.#dirtyPages.add(pageOf(slot));
    if (this.#writePages()) await this.#sync();
  }

  get #nowMs(): number {
    return this.storage.host.clock.monotonicMs();
  }

  async #load(): Promise<void> {
    const { disk } = this.storage.host;
    if (!disk.exists(this.#path)) return;
    using file = disk.open(this.#path);
    const stored = new Uint8Array(file.size);
    await file.read(stored, 0);
    const slots: Slot[] = [];
    for (let at = 0; at < stored.length; at += PAGE_BYTES) {
      slots.push(...this.#addPage(stored.subarray(at, at + PAGE_BYTES)));
    }
    for (const slot of slots.reverse()) {
      const isIntact = int32At(slot.bytes, At.crc) >>> 0 === crc32c(slot.bytes.subarray(0, At.crc));
      if (isIntact) this.#slots.set(slot.bytes.subarray(At.key, At.offset).toHex(), slot);
      else this.#freeSlots.push(slot);
    }
  }

  #addPage(content: ArrayLike<number> = []): Slot[] {
    const page = new Uint8Array(PAGE_BYTES);
    page.set(content);
    const start = (this.#pages.push(page) - 1) * PAGE_BYTES;
    return Array.from({ length: PAGE_BYTES / At.end }, (_, i) => ({
      position: start + i * At.end,
      bytes: page.subarray(i * At.end, (i + 1) * At.end),
    }));
  }

  #slotFor(log: Marked): Slot {
    const key = keyOf(log.directory);
    return this.#slots.getOrInsertComputed(key, () => {
      if (this.#freeSlots.length === 0) this.#freeSlots.push(...this.#addPage().reverse());
      const slot = this.#freeSlots.pop()!;
      slot.bytes.setFromHex(key);
      return slot;
    });
  }

  #writeChanged(): void {
    this.#writeAlarm.cancel();
    this.#writtenMs = this.#nowMs;
    for (const log of this.#changed) {
      const slot = this.#users.getOrInsertComputed(log, () => this.#slotFor(log));
      setInt64(slot.bytes, At.offset, log.highWatermark);
      setInt32(slot.bytes, At.epoch, log.epochs.at(log.highWatermark - 1));
      setInt32(slot.bytes, At.crc, crc32c(slot.bytes.subarray(0, At.crc)));
      this.#dirtyPages.add(pageOf(slot));
      // With write caching, a power cut may take the records themselves.
      if (log.settings.flushMessages === 1) this.#isSyncWanted = true;
    }
    this.#changed.clear();
    if (this.#writePages()) this.#scheduleSync();
  }

  /** Returns whether it wrote all. A page that the disk has no room for is tried again at the next `save`. */
  #writePages(): boolean {
    try {
      using file = this.#open();
      for (const index of this.#dirtyPages) {
        file.write(this.#pages[index], index * PAGE_BYTES);
        this.#dirtyPages.delete(index);
      }
      return true;
    } catch (error) {
      this.#report(error);
      return false;
    }
  }

  #scheduleSync(): void {
    if (this.#isSyncWanted) this.#syncAlarm.ringWithin(Math.max(0, this.#restedMs - this.#nowMs));
  }

  async #syncAndRest(): Promise<void> {
    const startMs = this.#nowMs;
    this.#isSyncWanted = false;
    this.#restedMs = Infinity;
    await this.#sync();
    const endMs = this.#nowMs;
    this.#restedMs = endMs + Math.min((endMs - startMs) * (1 / SYNC_SHARE_OF_TIME - 1), MAX_REST_MS);
    this.#scheduleSync();
  }

  #sync(): Promise<void> {
    return this.#syncs.run(async () => {
      using file = this.#open();
      await file.sync();
      if (!this.#isNameSynced) await this.storage.host.disk.syncDirectory(this.directory || "/");
      this.#isNameSynced = true;
    }).catch((error) => this.#report(error));
  }

  #open(): DiskFile {
    const { disk } = this.storage.host;
    return disk.exists(this.#path) ? disk.open(this.#path) : disk.create(this.#path);
  }

  #report(error: unknown): void {
    if (!isShortage(error)) this.storage.reportFault(error);
  }
}

function pageOf({ position }: Slot): number {
  return Math.floor(position / PAGE_BYTES);
}

/** The 128-bit FNV-1a of the directory's own name, which may be too long to store. */
function keyOf(logDirectory: string): string {
  let hash = 0x6c62272e07bb014262b821756295c58dn;
  for (const character of logDirectory.slice(logDirectory.lastIndexOf("/") + 1)) {
    hash = BigInt.asUintN(128, (hash ^ BigInt(character.charCodeAt(0))) * 0x1000000000000000000013bn);
  }
  return hash.toString(16).padStart(32, "0");
}
