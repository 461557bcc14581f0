/**
 * Forwards for the whole site, one session after another, for as long as this node is the one to do it. It holds all that
 * must outlast a session, and publishes its positions in the metadata, which tells the other nodes what they may delete.
 */
import { sleep, whenAborted } from "../../host/async.ts";
import { InvariantError } from "../../host/invariant.ts";
import { logBug } from "../../host/log_bug.ts";
import { limitLog } from "../../host/log_limiter.ts";
import { ClosedError, type Logger, messageOf, StartupError } from "../../host/mod.ts";
import { Backoff } from "../../host/retry.ts";
import { Client } from "../../protocol/client/client.ts";
import { ErrorCode, ignoreRefusal, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { isIoError } from "../../storage/context.ts";
import type { OffsetBounds } from "../access/router.ts";
import type { UplinkCounts, UplinkScope, UplinkState } from "../metadata/records.ts";
import { RecoverableRefusal } from "./accumulator.ts";
import { Backlog } from "./backlog.ts";
import { clientOptionsOf } from "./client_options.ts";
import type { UplinkContext } from "./context.ts";
import { DeadLetterQueue } from "./dead_letter_queue.ts";
import { Health } from "./health.ts";
import { Positions, type TrackedPartition } from "./positions.ts";
import { ProgressTopic } from "./progress_topic.ts";
import { RefusalTracker } from "./refusal_tracker.ts";
import { RemoteClock } from "./remote_clock.ts";
import { countWaiting, Removals } from "./removals.ts";
import { SendablePartitions } from "./sendable_partitions.ts";
import { type Commit, Session } from "./session.ts";
import type { Position } from "./span.ts";
import { Throttle } from "./throttle.ts";
import { Timestamps } from "./timestamps.ts";
import { TransactionSizer } from "./transaction_sizer.ts";

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 15_000;
/** How often the other nodes hear what they may delete. Each time is a write to every node's disk. */
const PUBLISH_INTERVAL_MS = 10_000;
/** A transaction that the link cuts off holds up the remote's readers for this long. */
const TIMEOUT_MS = 30_000;
/** The timeout grows up to this while a topic does not get through, as when one record is very large for the link. */
const MAX_TIMEOUT_MS = 480_000;
/**
 * A topic's deletion waits this long for its last records to arrive, or for the leaders of a new one to open their
 * logs.
 */
const CONFIRMATION_MS = 2000;
const CONFIRMATION_POLL_MS = 100;
const LOG_LINES_PER_MINUTE = 10;
const FENCING_HINT = "; the transaction took too long, or a copy of this site's data directory is forwarding too";

export class Sender {
  readonly identity: NonNullable<UplinkState["sender"]>;
  readonly health: Health;
  readonly backlog: Backlog;
  readonly deadLetterQueue: DeadLetterQueue;
  readonly refusalTracker: RefusalTracker;
  readonly remoteClock: RemoteClock;
  readonly timestamps: Timestamps;
  readonly removals: Removals;
  readonly #progressTopic: ProgressTopic;
  readonly #positions: Positions;
  readonly #sendable: SendablePartitions;
  readonly #throttle: Throttle;
  readonly #sizer = new TransactionSizer();
  readonly #warn: (message: string) => void;
  #counts: UplinkCounts = { forwarded: 0, deadLetters: 0, skipped: 0 };

  constructor(
    private readonly context: UplinkContext,
    readonly siteId: string,
    private readonly scope: UplinkScope,
    private readonly signal: AbortSignal,
  ) {
    const { host, host: { clock, logger, random }, config: { settings }, metadata } = context;
    const inherited = metadata.image.uplink;
    this.identity = { id: random.bytes(6).toHex(), term: (inherited?.sender?.term ?? 0) + 1 };
    this.health = new Health(host, inherited?.lastSuccessMs ?? null);
    this.#warn = limitLog(clock, LOG_LINES_PER_MINUTE, (line) => logger.warn(line));
    this.remoteClock = new RemoteClock(clock);
    this.timestamps = new Timestamps(clock, this.remoteClock);
    this.#throttle = new Throttle(clock, settings["uplink.max.bytes.per.second"] ?? Infinity);
    // The last sender may have had one attempt to connect under way when it was replaced, so its id may show once more.
    const expectedIds = new Set([inherited?.sender?.id ?? ""]);
    this.#progressTopic = new ProgressTopic(settings["uplink.progress.topic"], {
      siteId,
      senderId: this.identity.id,
      clock: this.remoteClock,
      logger: context.host.logger,
      throttle: this.#throttle,
      mayMove: () => metadata.image.version >= 2,
      onOtherSender: (id) => {
        if (!expectedIds.delete(id)) this.health.noteClone();
      },
    });
    this.#positions = new Positions(
      context,
      (partition, offset) => this.deadLetterQueue.hasUnsettled(partition, offset),
      () => this.health.hasClone,
      () => this.#publish(),
      this.#warn,
      signal,
    );
    this.deadLetterQueue = new DeadLetterQueue(context, this.#positions);
    this.removals = new Removals(context, this.#positions);
    this.#sendable = new SendablePartitions(context);
    this.refusalTracker = new RefusalTracker(clock, (topicId, cause) => {
      const topic = metadata.image.topicsById.get(topicId);
      if (!topic) return;
      const message = `Cannot forward ${topic.name}: ${cause}`;
      this.health.noteTopicError(message);
      if (!signal.aborted) this.#warn(message);
    });
    this.backlog = new Backlog(context, {
      scope,
      positions: this.#positions,
      progressTopic: this.#progressTopic,
      deadLetterQueue: this.deadLetterQueue,
      refusalTracker: this.refusalTracker,
      health: this.health,
    }, signal);
  }

  /** Another node may have forwarded while this one was cut off. */
  get counts(): UplinkCounts {
    return combine(this.#counts, this.context.metadata.image.uplink?.counts ?? this.#counts, Math.max);
  }

  /** Never rejects. */
  async run(): Promise<void> {
    await Promise.all([this.#forward(), this.#keepPublishing()]);
  }

  /** Returns the number of dead letters, once every later sender would send them too. Throws a `KafkaError`. */
  async resend(): Promise<number> {
    const count = await this.deadLetterQueue.requestResend();
    await this.#publish();
    return count;
  }

  /**
   * Where each partition ends, or null unless the remote is known to have it all. What was lost unsent is reported
   * first.
   */
  async confirmForwarded(topicId: string): Promise<number[] | null> {
    const { signal, context: { host: { clock } } } = this;
    for (const deadlineMs = clock.monotonicMs() + CONFIRMATION_MS;; await sleep(clock, CONFIRMATION_POLL_MS, signal)) {
      const sources = this.backlog.sources().filter(({ topic }) => topic.id === topicId);
      const allBounds = (await this.removals.review(sources)).filter((bounds) => bounds !== null);
      const isKnown = sources.length > 0 && allBounds.length === sources.length;
      const isForwarded = (bounds: OffsetBounds, at: number) => {
        const position = this.#positions.of(sources[at].position);
        return countWaiting(position, bounds) === 0 && !this.removals.isInDoubt({ ...sources[at], position }, bounds);
      };
      if (isKnown && allBounds.every(isForwarded)) return allBounds.map(({ stableOffset }) => stableOffset);
      const isStuck = this.health.isDown && isKnown;
      if (isStuck || signal.aborted || clock.monotonicMs() >= deadlineMs) return null;
    }
  }

  #openSession(client: Client, timeoutMs: number): Promise<Session> {
    const parts = {
      siteId: this.siteId,
      scope: this.scope,
      backlog: this.backlog,
      deadLetterQueue: this.deadLetterQueue,
      refusalTracker: this.refusalTracker,
      timestamps: this.timestamps,
      progressTopic: this.#progressTopic,
      positions: this.#positions,
      removals: this.removals,
      sendable: this.#sendable,
      throttle: this.#throttle,
      sizer: this.#sizer,
      onCommit: (commit: Commit) => this.#noteCommit(commit),
    };
    return Session.open(this.context, parts, client, timeoutMs);
  }

  async #noteCommit({ moved, progressRecords, counts, warnings }: Commit): Promise<void> {
    const hasNewSpan = moved.some((position) => position.span?.id !== this.#positions.of(position).span?.id);
    this.#progressTopic.progress!.apply(progressRecords);
    for (const position of moved) {
      this.#positions.move(position);
      this.refusalTracker.noteForwarded(position, position.offset);
    }
    this.#counts = combine(this.counts, counts, (a, b) => a + b);
    if (moved.length > 0) this.health.noteSuccess();
    warnings.forEach(this.#warn);
    const concernsDeadLetters = counts.deadLetters > 0 || this.deadLetterQueue.resend !== undefined;
    if (concernsDeadLetters) await this.deadLetterQueue.review().catch(ignoreRefusal);
    // A failover must not forget the counts, and a span cannot be recognised once its records have been removed.
    if (concernsDeadLetters || counts.skipped > 0 || hasNewSpan) this.#publish().catch(ignoreRefusal);
  }

  async #forward(): Promise<void> {
    const { signal, context: { host } } = this;
    const backoff = new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS);
    for (let timeoutMs = TIMEOUT_MS; !signal.aborted;) {
      let session: Session | undefined;
      try {
        // This takes a majority, so a node that is cut off from its site cannot keep fencing its successor.
        await this.#publish();
        using client = new Client(host, await clientOptionsOf(this.context));
        using _ = whenAborted(signal, () => client[Symbol.dispose]());
        session = await this.#openSession(client, timeoutMs);
        // Were forwarding to wait for this, a dead-letter topic without a leader would stop all topics.
        await this.deadLetterQueue.review().catch(ignoreRefusal);
        await session.run();
        backoff.reset();
        timeoutMs = TIMEOUT_MS;
        this.#sizer.reset();
        client[Symbol.dispose]();
        await this.backlog.awaitDue(Infinity);
      } catch (error) {
        if (signal.aborted && !(error instanceof InvariantError)) return;
        const isRecoverable = error instanceof RecoverableRefusal;
        if (isRecoverable) this.health.noteRecoverableRefusal();
        else this.#noteDown(error);
        if (!isRecoverable || isSlow(error)) this.#sizer.reset();
        if (session?.hasCommitted) backoff.reset();
        timeoutMs = timeoutAfter(error, session, timeoutMs);
        await sleep(host.clock, Math.max(this.#throttle.delayMs, isRecoverable ? 0 : backoff.next()), signal);
      }
    }
  }

  #noteDown(error: unknown): void {
    const message = messageOf(error) + (isFenced(error) ? FENCING_HINT : "");
    if (!this.health.noteDown(message)) return;
    const isExpected = error instanceof KafkaError || error instanceof StartupError;
    if (isExpected) this.#warn(`The uplink is down, and will keep trying: ${message}`);
    else logFailure(this.context.host.logger, error);
  }

  /** Losses are looked for here too, since they happen above all while the link is down. */
  async #keepPublishing(): Promise<void> {
    const { signal, context: { host: { clock, logger }, metadata } } = this;
    while (await sleep(clock, PUBLISH_INTERVAL_MS, signal), !signal.aborted) {
      try {
        const isKnown = ({ position }: TrackedPartition) => this.health.isDown || this.#positions.hasChecked(position);
        await this.removals.review([...this.backlog.sources().filter(isKnown), ...this.backlog.deadLetterSources()]);
        this.#positions.forgetDeletedTopics();
        await this.deadLetterQueue.review().catch(ignoreRefusal);
        if (JSON.stringify(this.#state) !== JSON.stringify(metadata.image.uplink)) await this.#publish();
      } catch (error) {
        const isExpected = error instanceof KafkaError || (signal.aborted && !(error instanceof InvariantError));
        if (!isExpected) logFailure(logger, error);
      }
    }
  }

  async #publish(): Promise<void> {
    const { metadata, nodeId, peers, problems } = this.context;
    // Dead letters that the state calls reported would pass for acknowledged until their loss is in the list.
    const hasUnlistedDeadLetters = () =>
      problems.undelivered.some(({ losses }) => losses.some(({ kind }) => kind === "dead-letters"));
    while (metadata.image.version >= 2 && hasUnlistedDeadLetters()) await problems.deliver();
    await metadata.submit({ kind: "uplink", nodeId, incarnation: peers.incarnation, state: this.#state });
  }

  get #state(): UplinkState {
    const { image } = this.context.metadata;
    const tracked = Map.groupBy(
      [...this.backlog.sources(), ...this.backlog.deadLetterSources()],
      ({ topic }) => topic.id,
    );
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
      lastSuccessMs: this.health.lastSuccessMs,
      sender: this.identity,
      bookmarks: byTopic(image.uplink?.bookmarks, (position) => this.#positions.bookmarkOf(position)),
      reportedOffsets: this.removals.reportedOffsets,
      deadLetters: this.deadLetterQueue.state,
    };
  }
}

/** For an error that is not the remote's. Reporting a loss writes to the disk, which may have failed or closed. */
function logFailure(logger: Logger, error: unknown): void {
  const isOfDisk = isIoError(error) || error instanceof ClosedError || error instanceof StartupError;
  if (isOfDisk) logger.error(`The uplink failed: ${messageOf(error)}`);
  else logBug(logger, "The uplink", error);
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
