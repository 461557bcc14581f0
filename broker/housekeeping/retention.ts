import type { DataDirectory } from "../../storage/data_directory.ts";
import type { RetentionPolicy } from "../../storage/retention.ts";
import type { Image } from "../metadata/image.ts";
import type { Partition } from "../replication/partition.ts";
import type { Services } from "../services.ts";
import { firstUnforwardedOffset } from "../uplink/selection.ts";
import { attempt, Nap } from "./chores.ts";

const RUNNING_TIME_SAVE_INTERVAL_MS = 3_600_000;

/** Expires records and producers, and notes the running time by which they age. */
export async function expireRecords(
  directory: DataDirectory,
  { host, config: { settings }, metadata, replicas }: Services,
  signal: AbortSignal,
): Promise<void> {
  const nap = new Nap(host.clock, signal);
  const intervalMs = Math.min(settings["log.retention.check.interval.ms"], RUNNING_TIME_SAVE_INTERVAL_MS);
  // Whoever deletes records by request may be waiting for the room.
  const served = new WeakMap<Partition, number>();
  using _ = replicas.onChange(() => {
    if (replicas.all().some((partition) => (partition.state.startOffset ?? 0) > (served.get(partition) ?? 0))) {
      nap.end();
    }
  });

  let savedMs = directory.runningMs();
  for (let goesOn = true; goesOn;) {
    goesOn = await nap.take(intervalMs);
    const partitions = replicas.all();
    for (const partition of partitions) {
      const { log, state } = partition;
      served.set(partition, state.startOffset ?? 0);
      log.history.forgetProducersIdleSince(directory.runningMs() - settings["producer.id.expiration.ms"]);
      await attempt(partition, signal, () => log.enforceRetention(policyOf(partition, metadata.image)));
    }
    const isDue = !goesOn || directory.runningMs() - savedMs >= RUNNING_TIME_SAVE_INTERVAL_MS;
    if (isDue && partitions.some(({ log }) => log.endOffset > 0)) {
      savedMs = directory.runningMs();
      await directory.saveRunningTime();
    }
  }
}

function policyOf({ id, config, state }: Partition, image: Image): RetentionPolicy {
  const deletes = config["cleanup.policy"].includes("delete");
  return {
    retentionMs: deletes ? config["retention.ms"] : -1,
    retentionBytes: deletes ? config["retention.bytes"] : -1,
    segmentMs: config["segment.ms"],
    startOffset: state.startOffset ?? 0,
    keptOffset: firstUnforwardedOffset(image, id),
  };
}
