import type { Log } from "../../storage/log.ts";
import type { LogStore } from "../../storage/log_store.ts";
import type { LogReports } from "../metadata/commands.ts";

export function reportLogs(store: LogStore): LogReports {
  return {
    isComplete: store.offline.size === 0,
    logs: store.all().map((stored) => {
      const { topicName, topicId, index, log } = stored;
      const mayLackEnd = store.mayLackEnd(stored);
      return {
        topicName,
        topicId,
        index,
        condition: mayLackEnd ? "damaged" : log.condition,
        end: { epoch: log.epochs.latest, offset: log.endOffset, isCut: log.condition === "cut" },
        hasLostEnd: mayLackEnd || log.damagedTail?.reachesEnd || hasLostEnd(log) || undefined,
      };
    }),
  };
}

/** Recovery has then put an empty segment at the recovery point, which the segment before it does not reach. */
function hasLostEnd({ segments }: Log): boolean {
  const last = segments.at(-1)!;
  return last.size === 0 && (segments.at(-2)?.end.offset ?? Infinity) < last.baseOffset;
}
