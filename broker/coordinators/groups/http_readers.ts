/**
 * The HTTP readers of one shard's groups. They are not members, and need no rebalance: a reader that has read past a
 * partition's committed offset has a lease on it, until it commits or expires. Positions are kept in memory only, so after
 * a failover readers go on from what was committed. Consumer instances are in the log, and outlive their coordinator.
 *
 * Peers call the methods by name (http_reader_operations.ts), so those names cannot change.
 */
import { Alarm } from "../../../host/async.ts";
import type { Clock } from "../../../host/mod.ts";
import { ErrorCode, KafkaError, quote } from "../../../protocol/errors.ts";
import * as is from "../../base/shape.ts";
import { keyOf, TopicIdPartition } from "../../metadata/commands.ts";
import type { Metadata } from "../../cluster/metadata.ts";
import type { ShardLog } from "../runtime/shard_log.ts";
import type { Group, MemberGeneration } from "./group.ts";
import type { ShardMemory } from "./memory.ts";
import type { OffsetEntry } from "./offset_table.ts";
import type { Offsets } from "./offsets.ts";
import type { GroupRecord, InstanceRecord } from "./records.ts";
import { SHARE_TYPE } from "./share/share_group.ts";

const INSTANCE_LIFETIME_MS = 300_000;
const READER_BYTES = 1024;
/** For a position, and the move that led to it. */
const POSITION_BYTES = 320;
/** For each byte of an instance's JSON, once that is parsed. */
const BYTES_PER_JSON_BYTE = 4;
const SWEEP_INTERVAL_MS = 10_000;
/** A reset leaves its number in the offset's metadata, where it survives a failover and invalidates older cursors. */
const RESET_MARK = /^reset (\d{1,15})$/;
const NOT_A_MEMBER = { memberId: "", groupInstanceId: null, generationId: -1 };

/** A consumer instance of Confluent's REST proxy. */
export const Instance = is.object({
  /** Random. It tells a retry of the call that created the instance from another call for the same name. */
  creationId: is.string,
  format: is.oneOf("json", "binary", "text"),
  startsAt: is.oneOf("earliest", "latest"),
  commitsItself: is.boolean,
  /** Strimzi's scripts commit the next offset to read, and Confluent's the last that was read. */
  commitsNextOffset: is.boolean,
  timeoutMs: is.number,
  topics: is.optional(is.array(is.string)),
  pattern: is.optional(is.string),
  /** Manually assigned partitions, which it reads without leases. */
  assigned: is.optional(is.array(TopicIdPartition)),
  /** By partition key: the offset of a seek, kept until it has read from there and committed. */
  seeks: is.optional(is.record(is.integer)),
  /**
   * By partition key, until they are committed: the offsets after its latest page and after its furthest. A commit of
   * one of these names the next record to read, and must still do so at another coordinator.
   */
  pageEnds: is.optional(is.record(is.array(is.integer))),
  /** Its script has been seen to commit the next offset to read, though it did not say that it would. */
  hasNamedNextOffset: is.optional(is.boolean),
});
export type Instance = is.Infer<typeof Instance>;

export const ReaderId = is.object({
  group: is.string,
  name: is.string,
});
export type ReaderId = is.Infer<typeof ReaderId>;

export const Position = is.object({ ...TopicIdPartition.fields, offset: is.integer });
export type Position = is.Infer<typeof Position>;

/** A change of a reader's position to `offset`, on condition that it is still the one that was `seen`. */
export const Move = is.object({ ...Position.fields, seen: is.nullable(is.integer) });
export type Move = is.Infer<typeof Move>;

/** The group's and one reader's progress in a partition. */
export const PartitionProgress = is.object({
  committed: is.nullable(is.integer),
  metadata: is.string,
  /** The number of the last reset of its offset, or 0. Resets are numbered within a topic. */
  resetNumber: is.integer,
  /** Where this reader is, which is the committed offset unless it has read on or sought. */
  position: is.nullable(is.integer),
  isLeasedToOther: is.boolean,
});
export type PartitionProgress = is.Infer<typeof PartitionProgress>;

/** Only an instance's reads have ids. */
export const ReadOptions = is.object({ readId: is.optional(is.string) });
export type ReadOptions = is.Infer<typeof ReadOptions>;

interface Reader {
  instance?: Instance;
  /** By partition key: how far it has read. For all but an assigned instance, these are its leases. */
  readonly positions: Map<string, Position>;
  expiryMs: number;
  instanceBytes: number;
  chargedBytes: number;
  /**
   * An instance's latest read, and its moves until their page is all but sent. A client that asks again has given up on
   * the read before, though that one's node may not have noticed.
   */
  read?: { readonly id: string; unsent: readonly Move[] };
}

/** What the readers need of the shard that they belong to. */
interface ShardOfReaders {
  readonly log: ShardLog<GroupRecord>;
  readonly offsets: Offsets;
  readonly memory: ShardMemory;
  group(groupId: string): Group | undefined;
  commitOffsets(groupId: string, sender: MemberGeneration, offsets: readonly OffsetEntry[]): Promise<ErrorCode>;
  keepOffsets(groupId: string): void;
  deleteGroup(groupId: string): Promise<ErrorCode>;
}

export class HttpReaders {
  /** By group, then name. */
  readonly #groups = new Map<string, Map<string, Reader>>();
  readonly #alarm: Alarm;

  constructor(
    private readonly shard: ShardOfReaders,
    private readonly clock: Clock,
    private readonly metadata: Metadata,
  ) {
    this.#alarm = new Alarm(clock, () => this.#sweep());
  }

  apply({ key, value }: InstanceRecord): void {
    if (!value) return this.#remove(key);
    const reader = this.#find(key) ?? this.#add(key);
    reader.instance = JSON.parse(new TextDecoder().decode(value.json));
    reader.instanceBytes = BYTES_PER_JSON_BYTE * value.json.length;
    this.#charge(key, reader);
    reader.expiryMs = this.clock.monotonicMs() + INSTANCE_LIFETIME_MS;
  }

  close(): void {
    this.#alarm[Symbol.dispose]();
  }

  countIn(group: string): number {
    return this.#readersOf(group).length;
  }

  async create(id: ReaderId, instance: Instance): Promise<void> {
    this.#refuseShareGroup(id.group);
    const existing = this.#find(id);
    if (existing?.instance?.creationId === instance.creationId) return await this.#confirm();
    if (existing) {
      throw new KafkaError(
        ErrorCode.DuplicateResource,
        `Group ${quote(id.group)} already has a consumer ${quote(id.name)}`,
      );
    }
    this.#requireRoom(id, bytesOfInstance(instance));
    await this.#store(id, instance);
  }

  /** Using an instance keeps it alive. A `readId` begins a read. The positions leave out a page that is being sent. */
  async use(
    id: ReaderId,
    { isToRead, readId }: ReadOptions & { isToRead?: boolean } = {},
  ): Promise<{ instance: Instance; positions: Position[] }> {
    const reader = await this.#instanceOf(id);
    if (isToRead && !reader.instance!.pageEnds) await this.#store(id, { ...reader.instance!, pageEnds: {} });
    reader.expiryMs = this.clock.monotonicMs() + INSTANCE_LIFETIME_MS;
    if (readId !== undefined && readId !== reader.read?.id) {
      this.giveBack(id, reader.read?.unsent ?? []);
      reader.read = { id: readId, unsent: [] };
    }
    const positions = new Map(reader.positions);
    for (const { seen, ...target } of reader.read?.unsent ?? []) {
      if (positions.get(keyOf(target))?.offset !== target.offset) continue;
      if (seen === null) positions.delete(keyOf(target));
      else positions.set(keyOf(target), { ...target, offset: seen });
    }
    return { instance: reader.instance!, positions: [...positions.values()] };
  }

  /** Returns whether a read may send the end of its page, which then counts as received. Safe to repeat. */
  finishRead(id: ReaderId, readId: string): boolean {
    const reader = this.#find(id);
    if (!reader || isReplaced(reader, readId)) return false;
    reader.read = { id: readId, unsent: [] };
    return true;
  }

  /** Sets the subscription or the manual assignment, and drops the positions that were not committed. */
  async choose(id: ReaderId, choice: Pick<Instance, "topics" | "pattern" | "assigned" | "seeks">): Promise<void> {
    const { instance, positions } = await this.#instanceOf(id);
    const { topics, pattern, assigned, seeks } = choice;
    if (!assigned && (topics || pattern)) this.#requireNoMembers(id.group);
    const chosen = { ...instance!, topics, pattern, assigned, seeks };
    this.#requireRoom(id, bytesOfInstance(chosen) - bytesOfInstance(instance!));
    positions.clear();
    await this.#store(id, chosen);
  }

  async seek(id: ReaderId, targets: readonly Position[]): Promise<void> {
    const { instance, positions } = await this.#instanceOf(id);
    const seeks = Object.fromEntries(targets.map((target) => [keyOf(target), target.offset]));
    const sought = { ...instance!, seeks: { ...instance!.seeks, ...seeks } };
    this.#requireRoom(id, bytesOfInstance(sought) - bytesOfInstance(instance!));
    for (const target of targets) positions.delete(keyOf(target));
    await this.#store(id, sought);
  }

  /** Ends a reader, and with it its leases. */
  async dismiss(id: ReaderId): Promise<void> {
    if (this.#find(id)?.instance) await this.#store(id, null);
    else this.#remove(id);
  }

  /** Changes no position. Unless `mayShare` or manually assigned, refuses a group that has members. */
  async look(
    id: ReaderId,
    partitions: readonly TopicIdPartition[],
    { mayShare } = { mayShare: false },
  ): Promise<PartitionProgress[]> {
    this.shard.keepOffsets(id.group);
    await this.#confirm();
    this.#refuseShareGroup(id.group);
    if (!mayShare && !this.#find(id)?.instance?.assigned) this.#requireNoMembers(id.group);
    return partitions.map((partition) => this.#progressOf(id, partition));
  }

  /** Advances the reader and leases it each partition where nothing has changed since `look`. Safe to repeat. */
  async take(
    id: ReaderId,
    moves: readonly Move[],
    leaseMs: number,
    { readId }: ReadOptions = {},
  ): Promise<boolean[]> {
    const held = this.#find(id)?.positions;
    this.#requireRoom(id, POSITION_BYTES * moves.filter((move) => !held?.has(keyOf(move))).length);
    const reader = this.#find(id) ?? this.#add(id);
    if (isReplaced(reader, readId)) {
      throw new KafkaError(ErrorCode.FencedInstanceId, "A later read has taken this one's place");
    }
    if (!reader.instance) reader.expiryMs = this.clock.monotonicMs() + leaseMs;
    const granted = moves.map(({ seen, ...target }) => {
      const { position, isLeasedToOther } = this.#progressOf(id, target);
      if (isLeasedToOther || (position !== seen && reader.positions.get(keyOf(target))?.offset !== target.offset)) {
        return false;
      }
      reader.positions.set(keyOf(target), target);
      return true;
    });
    this.#charge(id, reader);
    const made = moves.filter((_, at) => granted[at]);
    if (readId !== undefined) reader.read = { id: readId, unsent: made };
    const { instance } = reader;
    if (!instance || instance.commitsNextOffset || made.length === 0) return granted;
    try {
      await this.#store(id, { ...instance, pageEnds: this.#pageEndsAfter(id.group, instance, made) });
    } catch (error) {
      this.giveBack(id, made);
      throw error;
    }
    return granted;
  }

  /**
   * Undoes moves whose records never arrived, in each partition where nothing has followed them. Safe to repeat. Those of
   * an unfinished `readId` that has been replaced are undone already, and its successor may have made the same.
   */
  giveBack(id: ReaderId, moves: readonly Move[], { readId }: ReadOptions = {}): void {
    const reader = this.#find(id);
    if (!reader || isReplaced(reader, readId)) return;
    const { positions } = reader;
    for (const { seen, ...target } of moves) {
      if (positions.get(keyOf(target))?.offset !== target.offset) continue;
      positions.delete(keyOf(target));
      if (seen !== null && seen !== this.#progressOf(id, target).position) {
        positions.set(keyOf(target), { ...target, offset: seen });
      }
    }
  }

  /**
   * Commits offsets in one of four modes:
   * - `exact` commits them as given.
   * - `forward` keeps an offset that is further already, as when another reader took over an expired lease, or that has
   *   been reset since the target's `resetNumber`.
   * - `initial` commits only where there is no offset yet.
   * - `reset` also moves every reader of those partitions to the new offsets.
   *
   * A target `wasNamed` if an instance's client gave that very offset.
   */
  async commit(
    id: ReaderId,
    targets: readonly (Position & { metadata?: string; resetNumber?: number; wasNamed?: boolean })[],
    mode: "forward" | "initial" | "exact" | "reset",
  ): Promise<void> {
    const { group } = id;
    this.#refuseShareGroup(group);
    this.#requireNoMembers(group);
    const commitTimestamp = this.clock.wallMs();
    const newMark = mode === "reset" ? `reset ${this.#lastResetOf(group, targets[0].topicId) + 1}` : undefined;
    const offsets = targets.map(({ topicId, index, offset, metadata: given = "", resetNumber = Infinity }) => {
      const topic = this.metadata.image.topicsById.get(topicId);
      if (!topic?.partitions[index]) throw new KafkaError(ErrorCode.InconsistentTopicId, "The topic has been deleted");
      const key = { group, topic: topic.name, partition: index };
      const old = this.shard.offsets.appended.get(key);
      const lastReset = old?.topicId === topicId ? resetNumberIn(old.metadata) : 0;
      const isKept = old?.topicId === topicId &&
        (mode === "initial" || (mode === "forward" && (old.offset > offset || lastReset > resetNumber)));
      const metadata = newMark ?? (mode === "forward" && lastReset > 0 ? old!.metadata : given);
      return { key, value: isKept ? old : { offset, leaderEpoch: -1, metadata, commitTimestamp, topicId } };
    });
    const own = this.#find(id)?.instance;
    if (own && !own.hasNamedNextOffset && targets.some(({ wasNamed }) => wasNamed)) {
      check(this.#append(id, { ...own, hasNamedNextOffset: true }));
    }
    const errorCode = await this.shard.commitOffsets(group, NOT_A_MEMBER, offsets);
    if (errorCode === ErrorCode.PolicyViolation) throw new KafkaError(errorCode, this.shard.memory.refuse(group));
    check(errorCode);

    for (const [name, reader] of mode === "initial" ? [] : this.#readersOf(group)) {
      if (name !== id.name && mode !== "reset") continue;
      const isDone = (target: Position) =>
        mode === "reset" || (reader.positions.get(keyOf(target))?.offset ?? 0) <= target.offset;
      // A seek that has not been followed yet outlasts a commit of what was read before it.
      const reached = new Set(targets.map(keyOf).filter((key) => mode === "reset" || reader.positions.has(key)));
      for (const target of targets.filter(isDone)) reader.positions.delete(keyOf(target));
      const { instance } = reader;
      const seeks = Object.entries(instance?.seeks ?? {});
      if (seeks.some(([key]) => reached.has(key))) {
        await this.#store({ group, name }, {
          ...instance!,
          seeks: Object.fromEntries(seeks.filter(([key]) => !reached.has(key))),
        });
      } else if (!instance && reader.positions.size === 0) this.#remove({ group, name });
    }
  }

  async deleteGroup({ group }: ReaderId): Promise<void> {
    this.#requireNoMembers(group);
    check(await this.shard.deleteGroup(group));
    for (const [name] of this.#readersOf(group)) await this.dismiss({ group, name });
  }

  #progressOf({ group, name }: ReaderId, partition: TopicIdPartition): PartitionProgress {
    const key = keyOf(partition);
    const topic = this.metadata.image.topicsById.get(partition.topicId)?.name ?? "";
    const offsetKey = { group, topic, partition: partition.index };
    const { offset: committed = null, metadata = "" } = this.shard.offsets.read(offsetKey) ?? {};
    const own = this.#find({ group, name });
    const isLeased = this.#readersOf(group).some(([, other]) =>
      other !== own && !other.instance?.assigned && other.positions.has(key)
    );
    return {
      committed,
      metadata,
      resetNumber: resetNumberIn(metadata),
      position: own?.positions.get(key)?.offset ?? own?.instance?.seeks?.[key] ?? committed,
      isLeasedToOther: !own?.instance?.assigned && (isLeased || this.shard.offsets.isUnstable(offsetKey)),
    };
  }

  #pageEndsAfter(group: string, { pageEnds = {} }: Instance, moves: readonly Move[]): Instance["pageEnds"] {
    const committed = new Map(
      this.shard.offsets.readAll(group).map(({ key, value }) => [
        keyOf({ topicId: value.topicId, index: key.partition }),
        value.offset,
      ]),
    );
    const isOpen = ([key, ends]: [string, readonly number[]]) =>
      this.metadata.image.topicsById.has(key.slice(0, key.lastIndexOf("-"))) &&
      Math.max(...ends) > (committed.get(key) ?? -1);
    const open = new Map(Object.entries(pageEnds).filter(isOpen));
    for (const move of moves) {
      open.set(keyOf(move), [move.offset, Math.max(move.offset, ...open.get(keyOf(move)) ?? [])]);
    }
    return Object.fromEntries(open);
  }

  #lastResetOf(group: string, topicId: string): number {
    return this.shard.offsets.appended.entriesOf(group)
      .reduce((last, { value }) => value.topicId === topicId ? Math.max(last, resetNumberIn(value.metadata)) : last, 0);
  }

  #refuseShareGroup(group: string): void {
    if (this.shard.group(group)?.type !== SHARE_TYPE) return;
    throw new KafkaError(
      ErrorCode.InconsistentGroupProtocol,
      `Group ${quote(group)} is a share group, which commits no offsets; use another group`,
    );
  }

  #requireNoMembers(group: string): void {
    if (this.shard.group(group)?.hasNoMembers ?? true) return;
    throw new KafkaError(
      ErrorCode.NonEmptyGroup,
      `Group ${quote(group)} has Kafka consumers; stop them, or use another group`,
    );
  }

  /** For `bytes` more, and for the reader itself if it is new. */
  #requireRoom(id: ReaderId, bytes: number): void {
    const isKnown = this.#find(id) !== undefined;
    const growth = isKnown || this.shard.group(id.group) ? "active" : "newGroup";
    this.shard.memory.requireRoom(id.group, growth, bytes + (isKnown ? 0 : bytesOfReader(id)));
  }

  /** Call when a reader has grown. The sweep notices those that have shrunk. */
  #charge(id: ReaderId, reader: Reader): void {
    const bytes = bytesOfReader(id) + reader.instanceBytes + POSITION_BYTES * reader.positions.size;
    this.shard.memory.charge("active", bytes - reader.chargedBytes);
    reader.chargedBytes = bytes;
  }

  async #instanceOf(id: ReaderId): Promise<Reader> {
    // A script gives up if its instance or its subscription is missing, as either may be at a deposed coordinator.
    const { topics, pattern, assigned } = this.#find(id)?.instance ?? {};
    if (!topics && !pattern && !assigned) await this.#confirm();
    const reader = this.#find(id);
    if (reader?.instance) return reader;
    throw new KafkaError(
      ErrorCode.UnknownMemberId,
      `Group ${quote(id.group)} has no consumer ${quote(id.name)}; ` +
        "one that is idle for five minutes is deleted, so create it again",
    );
  }

  async #confirm(): Promise<void> {
    check(await this.shard.log.confirmed());
  }

  async #store(key: ReaderId, instance: Instance | null): Promise<void> {
    check(this.#append(key, instance) || await this.shard.log.committed());
  }

  #append(key: ReaderId, instance: Instance | null): ErrorCode {
    const value = instance && { json: new TextEncoder().encode(JSON.stringify(instance)) };
    return this.shard.log.append([{ kind: "instance", key, value }]);
  }

  #readersOf(group: string): [string, Reader][] {
    const nowMs = this.clock.monotonicMs();
    return [...this.#groups.get(group) ?? []].filter(([, { expiryMs }]) => expiryMs > nowMs);
  }

  #find({ group, name }: ReaderId): Reader | undefined {
    const reader = this.#groups.get(group)?.get(name);
    return reader && reader.expiryMs > this.clock.monotonicMs() ? reader : undefined;
  }

  #add(id: ReaderId): Reader {
    this.#remove(id);
    const reader = { positions: new Map(), expiryMs: Infinity, instanceBytes: 0, chargedBytes: 0 };
    this.#groups.set(id.group, (this.#groups.get(id.group) ?? new Map()).set(id.name, reader));
    this.#alarm.ringWithin(SWEEP_INTERVAL_MS);
    return reader;
  }

  #remove({ group, name }: ReaderId): void {
    const readers = this.#groups.get(group);
    this.shard.memory.charge("active", -(readers?.get(name)?.chargedBytes ?? 0));
    readers?.delete(name);
    if (readers?.size === 0) this.#groups.delete(group);
  }

  #sweep(): void {
    for (const [group, readers] of this.#groups) {
      for (const [name, reader] of readers) {
        if (reader.expiryMs > this.clock.monotonicMs()) this.#charge({ group, name }, reader);
        else if (reader.instance) this.#append({ group, name }, null);
        else this.#remove({ group, name });
      }
    }
    if (this.#groups.size > 0) this.#alarm.ringWithin(SWEEP_INTERVAL_MS);
  }
}

function bytesOfReader({ group, name }: ReaderId): number {
  return READER_BYTES + 2 * (group.length + name.length);
}

function bytesOfInstance(instance: Instance): number {
  return BYTES_PER_JSON_BYTE * JSON.stringify(instance).length;
}

function isReplaced({ read }: Reader, readId: string | undefined): boolean {
  return read !== undefined && readId !== undefined && read.id !== readId;
}

function resetNumberIn(metadata: string): number {
  return Number(RESET_MARK.exec(metadata)?.[1] ?? 0);
}

function check(errorCode: ErrorCode): void {
  if (errorCode) refuse(errorCode);
}

export function refuse(errorCode: ErrorCode): never {
  if (errorCode === ErrorCode.GroupIdNotFound) throw new KafkaError(errorCode, "There is no such group");
  throw new KafkaError(errorCode, `The group's coordinator cannot do that now (${ErrorCode[errorCode]})`);
}
