import { sleep } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import { limitLog } from "../../host/log_limiter.ts";
import { type Host, messageOf } from "../../host/mod.ts";
import { Backoff } from "../../host/retry.ts";
import { batchesIn, hasValidCrc, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { isBug } from "../base/is_bug.ts";
import type { Meters } from "../base/meters.ts";
import type { Problems } from "../base/problems.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import type { Link } from "../peers/link.ts";
import { endPresumption, mayBeCommittedFrom, mayTruncate } from "./committed_tail.ts";
import { confirm, type Correction, deliver, type Delivery, subscribe, type Subscription } from "./feed_messages.ts";
import { startAfresh } from "./history_copy.ts";
import type { KeyAudit } from "./key_audit.ts";

const FIRST_RETRY_MS = 10;
const MAX_RETRY_MS = 1000;

interface FollowerContext extends Cluster {
  readonly host: Host;
  readonly replicas: Replicas;
  readonly meters: Meters;
  readonly problems: Problems;
  readonly keyAudit: KeyAudit;
}

interface Outbox {
  readonly subscriptions: Subscription[];
  readonly offsets: Map<number, number>;
  readonly ended: number[];
}

interface OpenSubscription {
  readonly partition: Partition;
  readonly link: Link;
  readonly end: (correction: Correction) => void;
  hasReceived: boolean;
  leaderWatermark: number;
}

/** The follower's side of replication: keeps a subscription open for each partition that another node leads. */
export class Following {
  /** One task for each partition and leader epoch. */
  readonly #tasks = new Map<Partition, { leaderEpoch: number; stop: AbortController; ended: Promise<void> }>();
  /** By token. */
  readonly #open = new Map<number, OpenSubscription>();
  readonly #outboxes = new Map<Link, Outbox>();
  readonly #knownLinks = new WeakSet<Link>();
  readonly #subscription: Disposable;
  readonly #warn: (message: string) => void;
  #lastToken = 0;
  #nodeEpoch = -1;

  constructor(private readonly context: FollowerContext) {
    const { host, peers, replicas } = context;
    this.#warn = limitLog(host.clock, 10, (message) => host.logger.warn(message));
    this.#subscription = replicas.onChange((changed) => this.#followLeaders(changed));
    peers.handle(deliver, ({ deliveries, bytes }) => {
      for (const delivery of deliveries) {
        const length = "length" in delivery ? delivery.length : 0;
        this.#receive(delivery, bytes.subarray(0, length));
        bytes = bytes.subarray(length);
      }
    });
  }

  async close(): Promise<void> {
    this.#subscription[Symbol.dispose]();
    for (const { stop } of this.#tasks.values()) stop.abort();
    await Promise.all(this.#tasks.values().map(({ ended }) => ended));
  }

  #followLeaders(changed: readonly Partition[]): void {
    const { metadata, nodeId, replicas } = this.context;
    const nodeEpoch = metadata.image.nodes.get(nodeId)?.epoch ?? -1;
    if (nodeEpoch !== this.#nodeEpoch) {
      this.#nodeEpoch = nodeEpoch;
      for (const { stop } of this.#tasks.values()) stop.abort();
      changed = replicas.all();
    }
    for (const partition of changed) {
      const previous = this.#tasks.get(partition);
      if (!partition.isFollowing || partition.leaderEpoch !== previous?.leaderEpoch) previous?.stop.abort();
      if (!partition.isFollowing || (previous && !previous.stop.signal.aborted)) continue;
      const stop = new AbortController();
      // The previous task may be in the middle of a truncation.
      const ended = Promise.resolve(previous?.ended).then(() => this.#follow(partition, stop.signal)).then(() => {
        if (this.#tasks.get(partition)?.stop === stop) this.#tasks.delete(partition);
      });
      this.#tasks.set(partition, { leaderEpoch: partition.leaderEpoch, stop, ended });
    }
  }

  async #follow(partition: Partition, signal: AbortSignal): Promise<void> {
    const backoff = new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS);
    while (!signal.aborted) {
      let correction: Correction = { kind: "wait" };
      try {
        // A damaged tail is copied again, not repaired: that also restores producer state, and drops uncommitted batches.
        const { damagedTail } = partition.log;
        if (damagedTail) await partition.rewrite((log) => log.truncateTo(damagedTail.offset, { keepsCopy: true }));
        // A replica must not rejoin the ISR before it has been repaired, or while its disk is full.
        if (
          (partition.log.condition === "damaged" || partition.isOutOfRoom) &&
          !partition.state.isr.includes(this.context.nodeId)
        ) {
          await sleep(this.context.host.clock, MAX_RETRY_MS, signal);
          continue;
        }
        const leader = this.context.metadata.image.nodes.get(partition.state.leader)!;
        const link = await this.context.peers.bulkLink(leader.directoryId);
        if (signal.aborted) return;
        const { ended, open } = this.#subscribe(partition, link, signal);
        correction = await ended;
        if (open.hasReceived) backoff.reset();
        if (!signal.aborted && !await this.#applyCorrection(partition, correction, link, signal)) {
          correction = { kind: "wait" };
        }
      } catch (error) {
        if (isBug(error)) logBug(this.context.host.logger, `Copying ${partition.name} from its leader`, error);
        else if (!isRefusal(error, ErrorCode.BrokerNotAvailable) && !signal.aborted) {
          this.#warn(`Cannot copy ${partition.name} from its leader: ${messageOf(error)}`);
        }
        correction = { kind: "wait" };
      }
      if (correction.kind === "wait") await sleep(this.context.host.clock, backoff.next(), signal);
    }
  }

  #subscribe(
    partition: Partition,
    link: Link,
    signal: AbortSignal,
  ): { open: OpenSubscription; ended: Promise<Correction> } {
    const { log, id: { topicId, index }, leaderEpoch } = partition;
    const token = ++this.#lastToken;
    const { promise: ended, resolve } = Promise.withResolvers<Correction>();
    let { durableOffset } = log;
    const watch = partition.watchDurable(() => {
      if (log.durableOffset > durableOffset) this.#outbox(link).offsets.set(token, durableOffset = log.durableOffset);
      raiseWatermark(open);
    });
    const interrupt = () => end({ kind: "wait" });
    const end = (correction: Correction) => {
      this.#open.delete(token);
      this.#outbox(link).ended.push(token);
      watch[Symbol.dispose]();
      signal.removeEventListener("abort", interrupt);
      resolve(correction);
    };
    const open = { partition, link, end, hasReceived: false, leaderWatermark: -1 };
    this.#open.set(token, open);
    signal.addEventListener("abort", interrupt);
    if (!this.#knownLinks.has(link)) link.closed.then(() => this.#interruptAll(link));
    this.#knownLinks.add(link);
    const { endOffset, epochs: { latest: lastEpoch }, marks: { sparseBelow, purgeId } } = log;
    this.#outbox(link).subscriptions.push({
      token,
      topicId,
      index,
      leaderEpoch,
      endOffset,
      lastEpoch,
      durableOffset,
      isEmpty: log.size === 0,
      marks: { sparseBelow, purgeId },
      history: { startOffset: log.startOffset, epochs: log.epochs.snapshot() },
    });
    return { open, ended };
  }

  #interruptAll(link: Link): void {
    for (const open of this.#open.values()) if (open.link === link) open.end({ kind: "wait" });
  }

  #receive(delivery: Delivery, bytes: Uint8Array): void {
    const open = this.#open.get(delivery.token);
    if (!open) return;
    if ("correction" in delivery) return open.end(delivery.correction);
    const { partition, partition: { log } } = open;
    try {
      for (const batch of batchesIn(bytes)) {
        const header = readBatchHeader(batch);
        if (!hasValidCrc(batch) || !log.follows(header, log.endOffset) || header.leaderEpoch > partition.leaderEpoch) {
          throw new KafkaError(ErrorCode.CorruptMessage, `its batch for offset ${log.endOffset} is damaged`);
        }
        partition.appendCopy(batch, header);
        this.context.meters.countCopied(batch.length);
      }
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      if (!partition.isOutOfRoom) this.#warn(`Cannot copy ${partition.name} from its leader: ${error.message}`);
      return open.end({ kind: "wait" });
    }
    if (!open.hasReceived) endPresumption(log);
    open.hasReceived = true;
    open.leaderWatermark = delivery.highWatermark;
    raiseWatermark(open);
  }

  /** Returns false if the follower refuses to truncate. */
  async #applyCorrection(
    partition: Partition,
    correction: Correction,
    leader: Link,
    signal: AbortSignal,
  ): Promise<boolean> {
    switch (correction.kind) {
      case "truncate":
        return await this.#truncate(partition, correction, leader, signal);
      case "restart":
        await startAfresh(leader, partition, correction, signal);
        break;
      case "adopt":
        await partition.log.updateMarks(({ sparseBelow, purgedBelow }) => ({
          ...correction.marks,
          sparseBelow: Math.max(sparseBelow, correction.marks.sparseBelow),
          purgedBelow: Math.max(purgedBelow, correction.marks.purgedBelow ?? 0),
        }));
    }
    return true;
  }

  async #truncate(
    partition: Partition,
    { epoch, endOffset, leaderEndOffset = endOffset }: Extract<Correction, { kind: "truncate" }>,
    leader: Link,
    signal: AbortSignal,
  ): Promise<boolean> {
    const { log, name } = partition;
    const offset = Math.min(endOffset, epoch < 0 ? log.endOffset : log.epochs.endOf(epoch, log.endOffset).endOffset);
    const truncation = { leader, offset, isLeaderLonger: leaderEndOffset > offset };
    if (!await mayTruncate(this.context, partition, truncation, signal) || signal.aborted) return false;
    if (mayBeCommittedFrom(log, offset)) {
      this.#warn(
        `Dropping committed records of ${name} from offset ${offset}: its leader has others there, or none; a copy is kept in ${log.directory}`,
      );
    } else this.context.host.logger.debug(`Truncating ${name} from offset ${log.endOffset} to ${offset}`);
    await partition.rewrite((log) => log.truncateTo(offset, { keepsCopy: true }));
    return true;
  }

  /** Gathers what is due to one leader, and sends it together in a microtask. */
  #outbox(link: Link): Outbox {
    const known = this.#outboxes.get(link);
    if (known) return known;
    const outbox: Outbox = { subscriptions: [], offsets: new Map(), ended: [] };
    this.#outboxes.set(link, outbox);
    queueMicrotask(() => {
      this.#outboxes.delete(link);
      const { subscriptions, offsets, ended } = outbox;
      if (subscriptions.length > 0) {
        // The leader refuses the whole message while it is still starting.
        link.call(subscribe, { nodeId: this.context.nodeId, nodeEpoch: this.#nodeEpoch, subscriptions }).catch(
          (error) => {
            if (isBug(error)) logBug(this.context.host.logger, "Subscribing to a leader", error);
            for (const { token } of subscriptions) this.#open.get(token)?.end({ kind: "wait" });
          },
        );
      }
      if (offsets.size + ended.length > 0) link.notify(confirm, { offsets: [...offsets], ended });
    });
    return outbox;
  }
}

function raiseWatermark({ partition: { log }, leaderWatermark }: OpenSubscription): void {
  log.raiseHighWatermark(Math.min(leaderWatermark, log.durableOffset));
  log.saveWatermark();
}
