/** The controller's decisions about topics. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { randomId } from "../../storage/data_directory.ts";
import { isForwarded, publishedOffsetOf } from "../metadata/uplink_scope.ts";
import type { Assignments, Command, CreateTopic, DeleteRecords, GrowTopic } from "../metadata/commands.ts";
import { scopeOf } from "../metadata/change_log.ts";
import { refusedForCopy } from "../metadata/copies.ts";
import type { Draft } from "./draft.ts";
import { defaultReplicationFactor, type Image } from "../metadata/image.ts";
import { checkReplicas, Placement } from "./placement.ts";
import { NO_LEADER, type PartitionState, type TopicState } from "../metadata/records.ts";
import { checkTopicName, unknownTopic, unknownTopicId } from "../metadata/topic_names.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../config/limits.ts";

/** For each partition. The uplink publishes its position every few seconds, which makes those before it needless. */
const MAX_DELETED_RUNS = 16;

export function createTopic(draft: Draft, command: CreateTopic): void {
  draft.add({ kind: "topic", topic: newTopic(draft, command) });
}

export function newTopic(draft: Draft, command: Omit<CreateTopic, "kind">): TopicState {
  const { image } = draft;
  const { name, partitionCount, replicationFactor, overrides, assignments } = command;
  checkTopicName(name);
  if (image.topics.has(name)) throw new KafkaError(ErrorCode.TopicAlreadyExists, `Topic '${name}' already exists.`);
  const colliding = image.topicCollidingWith(name)?.name;
  if (colliding) {
    throw new KafkaError(
      ErrorCode.InvalidTopicException,
      `Topic ${name} differs from ${colliding} only in '.' and '_'`,
    );
  }
  if (partitionCount < 1) {
    throw new KafkaError(ErrorCode.InvalidPartitions, `A topic needs at least one partition, not ${partitionCount}`);
  }
  const partitions = newPartitions(draft, name, partitionCount, replicationFactor, assignments);
  return { id: randomId(draft.circumstances), name, overrides, partitions };
}

export function growTopic(draft: Draft, { name, partitionCount, assignments }: GrowTopic): void {
  const topic = draft.image.topics.get(name);
  if (!topic) throw unknownTopic(name);
  if (topic.copy) throw refusedForCopy(topic);
  addPartitions(draft, topic, partitionCount, assignments);
}

export function addPartitions(
  draft: Draft,
  topic: TopicState,
  partitionCount: number,
  assignments?: Assignments,
): void {
  const { name, partitions: { length: oldCount } } = topic;
  if (partitionCount <= oldCount) {
    throw new KafkaError(
      ErrorCode.InvalidPartitions,
      `Topic ${name} already has ${oldCount} partition(s); it can only grow, so ask for more than that`,
    );
  }
  const added = newPartitions(
    draft,
    name,
    partitionCount - oldCount,
    topic.partitions[0].replicationFactor,
    assignments,
  );
  draft.add({ kind: "partitions", topicId: topic.id, changes: added.map((state, i) => [oldCount + i, state]) });
}

export function deleteTopic(draft: Draft, { topicId, forwardedOffsets }: Command & { kind: "deleteTopic" }): void {
  const topic = draft.image.topicsById.get(topicId)?.name;
  if (topic === undefined) throw unknownTopicId(topicId);
  if (!forwardedOffsets && isForwarded(draft.image, topic)) {
    const summary = `${topic} was deleted before the uplink had confirmed that the remote has all its records`;
    draft.reportLoss({ kind: "unforwarded-records", topic, records: null, summary });
  }
  draft.add({ kind: "topicDeleted", topicId, forwardedOffsets });
}

export function deleteRecords(draft: Draft, command: DeleteRecords): void {
  const { topicId, index, leaderEpoch, offset, run } = command;
  const target = draft.image.partition({ topicId, index });
  if (target?.leaderEpoch !== leaderEpoch) {
    throw new KafkaError(ErrorCode.NotLeaderOrFollower, "The leader has changed");
  }
  if (offset <= (target.startOffset ?? 0)) return;
  const runs = [...target.deletedRuns ?? [], ...run ? [run] : []]
    .filter(({ endOffset }) => endOffset > publishedOffsetOf(draft.image, command));
  const deletedRuns = runs.length > 0 ? runs.slice(-MAX_DELETED_RUNS) : undefined;
  draft.changePartitions(
    (state) => state === target ? { ...state, startOffset: offset, deletedRuns } : state,
    scopeOf([command]),
  );
}

function newPartitions(
  { image, isAvailable }: Draft,
  name: string,
  count: number,
  replicationFactor: number | null,
  assignments?: Assignments,
): PartitionState[] {
  const total = image.partitionCount + count;
  if (total > MAX_PARTITIONS_IN_CLUSTER) {
    throw new KafkaError(
      ErrorCode.PolicyViolation,
      `That would make ${total} partitions, and a cluster holds at most ${MAX_PARTITIONS_IN_CLUSTER}`,
    );
  }
  const factor = replicationFactor ?? defaultReplicationFactor(image);
  if (assignments) checkAssignments(image, assignments, count, factor);
  // A leader of an older release would never raise the limit.
  const unwritten = image.version >= 2 && { offsetLimit: 0 };
  const placement = new Placement(image, isAvailable);
  return Array.from({ length: count }, (_, i) => {
    const replicas = assignments?.[i] ?? placement.place(name, factor);
    const leader = replicas.find(isAvailable) ?? NO_LEADER;
    const inSync = firstIsr(image, replicas);
    return { replicas, ...inSync, leader, leaderEpoch: 0, partitionEpoch: 0, replicationFactor, ...unwritten };
  });
}

/** A fenced node has no log. In the ISR, it would be waited for if the others lost power before they had made theirs. */
function firstIsr(image: Image, replicas: readonly number[]): Pick<PartitionState, "isr" | "blank"> {
  const isr = replicas.filter((id) => image.nodes.get(id)?.status === "active");
  const blank = replicas.filter((id) => !isr.includes(id));
  return isr.length > 0 && blank.length > 0 ? { isr, blank } : { isr: replicas };
}

function checkAssignments(image: Image, assignments: Assignments, count: number, factor: number): void {
  const refuse = (message: string) => new KafkaError(ErrorCode.InvalidReplicaAssignment, message);
  if (assignments.length !== count) throw refuse(`${assignments.length} assignment(s) for ${count} new partition(s)`);
  for (const replicas of assignments) {
    checkReplicas(image, replicas);
    if (replicas.length !== factor) throw refuse(`Every partition needs ${factor} replica(s), not ${replicas.length}`);
  }
}
