/** Decides which member should end up with each partition. Getting there safely is the job of `holding.ts`. */
import type { TopicPartitions } from "./slots.ts";

export interface Subscriber {
  /** Orders the members. A static member's outlasts its restarts. */
  readonly name: string;
  /** The partition count of each topic that it reads, by topic id. */
  readonly topics: ReadonlyMap<string, number>;
  /** Its share of the last assignment. */
  readonly previous: readonly TopicPartitions[];
}

/** Gives a share for each subscriber, in their order. */
type Assignor = (subscribers: readonly Subscriber[]) => TopicPartitions[][];

export const ASSIGNORS = { uniform, range } satisfies Record<string, Assignor>;
export type AssignorName = keyof typeof ASSIGNORS;

class Share {
  readonly partitions = new Map<string, number[]>();
  size = 0;

  constructor(readonly subscriber: Subscriber) {}

  add(topicId: string, partition: number): void {
    const held = this.partitions.get(topicId);
    if (held) held.push(partition);
    else this.partitions.set(topicId, [partition]);
    this.size++;
  }

  /** Hands over one partition, if it has any that `other` can read. */
  giveTo(other: Share): boolean {
    for (const [topicId, held] of this.partitions) {
      if (!other.subscriber.topics.has(topicId)) continue;
      other.add(topicId, held.pop()!);
      if (held.length === 0) this.partitions.delete(topicId);
      this.size--;
      return true;
    }
    return false;
  }

  list(): TopicPartitions[] {
    return Array.from(this.partitions, ([topicId, partitions]) => ({ topicId, partitions }));
  }
}

/** Splits each topic into runs, so that topics with equal partition counts and readers can be joined. */
function range(subscribers: readonly Subscriber[]): TopicPartitions[][] {
  const shares = subscribers.map((subscriber) => new Share(subscriber));
  const ordered = shares.toSorted((a, b) => a.subscriber.name < b.subscriber.name ? -1 : 1);
  for (const { topicId, count, readers } of topicsOf(ordered)) {
    let next = 0;
    for (const [at, share] of readers.entries()) {
      const end = next + Math.ceil((count - next) / (readers.length - at));
      while (next < end) share.add(topicId, next++);
    }
  }
  return shares.map((share) => share.list());
}

/** Leaves partitions where they are, until a member has two more than another that could take one of them. */
function uniform(subscribers: readonly Subscriber[]): TopicPartitions[][] {
  const shares = subscribers.map((subscriber) => new Share(subscriber));
  const topics = topicsOf(shares).sort((a, b) => a.readers.length - b.readers.length);
  const unplaced = new Map(topics.map(({ topicId, count }) => [topicId, new Set(Array(count).keys())]));
  for (const share of shares) {
    for (const { topicId, partitions } of share.subscriber.previous) {
      if (!share.subscriber.topics.has(topicId)) continue;
      for (const partition of partitions) if (unplaced.get(topicId)!.delete(partition)) share.add(topicId, partition);
    }
  }
  for (const { topicId, readers } of topics) {
    for (const partition of unplaced.get(topicId)!) {
      readers.reduce((least, share) => share.size < least.size ? share : least).add(topicId, partition);
    }
  }
  while (levelOut(shares));
  return shares.map((share) => share.list());
}

/** One pass, in which the largest share always gives first. Tells whether anything moved. */
function levelOut(shares: readonly Share[]): boolean {
  const bySize = (a: Share, b: Share) => a.size - b.size;
  const [givers, takers] = [shares.toSorted(bySize), shares.toSorted(bySize)];
  let hasMoved = false;
  while (givers.length > 0) {
    const giver = givers.at(-1)!;
    if (takers.some((taker) => giver.size - taker.size >= 2 && giver.giveTo(taker))) {
      hasMoved = true;
      givers.sort(bySize);
      takers.sort(bySize);
    } else {
      givers.pop();
    }
  }
  return hasMoved;
}

function topicsOf(shares: readonly Share[]): { topicId: string; count: number; readers: Share[] }[] {
  const topics = new Map<string, { topicId: string; count: number; readers: Share[] }>();
  for (const share of shares) {
    for (const [topicId, count] of share.subscriber.topics) {
      if (!topics.has(topicId)) topics.set(topicId, { topicId, count, readers: [] });
      topics.get(topicId)!.readers.push(share);
    }
  }
  return [...topics.values()];
}
