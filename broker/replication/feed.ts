/**
 * Replication is pushed. A follower (following.ts) subscribes to a partition from where its log ends. The leader's `Feed`
 * compares the two logs, and either sends a correction or pushes batches as they are appended, while the follower reports
 * what it has synced. Nothing waits for a round trip, and an idle partition costs no traffic.
 *
 * What must hold:
 * - A follower's offset counts towards the high watermark only under its newest subscription, in the current leader epoch.
 * - A follower never truncates committed records on the leader's word alone (committed_tail.ts). It has a short leader
 *   replaced, or first sends it the records (rescue.ts). So does a replica that is about to be deleted (former_replica.ts).
 */
import { Alarm } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import { limitLog } from "../../host/log_limiter.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import { type Host, messageOf } from "../../host/mod.ts";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, isRefusal } from "../../protocol/errors.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import type { Marks } from "../../storage/compaction/marks.ts";
import { type EpochEnd, firstDifference, NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { Log } from "../../storage/log.ts";
import { ROW_BYTES } from "../../storage/request_keys.ts";
import { isBug } from "../base/is_bug.ts";
import type { MemoryBudget } from "../base/memory_budget.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { AppendedBatch, Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import type { Link } from "../peers/link.ts";
import { Parcel } from "../peers/parcel.ts";
import type { Peers } from "../peers/peers.ts";
import { CatchUpQueue } from "./catch_up_queue.ts";
import { CopyThrottle } from "./copy_throttle.ts";
import { DeliveryQueue, LARGE_BYTES } from "./delivery_queue.ts";
import { confirm, type Correction, subscribe, type Subscription } from "./feed_messages.ts";
import { serveHistory } from "./history_copy.ts";
import { ReadBuffer } from "./read_buffer.ts";

const THROTTLED_READS_PER_SECOND = 4;
/** How long a new high watermark waits for a batch to go with. A follower needs it to know what it must not truncate. */
const WATERMARK_DELAY_MS = 20;

interface FeedContext {
  readonly host: Host;
  readonly peers: Peers;
  readonly metadata: Metadata;
  readonly replicas: Replicas;
  readonly memory: MemoryBudget;
}

/** Serves the followers of the partitions that this node leads. */
export function serveFollowers({ host, peers, metadata, replicas, memory }: FeedContext): void {
  const throttle = new CopyThrottle(host.clock, metadata);
  const feeds = new WeakMap<Link, Feed>();
  const warn = limitLog(host.clock, 2, (message) => host.logger.error(message));
  serveHistory(peers, replicas);
  peers.handle(subscribe, ({ nodeId, nodeEpoch, subscriptions }, link) => {
    const feed = feeds.getOrInsertComputed(link, () => new Feed(host, link, memory.shares.background, throttle, warn));
    const node = metadata.image.nodes.get(nodeId);
    const isCurrent = node?.epoch === nodeEpoch && node.directoryId === link.peer.directoryId;
    for (const subscription of subscriptions) {
      feed.open(
        subscription,
        isCurrent ? replicas.find(subscription) : undefined,
        nodeId,
        nodeEpoch,
        metadata.image.version,
      );
    }
  });
  peers.handle(confirm, ({ offsets, ended }, link) => {
    for (const token of ended) feeds.get(link)?.close(token);
    for (const [token, offset] of offsets) feeds.get(link)?.confirm(token, offset);
  });
}

/** Each follower's newest token. Older ones are void, since a link that it has abandoned may still deliver late messages. */
const newestTokens = new WeakMap<Partition, Map<number, Pick<Cursor, "nodeEpoch" | "token">>>();

/** The followers of a partition are handed each batch one after another, and share the encryption of a large one. */
const parcels = new WeakMap<AppendedBatch, Parcel>();

interface Cursor {
  readonly token: number;
  readonly partition: Partition;
  readonly nodeId: number;
  readonly nodeEpoch: number;
  readonly leaderEpoch: number;
  /** The leader's marks when the follower was last known to agree with them. */
  readonly marks: Marks;
  readonly watch: DisposableStack;
  nextOffset: number;
  sentWatermark: number;
}

/**
 * All that one follower is sent. While it keeps up, it is handed each batch as that is appended. Otherwise its batches are
 * read back from the log as fast as it takes them, so a slow follower costs no memory and slows only its own feed.
 */
class Feed {
  readonly #byToken = new Map<number, Cursor>();
  readonly #byPartition = new Map<Partition, Cursor>();
  readonly #behind: CatchUpQueue<Cursor>;
  readonly #watermarkDue = new Set<Cursor>();
  readonly #watermarkAlarm: Alarm;
  readonly #queue: DeliveryQueue;
  readonly #readBuffer: ReadBuffer;
  #isCatchingUp = false;

  constructor(
    private readonly host: Host,
    link: Link,
    share: MemoryShare,
    private readonly throttle: CopyThrottle,
    private readonly warn: (message: string) => void,
  ) {
    this.#queue = new DeliveryQueue(link, share);
    this.#readBuffer = new ReadBuffer(host.clock, share);
    this.#behind = new CatchUpQueue(host.clock, throttle, () => this.#catchUp());
    this.#watermarkAlarm = new Alarm(host.clock, () => {
      for (const cursor of this.#watermarkDue) {
        if (cursor.sentWatermark < cursor.partition.highWatermark) this.#serve(cursor);
      }
      this.#watermarkDue.clear();
    });
    link.closed.then(() => {
      this.#watermarkAlarm[Symbol.dispose]();
      this.#behind[Symbol.dispose]();
      this.#readBuffer[Symbol.dispose]();
      for (const cursor of this.#byToken.values()) this.#drop(cursor);
    });
  }

  open(
    subscription: Subscription,
    partition: Partition | undefined,
    nodeId: number,
    nodeEpoch: number,
    clusterVersion: number,
  ): void {
    const { token, leaderEpoch, endOffset } = subscription;
    const old = partition && this.#byPartition.get(partition);
    if (old) this.#drop(old);
    if (!partition?.isFollowedBy(nodeId, leaderEpoch)) return this.#queue.addCorrection(token, { kind: "wait" });
    const tokens = newestTokens.get(partition) ?? new Map();
    const newest = tokens.get(nodeId);
    if (newest?.nodeEpoch === nodeEpoch && newest.token > token) {
      return this.#queue.addCorrection(token, { kind: "wait" });
    }
    newestTokens.set(partition, tokens.set(nodeId, { nodeEpoch, token }));
    const correction = correctionFor(partition.log, subscription, clusterVersion);
    if (correction) return this.#queue.addCorrection(token, correction);

    const watch = new DisposableStack();
    const cursor = {
      token,
      partition,
      nodeId,
      nodeEpoch,
      leaderEpoch,
      marks: partition.log.marks,
      watch,
      nextOffset: endOffset,
      sentWatermark: -1,
    };
    this.#byToken.set(token, cursor);
    this.#byPartition.set(partition, cursor);
    watch.use(partition.watchAppends((appended) => this.#handOver(cursor, appended)));
    watch.use(partition.watch(() => {
      if (!isValid(cursor)) return this.#end(cursor);
      this.#watermarkDue.add(cursor);
      this.#watermarkAlarm.ringWithin(WATERMARK_DELAY_MS);
    }));
    this.confirm(token, subscription.durableOffset);
    this.#serve(cursor);
  }

  confirm(token: number, durableOffset: number): void {
    const cursor = this.#byToken.get(token);
    if (cursor && isValid(cursor)) {
      cursor.partition.recordFollowerOffset(cursor.nodeId, cursor.nodeEpoch, durableOffset);
      // It may have come so close that writes now wait for it.
      if (this.#behind.has(cursor)) this.#serve(cursor);
    }
  }

  close(token: number): void {
    const cursor = this.#byToken.get(token);
    if (cursor) this.#drop(cursor);
  }

  #handOver(cursor: Cursor, appended: AppendedBatch): void {
    const { batch, header } = appended;
    if (header.baseOffset !== cursor.nextOffset || this.#queue.isFull) this.#serve(cursor);
    else this.#deliver(cursor, batch, header.nextOffset, this.#parcelOf(appended));
  }

  #parcelOf(appended: AppendedBatch): Parcel | undefined {
    if (appended.batch.length < LARGE_BYTES) return undefined;
    return parcels.getOrInsertComputed(appended, ({ batch }) => new Parcel(batch, this.host.random));
  }

  /** Sees to it that the follower gets the high watermark, and any batches that it lacks. */
  #serve(cursor: Cursor): void {
    if (!this.#byToken.has(cursor.token)) return;
    if (cursor.nextOffset >= cursor.partition.log.endOffset) return this.#deliver(cursor, NO_BYTES, cursor.nextOffset);
    this.#behind.add(cursor);
    this.#catchUp();
  }

  #deliver(cursor: Cursor, batches: Uint8Array, nextOffset: number, parcel?: Parcel): void {
    if (!this.#byToken.has(cursor.token) || !isValid(cursor)) return this.#end(cursor);
    cursor.nextOffset = nextOffset;
    cursor.sentWatermark = cursor.partition.highWatermark;
    this.#queue.addBatches(cursor.token, batches, cursor.sentWatermark, parcel);
  }

  #end(cursor: Cursor): void {
    if (!this.#byToken.has(cursor.token)) return;
    this.#drop(cursor);
    this.#queue.addCorrection(cursor.token, { kind: "wait" });
  }

  #drop(cursor: Cursor): void {
    cursor.watch.dispose();
    this.#byToken.delete(cursor.token);
    this.#byPartition.delete(cursor.partition);
    this.#behind.delete(cursor);
    this.#watermarkDue.delete(cursor);
  }

  async #catchUp(): Promise<void> {
    if (this.#isCatchingUp) return;
    this.#isCatchingUp = true;
    while (true) {
      await this.#queue.whenNotFull();
      const cursor = this.#behind.take();
      if (!cursor) break;
      const { partition } = cursor;
      try {
        await this.#deliverFromLog(cursor);
      } catch (error) {
        const isRoutine = isRefusal(error, ErrorCode.NotLeaderOrFollower, ErrorCode.OffsetOutOfRange);
        if (isBug(error)) logBug(this.host.logger, `Replicating ${partition.name}`, error);
        else if (!isRoutine && isValid(cursor)) this.warn(`Cannot replicate ${partition.name}: ${messageOf(error)}`);
        this.#end(cursor);
      }
    }
    this.#isCatchingUp = false;
  }

  /** A cursor that is behind is handed nothing, so it stays where it is while this reads. */
  async #deliverFromLog(cursor: Cursor): Promise<void> {
    const { nextOffset: offset, partition: { log, reader } } = cursor;
    if (offset >= log.endOffset) return;
    const throttledBytes = Math.ceil(this.throttle.bytesPerSecond(cursor) / THROTTLED_READS_PER_SECOND);
    const batches = await reader.readUnreplicated(offset, Math.min(this.#readBuffer.size, throttledBytes));
    if (!batches) return this.#deliver(cursor, NO_BYTES, offset);
    using slice = batches.slice;
    const { length } = slice;
    const bytes = this.#readBuffer.lend(length);
    // Older batches are checked for damage. Recent ones are left to the follower, which can check all but their epochs.
    const isRecent = offset >= log.recoveryPoint;
    if (isRecent) await slice.read(bytes, 0);
    if (!isRecent || !hasTrueEpochs(log, bytes)) {
      const copy = await reader.copy(offset, batches.nextOffset, length, bytes);
      // The segment is damaged, or has just been rewritten.
      if (copy.nextOffset !== batches.nextOffset || copy.bytes.length !== length) return this.#end(cursor);
    }
    this.throttle.take(cursor, length);
    this.#deliver(cursor, bytes, batches.nextOffset);
    if (cursor.nextOffset < log.endOffset) this.#serve(cursor);
  }
}

function hasTrueEpochs({ epochs }: Log, bytes: Uint8Array): boolean {
  return batchesIn(bytes).every((batch) => {
    const { baseOffset, leaderEpoch } = readBatchHeader(batch);
    return leaderEpoch === epochs.at(baseOffset);
  });
}

function isValid({ token, partition, nodeId, nodeEpoch, leaderEpoch, marks, nextOffset }: Cursor): boolean {
  const newest = newestTokens.get(partition)!.get(nodeId)!;
  if (newest.nodeEpoch !== nodeEpoch || newest.token !== token) return false;
  const { sparseBelow, purgedBelow, purgeId } = partition.log.marks;
  const isBehindCompaction = (sparseBelow !== marks.sparseBelow && nextOffset < sparseBelow) ||
    (purgeId !== marks.purgeId && nextOffset < purgedBelow);
  return partition.isFollowedBy(nodeId, leaderEpoch) && !isBehindCompaction;
}

/**
 * Two logs that hold the same epoch at an offset are the same up to there, unless a node that went back in time has let
 * the epoch be used twice. So the first batches of the epochs are compared as well.
 */
function correctionFor(log: Log, subscription: Subscription, clusterVersion: number): Correction | undefined {
  const { lastEpoch, endOffset, isEmpty, marks, history } = subscription;
  const truncate = (end: EpochEnd): Correction => ({ kind: "truncate", ...end, leaderEndOffset: log.endOffset });
  const restart = (): Correction => ({
    kind: "restart",
    offset: log.startOffset,
    ...clusterVersion < 2
      ? { producers: [...log.producers.snapshotBefore(log.startOffset)] }
      : { producers: [], arePaged: log.producers.size > 0 },
    keyRowCount: log.requestKeys.rowsBetween(0, log.startOffset).length / ROW_BYTES,
  });
  const difference = history && firstDifference(history.epochs, log.epochs.snapshot(), {
    offset: Math.max(history.startOffset, log.startOffset, marks.sparseBelow, log.marks.sparseBelow),
    endOffset: Math.min(endOffset, log.endOffset),
  });
  if (difference !== undefined) return truncate({ epoch: NO_EPOCH, endOffset: difference });
  const end = lastEpoch < 0
    ? { epoch: lastEpoch, endOffset: log.endOffset }
    : log.epochs.endOf(lastEpoch, log.endOffset);
  if (end.epoch < lastEpoch || end.endOffset < endOffset) return truncate(end);
  // What came before this log's start cannot be compared, and may never have been committed. A follower obeys a
  // restart without checking, so this comes after the truncations, which it does check for committed records.
  if (!isEmpty && log.startOffset > 0 && lastEpoch < log.epochs.earliest) return restart();
  const { sparseBelow, purgedBelow, purgeId } = log.marks;
  // Keys that it holds may have been deleted by tombstones that it will now never see.
  const missesPurge = endOffset < purgedBelow && marks.purgeId !== purgeId;
  if (endOffset < log.startOffset || (missesPurge && !isEmpty)) return restart();
  if (missesPurge) return { kind: "adopt", marks: { sparseBelow, purgedBelow, purgeId } };
  return Math.max(endOffset, marks.sparseBelow) < sparseBelow ? { kind: "adopt", marks: { sparseBelow } } : undefined;
}
