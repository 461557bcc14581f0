/** Forwards for the whole site, one session after another, for as long as this node is the one to do it. */
import { sleep, whenAborted } from "../../host/async.ts";
import { messageOf, StartupError } from "../../host/mod.ts";
import { Client } from "../../protocol/client/client.ts";
import { ErrorCode, ignoreRefusal, isRefusal, KafkaError } from "../../protocol/errors.ts";
import type { NewRecord } from "../../protocol/records.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { TopicState, UplinkCounts, UplinkScope, UplinkState } from "../metadata/records.ts";
import { hasRecordsAfter, type OffsetBounds } from "../access/router.ts";
import type { Services } from "../services.ts";
import { limitLog } from "../../host/log_limiter.ts";
import { clientOptionsOf } from "./client_options.ts";
import { DeadLetters } from "./dead_letters.ts";
import { Setback } from "./outbox.ts";
import { Positions } from "./positions.ts";
import type { Progress } from "./progress.ts";
import { ProgressTopic } from "./progress_topic.ts";
import { TransactionSizer } from "./transaction_sizer.ts";
import { RemoteClock } from "./remote_clock.ts";
import { countWaiting, Removals } from "./removals.ts";
import type { Resend } from "./resend.ts";
import { SendablePartitions } from "./sendable_partitions.ts";
import { topicsInScope } from "../metadata/uplink_scope.ts";
import { Session } from "./session.ts";
import { RefusalTracker } from "./refusal_tracker.ts";
import type { Shipment } from "./shipment.ts";
import type { Position } from "./span.ts";
import { Throttle } from "./throttle.ts";
import { Timestamps } from "./timestamps.ts";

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
/** A topic's deletion waits this long for its last records to arrive, or for the leaders of a new one to open their logs. */
const CONFIRMATION_MS = 2000;
const LOG_LINES_PER_MINUTE = 10;
const FENCING_HINT = "; the transaction took too long, or a copy of this site's data directory is forwarding too";
/** Records that wait for this long, with nothing committed and nothing refused, are no longer merely on their way. */
const STALL_MS = 15_000;
/** A clone shows itself only when it connects, which it does far more often than this while it forwards. */
const CLONE_MEMORY_MS = 3_600_000;

export interface Tracked {
  readonly topic: TopicState;
  readonly position: Position;
}

export interface Due extends Tracked {
  readonly extent: OffsetBounds;
  /** Set for the dead letters. */
  readonly resend?: Resend;
}

export class Sender {
  readonly identity: NonNullable<UplinkState["sender"]>;
  readonly progressTopic: ProgressTopic;
  readonly positions: Positions;
  readonly deadLetters: DeadLetters;
  readonly removals: Removals;
  readonly scout: SendablePartitions;
  readonly setbacks: RefusalTracker;
  readonly remoteClock: RemoteClock;
  readonly timestamps: Timestamps;
  readonly throttle: Throttle;
  readonly quota = new TransactionSizer();
  /** By the wall clock. */
  lastSuccessMs: number | null;
  lastError?: { readonly message: string; readonly atMs: number };
  /** Whether `lastError` still keeps everything from being forwarded. To connect is not enough to end that. */
  isStopped = false;
  /** Whether the logs have been compared with the remote's progress, and so the backlog is known. */
  hasStarted = false;
  readonly #warn: (message: string) => void;
  #counts: UplinkCounts = { forwarded: 0, deadLetters: 0, skipped: 0 };
  #turn = 0;
  #dueSinceMs = Infinity;
  #cloneSeenMs = -Infinity;

  constructor(
    readonly services: Services,
    readonly siteId: string,
    readonly scope: UplinkScope,
    private readonly signal: AbortSignal,
  ) {
    const { host: { clock, logger, random }, config: { settings }, metadata } = services;
    const inherited = metadata.image.uplink;
    this.identity = { id: random.bytes(6).toHex(), term: (inherited?.sender?.term ?? 0) + 1 };
    this.lastSuccessMs = inherited?.lastSuccessMs ?? null;
    this.#warn = limitLog(clock, LOG_LINES_PER_MINUTE, (line) => logger.warn(line));
    this.remoteClock = new RemoteClock(clock);
    this.timestamps = new Timestamps(clock, this.remoteClock);
    // The last sender may have had one attempt to connect under way when it was replaced.
    const excused = new Set([inherited?.sender?.id ?? ""]);
    this.progressTopic = new ProgressTopic(settings["uplink.progress.topic"], {
      siteId,
      senderId: this.identity.id,
      clock: this.remoteClock,
      onOtherSender: (id) => {
        if (!excused.delete(id)) this.#cloneSeenMs = clock.monotonicMs();
      },
    });
    this.positions = new Positions(
      services,
      (...place) => this.deadLetters.hasUnsettled(...place),
      () => this.hasClone,
      this.#warn,
      signal,
    );
    this.deadLetters = new DeadLetters(services, this.positions);
    this.removals = new Removals(services, this.positions);
    this.scout = new SendablePartitions(services);
    this.throttle = new Throttle(clock, settings["uplink.max.bytes.per.second"] ?? Infinity);
    this.setbacks = new RefusalTracker(clock, (topicId, cause) => {
      const topic = metadata.image.topicsById.get(topicId);
      if (!topic) return;
      const message = `Cannot forward ${topic.name}: ${cause}`;
      this.lastError = { message, atMs: clock.wallMs() };
      if (!signal.aborted) this.#warn(message);
    });
  }

  /** Undefined until the first session has opened. */
  get progress(): Progress | undefined {
    return this.progressTopic.progress;
  }

  /** Another node may have forwarded while this one was cut off. */
  get counts(): UplinkCounts {
    return combine(this.#counts, this.services.metadata.image.uplink?.counts ?? this.#counts, Math.max);
  }

  get isStalled(): boolean {
    return this.services.host.clock.monotonicMs() - this.#dueSinceMs > STALL_MS;
  }

  /** Whether another site forwards under this one's id. */
  get hasClone(): boolean {
    return this.services.host.clock.monotonicMs() - this.#cloneSeenMs < CLONE_MEMORY_MS;
  }

  /** Never rejects. */
  async run(): Promise<void> {
    await Promise.all([this.#forward(), this.#keepPublishing()]);
  }

  /** Every partition that is forwarded, and how far it has been. */
  sources(): Tracked[] {
    return topicsInScope(this.scope, this.services.metadata.image).flatMap((topic) =>
      topic.partitions.map((_, index) => ({ topic, position: this.positions.of({ topicId: topic.id, index }) }))
    );
  }

  /** The partition of the dead letters, if there is one, and how far it has been resent. */
  letters(): Tracked[] {
    const { topic } = this.deadLetters;
    return topic ? [{ topic, position: this.positions.of({ topicId: topic.id, index: 0 }) }] : [];
  }

  /** Returns the number of letters, once every later sender would send them too. Throws a `KafkaError`. */
  async resend(): Promise<number> {
    const count = await this.deadLetters.requestResend();
    await this.#publish();
    return count;
  }

  /** Where each partition ends, or null unless the remote is known to have it all. What was lost unsent is reported first. */
  async confirmForwarded(topicId: string): Promise<number[] | null> {
    const { signal, services: { host: { clock } } } = this;
    for (const deadlineMs = clock.monotonicMs() + CONFIRMATION_MS;; await sleep(clock, FIRST_RETRY_MS, signal)) {
      const sources = this.sources().filter(({ topic }) => topic.id === topicId);
      const extents = (await this.removals.review(sources)).filter((extent) => extent !== null);
      const isKnown = sources.length > 0 && extents.length === sources.length;
      const isForwarded = (extent: OffsetBounds, at: number) =>
        countWaiting(this.positions.of(sources[at].position), extent) === 0;
      if (isKnown && extents.every(isForwarded)) return extents.map(({ stableOffset }) => stableOffset);
      const isStuck = this.isStopped && isKnown;
      if (isStuck || signal.aborted || clock.monotonicMs() >= deadlineMs) return null;
    }
  }

  /** Empty if the time passes first. Another partition comes first each time, so that a backlog starves none. */
  async awaitDue(timeoutMs: number): Promise<Due[]> {
    const { host: { clock }, router } = this.services;
    for (
      const deadlineMs = clock.monotonicMs() + timeoutMs;
      !this.signal.aborted && clock.monotonicMs() < deadlineMs;
    ) {
      const ready = await this.#survey();
      const due = ready.filter(({ position, extent }) => hasRecordsAfter(position, extent));
      this.hasStarted = true;
      if (due.length > 0) {
        this.#dueSinceMs = Math.min(this.#dueSinceMs, clock.monotonicMs());
        const first = this.#turn++ % due.length;
        return [...due.slice(first), ...due.slice(0, first)];
      }
      this.#noteWorking();
      const partitions = ready.filter(({ resend }) => !resend)
        .map(({ position: { topicId, index, offset } }) => ({ topicId, index, offset }));
      await (partitions.length === 0
        ? sleep(clock, ROUND_MS / 4, this.signal)
        : router.listOffsets({ partitions, maxWaitMs: ROUND_MS }));
    }
    return [];
  }

  async committed(moved: readonly Position[], records: readonly NewRecord[], shipment: Shipment): Promise<void> {
    const { counts, warnings } = shipment;
    const hasNewSpan = moved.some((position) => position.span?.id !== this.positions.of(position).span?.id);
    this.progress!.apply(records);
    for (const position of moved) {
      this.positions.move(position);
      this.setbacks.overcome(position, position.offset);
    }
    this.#counts = combine(this.counts, counts, (a, b) => a + b);
    if (moved.length > 0) {
      this.lastSuccessMs = this.services.host.clock.wallMs();
      this.#noteWorking();
    }
    warnings.forEach(this.#warn);
    const concernsLetters = counts.deadLetters > 0 || this.deadLetters.resend !== undefined;
    if (concernsLetters) await this.deadLetters.review().catch(ignoreRefusal);
    // A failover must not forget the counts, and a span cannot be recognised once its records have been removed.
    if (concernsLetters || counts.skipped > 0 || hasNewSpan) this.#publish().catch(ignoreRefusal);
  }

  /** The partitions that can be forwarded now, whether or not they have news. */
  async #survey(): Promise<Due[]> {
    const { positions, setbacks, deadLetters: { resend }, services: { router, metadata } } = this;
    const letters = resend ? this.letters().map((letters) => ({ ...letters, resend })) : [];
    const sources: Omit<Due, "extent">[] = [...this.sources(), ...letters]
      .filter(({ topic }) => !setbacks.isWaiting(topic.id));
    const extents = await router.listOffsets({ partitions: sources.map(({ position }) => refOf(position)) });
    const ready: Due[] = [];
    const unsettled = new Set<string>();
    for (const [at, { topic, position, resend }] of sources.entries()) {
      const extent = extents[at];
      const partition = refOf(position);
      if (extent && !positions.isChecked(partition, this.progress!)) {
        const { leaderEpoch, epochIds } = topic.partitions[position.index];
        await positions.check(topic.name, { partition, extent, leaderEpoch, epochIds }, this.progress!)
          .catch((error) => error instanceof KafkaError ? setbacks.holdUp(topic.id, error) : Promise.reject(error));
      }
      if (extent && positions.isChecked(partition, this.progress!)) {
        const stableOffset = Math.min(extent.stableOffset, resend?.endOffset ?? Infinity);
        const source = { topic, position: positions.of(partition), extent: { ...extent, stableOffset }, resend };
        ready.push(source);
        if (!hasRecordsAfter(source.position, source.extent)) continue;
      }
      unsettled.add(topic.id);
    }
    // As when a commit's answer was lost, or the records that were held up have been deleted.
    for (const { topic } of sources) if (!unsettled.has(topic.id)) setbacks.release(topic.id);
    return ready.filter(({ topic }) => metadata.image.topicsById.has(topic.id));
  }

  #noteWorking(): void {
    if (this.isStopped) this.services.host.logger.info("The uplink is connected again");
    this.isStopped = false;
    this.#dueSinceMs = Infinity;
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
        session = await Session.open(this, client, timeoutMs);
        // Were forwarding to wait for this, a dead-letter topic without a leader would stop all topics.
        await this.deadLetters.review().catch(ignoreRefusal);
        await session.run();
        [retryMs, timeoutMs] = [FIRST_RETRY_MS, TIMEOUT_MS];
        this.quota.reset();
        client[Symbol.dispose]();
        await this.awaitDue(Infinity);
      } catch (error) {
        if (signal.aborted) return;
        const isSetback = error instanceof Setback;
        if (isSetback) this.isStopped = false;
        else this.#stop(error);
        if (!isSetback || isSlow(error)) this.quota.reset();
        if (session?.hasCommitted) retryMs = FIRST_RETRY_MS;
        timeoutMs = timeoutAfter(error, session, timeoutMs);
        await sleep(host.clock, Math.max(this.throttle.delayMs, isSetback ? 0 : retryMs), signal);
        if (!isSetback) retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
      }
    }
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

  /** Losses are looked for here too, since they happen above all while the link is down. */
  async #keepPublishing(): Promise<void> {
    const { signal, services: { host: { clock, logger }, metadata } } = this;
    while (await sleep(clock, PUBLISH_INTERVAL_MS, signal), !signal.aborted) {
      try {
        const isKnown = ({ position }: Tracked) => this.isStopped || this.positions.hasChecked(position);
        await this.removals.review([...this.sources().filter(isKnown), ...this.letters()]);
        this.positions.forgetDeletedTopics();
        await this.deadLetters.review().catch(ignoreRefusal);
        if (JSON.stringify(this.#state) !== JSON.stringify(metadata.image.uplink)) await this.#publish();
      } catch (error) {
        if (!(error instanceof KafkaError || signal.aborted)) logger.error(`The uplink failed: ${messageOf(error)}`);
      }
    }
  }

  async #publish(): Promise<void> {
    const { metadata, nodeId, peers, problems } = this.services;
    // Letters that the state calls reported would pass for acknowledged until their loss is in the list.
    const hasUnlistedLetters = () =>
      problems.undelivered.some(({ losses }) => losses.some(({ kind }) => kind === "dead-letters"));
    while (metadata.image.version >= 2 && hasUnlistedLetters()) await problems.deliver();
    await metadata.submit({ kind: "uplink", nodeId, incarnation: peers.incarnation, state: this.#state });
  }

  get #state(): UplinkState {
    const { image } = this.services.metadata;
    const tracked = Map.groupBy([...this.sources(), ...this.letters()], ({ topic }) => topic.id);
    // A topic that no longer matches may do so again.
    const byTopic = <T>(old: Readonly<Record<string, readonly T[] | undefined>> = {}, of: (position: Position) => T) =>
      Object.fromEntries(
        image.topicsById.keys().map((id) =>
          [id, tracked.get(id)?.map(({ position }) => of(position)) ?? old[id]] as const
        )
          .filter(([, values]) => values),
      );
    return {
      siteId: this.siteId,
      offsets: byTopic(image.uplink?.offsets, ({ offset }) => offset),
      counts: this.counts,
      lastSuccessMs: this.lastSuccessMs,
      sender: this.identity,
      bookmarks: byTopic(image.uplink?.bookmarks, (position) => this.positions.bookmarkOf(position)),
      reportedOffsets: this.removals.reportedOffsets,
      deadLetters: this.deadLetters.state,
    };
  }
}

function refOf({ topicId, index }: TopicIdPartition): TopicIdPartition {
  return { topicId, index };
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
