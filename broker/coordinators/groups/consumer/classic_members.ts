/** Translates between a consumer group and those of its members that speak the classic protocol. */
import {
  decodeSubscription,
  encodeAssignment,
  type PartitionsByName,
  type Subscription,
} from "../../../../protocol/consumer_protocol.ts";
import { ErrorCode, KafkaError } from "../../../../protocol/errors.ts";
import { MalformedError } from "../../../../protocol/reader.ts";
import type { Member as ClassicMember } from "../classic/members.ts";
import { type Protocols, protocolsOf } from "../classic/protocols.ts";
import { byTopic, type PartitionKey, partitionKey } from "./partition_keys.ts";
import type { Member } from "./records.ts";
import type { Topics } from "./subscriptions.ts";

type Described = Pick<
  ClassicMember,
  "groupInstanceId" | "clientId" | "clientHost" | "sessionTimeoutMs" | "rebalanceTimeoutMs" | "protocols"
>;

/** Throws `KafkaError`. The subscription is the same under each of a member's protocols, but for the assignor's own data. */
export function subscriptionIn(protocols: Protocols): Subscription {
  const [metadata = new Uint8Array()] = protocols.values();
  try {
    return decodeSubscription(metadata);
  } catch (error) {
    if (!(error instanceof MalformedError)) throw error;
    throw new KafkaError(ErrorCode.InconsistentGroupProtocol, "a member's metadata is not a subscription");
  }
}

/** Throws `KafkaError`. */
export function consumerMemberOf(described: Described): Member {
  const { groupInstanceId, clientId, clientHost, sessionTimeoutMs, rebalanceTimeoutMs, protocols } = described;
  const { topics, rackId } = subscriptionIn(protocols);
  return {
    instanceId: groupInstanceId,
    rackId: rackId || null,
    clientId,
    clientHost,
    principal: "",
    subscribedTopicNames: [...new Set(topics)].sort(),
    subscribedTopicRegex: null,
    rebalanceTimeoutMs,
    serverAssignor: null,
    classic: { sessionTimeoutMs, protocols: Array.from(protocols, ([name, metadata]) => ({ name, metadata })) },
  };
}

/** None for a member under the consumer protocol. */
export function protocolsOfMember({ classic }: Member): Protocols {
  return protocolsOf(classic?.protocols ?? []);
}

/** Leaves out partitions that do not exist. */
export function existingPartitions(named: PartitionsByName, topics: Topics): Set<PartitionKey> {
  return new Set(named.flatMap(({ name, partitions }) => {
    const topic = topics.get(name);
    const existing = partitions.filter((index) => index >= 0 && index < (topic?.partitions.length ?? 0));
    return existing.map((index) => partitionKey(topic!.id, index));
  }));
}

/** Leaves out topics that are gone, or that the member no longer subscribes to. */
export function classicAssignmentOf(member: Member, assigned: Iterable<PartitionKey>, topics: Topics): Uint8Array {
  const names = new Map(member.subscribedTopicNames.map((name) => [topics.get(name)?.id, name]));
  const named = byTopic(assigned).flatMap(({ topicId, partitions }) =>
    names.has(topicId) ? [{ name: names.get(topicId)!, partitions }] : []
  );
  return encodeAssignment(named, subscriptionIn(protocolsOfMember(member)).version);
}
