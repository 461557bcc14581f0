/** Small jobs go through kafkajs in this process, where no JVM's start-up gets into the figures. */
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";
import type { Cluster } from "../scripts/harness/clusters.ts";
import type { Target } from "./contenders.ts";
import { sum } from "./statistics.ts";

const WATCH_INTERVAL_MS = 100;
const WATCH_TIMEOUT_MS = 600_000;

// kafkajs sets a timer with a negative delay, and the warning would land in the report.
process.removeAllListeners("warning");

export async function createTopic(
  target: Target,
  topic: string,
  numPartitions: number,
  config: Record<string, string> = {},
  replicationFactor = -1,
): Promise<void> {
  const configEntries = entriesOf(config);
  // kafkajs would wait for the leaders in steps of 50 ms and more. A producer's retries do that better.
  const request = { topics: [{ topic, numPartitions, replicationFactor, configEntries }], waitForLeaders: false };
  await connected(client(target).admin(), (admin) => admin.createTopics(request));
}

/** Creates a topic of which every node leads one partition and follows the others. */
export async function createTopicLedByAll(cluster: Cluster, topic: string): Promise<void> {
  const ids = cluster.nodes.map(({ nodeId }) => nodeId);
  const replicaAssignment = ids.map((_, partition) => ({
    partition,
    replicas: [...ids.slice(partition), ...ids.slice(0, partition)],
  }));
  const request = { topics: [{ topic, replicaAssignment }], waitForLeaders: false };
  await connected(client(cluster).admin(), (admin) => admin.createTopics(request));
}

/** Replaces all of the topic's overrides. */
export async function configureTopic(target: Target, name: string, config: Record<string, string>): Promise<void> {
  const resources = [{ type: kafkajs.ConfigResourceTypes.TOPIC, name, configEntries: entriesOf(config) }];
  await connected(client(target).admin(), (admin) => admin.alterConfigs({ validateOnly: false, resources }));
}

/** Of partition 0. */
export async function assignReplicas(target: Target, topic: string, replicas: number[]): Promise<void> {
  const topics = [{ topic, partitionAssignment: [{ partition: 0, replicas }] }];
  await connected(client(target).admin(), (admin) => admin.alterPartitionReassignments({ topics }));
}

export async function deleteTopic(target: Target, topic: string): Promise<void> {
  await connected(client(target).admin(), (admin) => admin.deleteTopics({ topics: [topic], timeout: 60_000 }));
}

export async function commitOffset(target: Target, groupId: string, topic: string, offset: number): Promise<void> {
  const partitions = [{ partition: 0, offset: `${offset}` }];
  await connected(client(target).admin(), (admin) => admin.setOffsets({ groupId, topic, partitions }));
}

export async function sendOneRecord(target: Target, topic: string): Promise<void> {
  const producer = client(target).producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await connected(producer, () => producer.send({ topic, acks: -1, messages: [{ value: "first" }] }));
}

/** Counts offsets, and so the records that retention has deleted, and markers too. */
export function countWrittenRecords(target: Target, topic: string): Promise<number> {
  return watchWrittenRecords(target, topic, () => true);
}

export function watchWrittenRecords(
  target: Target,
  topic: string,
  isEnough: (count: number) => boolean,
): Promise<number> {
  return connected(client(target).admin(), async (admin) => {
    for (
      const deadlineMs = performance.now() + WATCH_TIMEOUT_MS;
      performance.now() < deadlineMs;
      await sleep(WATCH_INTERVAL_MS)
    ) {
      const offsets = await admin.fetchTopicOffsets(topic).catch((error) => {
        // A topic that is being made may not be known or led yet.
        if (!(error instanceof kafkajs.KafkaJSProtocolError && error.retriable)) throw error;
      });
      if (!offsets) continue;
      const count = sum(offsets.map(({ high }) => Number(high)));
      if (isEnough(count)) return count;
    }
    throw new Error(`Waited in vain for the records of ${topic}`);
  });
}

function entriesOf(config: Record<string, string>): { name: string; value: string }[] {
  return Object.entries(config).map(([name, value]) => ({ name, value }));
}

function client({ bootstrapServers }: Target): kafkajs.Kafka {
  // Even, short pauses between retries: a growing back-off would be counted as the broker's start time.
  const retry = { retries: 1000, initialRetryTime: 5, maxRetryTime: 5 };
  return new kafkajs.Kafka({ brokers: bootstrapServers.split(","), retry, logLevel: kafkajs.logLevel.NOTHING });
}

async function connected<Client extends kafkajs.Admin | kafkajs.Producer, Result>(
  client: Client,
  work: (client: Client) => Promise<Result>,
): Promise<Result> {
  await client.connect();
  try {
    return await work(client);
  } finally {
    await client.disconnect();
  }
}
