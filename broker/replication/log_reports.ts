import type { LogStore } from "../../storage/log_store.ts";
import type { LogReports } from "../metadata/commands.ts";

export function reportLogs(store: LogStore): LogReports {
  return {
    isComplete: store.offline.size === 0,
    logs: store.all().map(({ topicName, topicId, index, log }) => ({
      topicName,
      topicId,
      index,
      condition: log.condition,
      end: { epoch: log.epochs.latest, offset: log.endOffset, isCut: log.condition === "cut" },
    })),
  };
}
