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
import { type Host, messageOf } from "../../host/mod.ts";
import { ErrorCode, isRefusal } from "../../protocol/errors.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import type { Marks } from "../../storage/compaction/marks.ts";
import { type EpochEnd, firstDifference, NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { Log } from "../../storage/log.ts";
import { isBug } from "../base/is_bug.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import type { Link } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";
import { confirm, type Correction, deliver, type Delivery, subscribe, type Subscription } from "./feed_messages.ts";

/** A larger batch goes in a message of its own, so no setting can keep one from replicating. */
const MESSAGE_BYTES = 1024 * 1024;
/** How long a new high watermark waits for a batch to go with. A follower needs it to know what it must not truncate. */
const WATERMARK_DELAY_MS = 20;

/** Serves the followers of the partitions that this node leads. */
export function serveFollowers(host: Host, peers: Peers, metadata: Metadata, replicas: Replicas): void {
  const feeds = new WeakMap<Link, Feed>();
  const warn = limitLog(host.clock, 2, (message) => host.logger.error(message));
  peers.handle(subscribe, ({ nodeId, nodeEpoch, subscriptions }, link) => {
    const feed = feeds.get(link) ?? feeds.set(link, new Feed(host, link, warn)).get(link)!;
    const node = metadata.image.nodes.get(nodeId);
    const isCurrent = node?.epoch === nodeEpoch && node.directoryId === link.peer.directoryId;
    for (const subscription of subscriptions) {
      feed.open(subscription, isCurrent ? replicas.find(subscription) : undefined, nodeId, nodeEpoch);
    }
  });
  peers.handle(confirm, ({ offsets, ended }, link) => {
    for (const token of ended) feeds.get(link)?.close(token);
    for (const [token, offset] of offsets) feeds.get(link)?.confirm(token, offset);
  });
}

/** Each follower's newest token. Older ones are void, since a link that it has abandoned may still deliver late messages. */
const newestTokens = new WeakMap<Partition, Map<number, Pick<Cursor, "nodeEpoch" | "token">>>();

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

/** All that one follower is sent. One message is in flight at a time, so a slow follower slows only its own feed. */
class Feed {
  readonly #byToken = new Map<number, Cursor>();
  readonly #byPartition = new Map<Partition, Cursor>();
  /** In the order in which they are served, so that a busy partition cannot starve the others. */
  readonly #due = new Set<Cursor>();
  readonly #watermarkDue = new Set<Cursor>();
  readonly #watermarkAlarm: Alarm;
  #corrections: Delivery[] = [];
  #buffer = NO_BYTES;
  #isPumping = false;

  constructor(
    private readonly host: Host,
    private readonly link: Link,
    private readonly warn: (message: string) => void,
  ) {
    this.#watermarkAlarm = new Alarm(host.clock, () => {
      for (const cursor of this.#watermarkDue) {
        if (cursor.sentWatermark < cursor.partition.highWatermark) this.#serve(cursor);
      }
      this.#watermarkDue.clear();
    });
    link.closed.then(() => {
      this.#watermarkAlarm[Symbol.dispose]();
      for (const cursor of this.#byToken.values()) this.#drop(cursor);
    });
  }

  open(subscription: Subscription, partition: Partition | undefined, nodeId: number, nodeEpoch: number): void {
    const { token, leaderEpoch, endOffset } = subscription;
    const old = partition && this.#byPartition.get(partition);
    if (old) this.#drop(old);
    if (!partition?.isFollowedBy(nodeId, leaderEpoch)) return this.#correct(token, { kind: "wait" });
    const tokens = newestTokens.get(partition) ?? new Map();
    const newest = tokens.get(nodeId);
    if (newest?.nodeEpoch === nodeEpoch && newest.token > token) return this.#correct(token, { kind: "wait" });
    newestTokens.set(partition, tokens.set(nodeId, { nodeEpoch, token }));
    const correction = correctionFor(partition.log, subscription);
    if (correction) return this.#correct(token, correction);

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
    watch.use(partition.watchLog(() => cursor.nextOffset < partition.log.endOffset && this.#serve(cursor)));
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
    }
  }

  close(token: number): void {
    const cursor = this.#byToken.get(token);
    if (cursor) this.#drop(cursor);
  }

  #serve(cursor: Cursor): void {
    if (this.#byToken.has(cursor.token)) this.#due.add(cursor);
    this.#pump();
  }

  #correct(token: number, correction: Correction): void {
    this.#corrections.push({ token, correction });
    this.#pump();
  }

  #end(cursor: Cursor): void {
    if (!this.#byToken.has(cursor.token)) return;
    this.#drop(cursor);
    this.#correct(cursor.token, { kind: "wait" });
  }

  #drop(cursor: Cursor): void {
    cursor.watch.dispose();
    this.#byToken.delete(cursor.token);
    this.#byPartition.delete(cursor.partition);
    this.#due.delete(cursor);
    this.#watermarkDue.delete(cursor);
  }

  async #pump(): Promise<void> {
    if (this.#isPumping) return;
    this.#isPumping = true;
    await undefined; // Lets the other appends of the same socket read share the message.
    while ((this.#due.size > 0 || this.#corrections.length > 0) && !this.link.isClosed) {
      const deliveries = this.#corrections.splice(0);
      const bytes = await this.#fill(deliveries);
      await this.link.notify(deliver, { deliveries, bytes });
    }
    this.#isPumping = false;
  }

  /** Copies rather than use `sendfile`: above the high watermark, a truncation could change bytes that are queued. */
  async #fill(deliveries: Delivery[]): Promise<Uint8Array> {
    let buffer = this.#buffer;
    let filled = 0;
    for (const cursor of [...this.#due]) {
      const { token, partition } = cursor;
      try {
        if (!this.#due.delete(cursor)) continue;
        const batches = await partition.reader.readUnreplicated(
          cursor.nextOffset,
          MESSAGE_BYTES - filled,
          filled === 0,
        );
        using slice = batches?.slice;
        const length = slice?.length ?? 0;
        if (filled === 0 && length > 0 && this.#buffer.length === 0) {
          buffer = this.#buffer = new Uint8Array(MESSAGE_BYTES);
        }
        if (length > buffer.length) buffer = new Uint8Array(length);
        const room = buffer.subarray(filled, filled + length);
        // Older batches are checked for damage. Those past the recovery point were checked as they were appended.
        if (batches && cursor.nextOffset < partition.log.recoveryPoint) {
          const { bytes, nextOffset } = await partition.reader.copy(cursor.nextOffset, batches.nextOffset, length);
          if (nextOffset !== batches.nextOffset || bytes.length !== length) {
            this.#end(cursor); // The segment is damaged, or has just been rewritten.
            continue;
          }
          room.set(bytes);
        } else await slice?.read(room, 0);
        if (!isValid(cursor)) {
          this.#end(cursor);
          continue;
        }
        filled += length;
        cursor.nextOffset = batches?.nextOffset ?? cursor.nextOffset;
        cursor.sentWatermark = partition.highWatermark;
        deliveries.push({ token, length, highWatermark: cursor.sentWatermark });
        if (cursor.nextOffset < partition.log.endOffset && (batches || filled > 0)) this.#serve(cursor);
        if (filled >= MESSAGE_BYTES / 2) break;
      } catch (error) {
        const isRoutine = isRefusal(error, ErrorCode.NotLeaderOrFollower, ErrorCode.OffsetOutOfRange);
        if (isBug(error)) logBug(this.host.logger, `Replicating ${partition.name}`, error);
        else if (!isRoutine && isValid(cursor)) this.warn(`Cannot replicate ${partition.name}: ${messageOf(error)}`);
        this.#end(cursor);
      }
    }
    return buffer.subarray(0, filled);
  }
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
function correctionFor(log: Log, subscription: Subscription): Correction | undefined {
  const { lastEpoch, endOffset, isEmpty, marks, history } = subscription;
  const truncate = (end: EpochEnd): Correction => ({ kind: "truncate", ...end, leaderEndOffset: log.endOffset });
  const restart = (): Correction => ({
    kind: "restart",
    offset: log.startOffset,
    producers: log.producers.snapshotBefore(log.startOffset),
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
