import { errorFields } from "../../../protocol/errors.ts";
import { consumerGroupHeartbeatApi } from "../../../protocol/messages/consumer_group_heartbeat.ts";
import { formatUuid } from "../../../protocol/schema.ts";
import { checkHeartbeat, type Heartbeat } from "../../coordinators/groups/consumer/heartbeat.ts";
import { JOIN_EPOCH } from "../../coordinators/groups/consumer/current_assignment.ts";
import { compilePattern } from "../../base/patterns.ts";
import { handler } from "../handler.ts";
import { onGroup } from "../../security/needs.ts";

export const consumerGroupHeartbeat = handler(consumerGroupHeartbeatApi, {
  ...onGroup("Read"),
  each: { topic: "Describe" },
}, async (request, services, call) => {
  const { groups, config, host } = services;
  const { groupId, memberEpoch, subscribedTopicRegex: pattern } = request;
  // From version 1 a member makes up its own id.
  const needsId = call.version === 0 && memberEpoch === JOIN_EPOCH && request.memberId === "";
  const memberId = needsId ? formatUuid(host.random.bytes(16)) : request.memberId;
  try {
    for (const name of request.subscribedTopicNames ?? []) call.permit.require("topic", name);
    checkHeartbeat({ ...request, memberId }, config.settings["group.consumer.assignors"]);
    const heartbeat: Heartbeat = {
      ...request,
      memberId,
      clientId: call.clientId ?? "",
      clientHost: `/${call.session.remoteAddress.host}`,
      principal: call.permit.access.principal,
      matcher: pattern ? await compilePattern(pattern) : undefined,
    };
    return await groups.withShard(
      groupId,
      (shard) => shard.migration.consumerHeartbeat(heartbeat),
      (errorCode) => ({ errorCode }),
    );
  } catch (error) {
    return errorFields(error);
  }
});
