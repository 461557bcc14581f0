import { sleep, WakeableSleep } from "../../host/async.ts";
import { LogLimiter } from "../../host/log_limiter.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import type { LogStore } from "../../storage/log_store.ts";
import { rollingAt } from "../../storage/retention.ts";
import type { Volume } from "../../storage/volume.ts";
import { firstUnforwardedOffset } from "../metadata/uplink_scope.ts";
import { attempt, type ChoreContext } from "../partitions/chores.ts";
import { countOffsets } from "../partitions/offset_gap.ts";
import type { Partition } from "../partitions/partition.ts";
import { PinningTransactions } from "./pinning_transactions.ts";
import { removeExpired } from "./retention.ts";

export interface SpaceContext extends ChoreContext {
  readonly logs: LogStore;
  readonly space: DiskSpace;
}

const REVIEW_INTERVAL_MS = 2000;
const REPORT_RATE = { lines: 1, intervalMs: 60_000 };

/**
 * Keeps each disk's reserve in step with its free space. Where room is short it removes what has expired and then, under
 * `delete-oldest`, drops records.
 */
export async function watchSpace(context: SpaceContext, signal: AbortSignal): Promise<void> {
  const { host: { clock, logger }, config, logs, replicas, space } = context;
  const pinning = new PinningTransactions(context, signal);
  const pause = new WakeableSleep(clock, signal);
  const deletesOldest = config.settings["disk.full.policy"] === "delete-oldest";
  let isMakingRoom = false;
  using _ = space.onLow(() => !isMakingRoom && pause.wake());
  const reports = new LogLimiter(clock, REPORT_RATE);
  let reportedRecords = 0;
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
        if (space.shortage(volume)) await removeExpired(context, replicas.all(), signal);
        while (deletesOldest && await dropOldest(context, volume, pinning, signal));
        space.review(volume);
        // After the deletions, so that a disk which they have relieved is not reported as full.
        reportIfChanged(volume);
      } catch (error) {
        volume.reportFault(error);
      }
    }
    const { records, bytes } = space.dropped;
    if (records > reportedRecords && reports.admit()) {
      logger.warn(`To make room, the oldest ${records} records (${bytes} bytes) have been dropped since the start`);
      reportedRecords = records;
    }
    isMakingRoom = false;
    // Every write to a disk that is nearly full ends the pause, and must not keep this loop turning.
    await sleep(clock, 10, signal);
  } while (await pause.sleep(REVIEW_INTERVAL_MS));
}

/** Returns whether room was short and a segment has gone. */
async function dropOldest(
  { metadata, replicas, space }: SpaceContext,
  volume: Volume,
  pinning: PinningTransactions,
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
      isUnforwarded: Number(partition.log.segments[0].end.offset > firstUnforwardedOffset(metadata.image, partition)),
      writtenMs: await attempt(partition, signal, () => partition.log.segments[0].firstWrittenMs()) ?? Infinity,
    })),
  );

  // What the uplink has yet to forward exists nowhere else, so it goes last.
  aged.sort((a, b) => a.isUnforwarded - b.isUnforwarded || a.writtenMs - b.writtenMs);
  for (const { partition, partition: { log, gap }, writtenMs } of aged) {
    const [oldest] = log.segments;
    const keptBytes = candidates.reduce((sum, { log }) => sum + log.size, 0) - oldest.size;
    // If the logs are this small, the room has gone to another program or to what is set aside, and dropping gains nothing.
    const floorBytes = space.ringFloorFor(volume);
    if ((shortage === "disk" || space.setAsideBytes > floorBytes) && keptBytes < floorBytes) {
      // Roll the only segment, so that it can be deleted once enough has been written after it.
      if (log.segments.length === 1) await attempt(partition, signal, () => log.enforceRetention(rollingAt(0)));
      return false;
    }
    await attempt(partition, signal, () => log.removeFirstSegment());
    if (!oldest.isClosed || !log.isOpen) continue;
    space.countDropped(countOffsets(oldest.baseOffset, oldest.end.offset, gap), oldest.size);
    await pinning.abort(candidates, writtenMs, floorBytes);
    return true;
  }
  await pinning.abort(candidates, Infinity, space.ringFloorFor(volume));
  return false;
}
