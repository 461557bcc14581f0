/** A follower that starts afresh asks for the keys and producers of the batches that its leader has removed, in small pages. */
import type { MemoryShare } from "../../host/memory_share.ts";
import { ProducerTable } from "../../storage/producer_table.ts";
import { PAGE_PRODUCERS } from "../../storage/producers.ts";
import { firstOffsetIn, ROW_BYTES } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { type Link, method } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";
import { type Correction, Producer } from "./feed_messages.ts";

/** Gives the last rows before `endOffset`. */
const readKeyRows = method(
  "readKeyRows",
  is.object({ ...TopicIdPartition.fields, leaderEpoch: is.integer, endOffset: is.natural }),
  is.object({ bytes: is.bytes }),
);

const readProducers = method(
  "readProducers",
  is.object({ ...TopicIdPartition.fields, leaderEpoch: is.integer, offset: is.natural, firstId: is.natural }),
  is.array(Producer),
);

export function serveHistory(peers: Peers, replicas: Replicas): void {
  peers.handle(readProducers, ({ topicId, index, leaderEpoch, offset, firstId }) => {
    const { producers } = replicas.leader({ id: topicId }, index, leaderEpoch).log;
    return producers.snapshotBefore(offset, firstId).take(PAGE_PRODUCERS).toArray();
  });
  peers.handle(readKeyRows, ({ topicId, index, leaderEpoch, endOffset }) => {
    const { requestKeys } = replicas.leader({ id: topicId }, index, leaderEpoch).log;
    return { bytes: requestKeys.pageBefore(endOffset) };
  });
}

/** Empties the log. What has been copied counts against the shares of memory until the log has its own. */
export async function startAfresh(
  leader: Link,
  partition: Partition,
  { offset, producers, arePaged, keyRowCount = 0 }: Extract<Correction, { kind: "restart" }>,
  signal: AbortSignal,
): Promise<void> {
  const { id: { topicId, index }, leaderEpoch, log: { storage: { memory } } } = partition;
  using counted = new DisposableStack();
  const count = (share: MemoryShare, bytes: number) => {
    share.take(bytes);
    counted.defer(() => share.release(bytes));
  };
  const table = ProducerTable.of(producers);
  for (let firstId = 0; arePaged;) {
    const page = await leader.call(readProducers, { topicId, index, leaderEpoch, offset, firstId });
    const { memoryBytes } = table;
    for (const state of page) table.put(state);
    count(memory.producers.share, table.memoryBytes - memoryBytes);
    if (page.length < PAGE_PRODUCERS) break;
    firstId = page.at(-1)!.id + 1;
  }
  count(memory.requestKeys, keyRowCount * ROW_BYTES);
  const keyRows = await copyKeyRows(leader, partition, offset, keyRowCount);
  const states = table.rows().values().map((row) => table.state(row));
  if (!signal.aborted) await partition.rewrite((log) => log.restartAt(offset, states, keyRows));
}

/** The last `rowCount` before `endOffset`. The newest come first, so those that expire meanwhile leave no gap. */
async function copyKeyRows(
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
