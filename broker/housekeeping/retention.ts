import { forEachConcurrently, WakeableSleep } from "../../host/async.ts";
import { hasExpired, type RetentionPolicy } from "../../storage/retention.ts";
import type { Image } from "../metadata/image.ts";
import { firstKeptOffset } from "../metadata/uplink_scope.ts";
import { attempt, type ChoreContext } from "../partitions/chores.ts";
import type { Partition } from "../partitions/partition.ts";

/** The checks come sooner after a start, for a box that never runs for a whole interval. */
const FIRST_CHECK_MS = 30_000;
const CONCURRENT_REMOVALS = 8;

/** Expires records, producers and idempotency keys. */
export async function expireRecords(
  { host, config: { settings }, metadata, replicas }: ChoreContext,
  signal: AbortSignal,
): Promise<void> {
  const pause = new WakeableSleep(host.clock, signal);
  const startMs = host.clock.monotonicMs();
  const delayMs = () =>
    Math.min(settings["log.retention.check.interval.ms"], Math.max(FIRST_CHECK_MS, host.clock.monotonicMs() - startMs));
  // DeleteRecords is acted on at once, since its caller may be waiting for the space.
  const enforcedStartOffsets = new WeakMap<Partition, number>();
  const hasNewStart = (it: Partition) => (it.state.startOffset ?? 0) > (enforcedStartOffsets.get(it) ?? 0);
  using _ = replicas.onChange((changed) => changed.some(hasNewStart) && pause.wake());

  while (await pause.sleep(delayMs())) {
    for (const partition of replicas.all()) {
      const { log, state } = partition;
      enforcedStartOffsets.set(partition, state.startOffset ?? 0);
      log.expireProducersAndKeys();
      await attempt(partition, signal, () => log.enforceRetention(policyOf(partition, metadata.image)));
    }
  }
}

/** Enforces `retention.bytes` as records arrive. */
export async function trimAsWritten(context: ChoreContext, signal: AbortSignal): Promise<void> {
  const { host, replicas, replicas: { trims } } = context;
  const pause = new WakeableSleep(host.clock, signal);
  using _ = trims.onAdded(pause.wake);
  while (await pause.sleep(Infinity)) {
    await trims.drain((ids) => removeExpired(context, ids.flatMap((id) => replicas.find(id) ?? []), signal));
  }
}

/** Does now what the next check would do to those of the partitions that have a segment to remove. */
export async function removeExpired(
  { metadata }: ChoreContext,
  partitions: readonly Partition[],
  signal: AbortSignal,
): Promise<void> {
  const expired = partitions.filter((it) => hasExpired(policyOf(it, metadata.image), it.log.segments, it.log.storage));
  await forEachConcurrently(expired, CONCURRENT_REMOVALS, async (partition) => {
    await attempt(partition, signal, () => partition.log.enforceRetention(policyOf(partition, metadata.image)));
  });
}

function policyOf({ id, log, config, state, isHeldForBackup }: Partition, image: Image): RetentionPolicy {
  const deletes = config["cleanup.policy"].includes("delete");
  return {
    retentionMs: deletes ? config["retention.ms"] : -1,
    retentionBytes: deletes ? config["retention.bytes"] : -1,
    segmentMs: config["segment.ms"],
    startOffset: isHeldForBackup ? 0 : state.startOffset ?? 0,
    keptOffset: isHeldForBackup ? 0 : firstKeptOffset(image, { id, log }),
  };
}
