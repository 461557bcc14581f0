import { ErrorCode } from "../../../protocol/errors.ts";
import { syncGroupApi } from "../../../protocol/messages/sync_group.ts";
import { syncRefusal } from "../../coordinators/groups/classic/events.ts";
import { handler } from "../handler.ts";
import { onGroup } from "../../security/needs.ts";

export const syncGroup = handler(syncGroupApi, onGroup("Read"), (request, { groups }, { version, session }) => {
  if (version >= 5 && (request.protocolType === null || request.protocolName === null)) {
    return syncRefusal(ErrorCode.InconsistentGroupProtocol);
  }
  if (request.groupId === "") return syncRefusal(ErrorCode.InvalidGroupId);
  return groups.withConfirmedShard(
    request.groupId,
    (shard) => shard.migration.sync(request, session.ended),
    // Java takes a load in progress for fatal here. The generation being synced was lost with the old coordinator.
    (errorCode) =>
      syncRefusal(errorCode === ErrorCode.CoordinatorLoadInProgress ? ErrorCode.RebalanceInProgress : errorCode),
  );
});
