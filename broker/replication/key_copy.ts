/** A follower that starts afresh asks for the idempotency keys of the batches that its leader has removed, in small pages. */
import { firstOffsetIn, ROW_BYTES } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { type Link, method } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";

/** Gives the last rows before `endOffset`. */
const readKeyRows = method(
  "readKeyRows",
  is.object({ ...TopicIdPartition.fields, leaderEpoch: is.integer, endOffset: is.natural }),
  is.object({ bytes: is.bytes }),
);

export function serveKeyRows(peers: Peers, replicas: Replicas): void {
  peers.handle(readKeyRows, ({ topicId, index, leaderEpoch, endOffset }) => {
    const { requestKeys } = replicas.leader({ id: topicId }, index, leaderEpoch).log;
    return { bytes: requestKeys.pageBefore(endOffset) };
  });
}

/** The last `rowCount` before `endOffset`. The newest come first, so those that expire meanwhile leave no gap. */
export async function copyKeyRows(
  leader: Link,
  { id: { topicId, index }, leaderEpoch }: Partition,
  endOffset: number,
  rowCount: number,
): Promise<Uint8Array<ArrayBuffer>> {
  const rows = new Uint8Array(rowCount * ROW_BYTES);
  let at = rows.length;
  while (at > 0) {
    const { bytes } = await leader.call(readKeyRows, { topicId, index, leaderEpoch, endOffset });
    if (bytes.length === 0) break;
    const page = bytes.subarray(-at);
    rows.set(page, at -= page.length);
    endOffset = firstOffsetIn(page);
  }
  return rows.subarray(at);
}
