/** Topics with the configs that deployments bring along, and what they hold, on a broker of one node. */
import assert from "node:assert/strict";
import { denoHost } from "../../../host/deno/mod.ts";
import { batchesIn, readBatchHeader } from "../../../protocol/batch.ts";
import { Client } from "../../../protocol/client/client.ts";
import { offsetAfter, visibleRecords } from "../../../protocol/client/fetched.ts";
import { Isolation } from "../../../protocol/client/offsets.ts";
import { parseServers } from "../../../protocol/client/options.ts";
import { accepted } from "../../../protocol/client/refusals.ts";
import { describeConfigsApi, ResourceType } from "../../../protocol/messages/describe_configs.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { silentLogger } from "../../support/real.ts";
import { textOf } from "../../support/records.ts";
import { CODECS } from "../broker.ts";

const SET_ON_TOPIC = 1;

export const TOPICS = {
  ledger: {
    partitions: 1,
    configs: {
      "cleanup.policy": "compact",
      "retention.ms": "-1",
      "compression.type": "lz4",
      "compression.lz4.level": "12",
    },
  },
  events: {
    partitions: 10,
    configs: {
      "compression.type": "zstd",
      "compression.zstd.level": "6",
      "message.timestamp.before.max.ms": "86400000",
      "message.timestamp.after.max.ms": "600000",
      "segment.index.bytes": "1048576",
      "segment.jitter.ms": "1000",
      "index.interval.bytes": "8192",
      "file.delete.delay.ms": "1000",
      "preallocate": "false",
    },
  },
  // Kafka's own defaults, as a tool writes them that spells out every config.
  explicit: {
    partitions: 2,
    configs: {
      "compression.type": "producer",
      "compression.gzip.level": "-1",
      "compression.lz4.level": "9",
      "compression.zstd.level": "3",
      "flush.ms": "9223372036854775807",
      "local.retention.ms": "-2",
      "max.decompressed.message.bytes": "2147483639",
      "message.timestamp.after.max.ms": "3600000",
      "remote.copy.lag.bytes": "-1",
      "remote.storage.enable": "false",
      "segment.bytes": "1073741824",
      "segment.index.bytes": "10485760",
    },
  },
};

export function clientOf({ bootstrapServers }) {
  return new Client(denoHost(silentLogger), {
    bootstrap: parseServers(bootstrapServers),
    clientId: "test",
    settingNames: {},
  });
}

/** Every config of the topic, with its value and source. */
export async function describeConfigs(client, topic) {
  const resources = [{ resourceType: ResourceType.Topic, resourceName: topic, configurationKeys: null }];
  return accepted((await (await client.any()).call(describeConfigsApi, { resources })).results[0]).configs;
}

export const valuesOf = (configs) => Object.fromEntries(configs.map(({ name, value }) => [name, value]));

/** In the form of an entry of `TOPICS`. */
export async function describeTopic(client, topic) {
  const configs = (await describeConfigs(client, topic)).filter(({ configSource }) => configSource === SET_ON_TOPIC);
  return { partitions: (await client.topic(topic)).partitions.length, configs: valuesOf(configs) };
}

/** For each partition, its records as text, and the codecs of the batches that hold them. */
export async function readTopic(client, topic, isolation = Isolation.Committed) {
  const { partitions } = await client.topic(topic);
  return Promise.all(partitions.map(({ partitionIndex }) => readPartition(client, topic, partitionIndex, isolation)));
}

async function readPartition(client, topic, partition, isolationLevel) {
  const [records, codecs] = [[], new Set()];
  for (const from = { topic, partition, offset: 0 };;) {
    const topics = [{ topic, partitions: [{ partition, fetchOffset: from.offset, partitionMaxBytes: 1 << 20 }] }];
    const request = { maxWaitMs: 0, minBytes: 0, isolationLevel, topics };
    const { responses } = await (await client.any()).call(fetchApi, request, { maxVersion: 12 });
    const { records: bytes, abortedTransactions } = accepted(responses[0].partitions[0]);
    if (!bytes?.length) return { records, codecs };
    for (const record of visibleRecords(bytes, from, abortedTransactions ?? [])) records.push(asText(record));
    for (const batch of batchesIn(bytes)) {
      const { control, codec } = readBatchHeader(batch);
      if (!control) codecs.add(CODECS[codec]);
    }
    from.offset = offsetAfter(bytes, from);
  }
}

function asText({ offset, timestamp, key, value, headers }) {
  const headerTexts = headers.map((header) => [textOf(header.key), textOf(header.value)]);
  return { offset, timestamp, key: textOf(key), value: textOf(value), headers: headerTexts };
}

/** The workers send their batches uncompressed, so any codec is the broker's work. */
export async function assertStoredInCodec(client, topic, { "compression.type": type }) {
  const stored = new Set((await readTopic(client, topic)).flatMap(({ codecs }) => [...codecs]));
  assert.deepEqual([...stored], [type === "producer" ? "none" : type], topic);
}
