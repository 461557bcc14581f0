import { ErrorCode } from "../../../protocol/errors.ts";
import { joinGroupApi } from "../../../protocol/messages/join_group.ts";
import { joinRefusal, type JoinRequest } from "../../coordinators/groups/classic/events.ts";
import { handler } from "../handler.ts";
import { onGroup } from "../../security/needs.ts";

export const joinGroup = handler(
  joinGroupApi,
  { ...onGroup("Read"), refusal: () => ({ protocolName: null }) },
  (request, { groups, config }, { version, clientId, session }) => {
    const { groupId, memberId, sessionTimeoutMs, rebalanceTimeoutMs } = request;
    const refuse = (errorCode: ErrorCode) => joinRefusal(errorCode, memberId);
    if (groupId === "") return refuse(ErrorCode.InvalidGroupId);
    if (
      sessionTimeoutMs < config.settings["group.min.session.timeout.ms"] ||
      sessionTimeoutMs > config.settings["group.max.session.timeout.ms"]
    ) return refuse(ErrorCode.InvalidSessionTimeout);

    const join: JoinRequest = {
      ...request,
      rebalanceTimeoutMs: rebalanceTimeoutMs > 0 ? rebalanceTimeoutMs : sessionTimeoutMs, // Version 0 has none.
      clientId: clientId ?? "",
      clientHost: `/${session.remoteAddress.host}`, // As Java prints an address, which tools expect.
      canRetryWithId: version >= 4,
      canSkipAssignment: version >= 9,
    };
    return groups.withShard(groupId, (shard) => shard.migration.join(join, session.ended), refuse);
  },
);
