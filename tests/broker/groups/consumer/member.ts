import { ErrorCode } from "../../../../protocol/errors.ts";
import { consumerGroupDescribeApi } from "../../../../protocol/messages/consumer_group_describe.ts";
import { consumerGroupHeartbeatApi } from "../../../../protocol/messages/consumer_group_heartbeat.ts";
import { GroupClient } from "../wire.ts";

export const SESSION_MS = 45_000;
export const REBALANCE_MS = 20_000;

/** A consumer that takes each assignment at once, and says so in its next heartbeat. */
export class Member extends GroupClient {
  generationId = 0;
  owned = [];

  constructor(sim, memberId, fields = {}) {
    super(sim);
    this.memberId = memberId;
    this.fields = { subscribedTopicNames: ["orders"], rebalanceTimeoutMs: REBALANCE_MS, ...fields };
  }

  get partitions() {
    return this.owned.flatMap((topic) => topic.partitions);
  }

  /** A heartbeat whose reply the member never acts on. */
  send(fields = {}, version?) {
    const request = { ...this.fields, memberEpoch: this.generationId, topicPartitions: this.owned, ...fields };
    return this.call(consumerGroupHeartbeatApi, request, version);
  }

  /** Gives the partitions that it owns afterwards, or an error code. */
  async beat(fields?) {
    const { errorCode, memberEpoch, assignment } = await this.send(fields);
    if (errorCode !== ErrorCode.None) return errorCode;
    this.generationId = memberEpoch;
    this.owned = assignment?.topicPartitions ?? this.owned;
    return this.partitions;
  }

  async describeConsumers() {
    return (await this.call(consumerGroupDescribeApi, { groupIds: [this.groupId] })).groups[0];
  }
}
