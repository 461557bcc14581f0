import { StartupError } from "../../host/mod.ts";
import { stampBatch } from "../../protocol/batch.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { encodeBatch, recordsIn } from "../../protocol/records.ts";
import { readChecked, writeChecked } from "../../storage/checked_file.ts";
import { type DataDirectory, makeDirectoryDurably } from "../../storage/data_directory.ts";
import { Log } from "../../storage/log.ts";
import { Entries } from "./entries.ts";
import type { Ballot, Entry, RaftRecord, Snapshot, Write } from "./messages.ts";

const BALLOT_FILE = "ballot";
const SNAPSHOT_FILE = "snapshot";

export const EMPTY_SNAPSHOT: Snapshot<never> = { offset: 0, term: 0, records: [] };

export interface Stored<R extends RaftRecord> {
  readonly store: RaftStore<R>;
  readonly ballot: Ballot;
  readonly entries: Entries<R>;
  /** At least the entries before this are committed. */
  readonly commitOffset: number;
}

/** The flag is set for as long as the log that the snapshot replaces may still be there. */
type SnapshotFile<R> = Snapshot<R> & { readonly replacesLog?: true };

/** Raft on disk: the ballot, a snapshot, and a log with one entry per batch, whose leader epoch is the entry's term. */
export class RaftStore<R> {
  private constructor(private readonly directory: DataDirectory, readonly log: Log) {}

  /** Replaces whatever is there. This comes before the identity names a cluster, so that later a missing file is damage. */
  static async create<R>(directory: DataDirectory, snapshot: Snapshot<R>): Promise<void> {
    const { host } = directory;
    const path = pathIn(directory);
    await host.disk.remove(path);
    await makeDirectoryDurably(host, path);
    await writeChecked<Ballot>(host.disk, path, BALLOT_FILE, { term: snapshot.term, votedFor: null });
    await writeChecked(host.disk, path, SNAPSHOT_FILE, snapshot);
  }

  /** A node that has forgotten a vote or an entry could undo what the cluster agreed on, so damage stops it. */
  static async open<R extends RaftRecord>(directory: DataDirectory): Promise<Stored<R>> {
    const { disk } = directory.host;
    const path = pathIn(directory);
    const remedy = directory.identity.clusterName
      ? "if the other nodes hold all its partitions, run rivulet cluster reset-identity, and they will fill this one " +
        "again; otherwise restore that directory from a backup"
      : "restore that directory from a backup";
    const damaged = (what: string) => new StartupError(`Cannot start: the ${what} in ${path} is damaged; ${remedy}`);
    const ballot = await readChecked<Ballot>(disk, path, BALLOT_FILE);
    const file = await readChecked<SnapshotFile<R>>(disk, path, SNAPSHOT_FILE);
    if (!ballot || !file) throw damaged(ballot ? SNAPSHOT_FILE : BALLOT_FILE);
    const { replacesLog, ...snapshot } = file;
    const log = await Log.open(directory, path);
    const store = new RaftStore<R>(directory, log);
    try {
      if (replacesLog) await store.#replaceLog(snapshot);
      if (log.condition === "damaged" || log.startOffset > snapshot.offset) throw damaged("log");
      const continues = log.startOffset === snapshot.offset ||
        (log.endOffset >= snapshot.offset && log.epochs.at(snapshot.offset - 1) === snapshot.term);
      // Format 1 has no flag for a process that stopped between saving a leader's snapshot and clearing the log that it replaces.
      if (!continues) await log.restartAt(snapshot.offset);
      const entries: Entry<R>[] = [];
      for await (const batch of log.batches(snapshot.offset, log.endOffset)) {
        for (const { value } of recordsIn(batch)) entries.push(JSON.parse(new TextDecoder().decode(value!)));
      }
      if (snapshot.offset + entries.length !== log.endOffset) throw damaged("log");
      // Nothing checks the epochs that format 1 wrote, and a raised one would have a later start discard good entries.
      if (log.epochs.latest > (entries.at(-1)?.term ?? Infinity)) throw damaged("log");
      // The controller proposes records only once all before them is committed, unless it says otherwise.
      const lastDecision = snapshot.offset +
        entries.findLastIndex(({ records, isEarly }) => records.length > 0 && !isEarly);
      const commitOffset = Math.max(log.highWatermark, lastDecision);
      return { store, ballot, entries: new Entries(snapshot, entries), commitOffset };
    } catch (error) {
      await log.close({ checkpoint: false });
      throw error instanceof KafkaError ? damaged("log") : error;
    }
  }

  /** An entry is durable after `log.sync`, and all else at once. A write that failed may be repeated. */
  async write(write: Write<R>): Promise<void> {
    const { log, directory: { host } } = this;
    switch (write.kind) {
      case "ballot":
        return await writeChecked(host.disk, log.directory, BALLOT_FILE, write.ballot);
      case "truncate":
        return await log.truncateTo(write.offset);
      case "entry": {
        const value = new TextEncoder().encode(JSON.stringify(write.entry));
        const batch = encodeBatch([{ key: null, value, timestamp: host.clock.wallMs() }]);
        stampBatch(batch, log.endOffset, write.entry.term);
        return log.append(batch);
      }
      case "commit":
        log.raiseHighWatermark(write.offset);
        return log.saveWatermark();
      case "snapshot":
        await log.sync();
        await this.#saveSnapshot(write.replacesLog ? { ...write.snapshot, replacesLog: true } : write.snapshot);
        if (write.replacesLog) return await this.#replaceLog(write.snapshot);
        log.raiseHighWatermark(write.snapshot.offset);
        log.roll();
        return await log.removeBefore(write.snapshot.offset);
    }
  }

  async #replaceLog(snapshot: Snapshot<R>): Promise<void> {
    await this.log.restartAt(snapshot.offset);
    await this.#saveSnapshot(snapshot);
  }

  #saveSnapshot(file: SnapshotFile<R>): Promise<void> {
    return writeChecked(this.directory.host.disk, this.log.directory, SNAPSHOT_FILE, file);
  }
}

function pathIn({ path }: DataDirectory): string {
  return `${path}/metadata`;
}
