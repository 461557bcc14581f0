import { Alarm, forEachConcurrently, Listeners } from "../../host/async.ts";
import { InvariantError } from "../../host/invariant.ts";
import { logBug } from "../../host/log_bug.ts";
import { messageOf } from "../../host/mod.ts";
import { ErrorCode, ignoreRefusal, KafkaError } from "../../protocol/errors.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import type { Log } from "../../storage/log.ts";
import { CONCURRENT_LOG_OPERATIONS, type LogStore, type StoredLog } from "../../storage/log_store.ts";
import type { Traffic } from "../base/traffic.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { BrokerConfig, TopicConfig } from "../config/mod.ts";
import type { ChangeMark } from "../metadata/change_log.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { TopicRef } from "../metadata/image.ts";
import type { TopicState } from "../metadata/records.ts";
import { isInternalTopic, unknownTopic, unknownTopicId } from "../metadata/topic_names.ts";
import { BackupHolds } from "./backup_holds.ts";
import { ClientsAhead } from "./clients_ahead.ts";
import { IsrReporter } from "./isr_reporter.ts";
import { type NamedTopicIdPartition, notLeader, Partition, type PartitionContext } from "./partition.ts";
import type { Recompressor } from "./recompressor.ts";
import { ReplicaHealth } from "./replica_health.ts";
import { TopicConfigs } from "./topic_configs.ts";
import { TopicWork } from "./topic_work.ts";
import { TrimQueue } from "./trim_queue.ts";

const RETRY_MS = 1000;
/** The longest that a leader refuses writes for each of the two things that it waits for before it closes its log. */
const CLOSING_WAIT_MS = 1000;
/** The listeners hear of a large topic's partitions in parts, so that the first are replicated while the rest open. */
const PARTITIONS_PER_NOTICE = 256;

interface ReplicasContext extends Cluster {
  readonly config: BrokerConfig;
  readonly space: DiskSpace;
  readonly traffic: Traffic;
  readonly recompressor: Recompressor;
}

/** What must happen before a log is removed, so that no record goes with it unnoticed. After a rejection it is tried again. */
export interface BeforeRemoval {
  /** For a partition that has moved to other nodes. Resolves once its leader has all that is committed in the log. */
  handOver(topic: TopicState, stored: StoredLog): Promise<void>;
  /** Reports the records, if any, that the uplink had not forwarded when their topic was deleted. */
  reportUnforwarded(stored: StoredLog): Promise<void>;
}

/** Keeps this node's partitions, and their directories, in step with the metadata. It visits only the topics that change. */
export class Replicas {
  readonly health: ReplicaHealth;
  readonly clientsAhead: ClientsAhead;
  readonly trims: TrimQueue;
  readonly backupHolds: BackupHolds;
  /** By topic id, then index. */
  readonly #partitions = new Map<string, Map<number, Partition>>();
  readonly #listeners = new Listeners<readonly Partition[]>();
  readonly #diskWork: TopicWork;
  readonly #retry: Alarm;
  readonly #isrReporter: IsrReporter;
  readonly #context: PartitionContext;
  /** The logs that have served in this process. */
  readonly #served = new WeakSet<Log>();
  /** The logs of partitions that have moved away, and whether their leaders are known to have their records. */
  readonly #handOvers = new WeakMap<Log, "running" | "done">();
  /** The leaders that retire instead of entering their next epoch. */
  readonly #closing = new Set<Partition>();
  readonly #configs: TopicConfigs;
  readonly #metadata: Metadata;
  readonly #nodeId: number;
  #subscription?: Disposable;
  /** How much of the image the partitions show. */
  #mark?: ChangeMark;

  constructor(
    private readonly directory: DataDirectory,
    private readonly logs: LogStore,
    { config, metadata, nodeId, peers, space, traffic, recompressor }: ReplicasContext,
    private readonly beforeRemoval: BeforeRemoval,
  ) {
    this.#configs = new TopicConfigs(config, nodeId);
    this.#metadata = metadata;
    this.#nodeId = nodeId;
    this.health = new ReplicaHealth({ metadata, peers, nodeId }, logs, config);
    this.clientsAhead = new ClientsAhead(directory.host.clock);
    this.trims = new TrimQueue(space);
    this.backupHolds = new BackupHolds(directory.host.clock);
    this.#diskWork = new TopicWork(directory.host.clock);
    this.#retry = new Alarm(directory.host.clock, () => this.#reconcile(undefined));
    this.#isrReporter = new IsrReporter(directory.host.clock, metadata);
    this.#context = {
      clock: directory.host.clock,
      space,
      trims: this.trims,
      backupHolds: this.backupHolds,
      recompressor,
      traffic,
      nodeId,
      health: this.health,
      maxTransactionMs: config.settings["transaction.max.timeout.ms"],
      node: (id) => metadata.image.nodes.get(id),
      isFull: (id) => peers.get(metadata.image.directoryOf(id))?.standing.isFull ?? false,
      onIsrProposal: this.#isrReporter.add,
      onLeadershipFailed: () => this.#subscription && this.#retry.ringWithin(RETRY_MS),
      onLeadershipDeferred: (partition) => this.#subscription && this.#lead(partition),
    };
  }

  /** Call once the image is current: an old one would make good directories look unknown. */
  start(): void {
    this.#subscription = this.#metadata.onChange(() => this.#reconcile(this.#mark));
    this.logs.onFailure(() => this.#dropFailed());
    this.#reconcile(undefined);
  }

  /** Resolves once the current image's partitions of these topics, or of all, are open or have failed to open. */
  settled(topicNames?: readonly string[]): Promise<void> {
    return this.#diskWork.idle(topicNames);
  }

  /** Calls back after each change of the metadata, and when partitions open or close, with those that may have changed. */
  onChange(listener: (changed: readonly Partition[]) => void): Disposable {
    return this.#listeners.add(listener);
  }

  all(): Partition[] {
    return [...this.#partitions.values()].flatMap((partitions) => [...partitions.values()]);
  }

  find({ topicId, index }: TopicIdPartition): Partition | undefined {
    return this.#partitions.get(topicId)?.get(index);
  }

  partition(topicName: string, index: number): Partition | undefined {
    const topic = this.#metadata.image.topics.get(topicName);
    return topic && this.#partitions.get(topic.id)?.get(index);
  }

  /** The partition that a client names, which this node must lead. Throws what the client needs to hear otherwise. */
  leader(topicRef: TopicRef, index: number, clientEpoch?: number): Partition {
    const topic = this.#metadata.image.topic(topicRef);
    if (!topic) throw "id" in topicRef ? unknownTopicId(topicRef.id) : unknownTopic(topicRef.name);
    if (!topic.partitions[index]) {
      throw new KafkaError(
        ErrorCode.UnknownTopicOrPartition,
        `Topic ${topic.name} has no partition ${index}; its last is ${topic.partitions.length - 1}`,
      );
    }
    const partition = this.#partitions.get(topic.id)?.get(index);
    if (!partition) throw notLeader(`${topic.name}-${index}`);
    this.clientsAhead.note(partition, clientEpoch);
    partition.checkLeader(clientEpoch);
    return partition;
  }

  /**
   * Takes a partition out of service while `change` replaces its log, and then serves whichever the store has. Returns
   * false, having done nothing, if that is not possible now.
   */
  whileClosed(partition: Partition, change: () => Promise<void>): Promise<boolean> {
    const { promise, resolve, reject } = Promise.withResolvers<boolean>();
    const { topicName } = partition.id;
    this.#diskWork.run(topicName, async () => {
      try {
        const isClosed = await this.#takeOutOfService(partition);
        if (isClosed) await change();
        resolve(isClosed);
      } catch (error) {
        reject(error);
      }
      this.#tend(topicName);
    });
    return promise;
  }

  /** Answers every request that waits on a partition. The logs stay open for their store to close. */
  async close(): Promise<void> {
    this.#subscription?.[Symbol.dispose]();
    this.#subscription = undefined;
    this.#retry[Symbol.dispose]();
    this.#isrReporter[Symbol.dispose]();
    await this.settled();
    for (const partition of this.all()) partition.retire();
  }

  /** A leader stops as a new epoch begins, so nothing that it proposed or sent in the old one can take effect later. */
  async #takeOutOfService(partition: Partition): Promise<boolean> {
    const { id: { topicName, topicId, index }, log } = partition;
    const isServed = () => this.find(partition.id) === partition;
    if (!this.#subscription || !isServed()) return false;
    if (partition.isLeader) {
      if (!this.#metadata.controller) return false;
      // Writes that are under way get their answers, or a producer that is not idempotent would store them twice.
      using _ = isInternalTopic(topicName) ? undefined : log.makeReadOnly();
      await partition.whenCommitted(log.endOffset, CLOSING_WAIT_MS);
      const { leaderEpoch } = partition;
      this.#closing.add(partition);
      await this.#metadata.submit({ kind: "renewLeadership", topicId, index, leaderEpoch }, CLOSING_WAIT_MS)
        .catch(ignoreRefusal).finally(() => this.#closing.delete(partition));
      if (partition.isLeader) return false;
    }
    if (isServed()) {
      this.#retire(partition);
      this.#listeners.notify([partition]);
    }
    return log.isOpen && this.#holds(this.#metadata.image.topicsById.get(topicId), index);
  }

  #dropFailed(): void {
    const open = new Set(this.logs.all().map(({ log }) => log));
    const failed = this.all().filter(({ log }) => !open.has(log));
    for (const partition of failed) this.#retire(partition);
    this.#listeners.notify(failed);
  }

  /** A topic's settings on this node, whether or not it has a replica here. */
  configOf(topic: TopicState): TopicConfig {
    return this.#configs.of(this.#metadata.image, topic);
  }

  /** Without a mark it looks at everything. Synchronous with the image, so that no request is served under an old state. */
  #reconcile(since: ChangeMark | undefined): void {
    const { image } = this.#metadata;
    const topics = image.changes.topicsSince(since);
    const { mark } = image.changes;
    this.#mark = undefined; // So that all is looked at again if a listener throws.
    if (topics === "all") {
      this.#configs.clear();
      this.#listeners.notify(this.all().map((partition) => this.#update(partition)));
    } else {
      const ids = new Set(topics.map(({ id }) => id));
      const partitions = [...ids].flatMap((id) => [...this.#partitions.get(id)?.values() ?? []]);
      this.#listeners.notify(partitions.filter((it) => this.#isStale(it)).map((it) => this.#update(it)));
    }
    this.#mark = mark;
    const names = topics === "all"
      ? [...image.topics.keys(), ...this.logs.all().map(({ topicName }) => topicName)]
      : topics.map(({ name }) => name);
    for (const name of new Set(names)) this.#tend(name);
  }

  #isStale({ id, state, config, isReadOnly }: Partition): boolean {
    const { image } = this.#metadata;
    const topic = image.topicsById.get(id.topicId);
    return topic?.partitions[id.index] !== state || this.configOf(topic) !== config ||
      isReadOnly !== !!topic.copy;
  }

  #update(partition: Partition): Partition {
    const { image } = this.#metadata;
    const { topicId, index } = partition.id;
    const topic = image.topicsById.get(topicId);
    const hasEnded = this.#closing.has(partition) && topic?.partitions[index].leaderEpoch !== partition.leaderEpoch;
    if (topic && this.#holds(topic, index) && !hasEnded) {
      partition.update(topic.partitions[index], this.configOf(topic), { isReadOnly: !!topic.copy });
    } else this.#retire(partition);
    return partition;
  }

  #lead(partition: Partition): void {
    if (this.find(partition.id) === partition) this.#listeners.notify([this.#update(partition)]);
  }

  #retire(partition: Partition): void {
    const { topicId, index } = partition.id;
    const partitions = this.#partitions.get(topicId)!;
    partitions.delete(index);
    if (partitions.size === 0) this.#partitions.delete(topicId);
    partition.retire();
  }

  /** Brings the directories of a topic name in line with the image. */
  #tend(topicName: string): void {
    const hasWork = this.#diskWork.isBusyWith(topicName) || this.#unopened(topicName).length > 0 ||
      this.#unwanted(topicName).length > 0;
    if (!hasWork || !this.#subscription) return;
    this.#diskWork.run(topicName, async () => {
      try {
        await this.#removeUnwanted(topicName);
        await this.#openWanted(topicName);
      } catch (error) {
        if (error instanceof InvariantError) return logBug(this.directory.host.logger, "Opening a partition", error);
        // The store has already reported the fault to the directory concerned.
        this.directory.host.logger.debug(`Cannot open or remove a partition for now: ${messageOf(error)}`);
        this.#retry.ringWithin(RETRY_MS);
      }
    });
  }

  #unwanted(topicName: string): StoredLog[] {
    return this.logs.ofTopic(topicName).filter((stored) => !this.#holds(this.#topicOf(stored), stored.index));
  }

  #unopened(topicName: string): NamedTopicIdPartition[] {
    const topic = this.#metadata.image.topics.get(topicName);
    if (!topic) return [];
    const open = this.#partitions.get(topic.id);
    return [...topic.partitions.keys().filter((index) => !open?.has(index) && this.#holds(topic, index))]
      .map((index) => ({ topicName, topicId: topic.id, index }));
  }

  async #removeUnwanted(topicName: string): Promise<void> {
    await forEachConcurrently(this.#unwanted(topicName), CONCURRENT_LOG_OPERATIONS, async (stored) => {
      if (this.#isToGo(stored)) await this.#diskWork.inTurn(() => this.#remove(stored));
    });
  }

  async #remove(stored: StoredLog): Promise<void> {
    // The partition may have come back while this waited its turn.
    if (!this.#isToGo(stored)) return;
    if (this.#isDisposable(stored)) {
      await this.beforeRemoval.reportUnforwarded(stored);
      return await this.logs.delete(stored);
    }
    const path = await this.logs.setAside(stored);
    this.directory.host.logger.warn(`${stored.log.directory} belongs to no partition of this node; it is now ${path}`);
  }

  #isToGo(stored: StoredLog): boolean {
    return !this.#holds(this.#topicOf(stored), stored.index) && this.#isHandedOver(stored);
  }

  /** Starts a hand-over if one is needed. That waits for another node, so it must not hold up the work on the disk. */
  #isHandedOver(stored: StoredLog): boolean {
    const { log, topicId, index } = stored;
    const topic = topicId === undefined ? undefined : this.#topicOf(stored);
    if (!topic?.partitions[index] || this.#handOvers.get(log) === "done") return true;
    if (this.#handOvers.has(log)) return false;
    this.#handOvers.set(log, "running");
    this.beforeRemoval.handOver(topic, stored).then(() => {
      // The partition may have come back meanwhile.
      if (this.#handOvers.has(log)) this.#handOvers.set(log, "done");
      this.#tend(stored.topicName);
    }, (error) => {
      if (error instanceof InvariantError) throw error;
      this.directory.host.logger.debug(
        `Cannot compare ${log.directory} with its leader's for now: ${messageOf(error)}`,
      );
      this.#handOvers.delete(log);
      this.#retry.ringWithin(RETRY_MS);
    });
    return false;
  }

  /** A log is deleted, rather than set aside, only on evidence that the topic was deleted, or that the partition has been copied elsewhere. */
  #isDisposable(stored: StoredLog): boolean {
    const { topicId, index, log } = stored;
    const { image } = this.#metadata;
    if (topicId === undefined) return false;
    const state = this.#topicOf(stored)?.partitions[index];
    if (!state) return image.deletedTopicIds.has(topicId);
    return this.#served.has(log) || state.isr.length > 1;
  }

  async #openWanted(topicName: string): Promise<void> {
    const opened: Partition[] = [];
    try {
      await forEachConcurrently(this.#unopened(topicName), CONCURRENT_LOG_OPERATIONS, async (id) => {
        const partition = await this.#open(id);
        if (partition && opened.push(partition) >= PARTITIONS_PER_NOTICE) this.#listeners.notify(opened.splice(0));
      });
    } finally {
      if (opened.length > 0) this.#listeners.notify(opened);
    }
  }

  async #open(id: NamedTopicIdPartition): Promise<Partition | undefined> {
    if (!this.#mayOpen(id)) return;
    const { topicName, index, topicId } = id;
    const stored = this.logs.find(topicName, index, topicId) ??
      await this.#diskWork.inTurn(async () =>
        this.#mayOpen(id) ? await this.logs.ensure(topicName, index, topicId) : undefined
      );
    // If the image has changed meanwhile, another round is already queued.
    const topic = this.#metadata.image.topicsById.get(id.topicId);
    if (!stored?.log.isOpen || !topic || !this.#holds(topic, id.index)) return;
    const partition = new Partition(this.#context, id, stored.log, stored.volume);
    this.#served.add(stored.log);
    this.#handOvers.delete(stored.log);
    partition.update(topic.partitions[id.index], this.configOf(topic), {
      isReadOnly: !!topic.copy,
    });
    this.#partitions.set(topic.id, (this.#partitions.get(topic.id) ?? new Map()).set(id.index, partition));
    return partition;
  }

  #mayOpen(id: TopicIdPartition): boolean {
    const topic = this.#metadata.image.topicsById.get(id.topicId);
    // The log of one that is offline may be on a disk that will come back, so it must not be made anew on another.
    return !!this.#subscription && this.#holds(topic, id.index) &&
      !topic!.partitions[id.index].offline?.includes(this.#nodeId);
  }

  #holds(topic: TopicState | undefined, index: number): boolean {
    // The id is no longer this node's if another directory has taken it over.
    const isOwnId = this.#metadata.image.nodes.get(this.#nodeId)?.directoryId === this.directory.identity.directoryId;
    return isOwnId && (topic?.partitions[index]?.replicas.includes(this.#nodeId) ?? false);
  }

  #topicOf({ topicId, topicName }: StoredLog): TopicState | undefined {
    const topic = this.#metadata.image.topics.get(topicName);
    // A copy of a directory under another name has the topic's id too.
    return topicId === undefined || topicId === topic?.id ? topic : undefined;
  }
}
