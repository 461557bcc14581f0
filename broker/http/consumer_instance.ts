import type { TopicPartition } from "../../protocol/client/partitions.ts";
import { ErrorCode, ignoreRefusal, isRefusal } from "../../protocol/errors.ts";
import type { Instance, Move, PartitionProgress, Position, ReaderId } from "../coordinators/groups/http_readers.ts";
import { askReaders } from "../access/groups.ts";
import { keyOf, type TopicIdPartition } from "../metadata/commands.ts";
import { checkTopicName, isInternalTopic } from "../metadata/topic_names.ts";
import { compilePattern } from "../base/patterns.ts";
import type { Access } from "../security/access.ts";
import type { HttpServices } from "./services.ts";
import { HttpCode, HttpError } from "./errors.ts";
import type { Payload } from "./payload.ts";
import { recordList } from "./records_json.ts";
import { findPartition, partitionsOf } from "../access/find_topic.ts";
import { moveOf, readForGroup } from "../access/group_read.ts";
import { checkNotBeyondEnd, type OffsetSpec, positionsAt } from "../access/offsets.ts";
import { poll } from "../access/page_reader.ts";

/** A consumer instance of Confluent's REST proxy, for the length of one request. Its state is at the group's coordinator. */
export class ConsumerInstance {
  #lastMoves: readonly Move[] = [];
  #hasMoved = false;
  #isFinished = false;

  private constructor(
    private readonly services: HttpServices,
    private readonly access: Access,
    private readonly id: ReaderId,
    readonly instance: Instance,
    /** How far it has read, where that is not committed. */
    private readonly positions: readonly Position[],
    private readonly matches?: (topic: string) => boolean,
    private readonly readId?: string,
  ) {}

  /** A request that is to `poll` gives a random `readId`, and so takes the place of any read that is still going on. */
  static async find(services: HttpServices, access: Access, id: ReaderId, readId?: string): Promise<ConsumerInstance> {
    const { instance, positions } = await askReaders(services, "use", id, { readId });
    const matches = instance.pattern === undefined ? undefined : await compilePattern(instance.pattern);
    return new ConsumerInstance(services, access, id, instance, positions, matches, readId);
  }

  get subscription(): readonly string[] {
    const { matches, access } = this;
    const isWanted = (name: string) => matches!(name) && !isInternalTopic(name) && access.may("Read", "topic", name);
    return matches ? [...this.services.metadata.image.topics.keys()].filter(isWanted) : this.instance.topics ?? [];
  }

  /** "Latest" is fixed now rather than at the first read, which would miss what comes in between. */
  async subscribe({ topics, pattern }: Pick<Instance, "topics" | "pattern">): Promise<void> {
    const { services, access, id, instance } = this;
    topics?.forEach(checkTopicName);
    const matches = pattern === undefined ? undefined : await compilePattern(pattern);
    const partitions = new ConsumerInstance(
      services,
      access,
      id,
      { ...instance, topics, assigned: undefined },
      [],
      matches,
    )
      .#partitions();
    await this.#autoCommit();
    await askReaders(services, "choose", id, { topics, pattern });
    if (instance.startsAt === "earliest" || partitions.length === 0) return;
    await askReaders(services, "commit", id, await positionsAt(services, partitions, "latest"), "initial");
  }

  async assign(named: readonly TopicPartition[]): Promise<void> {
    const { services, id } = this;
    const assigned = [
      ...new Map(named.map((partition) => this.#byId(partition)).map((partition) => [keyOf(partition), partition]))
        .values(),
    ];
    await this.#autoCommit();
    const progresses = await askReaders(services, "look", id, assigned, { mayShare: true });
    const fresh = this.instance.startsAt === "latest"
      ? assigned.filter((_, at) => progresses[at].committed === null)
      : [];
    const seeks = (await positionsAt(services, fresh, "latest")).map((position) => [keyOf(position), position.offset]);
    await askReaders(services, "choose", id, { assigned, seeks: Object.fromEntries(seeks) });
  }

  async assignments(): Promise<TopicPartition[]> {
    const partitions = this.#partitions();
    const progresses = await askReaders(this.services, "look", this.id, partitions, { mayShare: true });
    return partitions.filter((_, at) => !progresses[at].isLeasedToOther).map((partition) => this.#byName(partition));
  }

  /** Returns the records as JSON. A poll also confirms that the previous page arrived, and so may commit it. */
  async poll(maxBytes: number, waitMs = this.instance.timeoutMs, hasGone: () => boolean): Promise<Payload> {
    const { services, instance } = this;
    if (!instance.topics && !instance.pattern && !instance.assigned) {
      throw new HttpError(
        HttpCode.Conflict,
        "The consumer reads nothing yet; POST its /subscription or its /assignments first",
      );
    }
    // A commit must know that there has been a read, even if the coordinator misses the first page.
    if (!instance.pageEnds && !instance.commitsNextOffset) {
      await askReaders(services, "use", this.id, { isToRead: true });
    }
    await this.#autoCommit();
    // A read that has been replaced waits out its time, so that two which ask in turn do not keep replacing each other.
    let isReplaced = false;
    const pages = await poll(services, waitMs, hasGone, async (waitMs) => {
      if (isReplaced) return [];
      const read = {
        reader: this.id,
        partitions: this.#partitions(),
        maxBytes,
        maxRecords: Infinity,
        leaseMs: 0,
        readId: this.readId,
        hasGone,
      };
      try {
        const { pages } = await readForGroup(services, { ...read, startOf: (_, { position }) => position }, waitMs);
        this.#hasMoved ||= pages.length > 0;
        return pages;
      } catch (error) {
        if (!isRefusal(error, ErrorCode.FencedInstanceId)) throw error;
        isReplaced = true;
        return [];
      }
    });
    this.#lastMoves = pages.map(moveOf);
    return recordList(pages, (page) => this.#byName(page).topic, instance.format);
  }

  /** Whether the end of what `poll` returned may be sent. If the coordinator does not answer, at worst the page repeats. */
  async finishRead(): Promise<boolean> {
    return this.#isFinished = !this.#hasMoved ||
      await askReaders(this.services, "finishRead", this.id, this.readId!).catch(ignoreRefusal) !== false;
  }

  /** What `poll` returned was not all sent, so the next poll must return it again rather than commit it. */
  async giveBack(): Promise<void> {
    const readId = this.#isFinished ? undefined : this.readId;
    await askReaders(this.services, "giveBack", this.id, this.#lastMoves, { readId }).catch(ignoreRefusal);
  }

  /**
   * Clients of Confluent's proxy commit the last offset that they have read, where Kafka stores the next. An offset that
   * has not been delivered yet can only mean the next one, and is stored as it is.
   */
  async commit(
    given: readonly (TopicPartition & { offset: number; metadata?: string | null })[] | undefined,
    { isNextOffset }: { isNextOffset: boolean },
  ): Promise<void> {
    const partitions = given?.map((partition) => this.#byId(partition)) ?? [];
    const progresses = given ? await askReaders(this.services, "look", this.id, partitions, { mayShare: true }) : [];
    const targets = given?.map(({ offset, metadata }, at) => {
      const isAsGiven = offset >= 0 && (isNextOffset || this.instance.commitsNextOffset ||
        this.#isNextToRead({ ...partitions[at], offset }, progresses[at]));
      return {
        ...partitions[at],
        offset: isAsGiven ? offset : offset + 1,
        metadata: metadata ?? "",
        wasNamed: isAsGiven,
      };
    });
    if (targets) await checkNotBeyondEnd(this.services, targets);
    const { topicsById } = this.services.metadata.image;
    const all = targets ?? this.positions.filter(({ topicId }) => topicsById.has(topicId));
    if (all.length > 0) await askReaders(this.services, "commit", this.id, all, "exact");
  }

  async committed(
    named: readonly TopicPartition[] | undefined,
  ): Promise<(TopicPartition & { offset: number; metadata: string })[]> {
    const partitions = named?.map((partition) => this.#byId(partition)) ?? this.#partitionsOfInterest();
    const progresses = await askReaders(this.services, "look", this.id, partitions, { mayShare: true });
    return progresses.flatMap(({ committed: offset, metadata }, at) =>
      offset === null ? [] : [{ ...this.#byName(partitions[at]), offset, metadata }]
    );
  }

  async seek(targets: readonly (TopicPartition & { offset: number })[]): Promise<void> {
    const positions = targets.map((target) => ({ ...this.#byId(target), offset: target.offset }));
    this.#requireOwn(positions);
    await checkNotBeyondEnd(this.services, positions);
    await askReaders(this.services, "seek", this.id, positions);
  }

  async seekTo(named: readonly TopicPartition[], spec: OffsetSpec): Promise<void> {
    const partitions = named.length > 0 ? named.map((partition) => this.#byId(partition)) : this.#partitions();
    this.#requireOwn(partitions);
    await askReaders(this.services, "seek", this.id, await positionsAt(this.services, partitions, spec));
  }

  async close(): Promise<void> {
    await this.#autoCommit();
    await askReaders(this.services, "dismiss", this.id);
  }

  #isNextToRead(named: Position, { position }: PartitionProgress): boolean {
    const ends = this.instance.pageEnds?.[keyOf(named)] ?? [];
    if (ends.includes(named.offset)) return true;
    // A failover can move the position back to a record that was delivered. A client that names that offset has read it,
    // unless it commits next offsets and is repeating its last commit.
    const wasDelivered = ends.some((end) => end > named.offset);
    if (named.offset === position) return !wasDelivered || !!this.instance.hasNamedNextOffset;
    // A later offset may be the end of a page that was sent while the coordinator did not answer. At worst a record repeats.
    return this.instance.pageEnds !== undefined && !wasDelivered && named.offset > (position ?? 0);
  }

  async #autoCommit(): Promise<void> {
    if (this.instance.commitsItself) await this.commit(undefined, { isNextOffset: true });
  }

  /** Topics that do not exist yet are read once they do. */
  #partitions(): TopicIdPartition[] {
    const { topics, topicsById } = this.services.metadata.image;
    const assigned = this.instance.assigned?.filter(({ topicId }) => topicsById.has(topicId));
    const names = assigned?.map(({ topicId }) => topicsById.get(topicId)!.name) ?? this.subscription;
    for (const name of new Set(names)) this.access.require("Read", "topic", name);
    return assigned ?? [...new Set(names)].flatMap((name) => topics.has(name) ? partitionsOf(topics.get(name)!) : []);
  }

  /** Deno drops the body of a GET. An instance that reads nothing was made to look at its group, so it sees all of that. */
  #partitionsOfInterest(): TopicIdPartition[] {
    const own = this.#partitions();
    if (own.length > 0) return own;
    return [...this.services.metadata.image.topics.values()]
      .filter(({ name }) => !isInternalTopic(name) && this.access.may("Read", "topic", name))
      .flatMap((topic) => partitionsOf(topic));
  }

  /** A position in any other partition would be forgotten at the next subscription. */
  #requireOwn(partitions: readonly TopicIdPartition[]): void {
    const own = new Set(this.#partitions().map(keyOf));
    const other = partitions.find((partition) => !own.has(keyOf(partition)));
    if (!other) return;
    throw new HttpError(
      HttpCode.Conflict,
      `The consumer does not read ${
        this.#byName(other).topic
      }-${other.index}; POST its /subscription or its /assignments first`,
    );
  }

  #byId({ topic: name, partition: index }: TopicPartition): TopicIdPartition {
    this.access.require("Read", "topic", name);
    return findPartition(this.services, name, index);
  }

  #byName({ topicId, index }: TopicIdPartition): TopicPartition {
    return { topic: this.services.metadata.image.topicsById.get(topicId)?.name ?? "", partition: index };
  }
}
