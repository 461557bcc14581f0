import { Serial } from "../host/async.ts";
import { type Host, messageOf, StartupError } from "../host/mod.ts";
import { formatUuid } from "../protocol/schema.ts";
import { readChecked, writeChecked } from "./checked_file.ts";
import { isPassing, type StorageContext } from "./context.ts";

export const FORMAT_VERSION = 1;

const IDENTITY_FILE = "identity";
const RUNNING_TIME_FILE = "running-time";
const LOCK_FILE = "lock";
/** Exists while the directory is being erased, so that no broker runs on the half that a crash leaves. */
const ERASING_FILE = "rivulet-reset-unfinished";
/** What a broker would take for its own, and overwrite, move or delete. */
const OWN_NAMES = /-\d+$|^(metadata|trash|set-aside|peers|running-time)$/;
const DRAFTS = /^(identity|peers|running-time)\.tmp$/;
const LOST_IDENTITY = `its ${IDENTITY_FILE} file is damaged or missing; restore that from a backup, ` +
  "or give up its data with rivulet cluster reset-identity";
const HALF_ERASED = "its reset was cut short; run rivulet cluster reset-identity again";
const WARNING_INTERVAL_MS = 60_000;

export interface Identity {
  readonly formatVersion: number;
  readonly directoryId: string;
  /** Null until the node has founded or joined a cluster. */
  readonly clusterId: string | null;
  /** Absent while the node has only ever run alone. */
  readonly clusterName?: string;
  /** Before there is a cluster: the one node, and its attempt, with which this one may found it. */
  readonly promise?: { readonly to: string; readonly attempt: string };
}

/** Kafka's tools take an id that starts with a dash for an option. */
export function randomId({ random }: Pick<Host, "random">): string {
  const id = formatUuid(random.bytes(16));
  return id.startsWith("-") ? randomId({ random }) : id;
}

/** The locked directory that holds all of a node's state. */
export class DataDirectory implements StorageContext, Disposable {
  readonly #failure = Promise.withResolvers<Error>();
  readonly #writes = new Serial();
  #monotonicAtZeroMs: number;
  #lastWarningMs = -Infinity;

  private constructor(
    readonly host: Host,
    readonly path: string,
    public identity: Identity,
    runningMs: number,
    private readonly lock: Disposable,
  ) {
    this.#monotonicAtZeroMs = host.clock.monotonicMs() - runningMs;
  }

  /** Only to serve is a directory made, or given an identity. Only to be erased may it have lost the one that it had. */
  static async open(
    host: Host,
    path: string,
    purpose: "serve" | "recover" | "erase" = "serve",
  ): Promise<DataDirectory> {
    const { disk } = host;
    const refuse = (cause: string) => new StartupError(`Cannot use the data directory ${path}: ${cause}`);
    const has = (name: string) => disk.exists(`${path}/${name}`);
    using cleanup = new DisposableStack();
    try {
      if (purpose === "serve") await makeDirectoryDurably(host, path);
      else if (!has(LOCK_FILE) && !has(ERASING_FILE) && !await readChecked(disk, path, IDENTITY_FILE)) {
        const cause = disk.exists(path) ? "it is not Rivulet's" : "it does not exist";
        throw refuse(`${cause}; pass the node's --data-dir or its server.properties`);
      }
      if (has("meta.properties")) {
        throw refuse("it holds Apache Kafka's data, which is left untouched; pass an empty one with --data-dir");
      }
      const hadIdentity = has(IDENTITY_FILE) || has(ERASING_FILE) || (has(LOCK_FILE) && has("metadata"));
      if (!hadIdentity) {
        const stranger = disk.list(path).find((name) => OWN_NAMES.test(name));
        if (stranger) {
          throw refuse(`it holds ${stranger}, which Rivulet did not make; pass an empty one with --data-dir`);
        }
      }
      const lock = cleanup.use(disk.lock(`${path}/${LOCK_FILE}`));
      if (!lock) throw refuse("another Rivulet is using it; stop that one or pass a different --data-dir");
      if (purpose !== "erase" && has(ERASING_FILE)) throw refuse(HALF_ERASED);

      let identity = await readChecked<Identity>(disk, path, IDENTITY_FILE);
      if (!identity) {
        if (purpose !== "erase" && (hadIdentity || has(IDENTITY_FILE))) throw refuse(LOST_IDENTITY);
        identity = { formatVersion: FORMAT_VERSION, directoryId: randomId(host), clusterId: null };
        if (purpose === "serve") await writeChecked(disk, path, IDENTITY_FILE, identity);
      }
      if (identity.formatVersion !== FORMAT_VERSION) {
        throw refuse(`it has format ${identity.formatVersion}, not ${FORMAT_VERSION}; run the release that wrote it`);
      }
      // After kill -9, a rename that the last process made may not be durable yet.
      await disk.syncDirectory(path);
      const runningMs = await readChecked<number>(disk, path, RUNNING_TIME_FILE) ?? 0;
      return new DataDirectory(host, path, identity, runningMs, cleanup.move());
    } catch (error) {
      throw error instanceof StartupError
        ? error
        : refuse(`${messageOf(error)}; mend that or pass a different --data-dir`);
    }
  }

  /** Resolves with the reason if the directory goes offline. It comes back only through the next start's recovery. */
  get failure(): Promise<Error> {
    return this.#failure.promise;
  }

  runningMs(): number {
    return this.host.clock.monotonicMs() - this.#monotonicAtZeroMs;
  }

  /** Takes evidence from the logs, without which a box that never runs for a whole hour would never age. */
  hasRunFor(runningMs: number): void {
    this.#monotonicAtZeroMs -= Math.max(0, runningMs - this.runningMs());
  }

  /** Time that ran since the last save is lost in a crash, which only makes records live longer. */
  saveRunningTime(): Promise<void> {
    return this.#save(RUNNING_TIME_FILE, Math.ceil(this.runningMs())).catch(this.reportFault);
  }

  async updateIdentity(changes: Partial<Identity>): Promise<void> {
    const identity = { ...this.identity, ...changes };
    await this.#save(IDENTITY_FILE, identity);
    this.identity = identity;
  }

  /** The names of all that `erase` would delete. */
  contents(): string[] {
    return this.host.disk.list(this.path).filter((name) =>
      name === IDENTITY_FILE || DRAFTS.test(name) || OWN_NAMES.test(name)
    );
  }

  /** Leaves only the lock, so that the next start draws a new identity, as does that of every copy. */
  async erase(): Promise<void> {
    const { host: { disk }, path } = this;
    disk.create(`${path}/${ERASING_FILE}`)[Symbol.dispose]();
    await disk.syncDirectory(path);
    for (const name of this.contents()) await disk.remove(`${path}/${name}`);
    await disk.syncDirectory(path);
    await disk.remove(`${path}/${ERASING_FILE}`);
    await disk.syncDirectory(path);
  }

  readonly reportFault = (error: unknown): void => {
    const nowMs = this.host.clock.monotonicMs();
    if (!isPassing(error)) {
      const remedy = "nothing acknowledged is lost unless the disk is; check it and start again";
      this.#failure.resolve(
        new StartupError(`The data directory ${this.path} failed: ${messageOf(error)}; ${remedy}`, { cause: error }),
      );
    } else if (nowMs - this.#lastWarningMs >= WARNING_INTERVAL_MS) {
      this.#lastWarningMs = nowMs;
      this.host.logger.error(`Cannot write to ${this.path} for now: ${messageOf(error)}`);
    }
  };

  [Symbol.dispose](): void {
    this.lock[Symbol.dispose]();
  }

  #save<T>(name: string, value: T): Promise<void> {
    return this.#writes.run(() => writeChecked(this.host.disk, this.path, name, value));
  }
}

/** Makes a directory and any missing parents, each of which a power cut could otherwise take away with all below it. */
export async function makeDirectoryDurably({ disk }: Pick<Host, "disk">, path: string): Promise<void> {
  if (disk.exists(path)) return;
  const parent = path.includes("/") ? path.slice(0, path.lastIndexOf("/")) || "/" : ".";
  await makeDirectoryDurably({ disk }, parent);
  disk.makeDirectory(path);
  await disk.syncDirectory(parent);
}
