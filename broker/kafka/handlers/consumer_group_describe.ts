import type { ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import { consumerGroupDescribeApi } from "../../../protocol/messages/consumer_group_describe.ts";
import type { ConsumerGroup } from "../../coordinators/groups/consumer/consumer_group.ts";
import { byTopic, type PartitionKey } from "../../coordinators/groups/consumer/partition_keys.ts";
import type { GroupShard } from "../../coordinators/groups/shard.ts";
import type { Image } from "../../metadata/image.ts";
import { describeEach } from "../described_groups.ts";
import { handler } from "../handler.ts";

type Described = ResponseInput<typeof consumerGroupDescribeApi>["groups"][number];

const CLASSIC_MEMBER_TYPE = 0;
const CONSUMER_MEMBER_TYPE = 1;

export const consumerGroupDescribe = handler(consumerGroupDescribeApi, {
  each: { group: "Describe", topic: "Describe" },
}, async (request, { groups, metadata }, { permit }) => {
  async function describe(shard: GroupShard, groupId: string): Promise<Described> {
    const group = shard.managers.consumer.get(groupId);
    if (!group) {
      // On this error, admin clients fall back to DescribeGroups.
      const type = shard.group(groupId)?.type;
      const errorMessage = `Group ${quote(groupId)} ${type ? `uses the ${type} protocol` : "does not exist"}`;
      return { groupId, errorCode: ErrorCode.GroupIdNotFound, errorMessage };
    }
    const description = descriptionOf(group, metadata.image);
    const authorizedOperations = request.includeAuthorizedOperations
      ? permit.access.operationsOn("group", groupId)
      : undefined;
    const shares = description.members
      .flatMap(({ assignment, targetAssignment }) => [assignment, targetAssignment])
      .flatMap(({ topicPartitions }) => topicPartitions);
    if (!shares.every(({ topicName }) => permit.covers("topic", topicName))) {
      return {
        groupId,
        errorCode: ErrorCode.TopicAuthorizationFailed,
        errorMessage: "The group reads topics that you may not describe",
      };
    }
    const errorCode = await shard.log.committed();
    return errorCode ? { groupId, errorCode } : { groupId, errorCode, ...description, authorizedOperations };
  }

  return { groups: await describeEach(request.groupIds, groups, permit, describe) };
});

function descriptionOf({ metadata, state, assignor }: ConsumerGroup, image: Image) {
  const named = (partitions: Iterable<PartitionKey>) => ({
    topicPartitions: byTopic(partitions).flatMap((share) => {
      const topic = image.topicsById.get(share.topicId);
      return topic ? [{ ...share, topicName: topic.name }] : [];
    }),
  });
  return {
    groupState: state,
    groupEpoch: metadata.epoch,
    // Without members, nothing is left to assign.
    assignmentEpoch: metadata.members.size === 0 ? metadata.epoch : metadata.targetEpoch,
    assignorName: assignor,
    members: Array.from(metadata.members, ([memberId, member]) => ({
      ...member,
      memberId,
      subscribedTopicRegex: member.subscribedTopicRegex ?? "",
      memberEpoch: metadata.currentAssignmentOf(memberId).epoch,
      assignment: named(metadata.currentAssignmentOf(memberId).assigned.keys()),
      targetAssignment: named(metadata.targetAssignmentOf(memberId)),
      memberType: member.classic ? CLASSIC_MEMBER_TYPE : CONSUMER_MEMBER_TYPE,
    })),
  };
}
