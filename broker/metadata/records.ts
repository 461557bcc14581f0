/** Cluster metadata changes only by these records. They are stored as JSON, so a field may be added but never renamed. */
import type { Acl } from "../../protocol/acl.ts";
import type { ScramMechanism } from "../../protocol/scram.ts";
import type { Loss } from "../base/problem.ts";

export const NO_LEADER = -1;

/** Settings by name, as the text that an admin client sent. */
export type Overrides = Readonly<Record<string, string>>;

export interface Endpoint {
  readonly listener: string;
  /** Null where the node listens on all its addresses, and so has whichever one it can be reached at. */
  readonly host: string | null;
  readonly port: number;
}

export interface NodeState {
  readonly id: number;
  /** The node's identity. An id may pass to another directory, but nothing that was entrusted to the old one does. */
  readonly directoryId: string;
  /** Random for each process. */
  readonly incarnation: string;
  /** From one counter for the whole cluster, which every start of a node raises. */
  readonly epoch: number;
  /** The epochs of the nodes that were away when this one first joined: it may have come to replace them. */
  readonly standsInFor: readonly number[];
  /** The newest peer protocol that its release speaks. Records of a newer one may be written only once all nodes do. */
  readonly protocolVersion: number;
  /** A witness holds the metadata, and may vote, but holds no partitions. */
  readonly isWitness: boolean;
  readonly endpoints: readonly Endpoint[];
  /** Set if it was started with an uplink. */
  readonly uplink?: UplinkScope;
  /** Only an active node is given leadership or a place in an ISR. A fenced one is hidden from clients. */
  readonly status: "active" | "stopping" | "fenced";
  /** Set while its replicas and its vote move elsewhere, after which the node is removed. */
  readonly leaving?: "decommissioned" | "replaced";
}

export interface UplinkScope {
  readonly patterns: readonly string[];
  readonly deadLetterTopic: string;
}

/** Of records, over the life of the site. */
export interface UplinkCounts {
  readonly forwarded: number;
  readonly deadLetters: number;
  /** Offsets that were removed before they were forwarded. */
  readonly skipped: number;
}

/** What the uplink's sender last told the other nodes. The remote may have more. */
export interface UplinkState {
  /** The cluster's id when it first had an uplink. Unlike that id, it outlasts a recovery from one survivor. */
  readonly siteId: string;
  /** By topic id and partition: the next offset to forward. */
  readonly offsets: Readonly<Record<string, readonly number[] | undefined>>;
  readonly counts: UplinkCounts;
  readonly lastSuccessMs: number | null;
  /** The rest is missing where release 0.1.0 was the sender. The term rises with each sender. */
  readonly sender?: { readonly id: string; readonly term: number };
  /** In the places of `offsets`. */
  readonly bookmarks?: Readonly<Record<string, readonly UplinkBookmark[] | undefined>>;
  /** By partition: the offset below which records that were removed unsent have been reported as a loss. */
  readonly reportedOffsets?: Readonly<Record<string, number>>;
  readonly deadLetters?: DeadLetterState;
}

/** Says which records a forwarded offset stands for. */
export interface UplinkBookmark {
  /** Of the record before the offset, or of the one at it. */
  readonly leaderEpoch?: number;
  readonly spanId?: string;
  /** Until there is a span: the first leader epoch that release 0.1.0 cannot have forwarded, if that is known. */
  readonly upgradeEpoch?: number;
}

/** These are offsets in the dead-letter topic. */
export interface DeadLetterState {
  readonly topicId: string;
  /** The uplink has got past the records of all letters below this. */
  readonly settledOffset: number;
  /** The letters below this have been reported as a loss. */
  readonly reportedOffset: number;
  /** The letters below this are being resent. */
  readonly resendOffset?: number;
}

export interface LossesState {
  /** Those that nobody has acknowledged. */
  readonly open: readonly Loss[];
  /** By node id: the ids of its last few batches. */
  readonly receipts: Readonly<Record<number, readonly string[] | undefined>>;
}

/** How far a log reaches. */
export interface LogEnd {
  readonly epoch: number;
  readonly offset: number;
  /** Whether a torn tail was cut there, which is also how damage to the last few records looks. */
  readonly isCut: boolean;
}

export interface PartitionState {
  /** The first is the preferred leader. */
  readonly replicas: readonly number[];
  /** Every member holds all that was committed, whether it is live or not. */
  readonly isr: readonly number[];
  readonly leader: number;
  readonly leaderEpoch: number;
  /** Higher after every change, so that a request based on an older state can be refused. */
  readonly partitionEpoch: number;
  /** Null where it was left unset, and so follows the size of the cluster. */
  readonly replicationFactor: number | null;
  /** While this is set, `replicas` is the union of its two lists. */
  readonly reassignment?: { readonly from: readonly number[]; readonly to: readonly number[] };
  /** Records below this have been deleted by request. */
  readonly startOffset?: number;
  /** Replicas whose node runs, but whose disk has failed. */
  readonly offline?: readonly number[];
  /** Replicas that came back with nothing, and have not been in sync since. */
  readonly blank?: readonly number[];
  /** By node id: ISR members whose restart may have cost them records, and how far their logs then reached. */
  readonly doubted?: Readonly<Record<number, LogEnd | undefined>>;
}

export interface TopicState {
  readonly id: string;
  readonly name: string;
  readonly overrides: Overrides;
  readonly partitions: readonly PartitionState[];
}

/** The bytes are in base64. */
export interface Verifier {
  readonly salt: string;
  readonly iterations: number;
  readonly storedKey: string;
  readonly serverKey: string;
}

export type Verifiers = Readonly<Partial<Record<ScramMechanism, Verifier>>>;

export interface UserState {
  readonly name: string;
  /** Tells it from a removed user of the same name. */
  readonly id: string;
  readonly verifiers: Verifiers;
}

export function keyOfAcl(
  { resourceType, resourceName, patternType, principal, host, operation, permission }: Acl,
): string {
  return JSON.stringify([resourceType, resourceName, patternType, principal, host, operation, permission]);
}

export type MetadataRecord =
  /** Directory ids. Unlike all other records, this takes effect in Raft as soon as it is in the log. */
  | { kind: "voters"; voters: readonly string[] }
  /** A new cluster serves nobody until it has this many nodes. 0 once it has had them. */
  | { kind: "formation"; awaitedNodes: number }
  /** Every node speaks this version of the peer protocol, and so knows the records that came with it. */
  | { kind: "version"; version: number }
  | { kind: "node"; node: NodeState }
  | { kind: "nodeRemoved"; id: number }
  /** The directory was decommissioned, and may not join again. */
  | { kind: "directoryRetired"; directoryId: string }
  /** For snapshots, in which the nodes that raised these may be gone. */
  | { kind: "nodeCounters"; lastId: number; lastEpoch: number }
  | { kind: "topic"; topic: TopicState }
  | { kind: "topicDeleted"; topicId: string }
  | { kind: "topicOverrides"; topicId: string; overrides: Overrides }
  | { kind: "partitions"; topicId: string; changes: readonly (readonly [index: number, state: PartitionState])[] }
  /** A null node stands for the defaults of the whole cluster. */
  | { kind: "brokerOverrides"; nodeId: number | null; overrides: Overrides }
  | { kind: "producerIds"; nextId: number }
  | { kind: "user"; user: UserState }
  | { kind: "userRemoved"; name: string }
  /** The super user has been given its password by an operator, and not by whoever could reach an open broker. */
  | { kind: "admin" }
  | { kind: "uplink"; state: UplinkState }
  | { kind: "losses"; state: LossesState }
  | { kind: "acls"; added: readonly Acl[]; removed: readonly Acl[] };
