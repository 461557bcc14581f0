/** Reads and changes how far a group has come. A share group has start offsets in place of commits, and its own APIs. */
import type { Client } from "../../protocol/client/client.ts";
import { commitPositions, committedPositions } from "../../protocol/client/offsets.ts";
import { flattened, nested, type Position } from "../../protocol/client/partitions.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { alterShareGroupOffsetsApi } from "../../protocol/messages/alter_share_group_offsets.ts";
import { deleteShareGroupOffsetsApi } from "../../protocol/messages/delete_share_group_offsets.ts";
import { describeShareGroupOffsetsApi } from "../../protocol/messages/describe_share_group_offsets.ts";
import { offsetDeleteApi } from "../../protocol/messages/offset_delete.ts";
import type { Group } from "./lookup.ts";

/** Only the coordinator knows a share group's lag, since records past the start may be done with. */
export type Progress = Position & { readonly lag?: number | null };

interface GroupOffsets {
  read(client: Client, groupId: string): Promise<Progress[]>;
  move(client: Client, groupId: string, positions: readonly Position[]): Promise<void>;
  delete(client: Client, groupId: string, positions: readonly Position[]): Promise<void>;
}

export function offsetsOf(protocol: Group["protocol"]): GroupOffsets {
  return protocol === "share" ? SHARE_OFFSETS : COMMITTED_OFFSETS;
}

const COMMITTED_OFFSETS: GroupOffsets = {
  read: committedPositions,
  move: commitPositions,
  delete: (client, groupId, positions) =>
    client.retry(async () => {
      const request = { groupId, topics: nested(positions, ({ partition }) => ({ partitionIndex: partition })) };
      const { topics } = accepted(await (await client.coordinatorOf(groupId)).call(offsetDeleteApi, request));
      flattened(topics).forEach(accepted);
    }),
};

const SHARE_OFFSETS: GroupOffsets = {
  read: (client, groupId) =>
    client.retry(async () => {
      const request = { groups: [{ groupId, topics: null }] };
      const { groups } = await (await client.coordinatorOf(groupId)).call(describeShareGroupOffsetsApi, request);
      return flattened(accepted(groups[0]).topics.map((topic) => ({ ...topic, name: topic.topicName })))
        .map(accepted).filter(({ startOffset }) => startOffset >= 0)
        .map(({ topic, partition, startOffset, lag }) => ({
          topic,
          partition,
          offset: startOffset,
          lag: lag < 0 ? null : lag,
        }));
    }),
  move: (client, groupId, positions) =>
    client.retry(async () => {
      const topics = nested(positions, ({ partition, offset }) => ({ partitionIndex: partition, startOffset: offset }))
        .map(({ name, partitions }) => ({ topicName: name, partitions }));
      const response = await (await client.coordinatorOf(groupId)).call(alterShareGroupOffsetsApi, { groupId, topics });
      accepted(response).responses.flatMap(({ partitions }) => partitions).forEach(accepted);
    }),
  /** Takes the whole of each topic. */
  delete: (client, groupId, positions) =>
    client.retry(async () => {
      const topics = Array.from(new Set(positions.map(({ topic }) => topic)), (topicName) => ({ topicName }));
      const response = await (await client.coordinatorOf(groupId)).call(deleteShareGroupOffsetsApi, {
        groupId,
        topics,
      });
      accepted(response).responses.forEach(accepted);
    }),
};
