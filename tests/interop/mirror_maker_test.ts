import assert from "node:assert/strict";
import { commitPositions, committedPositions } from "../../protocol/client/offsets.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ResourceType } from "../../protocol/messages/describe_configs.ts";
import { incrementalAlterConfigsApi } from "../../protocol/messages/incremental_alter_configs.ts";
import { encodeBatch } from "../../protocol/records.ts";
import { startKafka } from "../../scripts/harness/processes.ts";
import { utf8 } from "../support/records.ts";
import { AGAINST_KAFKA, eventually, sharedBroker } from "./broker.ts";
import {
  assertStoredInCodec,
  clientOf,
  describeConfigs,
  describeTopic,
  readTopic,
  TOPICS,
  valuesOf,
} from "./connect/topics.ts";
import { prefixed, startWorker, untilDone, WORKER_PROPERTIES } from "./connect/worker.ts";
import { connect, succeed } from "./raw_requests.ts";
import { toolTest } from "./tools.ts";

const RECORDS_PER_WAVE = 20;
const [SET, DELETE] = [0, 1];

/** Those that MirrorMaker leaves to the target by default, and Rivulet's own, for which Kafka would refuse the topic. */
const LOCAL_CONFIGS = [
  "follower.replication.throttled.replicas",
  "leader.replication.throttled.replicas",
  "message.timestamp.type",
  "min.insync.replicas",
  "unclean.leader.election.enable",
  "write.caching",
];

const broker = sharedBroker();

function mirrorProperties(sides) {
  const properties = {
    "plugin.discovery": WORKER_PROPERTIES["plugin.discovery"],
    "clusters": sides.map(({ alias }) => alias).join(),
    "topics": Object.keys(TOPICS).join(),
    "groups": "readers-.*",
    "replication.factor": -1,
    "checkpoints.topic.replication.factor": -1,
    "heartbeats.topic.replication.factor": -1,
    "offset-syncs.topic.replication.factor": -1,
    "config.properties.exclude": LOCAL_CONFIGS.join(),
    "sync.group.offsets.enabled": true,
    // It translates offsets exactly only where it has noted a record's place in both clusters.
    "offset.lag.max": 0,
    "sync.group.offsets.interval.seconds": 1,
    "emit.checkpoints.interval.seconds": 1,
    "sync.topic.configs.interval.seconds": 2,
    // Their topic appears after the start, and every task would be restarted for it.
    "emit.heartbeats.enabled": false,
  };
  for (const [index, { alias, bootstrapServers }] of sides.entries()) {
    // It ignores most settings of a worker unless they name a cluster.
    Object.assign(properties, prefixed(`${alias}.`, { ...WORKER_PROPERTIES, "bootstrap.servers": bootstrapServers }));
    properties[`${alias}->${sides[1 - index].alias}.enabled`] = true;
  }
  return properties;
}

/** One cluster, as the source of its own topics and of a group that reads them. */
class Side {
  #written = 0;

  static async open(cleanup, alias, broker) {
    const { bootstrapServers } = broker;
    const [client, raw] = [cleanup.use(clientOf(broker)), cleanup.use(await connect(broker))];
    return Object.assign(new Side(), { alias, bootstrapServers, client, raw, group: `readers-${alias}` });
  }

  async createTopics(topics) {
    this.topics = structuredClone(topics);
    for (const [name, topic] of Object.entries(topics)) await this.raw.createTopic(name, topic);
  }

  /** Returns where each partition then ends. */
  async writeWave() {
    const ends = [];
    for (const [topic, { partitions }] of Object.entries(this.topics)) {
      for (let partition = 0; partition < partitions; partition++) {
        const batch = encodeBatch(Array.from({ length: RECORDS_PER_WAVE }, () => this.#nextRecord()));
        const { baseOffset } = await succeed(() => this.raw.produce(topic, batch, { partition }));
        ends.push({ topic, partition, offset: baseOffset + RECORDS_PER_WAVE });
      }
    }
    return ends;
  }

  /** A null value deletes the config. */
  async alter(topic, changes) {
    const configs = Object.entries(changes)
      .map(([name, value]) => ({ name, value, configOperation: value === null ? DELETE : SET }));
    const resources = [{ resourceType: ResourceType.Topic, resourceName: topic, configs }];
    accepted((await this.raw.call(incrementalAlterConfigsApi, { resources })).responses[0]);
    const entries = Object.entries({ ...this.topics[topic].configs, ...changes });
    this.topics[topic].configs = Object.fromEntries(entries.filter(([, value]) => value !== null));
  }

  #nextRecord() {
    const number = this.#written++;
    return {
      key: utf8(`key ${number}`),
      value: number % 7 === 0 ? null : utf8(`${this.alias} ${number} `.repeat(10)),
      headers: [{ key: utf8("origin"), value: utf8(this.alias) }],
      timestamp: Date.now() - 1000 * number,
    };
  }
}

/** The records of each partition, from its position on if one is given. Markers give a copy other offsets. */
async function contents(client, topic, positions?) {
  return (await readTopic(client, topic)).map(({ records }, partition) => {
    const start = positions ? positions.find((at) => at.topic === topic && at.partition === partition).offset : 0;
    return records.filter(({ offset }) => offset >= start).map(({ offset: _, ...record }) => record);
  });
}

async function checkFlow(worker, source, target) {
  const copyOf = (topic) => `${source.alias}.${topic}`;
  const untilEach = async (check) => {
    for (const topic of Object.keys(source.topics)) await untilDone(worker, () => check(topic, copyOf(topic)));
  };
  const sameRecords = async (topic, copy) =>
    assert.deepEqual(await contents(target.client, copy), await contents(source.client, topic));
  const sameConfigs = async (topic, copy) => {
    const { partitions, configs } = source.topics[topic];
    const copied = Object.entries(configs).filter(([name]) => !LOCAL_CONFIGS.includes(name));
    assert.deepEqual(await describeTopic(target.client, copy), { partitions, configs: Object.fromEntries(copied) });
  };
  const samePlace = async (topic, copy) => {
    const [here, there] = await Promise.all([source, target].map((at) => committedPositions(at.client, source.group)));
    assert.deepEqual(await contents(target.client, copy, there), await contents(source.client, topic, here));
  };

  await untilEach(sameRecords);
  await untilEach(sameConfigs);
  await untilEach(samePlace);

  // The group stays behind, so the copy of its offsets must point at the first record of this wave.
  const ends = await source.writeWave();
  await source.alter("ledger", { "compression.lz4.level": "1", "min.compaction.lag.ms": "60000" });
  await source.alter("events", { "segment.jitter.ms": null });
  await untilEach(sameRecords);
  await untilEach(samePlace);
  await commitPositions(source.client, source.group, ends);
  await untilEach(samePlace);
  await untilEach(sameConfigs);
  for (const [topic, { configs }] of Object.entries(source.topics)) {
    await assertStoredInCodec(target.client, copyOf(topic), configs);
  }
}

toolTest("MirrorMaker copies records, configs and group offsets from Apache Kafka, and to it", async () => {
  await using cleanup = new AsyncDisposableStack();
  const apache = cleanup.use(
    await startKafka({
      isShortRun: true,
      heap: "256m",
      properties: { "transaction.state.log.num.partitions": 1, "log.cleaner.dedupe.buffer.size": 2 ** 21 },
    }),
  );
  const sides = [await Side.open(cleanup, "kafka", apache), await Side.open(cleanup, "rivulet", broker)];
  const [kafka, rivulet] = sides;

  await kafka.raw.createTopic("plain");
  const defaults = valuesOf(await eventually(() => describeConfigs(kafka.client, "plain")));
  assert.partialDeepStrictEqual(defaults, TOPICS.explicit.configs);
  for (const side of sides) {
    await side.createTopics({ ...TOPICS, explicit: { ...TOPICS.explicit, configs: defaults } });
    await commitPositions(side.client, side.group, await side.writeWave());
  }
  if (!AGAINST_KAFKA) await rivulet.alter("events", { "write.caching": "true" });

  const worker = await startWorker(cleanup, "mirror.MirrorMaker", mirrorProperties(sides));
  const flows = [checkFlow(worker, kafka, rivulet), checkFlow(worker, rivulet, kafka)];
  await Promise.all(flows).finally(() => Promise.allSettled(flows));
  // It logs a refusal and carries on.
  assert.doesNotMatch(worker.stderr, /Could not (create|alter|sync)|Invalid\w+Exception|UnsupportedVersionException/);
});
