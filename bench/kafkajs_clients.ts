/** Connected kafkajs clients, for scenarios that keep them for a while. */
import kafkajs from "kafkajs";
import type { Target } from "./contenders.ts";

export async function connectProducer(target: Target, idempotent = false): Promise<kafkajs.Producer & AsyncDisposable> {
  const producer = client(target).producer({ idempotent, createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  return Object.assign(producer, { [Symbol.asyncDispose]: () => producer.disconnect() });
}

/** A member of a group, which reads from the group's offsets or else from the start, until it is disposed. */
export async function startConsumer(
  target: Target,
  groupId: string,
  topics: string[],
  onBatch: (batch: kafkajs.Batch) => void,
): Promise<AsyncDisposable> {
  const consumer = client(target).consumer({ groupId, maxWaitTimeInMs: 500, minBytes: 65_536, heartbeatInterval: 500 });
  await consumer.subscribe({ topics, fromBeginning: true });
  await consumer.run({ eachBatch: ({ batch }) => Promise.resolve(onBatch(batch)) });
  return { [Symbol.asyncDispose]: () => consumer.disconnect() };
}

function client({ bootstrapServers }: Target): kafkajs.Kafka {
  return new kafkajs.Kafka({ brokers: bootstrapServers.split(","), logLevel: kafkajs.logLevel.NOTHING });
}
