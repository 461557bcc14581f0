/**
 * Cluster metadata changes only by these records. They are stored as JSON, so a field may be added but never renamed, and
 * one that is added must be optional, since older entries and older controllers lack it.
 */
import { type Acl, OPERATIONS, PATTERN_TYPES, PERMISSIONS, RESOURCE_TYPES } from "../../protocol/acl.ts";
import type { ScramMechanism } from "../../protocol/scram.ts";
import { lossShape } from "../base/problem_shapes.ts";
import * as is from "../base/shape.ts";

export const NO_LEADER = -1;

/** Settings by name, as the text that an admin client sent. */
export const Overrides = is.record(is.string);
export type Overrides = is.Infer<typeof Overrides>;

export const Endpoint = is.object({
  listener: is.string,
  /** Null where the node listens on all its addresses, and so has whichever one it can be reached at. */
  host: is.nullable(is.string),
  port: is.integer,
});
export type Endpoint = is.Infer<typeof Endpoint>;

export const Endpoints = is.where(is.array(Endpoint), ({ length }) => length > 0);

export const UplinkScope = is.object({
  patterns: is.array(is.string),
  deadLetterTopic: is.string,
});
export type UplinkScope = is.Infer<typeof UplinkScope>;

export const NodeState = is.object({
  id: is.integer,
  /** The node's identity. An id may pass to another directory, but nothing that was entrusted to the old one does. */
  directoryId: is.string,
  /** Random for each process. */
  incarnation: is.string,
  /** From one counter for the whole cluster, which every start of a node raises. */
  epoch: is.integer,
  /** The epochs of the nodes that were away when this one first joined: it may have come to replace them. */
  standsInFor: is.array(is.integer),
  /** The newest peer protocol that its release speaks. Records of a newer one may be written only once all nodes do. */
  protocolVersion: is.integer,
  /** A witness holds the metadata, and may vote, but holds no partitions. */
  isWitness: is.boolean,
  endpoints: Endpoints,
  /** Set if it was started with an uplink. */
  uplink: is.optional(UplinkScope),
  /** Set if it was started with a downlink. */
  downlinkPatterns: is.optional(is.array(is.string)),
  /** The part of its `memory.max.bytes` that is for replicas. Release 0.1.0 has no such limit. */
  replicaMemoryBytes: is.optional(is.natural),
  /** Only an active node is given leadership or a place in an ISR. A fenced one is hidden from clients. */
  status: is.oneOf("active", "stopping", "fenced"),
  /** Set while its replicas and its vote move elsewhere, after which the node is removed. */
  leaving: is.optional(is.oneOf("decommissioned", "replaced")),
});
export type NodeState = is.Infer<typeof NodeState>;

/** Of records, over the life of the site. */
export const UplinkCounts = is.object({
  forwarded: is.integer,
  deadLetters: is.integer,
  /** Offsets that were removed before they were forwarded. */
  skipped: is.integer,
});
export type UplinkCounts = is.Infer<typeof UplinkCounts>;

/** Says which records a forwarded offset stands for. */
export const UplinkBookmark = is.object({
  /** Of the record before the offset, or of the one at it. */
  leaderEpoch: is.optional(is.integer),
  spanId: is.optional(is.string),
  /** Set if records have been removed unsent since the span's last. */
  followsRemoval: is.optional(is.boolean),
  /** Until there is a span: the first leader epoch that release 0.1.0 cannot have forwarded, if that is known. */
  upgradeEpoch: is.optional(is.integer),
  /** While the log lacks the last records that the remote was sent: their end, once that has been reported. */
  divergedOffset: is.optional(is.integer),
  /** The partition's, if nothing was left to forward when its log was last compared with the remote's progress. */
  caughtUpEpoch: is.optional(is.integer),
});
export type UplinkBookmark = is.Infer<typeof UplinkBookmark>;

/** These are offsets in the dead-letter topic. */
export const DeadLetterState = is.object({
  topicId: is.string,
  /** The uplink has got past the records of all letters below this. */
  settledOffset: is.integer,
  /** The letters below this have been reported as a loss. */
  reportedOffset: is.integer,
  /** The letters below this are being resent. */
  resendOffset: is.optional(is.integer),
});
export type DeadLetterState = is.Infer<typeof DeadLetterState>;

export const LossesState = is.object({
  /** Those that nobody has acknowledged. */
  open: is.array(lossShape),
  /** By node id: the ids of its last few batches. */
  receipts: is.record(is.optional(is.array(is.string))),
});
export type LossesState = is.Infer<typeof LossesState>;

/** What the uplink's sender last told the other nodes. The remote may have more. */
export const UplinkState = is.object({
  /** The cluster's id when it first had an uplink. Unlike that id, it outlasts a recovery from one survivor. */
  siteId: is.string,
  /** By topic id and partition: the next offset to forward. */
  offsets: is.record(is.optional(is.array(is.integer))),
  counts: UplinkCounts,
  lastSuccessMs: is.nullable(is.number),
  /** The rest is missing where release 0.1.0 was the sender. The term rises with each sender. */
  sender: is.optional(is.object({ id: is.string, term: is.integer })),
  /** In the places of `offsets`. */
  bookmarks: is.optional(is.record(is.optional(is.array(UplinkBookmark)))),
  /** By partition: the offset below which records that were removed unsent have been reported as a loss. */
  reportedOffsets: is.optional(is.record(is.integer)),
  deadLetters: is.optional(DeadLetterState),
});
export type UplinkState = is.Infer<typeof UplinkState>;

/** How far a log reaches. */
export const LogEnd = is.object({
  epoch: is.integer,
  offset: is.integer,
  /** Whether a torn tail was cut there, which is also how damage to the last few records looks. */
  isCut: is.boolean,
});
export type LogEnd = is.Infer<typeof LogEnd>;

/** Describes the committed batches that one deletion took. `uplink/deleted_runs.ts` says why. */
export const DeletedRun = is.object({
  offset: is.natural,
  endOffset: is.natural,
  /** From here to the end there were only markers and aborted records. */
  recordsEndOffset: is.natural,
  batchCount: is.natural,
  /** Of their fingerprints. */
  digest: is.natural,
});
export type DeletedRun = is.Infer<typeof DeletedRun>;

export const PartitionState = is.object({
  /** The first is the preferred leader. */
  replicas: is.array(is.integer),
  /** Every member holds all that was committed, whether it is live or not. */
  isr: is.array(is.integer),
  leader: is.integer,
  leaderEpoch: is.integer,
  /** By leader epoch, for those that the uplink may have yet to forward: a random id. */
  epochIds: is.optional(is.record(is.optional(is.string))),
  /** Higher after every change, so that a request based on an older state can be refused. */
  partitionEpoch: is.integer,
  /** Null where it was left unset, and so follows the size of the cluster. */
  replicationFactor: is.nullable(is.integer),
  /** While this is set, `replicas` is the union of its two lists. */
  reassignment: is.optional(is.object({ from: is.array(is.integer), to: is.array(is.integer) })),
  /** Records below this have been deleted by request. */
  startOffset: is.optional(is.integer),
  /** The latest deletions that went beyond the uplink's published position. */
  deletedRuns: is.optional(is.array(DeletedRun)),
  /** Every offset that has been given out is below this. It is 0 until a leader has opened the log. */
  offsetLimit: is.optional(is.natural),
  /** Set once records have been lost: new ones start no lower than this. */
  gapEndOffset: is.optional(is.natural),
  /** Replicas whose node runs, but whose disk has failed. */
  offline: is.optional(is.array(is.integer)),
  /** Replicas that came back with nothing, and have not been in sync since. */
  blank: is.optional(is.array(is.integer)),
  /** By node id: ISR members whose restart may have cost them records, and how far their logs then reached. */
  doubted: is.optional(is.record(is.optional(LogEnd))),
  /** By node id: replicas that came back from an earlier copy while there was no leader, and how far their logs reached. */
  restored: is.optional(is.record(is.optional(LogEnd))),
});
export type PartitionState = is.Infer<typeof PartitionState>;

/** What the downlink must remember of a partition, apart from its log. */
export const CopyNote = is.object({
  /** The source's, of the last record that has been or is about to be copied. -1 if there is none. */
  leaderEpoch: is.integer,
  /** Set from when a tombstone may have been missed until the keys have been compared with the source's. */
  isUnchecked: is.boolean,
});
export type CopyNote = is.Infer<typeof CopyNote>;

export const CopyState = is.object({
  /** The topic's id at the source. */
  sourceId: is.string,
  /** By index, for those about which the source has answered. */
  partitions: is.record(is.optional(CopyNote)),
  /** Set while the downlink finds out whether a topic of the site's own is empty, and so may become a copy. */
  isClaim: is.optional(is.boolean),
});
export type CopyState = is.Infer<typeof CopyState>;

export const TopicState = is.object({
  id: is.string,
  name: is.string,
  overrides: Overrides,
  partitions: is.array(PartitionState),
  /** Set if only the downlink may write to it. */
  copy: is.optional(CopyState),
});
export type TopicState = is.Infer<typeof TopicState>;

/** The bytes are in base64. */
export const Verifier = is.object({
  salt: is.string,
  iterations: is.integer,
  storedKey: is.string,
  serverKey: is.string,
});
export type Verifier = is.Infer<typeof Verifier>;

export const Verifiers = is.object<Record<ScramMechanism, is.Shape<Verifier | undefined>>>({
  "SCRAM-SHA-256": is.optional(Verifier),
  "SCRAM-SHA-512": is.optional(Verifier),
});
export type Verifiers = is.Infer<typeof Verifiers>;

export const UserState = is.object({
  name: is.string,
  /** Tells it from a removed user of the same name. */
  id: is.string,
  verifiers: Verifiers,
});
export type UserState = is.Infer<typeof UserState>;

export const StoredAcl: is.Shape<Acl> = is.object({
  resourceType: is.keyOf(RESOURCE_TYPES),
  resourceName: is.string,
  patternType: is.keyOf(PATTERN_TYPES),
  principal: is.string,
  host: is.string,
  operation: is.keyOf(OPERATIONS),
  permission: is.keyOf(PERMISSIONS),
});

export function keyOfAcl(
  { resourceType, resourceName, patternType, principal, host, operation, permission }: Acl,
): string {
  return JSON.stringify([resourceType, resourceName, patternType, principal, host, operation, permission]);
}

/** Whom a quota is for. Null stands for the default, and a part that is left out does not matter. */
export const QuotaEntity = is.object({
  user: is.optional(is.nullable(is.string)),
  clientId: is.optional(is.nullable(is.string)),
});
export type QuotaEntity = is.Infer<typeof QuotaEntity>;

export function keyOfEntity({ user, clientId }: QuotaEntity): string {
  return JSON.stringify({ user, clientId });
}

export const QUOTA_KEYS = ["producer_byte_rate", "consumer_byte_rate"] as const;
export type QuotaKey = typeof QUOTA_KEYS[number];

const ByteRate = is.optional(is.where(is.integer, (rate) => rate > 0));

/** In bytes a second, on each node. */
export const QuotaRates = is.object({ producer_byte_rate: ByteRate, consumer_byte_rate: ByteRate });

export const QuotaState = is.object({ entity: QuotaEntity, rates: QuotaRates });
export type QuotaState = is.Infer<typeof QuotaState>;

export const MetadataRecord = is.kinds({
  /** Directory ids. Unlike all other records, this takes effect in Raft as soon as it is in the log. */
  voters: { voters: is.array(is.string) },
  /** A new cluster serves nobody until it has this many nodes. 0 once it has had them. */
  formation: { awaitedNodes: is.integer },
  /** Every node speaks this version of the peer protocol, and so knows the records that came with it. */
  version: { version: is.integer },
  node: { node: NodeState },
  nodeRemoved: { id: is.integer },
  /** The directory was decommissioned, and may not join again. */
  directoryRetired: { directoryId: is.string },
  /** For snapshots, in which the nodes that raised these may be gone. */
  nodeCounters: { lastId: is.integer, lastEpoch: is.integer },
  topic: { topic: TopicState },
  /** By partition, the offsets up to which the uplink had confirmed that nothing was left to forward. */
  topicDeleted: { topicId: is.string, forwardedOffsets: is.optional(is.array(is.integer)) },
  topicOverrides: { topicId: is.string, overrides: Overrides },
  topicCopy: { topicId: is.string, copy: is.optional(CopyState) },
  partitions: { topicId: is.string, changes: is.array(is.tuple(is.natural, PartitionState)) },
  /** A null node stands for the defaults of the whole cluster. */
  brokerOverrides: { nodeId: is.nullable(is.integer), overrides: Overrides },
  /** A group without any is removed. */
  groupOverrides: { groupId: is.string, overrides: Overrides },
  /** For snapshots and merges. */
  editCount: { count: is.natural },
  producerIds: { nextId: is.integer },
  user: { user: UserState },
  userRemoved: { name: is.string },
  /** One without rates is removed. */
  quota: { quota: QuotaState },
  /** The super user has been given its password by an operator, and not by whoever could reach an open broker. */
  admin: {},
  uplink: { state: UplinkState },
  losses: { state: LossesState },
  acls: { added: is.array(StoredAcl), removed: is.array(StoredAcl) },
});
export type MetadataRecord = is.Infer<typeof MetadataRecord>;

/**
 * A release of version 1 would stop at a `losses` record, and leave an unknown field out of its snapshots. So while one
 * is in the cluster, the losses travel as the settings of this node, which cannot exist.
 */
export const LOSS_CARRIER_ID = -2;

export function lossesRecord({ version }: { readonly version: number }, state: LossesState): MetadataRecord {
  return version >= 2
    ? { kind: "losses", state }
    : { kind: "brokerOverrides", nodeId: LOSS_CARRIER_ID, overrides: { losses: JSON.stringify(state) } };
}

/** The name of the super user. */
export const ADMIN = "admin";
