/**
 * Where two histories of a partition have both committed records past the offset at which they part, only one can keep
 * its offsets. The replica of the other sends its records to the leader, which appends those that it lacks. The leader
 * tells by their content, so it does no harm if a replica starts over, or if several send the same.
 */
import { Serial } from "../../host/async.ts";
import { BATCH_HEADER_BYTES, batchesIn, hasValidCrc, readBatchHeader, stripProducer } from "../../protocol/batch.ts";
import { crc32c } from "../../protocol/crc32c.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { filterBatch } from "../../protocol/filter_batch.ts";
import { readMarker } from "../../protocol/marker.ts";
import { walkRecords } from "../../protocol/records.ts";
import { concat } from "../../protocol/writer.ts";
import type { Log } from "../../storage/log.ts";
import * as is from "../base/shape.ts";
import { type Link, method } from "../cluster/peers/link.ts";
import type { Peers } from "../cluster/peers/peers.ts";
import { PartitionRef } from "../metadata/commands.ts";
import { notLeader, type Partition } from "./partition.ts";
import type { Replicas } from "./replicas.ts";

const MESSAGE_BYTES = 512 * 1024;
const STORE_TIMEOUT_MS = 30_000;

const Rescued = is.object({
  ...PartitionRef.fields,
  /** Where the two logs part. */
  offset: is.natural,
  /** If so, there is one record for each key, and a key that the leader has written since keeps that value. */
  isCompacted: is.boolean,
  /** For each batch: how many with the same content the sender's log has from `offset` up to and including it. */
  occurrences: is.array(is.natural),
  bytes: is.bytes,
  isLast: is.boolean,
});
type Rescued = is.Infer<typeof Rescued>;

const rescueMethod = method("rescue", Rescued, is.nothing);

/** Sends what `log` has from `offset` on to the leader of `target`. Throws a `KafkaError`. */
export async function sendRescued(
  leader: Link,
  log: Log,
  target: Pick<Rescued, "topicId" | "index" | "offset" | "isCompacted">,
): Promise<void> {
  const seen = new Tally();
  let batches: Uint8Array[] = [];
  let occurrences: number[] = [];
  let bytes = 0;
  const flush = async (isLast: boolean) => {
    await leader.call(rescueMethod, { ...target, occurrences, bytes: concat(batches), isLast });
    [batches, occurrences, bytes] = [[], [], 0];
  };
  const read = () => committedBatches(log, Math.max(target.offset, log.startOffset));
  for await (const batch of target.isCompacted ? lastOfEachKey(read) : read()) {
    batches.push(batch.slice());
    occurrences.push(seen.add(contentOf(batch)));
    if ((bytes += batch.length) >= MESSAGE_BYTES) await flush(false);
  }
  await flush(true);
}

export function acceptRescued(peers: Peers, replicas: Replicas): void {
  const receivers = new WeakMap<Partition, Receiver>();
  const messages = new Serial();
  peers.handle(rescueMethod, (message) => {
    const bytes = message.bytes.slice();
    return messages.run(async () => {
      const partition = replicas.find(message);
      if (!partition?.isLeader) throw notLeader(`partition ${message.index}`);
      const known = receivers.get(partition);
      const receiver = known?.isFor(message) ? known : new Receiver(partition, message);
      if (message.isLast) receivers.delete(partition);
      else receivers.set(partition, receiver);
      await receiver.receive({ ...message, bytes });
    });
  });
}

/** Knows what the leader's own log has from where the two part: its batches, or in a compacted topic its keys. */
class Receiver {
  readonly #held = new Tally();
  readonly #leaderEpoch: number;
  #readOffset: number;

  constructor(private readonly partition: Partition, private readonly scope: Pick<Rescued, "offset" | "isCompacted">) {
    this.#leaderEpoch = partition.leaderEpoch;
    this.#readOffset = scope.offset;
  }

  isFor({ offset, isCompacted }: Rescued): boolean {
    const { scope, partition } = this;
    return offset === scope.offset && isCompacted === scope.isCompacted && partition.leaderEpoch === this.#leaderEpoch;
  }

  async receive({ bytes, occurrences, isCompacted, isLast }: Rescued): Promise<void> {
    const { partition, partition: { log } } = this;
    await this.#catchUp();
    partition.checkLeader(this.#leaderEpoch);
    let stored;
    for (const [i, batch] of [...batchesIn(bytes)].entries()) {
      if (!hasValidCrc(batch)) throw new KafkaError(ErrorCode.CorruptMessage, "A rescued batch is damaged");
      if (!isCompacted && this.#held.count(contentOf(batch)) >= occurrences[i]) continue;
      const missing = isCompacted ? filterBatch(batch, ({ key }) => this.#held.count(nameOf(key)) === 0) : batch;
      if (readBatchHeader(missing).recordCount === 0) continue;
      // Its sequence and its transaction belong to the other history.
      stripProducer(missing);
      // It has been acknowledged, whatever the limit on size is now.
      stored = partition.append(missing, 1, Infinity);
    }
    // The sender cuts its own log after the last message, so by then no change of leader may take the records back.
    const code =
      await (isLast
        ? partition.whenCommitted(log.endOffset, STORE_TIMEOUT_MS)
        : stored?.acknowledged(STORE_TIMEOUT_MS));
    if (code) throw new KafkaError(code, `The rescued records of ${partition.name} could not be stored`);
    partition.checkLeader(this.#leaderEpoch);
  }

  async #catchUp(): Promise<void> {
    const { log } = this.partition;
    const [offset, endOffset] = [Math.max(this.#readOffset, log.startOffset), log.endOffset];
    for await (const batch of log.batches(offset, endOffset)) {
      const { control, nextOffset } = readBatchHeader(batch);
      this.#readOffset = nextOffset;
      if (control) continue;
      if (!this.scope.isCompacted) this.#held.add(contentOf(batch));
      else for (const { cursor } of walkRecords(batch)) this.#held.add(nameOf(cursor.key()));
    }
  }
}

/** Up to the log's end, since the replica may not have heard of the last commits. Only a marker decides a transaction. */
async function* committedBatches(log: Log, offset: number): AsyncGenerator<Uint8Array> {
  const { endOffset } = log;
  /** By producer id: how each of its transactions ended, in order. */
  const outcomes = new Map<number, boolean[]>();
  for await (const batch of log.batches(offset, endOffset)) {
    const marker = readMarker(batch);
    if (marker) outcomes.getOrInsert(marker.producerId, []).push(marker.isCommit);
  }
  for await (const batch of log.batches(offset, endOffset)) {
    const { control, transactional, producerId, recordCount } = readBatchHeader(batch);
    if (readMarker(batch)) outcomes.get(producerId)?.shift();
    else if (!control && recordCount > 0 && (!transactional || outcomes.get(producerId)?.[0])) yield batch;
  }
}

async function* lastOfEachKey(read: () => AsyncGenerator<Uint8Array>): AsyncGenerator<Uint8Array> {
  const lastOffsets = new Map<string, number>();
  for await (const batch of read()) {
    for (const { offset, cursor } of walkRecords(batch)) lastOffsets.set(nameOf(cursor.key()), offset);
  }
  for await (const batch of read()) {
    yield filterBatch(batch, ({ key, offset }) => lastOffsets.get(nameOf(key)) === offset);
  }
}

/** The same for a batch wherever it is stored, and whichever producer id it carries. */
function contentOf(batch: Uint8Array): string {
  return `${readBatchHeader(batch).baseTimestamp} ${batch.length} ${crc32c(batch.subarray(BATCH_HEADER_BYTES))}`;
}

function nameOf(key: Uint8Array | null): string {
  return key?.toBase64() ?? "";
}

class Tally {
  readonly #counts = new Map<string, number>();

  count(item: string): number {
    return this.#counts.get(item) ?? 0;
  }

  /** Returns the new count. */
  add(item: string): number {
    return this.#counts.set(item, this.count(item) + 1).get(item)!;
  }
}
