import { logBug } from "../../../host/log_bug.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeLogDirsApi } from "../../../protocol/messages/describe_log_dirs.ts";
import type { Volume } from "../../../storage/volume.ts";
import { isBug } from "../../base/is_bug.ts";
import { handler } from "../handler.ts";
import { onCluster } from "../../security/needs.ts";
import { selectPartitions } from "../partition_selection.ts";

export const describeLogDirs = handler(
  describeLogDirsApi,
  onCluster("Describe"),
  (request, { host, logs, logMoves, metadata }) => {
    const named = request.topics && request.topics.map(({ topic, partitions }) => [topic, partitions] as const);
    const selected = selectPartitions(metadata.image, named);
    const topicsOn = (volume: Volume) =>
      selected.map(({ name, indexes }) => ({
        name,
        partitions: indexes.flatMap((partitionIndex) => {
          const stored = logs.find(name, partitionIndex, metadata.image.topics.get(name)?.id ?? "");
          const future = stored && logMoves.progressOf(stored, volume);
          if (future) return [{ partitionIndex, partitionSize: future.size, offsetLag: future.lag, isFutureKey: true }];
          if (stored?.volume !== volume) return [];
          const { log } = stored;
          const offsetLag = Math.max(0, log.highWatermark - log.endOffset);
          return [{ partitionIndex, partitionSize: log.size, offsetLag, isFutureKey: false }];
        }),
      })).filter(({ partitions }) => partitions.length > 0);
    const failed = (logDir: string) => ({ logDir, topics: [], errorCode: ErrorCode.KafkaStorageError });
    const online = logs.volumes.map((volume) => {
      try {
        const { totalBytes, freeBytes: usableBytes } = host.disk.space(volume.path);
        return { logDir: volume.path, topics: topicsOn(volume), errorCode: ErrorCode.None, totalBytes, usableBytes };
      } catch (error) {
        if (isBug(error)) logBug(host.logger, `Describing ${volume.path}`, error);
        return failed(volume.path);
      }
    });
    return { results: [...online, ...logs.offline.keys().map(failed)] };
  },
);
