/** The controller's decisions about offset limits, which `metadata/offset_limits.ts` explains. */
import { keyOf, type OffsetReservation } from "../metadata/commands.ts";
import { scopeOf } from "../metadata/change_log.ts";
import type { Draft } from "./draft.ts";
import { NO_LEADER } from "../metadata/records.ts";
import { isUnwritten, OFFSET_BLOCK, offsetLimitOf } from "../metadata/offset_limits.ts";

/** Leaves the partitions' epochs alone, since a higher limit invalidates no request that is under way. */
export function reserveOffsets(draft: Draft, reservations: readonly OffsetReservation[]): void {
  const limits = new Map(reservations.map((reservation) => [keyOf(reservation), reservation.offsetLimit]));
  for (const { id: topicId, partitions } of draft.image.topicsIn(scopeOf(reservations))) {
    const changes = partitions.flatMap((state, index) => {
      const offsetLimit = limits.get(keyOf({ topicId, index })) ?? 0;
      return offsetLimit > offsetLimitOf(state) ? [[index, { ...state, offsetLimit }] as const] : [];
    });
    if (changes.length > 0) draft.add({ kind: "partitions", topicId, changes });
  }
}

/** For a node whose directory is gone. It may have led a new partition without ever reserving offsets. */
export function assumeWrittenBy(draft: Draft, nodeId: number): void {
  draft.changePartitions((state) => {
    const mayHaveLed = state.replicas.includes(nodeId) && (state.leader !== NO_LEADER || state.partitionEpoch > 0);
    return isUnwritten(state) && mayHaveLed ? { ...state, offsetLimit: OFFSET_BLOCK } : state;
  });
}
