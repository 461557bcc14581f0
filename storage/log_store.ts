import { forEachConcurrently } from "../host/async.ts";
import { readText, replaceText } from "./checked_file.ts";
import { type DataDirectory, makeDirectoryDurably, randomId } from "./data_directory.ts";
import { Log } from "./log.ts";

/** As in Kafka. It tells a topic's directory from that of an earlier topic with the same name. */
const TOPIC_ID_FILE = "partition.metadata";
const TRASH = "trash";
const SET_ASIDE = "set-aside";

export const CONCURRENT_LOG_OPERATIONS = 16;

export interface StoredLog {
  readonly topicName: string;
  readonly index: number;
  /** Undefined where the file that names it is missing or damaged. */
  readonly topicId: string | undefined;
  readonly log: Log;
}

/** The partition directories of a data directory, each with its open log. */
export class LogStore {
  readonly #logs = new Map<string, StoredLog>();

  private constructor(private readonly directory: DataDirectory) {}

  /** Opens, and so recovers, every log that is there. */
  static async open(directory: DataDirectory): Promise<LogStore> {
    const { disk } = directory.host;
    const store = new LogStore(directory);
    await disk.remove(`${directory.path}/${TRASH}`);
    const names = disk.list(directory.path).flatMap((name) => [...name.matchAll(/^([\w.-]+)-(0|[1-9]\d*)$/g)]);
    try {
      await forEachConcurrently(names, CONCURRENT_LOG_OPERATIONS, async ([name, topicName, index]) => {
        const path = `${directory.path}/${name}`;
        const text = disk.exists(`${path}/${TOPIC_ID_FILE}`) ? await readText(disk, `${path}/${TOPIC_ID_FILE}`) : "";
        const topicId = /^topic_id: ([\w-]{22})$/m.exec(text)?.[1];
        store.#logs.set(name, { topicName, index: Number(index), topicId, log: await Log.open(directory, path) });
      });
    } catch (error) {
      await store.close({ checkpoint: false });
      throw error;
    }
    for (const { log } of store.all()) for (const { end } of log.segments) directory.hasRunFor(end.writtenMs);
    return store;
  }

  all(): StoredLog[] {
    return [...this.#logs.values()];
  }

  /** Returns the log of that name, making it if need be. Returns undefined while another topic's log has the name. */
  async ensure(topicName: string, index: number, topicId: string): Promise<Log | undefined> {
    const name = `${topicName}-${index}`;
    const stored = this.#logs.get(name);
    if (stored?.topicId) return stored.topicId === topicId ? stored.log : undefined;
    const { host, path: parent } = this.directory;
    await makeDirectoryDurably(host, `${parent}/${name}`);
    await replaceText(host.disk, `${parent}/${name}`, TOPIC_ID_FILE, `version: 0\ntopic_id: ${topicId}\n`);
    const log = stored?.log ?? await Log.open(this.directory, `${parent}/${name}`);
    this.#logs.set(name, { topicName, index, topicId, log });
    return log;
  }

  /** Moves the directory away first, so that a power cut cannot leave half of it under its name. */
  async delete(stored: StoredLog): Promise<void> {
    await this.directory.host.disk.remove(await this.#moveInto(TRASH, stored));
  }

  /** Takes the log out of service but keeps its files, and returns where. */
  setAside(stored: StoredLog): Promise<string> {
    return this.#moveInto(SET_ASIDE, stored);
  }

  async close(options: { checkpoint: boolean }): Promise<void> {
    await forEachConcurrently(this.#logs.values(), CONCURRENT_LOG_OPERATIONS, ({ log }) => log.close(options));
  }

  async #moveInto(folder: string, { topicName, index, log }: StoredLog): Promise<string> {
    const { host, path } = this.directory;
    const name = `${topicName}-${index}`;
    const target = `${path}/${folder}/${name.slice(-200)}.${randomId(host)}`;
    await log.close({ checkpoint: false });
    await makeDirectoryDurably(host, `${path}/${folder}`);
    host.disk.rename(log.directory, target);
    this.#logs.delete(name);
    await host.disk.syncDirectory(`${path}/${folder}`);
    await host.disk.syncDirectory(path);
    return target;
  }
}
