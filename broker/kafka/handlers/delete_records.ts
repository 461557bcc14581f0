/** The new start is a metadata record, so it is as durable as an acknowledged write, and every replica has it. */
import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { refuseIfInternal } from "../../metadata/topic_names.ts";
import { notLeader } from "../../partitions/partition.ts";
import type { Services } from "../../services.ts";
import { describeDeletion } from "../../uplink/deleted_runs.ts";
import { handler } from "../handler.ts";

const HIGH_WATERMARK = -1;

export const deleteRecords = handler(
  deleteRecordsApi,
  { each: { topic: "Delete" } },
  async (request, services, { permit }) => {
    const topics = [];
    for (const { name, partitions: wanted } of request.topics) {
      const partitions = [];
      for (const { partitionIndex, offset } of wanted) {
        try {
          permit.require("topic", name);
          const lowWatermark = await deleteBefore(services, name, partitionIndex, offset);
          partitions.push({ partitionIndex, lowWatermark, errorCode: ErrorCode.None });
        } catch (error) {
          partitions.push({ partitionIndex, lowWatermark: -1, errorCode: errorFields(error).errorCode });
        }
      }
      topics.push({ name, partitions });
    }
    return { topics };
  },
);

async function deleteBefore(
  services: Services,
  name: string,
  index: number,
  wanted: number,
): Promise<number> {
  const partition = services.replicas.leader({ name }, index);
  refuseIfInternal(name);
  const policy = partition.config["cleanup.policy"];
  if (policy.includes("compact") && !policy.includes("delete")) {
    throw new KafkaError(ErrorCode.PolicyViolation, "The topic's cleanup.policy does not allow deletion");
  }
  if (!partition.isWatermarkCurrent) throw notLeader(partition.name);
  const { id: { topicId }, leaderEpoch, highWatermark } = partition;
  const offset = wanted === HIGH_WATERMARK ? highWatermark : wanted;
  if (offset < 0 || offset > highWatermark) {
    throw new KafkaError(ErrorCode.OffsetOutOfRange, `Offset ${offset} is not in the log`);
  }
  if (offset > partition.startOffset) {
    const range = { offset: partition.startOffset, endOffset: offset };
    const run = await describeDeletion(services, name, { topicId, index }, range);
    await services.metadata.submit({ kind: "deleteRecords", topicId, index, leaderEpoch, offset, run });
  }
  return partition.startOffset;
}
