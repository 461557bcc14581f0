import { sleep, WakeableSleep } from "../../host/async.ts";
import { rollingAt } from "../../storage/retention.ts";
import type { Volume } from "../../storage/volume.ts";
import { countOffsets } from "../partitions/offset_gap.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Services } from "../services.ts";
import { firstUnforwardedOffset } from "../metadata/uplink_scope.ts";
import { attempt } from "../partitions/chores.ts";

const REVIEW_INTERVAL_MS = 2000;
const REPORT_INTERVAL_MS = 60_000;

/** Keeps each disk's reserve in step with its free space and, under `delete-oldest`, drops records to make room. */
export async function watchSpace(services: Services, signal: AbortSignal): Promise<void> {
  const { host: { clock, logger }, config, logs, space } = services;
  const pause = new WakeableSleep(clock, signal);
  const isRing = config.settings["disk.full.policy"] === "delete-oldest";
  let isMakingRoom = false;
  using _ = space.onLow(() => !isMakingRoom && pause.wake());
  let reported = { records: 0, ms: -Infinity };
  const reportedFull = new Set<Volume>();
  const reportIfChanged = (volume: Volume) => {
    const refusal = space.refusalAt(volume);
    if (refusal && !reportedFull.has(volume)) {
      reportedFull.add(volume);
      logger.error(`${refusal}; records are refused until retention or a deletion makes room`);
    } else if (!refusal && reportedFull.delete(volume)) {
      logger.info(`There is room in ${volume.path} again, and writes resume`);
    }
  };

  do {
    isMakingRoom = true;
    for (const volume of logs.volumes) {
      try {
        while (isRing && await dropOldest(services, volume, signal));
        space.review(volume);
        // Only now, since a ring that was merely behind has caught up.
        reportIfChanged(volume);
      } catch (error) {
        volume.reportFault(error);
      }
    }
    const { records, bytes } = space.dropped;
    if (records > reported.records && clock.monotonicMs() - reported.ms >= REPORT_INTERVAL_MS) {
      logger.warn(`To make room, the oldest ${records} records (${bytes} bytes) have been dropped since the start`);
      reported = { records, ms: clock.monotonicMs() };
    }
    isMakingRoom = false;
    // Every write to a disk that is nearly full ends the pause, and must not keep this loop turning.
    await sleep(clock, 10, signal);
  } while (await pause.sleep(REVIEW_INTERVAL_MS));
}

/** Returns whether room was short and a segment has gone. */
async function dropOldest(
  { metadata, replicas, space }: Services,
  volume: Volume,
  signal: AbortSignal,
): Promise<boolean> {
  const shortage = space.shortage(volume);
  if (!shortage) return false;
  // Internal topics have no `delete` in their policy.
  const mayDrop = ({ config, log }: Partition) =>
    config["cleanup.policy"].includes("delete") && (shortage === "node" || log.storage === volume) && log.size > 0;
  const candidates = replicas.all().filter(mayDrop);
  const aged = await Promise.all(
    candidates.map(async (partition) => ({
      partition,
      isAwaited: Number(partition.log.segments[0].end.offset > firstUnforwardedOffset(metadata.image, partition)),
      writtenMs: await attempt(partition, signal, () => partition.log.segments[0].firstWrittenMs()) ?? Infinity,
    })),
  );

  // What the uplink has yet to forward exists nowhere else, so it goes last.
  aged.sort((a, b) => a.isAwaited - b.isAwaited || a.writtenMs - b.writtenMs);
  for (const { partition, partition: { log, gap } } of aged) {
    const [oldest] = log.segments;
    const keptBytes = candidates.reduce((sum, { log }) => sum + log.size, 0) - oldest.size;
    // With so little left, something else has the disk, and would take this room as well.
    if (shortage === "disk" && keptBytes < space.ringFloorFor(volume)) {
      // Closed, it can go as soon as enough has been written after it.
      if (log.segments.length === 1) await attempt(partition, signal, () => log.enforceRetention(rollingAt(0)));
      return false;
    }
    await attempt(partition, signal, () => log.removeFirstSegment());
    if (!oldest.isClosed || !log.isOpen) continue;
    space.countDropped(countOffsets(oldest.baseOffset, oldest.end.offset, gap), oldest.size);
    return true;
  }
  return false;
}
