import { Listeners, Serial } from "../../host/async.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { Command } from "./commands.ts";
import { decide } from "./controller.ts";
import { Image } from "./image.ts";
import { MetadataLog } from "./metadata_log.ts";
import type { MetadataRecord } from "./records.ts";

const ENTRIES_PER_SNAPSHOT = 200;
/** A quorum of one never holds an election. */
const TERM = 1;

/** The cluster's metadata as this node knows it, and the way to change it. */
export class Metadata {
  readonly image = new Image();
  readonly #listeners = new Listeners();
  /** One command at a time, so that each is decided on the outcome of all before it. */
  readonly #commands = new Serial();
  #isClosed = false;

  private constructor(private readonly directory: DataDirectory, private readonly store: MetadataLog) {}

  static async open(directory: DataDirectory): Promise<Metadata> {
    const { store, snapshot, entries } = await MetadataLog.open(directory);
    const metadata = new Metadata(directory, store);
    for (const { records } of [snapshot, ...entries]) metadata.#apply(records);
    return metadata;
  }

  get clusterId(): string {
    return this.directory.identity.clusterId!;
  }

  onChange(listener: () => void): Disposable {
    return this.#listeners.add(listener);
  }

  /** Returns what `submit` would commit, or throws what it would throw, as far as this node's image can tell. */
  preview(command: Command): MetadataRecord[] {
    return decide(this.image, command, this.directory.host.random);
  }

  /** Resolves with the command's records once they are committed and in the image. Refusals are `KafkaError`s. */
  submit(command: Command): Promise<MetadataRecord[]> {
    return this.#commands.run(async () => {
      if (this.#isClosed) throw new KafkaError(ErrorCode.RequestTimedOut, "The broker is stopping");
      const { log } = this.store;
      const records = this.preview(command);
      this.store.append({ term: TERM, records });
      const synced = new Promise<void>((resolve) => log.onDurable = resolve);
      const failure = await Promise.race([synced, this.directory.failure]);
      if (failure) throw new KafkaError(ErrorCode.KafkaStorageError, failure.message);
      log.highWatermark = log.endOffset;
      this.#apply(records);
      if (log.endOffset - log.startOffset >= ENTRIES_PER_SNAPSHOT) {
        const snapshot = { offset: log.endOffset, term: TERM, records: this.image.snapshot() };
        await this.store.compact(snapshot).catch(this.directory.reportFault);
      }
      return records;
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#commands.run(() => this.store.log.close());
  }

  #apply(records: readonly MetadataRecord[]): void {
    for (const record of records) this.image.apply(record);
    this.#listeners.notify();
  }
}
