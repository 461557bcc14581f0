/** What metadata takes in a node's memory. The figures come from heap snapshots of partitions that had been written to. */
import type { Acl } from "../../protocol/acl.ts";
import type { Overrides, PartitionState, QuotaState, TopicState, UserState } from "./records.ts";

/** On every node, whether or not it has a replica. */
const TOPIC_BYTES = 512;
const PARTITION_BYTES = 320;
/** An open replica with its log, apart from its producers and cached ranges, which count elsewhere. */
const REPLICA_BYTES = 6656;
/** What is added for each other replica, to feed it or to follow it. */
const REPLICATION_BYTES = 1280;
/** Names up to this long are covered by the figures above. A replica holds its topic's in a few paths. */
const USUAL_NAME_LENGTH = 32;
const NAME_COPIES = 5;

/** An object with its entry in a map, or a topic's own copy of the settings. */
const ENTRY_BYTES = 256;

export function topicBytes({ partitions }: TopicState): number {
  return TOPIC_BYTES + partitions.length * PARTITION_BYTES;
}

export function replicaBytes(topicName: string, { replicas }: Pick<PartitionState, "replicas">): number {
  return REPLICA_BYTES + (replicas.length - 1) * REPLICATION_BYTES +
    NAME_COPIES * Math.max(0, topicName.length - USUAL_NAME_LENGTH);
}

/** JSON's keys and quotes stand in well for the headers of strings and objects, if each character counts twice. */
export function settingBytes(setting: UserState | QuotaState | Acl | Overrides | undefined): number {
  const isEmpty = !setting || Object.keys(setting).length === 0;
  return isEmpty ? 0 : ENTRY_BYTES + 2 * JSON.stringify(setting).length;
}

/** The second entry is the group's effective configs, which are kept once they have been asked for. */
export function groupConfigBytes(groupId: string, overrides: Overrides | undefined): number {
  const bytes = settingBytes(overrides);
  return bytes && bytes + ENTRY_BYTES + 2 * groupId.length;
}
