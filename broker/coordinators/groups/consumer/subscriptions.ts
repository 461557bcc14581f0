import { crc32c } from "../../../../protocol/crc32c.ts";
import { ErrorCode, KafkaError } from "../../../../protocol/errors.ts";
import { LazyMap } from "../lazy_map.ts";
import type { Member } from "./records.ts";

/** Each is matched against every topic whenever one comes or goes. */
export const MAX_PATTERNS_PER_GROUP = 100;
const REFERENCE_BYTES = 8;

export type Matcher = (topic: string) => boolean;

/** The cluster's topics, by name. */
export type Topics = ReadonlyMap<string, { readonly id: string; readonly partitions: { readonly length: number } }>;

export interface TopicDescriber {
  /** Counts the changes of metadata, ACLs included. Groups look at it when they need to, so a change visits none. */
  readonly changeCount: number;
  topics(): Topics;
  /** Tells which topics a member has the right to describe. */
  describableBy(member: Member): Matcher;
}

/** Turns the names and patterns that a group's members subscribe to into the topics that exist. */
export class Subscriptions {
  readonly #matchers = new LazyMap<string, Matcher>();
  readonly #matches = new LazyMap<string, string[]>();
  #hash: number | undefined;
  /** A hash of the topic names that `#matches` were picked from. Most changes of metadata leave those as they are. */
  #namesHash: number | undefined;
  #mayHaveNewNames = true;
  #seenChangeCount = 0;

  constructor(private readonly members: ReadonlyMap<string, Member>, private readonly describer: TopicDescriber) {}

  patterns(except?: Member): Set<string> {
    const members = this.members.values().filter((member) => member !== except);
    return new Set(members.flatMap(({ subscribedTopicRegex: pattern }) => pattern ? [pattern] : []));
  }

  get heldBytes(): number {
    return this.#matches.values().reduce((sum, names) => sum + REFERENCE_BYTES * names.length, 0);
  }

  /** Call before a member subscribes to `pattern`. `before` is that member as it is stored, unless it is new. */
  addPattern(pattern: string, matcher: Matcher, before?: Member): void {
    const inUse = this.patterns(before).add(pattern);
    if (inUse.size > MAX_PATTERNS_PER_GROUP) {
      throw new KafkaError(
        ErrorCode.InvalidRequest,
        `A group can have at most ${MAX_PATTERNS_PER_GROUP} different patterns`,
      );
    }
    this.dropUnusedPatterns();
    this.#matchers.set(pattern, matcher);
  }

  dropUnusedPatterns(): void {
    for (const unused of new Set(this.#matchers.keys()).difference(this.patterns())) {
      this.#matchers.delete(unused);
      this.#matches.delete(unused);
    }
  }

  membersChanged(): void {
    this.#hash = undefined;
    this.dropUnusedPatterns();
  }

  /** Changes when a topic comes, goes or grows for any one member, as it does with the right to describe it. */
  get hash(): number {
    this.#followMetadata();
    return this.#hash ??= this.members.entries().reduce(
      (sum, [memberId, member]) => (sum + hashOf([member.instanceId ?? memberId, ...this.resolve(member)])) >>> 0,
      0,
    );
  }

  /** The partition count of each topic that the member reads, by topic id. */
  resolve(member: Member): Map<string, number> {
    const topics = this.describer.topics();
    const found = this.namesOf(member).flatMap((name) => topics.get(name) ?? []);
    return new Map(found.map(({ id, partitions }) => [id, partitions.length]));
  }

  namesOf(member: Member): readonly string[] {
    const { subscribedTopicNames: names, subscribedTopicRegex: pattern } = member;
    return pattern ? [...names, ...this.#matchesOf(pattern).filter(this.describer.describableBy(member))] : names;
  }

  #followMetadata(): void {
    if (this.#seenChangeCount === this.describer.changeCount) return;
    this.#seenChangeCount = this.describer.changeCount;
    this.#hash = undefined;
    this.#mayHaveNewNames = true;
  }

  /** Sorted, so that every coordinator arrives at the same hash. */
  #matchesOf(pattern: string): string[] {
    const topics = this.describer.topics();
    this.#followMetadata();
    if (this.#mayHaveNewNames) {
      const namesHash = hashOf([...topics.keys()]);
      if (namesHash !== this.#namesHash) this.#matches.clear();
      this.#namesHash = namesHash;
      this.#mayHaveNewNames = false;
    }
    if (!this.#matches.has(pattern)) {
      const matches = this.#matchers.get(pattern)!;
      this.#matches.set(pattern, [...topics.keys().filter((name) => matches(name))].sort());
    }
    return this.#matches.get(pattern)!;
  }
}

function hashOf(items: readonly unknown[]): number {
  return crc32c(new TextEncoder().encode(items.join()));
}
