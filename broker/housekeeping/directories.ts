import { WakeableSleep } from "../../host/async.ts";
import type { Host } from "../../host/mod.ts";
import { Backoff, retry } from "../../host/retry.ts";
import { ignoreRefusal, KafkaError } from "../../protocol/errors.ts";
import type { LogStore } from "../../storage/log_store.ts";
import type { Volume } from "../../storage/volume.ts";
import type { Cluster } from "../cluster/call_node.ts";
import { reportLogs } from "../cluster/log_reports.ts";
import type { Command } from "../metadata/commands.ts";
import { SLOW_SYNC_MS } from "../partitions/replica_health.ts";

export interface DirectoriesContext extends Cluster {
  readonly host: Host;
  readonly logs: LogStore;
}

const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 300_000;
const PROBE_INTERVAL_MS = 2000;

/** Tells the controller of the partitions on a directory that has failed, and tries to bring that back, ever more slowly. */
export async function watchDirectories(
  { host, logs, metadata, peers, nodeId }: DirectoriesContext,
  signal: AbortSignal,
): Promise<void> {
  const pause = new WakeableSleep(host.clock, signal);
  const sender = { nodeId, incarnation: peers.incarnation };
  using _ = logs.onFailure(pause.wake);
  const untilAccepted = {
    backoff: new Backoff(FIRST_RETRY_MS),
    signal,
    isRetriable: (error: unknown) => error instanceof KafkaError,
  };
  const submit = (command: Command) =>
    retry(host.clock, untilAccepted, async () => signal.aborted || await metadata.submit(command)).catch(ignoreRefusal);

  const backoff = new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS);
  let retriedMs = host.clock.monotonicMs();
  while (true) {
    const lost = [...logs.lost];
    if (lost.length > 0) {
      const partitions = lost.map(({ topicId, topicName, index }) => ({
        topicId: topicId ?? metadata.image.topics.get(topicName)?.id ?? "",
        index,
      }));
      await submit({ kind: "logsOffline", ...sender, partitions });
      if (signal.aborted) return;
      logs.forgetLost(lost);
      // The back-off starts over only for a disk that has stayed online for a while.
      if (host.clock.monotonicMs() - retriedMs > 2 * MAX_RETRY_MS) backoff.reset();
    }
    if (!await pause.sleep(logs.offline.size > 0 ? backoff.delayMs : Infinity)) return;
    if (logs.lost.size > 0) continue;

    retriedMs = host.clock.monotonicMs();
    backoff.next();
    for (const path of [...logs.offline.keys()]) {
      if (!await logs.bringOnline(path)) continue;
      host.logger.info(`${path} is back online`);
      await submit({ kind: "logsOnline", ...sender, ...reportLogs(logs) });
      if (!signal.aborted) await logs.forgetJournalDamage(logs.volumes);
      if (logs.lost.size > 0) break;
    }
  }
}

/** Keeps trying a disk that has been slow, since an idle node would otherwise never learn that it has recovered. */
export async function probeSlowDisks({ host, logs }: DirectoriesContext, signal: AbortSignal): Promise<void> {
  const isSlow = ({ syncTimer }: Volume) => syncTimer.slowestMs >= SLOW_SYNC_MS;
  for (const pause = new WakeableSleep(host.clock, signal); await pause.sleep(PROBE_INTERVAL_MS);) {
    await Promise.all(logs.volumes.filter(isSlow).map((volume) => volume.probe()));
  }
}
