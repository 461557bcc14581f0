import { WakeableSleep } from "../../host/async.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import { offsetLimitFor, offsetLimitOf } from "../metadata/offset_limits.ts";
import type { ChoreContext } from "../partitions/chores.ts";

const REVIEW_INTERVAL_MS = 10_000;

/** Keeps the offset limit of each partition that this node leads far ahead of its log. Offsets resume there after a loss. */
export async function raiseOffsetLimits(
  { host, metadata, replicas }: ChoreContext,
  signal: AbortSignal,
): Promise<void> {
  const pause = new WakeableSleep(host.clock, signal);
  using _ = replicas.onChange(pause.wake);
  while (await pause.sleep(REVIEW_INTERVAL_MS)) {
    const reservations = replicas.all().flatMap(({ id: { topicId, index }, isLeader, log, state }) => {
      const offsetLimit = offsetLimitFor(log.endOffset);
      return isLeader && offsetLimit > offsetLimitOf(state) ? [{ topicId, index, offsetLimit }] : [];
    });
    if (reservations.length === 0 || metadata.image.version < 2) continue;
    await metadata.submit({ kind: "reserveOffsets", reservations }).catch(ignoreRefusal);
  }
}
