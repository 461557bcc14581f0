/**
 * The remote's progress topic, which sites can share. It also shows the remote's time, and whether a clone of this site is
 * forwarding.
 *
 * A site must read all that is in its partition, so sites spread over many. Release 0.1.0 knows only partition 0, which
 * is therefore nobody's home. A site moves its progress from there once, and marks both partitions to say so.
 */
import type { Logger } from "../../host/mod.ts";
import type { Client } from "../../protocol/client/client.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { partitionForKey } from "../../protocol/partitioner.ts";
import type { NewRecord } from "../../protocol/records.ts";
import type { Progress } from "./progress.ts";
import { ProgressReader } from "./progress_reader.ts";
import type { RemoteClock } from "./remote_clock.ts";
import type { RemoteProducer, Target } from "./remote_producer.ts";
import { openRemoteTopic, type RemoteTopic, settingsOf, SMALL_SEGMENTS, withNameSetting } from "./remote_topics.ts";
import type { Throttle } from "./throttle.ts";

/** Fixed for good, since a site's home follows from it. In a topic with fewer, all sites use partition 0. */
const PARTITION_COUNT = 50;
const TEMPLATE = {
  partitionCount: 1,
  configs: { "cleanup.policy": "compact" },
  wishes: [
    { partitionCount: PARTITION_COUNT },
    ...SMALL_SEGMENTS,
    // The answer to a write then tells the remote's time.
    { configs: { "message.timestamp.type": "LogAppendTime" } },
  ],
};
const MARKER_TIMEOUT_MS = 60_000;
const RECORDS_PER_BATCH = 1000;

interface Site {
  readonly siteId: string;
  readonly senderId: string;
  readonly clock: RemoteClock;
  readonly logger: Logger;
  readonly throttle: Throttle;
  /** False while a node of release 0.1.0 may become the sender. */
  mayMove(): boolean;
  /** Another sender has connected under this site's id since this one first did. */
  onOtherSender(senderId: string): void;
}

export class ProgressTopic {
  /** Undefined until the first `catchUp`. */
  progress?: Progress;
  /** By partition. */
  readonly #readers = new Map<number, ProgressReader>();
  #checkedTopicId?: string;
  #homeIndex = 0;

  constructor(readonly name: string, private readonly site: Site) {}

  /** Returns the partition that holds the progress. Call only once `producer` has fenced the last sender. */
  async catchUp(client: Client, producer: RemoteProducer): Promise<Target> {
    const { siteId, clock, logger } = this.site;
    const open = (choose: (partitionCount: number) => number[]) =>
      openRemoteTopic(client, logger, this.name, TEMPLATE, choose)
        .catch((error) => Promise.reject(withNameSetting(error, "uplink.progress.topic")));
    const topic = await open((partitionCount) => [homeOf(siteId, partitionCount)]);
    await this.#checkCompacted(topic);
    const home = { topic, index: this.#homeIndex = homeOf(siteId, topic.leaders.length) };
    let isTimeKnown = false;
    const read = (target: Target) =>
      this.#readerOf(target).catchUp(client, target, (remoteMs) => {
        clock.set(remoteMs);
        isTimeKnown = true;
      });
    let target = home;
    let progress = await read(home);
    if (home.index === 0 && progress.hasMoved) {
      throw new KafkaError(
        ErrorCode.LeaderNotAvailable,
        `A broker shows ${topic.leaders.length} partition(s) of the ${PARTITION_COUNT} or more that it has had, and not ` +
          "the one with this site's progress; wait for that broker to catch up, or raise the count again",
      );
    }
    if (home.index > 0 && !progress.hasMoved) {
      const shared = { topic: await open(() => [0]), index: 0 };
      progress = await read(shared);
      // Without transactions, a move that is cut off after the first mark is made again.
      const move = new Map([[shared, [progress.movedMark()]], [home, progress.recordsForMove()]]);
      if (this.site.mayMove()) await this.#commit(producer, move);
      else target = shared;
    }
    if (!isTimeKnown && producer.isTransactional) await this.#readTimeFromMarker(target, producer);
    this.progress = progress;
    return target;
  }

  /** Adds the topic's name to an error, since the remote's message may lack it. */
  withTopicName(error: KafkaError): KafkaError {
    return new KafkaError(error.code, `Cannot use ${this.name} at the remote: ${error.message}`);
  }

  /** Each batch goes only once the one before it is stored. Throws a `KafkaError`. */
  async write(producer: RemoteProducer, target: Target, records: readonly NewRecord[]): Promise<void> {
    for (let at = 0; at < records.length; at += RECORDS_PER_BATCH) {
      const batch = { ...target, records: records.slice(at, at + RECORDS_PER_BATCH) };
      const { bytes, refusals } = producer.send([batch]);
      this.site.throttle.count(bytes);
      const refusal = (await refusals).get(batch);
      if (refusal) throw refusal.error;
    }
  }

  #readerOf({ index }: Target): ProgressReader {
    const { siteId, senderId, onOtherSender } = this.site;
    // A sender that has yet to move shows in both partitions, and must count once.
    const onSeen = (id: string) => index === this.#homeIndex && onOtherSender(id);
    return this.#readers.getOrInsertComputed(index, () => new ProgressReader(siteId, senderId, onSeen));
  }

  async #checkCompacted(topic: RemoteTopic): Promise<void> {
    if (topic.id === this.#checkedTopicId) return;
    const policy = (await settingsOf(topic, ["cleanup.policy"]))?.["cleanup.policy"];
    // A user who may not see the configs has to trust whoever made the topic.
    if (policy && policy !== "compact") {
      throw new KafkaError(
        ErrorCode.InvalidConfig,
        `${this.name} would forget what has been forwarded; set its cleanup.policy to compact`,
      );
    }
    this.#checkedTopicId = topic.id;
  }

  async #commit(producer: RemoteProducer, writes: ReadonlyMap<Target, readonly NewRecord[]>): Promise<void> {
    const [refusal] = (await producer.begin([...writes.keys()])).values();
    if (refusal) throw refusal;
    for (const [target, records] of writes) await this.write(producer, target, records);
    await producer.commit();
  }

  /** For a topic that keeps its producers' timestamps. The broker stamps the marker of even an empty transaction. */
  async #readTimeFromMarker(target: Target, producer: RemoteProducer): Promise<void> {
    await this.#commit(producer, new Map([[target, []]]));
    const { clock } = this.site;
    for (const committedMs = clock.monotonicMs; clock.monotonicMs - committedMs < MARKER_TIMEOUT_MS;) {
      const headers = await this.#readerOf(target).read(target);
      const marker = headers.findLast((header) => header.control && producer.hasWritten(header));
      if (marker) return clock.set(marker.maxTimestamp, committedMs);
    }
    throw new KafkaError(ErrorCode.RequestTimedOut, "A transaction that was committed does not end");
  }
}

export function homeOf(siteId: string, partitionCount: number): number {
  return partitionCount < PARTITION_COUNT
    ? 0
    : 1 + partitionForKey(new TextEncoder().encode(siteId), PARTITION_COUNT - 1);
}
