import { ErrorCode } from "../../../protocol/errors.ts";
import { heartbeatApi } from "../../../protocol/messages/heartbeat.ts";
import { handler } from "../handler.ts";
import { onGroup } from "../../security/needs.ts";

export const heartbeat = handler(heartbeatApi, onGroup("Read"), (request, { groups }) => {
  if (request.groupId === "") return { errorCode: ErrorCode.InvalidGroupId };
  return groups.withConfirmedShard(
    request.groupId,
    (shard) => ({ errorCode: shard.migration.classicHeartbeat(request.groupId, request) }),
    // Java takes a load in progress for fatal here. Sessions start afresh once it is over, so nothing is lost.
    (errorCode) => ({ errorCode: errorCode === ErrorCode.CoordinatorLoadInProgress ? ErrorCode.None : errorCode }),
  );
});
