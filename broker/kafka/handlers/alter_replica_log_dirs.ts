import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { alterReplicaLogDirsApi } from "../../../protocol/messages/alter_replica_log_dirs.ts";
import { handler } from "../handler.ts";

export const alterReplicaLogDirs = handler(
  alterReplicaLogDirsApi,
  { each: { cluster: "Alter" } },
  async ({ dirs }, { logMoves }, { permit }) => {
    // Of two directories for one partition, the last prevails.
    const paths = new Map<string, Map<number, string>>();
    for (const { path, topics } of dirs) {
      for (const { name, partitions } of topics) {
        for (const index of partitions) paths.getOrInsertComputed(name, () => new Map()).set(index, path);
      }
    }
    const denial = permit.errorCode("cluster");
    const results = [];
    for (const [topicName, byIndex] of paths) {
      const partitions = [];
      for (const [partitionIndex, path] of byIndex) {
        const errorCode = denial || await logMoves.request(topicName, partitionIndex, path)
          .then(() => ErrorCode.None, (error) => errorFields(error).errorCode);
        partitions.push({ partitionIndex, errorCode });
      }
      results.push({ topicName, partitions });
    }
    return { results };
  },
);
