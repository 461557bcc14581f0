import { StartupError } from "../../host/mod.ts";
import { stampBatch } from "../../protocol/batch.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { encodeBatch, recordsIn } from "../../protocol/records.ts";
import { readChecked, writeChecked } from "../../storage/checked_file.ts";
import { type DataDirectory, makeDirectoryDurably } from "../../storage/data_directory.ts";
import { Log } from "../../storage/log.ts";
import type { MetadataRecord } from "./records.ts";

const SNAPSHOT_FILE = "snapshot";

/** Records that take effect together or not at all. */
export interface Entry {
  readonly term: number;
  readonly records: readonly MetadataRecord[];
}

/** Stands for the entries before `offset`, the last of which had this term. */
export interface Snapshot extends Entry {
  readonly offset: number;
}

/** Metadata on disk: a snapshot, and a log with one entry per batch, whose leader epoch is the entry's term. */
export class MetadataLog {
  private constructor(private readonly directory: DataDirectory, readonly log: Log) {}

  static async open(directory: DataDirectory): Promise<{ store: MetadataLog; snapshot: Snapshot; entries: Entry[] }> {
    const { host } = directory;
    const path = `${directory.path}/metadata`;
    const damaged = (what: string) =>
      new StartupError(`Cannot start: ${what} in ${path} is damaged; restore that directory from a backup`);
    await makeDirectoryDurably(host, path);
    const log = await Log.open(directory, path);
    try {
      const snapshot = host.disk.exists(`${path}/${SNAPSHOT_FILE}`)
        ? await readChecked<Snapshot>(host.disk, path, SNAPSHOT_FILE)
        : { offset: 0, term: 0, records: [] };
      if (!snapshot) throw damaged("the snapshot");
      if (log.condition === "damaged" || log.startOffset > snapshot.offset) throw damaged("the log");
      const entries: Entry[] = [];
      for await (const batch of log.batches(snapshot.offset, log.endOffset)) {
        for (const { value } of recordsIn(batch)) entries.push(JSON.parse(new TextDecoder().decode(value!)));
      }
      if (snapshot.offset + entries.length !== log.endOffset) throw damaged("the log");
      return { store: new MetadataLog(directory, log), snapshot, entries };
    } catch (error) {
      await log.close({ checkpoint: false });
      throw error instanceof KafkaError ? damaged("the log") : error;
    }
  }

  append(entry: Entry): void {
    const value = new TextEncoder().encode(JSON.stringify(entry));
    const batch = encodeBatch([{ key: null, value, timestamp: this.directory.host.clock.wallMs() }]);
    stampBatch(batch, this.log.endOffset, entry.term);
    this.log.append(batch);
  }

  /** Saves a snapshot of committed entries, and frees the segments that it makes needless. */
  async compact(snapshot: Snapshot): Promise<void> {
    this.log.roll();
    await writeChecked(this.directory.host.disk, this.log.directory, SNAPSHOT_FILE, snapshot);
    await this.log.removeBefore(snapshot.offset);
  }
}
