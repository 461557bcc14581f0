/** Writes what the journal holds into the segments, before any log is opened. It can be cut short and repeated at will. */
import { forEachConcurrently } from "../../host/async.ts";
import { BLOCK_BYTES, type Disk, type DiskFile } from "../../host/mod.ts";
import { readBatchHeader } from "../../protocol/batch.ts";
import { EpochMarkers } from "../epoch_markers.ts";
import { fileName, offsetsIn } from "../file_names.ts";
import { GatheredFile, WriteBuffers } from "../gathered_file.ts";
import type { Volume } from "../volume.ts";
import { entriesOf, type Entry, roundAt, type RoundHeader, type StoredRound } from "./round.ts";

const SCAN_BYTES = 1024 * 1024;
/** Stands for what a damaged round held. Recovery would take zeros for a torn write, and cut the good batches behind them. */
const LOST_BYTE = 0xa5;
const CONCURRENT_SYNCS = 16;
const NAMES_PER_LINE = 5;

export interface LogLocator {
  /** The directories that may be the log which the journal knows by that name, the likeliest first. */
  locate(name: string): Promise<string[]>;
  /** Durably notes logs that may lack what the journal held. */
  noteMissed(names: readonly string[]): Promise<void>;
}

/** Replays from the round `first` on. Returns false if a round is missing that must have been acknowledged. */
export async function replay(
  volume: Volume,
  journalPath: string,
  first: RoundHeader,
  locator: LogLocator,
): Promise<boolean> {
  using journal = volume.host.disk.open(journalPath);
  using logs = new ReplayedLogs(volume, locator);
  const rounds = await findRounds(journal, first);
  const buffer = new Uint8Array(rounds.reduce((longest, { length }) => Math.max(longest, length), 0));
  let isWhole = true;
  for (const [i, { sequence, position, length }] of rounds.entries()) {
    const round = buffer.subarray(0, length);
    await journal.read(round, position);
    const entries = entriesOf(round);
    // A round begins only once the one before it is durable, so only the last can be torn.
    if (sequence !== first.sequence + i || (!entries && i < rounds.length - 1)) isWhole = false;
    for (const entry of entries ?? []) {
      if (!logs.has(entry.logName)) await logs.open(entry.logName);
      logs.write(entry, { isAfterDamage: !isWhole });
    }
  }
  await logs.sync();
  if (rounds.length > 0) volume.host.logger.info(`Replayed ${journalPath}, which was not closed in order`);
  await logs.reportMissed(journalPath);
  return isWhole;
}

/** Looks at every block, so that no damage can hide the rounds behind it. Returns them in order. */
async function findRounds(journal: DiskFile, first: RoundHeader): Promise<StoredRound[]> {
  const rounds: StoredRound[] = [];
  const chunk = new Uint8Array(Math.min(SCAN_BYTES, journal.size));
  for (let position = 0; position < journal.size; position += SCAN_BYTES) {
    const length = await journal.read(chunk, position);
    for (let at = 0; at + BLOCK_BYTES <= length; at += BLOCK_BYTES) {
      const round = roundAt(chunk.subarray(at), position + at, first.runId);
      if (round && round.sequence >= first.sequence) rounds.push(round);
    }
  }
  return rounds.sort((a, b) => a.sequence - b.sequence);
}

interface ReplayedLog {
  readonly directory: string;
  readonly recoveryPoint: number;
  readonly markers: EpochMarkers;
  /** By base offset. One that is missing was removed, or nothing in it was acknowledged. */
  readonly segments: Map<number, GatheredFile | undefined>;
}

class ReplayedLogs implements Disposable {
  readonly #disk: Disk;
  readonly #buffers: WriteBuffers;
  readonly #logs = new Map<string, ReplayedLog | undefined>();
  readonly #missedNames: string[] = [];

  constructor(private readonly volume: Volume, private readonly locator: LogLocator) {
    this.#disk = volume.host.disk;
    this.#buffers = new WriteBuffers(volume, () => Infinity);
  }

  has(name: string): boolean {
    return this.#logs.has(name);
  }

  async open(name: string): Promise<void> {
    const directories = await this.locator.locate(name);
    // Of two copies, the node may go on with the one that is not written to here.
    if (directories.length !== 1) this.#missedNames.push(name);
    this.#logs.set(name, directories.length > 0 ? this.#logIn(directories[0]) : undefined);
  }

  write({ logName, baseOffset, position, batch }: Entry, { isAfterDamage }: { isAfterDamage: boolean }): void {
    const log = this.#logs.get(logName);
    if (!log) return;
    const { baseOffset: startOffset, nextOffset, leaderEpoch: epoch } = readBatchHeader(batch);
    if (nextOffset <= log.recoveryPoint) return;
    const file = log.segments.getOrInsertComputed(baseOffset, () => {
      const path = `${log.directory}/${fileName(baseOffset, "log")}`;
      return this.#disk.exists(path) ? new GatheredFile(this.#disk.open(path)) : undefined;
    });
    // A large batch before this one went round the journal and never reached the disk, so neither was acknowledged.
    if (!file || (position > file.size && !isAfterDamage)) return;
    if (position > file.size) file.write(new Uint8Array(position - file.size).fill(LOST_BYTE), file.size);
    if (log.markers.at(startOffset)?.epoch !== epoch) log.markers.add({ epoch, startOffset });
    file.gather(batch, position, this.#buffers);
  }

  sync(): Promise<void> {
    return forEachConcurrently(
      this.#found(),
      CONCURRENT_SYNCS,
      async ({ directory, recoveryPoint, markers, segments }) => {
        // After kill -9, even a marker that was there may not be durable yet.
        if ((markers.latest?.startOffset ?? -1) >= recoveryPoint) await this.#disk.syncDirectory(directory);
        for (const file of segments.values()) await file?.sync();
      },
    );
  }

  /** A deletion releases the journal first, so these have been moved, or are on a disk that is offline. */
  async reportMissed(journalPath: string): Promise<void> {
    const names = this.#missedNames;
    if (names.length === 0) return;
    await this.locator.noteMissed(names);
    const more = names.length > NAMES_PER_LINE ? ` and ${names.length - NAMES_PER_LINE} more` : "";
    const list = names.slice(0, NAMES_PER_LINE).join(", ") + more;
    this.volume.host.logger.warn(
      `${journalPath} held records of partitions that are in none of log.dirs, or in several: ${list}; ` +
        "they may lack their last records",
    );
  }

  [Symbol.dispose](): void {
    this.#buffers[Symbol.dispose]();
    for (const { segments } of this.#found()) segments.forEach((file) => file?.[Symbol.dispose]());
  }

  #found(): ReplayedLog[] {
    return [...this.#logs.values()].filter((log) => log !== undefined);
  }

  #logIn(directory: string): ReplayedLog {
    const names = this.#disk.list(directory);
    const recoveryPoint = offsetsIn(names, "checkpoint").at(-1) ?? 0;
    return { directory, recoveryPoint, markers: new EpochMarkers(this.#disk, directory, names), segments: new Map() };
  }
}
