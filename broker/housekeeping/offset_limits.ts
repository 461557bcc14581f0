import { WakeableSleep } from "../../host/async.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import { offsetLimitFor, offsetLimitOf } from "../metadata/offset_limits.ts";
import type { ChoreContext } from "../partitions/chores.ts";
import type { Partition } from "../partitions/partition.ts";

const REVIEW_INTERVAL_MS = 10_000;

/** Keeps the offset limit of each partition that this node leads far ahead of its log. Offsets resume there after a loss. */
export async function raiseOffsetLimits(
  { host, metadata, replicas }: ChoreContext,
  signal: AbortSignal,
): Promise<void> {
  const pause = new WakeableSleep(host.clock, signal);
  const due = new Set<Partition>();
  const review = (partitions: readonly Partition[]) => {
    for (const partition of partitions) if (needsHigherLimit(partition)) due.add(partition);
  };
  using _ = replicas.onChange((changed) => {
    review(changed);
    if (due.size > 0) pause.wake();
  });
  let reviewedMs = host.clock.monotonicMs();
  while (await pause.sleep(Math.max(0, reviewedMs + REVIEW_INTERVAL_MS - host.clock.monotonicMs()))) {
    if (host.clock.monotonicMs() >= reviewedMs + REVIEW_INTERVAL_MS) {
      reviewedMs = host.clock.monotonicMs();
      review(replicas.all());
    }
    for (const partition of due) if (!needsHigherLimit(partition)) due.delete(partition);
    if (due.size === 0 || metadata.image.version < 2) continue;
    const reservations = Array.from(due, ({ id: { topicId, index }, log }) => (
      { topicId, index, offsetLimit: offsetLimitFor(log.endOffset) }
    ));
    await metadata.submit({ kind: "reserveOffsets", reservations }).catch(ignoreRefusal);
  }
}

function needsHigherLimit({ isLeader, log, state }: Partition): boolean {
  return isLeader && offsetLimitFor(log.endOffset) > offsetLimitOf(state);
}
