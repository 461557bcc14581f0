import { deleteGroupsApi } from "../../../protocol/messages/delete_groups.ts";
import { handler } from "../handler.ts";

export const deleteGroups = handler(
  deleteGroupsApi,
  { each: { group: "Delete" } },
  async ({ groupsNames }, { groups }, { permit }) => {
    const results = [...new Set(groupsNames)].map(async (groupId) => ({
      groupId,
      errorCode: permit.errorCode("group", groupId) ||
        await groups.withShard(groupId, (shard) => shard.deleteGroup(groupId), (errorCode) => errorCode),
    }));
    return { results: await Promise.all(results) };
  },
);
