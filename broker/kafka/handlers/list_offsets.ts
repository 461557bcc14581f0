import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { listOffsetsApi } from "../../../protocol/messages/list_offsets.ts";
import type { TimedOffset } from "../../../storage/log_reader.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Isolation } from "../../partitions/partition_reader.ts";
import { handler } from "../handler.ts";

enum Query {
  Latest = -1,
  Earliest = -2,
  MaxTimestamp = -3,
  EarliestLocal = -4,
  LatestTiered = -5,
  EarliestPendingUpload = -6,
}

const FIRST_VERSION: Record<number, number | undefined> = {
  [Query.Latest]: 0,
  [Query.Earliest]: 0,
  [Query.MaxTimestamp]: 7,
  [Query.EarliestLocal]: 8,
  [Query.LatestTiered]: 9,
  [Query.EarliestPendingUpload]: 11,
};

export const listOffsets = handler(
  listOffsetsApi,
  { each: { topic: "Describe" } },
  async (request, { replicas }, { version, permit }) => {
    const topics = [];
    const mentions = Map.groupBy(
      request.topics.flatMap(({ name, partitions }) =>
        partitions.map(({ partitionIndex }) => `${partitionIndex} ${name}`)
      ),
      (key) => key,
    );
    for (const { name, partitions: queries } of request.topics) {
      const partitions = [];
      const distinct = new Map(queries.map((query) => [query.partitionIndex, query]));
      for (const { partitionIndex, currentLeaderEpoch, timestamp } of distinct.values()) {
        try {
          permit.require("topic", name);
          if (mentions.get(`${partitionIndex} ${name}`)!.length > 1) {
            throw new KafkaError(ErrorCode.InvalidRequest, "The partition is named twice");
          }
          const partition = replicas.leader({ name }, partitionIndex, currentLeaderEpoch);
          const found = await lookUp(partition, timestamp, request.isolationLevel, version);
          partitions.push({
            partitionIndex,
            errorCode: ErrorCode.None,
            offset: found?.offset,
            timestamp: found?.timestamp,
            leaderEpoch: found && partition.epochAt(found.offset),
          });
        } catch (error) {
          partitions.push({ partitionIndex, errorCode: errorFields(error).errorCode });
        }
      }
      topics.push({ name, partitions });
    }
    return { topics };
  },
);

async function lookUp(
  partition: Partition,
  query: number,
  isolation: Isolation,
  version: number,
): Promise<TimedOffset | undefined> {
  // Until a new leader's followers have reported, its high watermark may be lower than one that a client has seen.
  if (!partition.isWatermarkCurrent && query !== Query.Earliest && query !== Query.EarliestLocal) {
    throw new KafkaError(
      version >= 5 ? ErrorCode.OffsetNotAvailable : ErrorCode.LeaderNotAvailable,
      "The leader is new",
    );
  }
  if (query >= 0) return await partition.reader.findRecord(query, isolation);
  if (version < (FIRST_VERSION[query] ?? Infinity)) {
    throw new KafkaError(ErrorCode.UnsupportedVersion, `Timestamp ${query} means nothing in version ${version}`);
  }
  switch (query) {
    case Query.Latest:
      return { offset: partition.reader.endOffsetFor(isolation), timestamp: -1 };
    case Query.Earliest:
    case Query.EarliestLocal:
      return { offset: partition.startOffset, timestamp: -1 };
    case Query.MaxTimestamp:
      return await partition.reader.findRecord("greatest", isolation);
    default:
      return undefined; // There is no tiered storage.
  }
}
