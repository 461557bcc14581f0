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
import { Setback } from "./outbox.ts";
import { Path } from "./path.ts";
import { RemoteProducer, type Target } from "./remote_producer.ts";
import { openRemoteTopic, type RemoteTopic, settingsOf } from "./remote_topics.ts";
import type { Resend } from "./resend.ts";
import { isInScope } from "../metadata/uplink_scope.ts";
import type { Due, Sender } from "./sender.ts";
import { type Destination, Shipment, type Source } from "./shipment.ts";
import { TIMESTAMP_SETTINGS, timestampLimitsOf } from "./timestamps.ts";

/** Routers forget a connection that is quiet for long. */
const IDLE_MS = 60_000;
/** The next session finds the remote's new partitions, and renewed certificates. */
const LIFETIME_MS = 600_000;
/** Lets a trickle of records share a transaction. */
const MIN_PERIOD_MS = 200;
/** Room for the added header in a record that only just fits here. */
const HEADROOM_BYTES = 4096;
const PROGRESS_RECORDS_PER_BATCH = 1000;
/** A copy of the site that is put back may still have a topic that was deleted since, so its progress stays a while. */
const DELETED_TOPICS_KEPT = 100;
const MAX_BYTES = "max.message.bytes";
const CODECS = { none: Codec.None, gzip: Codec.Gzip, snappy: Codec.Snappy, lz4: Codec.Lz4, zstd: Codec.Zstd };

export class Session {
  hasCommitted = false;
  /** Whether the open transaction is of topics whose last attempt failed too. */
  isRetrying = false;
  /** By the id of the local topic, or its name if it has been deleted. */
  readonly #destinations = new Map<string, Destination>();

  private constructor(
    readonly sender: Sender,
    private readonly client: Client,
    readonly producer: RemoteProducer,
    readonly path: Path,
    private readonly progressTopic: RemoteTopic,
  ) {}

  static async open(sender: Sender, client: Client, timeoutMs: number): Promise<Session> {
    const { siteId, progressTopic: reader, services: { metadata, config: { settings, cluster } } } = sender;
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
    const progressTopic = await reader.catchUp(client, producer).catch((error) => {
      throw error instanceof KafkaError ? reader.blame(error) : error;
    });
    // Asked again, since the steps above wait for a remote that restarts, and an empty Rivulet then has a new id.
    const path = new Path(cluster?.name, siteId, await remoteId());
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
      const { letters: [letters] = [], records = [] } = Object.groupBy(due, (it) => it.resend ? "letters" : "records");
      const sources = await this.#sourcesFor(records);
      // Topics that have failed go last and apart, so that another refusal undoes nothing of the rest.
      const { fresh = [], failed = [] } = Object.groupBy(
        sources,
        ({ topic }) => sender.setbacks.hasFailed(topic.id) ? "failed" : "fresh",
      );
      const isFull = [await this.#ship(fresh), await this.#retry(failed), await this.#resend(letters)].includes(true);
      const tookMs = clock.monotonicMs() - startMs;
      const pauseMs = Math.max(sender.throttle.delayMs, isFull ? 0 : MIN_PERIOD_MS - tookMs);
      if (pauseMs > 0) await sleep(clock, pauseMs, this.closed);
    }
  }

  /** Leaves out the topics that cannot be reached. */
  async #sourcesFor(due: readonly Due[]): Promise<Source[]> {
    const sending = await this.sender.scout.findSending(due, this.path, this.closed);
    const topics = new Map(sending.values().map(({ topic }) => [topic.id, topic]));
    await Promise.all(
      topics.values().map(async ({ id, name, partitions }) => {
        const destination = await this.#open(name, partitions.length, id);
        if (destination) await this.#judgeSuspect(id, [destination]);
      }),
    );
    return due.flatMap((candidate): Source[] => {
      const { topic } = candidate;
      if (!sending.has(candidate)) return [sourceOf(candidate, new Map())];
      const destination = this.#destinations.get(topic.id);
      return destination ? [sourceOf(candidate, new Map([[topic.name, destination]]))] : [];
    });
  }

  /** Letters go in a transaction of their own, so that a refusal is put down to them alone. */
  async #resend(letters: Due | undefined): Promise<boolean> {
    if (!letters?.resend) return false;
    const { topic: { id }, position, resend } = letters;
    const destinations = await this.#reaching(id, () => resend.readAhead(position.offset)) &&
      await this.#destinationsOf(resend, id);
    if (!destinations) return false;
    await this.#judgeSuspect(id, [...destinations.values()]);
    return await this.#ship([sourceOf(letters, destinations)]);
  }

  /** Undefined if one cannot be reached. */
  async #destinationsOf(resend: Resend, sourceId: string): Promise<Map<string, Destination> | undefined> {
    const destinations = new Map<string, Destination>();
    for (const [name, partitionCount] of resend.partitionCounts) {
      if (!isInScope(this.sender.scope, name)) continue;
      const destination = await this.#open(name, partitionCount, sourceId);
      if (!destination) return undefined;
      const catchUp = () => resend.latestValues.catchUp(name);
      if (destination.isCompacted && !await this.#reaching(sourceId, catchUp)) return undefined;
      destinations.set(name, destination);
    }
    return destinations;
  }

  /** Holds the source up, and returns undefined, if the remote topic cannot be reached. */
  async #open(localName: string, leastPartitions: number, sourceId: string): Promise<Destination | undefined> {
    const { config, metadata, nodeId } = this.sender.services;
    const local = metadata.image.topics.get(localName);
    const key = local?.id ?? localName;
    const partitionCount = Math.max(leastPartitions, local?.partitions.length ?? 0);
    if (this.#destinations.get(key)?.partitionCount !== partitionCount) {
      this.#destinations.delete(key);
      await this.#reaching(sourceId, async () => {
        const name = config.settings["uplink.topic.prefix"] + localName;
        if (name === this.progressTopic.name) {
          throw new KafkaError(
            ErrorCode.InvalidConfig,
            `${name} holds the progress; choose another uplink.progress.topic`,
          );
        }
        const ours = local && topicConfig(config, metadata.image, nodeId, local);
        const configs = {
          ...ours && {
            "cleanup.policy": ours["cleanup.policy"].join(),
            "max.message.bytes": String(Math.min(ours["max.message.bytes"] + HEADROOM_BYTES, INT_MAX)),
          },
          // The remote's default may be to stamp records anew.
          "message.timestamp.type": "CreateTime",
        };
        const topic = await openRemoteTopic(this.client, name, { partitionCount, configs });
        const targets = topic.leaders.map((_, index) => ({ topic, index }));
        const theirs = await settingsOf(topic, TIMESTAMP_SETTINGS);
        const isCompacted = (theirs ?? configs)["cleanup.policy"]?.includes("compact") ?? false;
        this.#destinations.set(key, { targets, limits: timestampLimitsOf(theirs), partitionCount, isCompacted });
      });
    }
    return this.#destinations.get(key);
  }

  async #judgeSuspect(sourceId: string, destinations: readonly Destination[]): Promise<void> {
    const { setbacks } = this.sender;
    if (!setbacks.hasSuspect(sourceId) || destinations.length === 0) return;
    const all = await Promise.all(destinations.map(({ targets }) => settingsOf(targets[0].topic, [MAX_BYTES])));
    setbacks.judgeSuspect(sourceId, Math.max(...all.map((settings) => Number(settings?.[MAX_BYTES] ?? Infinity))));
  }

  /** Returns false if the step failed in a way that holds up only this source. */
  async #reaching(sourceId: string, step: () => Promise<void>): Promise<boolean> {
    try {
      await step();
      return true;
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      if (error.code === ErrorCode.NetworkException) await this.client.metadata([]); // Throws if no broker answers.
      this.sender.setbacks.holdUp(sourceId, error);
      return false;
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
      const moved = sources.filter(({ position }, at) => position.offset !== before[at].offset);
      const records = await this.#writeProgress(moved);
      await this.producer.commit();
      this.hasCommitted = true;
      await this.sender.committed(moved.map(({ position }) => position), records, shipment);
      for (const { position, hasSent } of moved) if (!hasSent) this.sender.scout.doubt(position);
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
    const targets = new Set([{ topic: this.progressTopic, index: 0 }, ...sources.flatMap(targetsOf)]);
    const refused = await this.producer.begin([...targets]);
    for (const source of sources) {
      const error = targetsOf(source).map(({ topic }) => refused.get(topic.name)).find(Boolean);
      if (error) this.sender.setbacks.holdUp(source.topic.id, error);
    }
    if (refused.has(this.progressTopic.name)) {
      throw this.sender.progressTopic.blame(refused.get(this.progressTopic.name)!);
    }
    const [error] = refused.values();
    if (error) throw new Setback(error.code, error.message);
  }

  /** Only after the records, so that without transactions none is skipped either. */
  async #writeProgress(moved: readonly Source[]): Promise<NewRecord[]> {
    const { progress, progressTopic, throttle, services: { metadata: { image: { deletedTopicIds } } } } = this.sender;
    const obsolete = new Set(deletedTopicIds.values().take(Math.max(0, deletedTopicIds.size - DELETED_TOPICS_KEPT)));
    const records = [
      ...moved.flatMap(({ position, endedSpans, passedBatches }) =>
        progress!.recordsFor(position, endedSpans, passedBatches)
      ),
      ...progress!.tombstonesFor(obsolete),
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
      if (refusal) throw progressTopic.blame(refusal.error);
    }
    return records;
  }
}

function sourceOf(due: Due, destinations: Source["destinations"]): Source {
  return { ...due, destinations, endedSpans: [], passedBatches: [] };
}

/** The remote partitions that a source may write to. */
function targetsOf({ destinations, resend, position }: Source): Target[] {
  return [...destinations.values()].flatMap(({ targets, partitionCount }) =>
    targets.length === partitionCount && !resend ? targets[position.index] : targets
  );
}
