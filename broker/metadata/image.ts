/**
 * The cluster's metadata as plain data. `records.ts` declares what the metadata log holds, `commands.ts` what a node may ask
 * of the controller, and an `Image` is the records replayed. The other files here are pure queries on it.
 *
 * An image changes only in `apply`, and replaying its `snapshot` must give the same image, on release 0.1.0 as well for as
 * long as the cluster's version is 1.
 */
import type { Acl } from "../../protocol/acl.ts";
import { ChangeLog, type TopicScope } from "./change_log.ts";
import type { TopicIdPartition } from "./commands.ts";
import { groupConfigBytes, settingBytes } from "./footprint.ts";
import {
  keyOfAcl,
  keyOfEntity,
  LOSS_CARRIER_ID,
  lossesRecord,
  type LossesState,
  type MetadataRecord,
  type NodeState,
  type Overrides,
  type PartitionState,
  type QuotaState,
  type TopicState,
  type UplinkState,
  type UserState,
} from "./records.ts";
import type { NodeLoad } from "./node_load.ts";
import { type ForkableMap, OverlayMap } from "./overlay_map.ts";
import { TopicTable } from "./topic_table.ts";
import { MAX_DEFAULT_REPLICAS } from "../config/limits.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Loss, LossBatch } from "../base/problem.ts";

const EDITS = new Set<MetadataRecord["kind"]>([
  "user",
  "userRemoved",
  "acls",
  "quota",
  "topicOverrides",
  "brokerOverrides",
  "groupOverrides",
]);

const NO_LOSSES: LossesState = { open: [], receipts: {} };

/** Requests name a topic either way. */
export type TopicRef = { readonly name: string } | { readonly id: string };

/** The committed metadata records, replayed. The states in it are replaced, never changed, so `===` detects a change. */
export class Image {
  voters: readonly string[] = [];
  awaitedNodes = 0;
  version = 1;
  lastNodeId = 0;
  lastNodeEpoch = 0;
  readonly retiredDirectories = new Set<string>();
  readonly nodes = new Map<number, NodeState>();
  readonly brokerOverrides = new Map<number | null, Overrides>();
  nextProducerId = 0;
  hasAdmin = false;
  acls: readonly Acl[] = [];
  uplink?: UplinkState;
  losses = NO_LOSSES;
  /** How many changes to users, ACLs, quotas and configs there have been since the cluster reached version 2. */
  editCount = 0;
  readonly changes = new ChangeLog();
  /** Of users, ACLs, quotas and the configs of groups. */
  #accessBytes = 0;
  #table = new TopicTable();
  #users: ForkableMap<string, UserState> = new Map();
  #quotas: ForkableMap<string, QuotaState> = new Map();
  #groupOverrides: ForkableMap<string, Overrides> = new Map();

  static of(records: Iterable<MetadataRecord>): Image {
    const image = new Image();
    for (const record of records) image.apply(record);
    return image;
  }

  /** A private copy, at a cost that grows only with the nodes. It is valid until this image next changes. */
  fork(): Image {
    const fork = Image.of(this.#snapshotWith([]));
    fork.#table = new TopicTable(this.#table);
    fork.#users = new OverlayMap(this.#users);
    fork.#quotas = new OverlayMap(this.#quotas);
    fork.#groupOverrides = new OverlayMap(this.#groupOverrides);
    fork.acls = this.acls;
    fork.#accessBytes = this.#accessBytes;
    return fork;
  }

  get users(): ReadonlyMap<string, UserState> {
    return this.#users;
  }

  /** By `keyOfEntity`. */
  get quotas(): ReadonlyMap<string, QuotaState> {
    return this.#quotas;
  }

  /** By group id. */
  get groupOverrides(): ReadonlyMap<string, Overrides> {
    return this.#groupOverrides;
  }

  /** By name. */
  get topics(): ReadonlyMap<string, TopicState> {
    return this.#table.byName;
  }

  get topicsById(): ReadonlyMap<string, TopicState> {
    return this.#table.byId;
  }

  /** Proof that a directory may be deleted, as opposed to being merely unknown. */
  get deletedTopicIds(): ReadonlySet<string> {
    return this.#table.deletedIds;
  }

  /** By the id of a deleted topic, then by partition: how far the uplink had confirmed that it was forwarded. */
  get forwardedAtDeletion(): ReadonlyMap<string, readonly number[]> {
    return this.#table.forwardedAtDeletion;
  }

  get partitionCount(): number {
    return this.#table.partitionCount;
  }

  /** The memory that users, ACLs, quotas and configs take on each node. */
  get settingsBytes(): number {
    const brokerBytes = this.brokerOverrides.values().reduce((sum, overrides) => sum + settingBytes(overrides), 0);
    return this.#accessBytes + this.#table.overridesBytes + brokerBytes;
  }

  /** The memory that this image and the node's replicas take there. */
  memoryBytesOn(nodeId: number): number {
    return this.settingsBytes + this.#table.topicBytes + (this.#table.replicaBytes.get(nodeId) ?? 0);
  }

  /** A copy, which the caller may change. */
  load(): NodeLoad {
    return this.#table.load.copy();
  }

  /** A topic whose name differs from this at most in '.' and '_'. */
  topicCollidingWith(name: string): TopicState | undefined {
    return this.#table.collidingWith(name);
  }

  /** Leaves out those that have been deleted. */
  topicsIn(scope: TopicScope): TopicState[] {
    return scope === "all" ? [...this.topics.values()] : [...scope].flatMap((id) => this.topicsById.get(id) ?? []);
  }

  /** The nodes that hold partitions and are not on their way out. */
  get brokers(): NodeState[] {
    return [...this.nodes.values()].filter((node) => !node.isWitness && !node.leaving);
  }

  nodeOfDirectory(directoryId: string): NodeState | undefined {
    return this.nodes.values().find((node) => node.directoryId === directoryId);
  }

  /** Empty for a node that is not known, which then matches no peer. */
  directoryOf(nodeId: number): string {
    return this.nodes.get(nodeId)?.directoryId ?? "";
  }

  topic(ref: TopicRef): TopicState | undefined {
    return "id" in ref ? this.topicsById.get(ref.id) : this.topics.get(ref.name);
  }

  partition({ topicId, index }: TopicIdPartition): PartitionState | undefined {
    return this.topicsById.get(topicId)?.partitions[index];
  }

  *partitions(): Generator<PartitionState> {
    for (const topic of this.topics.values()) yield* topic.partitions;
  }

  apply(record: MetadataRecord): void {
    if (this.version >= 2 && EDITS.has(record.kind)) this.editCount++;
    this.changes.note(record, this.topicsById);
    switch (record.kind) {
      case "voters":
        this.voters = record.voters;
        return;
      case "formation":
        this.awaitedNodes = record.awaitedNodes;
        return;
      case "version":
        this.version = record.version;
        return;
      case "node":
        this.nodes.set(record.node.id, record.node);
        return this.#raiseCounters(record.node.id, record.node.epoch);
      case "nodeRemoved":
        this.nodes.delete(record.id);
        this.brokerOverrides.delete(record.id);
        return;
      case "directoryRetired":
        this.retiredDirectories.add(record.directoryId);
        return;
      case "nodeCounters":
        return this.#raiseCounters(record.lastId, record.lastEpoch);
      case "topic":
        return this.#table.set(record.topic);
      case "topicDeleted":
        return this.#table.delete(record.topicId, record.forwardedOffsets);
      case "topicOverrides":
        return this.#table.set({ ...this.topicsById.get(record.topicId)!, overrides: record.overrides });
      case "topicCopy":
        return this.#table.set({ ...this.topicsById.get(record.topicId)!, copy: record.copy });
      case "partitions": {
        const topic = this.topicsById.get(record.topicId)!;
        const partitions: PartitionState[] = [...topic.partitions];
        for (const [index, state] of record.changes) partitions[index] = state;
        return this.#table.set({ ...topic, partitions });
      }
      case "brokerOverrides":
        if (record.nodeId === LOSS_CARRIER_ID) this.losses = JSON.parse(record.overrides.losses);
        else this.brokerOverrides.set(record.nodeId, record.overrides);
        return;
      case "groupOverrides":
        return this.#setGroupOverrides(record.groupId, record.overrides);
      case "editCount":
        this.editCount = record.count;
        return;
      case "losses":
        this.losses = record.state;
        return;
      case "producerIds":
        this.nextProducerId = record.nextId;
        return;
      case "user":
        return this.#replace(this.#users, record.user.name, record.user);
      case "userRemoved":
        return this.#replace(this.#users, record.name, undefined);
      case "quota": {
        const { quota } = record;
        return this.#replace(
          this.#quotas,
          keyOfEntity(quota.entity),
          Object.keys(quota.rates).length > 0 ? quota : undefined,
        );
      }
      case "admin":
        this.hasAdmin = true;
        return;
      case "uplink":
        this.uplink = record.state;
        return;
      case "acls": {
        const keys = new Set(record.removed.map(keyOfAcl));
        const { kept = [], gone = [] } = keys.size > 0
          ? Object.groupBy(this.acls, (acl) => keys.has(keyOfAcl(acl)) ? "gone" : "kept")
          : { kept: this.acls };
        for (const acl of gone) this.#accessBytes -= settingBytes(acl);
        for (const acl of record.added) this.#accessBytes += settingBytes(acl);
        this.acls = [...kept, ...record.added];
        return;
      }
      default:
        throw new Error(`Unknown metadata record ${JSON.stringify(record satisfies never)}`);
    }
  }

  /** The fewest records that replay to this image. */
  snapshot(): MetadataRecord[] {
    return this.#snapshotWith([
      ...this.deletedTopicIds.values().map((topicId) => ({
        kind: "topicDeleted" as const,
        topicId,
        forwardedOffsets: this.forwardedAtDeletion.get(topicId),
      })),
      ...this.topics.values().map((topic) => ({ kind: "topic" as const, topic })),
      ...this.users.values().map((user) => ({ kind: "user" as const, user })),
      { kind: "acls", added: this.acls, removed: [] },
      ...this.quotas.values().map((quota) => ({ kind: "quota" as const, quota })),
      ...this.groupOverrides.entries().map(([groupId, overrides]) => ({
        kind: "groupOverrides" as const,
        groupId,
        overrides,
      })),
    ]);
  }

  /** `bulk` stands for all of which there may be thousands. */
  #snapshotWith(bulk: readonly MetadataRecord[]): MetadataRecord[] {
    return [
      { kind: "voters", voters: this.voters },
      { kind: "formation", awaitedNodes: this.awaitedNodes },
      ...this.version > 1 ? [{ kind: "version" as const, version: this.version }] : [],
      { kind: "nodeCounters", lastId: this.lastNodeId, lastEpoch: this.lastNodeEpoch },
      ...this.retiredDirectories.values().map((directoryId) => ({ kind: "directoryRetired" as const, directoryId })),
      ...this.nodes.values().map((node) => ({ kind: "node" as const, node })),
      ...bulk,
      ...this.brokerOverrides.entries().map(([nodeId, overrides]) => ({
        kind: "brokerOverrides" as const,
        nodeId,
        overrides,
      })),
      { kind: "producerIds", nextId: this.nextProducerId },
      ...this.hasAdmin ? [{ kind: "admin" as const }] : [],
      ...this.uplink ? [{ kind: "uplink" as const, state: this.uplink }] : [],
      ...this.losses === NO_LOSSES ? [] : [lossesRecord(this, this.losses)],
      ...this.version >= 2 ? [{ kind: "editCount" as const, count: this.editCount }] : [],
    ];
  }

  #replace<State extends UserState | QuotaState>(states: ForkableMap<string, State>, key: string, state?: State): void {
    this.#accessBytes += settingBytes(state) - settingBytes(states.get(key));
    if (state) states.set(key, state);
    else states.delete(key);
  }

  #setGroupOverrides(groupId: string, overrides: Overrides): void {
    this.#accessBytes += groupConfigBytes(groupId, overrides) -
      groupConfigBytes(groupId, this.groupOverrides.get(groupId));
    if (Object.keys(overrides).length > 0) this.#groupOverrides.set(groupId, overrides);
    else this.#groupOverrides.delete(groupId);
  }

  #raiseCounters(id: number, epoch: number): void {
    this.lastNodeId = Math.max(this.lastNodeId, id);
    this.lastNodeEpoch = Math.max(this.lastNodeEpoch, epoch);
  }
}

export function defaultReplicationFactor(image: Image): number {
  return Math.min(MAX_DEFAULT_REPLICAS, image.brokers.length);
}

/** The losses in a node's batch, or none if the image has them already. */
export function unrecordedLosses({ losses }: Image, nodeId: number | undefined, batch: LossBatch): Loss[] {
  const isRecorded = Object.values(losses.receipts).some((ids) => ids?.includes(batch.id));
  return isRecorded ? [] : batch.losses.map((loss) => ({ ...loss, nodeId }));
}

/** Throws unless every node speaks `version`. `feature` is the subject of the message. */
export function requireVersion(image: Image, version: number, feature: string): void {
  if (image.version >= version) return;
  const older = [...image.nodes.values()].filter(({ protocolVersion }) => protocolVersion < version);
  const remedy = older.length > 0
    ? `upgrade ${older.map(({ id }) => `node ${id}`).join(" and ")} first`
    : "try again once the cluster has formed";
  throw new KafkaError(ErrorCode.UnsupportedVersion, `${feature} needs a newer release on every node; ${remedy}`);
}

/** An older node would take a share group's id for a free one, and could not be asked for its state. */
export function requireShareGroups(image: Image): void {
  requireVersion(image, 2, "A share group");
}
