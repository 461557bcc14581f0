/** The controller's decisions about topics. */
import type { Random } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { randomId } from "../../storage/data_directory.ts";
import type { Assignments, CreateTopic, GrowTopic } from "./commands.ts";
import type { Image } from "./image.ts";
import { defaultReplicationFactor, place } from "./placement.ts";
import type { MetadataRecord, PartitionState } from "./records.ts";
import { checkTopicName, unknownTopic, unknownTopicId } from "./topic_names.ts";

export const MAX_PARTITIONS_IN_CLUSTER = 20_000;

export function createTopic(image: Image, command: CreateTopic, random: Random): MetadataRecord[] {
  const { name, partitionCount, replicationFactor, overrides, assignments } = command;
  checkTopicName(name);
  if (image.topics.has(name)) throw new KafkaError(ErrorCode.TopicAlreadyExists, `Topic '${name}' already exists.`);
  const twin = image.topics.keys().find((other) => other.replaceAll(".", "_") === name.replaceAll(".", "_"));
  if (twin) {
    throw new KafkaError(ErrorCode.InvalidTopicException, `Topic ${name} differs from ${twin} only in '.' and '_'`);
  }
  if (partitionCount < 1) {
    throw new KafkaError(ErrorCode.InvalidPartitions, `A topic needs at least one partition, not ${partitionCount}`);
  }
  const factor = replicationFactor ?? defaultReplicationFactor(image);
  const partitions = newPartitions(image, partitionCount, factor, assignments);
  return [{ kind: "topic", topic: { id: randomId({ random }), name, replicationFactor, overrides, partitions } }];
}

export function growTopic(image: Image, { name, partitionCount, assignments }: GrowTopic): MetadataRecord[] {
  const topic = image.topics.get(name);
  if (!topic) throw unknownTopic(name);
  const oldCount = topic.partitions.length;
  if (partitionCount <= oldCount) {
    throw new KafkaError(
      ErrorCode.InvalidPartitions,
      `Topic ${name} already has ${oldCount} partition(s); it can only grow, so ask for more than that`,
    );
  }
  const factor = topic.replicationFactor ?? defaultReplicationFactor(image);
  const added = newPartitions(image, partitionCount - oldCount, factor, assignments);
  return [{ kind: "topic", topic: { ...topic, partitions: [...topic.partitions, ...added] } }];
}

export function deleteTopic(image: Image, topicId: string): MetadataRecord[] {
  if (!image.topicsById.has(topicId)) throw unknownTopicId(topicId);
  return [{ kind: "topicDeleted", topicId }];
}

function newPartitions(image: Image, count: number, factor: number, assignments?: Assignments): PartitionState[] {
  const total = image.topics.values().reduce((sum, topic) => sum + topic.partitions.length, count);
  if (total > MAX_PARTITIONS_IN_CLUSTER) {
    throw new KafkaError(
      ErrorCode.PolicyViolation,
      `That would make ${total} partitions, and a cluster holds at most ${MAX_PARTITIONS_IN_CLUSTER}`,
    );
  }
  if (assignments) checkAssignments(image, assignments, count, factor);
  return (assignments ?? place(image, count, factor)).map((replicas) => ({
    replicas,
    isr: replicas,
    leader: replicas[0],
    leaderEpoch: 0,
    partitionEpoch: 0,
  }));
}

function checkAssignments(image: Image, assignments: Assignments, count: number, factor: number): void {
  const refuse = (message: string) => new KafkaError(ErrorCode.InvalidReplicaAssignment, message);
  if (assignments.length !== count) throw refuse(`${assignments.length} assignment(s) for ${count} new partition(s)`);
  for (const replicas of assignments) {
    if (replicas.length === 0) throw refuse("A partition is assigned no brokers");
    if (replicas.length !== factor) throw refuse(`Every partition needs ${factor} replica(s), not ${replicas.length}`);
    if (new Set(replicas).size < replicas.length) throw refuse("A partition is assigned the same broker twice");
    const stranger = replicas.find((id) => !image.nodes.has(id));
    if (stranger !== undefined) throw refuse(`The cluster has no broker ${stranger}`);
  }
}
