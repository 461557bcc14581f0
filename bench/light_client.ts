/** Small jobs go through kafkajs in this process, where no JVM's start-up gets into the figures. */
import process from "node:process";
import kafkajs from "kafkajs";
import type { BrokerProcess } from "../scripts/harness/brokers.ts";

// kafkajs sets a timer with a negative delay, and the warning would land in the report.
process.removeAllListeners("warning");

export async function createTopic(
  broker: BrokerProcess,
  topic: string,
  numPartitions: number,
  config: Record<string, string> = {},
): Promise<void> {
  const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
  // kafkajs would wait for the leaders in steps of 50 ms and more. A producer's retries do that better.
  const request = { topics: [{ topic, numPartitions, configEntries }], waitForLeaders: false };
  await connected(client(broker).admin(), (admin) => admin.createTopics(request));
}

export async function sendOneRecord(broker: BrokerProcess, topic: string): Promise<void> {
  const producer = client(broker).producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await connected(producer, () => producer.send({ topic, acks: -1, messages: [{ value: "first" }] }));
}

export async function countStoredRecords(broker: BrokerProcess, topic: string): Promise<number> {
  const partitions = await connected(client(broker).admin(), (admin) => admin.fetchTopicOffsets(topic));
  return partitions.reduce((sum, { low, high }) => sum + Number(high) - Number(low), 0);
}

function client({ bootstrapServers }: BrokerProcess): kafkajs.Kafka {
  // Even, short pauses between retries: a growing back-off would be counted as the broker's start time.
  const retry = { retries: 1000, initialRetryTime: 5, maxRetryTime: 5 };
  return new kafkajs.Kafka({ brokers: [bootstrapServers], retry, logLevel: kafkajs.logLevel.NOTHING });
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
