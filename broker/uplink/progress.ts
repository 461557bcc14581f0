/** How far each partition has been forwarded. The truth is at the remote, in a compacted topic that sites can share. */
import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import type { Client } from "../../protocol/client/client.ts";
import { offsetAfter, visibleRecords } from "../../protocol/client/fetched.ts";
import { EARLIEST } from "../../protocol/client/offsets.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { listOffsetsApi } from "../../protocol/messages/list_offsets.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { encodeBatch, type NewRecord } from "../../protocol/records.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import type { PartitionRef } from "../metadata/commands.ts";
import { openRemoteTopic, type RemoteTopic, settingOf } from "./remote_topics.ts";

/** Small segments, since only closed ones are compacted and a sender reads the whole topic when it starts. */
const TEMPLATE = {
  partitionCount: 1,
  configs: { "cleanup.policy": "compact", "segment.bytes": String(4 * 1024 * 1024) },
};
/** Kafka refuses a time that is far ahead of its own, and a site's clock may be. */
const NO_TIMESTAMP = -1;

const READ_COMMITTED = 1;
const FETCH_BYTES = 256 * 1024;
/** The last versions that name a topic. */
const BY_NAME = { maxVersion: 12 };

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export interface Position extends PartitionRef {
  /** The next to forward. */
  readonly offset: number;
  /** Of the record before it, by which a log that has lost its end is told from one that has not. */
  readonly leaderEpoch?: number;
}

export class Progress {
  /** By `topicId/partition`. Empty until the first `catchUp`. */
  readonly #positions = new Map<string, Position>();
  /** How far the remote topic has been read, so that a new session need not read it all again. */
  #bookmark?: { readonly topicId: string; readonly offset: number };
  isKnown = false;

  constructor(private readonly siteId: string, private readonly topicName: string) {}

  of({ topicId, index }: PartitionRef): Position {
    return this.#positions.get(`${topicId}/${index}`) ?? { topicId, index, offset: 0 };
  }

  all(): Position[] {
    return [...this.#positions.values()];
  }

  /** Call only once the last sender is fenced. Returns the topic, whose first partition holds the records. */
  async catchUp(client: Client): Promise<RemoteTopic> {
    const topic = await openRemoteTopic(client, this.topicName, TEMPLATE);
    const [leader] = topic.leaders;
    const bookmark = this.#bookmark?.topicId === topic.id ? this.#bookmark : undefined;
    if (!bookmark) await this.#checkCompacted(topic);
    const endOffset = await this.#probe(leader);
    let offset = bookmark && bookmark.offset <= endOffset ? bookmark.offset : undefined;
    const positions = new Map(offset === undefined ? [] : this.#positions);
    // Other sites' open transactions hold the read up until they end.
    for (offset ??= await this.#startOffset(leader); offset < endOffset;) {
      offset = await this.#read(leader, offset, positions);
    }

    this.#positions.clear();
    positions.forEach((position, key) => this.#positions.set(key, position));
    this.#bookmark = { topicId: topic.id, offset };
    this.isKnown = true;
    return topic;
  }

  /** Says where an error came from, since a code put into words names no topic. */
  blame(error: KafkaError): KafkaError {
    return new KafkaError(error.code, `Cannot use ${this.topicName} at the remote: ${error.message}`);
  }

  recordOf(position: Position): NewRecord {
    const { offset, leaderEpoch } = position;
    return { ...this.tombstoneOf(position), value: encoder.encode(JSON.stringify({ offset, leaderEpoch })) };
  }

  tombstoneOf({ topicId, index }: PartitionRef): NewRecord {
    return { key: encoder.encode(`${this.siteId}/${topicId}/${index}`), value: null, timestamp: NO_TIMESTAMP };
  }

  /** Call once the records are committed. */
  apply(records: Iterable<NewRecord>, positions = this.#positions): void {
    for (const { key, value } of records) {
      const [siteId, topicId, index] = decoder.decode(key ?? undefined).split("/");
      if (siteId !== this.siteId || index === undefined) continue;
      if (value) {
        positions.set(`${topicId}/${index}`, { ...JSON.parse(decoder.decode(value)), topicId, index: Number(index) });
      } else positions.delete(`${topicId}/${index}`);
    }
  }

  async #checkCompacted(topic: RemoteTopic): Promise<void> {
    const policy = await settingOf(topic, "cleanup.policy");
    // A user who may not see the configs has to trust whoever made the topic.
    if (!policy || policy === "compact") return;
    throw new KafkaError(
      ErrorCode.InvalidConfig,
      `${this.topicName} would forget what has been forwarded; set its cleanup.policy to compact`,
    );
  }

  /** Finds the end by writing there, since a leader that has been replaced would answer a question with less. */
  async #probe(leader: BrokerConnection): Promise<number> {
    const records = encodeBatch([{ key: encoder.encode(this.siteId), value: null, timestamp: NO_TIMESTAMP }]);
    const topicData = [{ name: this.topicName, partitionData: [{ index: 0, records }] }];
    const { responses } = await leader.call(produceApi, { acks: -1, timeoutMs: 30_000, topicData }, BY_NAME);
    return accepted(responses[0].partitionResponses[0]).baseOffset;
  }

  async #startOffset(leader: BrokerConnection): Promise<number> {
    const topics = [{ name: this.topicName, partitions: [{ partitionIndex: 0, timestamp: EARLIEST }] }];
    return accepted((await leader.call(listOffsetsApi, { replicaId: -1, topics })).topics[0].partitions[0]).offset;
  }

  /** Returns the next offset. */
  async #read(leader: BrokerConnection, offset: number, positions: Map<string, Position>): Promise<number> {
    const topics = [{
      topic: this.topicName,
      partitions: [{ partition: 0, fetchOffset: offset, partitionMaxBytes: FETCH_BYTES }],
    }];
    const response = await leader.call(fetchApi, {
      maxWaitMs: 5000,
      minBytes: 1,
      isolationLevel: READ_COMMITTED,
      topics,
    }, BY_NAME);
    const data = accepted(response).responses[0].partitions[0];
    if (data.errorCode === ErrorCode.OffsetOutOfRange) this.#bookmark = undefined;
    const { records, abortedTransactions } = accepted(data);
    const from = { topic: this.topicName, partition: 0, offset };
    this.apply(visibleRecords(records ?? NO_BYTES, from, abortedTransactions ?? []), positions);
    return offsetAfter(records ?? NO_BYTES, from);
  }
}
