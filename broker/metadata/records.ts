/** Cluster metadata changes only by these records. They are stored as JSON, so a field may be added but never renamed. */

export const NO_LEADER = -1;

/** Settings by name, as the text that an admin client sent. */
export type Overrides = Readonly<Record<string, string>>;

export interface Endpoint {
  readonly listener: string;
  /** Null where the node advertises whichever of its addresses the client reached. */
  readonly host: string | null;
  readonly port: number;
}

export interface NodeState {
  readonly id: number;
  /** The node's identity. An id may pass to another directory, but nothing that was entrusted to the old one does. */
  readonly directoryId: string;
  /** Higher at every start. */
  readonly epoch: number;
  readonly endpoints: readonly Endpoint[];
}

export interface PartitionState {
  /** The first is the preferred leader. */
  readonly replicas: readonly number[];
  readonly isr: readonly number[];
  readonly leader: number;
  readonly leaderEpoch: number;
  /** Higher after every change, so that a request based on an older state can be refused. */
  readonly partitionEpoch: number;
}

export interface TopicState {
  readonly id: string;
  readonly name: string;
  /** Null where it was left unset, and so follows the size of the cluster. */
  readonly replicationFactor: number | null;
  readonly overrides: Overrides;
  readonly partitions: readonly PartitionState[];
}

export type MetadataRecord =
  | { kind: "node"; node: NodeState }
  | { kind: "topic"; topic: TopicState }
  | { kind: "topicDeleted"; topicId: string }
  | { kind: "topicOverrides"; topicId: string; overrides: Overrides }
  | { kind: "partition"; topicId: string; index: number; state: PartitionState }
  /** A null node stands for the defaults of the whole cluster. */
  | { kind: "brokerOverrides"; nodeId: number | null; overrides: Overrides }
  | { kind: "producerIds"; nextId: number };
