/**
 * The life of one producer at the remote: fence the last, read the progress, then run transactions until something
 * fails. Nothing is mended within a session. Its successor aborts what is open and goes on from what was committed, so no
 * record is lost or repeated, whatever the failure was.
 */
import { sleep } from "../../host/async.ts";
import { Codec } from "../../protocol/batch.ts";
import type { Client } from "../../protocol/client/client.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { NewRecord } from "../../protocol/records.ts";
import type { UplinkCounts, UplinkScope } from "../metadata/records.ts";
import { RecoverableRefusal } from "./accumulator.ts";
import { siteNameOf } from "../config/mod.ts";
import type { Backlog, DuePartition } from "./backlog.ts";
import type { UplinkContext } from "./context.ts";
import { Destinations } from "./destinations.ts";
import { Path } from "./path.ts";
import { RemoteProducer, type Target } from "./remote_producer.ts";
import type { SendablePartitions } from "./sendable_partitions.ts";
import type { Position } from "./span.ts";
import { type Remote, type Source, type TransactionParts, UplinkTransaction } from "./transaction.ts";
import type { TransactionSizer } from "./transaction_sizer.ts";

/** Routers forget a connection that is quiet for long. */
const IDLE_MS = 60_000;
/** The next session finds the remote's new partitions, and renewed certificates. */
const LIFETIME_MS = 600_000;
/** Lets a trickle of records share a transaction. */
const MIN_PERIOD_MS = 200;
/** A copy of the site that is put back may still have a topic that was deleted since, so its progress stays a while. */
const DELETED_TOPICS_KEPT = 100;
const CODECS = { none: Codec.None, gzip: Codec.Gzip, snappy: Codec.Snappy, lz4: Codec.Lz4, zstd: Codec.Zstd };

/** What a transaction has achieved, once the remote has committed it. */
export interface Commit {
  readonly moved: readonly Position[];
  /** What it wrote to the progress topic. */
  readonly progressRecords: readonly NewRecord[];
  readonly counts: UplinkCounts;
  readonly warnings: readonly string[];
}

/** These outlast the session. */
interface SessionParts extends TransactionParts {
  readonly siteId: string;
  readonly scope: UplinkScope;
  readonly backlog: Backlog;
  readonly sendable: SendablePartitions;
  readonly sizer: TransactionSizer;
  onCommit(commit: Commit): Promise<void>;
}

type SessionContext = Pick<UplinkContext, "host" | "config" | "memory" | "metadata" | "nodeId" | "router">;

export class Session {
  readonly #destinations: Destinations;
  #hasCommitted = false;
  #isRetrying = false;

  private constructor(
    private readonly context: SessionContext,
    private readonly parts: SessionParts,
    private readonly remote: Remote,
    /** The partition that holds the progress, as this session has opened it. */
    private readonly progressTarget: Target,
  ) {
    this.#destinations = new Destinations(context, remote.client, parts.scope, parts.refusalTracker);
  }

  static async open(context: SessionContext, parts: SessionParts, client: Client, timeoutMs: number): Promise<Session> {
    const { metadata, config: { settings } } = context;
    const { siteId, progressTopic: reader } = parts;
    const remoteId = async () => (await client.metadata([])).clusterId;
    if (await remoteId() === metadata.clusterId) {
      throw new KafkaError(
        ErrorCode.InvalidConfig,
        "uplink.bootstrap.servers leads to this very cluster, or to a copy of its data; give the remote's address",
      );
    }
    const producer = await RemoteProducer.start(client, {
      transactionalId: settings["uplink.delivery"] === "exactly-once" ? `rivulet-uplink-${siteId}` : null,
      timeoutMs,
      codec: CODECS[settings["uplink.compression.type"]],
    });
    const progressTarget = await reader.catchUp(client, producer).catch((error) => {
      throw error instanceof KafkaError ? reader.withTopicName(error) : error;
    });
    // Asked again, since the steps above wait for a remote that restarts, and an empty Rivulet then has a new id.
    const path = new Path(siteNameOf(settings), siteId, await remoteId());
    return new Session(context, parts, { client, producer, path }, progressTarget);
  }

  get hasCommitted(): boolean {
    return this.#hasCommitted;
  }

  /** Whether the open transaction is of topics whose last attempt failed too. */
  get isRetrying(): boolean {
    return this.#isRetrying;
  }

  /** Resolves when the session has been idle for long, or is old. */
  async run(): Promise<void> {
    const { clock } = this.context.host;
    const { backlog, refusalTracker, throttle } = this.parts;
    for (const endMs = clock.monotonicMs() + LIFETIME_MS; clock.monotonicMs() < endMs;) {
      const due = await backlog.awaitDue(IDLE_MS);
      if (due.length === 0) return;
      const startMs = clock.monotonicMs();
      const { deadLetters: [deadLetters] = [], records = [] } = Object.groupBy(
        due,
        (it) => it.resend ? "deadLetters" : "records",
      );
      const sources = await this.#sourcesFor(records);
      // Topics that have failed go last and apart, so that another refusal undoes nothing of the rest.
      const { fresh = [], failed = [] } = Object.groupBy(
        sources,
        ({ topic }) => refusalTracker.hasFailed(topic.id) ? "failed" : "fresh",
      );
      const wereFull = [await this.#transact(fresh), await this.#retry(failed), await this.#resend(deadLetters)];
      const tookMs = clock.monotonicMs() - startMs;
      const pauseMs = Math.max(throttle.delayMs, wereFull.includes(true) ? 0 : MIN_PERIOD_MS - tookMs);
      if (pauseMs > 0) await sleep(clock, pauseMs, this.remote.client.closed);
    }
  }

  /** Leaves out the topics that cannot be reached. */
  async #sourcesFor(due: readonly DuePartition[]): Promise<Source[]> {
    const { path, client } = this.remote;
    const sending = await this.parts.sendable.findSending(due, path, client.closed);
    const topics = new Map(sending.values().map(({ topic }) => [topic.id, topic]));
    await Promise.all(topics.values().map((topic) => this.#destinations.openTopic(topic)));
    return due.flatMap((candidate): Source[] => {
      const { topic } = candidate;
      if (!sending.has(candidate)) return [sourceOf(candidate, new Map())];
      const destination = this.#destinations.of(topic);
      return destination ? [sourceOf(candidate, new Map([[topic.name, destination]]))] : [];
    });
  }

  /** Dead letters go in a transaction of their own, so that a refusal is put down to them alone. */
  async #resend(deadLetters: DuePartition | undefined): Promise<boolean> {
    if (!deadLetters?.resend) return false;
    const { topic: { id }, position, resend } = deadLetters;
    const destinations = await this.#destinations.openForResend(resend, id, position.offset);
    return destinations !== undefined && await this.#transact([sourceOf(deadLetters, destinations)]);
  }

  /** Runs one transaction. Returns whether it reached its size limit. */
  async #transact(sources: readonly Source[]): Promise<boolean> {
    if (sources.length === 0) return false;
    const { clock } = this.context.host;
    const { sizer, sendable, positions } = this.parts;
    const startMs = clock.monotonicMs();
    await this.#begin(sources);
    const before = sources.map(({ position }) => position);
    const transaction = new UplinkTransaction(this.context, this.parts, this.remote, sizer.bytes);
    try {
      await transaction.send(sources).catch((error) => {
        before.forEach((position) => positions.confirm(position));
        throw error;
      });
      for (const { position } of sources) positions.expect(position);
      const moved = sources.filter(({ position }, at) => position.offset !== before[at].offset);
      const progressRecords = await this.#writeProgress(moved);
      await this.remote.producer.commit();
      this.#hasCommitted = true;
      const { counts, warnings } = transaction;
      await this.parts.onCommit({ moved: moved.map(({ position }) => position), progressRecords, counts, warnings });
      for (const { position, hasSent } of moved) if (!hasSent) sendable.invalidate(position);
      return transaction.bytes >= sizer.bytes;
    } finally {
      // What was refused has crossed the link all the same.
      sizer.learn(transaction.bytes, clock.monotonicMs() - startMs);
    }
  }

  async #retry(sources: readonly Source[]): Promise<boolean> {
    this.#isRetrying = true;
    const isFull = await this.#transact(sources);
    this.#isRetrying = false;
    return isFull;
  }

  async #begin(sources: readonly Source[]): Promise<void> {
    const targets = new Set([this.progressTarget, ...sources.flatMap(targetsOf)]);
    const refused = await this.remote.producer.begin([...targets]);
    for (const source of sources) {
      const error = targetsOf(source).map(({ topic }) => refused.get(topic.name)).find(Boolean);
      if (error) this.parts.refusalTracker.backOff(source.topic.id, error);
    }
    const { progressTopic } = this.parts;
    if (refused.has(progressTopic.name)) throw progressTopic.withTopicName(refused.get(progressTopic.name)!);
    const [error] = refused.values();
    if (error) throw new RecoverableRefusal(error.code, error.message);
  }

  /** Only after the records, so that without transactions none is skipped either. */
  async #writeProgress(moved: readonly Source[]): Promise<NewRecord[]> {
    const { progressTopic, progressTopic: { progress } } = this.parts;
    const { deletedTopicIds } = this.context.metadata.image;
    const obsolete = new Set(deletedTopicIds.values().take(Math.max(0, deletedTopicIds.size - DELETED_TOPICS_KEPT)));
    const records = [
      ...moved.flatMap(({ position, endedSpans, passedBatches }) =>
        progress!.recordsFor(position, endedSpans, passedBatches)
      ),
      ...progress!.tombstonesFor(obsolete),
    ];
    await progressTopic.write(this.remote.producer, this.progressTarget, records).catch((error) => {
      throw error instanceof KafkaError ? progressTopic.withTopicName(error) : error;
    });
    return records;
  }
}

function sourceOf(due: DuePartition, destinations: Source["destinations"]): Source {
  return { ...due, destinations, endedSpans: [], passedBatches: [] };
}

/** The remote partitions that a source may write to. */
function targetsOf({ destinations, resend, position }: Source): Target[] {
  return [...destinations.values()].flatMap(({ targets, partitionCount }) =>
    targets.length === partitionCount && !resend ? targets[position.index] : targets
  );
}
