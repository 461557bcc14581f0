/**
 * The life of one producer at the remote: fence the last, read the progress, then ship until something fails. Nothing is
 * mended within a session. Its successor aborts what is open and goes on from what was committed, so no record is lost
 * or repeated, whatever the failure was.
 */
import { sleep } from "../../host/async.ts";
import { Codec } from "../../protocol/batch.ts";
import type { Client } from "../../protocol/client/client.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { NewRecord } from "../../protocol/records.ts";
import { topicConfig } from "../config/mod.ts";
import { INT_MAX } from "../config/value_types.ts";
import type { TopicState } from "../metadata/records.ts";
import { Setback } from "./outbox.ts";
import { Path } from "./path.ts";
import type { Position } from "./progress.ts";
import { RemoteProducer, type Target } from "./remote_producer.ts";
import { openRemoteTopic, type RemoteTopic, settingOf } from "./remote_topics.ts";
import type { Due, Sender } from "./sender.ts";
import { Shipment, type Source } from "./shipment.ts";

/** Routers forget a connection that is quiet for long. */
const IDLE_MS = 60_000;
/** The next session finds the remote's new partitions, and renewed certificates. */
const LIFETIME_MS = 600_000;
/** Lets a trickle of records share a transaction. */
const MIN_PERIOD_MS = 200;
/** Room for the added header in a record that only just fits here. */
const HEADROOM_BYTES = 4096;
const PROGRESS_RECORDS_PER_BATCH = 1000;
const CODECS = { none: Codec.None, gzip: Codec.Gzip, snappy: Codec.Snappy, lz4: Codec.Lz4, zstd: Codec.Zstd };

export class Session {
  hasCommitted = false;
  /** Whether the open transaction is of topics whose last attempt failed too. */
  isRetrying = false;
  /** By local topic id, then remote partition. */
  readonly #targets = new Map<string, readonly Target[]>();

  private constructor(
    readonly sender: Sender,
    private readonly client: Client,
    readonly producer: RemoteProducer,
    readonly path: Path,
    private readonly progressTopic: RemoteTopic,
  ) {}

  static async open(sender: Sender, client: Client, timeoutMs: number): Promise<Session> {
    const { siteId, progress, services: { metadata, config: { settings, cluster } } } = sender;
    const { clusterId } = await client.metadata([]);
    if (clusterId === metadata.clusterId) {
      throw new KafkaError(
        ErrorCode.InvalidConfig,
        "uplink.bootstrap.servers leads to this very cluster, or to a copy of its data; give the remote's address",
      );
    }
    const path = new Path(cluster?.name, siteId, clusterId);
    const producer = await RemoteProducer.start(client, {
      transactionalId: settings["uplink.delivery"] === "exactly-once" ? `rivulet-uplink-${siteId}` : null,
      timeoutMs,
      codec: CODECS[settings["uplink.compression.type"]],
    });
    const progressTopic = await progress.catchUp(client).catch((error) => {
      throw error instanceof KafkaError ? progress.blame(error) : error;
    });
    return new Session(sender, client, producer, path, progressTopic);
  }

  get closed(): AbortSignal {
    return this.client.closed;
  }

  /** Resolves when the session has been idle for long, or is old. */
  async run(): Promise<void> {
    const { sender, client: { host: { clock } } } = this;
    for (const endMs = clock.monotonicMs() + LIFETIME_MS; clock.monotonicMs() < endMs;) {
      const due = await sender.awaitDue(IDLE_MS);
      if (due.length === 0) return;
      const startMs = clock.monotonicMs();
      const sources = await this.#sourcesFor(due);
      // Topics that have failed go last and apart, so that another refusal undoes nothing of the rest.
      const { fresh = [], failed = [] } = Object.groupBy(
        sources,
        ({ topic }) => sender.setbacks.hasFailed(topic.id) ? "failed" : "fresh",
      );
      const isFull = [await this.#ship(fresh), await this.#retry(failed)].includes(true);
      const tookMs = clock.monotonicMs() - startMs;
      const pauseMs = Math.max(sender.throttle.delayMs, isFull ? 0 : MIN_PERIOD_MS - tookMs);
      if (pauseMs > 0) await sleep(clock, pauseMs, this.closed);
    }
  }

  /** Leaves out the topics that cannot be reached. */
  async #sourcesFor(due: readonly Due[]): Promise<Source[]> {
    const sending = await this.sender.scout.findSending(due, this.path, this.closed);
    const unopened = new Set(sending.values().map(({ topic }) => topic).filter(({ id }) => !this.#targets.has(id)));
    await Promise.all(Array.from(unopened, (topic) => this.#openTopic(topic)));
    return due.flatMap((candidate): Source[] => {
      if (!sending.has(candidate)) return [{ ...candidate, targets: [] }];
      const { topic, position, extent } = candidate;
      const all = this.#targets.get(topic.id);
      return all
        ? [{ topic, position, extent, targets: all.length === topic.partitions.length ? [all[position.index]] : all }]
        : [];
    });
  }

  async #openTopic(local: TopicState): Promise<void> {
    const { setbacks, services: { config, metadata, nodeId } } = this.sender;
    const ours = topicConfig(config, metadata.image, nodeId, local);
    const configs = {
      "cleanup.policy": ours["cleanup.policy"].join(),
      "max.message.bytes": String(Math.min(ours["max.message.bytes"] + HEADROOM_BYTES, INT_MAX)),
      // The remote's default may be to stamp records anew.
      "message.timestamp.type": "CreateTime",
    };
    try {
      const name = config.settings["uplink.topic.prefix"] + local.name;
      if (name === this.progressTopic.name) {
        throw new KafkaError(
          ErrorCode.InvalidConfig,
          `${name} holds the progress; choose another uplink.progress.topic`,
        );
      }
      const topic = await openRemoteTopic(this.client, name, { partitionCount: local.partitions.length, configs });
      if (setbacks.hasSuspect(local.id)) {
        setbacks.judgeSuspect(local.id, Number(await settingOf(topic, "max.message.bytes") ?? Infinity));
      }
      this.#targets.set(local.id, topic.leaders.map((_, index) => ({ topic, index })));
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      if (error.code === ErrorCode.NetworkException) await this.client.metadata([]); // Throws if no broker answers.
      setbacks.holdUp(local.id, error);
    }
  }

  /** Returns whether the quota was used up. */
  async #ship(sources: readonly Source[]): Promise<boolean> {
    if (sources.length === 0) return false;
    const { quota, services: { host: { clock } } } = this.sender;
    const startMs = clock.monotonicMs();
    await this.#begin(sources);
    const before = sources.map(({ position }) => position);
    const shipment = new Shipment(this, quota.bytes);
    try {
      await shipment.load(sources);
      await shipment.outbox.drain();
      const moved = sources.map(({ position }) => position).filter((position, at) => position !== before[at]);
      const records = await this.#writeProgress(moved);
      await this.producer.commit();
      this.hasCommitted = true;
      this.sender.committed(moved, records, shipment);
      for (const [at, { position, hasSent }] of sources.entries()) {
        if (position !== before[at] && !hasSent) this.sender.scout.doubt(position);
      }
      return shipment.outbox.bytes >= quota.bytes;
    } finally {
      // What was refused has crossed the link all the same.
      quota.learn(shipment.outbox.bytes, clock.monotonicMs() - startMs);
    }
  }

  async #retry(sources: readonly Source[]): Promise<boolean> {
    this.isRetrying = true;
    const isFull = await this.#ship(sources);
    this.isRetrying = false;
    return isFull;
  }

  async #begin(sources: readonly Source[]): Promise<void> {
    const targets = new Set([{ topic: this.progressTopic, index: 0 }, ...sources.flatMap(({ targets }) => targets)]);
    const refused = await this.producer.begin([...targets]);
    for (const { topic, targets: [target] } of sources) {
      const error = target && refused.get(target.topic.name);
      if (error) this.sender.setbacks.holdUp(topic.id, error);
    }
    if (refused.has(this.progressTopic.name)) throw this.sender.progress.blame(refused.get(this.progressTopic.name)!);
    const [error] = refused.values();
    if (error) throw new Setback(error.code, error.message);
  }

  /** Only after the records, so that without transactions none is skipped either. */
  async #writeProgress(moved: readonly Position[]): Promise<NewRecord[]> {
    const { progress, throttle, services: { metadata } } = this.sender;
    const obsolete = progress.all().filter(({ topicId }) => metadata.image.deletedTopicIds.has(topicId));
    const records = [
      ...moved.map((position) => progress.recordOf(position)),
      ...obsolete.map((position) => progress.tombstoneOf(position)),
    ];
    for (let at = 0; at < records.length; at += PROGRESS_RECORDS_PER_BATCH) {
      const batch = {
        topic: this.progressTopic,
        index: 0,
        records: records.slice(at, at + PROGRESS_RECORDS_PER_BATCH),
      };
      const { bytes, refusals } = this.producer.send([batch]);
      throttle.count(bytes);
      const refusal = (await refusals).get(batch);
      if (refusal) throw progress.blame(refusal.error);
    }
    return records;
  }
}
