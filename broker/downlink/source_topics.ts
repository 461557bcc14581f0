/** Finds the source's topics that `downlink.topics` names, and the settings that their copies follow. */
import type { Client, TopicMetadata } from "../../protocol/client/client.ts";
import { accepted, errorOf } from "../../protocol/client/refusals.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { describeConfigsApi, ResourceType } from "../../protocol/messages/describe_configs.ts";
import { FOLLOWED_CONFIGS } from "../metadata/copies.ts";
import type { Overrides, UplinkScope } from "../metadata/records.ts";
import { isInScope } from "../metadata/uplink_scope.ts";
import type { DownlinkContext } from "./context.ts";

/** A centre may have thousands of topics, and the link may be metered. */
const LISTING_INTERVAL_MS = 30_000;
const PLAIN_NAME = /^(?:[\w-]|\\\.)+$/;
/** A bare dot matches any character, but whoever writes `config.shop-1` expects a topic of that name. */
const DOTTED_NAME = /^(?:[\w-]|\\?\.)+$/;

export interface SourceTopic {
  readonly name: string;
  readonly id: string;
  readonly partitionCount: number;
  /** Undefined where the source hides them. */
  readonly configs: Overrides | undefined;
}

export class SourceTopics {
  readonly #scope: UplinkScope;
  /** The patterns that can match only one name, for which no list of all topics is needed. */
  readonly #names: readonly string[];
  #listed: readonly string[] = [];
  #listedMs = -Infinity;

  constructor(private readonly context: DownlinkContext) {
    const { settings } = context.config;
    const patterns = settings["downlink.topics"]!;
    this.#scope = { patterns, deadLetterTopic: settings["uplink.dead.letter.topic"] };
    this.#names = patterns.filter((it) => PLAIN_NAME.test(it)).map(asName);
  }

  matches(name: string): boolean {
    return isInScope(this.#scope, name);
  }

  /** By name: each topic that is named, that matches or that has a copy, or why it cannot be had. Throws a `KafkaError`. */
  async lookUp(client: Client): Promise<Map<string, SourceTopic | KafkaError>> {
    const { metadata } = this.context;
    await this.#listIfDue(client);
    const copies = metadata.image.topics.values().filter(({ copy }) => copy).map(({ name }) => name);
    const names = [...new Set([...this.#names, ...this.#listed, ...copies])].filter((name) => this.matches(name));
    const { clusterId, topics } = await client.metadata(names);
    if (clusterId === metadata.clusterId) {
      throw new KafkaError(ErrorCode.InvalidConfig, "uplink.bootstrap.servers leads to this site itself");
    }
    const resources = topics.filter(({ errorCode }) => !errorCode).map(({ name }) => (
      { resourceType: ResourceType.Topic, resourceName: name!, configurationKeys: FOLLOWED_CONFIGS }
    ));
    const described = resources.length > 0 && await (await client.any()).call(describeConfigsApi, { resources });
    const results = new Map(described ? described.results.map((result) => [result.resourceName, result]) : []);
    return new Map(topics.map((topic): [string, SourceTopic | KafkaError] => {
      const name = topic.name!;
      const result = results.get(name);
      if (!result) return [name, refusalOf(topic)];
      const isHidden = result.errorCode === ErrorCode.TopicAuthorizationFailed;
      if (result.errorCode && !isHidden) return [name, errorOf(result)];
      const known = result.configs.flatMap(({ name, value }) => value === null ? [] : [[name, value]]);
      const configs = isHidden ? undefined : Object.fromEntries(known);
      return [name, { name, id: topic.topicId, partitionCount: topic.partitions.length, configs }];
    }));
  }

  async #listIfDue(client: Client): Promise<void> {
    const nowMs = this.context.host.clock.monotonicMs();
    if (this.#names.length === this.#scope.patterns.length || nowMs < this.#listedMs + LISTING_INTERVAL_MS) return;
    const { topics } = accepted(await client.metadata(null));
    const listed = topics.map(({ name }) => name!).filter((name) => this.matches(name));
    // A list leaves out what the user may not see. Asked for by name, the source says why.
    const unmatched = this.#scope.patterns.filter((pattern) =>
      DOTTED_NAME.test(pattern) && !listed.some((name) => new RegExp(`^${pattern}$`).test(name))
    );
    this.#listed = [...listed, ...unmatched.map(asName)];
    this.#listedMs = nowMs;
  }
}

export function explained(error: KafkaError): string {
  if (error.code === ErrorCode.MessageTooLarge) return `${error.message}; raise memory.max.bytes`;
  if (error.code === ErrorCode.TopicAuthorizationFailed) {
    return "The source denies it; grant the uplink's user Read there";
  }
  return error.message;
}

function asName(pattern: string): string {
  return pattern.replaceAll("\\", "");
}

function refusalOf(topic: TopicMetadata): KafkaError {
  const isMissing = topic.errorCode === ErrorCode.UnknownTopicOrPartition;
  return isMissing ? new KafkaError(topic.errorCode, "The source has no such topic") : errorOf(topic);
}
