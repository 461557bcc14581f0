/**
 * The id under which the remote knows a site. People clone boxes that have run alone, and each clone must be a site of its
 * own, while a copy of a site that holds records must stay that site. So the id is drawn at every start until then.
 */
import { type DataDirectory, type Identity, randomId } from "../../storage/data_directory.ts";
import type { LogStore } from "../../storage/log_store.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Image } from "../metadata/image.ts";
import type { Metadata } from "./metadata.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";

/** It is the cluster's id, but outlasts the change of that in a recovery from one survivor. */
export function siteIdOf({ siteId }: Identity, { image, clusterId }: Metadata): string {
  return siteId === clusterId ? clusterId : image.uplink?.siteId ?? clusterId;
}

/** As `siteIdOf`, but also right for a lone node that is given an uplink only later. */
export function eventualSiteIdOf(identity: Identity, metadata: Metadata): string {
  return identity.clusterName === undefined && identity.siteId || siteIdOf(identity, metadata);
}

/**
 * For a directory that has only ever run alone. The id becomes the cluster's, since that is how other uplinks know the
 * records that have been here. Clients see that id, so it changes only for an uplink, or for a new and empty cluster.
 */
export async function prepareSiteId(
  directory: DataDirectory,
  logs: LogStore,
  { uplink, cluster }: BrokerConfig,
  readImage: () => Promise<Image>,
): Promise<void> {
  const { clusterId, siteId: last } = directory.identity;
  const siteId = await isUnused(logs, readImage) ? randomId(directory.host) : last;
  if (siteId === undefined || siteId === clusterId) return;
  const isNew = siteId !== last;
  if (uplink || (cluster && isNew)) await directory.updateIdentity({ siteId, clusterId: siteId });
  else if (isNew) await directory.updateIdentity({ siteId });
}

async function isUnused(logs: LogStore, readImage: () => Promise<Image>): Promise<boolean> {
  const stored = logs.all().filter(({ topicName }) => !isInternalTopic(topicName));
  if (logs.offline.size > 0 || stored.some(({ log }) => log.endOffset > 0)) return false;
  // A log that is missing may have had records, and may come back.
  const present = new Set(stored.map(({ topicId, index }) => `${topicId}/${index}`));
  return (await readImage()).topics.values().every(({ id, name, partitions }) =>
    isInternalTopic(name) || partitions.every((_, index) => present.has(`${id}/${index}`))
  );
}
