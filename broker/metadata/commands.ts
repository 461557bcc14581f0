import { SCRAM_MECHANISMS } from "../../protocol/scram.ts";
import { lossBatchShape } from "../base/problem_shapes.ts";
import * as is from "../base/shape.ts";
import { AclFilter } from "./acl_filter.ts";
import {
  CopyNote,
  DeletedRun,
  Endpoints,
  LogEnd,
  MetadataRecord,
  Overrides,
  QUOTA_KEYS,
  QuotaEntity,
  QuotaRates,
  StoredAcl,
  UplinkScope,
  UplinkState,
  Verifiers,
} from "./records.ts";
import { Starts } from "../peers/handshake.ts";

/** For each partition, the ids of the nodes that are to hold it. */
const Assignments = is.array(is.array(is.integer));
export type Assignments = is.Infer<typeof Assignments>;

export const TopicIdPartition = is.object({
  topicId: is.string,
  index: is.integer,
});
export type TopicIdPartition = is.Infer<typeof TopicIdPartition>;

export function keyOf({ topicId, index }: TopicIdPartition): string {
  return `${topicId}-${index}`;
}

/** What a node found of a partition when it started. */
export const LogReport = is.object({
  topicName: is.string,
  topicId: is.optional(is.string),
  index: is.integer,
  condition: is.oneOf("whole", "cut", "damaged"),
  end: LogEnd,
  /** Whether its last records are missing, so that it may have reached further than `end`. */
  hasLostEnd: is.optional(is.boolean),
});
export type LogReport = is.Infer<typeof LogReport>;

export const LogReports = is.object({
  logs: is.array(LogReport),
  /** False while a directory is offline, which may hold the logs that are not here. */
  isComplete: is.boolean,
});
export type LogReports = is.Infer<typeof LogReports>;

/** Names a process, so that a command from a node's last one is void. */
export const Sender = is.object({
  nodeId: is.integer,
  incarnation: is.string,
});
export type Sender = is.Infer<typeof Sender>;

/** A leader's request. It applies only at this partition epoch, which the controller raises whether or not it grants it. */
export const IsrChange = is.object({
  partitionEpoch: is.integer,
  /** Each with the node epoch in which it caught up. */
  add: is.array(is.object({ nodeId: is.integer, nodeEpoch: is.integer })),
  remove: is.array(is.integer),
});
export type IsrChange = is.Infer<typeof IsrChange>;

const OffsetReservation = is.object({ ...TopicIdPartition.fields, offsetLimit: is.natural });
export type OffsetReservation = is.Infer<typeof OffsetReservation>;

/** Why a copy must be made again. */
const CopyDoubt = is.object({
  cause: is.string,
  /** The partition's note on which that rests, if it does on one. A copier whose metadata lags may have had an old one. */
  premise: is.optional(is.object({ index: is.integer, leaderEpoch: is.integer })),
});
export type CopyDoubt = is.Infer<typeof CopyDoubt>;

/** What a broker may ask of the controller. */
export const Command = is.kinds({
  register: {
    ...LogReports.fields,
    /** Left out, the directory keeps the id that it has, or is given one. */
    nodeId: is.optional(is.integer),
    directoryId: is.string,
    incarnation: is.string,
    protocolVersion: is.integer,
    isWitness: is.boolean,
    endpoints: Endpoints,
    uplink: is.optional(UplinkScope),
    downlinkPatterns: is.optional(is.array(is.string)),
    starts: is.optional(Starts),
    replicaMemoryBytes: is.optional(is.natural),
  },
  stop: Sender.fields,
  standDown: { ...Sender.fields, partitions: is.array(TopicIdPartition) },
  /** From a leader that is about to close its log and open it again, which must begin a new epoch. */
  renewLeadership: { ...TopicIdPartition.fields, leaderEpoch: is.integer },
  logsOffline: { ...Sender.fields, partitions: is.array(TopicIdPartition) },
  logsOnline: { ...Sender.fields, ...LogReports.fields },
  uplink: { ...Sender.fields, state: UplinkState },
  copyTopic: {
    ...Sender.fields,
    name: is.string,
    /** Of the local topic, if there is one. */
    topicId: is.nullable(is.string),
    sourceId: is.string,
    partitionCount: is.integer,
    overrides: Overrides,
    /** If set, the local topic is replaced by an empty one, and this is reported. */
    doubt: is.optional(CopyDoubt),
  },
  /** A null source ends the claim. */
  claimTopic: { ...Sender.fields, topicId: is.string, sourceId: is.nullable(is.string) },
  noteCopy: {
    ...Sender.fields,
    ...TopicIdPartition.fields,
    /** The note that this one was derived from. If that is not the latest, the command is refused. */
    oldNote: is.optional(CopyNote),
    note: CopyNote,
    startOffset: is.natural,
    /** Set if the records from here to the start were never copied. */
    missedOffset: is.optional(is.natural),
  },
  deleteRecords: {
    ...TopicIdPartition.fields,
    leaderEpoch: is.integer,
    offset: is.integer,
    run: is.optional(DeletedRun),
  },
  reserveOffsets: { reservations: is.array(OffsetReservation) },
  /** From the follower `nodeId`, which has been told to cut its records from `offset` on. */
  replaceShortLeader: {
    ...TopicIdPartition.fields,
    partitionEpoch: is.integer,
    nodeId: is.integer,
    offset: is.natural,
    /** Of the record before `offset`. */
    epoch: is.integer,
    /** Whether the follower knows any of them to be committed. */
    isCommitted: is.boolean,
  },
  /** From a node that has committed metadata which the controller lacks: the snapshot of its image. */
  mergeHistory: {
    records: is.array(MetadataRecord),
    /** The directories that have gone back in time since this history, as far as its holder can tell. */
    restored: is.array(is.string),
  },
  decommission: { nodeId: is.integer },
  alterIsr: { changes: is.array(is.object({ ...TopicIdPartition.fields, ...IsrChange.fields })) },
  reassign: {
    ...TopicIdPartition.fields,
    /** Null cancels the reassignment that is under way. */
    replicas: is.nullable(is.array(is.integer)),
    mayChangeFactor: is.boolean,
  },
  /** Partitions for which the election is not needed, or not possible, are passed over. */
  electLeaders: {
    election: is.oneOf("preferred", "unclean"),
    partitions: is.array(TopicIdPartition),
  },
  /** Acts on what the controller knows of the nodes. It gives itself this command whenever that changes. */
  upkeep: {},
  createTopic: {
    name: is.string,
    partitionCount: is.integer,
    /** Null follows the size of the cluster. */
    replicationFactor: is.nullable(is.integer),
    overrides: Overrides,
    assignments: is.optional(Assignments),
  },
  growTopic: {
    name: is.string,
    partitionCount: is.integer,
    /** For the new partitions only. */
    assignments: is.optional(Assignments),
  },
  alterOverrides: {
    target: is.ifHas(
      "nodeId",
      is.object({ nodeId: is.nullable(is.integer) }),
      is.ifHas("groupId", is.object({ groupId: is.string }), is.object({ topic: is.string })),
    ),
    /** Null removes an override. */
    changes: is.record(is.nullable(is.string)),
    /** Whether the overrides that `changes` does not name are removed. */
    replace: is.boolean,
  },
  alterUser: {
    name: is.string,
    set: Verifiers,
    remove: is.array(is.keyOf(SCRAM_MECHANISMS)),
  },
  setAdmin: {
    verifiers: Verifiers,
    /** Without this, only the first counts. */
    isReset: is.boolean,
  },
  alterQuota: { entity: QuotaEntity, set: QuotaRates, remove: is.array(is.oneOf(...QUOTA_KEYS)) },
  createAcls: { acls: is.array(StoredAcl) },
  deleteAcls: { filters: is.array(AclFilter) },
  reportLosses: { nodeId: is.integer, batch: lossBatchShape },
  acknowledgeLosses: { ids: is.array(is.string) },
  /** Unless the uplink has confirmed that it has no backlog there, to delete a topic that it forwards is a loss. */
  deleteTopic: { topicId: is.string, forwardedOffsets: is.optional(is.array(is.integer)) },
  /** Only nodes of version 1 ask for this. */
  allocateProducerIds: { count: is.natural },
});
export type Command = is.Infer<typeof Command>;

export type Register = Extract<Command, { kind: "register" }>;
export type ReplaceShortLeader = Extract<Command, { kind: "replaceShortLeader" }>;
export type Reassign = Extract<Command, { kind: "reassign" }>;
export type ElectLeaders = Extract<Command, { kind: "electLeaders" }>;
export type DeleteRecords = Extract<Command, { kind: "deleteRecords" }>;
export type CreateTopic = Extract<Command, { kind: "createTopic" }>;
export type CopyTopic = Extract<Command, { kind: "copyTopic" }>;
export type ClaimTopic = Extract<Command, { kind: "claimTopic" }>;
export type NoteCopy = Extract<Command, { kind: "noteCopy" }>;
export type GrowTopic = Extract<Command, { kind: "growTopic" }>;
export type AlterOverrides = Extract<Command, { kind: "alterOverrides" }>;
export type MergeHistory = Extract<Command, { kind: "mergeHistory" }>;
export type AlterUser = Extract<Command, { kind: "alterUser" }>;
export type AlterQuota = Extract<Command, { kind: "alterQuota" }>;
export type SetAdmin = Extract<Command, { kind: "setAdmin" }>;
