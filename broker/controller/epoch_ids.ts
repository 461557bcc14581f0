/**
 * A site that is put back from a copy uses leader epochs again, perhaps for records that begin alike. So each epoch of a
 * forwarded partition gets a random id, which the uplink stores with its progress and compares before it passes over any.
 */
import { isReadByUplink } from "../metadata/uplink_scope.ts";
import type { PartitionState, TopicState } from "../metadata/records.ts";
import type { Image } from "../metadata/image.ts";
import type { Random } from "../../host/mod.ts";

/** As many as the remote keeps spans for. */
const MAX_EPOCH_IDS = 256;

/** For a partition that has just begun an epoch. The ids of epochs that have nothing left to forward are dropped. */
export function withNewEpochId(
  image: Image,
  random: Random,
  state: PartitionState,
  { topic, index }: { topic: TopicState; index: number },
): PartitionState {
  if (!isReadByUplink(image, topic.name, index)) return state;
  const { leaderEpoch = 0, caughtUpEpoch = 0 } = image.uplink?.bookmarks?.[topic.id]?.[index] ?? {};
  const ids = Object.entries<string | undefined>({ ...state.epochIds, [state.leaderEpoch]: random.bytes(6).toHex() })
    .filter(([epoch]) => Number(epoch) >= Math.max(leaderEpoch, caughtUpEpoch));
  return { ...state, epochIds: Object.fromEntries(ids.slice(-MAX_EPOCH_IDS)) };
}
