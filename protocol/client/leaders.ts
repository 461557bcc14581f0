import { ErrorCode, KafkaError } from "../errors.ts";
import type { BrokerConnection } from "./broker_connection.ts";
import type { Client, TopicMetadata } from "./client.ts";
import { nameOf, type TopicPartition } from "./partitions.ts";
import { accepted } from "./refusals.ts";

/** Remembers who leads each partition, so that many who ask at once cause one lookup. */
export class Leaders {
  readonly #topics = new Map<string, Promise<TopicMetadata>>();

  constructor(private readonly client: Client) {}

  /** Negative if there is none. */
  async idOf({ topic, partition }: TopicPartition): Promise<number> {
    return (await this.#lookUp(topic)).partitions[partition]?.leaderId ?? -1;
  }

  /** Runs `call` with a partition's leader, and forgets who that is if it fails. */
  async at<Result>(
    { topic, partition }: TopicPartition,
    call: (leader: BrokerConnection) => Promise<Result>,
  ): Promise<Result> {
    const lookup = this.#lookUp(topic);
    try {
      return await call(await this.client.leaderOf(await lookup, partition));
    } catch (error) {
      if (this.#topics.get(topic) === lookup) this.#topics.delete(topic);
      throw error;
    }
  }

  /** Those without a leader are a group too. */
  async group<Item extends TopicPartition>(items: Iterable<Item>): Promise<Map<number, Item[]>> {
    const led = await Promise.all(Array.from(items, async (item) => ({ item, id: await this.idOf(item) })));
    const groups = Map.groupBy(led, ({ id }) => id);
    return new Map(Array.from(groups, ([id, own]) => [id, own.map(({ item }) => item)]));
  }

  forget(): void {
    this.#topics.clear();
  }

  #lookUp(topic: string): Promise<TopicMetadata> {
    if (!this.#topics.has(topic)) {
      const lookup = this.client.topic(topic);
      this.#topics.set(topic, lookup);
      lookup.catch(() => this.#topics.get(topic) === lookup && this.#topics.delete(topic));
    }
    return this.#topics.get(topic)!;
  }
}

/** As `accepted`, for a leader's answer. It may not have heard of a new topic yet, and a lookup tells if one is gone. */
export function acceptedByLeader<Part extends { errorCode: number }>(part: Part, partition: TopicPartition): Part {
  if (part.errorCode !== ErrorCode.UnknownTopicOrPartition) return accepted(part);
  throw new KafkaError(ErrorCode.NotLeaderOrFollower, `The leader of ${nameOf(partition)} does not have it`);
}
