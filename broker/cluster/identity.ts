/** What a start, and the offline commands, do to the data directory's membership of a cluster. */
import { StartupError } from "../../host/mod.ts";
import { type DataDirectory, randomId } from "../../storage/data_directory.ts";
import type { LogStore } from "../../storage/log_store.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { Image } from "../metadata/image.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import { prepareSiteId } from "./site_id.ts";
import { foundCluster } from "./formation.ts";
import { RaftStore } from "../raft/store.ts";
import { ADMIN, type MetadataRecord } from "../metadata/records.ts";

/** All that the metadata log holds, whether it was committed or not, and where it ends. */
export async function readWholeLog(directory: DataDirectory): Promise<{ image: Image; offset: number; term: number }> {
  const { store, entries, ballot } = await RaftStore.open<MetadataRecord>(directory);
  await store.log.close({ checkpoint: false });
  const all = [entries.snapshot, ...entries.slice(entries.snapshot.offset)];
  return { image: Image.of(all.flatMap(({ records }) => records)), offset: entries.endOffset, term: ballot.term };
}

/** Squares the directory with `--cluster`. It is left without a cluster id only if the node is to look for one. */
export async function prepareIdentity(
  directory: DataDirectory,
  logs: LogStore,
  config: BrokerConfig,
): Promise<void> {
  const { cluster } = config;
  const { clusterId, clusterName, directoryId, promise } = directory.identity;
  if (clusterId === null) {
    if (cluster) return;
    // The promise is to a cluster that this directory now gives up, so it must not come back under the same id.
    if (promise) await directory.updateIdentity({ directoryId: randomId(directory.host), promise: undefined });
    return await foundCluster(directory, undefined, 0);
  }
  if (clusterName === undefined) {
    await prepareSiteId(directory, logs, config, async () => (await readWholeLog(directory)).image);
  }
  if (cluster ? clusterName !== undefined : clusterName === undefined) return;
  const { image } = await readWholeLog(directory);
  if (!cluster) {
    if (image.nodes.size <= 1 && image.voters.includes(directoryId) && image.awaitedNodes === 0) return;
    throw new StartupError(
      `Cannot run alone: ${directory.path} belongs to cluster ${clusterName}; pass --cluster ${clusterName} and its ` +
        "secret or, if its other nodes are gone for good, run rivulet cluster recover",
    );
  }
  const hasNothingToKeep = image.topics.keys().every(isInternalTopic) && image.acls.length === 0 &&
    image.users.keys().every((name) => name === ADMIN);
  if (hasNothingToKeep) await resetIdentity(directory, logs);
  else await directory.updateIdentity({ clusterName: cluster.name });
}

/** For a node that a controller has taken in under `name`. Until then a new name may be a slip, so the old is kept. */
export async function adoptName(directory: DataDirectory, name: string): Promise<void> {
  const { clusterName } = directory.identity;
  if (name === clusterName) return;
  await directory.updateIdentity({ clusterName: name });
  directory.host.logger.warn(`Cluster ${clusterName} is now named ${name}; every node needs --cluster ${name}`);
}

/** What erasing a stopped node's directory would cost. */
export interface ResetPlan {
  /** The names of the partition directories. */
  readonly partitions: readonly string[];
  readonly hasSetAside: boolean;
  /** Those that the metadata log names, whether or not this node holds them. Undefined if it cannot be read. */
  readonly topics: readonly string[] | undefined;
  /** Whether that may be more than a start makes by itself. */
  readonly losesData: boolean;
}

/** Opens no partition's log, and so works however damaged the directory is. */
export async function planReset(directory: DataDirectory): Promise<ResetPlan> {
  const contents = directory.contents();
  const partitions = contents.filter((name) => /-\d+$/.test(name));
  const hasSetAside = contents.includes("set-aside");
  const topics = contents.includes("metadata")
    ? await readWholeLog(directory).then(({ image }) => [...image.topics.keys()], () => undefined)
    : [];
  return { partitions, hasSetAside, topics, losesData: partitions.length > 0 || hasSetAside || topics?.length !== 0 };
}

/**
 * Makes the directory a stranger to every cluster, and deletes its partitions, which mean nothing without one. It has a
 * new id at once, as a node that is starting needs. For a disk image, erase the directory instead.
 */
export async function resetIdentity(directory: DataDirectory, logs: LogStore): Promise<void> {
  await directory.updateIdentity({
    directoryId: randomId(directory.host),
    clusterId: null,
    clusterName: undefined,
    siteId: undefined,
    promise: undefined,
  });
  for (const stored of logs.all()) await logs.delete(stored);
}
