import assert from "node:assert/strict";
import type { BrokerProcess } from "../../scripts/harness/brokers.ts";
import { consume, produce } from "../java_clients.ts";
import { countStoredRecords, createTopic } from "../light_client.ts";
import { cpuSeconds, residentMegabytes } from "../process_stats.ts";
import type { Measurement, Scenario } from "./scenario.ts";

interface Workload {
  records: number;
  recordBytes: number;
  partitions: number;
  topicConfig?: Record<string, string>;
}

/** Kafka's producer perf test fills a topic as fast as it can, and then its consumer perf test reads it all. */
export function throughput(name: string, workload: Workload): Scenario {
  const { records, recordBytes, partitions, topicConfig = {} } = workload;
  return {
    name,
    about: [
      `${records.toLocaleString("en")} records of ${recordBytes} bytes`,
      `${partitions} partitions`,
      "acks=all",
      ...Object.entries(topicConfig).map(([key, value]) => `${key}=${value}`),
    ].join(", "),

    async measure(contender, { quick }) {
      const scaled = (share: number): Workload => ({ ...workload, records: records * share / (quick ? 100 : 1) });
      await using broker = await contender.start();
      await fillAndDrain(broker, "warm-up", scaled(0.5));
      return await fillAndDrain(broker, "measured", scaled(1));
    },
  };
}

async function fillAndDrain(broker: BrokerProcess, topic: string, workload: Workload): Promise<Measurement[]> {
  const { records, recordBytes, partitions, topicConfig } = workload;
  await createTopic(broker, topic, partitions, topicConfig);

  const cpuAtStart = cpuSeconds(broker.pid);
  const producedPerSecond = await produce(broker, topic, records, recordBytes);
  const cpuWhenFull = cpuSeconds(broker.pid);
  const consumedPerSecond = await consume(broker, topic, records);
  const cpuAtEnd = cpuSeconds(broker.pid);
  assert.equal(await countStoredRecords(broker, topic), records, "The broker holds more records than were sent");

  const gigabytes = records * recordBytes / 1e9;
  return [
    { label: "Produce, records/s", value: producedPerSecond, better: "higher" },
    { label: "Consume, records/s", value: consumedPerSecond, better: "higher" },
    { label: "Broker CPU to produce, s/GB", value: (cpuWhenFull - cpuAtStart) / gigabytes, better: "lower" },
    { label: "Broker CPU to consume, s/GB", value: (cpuAtEnd - cpuWhenFull) / gigabytes, better: "lower" },
    { label: "Peak resident memory, MB", value: residentMegabytes(broker.pid).peak, better: "lower" },
  ];
}
