import assert from "node:assert/strict";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { createTopicsApi } from "../../protocol/messages/create_topics.ts";
import { deleteTopicsApi } from "../../protocol/messages/delete_topics.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { listOffsetsApi } from "../../protocol/messages/list_offsets.ts";
import { metadataApi } from "../../protocol/messages/metadata.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { RawClient } from "./raw_client.ts";
import { batchOf, recordsOf } from "./records.ts";

/** A raw client with the common calls, each about one partition and returning that partition's part of the response. */
export class Client extends RawClient {
  static async connect(host, address, clientId?) {
    return new Client(await host.network.connect(address, 1000), clientId);
  }

  async tryCreateTopic(name, { partitions = 1, replicationFactor = -1, configs = {} } = {}) {
    const topic = {
      name,
      numPartitions: partitions,
      replicationFactor,
      configs: Object.entries(configs).map(([name, value]) => ({ name, value: String(value) })),
    };
    return (await this.call(createTopicsApi, { topics: [topic] })).topics[0];
  }

  async createTopic(name, options?) {
    const result = await this.tryCreateTopic(name, options);
    assert.equal(result.errorCode, ErrorCode.None, result.errorMessage ?? "");
    return result;
  }

  async deleteTopic(name) {
    return (await this.call(deleteTopicsApi, { topics: [{ name }] })).responses[0];
  }

  async describeTopic(name) {
    return (await this.call(metadataApi, { topics: [{ name }], allowAutoTopicCreation: false })).topics[0];
  }

  /** `records` is a batch, or the values to make one of. */
  async produce(name, records, { partition = 0, acks = -1, timeoutMs = 30_000, version = 12, topicId } = {}) {
    const partitionData = [{ index: partition, records: Array.isArray(records) ? batchOf(records) : records }];
    const response = await this.call(
      produceApi,
      { acks, timeoutMs, topicData: [{ name, topicId, partitionData }] },
      version,
    );
    return response.responses[0].partitionResponses[0];
  }

  async fetch(topic, fetchOffset, options = {}) {
    const { partition = 0, partitionMaxBytes = 1 << 20, version = 12, topicId, ...others } = options;
    const { currentLeaderEpoch, lastFetchedEpoch, ...rest } = others;
    const partitions = [{ partition, fetchOffset, partitionMaxBytes, currentLeaderEpoch, lastFetchedEpoch }];
    const response = await this.call(
      fetchApi,
      { minBytes: 1, ...rest, topics: [{ topic, topicId, partitions }] },
      version,
    );
    const data = response.responses[0].partitions[0];
    const records = recordsOf(data.records);
    const last = [...batchesIn(data.records)].at(-1);
    return {
      ...data,
      nextOffset: last && readBatchHeader(last).nextOffset,
      records,
      values: records.map(({ value }) => value),
    };
  }

  async listOffset(name, timestamp, { partition = 0, version, currentLeaderEpoch } = {}) {
    const topics = [{ name, partitions: [{ partitionIndex: partition, timestamp, currentLeaderEpoch }] }];
    return (await this.call(listOffsetsApi, { replicaId: -1, topics }, version)).topics[0].partitions[0];
  }

  /** Every value that the partition holds. */
  async readAll(topic, partition = 0) {
    return (await this.readRecords(topic, partition)).map(({ value }) => value);
  }

  async readRecords(topic, partition = 0) {
    const records = [];
    for (let { offset } = await this.listOffset(topic, -2, { partition });;) {
      const fetched = await this.fetch(topic, offset, { partition });
      assert.equal(fetched.errorCode, ErrorCode.None);
      if (fetched.nextOffset === undefined) return records;
      for (const record of fetched.records) if (record.offset >= offset) records.push(record);
      offset = fetched.nextOffset;
    }
  }
}
