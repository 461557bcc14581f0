import { sleep } from "../../host/async.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Replicas } from "./replicas.ts";

const RUNNING_TIME_SAVE_INTERVAL_MS = 3_600_000;

/** Expires records and producers, and notes the running time by which they age, until `signal` aborts. */
export async function keepHouse(
  directory: DataDirectory,
  { settings }: BrokerConfig,
  replicas: Replicas,
  signal: AbortSignal,
): Promise<void> {
  let savedMs = directory.runningMs();
  while (true) {
    await sleep(directory.host.clock, settings["log.retention.check.interval.ms"], signal);
    for (const partition of replicas.all()) {
      if (signal.aborted) break;
      const { log, config } = partition;
      log.producers.forgetIdleSince(directory.runningMs() - settings["producer.id.expiration.ms"]);
      if (isInternalTopic(partition.id.topicName)) continue;
      const policy = {
        retentionMs: config["retention.ms"],
        retentionBytes: config["retention.bytes"],
        segmentMs: config["segment.ms"],
      };
      await log.enforceRetention(policy).catch(directory.reportFault);
    }
    if (signal.aborted || directory.runningMs() - savedMs >= RUNNING_TIME_SAVE_INTERVAL_MS) {
      savedMs = directory.runningMs();
      await directory.saveRunningTime();
    }
    if (signal.aborted) return;
  }
}
