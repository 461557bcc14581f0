/** Forwards for the whole site, one session after another, for as long as this node is the one to do it. */
import { sleep, whenAborted } from "../../host/async.ts";
import { messageOf, StartupError } from "../../host/mod.ts";
import { Client } from "../../protocol/client/client.ts";
import { ErrorCode, ignoreRefusal, isRefusal, KafkaError } from "../../protocol/errors.ts";
import type { NewRecord } from "../../protocol/records.ts";
import type { TopicState, UplinkCounts, UplinkScope, UplinkState } from "../metadata/records.ts";
import { type Extent, hasNews } from "../replication/router.ts";
import type { Services } from "../services.ts";
import { throttled } from "../throttled.ts";
import { clientOptionsOf } from "./client_options.ts";
import { Setback } from "./outbox.ts";
import { type Position, Progress } from "./progress.ts";
import { Quota } from "./quota.ts";
import { Scout } from "./scout.ts";
import { topicsInScope } from "./selection.ts";
import { Session } from "./session.ts";
import { Setbacks } from "./setbacks.ts";
import type { Shipment } from "./shipment.ts";
import { Throttle } from "./throttle.ts";

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 15_000;
/** A wait for records is made of these, so that it notices new topics and leaders. */
const ROUND_MS = 1000;
/** How often the other nodes hear what they may delete. Each time is a write to every node's disk. */
const PUBLISH_INTERVAL_MS = 10_000;
/** A transaction that the link cuts off holds up the remote's readers for this long. */
const TIMEOUT_MS = 30_000;
/** The timeout grows up to this while a topic does not get through, as when one record is very large for the link. */
const MAX_TIMEOUT_MS = 480_000;
const LOG_LINES_PER_MINUTE = 10;
const FENCING_HINT = "; the transaction took too long, or a copy of this site's data directory is forwarding too";

export interface Due {
  readonly topic: TopicState;
  readonly position: Position;
  readonly extent: Extent;
}

export class Sender {
  readonly siteId: string;
  readonly progress: Progress;
  readonly scout: Scout;
  readonly setbacks: Setbacks;
  readonly throttle: Throttle;
  readonly quota = new Quota();
  /** By the wall clock. */
  lastSuccessMs: number | null;
  lastError?: { readonly message: string; readonly atMs: number };
  /** Whether `lastError` still keeps everything from being forwarded. */
  isStopped = false;
  readonly #warn: (message: string) => void;
  #counts: UplinkCounts = { forwarded: 0, deadLetters: 0, skipped: 0 };
  #turn = 0;

  constructor(readonly services: Services, private readonly scope: UplinkScope, private readonly signal: AbortSignal) {
    const { host: { clock, logger }, config: { settings }, metadata } = services;
    const inherited = metadata.image.uplink;
    const bytesPerSecond = settings["uplink.max.bytes.per.second"];
    this.siteId = inherited?.siteId ?? metadata.clusterId;
    this.lastSuccessMs = inherited?.lastSuccessMs ?? null;
    this.progress = new Progress(this.siteId, settings["uplink.progress.topic"]);
    this.scout = new Scout(services);
    this.throttle = new Throttle(clock, bytesPerSecond ?? Infinity);
    this.#warn = throttled(clock, LOG_LINES_PER_MINUTE, (line) => logger.warn(line));
    this.setbacks = new Setbacks(clock, (topicId, cause) => {
      const topic = metadata.image.topicsById.get(topicId);
      if (!topic) return;
      const message = `Cannot forward ${topic.name}: ${cause}`;
      this.lastError = { message, atMs: clock.wallMs() };
      if (!signal.aborted) this.#warn(message);
    });
  }

  /** Another node may have forwarded while this one was cut off. */
  get counts(): UplinkCounts {
    return combine(this.#counts, this.services.metadata.image.uplink?.counts ?? this.#counts, Math.max);
  }

  /** Never rejects. */
  async run(): Promise<void> {
    await Promise.all([this.#forward(), this.#keepPublishing()]);
  }

  /** Every partition that is forwarded, and how far it has been. */
  sources(): { topic: TopicState; position: Position }[] {
    const { image } = this.services.metadata;
    return topicsInScope(this.scope, image).flatMap((topic) =>
      topic.partitions.map((_, index) => {
        const published = { topicId: topic.id, index, offset: image.uplink?.offsets[topic.id]?.[index] ?? 0 };
        return { topic, position: this.progress.isKnown ? this.progress.of(published) : published };
      })
    );
  }

  /** Empty if the time passes first. Another partition comes first each time, so that a backlog starves none. */
  async awaitDue(timeoutMs: number): Promise<Due[]> {
    const { host: { clock }, router } = this.services;
    for (
      const deadlineMs = clock.monotonicMs() + timeoutMs;
      !this.signal.aborted && clock.monotonicMs() < deadlineMs;
    ) {
      const sources = this.sources().filter(({ topic }) => !this.setbacks.isWaiting(topic.id));
      const partitions = sources.map(({ position }) => position);
      const extents = await router.survey({ partitions });
      const due = sources.flatMap((source, at) =>
        hasNews(source.position, extents[at]) ? [{ ...source, extent: extents[at]! }] : []
      );
      // As when a commit's answer was lost, or the records that were held up have been deleted.
      const settled = new Set(sources.map(({ topic }) => topic.id));
      for (const [at, { topic, position }] of sources.entries()) {
        if (extents[at] === null || hasNews(position, extents[at])) settled.delete(topic.id);
      }
      for (const topicId of settled) this.setbacks.release(topicId);
      if (due.length > 0) {
        const first = this.#turn++ % due.length;
        return [...due.slice(first), ...due.slice(0, first)];
      }
      const isSilent = extents.every((extent) => extent === null);
      await (isSilent ? sleep(clock, ROUND_MS / 4, this.signal) : router.survey({ partitions, maxWaitMs: ROUND_MS }));
    }
    return [];
  }

  committed(moved: readonly Position[], records: readonly NewRecord[], { counts, warnings }: Shipment): void {
    this.progress.apply(records);
    for (const position of moved) this.setbacks.overcome(position, position.offset);
    this.#counts = combine(this.counts, counts, (a, b) => a + b);
    this.lastSuccessMs = this.services.host.clock.wallMs();
    warnings.forEach(this.#warn);
    if (counts.deadLetters + counts.skipped > 0) this.#publish().catch(ignoreRefusal); // A failover must not forget these.
  }

  async #forward(): Promise<void> {
    const { signal, services: { host } } = this;
    for (let retryMs = FIRST_RETRY_MS, timeoutMs = TIMEOUT_MS; !signal.aborted;) {
      let session: Session | undefined;
      try {
        // This takes a majority, so a node that is cut off from its site cannot keep fencing its successor.
        await this.#publish();
        using client = new Client(host, await clientOptionsOf(this.services));
        using _ = whenAborted(signal, () => client[Symbol.dispose]());
        const wasForwarded = this.sources().filter(({ position }) => position.offset > 0);
        session = await Session.open(this, client, timeoutMs);
        this.#noteForgotten(wasForwarded.map(({ position }) => position));
        if (this.isStopped) host.logger.info("The uplink is connected again");
        this.isStopped = false;
        await session.run();
      } catch (error) {
        if (signal.aborted) return;
        const isSetback = error instanceof Setback;
        if (!isSetback) this.#stop(error);
        if (!isSetback || isSlow(error)) this.quota.reset();
        if (session?.hasCommitted) retryMs = FIRST_RETRY_MS;
        timeoutMs = timeoutAfter(error, session, timeoutMs);
        await sleep(host.clock, Math.max(this.throttle.delayMs, isSetback ? 0 : retryMs), signal);
        if (!isSetback) retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
        continue;
      }
      [retryMs, timeoutMs] = [FIRST_RETRY_MS, TIMEOUT_MS];
      this.quota.reset();
      await this.awaitDue(Infinity);
    }
  }

  #noteForgotten(wasForwarded: readonly Position[]): void {
    const { metadata, config: { settings } } = this.services;
    const { length } = wasForwarded.filter((partition) =>
      metadata.image.topicsById.has(partition.topicId) && this.progress.of(partition).offset === 0
    );
    if (length === 0) return;
    this.#warn(
      `${settings["uplink.progress.topic"]} at the remote knows nothing of ${length} partition(s) ` +
        "that were forwarded, so all that they still hold is forwarded again",
    );
  }

  #stop(error: unknown): void {
    const { clock, logger } = this.services.host;
    const message = messageOf(error) + (isFenced(error) ? FENCING_HINT : "");
    const isOurFault = !(error instanceof KafkaError || error instanceof StartupError);
    if (!this.isStopped || message !== this.lastError?.message) {
      if (isOurFault) logger.error(`The uplink failed: ${(error as Error).stack}`);
      else this.#warn(`The uplink is down, and will keep trying: ${message}`);
    }
    this.lastError = { message, atMs: clock.wallMs() };
    this.isStopped = true;
  }

  async #keepPublishing(): Promise<void> {
    const { signal, services: { host: { clock }, metadata } } = this;
    while (await sleep(clock, PUBLISH_INTERVAL_MS, signal), !signal.aborted) {
      if (JSON.stringify(this.#state) !== JSON.stringify(metadata.image.uplink)) {
        await this.#publish().catch(ignoreRefusal);
      }
    }
  }

  async #publish(): Promise<void> {
    const { metadata, nodeId, peers } = this.services;
    await metadata.submit({ kind: "uplink", nodeId, incarnation: peers.incarnation, state: this.#state });
  }

  get #state(): UplinkState {
    const byTopic = Map.groupBy(this.sources(), ({ topic }) => topic.id);
    const offsets = Object.fromEntries(
      byTopic.entries().map(([id, sources]) => [id, sources.map(({ position }) => position.offset)]),
    );
    return { siteId: this.siteId, offsets, counts: this.counts, lastSuccessMs: this.lastSuccessMs };
  }
}

function isFenced(error: unknown): boolean {
  return isRefusal(error, ErrorCode.ProducerFenced, ErrorCode.InvalidProducerEpoch);
}

function isSlow(error: unknown): boolean {
  return isRefusal(error, ErrorCode.NetworkException, ErrorCode.RequestTimedOut);
}

/** The timeout for the session after one that failed, or did not open. */
function timeoutAfter(error: unknown, session: Session | undefined, timeoutMs: number): number {
  if (isRefusal(error, ErrorCode.InvalidTransactionTimeout)) return TIMEOUT_MS;
  // That other topics got through says nothing of one that keeps failing.
  const isStuck = session && isSlow(error) && (session.isRetrying || !session.hasCommitted);
  if (isStuck) return Math.min(2 * timeoutMs, MAX_TIMEOUT_MS);
  return session?.hasCommitted ? TIMEOUT_MS : timeoutMs;
}

function combine(a: UplinkCounts, b: UplinkCounts, by: (a: number, b: number) => number): UplinkCounts {
  return {
    forwarded: by(a.forwarded, b.forwarded),
    deadLetters: by(a.deadLetters, b.deadLetters),
    skipped: by(a.skipped, b.skipped),
  };
}
