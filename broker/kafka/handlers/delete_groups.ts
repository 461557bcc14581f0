import { deleteGroupsApi } from "../../../protocol/messages/delete_groups.ts";
import { handler } from "../handler.ts";

/** A deletion holds its tombstones until they are committed, so thousands must not begin together. */
const GROUPS_AT_ONCE = 32;

export const deleteGroups = handler(
  deleteGroupsApi,
  { each: { group: "Delete" } },
  async ({ groupsNames }, { groups }, { permit }) => {
    const deleteGroup = async (groupId: string) => ({
      groupId,
      errorCode: permit.errorCode("group", groupId) ||
        await groups.withShard(groupId, (shard) => shard.deleteGroup(groupId), (errorCode) => errorCode),
    });
    const groupIds = [...new Set(groupsNames)];
    const results = [];
    for (let at = 0; at < groupIds.length; at += GROUPS_AT_ONCE) {
      results.push(...await Promise.all(groupIds.slice(at, at + GROUPS_AT_ONCE).map(deleteGroup)));
    }
    return { results };
  },
);
