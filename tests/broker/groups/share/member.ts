import { readShareState, writeShareState } from "../../../../broker/access/share_state.ts";
import { alterShareGroupOffsetsApi } from "../../../../protocol/messages/alter_share_group_offsets.ts";
import { deleteShareGroupOffsetsApi } from "../../../../protocol/messages/delete_share_group_offsets.ts";
import { describeShareGroupOffsetsApi } from "../../../../protocol/messages/describe_share_group_offsets.ts";
import { shareGroupDescribeApi } from "../../../../protocol/messages/share_group_describe.ts";
import { shareGroupHeartbeatApi } from "../../../../protocol/messages/share_group_heartbeat.ts";
import { GroupClient } from "../wire.ts";

export const batch = (firstOffset, lastOffset, deliveryState, deliveryCount = 1) => (
  { firstOffset, lastOffset, deliveryState, deliveryCount }
);

/** A member of a share group, or its administrator. */
export class ShareMember extends GroupClient {
  memberEpoch = 0;
  /** The indexes that it holds, in all topics. */
  partitions = [];

  constructor(sim, memberId = "first", groupId = "billing") {
    super(sim, { groupId });
    this.memberId = memberId;
  }

  /** Gives the response, and acts on it unless it `isLost`. */
  async beat({ isLost = false, ...fields } = {}) {
    const { memberEpoch } = this;
    const subscribedTopicNames = memberEpoch === 0 ? ["orders"] : null;
    const response = await this.call(shareGroupHeartbeatApi, { memberEpoch, subscribedTopicNames, ...fields });
    if (response.errorCode || isLost) return response;
    this.memberEpoch = Math.max(0, response.memberEpoch);
    this.partitions = response.assignment?.topicPartitions.flatMap(({ partitions }) => partitions) ?? this.partitions;
    return response;
  }

  quit() {
    return this.beat({ memberEpoch: -1 });
  }

  async group() {
    const request = { groupIds: [this.groupId], includeAuthorizedOperations: false };
    return (await this.call(shareGroupDescribeApi, request)).groups[0];
  }

  /** As `{ "orders-0": [startOffset, lag] }`. */
  async starts() {
    const { groups } = await this.call(describeShareGroupOffsetsApi, {
      groups: [{ groupId: this.groupId, topics: null }],
    });
    return Object.fromEntries(
      groups[0].topics.flatMap(({ topicName, partitions }) =>
        partitions.map(({ partitionIndex, startOffset, lag }) => [`${topicName}-${partitionIndex}`, [startOffset, lag]])
      ),
    );
  }

  async reset(startOffset, topicName = "orders", indexes = [0]) {
    const topics = [{ topicName, partitions: indexes.map((partitionIndex) => ({ partitionIndex, startOffset })) }];
    const { errorCode, responses } = await this.call(alterShareGroupOffsetsApi, { topics });
    return errorCode || responses[0].partitions[0].errorCode;
  }

  async forget(topicName = "orders") {
    const { errorCode, responses } = await this.call(deleteShareGroupOffsetsApi, { topics: [{ topicName }] });
    return errorCode || responses[0].errorCode;
  }
}

/** Reads a state as the partition's leader does, and gives it with the means to write it. */
export async function openState(services, index = 0, { groupId = "billing", topic = "orders", ...rest } = {}) {
  const { id: topicId, partitions } = services.metadata.image.topics.get(topic);
  const key = { groupId, topicId, index, leaderEpoch: partitions[index].leaderEpoch, ...rest };
  const state = await readShareState(services, key);
  let count = 0;
  const write = (startOffset, batches = [], sequence = ++count) =>
    writeShareState(services, { ...key, stateEpoch: state.stateEpoch, sequence, startOffset, batches });
  return { ...state, write };
}
