/** Decides which member should end up with each partition. Getting there safely is the job of `current_assignment.ts`. */
import type { TopicPartitions } from "./partition_keys.ts";

export interface MemberSubscription {
  /** Orders the members. For a static member it is the instance id, which outlasts a restart. */
  readonly name: string;
  /** The partition count of each topic that it reads, by topic id. */
  readonly topics: ReadonlyMap<string, number>;
  /** Its last target assignment. */
  readonly previous: readonly TopicPartitions[];
}

/** Gives a target assignment for each member, in their order. */
type Assignor = (subscriptions: readonly MemberSubscription[]) => TopicPartitions[][];

export const ASSIGNORS = { uniform, range } satisfies Record<string, Assignor>;
export type AssignorName = keyof typeof ASSIGNORS;

class MemberAssignment {
  readonly partitions = new Map<string, number[]>();
  size = 0;

  constructor(readonly subscription: MemberSubscription) {}

  add(topicId: string, partition: number): void {
    const held = this.partitions.get(topicId);
    if (held) held.push(partition);
    else this.partitions.set(topicId, [partition]);
    this.size++;
  }

  /** Hands over one partition, if it has any that `other` can read. */
  giveTo(other: MemberAssignment): boolean {
    for (const [topicId, held] of this.partitions) {
      if (!other.subscription.topics.has(topicId)) continue;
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

/** Splits each topic into runs, so that topics with equal partition counts and subscribers can be joined. */
function range(subscriptions: readonly MemberSubscription[]): TopicPartitions[][] {
  const assignments = subscriptions.map((subscription) => new MemberAssignment(subscription));
  const ordered = assignments.toSorted((a, b) => a.subscription.name < b.subscription.name ? -1 : 1);
  for (const { topicId, count, subscribers } of topicsOf(ordered)) {
    let next = 0;
    for (const [at, assignment] of subscribers.entries()) {
      const end = next + Math.ceil((count - next) / (subscribers.length - at));
      while (next < end) assignment.add(topicId, next++);
    }
  }
  return assignments.map((assignment) => assignment.list());
}

/** Leaves partitions where they are, until a member has two more than another that could take one of them. */
function uniform(subscriptions: readonly MemberSubscription[]): TopicPartitions[][] {
  const assignments = subscriptions.map((subscription) => new MemberAssignment(subscription));
  const topics = topicsOf(assignments).sort((a, b) => a.subscribers.length - b.subscribers.length);
  const unplaced = new Map(topics.map(({ topicId, count }) => [topicId, new Set(Array(count).keys())]));
  for (const assignment of assignments) {
    for (const { topicId, partitions } of assignment.subscription.previous) {
      if (!assignment.subscription.topics.has(topicId)) continue;
      for (const partition of partitions) {
        if (unplaced.get(topicId)!.delete(partition)) assignment.add(topicId, partition);
      }
    }
  }
  for (const { topicId, subscribers } of topics) {
    for (const partition of unplaced.get(topicId)!) {
      subscribers.reduce((least, assignment) => assignment.size < least.size ? assignment : least).add(
        topicId,
        partition,
      );
    }
  }
  while (balance(assignments));
  return assignments.map((assignment) => assignment.list());
}

/** One pass, in which the largest assignment always gives first. Tells whether anything moved. */
function balance(assignments: readonly MemberAssignment[]): boolean {
  const bySize = (a: MemberAssignment, b: MemberAssignment) => a.size - b.size;
  const [givers, takers] = [assignments.toSorted(bySize), assignments.toSorted(bySize)];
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

function topicsOf(
  assignments: readonly MemberAssignment[],
): { topicId: string; count: number; subscribers: MemberAssignment[] }[] {
  const topics = new Map<string, { topicId: string; count: number; subscribers: MemberAssignment[] }>();
  for (const assignment of assignments) {
    for (const [topicId, count] of assignment.subscription.topics) {
      if (!topics.has(topicId)) topics.set(topicId, { topicId, count, subscribers: [] });
      topics.get(topicId)!.subscribers.push(assignment);
    }
  }
  return [...topics.values()];
}
