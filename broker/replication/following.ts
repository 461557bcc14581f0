import { sleep } from "../../host/async.ts";
import { type Host, messageOf } from "../../host/mod.ts";
import { batchesIn, hasValidCrc, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Link } from "../cluster/peers/link.ts";
import type { Peers } from "../cluster/peers/peers.ts";
import type { Metadata } from "../metadata/metadata.ts";
import { throttled } from "../throttled.ts";
import { confirm, type Correction, deliver, type Delivery, subscribe, type Subscription } from "./feed_messages.ts";
import type { Partition } from "./partition.ts";
import type { Replicas } from "./replicas.ts";

const FIRST_RETRY_MS = 10;
const MAX_RETRY_MS = 1000;

/** What ends a subscription: the leader's word, or a gap in its log that this one must have too. */
type Outcome = Correction | { kind: "skip"; offset: number };

interface Open {
  readonly partition: Partition;
  readonly link: Link;
  readonly end: (outcome: Outcome) => void;
  hasBeenFed: boolean;
}

/** Keeps each partition that another node leads a copy of that node's. */
export class Following {
  /** One task for each partition and leader epoch. */
  readonly #tasks = new Map<Partition, { leaderEpoch: number; stop: AbortController; ended: Promise<void> }>();
  /** By token. */
  readonly #open = new Map<number, Open>();
  readonly #outboxes = new Map<Link, { subscriptions: Subscription[]; offsets: Map<number, number> }>();
  readonly #knownLinks = new WeakSet<Link>();
  readonly #subscription: Disposable;
  readonly #warn: (message: string) => void;
  #lastToken = 0;

  constructor(
    private readonly host: Host,
    private readonly peers: Peers,
    private readonly metadata: Metadata,
    private readonly replicas: Replicas,
    private readonly nodeId: number,
  ) {
    this.#warn = throttled(host.clock, 10, (message) => host.logger.warn(message));
    this.#subscription = replicas.onChange(() => this.#followLeaders());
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

  #followLeaders(): void {
    for (const [partition, { leaderEpoch, stop }] of this.#tasks) {
      if (!partition.isFollowing || partition.leaderEpoch !== leaderEpoch) stop.abort();
    }
    for (const partition of this.replicas.all()) {
      const previous = this.#tasks.get(partition);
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
    for (let retryMs = FIRST_RETRY_MS; !signal.aborted;) {
      let outcome: Outcome = { kind: "wait" };
      try {
        if (partition.log.condition === "damaged" && !partition.state.isr.includes(this.nodeId)) {
          this.host.logger.warn(`Copying ${partition.name} again from its leader, because this replica is damaged`);
          await partition.rewrite((log) => log.restartAt(0));
          continue;
        }
        const leader = this.metadata.image.nodes.get(partition.state.leader)!;
        const link = await this.peers.bulkLink(leader.directoryId);
        if (signal.aborted) return;
        const { ended, open } = this.#subscribe(partition, link, signal);
        outcome = await ended;
        if (open.hasBeenFed) retryMs = FIRST_RETRY_MS;
        if (!signal.aborted) await this.#obey(partition, outcome);
      } catch (error) {
        if (!(error instanceof KafkaError && error.code === ErrorCode.BrokerNotAvailable) && !signal.aborted) {
          this.#warn(`Cannot copy ${partition.name} from its leader: ${messageOf(error)}`);
        }
        outcome = { kind: "wait" };
      }
      if (outcome.kind !== "wait") continue;
      await sleep(this.host.clock, retryMs, signal);
      retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
    }
  }

  #subscribe(partition: Partition, link: Link, signal: AbortSignal): { open: Open; ended: Promise<Outcome> } {
    const { log, id: { topicId, index }, leaderEpoch } = partition;
    const token = ++this.#lastToken;
    const { promise: ended, resolve } = Promise.withResolvers<Outcome>();
    let { durableOffset } = log;
    const watch = partition.watchLog(() => {
      if (log.durableOffset > durableOffset) this.#outbox(link).offsets.set(token, durableOffset = log.durableOffset);
    });
    const interrupt = () => end({ kind: "wait" });
    const end = (outcome: Outcome) => {
      this.#open.delete(token);
      watch[Symbol.dispose]();
      signal.removeEventListener("abort", interrupt);
      resolve(outcome);
    };
    const open = { partition, link, end, hasBeenFed: false };
    this.#open.set(token, open);
    signal.addEventListener("abort", interrupt);
    if (!this.#knownLinks.has(link)) link.closed.then(() => this.#interruptAll(link));
    this.#knownLinks.add(link);
    const { endOffset, epochs: { latest: lastEpoch } } = log;
    this.#outbox(link).subscriptions.push({ token, topicId, index, leaderEpoch, endOffset, lastEpoch, durableOffset });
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
        if (!hasValidCrc(batch) || header.baseOffset < log.endOffset || header.leaderEpoch > partition.leaderEpoch) {
          throw new KafkaError(ErrorCode.CorruptMessage, `its batch for offset ${log.endOffset} is damaged`);
        }
        if (header.baseOffset > log.endOffset) return open.end({ kind: "skip", offset: header.baseOffset });
        partition.appendCopy(batch, header);
      }
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      this.#warn(`Cannot copy ${partition.name} from its leader: ${error.message}`);
      return open.end({ kind: "wait" });
    }
    open.hasBeenFed = true;
    log.highWatermark = Math.max(log.highWatermark, Math.min(delivery.highWatermark, log.durableOffset));
  }

  async #obey(partition: Partition, outcome: Outcome): Promise<void> {
    const { log, name } = partition;
    switch (outcome.kind) {
      case "truncate": {
        const ownEnd = outcome.epoch < 0 ? log.endOffset : log.epochs.endOf(outcome.epoch, log.endOffset).endOffset;
        const offset = Math.min(outcome.endOffset, ownEnd);
        if (offset < log.highWatermark) {
          this.#warn(`Dropping committed records of ${name} from offset ${offset}: its leader lacks them`);
        } else this.host.logger.debug(`Truncating ${name} from offset ${log.endOffset} to ${offset}`);
        return await partition.rewrite((log) => log.truncateTo(offset));
      }
      case "restart":
        return await partition.rewrite((log) => log.restartAt(outcome.offset, outcome.producers));
      case "skip":
        return await partition.rewrite((log) => log.skipTo(outcome.offset));
    }
  }

  /** What one turn of the event loop has to say to a leader goes in one message. */
  #outbox(link: Link): { subscriptions: Subscription[]; offsets: Map<number, number> } {
    const known = this.#outboxes.get(link);
    if (known) return known;
    const outbox = { subscriptions: [], offsets: new Map<number, number>() };
    this.#outboxes.set(link, outbox);
    queueMicrotask(() => {
      this.#outboxes.delete(link);
      const { subscriptions, offsets } = outbox;
      const nodeEpoch = this.metadata.image.nodes.get(this.nodeId)?.epoch ?? -1;
      if (subscriptions.length > 0) {
        // The leader refuses the whole message while it is still starting.
        link.call(subscribe, { nodeId: this.nodeId, nodeEpoch, subscriptions }).catch(() => {
          for (const { token } of subscriptions) this.#open.get(token)?.end({ kind: "wait" });
        });
      }
      if (offsets.size > 0) link.notify(confirm, { offsets: [...offsets] });
    });
    return outbox;
  }
}
