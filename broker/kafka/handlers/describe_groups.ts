import type { ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import { describeGroupsApi } from "../../../protocol/messages/describe_groups.ts";
import type { GroupShard } from "../../coordinators/groups/shard.ts";
import { handler } from "../handler.ts";

type Described = ResponseInput<typeof describeGroupsApi>["groups"][number];

const NOTHING = { groupState: "", protocolType: "", protocolData: "", members: [] };

export const describeGroups = handler(
  describeGroupsApi,
  { each: { group: "Describe" } },
  async (request, { groups }, { version, permit }) => {
    function describe(shard: GroupShard, groupId: string): Described {
      const found = shard.group(groupId);
      const group = shard.managers.classic.get(groupId)?.describe();
      if (!group && version >= 6) {
        const errorMessage = `Group ${quote(groupId)} ${found ? "is not a classic group" : "does not exist"}`;
        return { ...NOTHING, groupId, groupState: "Dead", errorCode: ErrorCode.GroupIdNotFound, errorMessage };
      }
      const authorizedOperations = request.includeAuthorizedOperations
        ? permit.access.operationsOn("group", groupId)
        : undefined;
      return {
        ...group ?? { ...NOTHING, groupState: "Dead" },
        groupId,
        errorCode: ErrorCode.None,
        authorizedOperations,
      };
    }

    // A group that is named twice is described once, or a small request could demand a huge response.
    const described = [...new Set(request.groups)].map((groupId) => {
      const refuse = (errorCode: ErrorCode) => ({ ...NOTHING, groupId, errorCode });
      const denial = permit.errorCode("group", groupId);
      return denial ? refuse(denial) : groups.withConfirmedShard(groupId, (shard) => describe(shard, groupId), refuse);
    });
    return { groups: await Promise.all(described) };
  },
);
