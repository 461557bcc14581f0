import { ErrorCode, ignoreRefusal, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { randomId } from "../../storage/data_directory.ts";
import type { PartitionProgress } from "../coordinators/groups/http_readers.ts";
import { askReaders } from "../access/groups.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { checkPartition, findTopic, partitionsOf } from "../access/find_topic.ts";
import { NO_LEADER } from "../metadata/records.ts";
import type { Access } from "../security/access.ts";
import type { HttpServices } from "./services.ts";
import { checkCursor, type Cursor, readerName } from "./cursor.ts";
import { readForGroup } from "../access/group_read.ts";
import { type OffsetSpec, positionsAt } from "../access/offsets.ts";
import { type Limits, type Page, poll, type Round } from "../access/page_reader.ts";

export interface TopicReadOptions extends Limits {
  readonly topic: string;
  readonly group?: string;
  readonly from?: OffsetSpec;
  readonly cursor?: Cursor;
  readonly partition?: number;
  readonly offset?: number;
  readonly leaseMs: number;
}

/** What a reader should know besides its records. Each is left out if there is nothing to tell. */
export interface Notices {
  /** The partitions that other readers of the group hold. */
  readonly leased?: number[];
  /** Those that have no leader, or whose leader does not answer. */
  readonly offline?: number[];
  /** By partition: how many offsets retention removed before they were read. */
  readonly skipped?: Record<number, number>;
}

/** A read of one topic, which moves its cursor on page by page. */
export class TopicRead {
  #cursor: Cursor;
  #leased: readonly TopicIdPartition[] = [];
  #unreached: readonly TopicIdPartition[] = [];
  #skipped?: Record<number, number>;

  private constructor(
    private readonly services: HttpServices,
    private readonly access: Access,
    private readonly options: TopicReadOptions,
    cursor: Cursor,
  ) {
    this.#cursor = cursor;
  }

  get cursor(): Cursor {
    return this.#cursor;
  }

  static async open(services: HttpServices, access: Access, options: TopicReadOptions): Promise<TopicRead> {
    const { group, from = "earliest", cursor: given, partition = given?.partition, offset } = options;
    const topic = findTopic(services, options.topic);
    if (given) checkCursor(given, topic, group);
    checkPartition(topic.name, topic.partitions.length, partition ?? 0);
    const reader = group && (given?.reader ?? readerName(group, randomId(services.host)));
    const offsets = given?.offsets ?? (offset === undefined ? {} : { [partition!]: offset });
    const cursor = { topicId: topic.id, offsets, reader, partition, resetNumber: given?.resetNumber ?? 0 };
    const read = new TopicRead(services, access, options, cursor);
    if (given || from === "earliest") return read;

    const positions = await positionsAt(services, read.#partitions(), from);
    if (group) await askReaders(services, "commit", read.#reader, positions, "initial");
    else read.#moveTo(positions);
    return read;
  }

  async next(waitMs: number, hasGone: () => boolean, maxRecords = this.options.maxRecords): Promise<Page[]> {
    const { topic, group, leaseMs, maxBytes } = this.options;
    const limits = { maxBytes, maxRecords };
    if (group && Object.keys(this.cursor.offsets).length > 0) {
      await askReaders(this.services, "take", this.#reader, [], leaseMs);
    }
    const pages = await poll(this.services, waitMs, hasGone, async (waitMs) => {
      const { pages, unreached } =
        await (group ? this.#readInGroup(limits, waitMs, hasGone) : this.#readAlone(limits, waitMs));
      this.#unreached = unreached;
      for (const { index, skipped = 0 } of pages) if (skipped > 0) (this.#skipped ??= {})[index] = skipped;
      this.#moveTo(pages);
      return pages;
    });
    // The wait may have outlasted the permissions.
    this.access.require("Read", "topic", topic);
    if (group) this.access.require("Read", "group", group);
    return pages;
  }

  /** As `next`, but returns no records only if there are none: it waits for every leader, and then throws. */
  nextOrEnd(waitMs: number, hasGone: () => boolean, maxRecords?: number): Promise<Page[]> {
    return this.services.router.retry(async () => {
      const pages = await this.next(waitMs, hasGone, maxRecords);
      waitMs = 0;
      if (pages.length > 0 || this.#unreached.length === 0 || hasGone()) return pages;
      throw new KafkaError(
        ErrorCode.LeaderNotAvailable,
        `${this.options.topic}-${this.#unreached[0].index} has no leader that answers, and may hold more; try again`,
      );
    }, (error) => isRefusal(error, ErrorCode.LeaderNotAvailable));
  }

  takeNotices(): Notices {
    const { partitions = [] } = this.services.metadata.image.topicsById.get(this.cursor.topicId) ?? {};
    const orNothing = (indexes: number[]) => indexes.length > 0 ? indexes : undefined;
    const unreached = new Set(this.#unreached.map(({ index }) => index));
    const skipped = this.#skipped;
    this.#skipped = undefined;
    return {
      leased: orNothing(this.#leased.map(({ index }) => index)),
      offline: orNothing(
        [...partitions.keys()].filter((index) => partitions[index].leader === NO_LEADER || unreached.has(index)),
      ),
      skipped,
    };
  }

  /** Ends the leases early. */
  release(): void {
    if (this.options.group) askReaders(this.services, "dismiss", this.#reader).catch(ignoreRefusal);
  }

  get #reader() {
    return { group: this.options.group!, name: this.cursor.reader! };
  }

  #partitions(): TopicIdPartition[] {
    const topic = this.services.metadata.image.topicsById.get(this.cursor.topicId);
    checkCursor(this.cursor, topic);
    return partitionsOf(topic).filter(({ index }) => index === (this.cursor.partition ?? index));
  }

  #moveTo(positions: readonly { index: number; offset: number }[]): void {
    const moved = Object.fromEntries(positions.map(({ index, offset }) => [index, offset]));
    this.#cursor = { ...this.cursor, offsets: { ...this.cursor.offsets, ...moved } };
  }

  #readAlone(limits: Limits, waitMs: number): Promise<Round> {
    const { offsets } = this.cursor;
    const positions = this.#partitions().map((partition) => ({ ...partition, offset: offsets[partition.index] ?? -1 }));
    // A first page starts at the first partition, and later ones anywhere, so that a busy one starves no other.
    const firstIndex = Object.keys(offsets).length > 0
      ? Math.floor(this.services.host.random.fraction() * positions.length)
      : 0;
    return this.services.pageReader.readAvailable(positions, limits, { waitMs, firstIndex });
  }

  /** Reads from the cursor rather than the coordinator's position, which is ahead of the client if a reply was lost. */
  async #readInGroup(limits: Limits, waitMs: number, hasGone: () => boolean): Promise<Round> {
    const { offsets, resetNumber } = this.cursor;
    const partitions = this.#partitions();
    const isReset = (progress: PartitionProgress) => progress.resetNumber > resetNumber;
    const { progresses, ...round } = await readForGroup(this.services, {
      ...limits,
      reader: this.#reader,
      partitions,
      leaseMs: this.options.leaseMs,
      tracksOwnPosition: true,
      startOf: ({ index }, progress) =>
        isReset(progress) ? progress.committed : Math.max(offsets[index] ?? -1, progress.committed ?? -1),
      hasGone,
    }, waitMs);
    this.#leased = partitions.filter((_, at) => progresses[at].isLeasedToOther);
    const kept = { ...offsets };
    for (const [at, { index }] of partitions.entries()) if (isReset(progresses[at])) delete kept[index];
    const lastReset = progresses.reduce((last, progress) => Math.max(last, progress.resetNumber), resetNumber);
    this.#cursor = { ...this.cursor, offsets: kept, resetNumber: lastReset };
    return round;
  }
}
