import { WakeableSleep } from "../../host/async.ts";
import { KafkaError } from "../../protocol/errors.ts";
import type { Command } from "../metadata/commands.ts";
import { reportLogs } from "../cluster/log_reports.ts";
import type { Services } from "../services.ts";

const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 300_000;

/** Tells the controller of the partitions on a directory that has failed, and tries to bring that back, ever more slowly. */
export async function watchDirectories(
  { host, logs, metadata, peers, nodeId }: Services,
  signal: AbortSignal,
): Promise<void> {
  const pause = new WakeableSleep(host.clock, signal);
  const sender = { nodeId, incarnation: peers.incarnation };
  using _ = logs.onFailure(pause.wake);
  const insist = async (command: Command) => {
    do {
      try {
        return await metadata.submit(command);
      } catch (error) {
        if (!(error instanceof KafkaError)) throw error;
      }
    } while (await pause.sleep(FIRST_RETRY_MS));
  };

  let retryMs = FIRST_RETRY_MS;
  let retriedMs = host.clock.monotonicMs();
  while (true) {
    const lost = [...logs.lost];
    if (lost.length > 0) {
      const partitions = lost.map(({ topicId, topicName, index }) => ({
        topicId: topicId ?? metadata.image.topics.get(topicName)?.id ?? "",
        index,
      }));
      await insist({ kind: "logsOffline", ...sender, partitions });
      if (signal.aborted) return;
      logs.forgetLost(lost);
      // A disk that fails again soon after each return is not hurried back.
      if (host.clock.monotonicMs() - retriedMs > 2 * MAX_RETRY_MS) retryMs = FIRST_RETRY_MS;
    }
    if (!await pause.sleep(logs.offline.size > 0 ? retryMs : Infinity)) return;
    if (logs.lost.size > 0) continue;

    retriedMs = host.clock.monotonicMs();
    retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
    for (const path of [...logs.offline.keys()]) {
      if (!await logs.bringOnline(path)) continue;
      host.logger.info(`${path} is back online`);
      await insist({ kind: "logsOnline", ...sender, ...reportLogs(logs) });
      if (logs.lost.size > 0) break;
    }
  }
}
