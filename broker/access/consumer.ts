import { ErrorCode, ignoreRefusal, isRefusal } from "../../protocol/errors.ts";
import type { Instance, Move, Position, ReaderId, Standing } from "../coordinators/groups/readers.ts";
import { askReaders } from "./groups.ts";
import { keyOf, type TopicIdPartition } from "../metadata/commands.ts";
import { checkTopicName, isInternalTopic } from "../metadata/topic_names.ts";
import { compilePattern } from "../base/patterns.ts";
import type { Access } from "../security/access.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError } from "../http/errors.ts";
import { renderRecord } from "../http/formats.ts";
import { checkNotBeyondEnd, type Moment, positionsAt } from "../http/moments.ts";
import { findPartition, moveOf, partitionsOf, poll, readForGroup } from "./reading.ts";

interface Place {
  readonly topic: string;
  readonly partition: number;
}

/** A consumer instance, for the length of one request. */
export class Consumer {
  #lastMoves: readonly Move[] = [];
  #hasMoved = false;
  #isFinished = false;

  private constructor(
    private readonly services: Services,
    private readonly access: Access,
    private readonly id: ReaderId,
    readonly instance: Instance,
    /** How far it has read, where that is not committed. */
    private readonly positions: readonly Position[],
    private readonly matches?: (topic: string) => boolean,
    private readonly readId?: string,
  ) {}

  /** A request that is to `poll` gives a random `readId`, and so takes the place of any read that is still going on. */
  static async find(services: Services, access: Access, id: ReaderId, readId?: string): Promise<Consumer> {
    const { instance, positions } = await askReaders(services, "use", id, { readId });
    const matches = instance.pattern === undefined ? undefined : await compilePattern(instance.pattern);
    return new Consumer(services, access, id, instance, positions, matches, readId);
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
    const partitions = new Consumer(services, access, id, { ...instance, topics, assigned: undefined }, [], matches)
      .#partitions();
    await this.#commitItself();
    await askReaders(services, "choose", id, { topics, pattern });
    if (instance.startsAt === "earliest" || partitions.length === 0) return;
    await askReaders(services, "commit", id, await positionsAt(services, partitions, "latest"), "initial");
  }

  async assign(places: readonly Place[]): Promise<void> {
    const { services, id } = this;
    const assigned = [...new Map(places.map((place) => this.#refOf(place)).map((ref) => [keyOf(ref), ref])).values()];
    await this.#commitItself();
    const standings = await askReaders(services, "look", id, assigned, { mayShare: true });
    const fresh = this.instance.startsAt === "latest"
      ? assigned.filter((_, at) => standings[at].committed === null)
      : [];
    const seeks = (await positionsAt(services, fresh, "latest")).map((position) => [keyOf(position), position.offset]);
    await askReaders(services, "choose", id, { assigned, seeks: Object.fromEntries(seeks) });
  }

  async assignments(): Promise<Place[]> {
    const partitions = this.#partitions();
    const standings = await askReaders(this.services, "look", this.id, partitions, { mayShare: true });
    return partitions.filter((_, at) => !standings[at].isLeasedToOther).map((partition) => this.#placeOf(partition));
  }

  /** Returns each record as JSON. Asking for more is what shows that the last were received. */
  async poll(maxBytes: number, waitMs = this.instance.timeoutMs, hasGone: () => boolean): Promise<string[]> {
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
    await this.#commitItself();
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
    return pages.flatMap((page) =>
      page.records.map((record) => renderRecord(this.#placeOf(page).topic, page.index, record, instance.format))
    );
  }

  /** Whether the end of what `poll` returned may be sent. If the coordinator does not say, at worst the page comes again. */
  async finishRead(): Promise<boolean> {
    return this.#isFinished = !this.#hasMoved ||
      await askReaders(this.services, "finishRead", this.id, this.readId!).catch(ignoreRefusal) !== false;
  }

  /** What `poll` returned was not all sent, so the next poll must return it again rather than commit it. */
  async giveBack(): Promise<void> {
    const readId = this.#isFinished ? undefined : this.readId;
    await askReaders(this.services, "giveBack", this.id, this.#lastMoves, { readId }).catch(ignoreRefusal);
  }

  /** Confluent's scripts name the last offset that they have read. One that is yet to be given out can only mean the next. */
  async commit(
    given: readonly (Place & { offset: number; metadata?: string | null })[] | undefined,
    { isNextOffset }: { isNextOffset: boolean },
  ): Promise<void> {
    const refs = given?.map((place) => this.#refOf(place)) ?? [];
    const standings = given ? await askReaders(this.services, "look", this.id, refs, { mayShare: true }) : [];
    const targets = given?.map(({ offset, metadata }, at) => {
      const isAsGiven = isNextOffset || this.instance.commitsNextOffset ||
        this.#isNextToRead({ ...refs[at], offset }, standings[at]);
      return { ...refs[at], offset: isAsGiven ? offset : offset + 1, metadata: metadata ?? "", wasNamed: isAsGiven };
    });
    if (targets) await checkNotBeyondEnd(this.services, targets);
    const { topicsById } = this.services.metadata.image;
    const all = targets ?? this.positions.filter(({ topicId }) => topicsById.has(topicId));
    if (all.length > 0) await askReaders(this.services, "commit", this.id, all, "exact");
  }

  async committed(places: readonly Place[] | undefined): Promise<(Place & { offset: number; metadata: string })[]> {
    const partitions = places?.map((place) => this.#refOf(place)) ?? this.#partitions();
    const standings = await askReaders(this.services, "look", this.id, partitions, { mayShare: true });
    return standings.flatMap(({ committed: offset, metadata }, at) =>
      offset === null ? [] : [{ ...this.#placeOf(partitions[at]), offset, metadata }]
    );
  }

  async seek(targets: readonly (Place & { offset: number })[]): Promise<void> {
    const positions = targets.map((target) => ({ ...this.#refOf(target), offset: target.offset }));
    await checkNotBeyondEnd(this.services, positions);
    await askReaders(this.services, "seek", this.id, positions);
  }

  async seekTo(places: readonly Place[], moment: Moment): Promise<void> {
    const partitions = places.length > 0 ? places.map((place) => this.#refOf(place)) : this.#partitions();
    await askReaders(this.services, "seek", this.id, await positionsAt(this.services, partitions, moment));
  }

  async close(): Promise<void> {
    await this.#commitItself();
    await askReaders(this.services, "dismiss", this.id);
  }

  #isNextToRead(named: Position, { position }: Standing): boolean {
    const ends = this.instance.pageEnds?.[keyOf(named)] ?? [];
    if (ends.includes(named.offset)) return true;
    // A failover moves the position back to a record that has been given out. A script that names that one has read it,
    // unless it commits next offsets and is repeating its last commit.
    const wasGiven = ends.some((end) => end > named.offset);
    if (named.offset === position) return !wasGiven || !!this.instance.hasNamedNextOffset;
    // One further on may end a page that was sent while the coordinator did not answer. At worst a record comes again.
    return this.instance.pageEnds !== undefined && !wasGiven && named.offset > (position ?? 0);
  }

  async #commitItself(): Promise<void> {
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

  #refOf({ topic: name, partition: index }: Place): TopicIdPartition {
    this.access.require("Read", "topic", name);
    return findPartition(this.services, name, index);
  }

  #placeOf({ topicId, index }: TopicIdPartition): Place {
    return { topic: this.services.metadata.image.topicsById.get(topicId)?.name ?? "", partition: index };
  }
}
