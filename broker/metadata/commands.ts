import type { Endpoint, Overrides } from "./records.ts";

/** For each partition, the ids of the nodes that are to hold it. */
export type Assignments = readonly (readonly number[])[];

export interface Register {
  kind: "register";
  nodeId: number;
  directoryId: string;
  endpoints: readonly Endpoint[];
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

/** What a broker may ask of the controller. */
export type Command =
  | Register
  | CreateTopic
  | GrowTopic
  | AlterOverrides
  | { kind: "deleteTopic"; topicId: string }
  | { kind: "allocateProducerIds"; count: number };
