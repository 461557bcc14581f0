import type { ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import { shareGroupDescribeApi } from "../../../protocol/messages/share_group_describe.ts";
import type { GroupShard } from "../../coordinators/groups/shard.ts";
import { ASSIGNOR_NAME } from "../../coordinators/groups/share/assignor.ts";
import type { ShareGroup } from "../../coordinators/groups/share/share_group.ts";
import type { Image } from "../../metadata/image.ts";
import { describeEach } from "../described_groups.ts";
import { handler } from "../handler.ts";

type Described = ResponseInput<typeof shareGroupDescribeApi>["groups"][number];

export const shareGroupDescribe = handler(shareGroupDescribeApi, {
  each: { group: "Describe", topic: "Describe" },
}, async (request, { groups, metadata }, { permit }) => {
  async function describe(shard: GroupShard, groupId: string): Promise<Described> {
    const group = shard.managers.share.get(groupId);
    if (!group) {
      const errorMessage = `Group ${quote(groupId)} ${
        shard.group(groupId) ? "is not a share group" : "does not exist"
      }`;
      return { groupId, errorCode: ErrorCode.GroupIdNotFound, errorMessage };
    }
    const description = descriptionOf(group, metadata.image);
    const assigned = description.members.flatMap(({ assignment }) => assignment.topicPartitions);
    if (!assigned.every(({ topicName }) => permit.covers("topic", topicName))) {
      const errorMessage = "The group reads topics that you may not describe";
      return { groupId, errorCode: ErrorCode.TopicAuthorizationFailed, errorMessage };
    }
    const authorizedOperations = request.includeAuthorizedOperations
      ? permit.access.operationsOn("group", groupId)
      : undefined;
    const errorCode = await shard.log.committed();
    return errorCode ? { groupId, errorCode } : { groupId, errorCode, ...description, authorizedOperations };
  }

  return { groups: await describeEach(request.groupIds, groups, permit, describe) };
});

function descriptionOf({ state, epoch, membersById }: ShareGroup, image: Image) {
  return {
    groupState: state,
    groupEpoch: epoch,
    assignmentEpoch: epoch,
    assignorName: ASSIGNOR_NAME,
    members: Array.from(membersById, ([memberId, member]) => ({
      ...member,
      memberId,
      assignment: {
        topicPartitions: member.assignment.flatMap((assigned) => {
          const topic = image.topicsById.get(assigned.topicId);
          return topic ? [{ ...assigned, topicName: topic.name }] : [];
        }),
      },
    })),
  };
}
