import { forEachConcurrently, sleep, WakeableSleep } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import { limitLog } from "../../host/log_limiter.ts";
import { messageOf, StartupError } from "../../host/mod.ts";
import { Backoff } from "../../host/retry.ts";
import { Client } from "../../protocol/client/client.ts";
import { Diverged, Follower, type FollowOptions, type SourceStretch } from "../../protocol/client/follower.ts";
import type { TopicPartition } from "../../protocol/client/partitions.ts";
import { ErrorCode, ignoreRefusal, KafkaError } from "../../protocol/errors.ts";
import type { CopyDoubt } from "../metadata/commands.ts";
import { clientOptionsOf } from "../uplink/client_options.ts";
import { Throttle } from "../uplink/throttle.ts";
import type { DownlinkContext } from "./context.ts";
import { prepareCopy, release } from "./local_topic.ts";
import { PartitionCopy } from "./partition_copy.ts";
import { lastRecordBefore } from "./reading.ts";
import { explained, type SourceTopic, SourceTopics } from "./source_topics.ts";
import { findStaleKeys } from "./stale_keys.ts";

const FIRST_RETRY_MS = 250;
const REVIEW_INTERVAL_MS = 10_000;
/** A leader is replaced within this, so a shorter failure is no problem. */
const GRACE_MS = 10_000;
/** New records end the wait at once, so this only bounds the traffic of an idle link. */
const FETCH_WAIT_MS = 2000;
/** An answer that is this late leaves the copies' lag unknown, long before its request is given up. */
const OVERDUE_MS = 6000;
/** Of the share for background work. Two fetches are held at a time. */
const FETCH_FRACTION = 1 / 4;
const MAX_FETCH_BYTES = 8 * 1024 * 1024;
/** Each attempt costs traffic, and only the source's retention or compaction can make one succeed. */
const TOO_LARGE_RETRY_MS = 300_000;
const CONCURRENT_TOPICS = 8;
const LOG_LINES_PER_MINUTE = 10;

interface Followed {
  readonly copy: PartitionCopy;
  failure?: { readonly message: string; readonly showsAtMs: number };
  retryAtMs?: number;
}

interface TopicCopy {
  source?: SourceTopic;
  partitions: Followed[];
  /** Why none of it can be copied. */
  error?: string;
}

export interface TopicProgress {
  readonly topic: string;
  readonly lag: number | null;
  readonly error: string | null;
}

/** Decides what is followed, and knows how that is going. */
export class Copier {
  /** Since this node took the downlink over. */
  copiedCount = 0;
  /** These are by the wall clock. */
  lastSuccessMs: number | null = null;
  lastError: { readonly message: string; readonly atMs: number } | null = null;
  /** Why the source cannot be asked anything. */
  outage?: string;
  hasConnected = false;
  readonly #topics = new Map<string, TopicCopy>();
  /** By local id: why a copy must be made again. The next copier would find that out anew. */
  readonly #doubts = new Map<string, CopyDoubt>();
  readonly #sources: SourceTopics;
  readonly #options: FollowOptions;
  readonly #stopping = new AbortController();
  readonly #pause: WakeableSleep;
  readonly #backoff = new Backoff(FIRST_RETRY_MS, REVIEW_INTERVAL_MS);
  readonly #warn: (message: string) => void;
  #client?: Client;
  /** When the source last answered, or the wait that the throttle has imposed since then ends. */
  #heardMs = -Infinity;
  /** The one whose keys are being compared with the source's, and which is not followed meanwhile. */
  #checking?: PartitionCopy;

  constructor(private readonly context: DownlinkContext) {
    const { host: { clock, logger }, config: { settings }, memory } = context;
    const { signal } = this.#stopping;
    const throttle = new Throttle(clock, settings["downlink.max.bytes.per.second"] ?? Infinity);
    this.#sources = new SourceTopics(context);
    this.#pause = new WakeableSleep(clock, signal);
    this.#warn = limitLog(clock, LOG_LINES_PER_MINUTE, (line) => logger.warn(line));
    this.#options = {
      maxBytes: Math.min(
        MAX_FETCH_BYTES,
        FETCH_FRACTION * memory.shares.background.limitBytes,
        throttle.bytesPerSecond,
      ),
      maxResponseBytes: memory.shares.background.limitBytes,
      maxWaitMs: FETCH_WAIT_MS,
      pace: async (bytes) => {
        throttle.count(bytes);
        if (bytes > 0) this.#noteHeard(throttle.delayMs);
        if (throttle.delayMs > 0) await sleep(clock, throttle.delayMs, signal);
      },
    };
  }

  /** For how long an overdue source has been silent, while no request has failed yet. */
  get silenceMs(): number | undefined {
    if (this.outage || !this.hasConnected) return undefined;
    const isFetching = this.#followed().some(({ copy, failure }) => !failure && copy !== this.#checking);
    const silenceMs = this.context.host.clock.monotonicMs() - this.#heardMs;
    return silenceMs > (isFetching ? FETCH_WAIT_MS : REVIEW_INTERVAL_MS) + OVERDUE_MS ? silenceMs : undefined;
  }

  /** With the copies that no longer match left out. */
  get progress(): TopicProgress[] {
    const nowMs = this.context.host.clock.monotonicMs();
    const isHeard = !this.outage && this.silenceMs === undefined;
    return Array.from(this.#topics, ([topic, { source, partitions, error }]) => {
      const failure = partitions.find(({ failure }) => failure && failure.showsAtMs <= nowMs)?.failure;
      const isKnown = isHeard && partitions.length > 0 &&
        partitions.every(({ copy, failure }) => copy.lag !== null && !copy.isCheckDue && !failure);
      const hidden = source && !source.configs
        ? "It is copied, but its cleanup.policy is not known; grant the uplink's user DescribeConfigs there"
        : null;
      const lag = isKnown ? partitions.reduce((sum, { copy }) => sum + copy.lag!, 0) : null;
      return { topic, lag, error: this.outage ? null : error ?? failure?.message ?? hidden };
    });
  }

  follows(name: string): boolean {
    return this.#sources.matches(name);
  }

  /** Never rejects. */
  async run(): Promise<void> {
    const { host } = this.context;
    do {
      try {
        await this.#releaseStrayClaims();
        // The certificates are read anew for each session.
        using client = this.#client = new Client(host, {
          ...await clientOptionsOf(this.context),
          clientId: "rivulet-downlink",
        });
        if (!this.#stopping.signal.aborted) await this.#runSession(client);
      } catch (error) {
        if (!(error instanceof KafkaError || error instanceof StartupError)) logBug(host.logger, "The downlink", error);
        if (this.outage !== messageOf(error)) this.#noteError(`The downlink is down: ${messageOf(error)}`);
        this.outage = messageOf(error);
      }
    } while (await this.#pause.sleep(this.#backoff.next()));
  }

  /** Does not wait for a source that may never answer. */
  stop(): void {
    this.#stopping.abort();
    this.#client?.[Symbol.dispose]();
  }

  async #runSession(client: Client): Promise<void> {
    const follower = new Follower(client, {
      store: (stretch) => this.#store(stretch),
      lastRecord: (end) =>
        lastRecordBefore(this.context, this.#topics.get(end.topic)!.partitions[end.partition].copy.id, end),
      onFailure: (partition, error, isDropped) => this.#noteFailure(partition, error, isDropped),
    }, this.#options);
    await Promise.race([follower.run(), this.#keepReviewing(client, follower)]);
  }

  async #keepReviewing(client: Client, follower: Follower): Promise<void> {
    const isTroubled = ({ error, partitions }: TopicCopy) => error || partitions.some(({ failure }) => failure);
    while (!client.closed.aborted) {
      const sources = await this.#sources.lookUp(client).catch((error) => {
        // A large fetch can crowd a look-up off a slow link, and must be left to finish.
        if (error instanceof KafkaError && !this.outage && this.#followed().some(({ failure }) => !failure)) return;
        throw error;
      });
      if (sources) await this.#review(client, follower, sources);
      if (!this.#topics.values().some(isTroubled)) this.#backoff.reset();
      await this.#pause.sleep(this.#topics.values().some(isTroubled) ? this.#backoff.next() : REVIEW_INTERVAL_MS);
      await sleep(client.host.clock, FIRST_RETRY_MS, client.closed);
    }
  }

  async #review(client: Client, follower: Follower, sources: Map<string, SourceTopic | KafkaError>): Promise<void> {
    if (this.outage) {
      this.context.host.logger.info("The downlink is connected again");
      for (const followed of this.#followed()) followed.failure = followed.retryAtMs = undefined;
      for (const { copy } of this.#followed()) copy.forgetLag();
    }
    this.outage = undefined;
    for (const name of this.#topics.keys()) {
      if (sources.has(name)) continue;
      this.#unfollow(follower, name);
      this.#topics.delete(name);
    }
    for (const name of sources.keys()) this.#topics.getOrInsert(name, { partitions: [] });
    await forEachConcurrently([...sources], CONCURRENT_TOPICS, async ([name, source]) => {
      const topic = this.#topics.get(name)!;
      try {
        if (source instanceof KafkaError) throw source;
        await this.#follow(follower, topic, source);
        topic.error = undefined;
      } catch (error) {
        if (!(error instanceof KafkaError)) throw error;
        if (topic.error !== explained(error)) this.#noteError(`Cannot copy ${name}: ${explained(error)}`);
        topic.error = explained(error);
      }
    });
    this.hasConnected = true;
    this.#noteHeard();
    this.#startCheck(client, follower);
  }

  async #follow(follower: Follower, topic: TopicCopy, source: SourceTopic): Promise<void> {
    const { id: topicId } = await prepareCopy(this.context, source, this.#doubts);
    const oldId = topic.partitions[0]?.copy.id.topicId;
    if (oldId !== undefined && oldId !== topicId) {
      this.#unfollow(follower, source.name);
      this.#doubts.delete(oldId);
    }
    topic.source = source;
    for (let index = topic.partitions.length; index < source.partitionCount; index++) {
      topic.partitions.push({ copy: new PartitionCopy(this.context, { topicId, index }) });
    }
    await Promise.all(topic.partitions.map(async ({ copy, retryAtMs = -Infinity }, partition) => {
      const name = { topic: source.name, partition };
      if (follower.has(name) || copy === this.#checking || this.context.host.clock.monotonicMs() < retryAtMs) return;
      await copy.resume(source).then((position) => follower.follow(position), (error) => {
        if (!(error instanceof KafkaError)) throw error;
        this.#noteFailure(name, error, true);
      });
    }));
  }

  #unfollow(follower: Follower, topic: string): void {
    this.#topics.get(topic)!.partitions.splice(0).forEach((_, partition) => follower.drop({ topic, partition }));
  }

  async #store(stretch: SourceStretch): Promise<void> {
    const { host: { clock }, memory: { shares: { background } } } = this.context;
    const { source, partitions: { [stretch.partition]: followed } } = this.#topics.get(stretch.topic)!;
    background.take(stretch.bytes.length);
    await followed.copy.store(stretch, source!).finally(() => background.release(stretch.bytes.length));
    followed.failure = undefined;
    this.copiedCount += stretch.recordCount;
    this.lastSuccessMs = clock.wallMs();
    this.#noteHeard();
    if (followed.copy.isCheckDue && !this.#checking && stretch.nextOffset > stretch.offset) this.#pause.wake();
  }

  /** One at a time, so that one set of keys bounds the memory. */
  #startCheck(client: Client, follower: Follower): void {
    if (this.#checking) return;
    for (const [topic, { source, partitions }] of this.#topics) {
      const { copy } = partitions.find(({ copy, failure }) => copy.isCheckDue && !failure) ?? {};
      if (!copy || this.#doubts.has(copy.id.topicId)) continue;
      follower.drop({ topic, partition: copy.id.index });
      this.#checking = copy;
      return void this.#check(client, source!, copy);
    }
  }

  async #check(client: Client, source: SourceTopic, copy: PartitionCopy): Promise<void> {
    try {
      await copy.idle();
      const cause = await findStaleKeys(this.context, client, this.#options, source, copy.id);
      if (cause === undefined) await copy.noteChecked();
      else this.#doubts.set(copy.id.topicId, { cause });
    } catch (error) {
      if (error instanceof KafkaError) {
        this.#noteFailure({ topic: source.name, partition: copy.id.index }, error, false);
      } else logBug(this.context.host.logger, "The downlink", error);
    }
    this.#checking = undefined;
    this.#pause.wake();
  }

  #noteFailure({ topic, partition }: TopicPartition, error: KafkaError, isDropped: boolean): void {
    const followed = this.#topics.get(topic)?.partitions[partition];
    if (!followed) return;
    const { copy, failure } = followed;
    const message = explained(error);
    const nowMs = this.context.host.clock.monotonicMs();
    if (error instanceof Diverged && copy !== this.#checking) {
      this.#doubts.set(copy.id.topicId, { cause: message, premise: copy.premise });
    } else if (isDropped && message !== failure?.message) {
      this.#noteError(`Cannot copy ${topic}-${partition}: ${message}`);
    }
    if (error.code === ErrorCode.MessageTooLarge) followed.retryAtMs = nowMs + TOO_LARGE_RETRY_MS;
    followed.failure = { message, showsAtMs: failure?.showsAtMs ?? nowMs + GRACE_MS };
    if (!failure || error instanceof Diverged) this.#pause.wake();
  }

  #noteHeard(pauseMs = 0): void {
    this.#heardMs = Math.max(this.#heardMs, this.context.host.clock.monotonicMs() + pauseMs);
  }

  #noteError(message: string): void {
    this.lastError = { message, atMs: this.context.host.clock.wallMs() };
    if (!this.#stopping.signal.aborted) this.#warn(message);
  }

  #followed(): Followed[] {
    return [...this.#topics.values()].flatMap(({ partitions }) => partitions);
  }

  /** A copier that failed while it judged a topic must not leave it read-only. */
  async #releaseStrayClaims(): Promise<void> {
    for (const topic of [...this.context.metadata.image.topics.values()]) {
      if (topic.copy?.isClaim) await release(this.context, topic).catch(ignoreRefusal);
    }
  }
}
