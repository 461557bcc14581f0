import { crc32c } from "../../../protocol/crc32c.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import type { Member } from "./records.ts";

/** Each is matched against every topic after each change of metadata. */
export const MAX_PATTERNS_PER_GROUP = 100;

export type Matcher = (topic: string) => boolean;

/** The cluster's topics, by name. */
export type Topics = ReadonlyMap<string, { readonly id: string; readonly partitions: { readonly length: number } }>;

export interface Catalogue {
  topics(): Topics;
  /** Tells which of them a member may know of. */
  sightOf(member: Member): Matcher;
}

/** Turns the names and patterns that a group's members subscribe to into the topics that exist. */
export class Subscriptions {
  readonly #matchers = new Map<string, Matcher>();
  readonly #matches = new Map<string, string[]>();
  #hash: number | undefined;

  constructor(private readonly members: ReadonlyMap<string, Member>, private readonly catalogue: Catalogue) {}

  patterns(): Set<string> {
    return new Set(this.members.values().flatMap(({ subscribedTopicRegex: pattern }) => pattern ? [pattern] : []));
  }

  /** Call before a member takes up `pattern`. */
  admit(pattern: string, matcher: Matcher): void {
    if (this.#matchers.has(pattern)) return;
    const inUse = this.patterns();
    if (inUse.size >= MAX_PATTERNS_PER_GROUP && !inUse.has(pattern)) {
      throw new KafkaError(
        ErrorCode.InvalidRequest,
        `A group can have at most ${MAX_PATTERNS_PER_GROUP} different patterns`,
      );
    }
    for (const unused of new Set(this.#matchers.keys()).difference(inUse)) {
      this.#matchers.delete(unused);
      this.#matches.delete(unused);
    }
    this.#matchers.set(pattern, matcher);
  }

  membersChanged(): void {
    this.#hash = undefined;
  }

  topicsChanged(): void {
    this.#hash = undefined;
    this.#matches.clear();
  }

  /** Changes when a topic that somebody reads comes, goes or grows. */
  get hash(): number {
    if (this.#hash !== undefined) return this.#hash;
    const all = new Map(this.members.values().flatMap((member) => this.resolve(member)));
    return this.#hash = crc32c(new TextEncoder().encode([...all].sort().join()));
  }

  /** The partition count of each topic that the member reads, by topic id. */
  resolve(member: Member): Map<string, number> {
    const topics = this.catalogue.topics();
    const found = this.namesOf(member).flatMap((name) => topics.get(name) ?? []);
    return new Map(found.map(({ id, partitions }) => [id, partitions.length]));
  }

  namesOf(member: Member): readonly string[] {
    const { subscribedTopicNames: names, subscribedTopicRegex: pattern } = member;
    if (!pattern) return names;
    if (!this.#matches.has(pattern)) {
      const matches = this.#matchers.get(pattern)!;
      this.#matches.set(pattern, [...this.catalogue.topics().keys().filter((name) => matches(name))]);
    }
    return [...names, ...this.#matches.get(pattern)!.filter(this.catalogue.sightOf(member))];
  }
}
