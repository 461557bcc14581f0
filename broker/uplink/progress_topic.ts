/**
 * Reads the remote's progress topic, which sites can share. The topic also shows the remote's time, and whether a clone
 * of this site is forwarding.
 */
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import type { Client } from "../../protocol/client/client.ts";
import { offsetAfter, visibleRecords } from "../../protocol/client/fetched.ts";
import { EARLIEST } from "../../protocol/client/offsets.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { listOffsetsApi } from "../../protocol/messages/list_offsets.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { encodeBatch, type NewRecord, type StoredRecord } from "../../protocol/records.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { Progress } from "./progress.ts";
import type { RemoteClock } from "./remote_clock.ts";
import type { RemoteProducer } from "./remote_producer.ts";
import { openRemoteTopic, type RemoteTopic, settingsOf } from "./remote_topics.ts";
import { NO_TIMESTAMP } from "./timestamps.ts";

const TEMPLATE = {
  partitionCount: 1,
  configs: {
    "cleanup.policy": "compact",
    // Only closed segments are compacted, and a sender reads the whole topic when it starts.
    "segment.bytes": String(4 * 1024 * 1024),
    // The answer to a write then tells the remote's time.
    "message.timestamp.type": "LogAppendTime",
  },
};

/** The marker may lie behind another site's open transaction, and the longest of those times out after 8 minutes. */
const MARKER_TIMEOUT_MS = 600_000;
const READ_COMMITTED = 1;
const FETCH_BYTES = 256 * 1024;
/** The last versions that name a topic. */
const BY_NAME = { maxVersion: 12 };

const encoder = new TextEncoder();
const decoder = new TextDecoder();

interface Reader {
  readonly siteId: string;
  readonly senderId: string;
  readonly clock: RemoteClock;
  /** Another sender has connected under this site's id since this one first did. */
  onOtherSender(senderId: string): void;
}

export class ProgressTopic {
  /** Undefined until the first `catchUp`. */
  progress?: Progress;
  /** How far the topic has been read, so that a new session need not read it all again. */
  #cursor?: { readonly topicId: string; readonly progress: Progress; offset: number; hasSeenOwnProbe: boolean };

  constructor(readonly name: string, private readonly reader: Reader) {}

  /** Call only once `producer` has fenced the last sender. The topic's first partition holds the records. */
  async catchUp(client: Client, producer: RemoteProducer): Promise<RemoteTopic> {
    const topic = await openRemoteTopic(client, this.name, TEMPLATE);
    const [leader] = topic.leaders;
    const isNew = this.#cursor?.topicId !== topic.id;
    if (isNew) await this.#checkCompacted(topic);
    const { baseOffset: endOffset, logAppendTimeMs } = await this.#probe(leader);
    if (logAppendTimeMs >= 0) this.reader.clock.set(logAppendTimeMs);
    if (isNew || this.#cursor!.offset > endOffset) {
      const offset = await this.#startOffset(leader);
      this.#cursor = { topicId: topic.id, progress: new Progress(this.reader.siteId), offset, hasSeenOwnProbe: false };
    }
    const cursor = this.#cursor!;
    // Other sites' open transactions hold the read up until they end.
    while (cursor.offset < endOffset) await this.#read(leader);
    if (logAppendTimeMs < 0 && producer.isTransactional) await this.#readTimeFromMarker(topic, producer);
    // The session adds its own commits to the copy. The next one must not count on them, in case the remote loses them.
    this.progress = cursor.progress.copy();
    return topic;
  }

  /** Adds the topic's name to an error, since the remote's message may lack it. */
  withTopicName(error: KafkaError): KafkaError {
    return new KafkaError(error.code, `Cannot use ${this.name} at the remote: ${error.message}`);
  }

  async #checkCompacted(topic: RemoteTopic): Promise<void> {
    const policy = (await settingsOf(topic, ["cleanup.policy"]))?.["cleanup.policy"];
    // A user who may not see the configs has to trust whoever made the topic.
    if (!policy || policy === "compact") return;
    throw new KafkaError(
      ErrorCode.InvalidConfig,
      `${this.name} would forget what has been forwarded; set its cleanup.policy to compact`,
    );
  }

  /** Finds the end by writing there, since a leader that has been replaced would answer a question with less. */
  async #probe(leader: BrokerConnection): Promise<{ baseOffset: number; logAppendTimeMs: number }> {
    const { siteId, senderId } = this.reader;
    const headers = [{ key: encoder.encode("sender"), value: encoder.encode(senderId) }];
    const probe: NewRecord = { key: encoder.encode(siteId), value: null, headers, timestamp: NO_TIMESTAMP };
    const topicData = [{ name: this.name, partitionData: [{ index: 0, records: encodeBatch([probe]) }] }];
    const { responses } = await leader.call(produceApi, { acks: -1, timeoutMs: 30_000, topicData }, BY_NAME);
    return accepted(responses[0].partitionResponses[0]);
  }

  /** For a topic that keeps its producers' timestamps. The broker stamps the marker of even an empty transaction. */
  async #readTimeFromMarker(topic: RemoteTopic, producer: RemoteProducer): Promise<void> {
    const [refusal] = (await producer.begin([{ topic, index: 0 }])).values();
    if (refusal) throw refusal;
    await producer.commit();
    const { clock } = this.reader;
    for (const committedMs = clock.monotonicMs; clock.monotonicMs - committedMs < MARKER_TIMEOUT_MS;) {
      const marker = batchesIn(await this.#read(topic.leaders[0])).map((batch) => readBatchHeader(batch))
        .find((header) => header.control && producer.hasWritten(header));
      if (marker) return clock.set(marker.maxTimestamp, committedMs);
    }
    throw new KafkaError(ErrorCode.RequestTimedOut, "A transaction that was committed does not end");
  }

  async #startOffset(leader: BrokerConnection): Promise<number> {
    const topics = [{ name: this.name, partitions: [{ partitionIndex: 0, timestamp: EARLIEST }] }];
    return accepted((await leader.call(listOffsetsApi, { replicaId: -1, topics })).topics[0].partitions[0]).offset;
  }

  /** Applies the next batches, and returns them. */
  async #read(leader: BrokerConnection): Promise<Uint8Array> {
    const cursor = this.#cursor!;
    const topics = [{
      topic: this.name,
      partitions: [{ partition: 0, fetchOffset: cursor.offset, partitionMaxBytes: FETCH_BYTES }],
    }];
    const request = { maxWaitMs: 5000, minBytes: 1, isolationLevel: READ_COMMITTED, topics };
    const data = accepted(await leader.call(fetchApi, request, BY_NAME)).responses[0].partitions[0];
    if (data.errorCode === ErrorCode.OffsetOutOfRange) this.#cursor = undefined;
    const bytes = accepted(data).records ?? NO_BYTES;
    const from = { topic: this.name, partition: 0, offset: cursor.offset };
    for (const record of visibleRecords(bytes, from, data.abortedTransactions ?? [])) {
      cursor.progress.apply([record]);
      const senderId = this.#senderOfProbe(record);
      if (senderId === this.reader.senderId) cursor.hasSeenOwnProbe = true;
      else if (senderId !== undefined && cursor.hasSeenOwnProbe) this.reader.onOtherSender(senderId);
    }
    cursor.offset = offsetAfter(bytes, from);
    return bytes;
  }

  /** Undefined for any record but a probe of this site. Those of release 0.1.0 name no sender. */
  #senderOfProbe({ key, value, headers }: StoredRecord): string | undefined {
    if (value || decoder.decode(key ?? undefined) !== this.reader.siteId) return undefined;
    return decoder.decode(headers[0]?.value ?? undefined);
  }
}
