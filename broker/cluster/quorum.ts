import { Listeners, Serial } from "../../host/async.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { isShortage } from "../../storage/context.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import * as is from "../base/shape.ts";
import { Image } from "../metadata/image.ts";
import { MetadataRecord } from "../metadata/records.ts";
import { hasGoneBack } from "../controller/restores.ts";
import type { Hello } from "../peers/handshake.ts";
import { method } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";
import { type Effect, type Entry, type Message, messageShape, type Snapshot, type Write } from "../raft/messages.ts";
import { Raft } from "../raft/raft.ts";
import type { RaftStore, Stored } from "../raft/store.ts";
import { Backoff, retry } from "../../host/retry.ts";

const ENTRIES_PER_SNAPSHOT = 200;
/** Entries can be large, and those since the snapshot are kept in memory. */
const PARTITION_STATES_PER_SNAPSHOT = 10_000;
const FULL_DISK_RETRY_MS = 1000;

const raftMessage = method("raft", messageShape(MetadataRecord), is.nothing);

/** For the simulator. */
export interface QuorumHooks {
  /** Called with what was read from disk, before Raft has taken a step. The callee must only read from it. */
  onRaftStart?(raft: Raft<MetadataRecord>): void;
}

/** Drives Raft with the disk, the peers and the time, and replays what it commits into the image. */
export class Quorum {
  readonly raft: Raft<MetadataRecord>;
  image: Image;
  /** The image holds the entries before this. */
  appliedOffset: number;
  /** The disk's error, for as long as a write waits to be tried again. */
  stalledBy?: unknown;
  readonly #store: RaftStore<MetadataRecord>;
  readonly #diskQueue = new Serial();
  readonly #imageListeners = new Listeners();
  readonly #stepListeners = new Listeners();
  readonly #closing = new AbortController();
  #statesSinceSnapshot = 0;
  #isNotificationDue = false;
  /** The snapshot of an early merge is committed only once it is stored here, so until then the image stays as it is. */
  #isAbandoning = false;

  constructor(
    private readonly directory: DataDirectory,
    private readonly peers: Peers,
    stored: Stored<MetadataRecord>,
    hooks?: QuorumHooks,
  ) {
    const { host, identity } = directory;
    this.#store = stored.store;
    const { ballot, entries, commitOffset } = stored;
    this.raft = new Raft(
      identity.directoryId,
      peers.incarnation,
      ballot,
      entries,
      commitOffset,
      peers.timeoutMs,
      host.random,
    );
    hooks?.onRaftStart?.(this.raft);
    this.image = Image.of(stored.entries.snapshot.records);
    this.appliedOffset = stored.entries.snapshot.offset;
    this.#updateObservers();
    peers.handle(raftMessage, (message, { peer }) => {
      if (!this.#isFromUntrustedVoter(message, peer)) this.#step(() => this.raft.receive(peer.directoryId, message));
    });
    peers.onTick(() => this.#step(() => this.raft.tick(peers.awakeMs)));
    peers.onChange(() =>
      this.#step(() => {
        if (this.raft.leader && peers.hasEnded(this.raft.leader)) this.raft.leaderHasEnded();
      })
    );
    this.#step(() => this.raft.tick(peers.awakeMs));
  }

  onImageChange(listener: () => void): Disposable {
    return this.#imageListeners.add(listener);
  }

  /** Calls back after anything has happened in Raft, heartbeats included, or to the peers. */
  onStep(listener: () => void): Disposable {
    return this.#stepListeners.add(listener);
  }

  /** Resolves with true as soon as `condition` holds, or with false at the timeout or on closing. */
  until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    if (condition()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const end = (isMet: boolean) => {
        timer[Symbol.dispose]();
        subscription[Symbol.dispose]();
        resolve(isMet);
      };
      const timer = this.directory.host.clock.after(timeoutMs, () => end(false));
      const subscription = this.onStep(() => condition() ? end(true) : this.isClosed && end(false));
      if (this.isClosed) end(false);
    });
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** From when the controller is found to lack committed metadata until the merged history is stored here. */
  get isMerging(): boolean {
    return this.raft.hasDiverged || this.#isAbandoning;
  }

  /** The directory ids of the other voters that do not answer. */
  get absentVoters(): string[] {
    const { log, self } = this.raft;
    return log.voters.filter((id) => id !== self && !this.peers.get(id));
  }

  /** The directory ids of the voters that answer, but have gone back in time and have not been registered since. */
  get restoredVoters(): string[] {
    return this.raft.log.voters.filter((id) => {
      const hello = this.peers.get(id)?.link.peer;
      return hello && this.#hasGoneBack(hello);
    });
  }

  get hearsMajority(): boolean {
    const absentCount = this.absentVoters.length;
    return absentCount === 0 || absentCount + this.restoredVoters.length < this.raft.log.voters.length / 2;
  }

  /** The directory ids of the voters that answer, but with which this node will elect nobody while others are away. */
  get distrustedVoters(): string[] {
    if (this.absentVoters.length === 0) return [];
    return [...new Set([...this.restoredVoters, ...this.raft.divergentNodes.filter((id) => this.peers.get(id))])];
  }

  /** The records that are in the log, but not yet in the image. */
  get pendingRecords(): MetadataRecord[] {
    const { log } = this.raft;
    return log.slice(Math.max(this.appliedOffset, log.snapshot.offset)).flatMap(({ records }) => records);
  }

  /** Whether this node leads, and the node `id` answers and stores the leader's log. */
  isFollowedBy(id: string): boolean {
    const { self, role, progress } = this.raft;
    return id === self
      ? role === "leader"
      : this.peers.get(id) !== undefined && (progress.get(id)?.matchOffset ?? 0) > 0;
  }

  propose(records: readonly MetadataRecord[], marks?: Pick<Entry<MetadataRecord>, "isEarly">): void {
    this.#step(() => this.raft.propose(records, marks));
  }

  transferLeadership(isWanted: (directoryId: string) => boolean = () => true): void {
    this.#step(() =>
      this.raft.transferLeadership((id) => isWanted(id) && this.image.nodeOfDirectory(id)?.status === "active")
    );
  }

  /** A snapshot of the current image. */
  snapshot(): Snapshot<MetadataRecord> {
    return this.raft.log.snapshotAt(this.appliedOffset, this.image.snapshot());
  }

  /** Goes over to another history, whose offsets may be lower. */
  abandon(snapshot: Snapshot<MetadataRecord>): void {
    this.#step(() => {
      this.raft.abandon(snapshot);
      this.appliedOffset = -1;
      this.#isAbandoning = true;
    });
    this.#diskQueue.run(() => Promise.resolve(this.#step(() => this.#isAbandoning = false)));
  }

  /** Stops taking part at once, and resolves when the disk is done with. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#stepListeners.notify();
    await this.#diskQueue.idle();
    await this.#store.log.close();
  }

  /**
   * A restored voter has forgotten entries, so it could help elect a leader that lacks them. Once every voter is there, its
   * word counts again, or a site whose nodes were all restored would never start. And it may stand for election once it has
   * an entry of a later term than any here, since a controller has then brought it up to date.
   */
  #isFromUntrustedVoter(message: Message<MetadataRecord>, sender: Hello): boolean {
    const isDoubtful = message.kind === "askVote"
      ? message.lastTerm <= this.raft.log.lastTerm
      : message.kind === "vote";
    return isDoubtful && this.#hasGoneBack(sender) && this.absentVoters.length > 0;
  }

  /** Even a registration that is not known to be committed proves that there was such a start. */
  #hasGoneBack({ directoryId, starts }: Hello): boolean {
    const pending = this.pendingRecords.flatMap((record) => record.kind === "node" ? [record.node] : []);
    const node = pending.findLast((node) => node.directoryId === directoryId) ??
      this.image.nodeOfDirectory(directoryId);
    return node !== undefined && hasGoneBack(node, starts);
  }

  #step(act: () => void): void {
    if (this.isClosed) return;
    act();
    const hasChanged = this.#applyCommitted() || this.#isNotificationDue;
    this.#isNotificationDue = false;
    const waiting: Effect<MetadataRecord>[] = [];
    for (const effect of this.raft.takeEffects()) {
      if (effect.kind === "send") this.#deliver(effect.to, effect.message);
      else waiting.push(effect);
    }
    if (waiting.length > 0) this.#diskQueue.run(() => this.#writeThenReply(waiting));
    if (hasChanged) this.#notifyImageListeners();
    this.#stepListeners.notify();
  }

  /** If a listener throws, those after it would go on with an old image, so the next step notifies all of them again. */
  #notifyImageListeners(): void {
    try {
      this.#imageListeners.notify();
    } catch (error) {
      this.#isNotificationDue = true;
      throw error;
    }
  }

  async #writeThenReply(effects: readonly Effect<MetadataRecord>[]): Promise<void> {
    try {
      for (const effect of effects) if (!("to" in effect)) await this.#writeWhenThereIsRoom(effect);
      await this.#store.log.sync();
    } catch (error) {
      // What is queued behind this must not be answered either.
      if (!this.isClosed) this.directory.reportFailedChange(error);
      this.#closing.abort();
      return this.#stepListeners.notify();
    }
    for (const effect of effects) if ("to" in effect) this.#deliver(effect.to, effect.message);
  }

  /** Raft's memory already has the write, so it cannot be skipped. Meanwhile the other voters carry on. */
  async #writeWhenThereIsRoom(write: Write<MetadataRecord>): Promise<void> {
    const { signal } = this.#closing;
    const policy = { backoff: new Backoff(FULL_DISK_RETRY_MS), signal, isRetriable: isShortage };
    await retry(this.directory.host.clock, policy, async () => {
      signal.throwIfAborted();
      try {
        await this.#store.write(write);
      } catch (error) {
        if (isShortage(error)) {
          this.stalledBy = error instanceof KafkaError ? error.cause : error;
          this.directory.reportFault(error);
        }
        throw error;
      }
    });
    this.stalledBy = undefined;
  }

  #deliver(to: string, message: Message<MetadataRecord>): void {
    if (this.isClosed) return;
    if (to === this.raft.self) this.#step(() => this.raft.receive(to, message));
    else this.peers.get(to)?.link.notify(raftMessage, message);
  }

  #applyCommitted(): boolean {
    const { log, commitOffset } = this.raft;
    if (this.appliedOffset === commitOffset || this.#isAbandoning) return false;
    if (this.appliedOffset < log.snapshot.offset) {
      this.image = Image.of(log.snapshot.records);
      this.appliedOffset = log.snapshot.offset;
    }
    for (const record of log.slice(this.appliedOffset, commitOffset).flatMap(({ records }) => records)) {
      this.image.apply(record);
      this.#statesSinceSnapshot += weightOf(record, this.image);
    }
    this.appliedOffset = commitOffset;
    this.#updateObservers();

    // A snapshot costs as much as there are partitions, so it waits until a good part of that has changed.
    const isWorthIt = commitOffset - log.snapshot.offset >= ENTRIES_PER_SNAPSHOT &&
      this.#statesSinceSnapshot >= this.image.partitionCount / 4;
    const isDue = isWorthIt || this.#statesSinceSnapshot >= PARTITION_STATES_PER_SNAPSHOT;
    if (isDue) {
      this.#statesSinceSnapshot = 0;
      this.raft.compact(this.snapshot());
    }
    return true;
  }

  #updateObservers(): void {
    this.raft.setObservers(Array.from(this.image.nodes.values(), ({ directoryId }) => directoryId));
  }
}

/** In partition states. Other records may be large, such as the uplink's, so the usual count of them brings a snapshot. */
function weightOf(record: MetadataRecord, { partitionCount }: Image): number {
  if (record.kind === "partitions") return record.changes.length;
  if (record.kind === "topic") return record.topic.partitions.length;
  return record.kind === "topicDeleted" ? 1 : Math.max(1, partitionCount / 4 / ENTRIES_PER_SNAPSHOT);
}
