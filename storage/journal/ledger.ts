/**
 * What the node's first directory knows of all its journals, so that files which are moved or left out after a crash lose
 * nothing unnoticed. Its identity names each volume whose ring may hold acknowledged records, and `short-logs` names each
 * log that such records did not reach.
 */
import { Serial } from "../../host/async.ts";
import { readChecked, writeChecked } from "../checked_file.ts";
import { type DataDirectory, randomId } from "../data_directory.ts";
import { type PartitionLabel, readLabel } from "../partition_label.ts";
import type { Volume } from "../volume.ts";
import type { JournalOwner } from "./journal_files.ts";

const SHORT_LOGS_FILE = "short-logs";

export class JournalLedger {
  readonly #writes = new Serial();
  /** By a log's name: the last ring that missed it. An entry stays, since the log may turn up at any time. */
  #missedRingIds: Readonly<Record<string, string>>;

  private constructor(private readonly home: DataDirectory, missedRingIds: Record<string, string>) {
    this.#missedRingIds = missedRingIds;
  }

  static async open(home: DataDirectory): Promise<JournalLedger> {
    return new JournalLedger(home, await readChecked(home.host.disk, home.path, SHORT_LOGS_FILE) ?? {});
  }

  /** `unopened` are the volumes whose logs a replay may still write to. */
  ownerOf(volume: Volume, unopened: readonly Volume[]): JournalOwner {
    return {
      expectsRing: () => this.expectsRing(volume.id),
      expectRing: () => this.#setRingId(volume.id, this.#ringIdOf(volume.id) ?? randomId(volume.host)),
      forgetRing: async () => void await this.#setRingId(volume.id, undefined),
      locate: (name) => locate(name, volume, unopened),
      noteMissed: (names) => this.noteMissed(names, volume.id),
    };
  }

  /** Whether that volume's journal has yet to be replayed, or its damage to be reported. */
  expectsRing(volumeId: string): boolean {
    return this.#ringIdOf(volumeId) !== undefined;
  }

  /** Durably notes that these logs may lack what the journal of that volume held. */
  noteMissed(names: readonly string[], volumeId: string): Promise<void> {
    const { host, path } = this.home;
    const ringId = this.#ringIdOf(volumeId) ?? randomId(host);
    return this.#writes.run(async () => {
      const ringIds = { ...this.#missedRingIds, ...Object.fromEntries(names.map((name) => [name, ringId])) };
      await this.home.withReserve(() => writeChecked(host.disk, path, SHORT_LOGS_FILE, ringIds));
      this.#missedRingIds = ringIds;
    });
  }

  isShort(name: string, label: PartitionLabel | undefined): boolean {
    return name in this.#missedRingIds && label?.settledRingId !== this.#missedRingIds[name];
  }

  /** For a log that is new, or whose state the controller knows. */
  settledLabel(name: string, topicId: string, volume: Volume): PartitionLabel {
    return { topicId, volumeId: volume.id, settledRingId: this.#missedRingIds[name] };
  }

  #ringIdOf(volumeId: string): string | undefined {
    return this.home.identity.rings?.[volumeId];
  }

  /** Returns whether it did. A fault is the first directory's, whichever volume asked. */
  #setRingId(volumeId: string, ringId: string | undefined): Promise<boolean> {
    return this.#writes.run(async () => {
      if (this.#ringIdOf(volumeId) === ringId) return true;
      await this.home.updateIdentity({ rings: { ...this.home.identity.rings, [volumeId]: ringId } });
      return true;
    }).catch((error) => {
      this.home.reportFault(error);
      return false;
    });
  }
}

/** The directories of that name which were last opened beside the journal of `source`, the one that is still there first. */
async function locate(name: string, source: Volume, unopened: readonly Volume[]): Promise<string[]> {
  const { disk } = source.host;
  const own = `${source.path}/${name}`;
  const isOwn = disk.exists(own) && ((await readLabel(disk, own))?.volumeId ?? source.id) === source.id;
  const found = isOwn ? [own] : [];
  for (const other of unopened.filter((volume) => volume !== source)) {
    const path = `${other.path}/${name}`;
    const label = await readLabel(disk, path).catch(other.reportFault);
    if (label && label.volumeId === source.id) found.push(path);
  }
  return found;
}

/** For a directory that is another node's, whose logs are only completed before they are set aside. */
export function strangerOwning({ host: { disk }, path }: Volume): JournalOwner {
  return {
    expectsRing: () => false,
    expectRing: () => Promise.resolve(true),
    forgetRing: () => Promise.resolve(),
    locate: (name) => Promise.resolve([`${path}/${name}`].filter((directory) => disk.exists(directory))),
    noteMissed: () => Promise.resolve(),
  };
}
