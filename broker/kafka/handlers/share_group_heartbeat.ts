import { errorFields } from "../../../protocol/errors.ts";
import { shareGroupHeartbeatApi } from "../../../protocol/messages/share_group_heartbeat.ts";
import { checkShareHeartbeat } from "../../coordinators/groups/share/heartbeat.ts";
import { requireShareGroups } from "../../metadata/image.ts";
import { onGroup } from "../../security/needs.ts";
import { handler } from "../handler.ts";

export const shareGroupHeartbeat = handler(shareGroupHeartbeatApi, {
  ...onGroup("Read"),
  each: { topic: "Describe" },
}, async (request, { groups, metadata }, { permit, clientId, session }) => {
  try {
    requireShareGroups(metadata.image);
    for (const name of request.subscribedTopicNames ?? []) permit.require("topic", name);
    checkShareHeartbeat(request);
    const heartbeat = { ...request, clientId: clientId ?? "", clientHost: `/${session.remoteAddress.host}` };
    return await groups.withShard(
      request.groupId,
      (shard) => shard.managers.share.heartbeat(heartbeat),
      (errorCode) => ({ errorCode }),
    );
  } catch (error) {
    return errorFields(error);
  }
});
