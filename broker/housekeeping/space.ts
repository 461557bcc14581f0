import type { Volume } from "../../storage/volume.ts";
import type { Partition } from "../replication/partition.ts";
import type { Services } from "../services.ts";
import { attempt, Nap } from "./chores.ts";

const REVIEW_INTERVAL_MS = 2000;
const REPORT_INTERVAL_MS = 60_000;

/** Keeps each disk's reserve in step with its free space and, under `delete-oldest`, drops records to make room. */
export async function watchSpace(services: Services, signal: AbortSignal): Promise<void> {
  const { host: { clock, logger }, config, logs, space } = services;
  const nap = new Nap(clock, signal);
  const isRing = config.settings["disk.full.policy"] === "delete-oldest";
  let isMakingRoom = false;
  using _ = space.onLow(() => isRing && !isMakingRoom && nap.end());
  let reported = { records: 0, ms: -Infinity };

  do {
    isMakingRoom = true;
    for (const volume of logs.volumes) {
      try {
        while (isRing && await dropOldest(services, volume, signal));
        space.review(volume);
      } catch (error) {
        volume.reportFault(error);
      }
    }
    const { records, bytes } = space.dropped;
    if (records > reported.records && clock.monotonicMs() - reported.ms >= REPORT_INTERVAL_MS) {
      logger.warn(`To make room, the oldest ${records} records (${bytes} bytes) have been dropped since the start`);
      reported = { records, ms: clock.monotonicMs() };
    }
    // A shortage that nothing can be dropped for must not keep this loop turning.
    await nap.take(10);
    isMakingRoom = false;
  } while (await nap.take(REVIEW_INTERVAL_MS));
}

/** Returns whether room was short and a segment has gone. */
async function dropOldest({ replicas, space }: Services, volume: Volume, signal: AbortSignal): Promise<boolean> {
  const shortage = space.shortage(volume);
  if (!shortage) return false;
  // Internal topics have no `delete` in their policy.
  const mayDrop = ({ config, log }: Partition) =>
    config["cleanup.policy"].includes("delete") && (shortage === "node" || log.storage === volume) && log.size > 0;
  const aged = await Promise.all(
    replicas.all().filter(mayDrop).map(async (partition) => ({
      partition,
      writtenMs: await attempt(partition, signal, () => partition.log.segments[0].firstWrittenMs()) ?? Infinity,
    })),
  );

  for (const { partition, partition: { log } } of aged.sort((a, b) => a.writtenMs - b.writtenMs)) {
    const [oldest] = log.segments;
    await attempt(partition, signal, () => log.removeFirstSegment());
    if (!oldest.isClosed || !log.isOpen) continue;
    space.dropped.records += oldest.end.offset - oldest.baseOffset;
    space.dropped.bytes += oldest.size;
    return true;
  }
  return false;
}
