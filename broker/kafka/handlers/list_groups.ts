import { listGroupsApi } from "../../../protocol/messages/list_groups.ts";
import { handler } from "../handler.ts";

export const listGroups = handler(
  listGroupsApi,
  { each: { cluster: "Describe", group: "Describe" } },
  async ({ statesFilter, typesFilter }, services, { permit }) => {
    const { errorCode, items } = await services.groups.gather((shard) => shard.list());
    const groups = permit.covers("cluster") ? items : items.filter(({ groupId }) => permit.covers("group", groupId));
    const [isWantedState, isWantedType] = [matcherOf(statesFilter), matcherOf(typesFilter)];
    return {
      errorCode,
      groups: errorCode
        ? []
        : groups.filter((group) => isWantedState(group.groupState) && isWantedType(group.groupType)),
    };
  },
);

/** An empty filter passes everything. Letter case does not matter. */
function matcherOf(filter: readonly string[]): (name: string) => boolean {
  const wanted = new Set(filter.map((name) => name.trim().toLowerCase()));
  return (name) => wanted.size === 0 || wanted.has(name.toLowerCase());
}
