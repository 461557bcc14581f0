import { Alarm } from "../host/async.ts";
import type { Disk, DiskFile } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { int32At, int64At } from "../protocol/reader.ts";
import { setInt32, setInt64 } from "../protocol/writer.ts";
import { BackgroundSyncs } from "./background_syncs.ts";
import { isShortage, type StorageContext } from "./context.ts";
import type { LeaderEpochs } from "./leader_epochs.ts";

const FILE = "watermark";
/** The high watermark, the leader epoch of the record before it, and a CRC-32C of the two. */
const At = { offset: 0, epoch: 8, crc: 12, end: 16 };
const MIN_INTERVAL_MS = 100;

interface Marked {
  readonly storage: StorageContext;
  readonly directory: string;
  readonly highWatermark: number;
  readonly epochs: LeaderEpochs;
  readonly settings: { readonly flushMessages: number };
}

/**
 * Keeps a replicated log's high watermark between checkpoints, by which a restarted replica knows what it must not cut.
 * Nothing else tells records that a restored leader has lost from those that it had pushed and never synced. So the file
 * is synced soon after each change, though no write waits for that: an old value is still true.
 */
export class WatermarkFile {
  readonly #alarm: Alarm;
  readonly #syncs: BackgroundSyncs;
  #file?: DiskFile;
  #isNameSynced = false;
  #savedOffset = 0;
  #savedMs = -Infinity;

  constructor(private readonly log: Marked) {
    this.#alarm = new Alarm(log.storage.host.clock, () => this.#write());
    this.#syncs = BackgroundSyncs.of(log.storage);
  }

  /** 0 if the file is missing or torn, or speaks of records that the log no longer holds. */
  static async read(disk: Disk, directory: string, epochs: LeaderEpochs, endOffset: number): Promise<number> {
    if (!disk.exists(`${directory}/${FILE}`)) return 0;
    using file = disk.open(`${directory}/${FILE}`);
    const bytes = new Uint8Array(At.end);
    await file.read(bytes, 0);
    const offset = int64At(bytes, At.offset);
    const isIntact = int32At(bytes, At.crc) >>> 0 === crc32c(bytes.subarray(0, At.crc));
    return isIntact && offset <= endOffset && epochs.at(offset - 1) === int32At(bytes, At.epoch) ? offset : 0;
  }

  save(): void {
    if (this.log.highWatermark === this.#savedOffset) return;
    const delayMs = this.#savedMs + MIN_INTERVAL_MS - this.log.storage.host.clock.monotonicMs();
    this.#alarm.ringWithin(Math.max(0, delayMs));
  }

  /** Writes what is waiting. */
  async close(): Promise<void> {
    if (this.#alarm.isSet) this.#write();
    this.#alarm[Symbol.dispose]();
    await this.#syncs.cancel(this.#sync);
    this.#file?.[Symbol.dispose]();
    this.#file = undefined;
  }

  #write(): void {
    const { storage, storage: { host: { clock, disk } }, directory, highWatermark, epochs, settings } = this.log;
    const bytes = new Uint8Array(At.end);
    setInt64(bytes, At.offset, highWatermark);
    setInt32(bytes, At.epoch, epochs.at(highWatermark - 1));
    setInt32(bytes, At.crc, crc32c(bytes.subarray(0, At.crc)));
    this.#savedMs = clock.monotonicMs();
    try {
      const path = `${directory}/${FILE}`;
      this.#file ??= disk.exists(path) ? disk.open(path) : disk.create(path);
      this.#file.write(bytes, 0);
      this.#savedOffset = highWatermark;
      // With write caching, a power cut may take the records themselves.
      if (settings.flushMessages === 1) this.#syncs.request(this.#sync);
    } catch (error) {
      if (!isShortage(error)) storage.reportFault(error);
    }
  }

  readonly #sync = async (): Promise<void> => {
    const { storage, directory } = this.log;
    try {
      await this.#file!.sync();
      if (!this.#isNameSynced) await storage.host.disk.syncDirectory(directory);
      this.#isNameSynced = true;
    } catch (error) {
      if (!isShortage(error)) storage.reportFault(error);
    }
  };
}
