/**
 * The admin operations that Kafka handlers and HTTP routes share: those on topics here, and those on configs in the files
 * beside this one. Each operation checks the caller's permission itself, before it reveals whether a name exists, and
 * refuses with a `KafkaError`. The controller decides the change, and has committed it by the time that it resolves.
 */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Cluster } from "../cluster/call_node.ts";
import { type BrokerConfig, checkTopicOverrides } from "../config/mod.ts";
import type { CreateTopic } from "../metadata/commands.ts";
import type { TopicRef } from "../metadata/image.ts";
import type { TopicState } from "../metadata/records.ts";
import { refuseIfInternal, unknownTopic, unknownTopicId } from "../metadata/topic_names.ts";
import type { Access } from "../security/access.ts";
import { Permit } from "../security/needs.ts";
import { confirmForwarded } from "../uplink/status.ts";
import { requireEnforceable } from "./config_versions.ts";

interface TopicsContext extends Cluster {
  readonly config: BrokerConfig;
}

export interface NewTopic {
  readonly name: string;
  /** Where this or the replication factor is left out, the broker's default applies. */
  readonly partitionCount?: number;
  readonly replicationFactor?: number;
  /** Takes the place of both, unless it is empty. */
  readonly assignments?: readonly { readonly partitionIndex: number; readonly brokerIds: readonly number[] }[];
  readonly configs: readonly { readonly name: string; readonly value: string | null }[];
}

export interface TopicGrowth {
  readonly name: string;
  /** The new total. */
  readonly partitionCount: number;
  /** The replicas of the new partitions only. */
  readonly assignments?: readonly (readonly number[])[];
}

/** This node's replicas of the topic may still be opening; `Replicas.settled` waits for them. */
export async function createTopic(
  { config, metadata }: TopicsContext,
  access: Access,
  wanted: NewTopic,
  { validateOnly = false } = {},
): Promise<TopicState> {
  access.requireCreating(wanted.name);
  if (!metadata.image.topics.has(wanted.name)) refuseIfInternal(wanted.name);
  const command = creationCommand(wanted, config);
  requireEnforceable(metadata.image, command.overrides);
  const records = validateOnly ? metadata.validate(command) : await metadata.submit(command);
  return records.find((record) => record.kind === "topic")!.topic;
}

/** As with `createTopic`, the new replicas may still be opening. */
export async function growTopic(
  { metadata }: TopicsContext,
  access: Access,
  { name, partitionCount, assignments }: TopicGrowth,
  { validateOnly = false } = {},
): Promise<void> {
  access.require("Alter", "topic", name);
  refuseIfInternal(name);
  const command = { kind: "growTopic" as const, name, partitionCount, assignments };
  if (validateOnly) metadata.validate(command);
  else await metadata.submit(command);
}

/** Returns the topic as it was. */
export async function deleteTopic(context: TopicsContext, access: Access, ref: TopicRef): Promise<TopicState> {
  const { config, metadata } = context;
  requireDeletionEnabled(config);
  new Permit(access, { topic: "Delete" }).requireTopic(metadata.image, ref);
  const topic = metadata.image.topic(ref);
  if (!topic) throw "id" in ref ? unknownTopicId(ref.id) : unknownTopic(ref.name);
  refuseIfInternal(topic.name);
  const forwardedOffsets = await confirmForwarded(context, topic);
  await metadata.submit({ kind: "deleteTopic", topicId: topic.id, forwardedOffsets });
  return topic;
}

export function requireDeletionEnabled({ settings }: BrokerConfig, code = ErrorCode.TopicDeletionDisabled): void {
  if (!settings["delete.topic.enable"]) {
    throw new KafkaError(code, "Topic deletion is turned off by delete.topic.enable");
  }
}

function creationCommand(wanted: NewTopic, { settings }: BrokerConfig): CreateTopic {
  const { name, partitionCount, replicationFactor } = wanted;
  const command = { kind: "createTopic" as const, name, overrides: checkTopicOverrides(wanted.configs) };
  if (!wanted.assignments?.length) {
    return {
      ...command,
      partitionCount: partitionCount ?? settings["num.partitions"],
      replicationFactor: replicationFactor ?? settings["default.replication.factor"],
    };
  }
  if (partitionCount !== undefined || replicationFactor !== undefined) {
    throw new KafkaError(
      ErrorCode.InvalidRequest,
      "Give an assignment, or a partition count and replication factor, not both",
    );
  }
  const sorted = wanted.assignments.toSorted((a, b) => a.partitionIndex - b.partitionIndex);
  if (sorted.some(({ partitionIndex }, i) => partitionIndex !== i)) {
    throw new KafkaError(
      ErrorCode.InvalidReplicaAssignment,
      "Assigned partitions must be numbered from 0, without gaps",
    );
  }
  const assignments = sorted.map(({ brokerIds }) => brokerIds);
  return { ...command, partitionCount: assignments.length, replicationFactor: assignments[0].length, assignments };
}
