import { ErrorCode } from "../../../protocol/errors.ts";
import { leaveGroupApi } from "../../../protocol/messages/leave_group.ts";
import { handler } from "../handler.ts";
import { onGroup } from "../../security/needs.ts";

export const leaveGroup = handler(
  leaveGroupApi,
  onGroup("Read"),
  ({ groupId, memberId, members }, { groups }, { version }) => {
    if (groupId === "") return { errorCode: ErrorCode.InvalidGroupId };
    const leavers = version >= 3 ? members : [{ memberId, groupInstanceId: null }];
    return groups.withShard(groupId, async (shard) => {
      const codes = await shard.leave(groupId, leavers);
      if (version < 3) return { errorCode: codes[0] };
      return { errorCode: ErrorCode.None, members: leavers.map((leaver, at) => ({ ...leaver, errorCode: codes[at] })) };
    }, (errorCode) => ({ errorCode }));
  },
);
