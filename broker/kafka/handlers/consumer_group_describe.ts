import type { ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import { consumerGroupDescribeApi } from "../../../protocol/messages/consumer_group_describe.ts";
import { ConsumerGroup } from "../../coordinators/groups/consumer/consumer_group.ts";
import { byTopic, type Slot } from "../../coordinators/groups/consumer/slots.ts";
import type { Shard } from "../../coordinators/groups/shard.ts";
import type { Image } from "../../metadata/image.ts";
import { handler } from "../handler.ts";

type Described = ResponseInput<typeof consumerGroupDescribeApi>["groups"][number];

const CONSUMER_MEMBER_TYPE = 1;

export const consumerGroupDescribe = handler(consumerGroupDescribeApi, {
  each: { group: "Describe", topic: "Describe" },
}, async (request, { groups, metadata }, { permit }) => {
  async function describe(shard: Shard, groupId: string): Promise<Described> {
    const group = shard.group(groupId);
    if (!(group instanceof ConsumerGroup)) {
      // Admin clients go on to DescribeGroups.
      const errorMessage = `Group ${quote(groupId)} ${group ? "uses the classic protocol" : "does not exist"}`;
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

  // A group that is named twice is described once, or a small request could demand a huge response.
  const described = [...new Set(request.groupIds)].map((groupId) => {
    const refuse = (errorCode: ErrorCode) => ({ groupId, errorCode });
    const objection = groupId === "" ? ErrorCode.InvalidGroupId : permit.errorCode("group", groupId);
    return objection
      ? refuse(objection)
      : groups.withConfirmedShard(groupId, (shard) => describe(shard, groupId), refuse);
  });
  return { groups: await Promise.all(described) };
});

function descriptionOf({ ledger, state, assignor }: ConsumerGroup, image: Image) {
  const named = (slots: Iterable<Slot>) => ({
    topicPartitions: byTopic(slots).flatMap((share) => {
      const topic = image.topicsById.get(share.topicId);
      return topic ? [{ ...share, topicName: topic.name }] : [];
    }),
  });
  return {
    groupState: state,
    groupEpoch: ledger.epoch,
    // Without members, nothing is left to assign.
    assignmentEpoch: ledger.members.size === 0 ? ledger.epoch : ledger.targetEpoch,
    assignorName: assignor,
    members: Array.from(ledger.members, ([memberId, member]) => ({
      ...member,
      memberId,
      subscribedTopicRegex: member.subscribedTopicRegex ?? "",
      memberEpoch: ledger.holdingOf(memberId).epoch,
      assignment: named(ledger.holdingOf(memberId).assigned.keys()),
      targetAssignment: named(ledger.targetOf(memberId)),
      memberType: CONSUMER_MEMBER_TYPE,
    })),
  };
}
