/** A node has one data directory, and stops if that fails, so none is ever offline and no replica is a future one. */
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeLogDirsApi } from "../../../protocol/messages/describe_log_dirs.ts";
import { handler } from "../handler.ts";
import { selectPartitions } from "../partition_selection.ts";

export const describeLogDirs = handler(describeLogDirsApi, (request, { config, host, metadata, replicas }) => {
  const named = request.topics && request.topics.map(({ topic, partitions }) => [topic, partitions] as const);
  const topics = selectPartitions(metadata.image, named).map(({ name, indexes }) => ({
    name,
    partitions: indexes.flatMap((partitionIndex) => {
      const log = replicas.partition(name, partitionIndex)?.log;
      if (!log) return [];
      const offsetLag = Math.max(0, log.highWatermark - log.endOffset);
      return [{ partitionIndex, partitionSize: log.size, offsetLag, isFutureKey: false }];
    }),
  })).filter(({ partitions }) => partitions.length > 0);
  const directory = { logDir: config.dataDir, topics };
  try {
    const { totalBytes, freeBytes } = host.disk.space(config.dataDir);
    return { results: [{ ...directory, errorCode: ErrorCode.None, totalBytes, usableBytes: freeBytes }] };
  } catch {
    return { results: [{ ...directory, errorCode: ErrorCode.KafkaStorageError }] };
  }
});
