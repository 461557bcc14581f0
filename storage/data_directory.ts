import { Serial } from "../host/async.ts";
import { type Disk, errnoOf, type Host, messageOf, StartupError } from "../host/mod.ts";
import { formatUuid } from "../protocol/schema.ts";
import { hasDuplicated, readChecked, readDuplicated, writeDuplicated } from "./checked_file.ts";
import { RunningTime } from "./running_time.ts";
import { type StorageMemory, unbudgetedMemory } from "./storage_memory.ts";
import { Volume } from "./volume.ts";

/** Format 2 only adds files and fields to format 1, so a directory moves to it by saying so. */
export const FORMAT_VERSION = 2;
const OLDEST_FORMAT_VERSION = 1;

export const IDENTITY_FILE = "identity";
/** A new password for the super user, which the next start hands to the cluster. */
export const ADMIN_RESET_FILE = "admin-reset";
export const LOCK_FILE = "lock";
/** What a further directory of `log.dirs` has in place of an identity. */
export const LABEL_FILE = "volume";
/** Exists while the directory is being erased, so that no broker runs on the half that a crash leaves. */
const ERASING_FILE = "rivulet-reset-unfinished";
/** Exists until a backup has been restored to the directory in full. */
export const RESTORING_FILE = "rivulet-restore-unfinished";
/** What a broker would take for its own, and overwrite, move or delete. */
const OWN_NAMES =
  /-\d+$|^(metadata|trash|moving|set-aside|peers|running-time|log-ends|short-logs|stale-copies|reserve|journal|journal-head|watermarks|losses|keys-unaudited|sync-probe|admin-reset|request\.spool)$/;
const DRAFTS_AND_COPIES =
  /^(identity|identity\.copy|peers|running-time|log-ends|short-logs|stale-copies|keys-unaudited|admin-reset)\.tmp$|^identity\.copy$/;
const LOST_IDENTITY = `its ${IDENTITY_FILE} file is damaged or missing; restore that from a backup, ` +
  "or give up its data with rivulet cluster reset-identity";
const HALF_ERASED = "its reset was cut short; run rivulet cluster reset-identity again";
const HALF_RESTORED = "a restore to it did not finish; run rivulet restore again, or empty the directory";

/** Counts that are also noted outside the directory, by `run_notes.ts`. */
export interface Runs {
  readonly steps: number;
  readonly restores: number;
}

export interface Identity {
  readonly formatVersion: number;
  readonly directoryId: string;
  /** Null until the node has founded or joined a cluster. */
  readonly clusterId: string | null;
  /** Absent while the node has only ever run alone. */
  readonly clusterName?: string;
  /** Drawn at each start of a lone node that holds no record, so that its clones differ. An uplink goes by it. */
  readonly siteId?: string;
  /** Before there is a cluster: the one node, and its attempt, with which this one may found it. */
  readonly promise?: { readonly to: string; readonly attempt: string };
  /** The directory's latest starts, by which the cluster tells that it has been restored from an earlier copy. */
  readonly starts?: { readonly epoch: number; readonly incarnations: readonly string[]; readonly restores?: number };
  readonly runs?: Runs;
  /** If it was filled from a backup: of which site, and the highest offset at which a partition then went on. */
  readonly restoredFrom?: { readonly siteId: string; readonly gapEndOffset: number };
  /** By path: the id of each further directory of `log.dirs`. */
  readonly volumes?: Readonly<Record<string, string>>;
  /** By the id of a directory: a random one for its journal's ring, while that may hold acknowledged records. */
  readonly rings?: Readonly<Record<string, string | undefined>>;
}

/** Kafka's tools take an id that starts with a dash for an option. */
export function randomId({ random }: Pick<Host, "random">): string {
  const id = formatUuid(random.bytes(16));
  return id.startsWith("-") ? randomId({ random }) : id;
}

/** The directory that holds a node's identity and metadata, and by default its partitions too. */
export class DataDirectory extends Volume {
  /** Not the directory id, which a node may draw anew and keep its logs. */
  readonly id = "first";
  readonly #writes = new Serial();

  private constructor(
    host: Host,
    path: string,
    public identity: Identity,
    time: RunningTime,
    memory: StorageMemory,
    lock: Disposable,
  ) {
    super(host, path, time, memory, lock);
  }

  /**
   * Only to serve or to be restored to is a directory made, and only to serve is it given an identity. Only if its contents
   * are to go may it have lost the one that it had.
   */
  static async open(
    host: Host,
    path: string,
    purpose: "serve" | "recover" | "erase" | "restore" = "serve",
    memory = unbudgetedMemory(),
  ): Promise<DataDirectory> {
    const { disk } = host;
    const refuse = (cause: string) => refusal(path, cause);
    const has = (name: string) => disk.exists(`${path}/${name}`);
    const keepsContents = purpose === "serve" || purpose === "recover";
    using cleanup = new DisposableStack();
    try {
      if (purpose === "serve" || purpose === "restore") await makeDirectoryDurably(host, path);
      else if (!has(LOCK_FILE) && !has(ERASING_FILE) && !await readChecked(disk, path, IDENTITY_FILE)) {
        const cause = disk.exists(path) ? "it is not Rivulet's" : "it does not exist";
        throw refuse(`${cause}; pass the node's --data-dir or its server.properties`);
      }
      // Before the lock file is made or a copy restored, so that another release's directory stays untouched.
      const hadIdentity = await refuseForeign(disk, path);
      const lock = cleanup.use(disk.lock(`${path}/${LOCK_FILE}`));
      if (!lock) throw refuse("another Rivulet is using it; stop that one or pass a different --data-dir");
      if (purpose !== "erase" && has(ERASING_FILE)) throw refuse(HALF_ERASED);
      if (keepsContents && has(RESTORING_FILE)) throw refuse(HALF_RESTORED);

      let identity = await readDuplicated<Identity>(disk, path, IDENTITY_FILE);
      if (!identity) {
        if (keepsContents && (hadIdentity || hasDuplicated(disk, path, IDENTITY_FILE))) {
          throw refuse(LOST_IDENTITY);
        }
        identity = { formatVersion: FORMAT_VERSION, directoryId: randomId(host), clusterId: null };
        if (purpose === "serve") await writeDuplicated(disk, path, IDENTITY_FILE, identity);
      }
      checkFormat(identity, path);
      // After kill -9, a rename that the last process made may not be durable yet.
      await disk.syncDirectory(path);
      const directory = new DataDirectory(host, path, identity, await RunningTime.open(host, path), memory, lock);
      if (purpose !== "erase" && identity.formatVersion < FORMAT_VERSION) await directory.#upgrade();
      cleanup.move();
      return directory;
    } catch (error) {
      throw explained(error, path);
    }
  }

  updateIdentity(changes: Partial<Identity>): Promise<void> {
    return this.#writes.run(async () => {
      const identity = { ...this.identity, ...changes };
      await writeDuplicated(this.host.disk, this.path, IDENTITY_FILE, identity);
      this.identity = identity;
    });
  }

  /** The names of all that `erase` would delete. */
  contents(): string[] {
    return this.host.disk.list(this.path).filter((name) =>
      name === IDENTITY_FILE || DRAFTS_AND_COPIES.test(name) || OWN_NAMES.test(name)
    );
  }

  /** Leaves only the lock, so that the next start draws a new identity, as does that of every copy. */
  async erase(): Promise<void> {
    const { host: { disk }, path } = this;
    disk.create(`${path}/${ERASING_FILE}`)[Symbol.dispose]();
    await disk.syncDirectory(path);
    await this.removeContents();
    for (const marker of [RESTORING_FILE, ERASING_FILE]) await disk.remove(`${path}/${marker}`);
    await disk.syncDirectory(path);
  }

  /** Only under a file that keeps brokers away, since a crash leaves a part. */
  async removeContents(): Promise<void> {
    for (const name of this.contents()) await this.host.disk.remove(`${this.path}/${name}`);
    await this.host.disk.syncDirectory(this.path);
  }

  /** This comes before any other write, so that an older release either refuses the directory or finds it as it was. */
  async #upgrade(): Promise<void> {
    this.releaseReserve(); // The disk may be full.
    await this.updateIdentity({ formatVersion: FORMAT_VERSION });
    this.host.logger.info(`${this.path} now has format ${FORMAT_VERSION}, which older releases do not open`);
  }
}

/** Refuses what `open` would, but changes nothing and needs no lock. Undefined for a directory that is new. */
export async function checkDataDirectory(disk: Disk, path: string): Promise<Identity | undefined> {
  try {
    if (!disk.exists(path) || !await refuseForeign(disk, path)) return;
    if (disk.exists(`${path}/${ERASING_FILE}`)) throw refusal(path, HALF_ERASED);
    if (disk.exists(`${path}/${RESTORING_FILE}`)) throw refusal(path, HALF_RESTORED);
    const identity = await readChecked<Identity>(disk, path, IDENTITY_FILE) ??
      await readChecked<Identity>(disk, path, `${IDENTITY_FILE}.copy`);
    if (!identity) throw refusal(path, LOST_IDENTITY);
    return identity;
  } catch (error) {
    throw explained(error, path);
  }
}

/** Refuses another program's directory, or another release's. Returns whether it has had an identity. */
async function refuseForeign(disk: Disk, path: string): Promise<boolean> {
  const has = (name: string) => disk.exists(`${path}/${name}`);
  const hadIdentity = hasDuplicated(disk, path, IDENTITY_FILE) || has(ERASING_FILE) || has(RESTORING_FILE) ||
    (has(LOCK_FILE) && has("metadata"));
  if (!hadIdentity) refuseStrangers(disk, path);
  checkFormat(await readChecked<Identity>(disk, path, IDENTITY_FILE) ?? { formatVersion: FORMAT_VERSION }, path);
  return hadIdentity;
}

function explained(error: unknown, path: string): StartupError {
  return error instanceof StartupError
    ? error
    : refusal(path, `${messageOf(error)}; mend that or pass a different --data-dir`);
}

export function checkFormat({ formatVersion }: { formatVersion: number }, path: string): void {
  if (formatVersion >= OLDEST_FORMAT_VERSION && formatVersion <= FORMAT_VERSION) return;
  throw refusal(path, `it has format ${formatVersion}, not ${FORMAT_VERSION}; run the release that wrote it`);
}

/** For a directory that is to be used for the first time. */
export function refuseStrangers(disk: Disk, path: string): void {
  const names = disk.list(path);
  if (names.includes("meta.properties")) {
    throw refusal(path, "it holds Apache Kafka's data, which is left untouched; pass an empty one with --data-dir");
  }
  if (names.includes(LABEL_FILE) && names.includes(LOCK_FILE)) {
    throw refusal(
      path,
      "it was one of the further log.dirs; keep the first of them first, or name that in metadata.log.dir",
    );
  }
  const stranger = names.find((name) => OWN_NAMES.test(name));
  if (stranger) {
    throw refusal(path, `it holds ${stranger}, which Rivulet did not make; pass an empty one with --data-dir`);
  }
}

function refusal(path: string, cause: string): StartupError {
  return new StartupError(`Cannot use the data directory ${path}: ${cause}`);
}

/**
 * Makes a directory and any missing parents, each of which a power cut could otherwise take away with all below it.
 * Naming a `durableParent` spares listing it, which is slow if it holds thousands of partitions.
 */
export async function makeDirectoryDurably(
  { disk }: Pick<Host, "disk">,
  path: string,
  durableParent?: string,
): Promise<void> {
  const parent = path.includes("/") ? path.slice(0, path.lastIndexOf("/")) || "/" : ".";
  if (!disk.exists(path)) {
    if (parent !== durableParent) await makeDirectoryDurably({ disk }, parent);
    disk.makeDirectory(path);
    await disk.syncDirectory(parent);
  } else if (disk.list(path).length === 0) {
    // The last process may have been killed between making it and syncing, unless the parent is closed to us.
    await disk.syncDirectory(parent).catch((error) => {
      if (!["EACCES", "EROFS", "EINVAL"].includes(errnoOf(error.cause) ?? "")) throw error;
    });
  }
}
