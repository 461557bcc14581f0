import type { ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import { describeGroupsApi } from "../../../protocol/messages/describe_groups.ts";
import { ClassicGroup } from "../../groups/classic_group.ts";
import type { Shard } from "../../groups/shard.ts";
import { handler } from "../handler.ts";
import { ALL_GROUP_OPERATIONS } from "../operations.ts";

type Described = ResponseInput<typeof describeGroupsApi>["groups"][number];

const NOTHING = { groupState: "", protocolType: "", protocolData: "", members: [] };

export const describeGroups = handler(describeGroupsApi, async (request, { groups }, { version }) => {
  const authorizedOperations = request.includeAuthorizedOperations ? ALL_GROUP_OPERATIONS : undefined;

  function describe(shard: Shard, groupId: string): Described {
    const found = shard.group(groupId);
    const group = found instanceof ClassicGroup ? found.describe() : undefined;
    if (!group && version >= 6) {
      const errorMessage = `Group ${quote(groupId)} ${found ? "is not a classic group" : "does not exist"}`;
      return { ...NOTHING, groupId, groupState: "Dead", errorCode: ErrorCode.GroupIdNotFound, errorMessage };
    }
    return { ...group ?? { ...NOTHING, groupState: "Dead" }, groupId, errorCode: ErrorCode.None, authorizedOperations };
  }

  // A group that is named twice is described once, or a small request could demand a huge response.
  const described = [...new Set(request.groups)].map((groupId) =>
    groups.withShard(groupId, (shard) => describe(shard, groupId), (errorCode) => ({ ...NOTHING, groupId, errorCode }))
  );
  return { groups: await Promise.all(described) };
});
