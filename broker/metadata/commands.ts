import type { Acl } from "../../protocol/acl.ts";
import type { ScramMechanism } from "../../protocol/scram.ts";
import type { LossBatch } from "../base/problem.ts";
import type { AclFilter } from "../security/acl_filter.ts";
import type { Endpoint, LogEnd, Overrides, UplinkScope, UplinkState, Verifiers } from "./records.ts";

/** For each partition, the ids of the nodes that are to hold it. */
export type Assignments = readonly (readonly number[])[];

export interface PartitionRef {
  readonly topicId: string;
  readonly index: number;
}

export function keyOf({ topicId, index }: PartitionRef): string {
  return `${topicId}-${index}`;
}

/** What a node found of a partition when it started. */
export interface LogReport {
  readonly topicName: string;
  readonly topicId: string | undefined;
  readonly index: number;
  readonly condition: "whole" | "cut" | "damaged";
  readonly end: LogEnd;
}

export interface LogReports {
  readonly logs: readonly LogReport[];
  /** False while a directory is offline, which may hold the logs that are not here. */
  readonly isComplete: boolean;
}

/** Names a process, so that a command from a node's last one is void. */
export interface Sender {
  readonly nodeId: number;
  readonly incarnation: string;
}

export interface Register extends LogReports {
  kind: "register";
  /** Left out, the directory keeps the id that it has, or is given one. */
  nodeId: number | undefined;
  directoryId: string;
  incarnation: string;
  protocolVersion: number;
  isWitness: boolean;
  endpoints: readonly Endpoint[];
  uplink?: UplinkScope;
}

/** A leader's wish. It lapses when the partition's epoch moves on, and the controller sees to it that it does. */
export interface IsrChange {
  readonly partitionEpoch: number;
  /** Each with the node epoch in which it caught up. */
  readonly add: readonly { readonly nodeId: number; readonly nodeEpoch: number }[];
  readonly remove: readonly number[];
}

export interface Reassign extends PartitionRef {
  kind: "reassign";
  /** Null cancels the reassignment that is under way. */
  replicas: readonly number[] | null;
  mayChangeFactor: boolean;
}

/** Partitions for which the election is not needed, or not possible, are passed over. */
export interface ElectLeaders {
  kind: "electLeaders";
  election: "preferred" | "unclean";
  partitions: readonly PartitionRef[];
}

export interface CreateTopic {
  kind: "createTopic";
  name: string;
  partitionCount: number;
  /** Null follows the size of the cluster. */
  replicationFactor: number | null;
  overrides: Overrides;
  assignments?: Assignments;
}

export interface GrowTopic {
  kind: "growTopic";
  name: string;
  partitionCount: number;
  /** For the new partitions only. */
  assignments?: Assignments;
}

export interface AlterOverrides {
  kind: "alterOverrides";
  target: { topic: string } | { nodeId: number | null };
  /** Null removes an override. */
  changes: Readonly<Record<string, string | null>>;
  /** Whether the overrides that `changes` does not name are removed. */
  replace: boolean;
}

export interface AlterUser {
  kind: "alterUser";
  name: string;
  set: Verifiers;
  remove: readonly ScramMechanism[];
}

export interface SetAdmin {
  kind: "setAdmin";
  verifiers: Verifiers;
  /** Without this, only the first counts. */
  isReset: boolean;
}

/** What a broker may ask of the controller. */
export type Command =
  | Register
  | (Sender & { kind: "stop" })
  | (Sender & { kind: "standDown"; partitions: readonly PartitionRef[] })
  | (Sender & { kind: "logsOffline"; partitions: readonly PartitionRef[] })
  | (Sender & LogReports & { kind: "logsOnline" })
  | (Sender & { kind: "uplink"; state: UplinkState })
  | (PartitionRef & { kind: "deleteRecords"; leaderEpoch: number; offset: number })
  | { kind: "decommission"; nodeId: number }
  | { kind: "alterIsr"; changes: readonly (PartitionRef & IsrChange)[] }
  | Reassign
  | ElectLeaders
  /** Acts on what the controller knows of the nodes. It gives itself this command whenever that changes. */
  | { kind: "upkeep" }
  | CreateTopic
  | GrowTopic
  | AlterOverrides
  | AlterUser
  | SetAdmin
  | { kind: "createAcls"; acls: readonly Acl[] }
  | { kind: "deleteAcls"; filters: readonly AclFilter[] }
  | { kind: "reportLosses"; nodeId: number; batch: LossBatch }
  | { kind: "acknowledgeLosses"; ids: readonly string[] }
  | { kind: "deleteTopic"; topicId: string }
  | { kind: "allocateProducerIds"; count: number };
