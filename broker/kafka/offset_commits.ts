import { ErrorCode } from "../../protocol/errors.ts";
import type { OffsetEntry } from "../coordinators/groups/offset_table.ts";
import type { Services } from "../services.ts";
import type { Permit } from "../security/needs.ts";

interface TopicCommits {
  readonly name: string;
  readonly topicId: string;
  readonly partitions: readonly {
    partitionIndex: number;
    committedOffset: number;
    committedLeaderEpoch: number;
    committedMetadata: string | null;
  }[];
}

/** What depends on the caller, and on the version of its request. */
interface CommitCall {
  readonly version: number;
  readonly hasTopicIds: boolean;
  readonly permit: Permit;
  /** Turns the coordinator's answer into a code that this version knows. */
  codeFor(outcome: ErrorCode, version: number): ErrorCode;
}

/** Gives the valid offsets of a request to `commit`, and answers for each partition. */
export function commitEach(
  { metadata: { image }, config, host, replicas }: Services,
  request: { readonly groupId: string; readonly transactionalId?: string; readonly topics: readonly TopicCommits[] },
  { version, hasTopicIds, permit, codeFor }: CommitCall,
  commit: (offsets: readonly OffsetEntry[]) => ErrorCode | Promise<ErrorCode>,
) {
  const commitTimestamp = host.clock.wallMs();
  const denial =
    (request.transactionalId !== undefined && permit.errorCode("transactionalId", request.transactionalId)) ||
    permit.errorCode("group", request.groupId);
  const offsets: OffsetEntry[] = [];
  const topics = request.topics.map(({ name, topicId, partitions }) => {
    const topic = hasTopicIds ? image.topicsById.get(topicId) : image.topics.get(name);
    const objection = denial ||
      (!topic && hasTopicIds ? ErrorCode.UnknownTopicId : permit.errorCode("topic", topic?.name ?? name));
    const accept = (given: typeof partitions[number]): ErrorCode => {
      const { partitionIndex: partition, committedOffset: offset, committedLeaderEpoch: leaderEpoch } = given;
      const metadata = given.committedMetadata ?? "";
      if (objection) return objection;
      if (!topic?.partitions[partition]) return ErrorCode.UnknownTopicOrPartition;
      // Kafka counts characters too, whatever the setting is called.
      if (metadata.length > config.settings["offset.metadata.max.bytes"]) return ErrorCode.OffsetMetadataTooLarge;
      replicas.clientsAhead.note(replicas.partition(topic.name, partition), leaderEpoch, offset);
      offsets.push({
        key: { group: request.groupId, topic: topic.name, partition },
        value: { offset, leaderEpoch, metadata, commitTimestamp, topicId: topic.id },
      });
      return ErrorCode.None;
    };
    return {
      name,
      topicId,
      partitions: partitions.map((given) => ({ partitionIndex: given.partitionIndex, errorCode: accept(given) })),
    };
  });
  return Promise.resolve(offsets.length > 0 ? commit(offsets) : ErrorCode.None).then((outcome) => {
    const errorCode = codeFor(outcome, version);
    for (const { partitions } of topics) for (const partition of partitions) partition.errorCode ||= errorCode;
    return { topics };
  });
}
