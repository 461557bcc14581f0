/**
 * A node's place in its cluster. `Membership` takes it from `identity` and `formation` to a registered node, and out again.
 * `Quorum` drives Raft and replays what is committed into the image. `Metadata` is how the rest of the broker reads that
 * image and submits commands, which `ActiveController` decides on whichever node leads the quorum.
 *
 * The image holds only committed records, and a command is decided only once all before it are committed. Committed
 * metadata is never cut on a leader's word: `history_merger` merges it.
 */
import type { MemoryShare } from "../../host/memory_share.ts";
import { type Address, formatAddress, StartupError } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { isShortage } from "../../storage/context.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { LogStore } from "../../storage/log_store.ts";
import { noteRuns } from "../../storage/run_notes.ts";
import { lineOf, type Problem } from "../base/problem.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Command, Register } from "../metadata/commands.ts";
import { Metadata } from "./metadata.ts";
import type { Endpoint, MetadataRecord, NodeState } from "../metadata/records.ts";
import { reportLogs } from "./log_reports.ts";
import { establishAdmin } from "../security/admin.ts";
import {
  AWAITED_MERGE,
  awaitedAdmission,
  awaitedController,
  awaitedNodes,
  awaitedWrite,
  notReady,
  rivalClusters,
  type Wait,
} from "./diagnosis.ts";
import { Formation } from "./formation.ts";
import { mergeWhenDiverged, type RecordRescue } from "./history_merger.ts";
import { adoptName, prepareIdentity } from "./identity.ts";
import { AddressBook } from "../peers/address_book.ts";
import { PROTOCOL } from "../peers/handshake.ts";
import { type PeerHooks, Peers, type Standing } from "../peers/peers.ts";
import { Quorum, type QuorumHooks } from "./quorum.ts";
import { RaftStore } from "../raft/store.ts";
import { siteIdOf } from "./site_id.ts";
import { recordStart } from "./starts.ts";
import { PersistentWarnings } from "./persistent_warnings.ts";
import { Backoff, retry } from "../../host/retry.ts";
import { MAX_NODES } from "../config/limits.ts";

const RETRY_MS = 200;
const FULL_DISK_RETRY_MS = 1000;
/** A stop waits this long for the controller to move the node's partitions, and then as long for a new controller. */
const HAND_OVER_MS = 3000;

/** Ends a node that was decommissioned while it ran. That was asked for, and so is no failure of the process. */
export class Decommissioned extends StartupError {
  override name = "Decommissioned";
}

/** How the simulator watches a node. A real broker has none. */
export type ClusterHooks = PeerHooks & QuorumHooks;

/** This node's life in its cluster: finding it, registering, staying registered, and shutting down. */
export class Membership {
  readonly peers: Peers;
  metadata?: Metadata;
  #quorum?: Quorum;
  #formation?: Formation;
  #discovery?: Disposable;
  #joining?: Promise<unknown>;
  #merging?: Promise<void>;
  #noting?: Promise<void>;
  #hasJoined = false;
  #isDecommissioned = false;
  /** The disk's error, for as long as this start cannot be recorded. */
  #startStalledBy?: unknown;
  /** Why the last attempt to register failed. */
  #obstacle?: string;
  readonly #closing = new AbortController();
  readonly #expulsion = Promise.withResolvers<Error>();
  readonly #warnings: PersistentWarnings;

  private constructor(
    private readonly directory: DataDirectory,
    private readonly logs: LogStore,
    private readonly config: BrokerConfig,
    book: AddressBook,
    private readonly rescue: RecordRescue,
    private readonly partitionMemory: MemoryShare,
    private readonly hooks?: ClusterHooks,
  ) {
    const local = {
      standing: () => ({ ...this.#clusterStanding(), ...syncTimesOf(logs) }),
      nameOf: (directoryId: string) => this.#nameOf(directoryId),
    };
    this.peers = new Peers(directory, book, config.settings["broker.session.timeout.ms"], local, hooks);
    this.#warnings = new PersistentWarnings(
      directory.host,
      () => [this.unready, ...this.#rivals].map((problem) => problem && lineOf(problem)),
    );
    this.peers.duplicateFound.then(this.#expulsion.resolve);
    this.peers.onTick(() => this.#warnings.check());
  }

  static async open(
    directory: DataDirectory,
    logs: LogStore,
    config: BrokerConfig,
    rescue: RecordRescue,
    partitionMemory: MemoryShare,
    hooks?: ClusterHooks,
  ): Promise<Membership> {
    await prepareIdentity(directory, logs, config);
    const book = await AddressBook.open(directory);
    const membership = new Membership(directory, logs, config, book, rescue, partitionMemory, hooks);
    if (directory.identity.clusterId !== null) await membership.#openQuorum();
    return membership;
  }

  /** Resolves with the reason if the cluster will not have this node. */
  get expulsion(): Promise<Error> {
    return this.#expulsion.promise;
  }

  /** This node as the cluster knows it, once this process has registered. */
  get node(): NodeState | undefined {
    const node = this.lastRegistered;
    return node?.incarnation === this.peers.incarnation ? node : undefined;
  }

  /** This directory's node, even while the cluster knows it only from an earlier start. */
  get lastRegistered(): NodeState | undefined {
    return this.metadata?.image.nodeOfDirectory(this.directory.identity.directoryId);
  }

  /** The id under which the remote knows the site, once this node belongs to a cluster. */
  get siteId(): string | undefined {
    return this.metadata && siteIdOf(this.directory.identity, this.metadata);
  }

  /** A controller that has lost its majority keeps the title for a moment, but can do nothing with it. */
  get hasController(): boolean {
    const raft = this.#quorum?.raft;
    if (raft?.leader === undefined) return !this.node && this.peers.all().some(({ standing }) => standing.roll);
    return raft.leader !== raft.self || this.#quorum!.hearsMajority;
  }

  /** What keeps this node from taking writes, if anything. */
  get unready(): Problem | undefined {
    const wait = this.#wait;
    return wait && notReady(wait, this.peers.refusals.find(({ isNode }) => isNode)?.problem ?? this.#rivals[0]);
  }

  /** What only an operator can mend. */
  get faults(): Problem[] {
    return [...this.#rivals, ...this.peers.refusals.map(({ problem }) => problem)];
  }

  get #wait(): Wait | undefined {
    const { directory, config, peers } = this;
    const quorum = this.#quorum;
    if (this.#startStalledBy) return awaitedWrite(directory, this.#startStalledBy);
    if (quorum?.isMerging) return quorum.stalledBy ? awaitedWrite(directory, quorum.stalledBy) : AWAITED_MERGE;
    if (!quorum) return this.#formation?.wait ?? awaitedNodes("the other nodes");
    const awaited = this.hasController
      ? awaitedAdmission(quorum.image, this.node, this.#obstacle)
      : awaitedController(directory, config, peers, quorum);
    return awaited && quorum.stalledBy ? awaitedWrite(directory, quorum.stalledBy) : awaited;
  }

  get #rivals(): Problem[] {
    return rivalClusters(this.directory, this.config, this.peers);
  }

  /** Resolves once this process is registered in a cluster that serves, or with undefined if it was closed first. */
  join(endpoints: readonly Endpoint[], peerAddress: Address | undefined): Promise<NodeState | undefined> {
    return this.#joining = this.#join(endpoints, peerAddress);
  }

  /** Has the partitions that this node leads, and the controller's role, moved elsewhere if that can be done soon. */
  async controlledShutdown(): Promise<void> {
    const { node, metadata, peers } = this;
    if (!node || !metadata || !this.#hasJoined || peers.all().length === 0) return;
    const quorum = this.#quorum!;
    const { raft } = quorum;
    const stopping = metadata.submit({ kind: "stop", nodeId: node.id, incarnation: node.incarnation }, HAND_OVER_MS);
    stopping.catch(() => {});
    await quorum.until(() => this.node?.status !== "active" || !quorum.hearsMajority, HAND_OVER_MS);
    const hasSuccessor = () =>
      raft.log.voters.some((id) => quorum.image.nodeOfDirectory(id)?.status === "active" && peers.get(id));
    for (
      let ms = 0;
      ms < HAND_OVER_MS && raft.role === "leader" && hasSuccessor() && !quorum.isClosed;
      ms += RETRY_MS
    ) {
      quorum.transferLeadership();
      // Its vote may be needed, so it stays until the election is over.
      await quorum.until(() => raft.leader !== raft.self && raft.leader !== undefined, RETRY_MS);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#discovery?.[Symbol.dispose]();
    await Promise.all([this.peers.close(), this.#quorum?.close()]);
    await Promise.allSettled([this.#joining, this.#merging, this.#noting]);
  }

  async #join(endpoints: readonly Endpoint[], peerAddress: Address | undefined): Promise<NodeState | undefined> {
    const { directory, peers, config: { cluster } } = this;
    const { signal } = this.#closing;
    await this.#recordStart();
    if (signal.aborted) return undefined;
    this.#noting = noteRuns(directory); // Its syncs overlap those of the registration.
    if (cluster && peerAddress) {
      this.#formation = new Formation(directory, cluster, peers);
      peers.open(cluster, peerAddress, () => this.#quorum?.image.version ?? PROTOCOL.oldest);
      if (!cluster.peers) {
        this.#discovery = directory.host.network.discover(cluster.name, peerAddress, (address) => peers.learn(address));
      }
      await this.#formation.run(signal);
      if (signal.aborted) return undefined;
      if (!this.#quorum) await this.#openQuorum();
      if (signal.aborted) return void await this.#quorum!.close();
    }
    await this.#register(endpoints, this.config.nodeId);
    this.#stayRegistered(endpoints, this.node?.id ?? this.config.nodeId);
    if (cluster && !this.#quorum!.isClosed) await adoptName(directory, cluster.name);
    const quorum = this.#quorum!;
    if (!await quorum.until(() => this.node !== undefined && quorum.image.awaitedNodes === 0, Infinity)) {
      return undefined;
    }
    await establishAdmin(directory, this.config, this.metadata!, (command) => this.#submitUntilDone(command));
    await this.#noting;
    if (!await quorum.until(() => this.node !== undefined, Infinity) || quorum.isClosed) return undefined;
    this.#hasJoined = true;
    return this.node;
  }

  async #openQuorum(): Promise<void> {
    const { directory, config, peers } = this;
    this.#quorum = new Quorum(directory, peers, await RaftStore.open<MetadataRecord>(directory), this.hooks);
    this.metadata = new Metadata(
      directory.host,
      config,
      directory.identity.clusterId!,
      this.#quorum,
      peers,
      this.partitionMemory,
    );
    if (!config.cluster) return;
    const parts = {
      host: directory.host,
      config,
      logs: this.logs,
      rescue: this.rescue,
      peers,
      quorum: this.#quorum,
      metadata: this.metadata,
    };
    this.#merging = mergeWhenDiverged(parts, this.#closing.signal);
  }

  /** Waits for room on a full disk. */
  async #recordStart(): Promise<void> {
    const { directory } = this;
    const { signal } = this.#closing;
    const attempt = async () => {
      if (signal.aborted) return;
      try {
        await recordStart(directory, this.peers.incarnation, this.#quorum?.image);
        this.#startStalledBy = undefined;
      } catch (error) {
        if (!isShortage(error)) throw error;
        directory.reportFault(this.#startStalledBy = error);
        this.#warnings.check();
        if (!signal.aborted) throw error;
      }
    };
    // The first failure frees the directory's reserve of space, so the second attempt follows at once.
    const policy = { backoff: new Backoff(FULL_DISK_RETRY_MS), signal, isRetriable: isShortage };
    await attempt().catch((error) =>
      isShortage(error) ? retry(directory.host.clock, policy, attempt) : Promise.reject(error)
    );
  }

  /** Tries until it is done. Throws a `StartupError` if the controller refuses. */
  async #register(endpoints: readonly Endpoint[], nodeId: number | undefined): Promise<void> {
    const { directory: { identity }, config } = this;
    const command: Register = {
      kind: "register",
      nodeId,
      directoryId: identity.directoryId,
      incarnation: this.peers.incarnation,
      protocolVersion: PROTOCOL.version,
      isWitness: config.cluster?.isWitness ?? false,
      endpoints,
      uplink: config.uplink,
      downlinkPatterns: config.settings["downlink.topics"] ?? undefined,
      starts: identity.starts,
      replicaMemoryBytes: this.partitionMemory.limitBytes,
      ...reportLogs(this.logs),
    };
    try {
      await this.#submitUntilDone(command, (error) => {
        if (error.code === ErrorCode.InvalidRequest) return false;
        this.#obstacle = error.message;
        return true;
      });
      this.#obstacle = undefined;
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      if (this.#hasJoined && this.#checkDecommissioned()) throw new Decommissioned(`Stopped, as ${error.message}`);
      throw new StartupError(`Cannot run from ${this.directory.path}: ${error.message}`);
    }
  }

  /** Returns false if the node stops first. */
  async #submitUntilDone(command: Command, isRetriable: (error: KafkaError) => boolean = () => true): Promise<boolean> {
    const quorum = this.#quorum!;
    const { signal } = this.#closing;
    const isRetriableRefusal = (error: unknown) => error instanceof KafkaError && isRetriable(error);
    const policy = { backoff: new Backoff(RETRY_MS), signal, isRetriable: isRetriableRefusal };
    try {
      return await retry(this.directory.host.clock, policy, async () => {
        if (quorum.isClosed) return false;
        await this.metadata!.submit(command);
        return true;
      });
    } catch (error) {
      if (isRetriableRefusal(error)) return false;
      throw error;
    }
  }

  /**
   * A node that was running has seen its decommissioning begin in the metadata log. One that was cut off meanwhile learns
   * of it from the controller's roll. That is remembered, since the roll is left out while the controller is committing.
   */
  #checkDecommissioned(): boolean {
    const { directoryId } = this.directory.identity;
    return this.#isDecommissioned ||= this.lastRegistered?.leaving === "decommissioned" ||
      this.#quorum!.image.retiredDirectories.has(directoryId) ||
      this.peers.all().some(({ standing }) => standing.roll?.retired?.includes(directoryId));
  }

  /**
   * A node that was removed is sent no more of the log, and learns of it only from the controller's roll. A controller
   * that has gone back in time may not know the node at all, or only an earlier start of it. One of 0.1.0 has not
   * noted the node's downlink.
   */
  #stayRegistered(endpoints: readonly Endpoint[], nodeId: number | undefined): void {
    const { clusterId, directoryId } = this.directory.identity;
    let isRegistering = false;
    this.peers.onTick(() => {
      const { appliedOffset, image, raft } = this.#quorum!;
      const isRemoved = this.peers.all().some(({ standing: { roll, ...standing } }) =>
        standing.clusterId === clusterId && roll && (roll.offset >= appliedOffset || raft.leader === undefined) &&
        !roll.members.includes(directoryId)
      );
      const isForgotten = this.#hasJoined && !this.node && image.nodeOfDirectory(directoryId) !== undefined;
      const lacksDownlink = image.version >= 2 && this.config.settings["downlink.topics"] && this.node &&
        !this.node.downlinkPatterns;
      if (!(isRemoved || isForgotten || lacksDownlink) || isRegistering) return;
      isRegistering = true;
      this.#checkDecommissioned();
      this.#register(endpoints, nodeId).then(() => isRegistering = false, this.#expulsion.resolve);
    });
  }

  #clusterStanding(): Standing {
    const { clusterId } = this.directory.identity;
    const quorum = this.#quorum;
    if (clusterId === null) return { clusterId, expect: this.config.cluster?.expect };
    if (quorum?.raft.leader === undefined) return { clusterId, distrusts: quorum?.distrustedVoters };
    if (!quorum.raft.isActiveLeader) return { clusterId };
    const { appliedOffset: offset, image } = quorum;
    const members = Array.from(image.nodes.values(), (node) => node.directoryId);
    return { clusterId, roll: { offset, members, retired: [...image.retiredDirectories].slice(-MAX_NODES) } };
  }

  #nameOf(directoryId: string): string {
    const id = this.#quorum?.image.nodeOfDirectory(directoryId)?.id;
    const address = this.peers.book.addressOf(directoryId);
    return `${id === undefined ? "the node" : `node ${id}`}${address ? ` last at ${formatAddress(address)}` : ""}`;
  }
}

function syncTimesOf({ volumes }: LogStore): Pick<Standing, "syncMs" | "latestSyncMs"> {
  return {
    syncMs: Math.max(0, ...volumes.map(({ syncTimer }) => syncTimer.slowestMs)),
    latestSyncMs: Math.max(0, ...volumes.map(({ syncTimer }) => syncTimer.latestMs)),
  };
}
