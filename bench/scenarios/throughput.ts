import assert from "node:assert/strict";
import type { Target } from "../contenders.ts";
import { consume, produce } from "../java_clients.ts";
import { countWrittenRecords, createTopic } from "../light_client.ts";
import { cpuSeconds, residentMegabytes } from "../process_stats.ts";
import { sum } from "../statistics.ts";
import type { Measurement, Scenario } from "./scenario.ts";

interface Workload {
  records: number;
  recordBytes: number;
  partitions: number;
  topicConfig?: Record<string, string>;
  /** On three nodes, each with a replica of every partition. */
  isReplicated?: boolean;
}

/** Kafka's producer perf test fills a topic as fast as it can, and then its consumer perf test reads it all. */
export function throughput(name: string, workload: Workload): Scenario {
  const { records, recordBytes, partitions, topicConfig = {}, isReplicated } = workload;
  return {
    name,
    about: [
      `${records.toLocaleString("en")} records of ${recordBytes} bytes`,
      `${partitions} partitions`,
      ...isReplicated ? ["3 replicas on 3 nodes, whose CPU and memory are added up"] : [],
      "acks=all",
      ...Object.entries(topicConfig).map(([key, value]) => `${key}=${value}`),
    ].join(", "),

    async measure(contender, { quick }) {
      const scaled = (share: number): Workload => ({ ...workload, records: records * share / (quick ? 100 : 1) });
      await using target = await (isReplicated ? contender.startCluster() : contender.start());
      const pids = "nodes" in target ? target.nodes.map(({ pid }) => pid) : [target.pid];
      await fillAndDrain(target, pids, "warm-up", scaled(0.5));
      return await fillAndDrain(target, pids, "measured", scaled(1));
    },
  };
}

async function fillAndDrain(target: Target, pids: number[], topic: string, workload: Workload): Promise<Measurement[]> {
  const { records, recordBytes, partitions, topicConfig } = workload;
  await createTopic(target, topic, partitions, topicConfig);

  const cpuAtStart = sum(pids.map(cpuSeconds));
  const producedPerSecond = await produce(target, topic, records, recordBytes);
  const cpuWhenFull = sum(pids.map(cpuSeconds));
  const consumedPerSecond = await consume(target, topic, records);
  const cpuAtEnd = sum(pids.map(cpuSeconds));
  assert.equal(await countWrittenRecords(target, topic), records, "The broker holds more records than were sent");

  const gigabytes = records * recordBytes / 1e9;
  return [
    { label: "Produce, records/s", value: producedPerSecond, better: "higher" },
    { label: "Consume, records/s", value: consumedPerSecond, better: "higher" },
    { label: "Broker CPU to produce, s/GB", value: (cpuWhenFull - cpuAtStart) / gigabytes, better: "lower" },
    { label: "Broker CPU to consume, s/GB", value: (cpuAtEnd - cpuWhenFull) / gigabytes, better: "lower" },
    { label: "Peak resident memory, MB", value: sum(pids.map((pid) => residentMegabytes(pid).peak)), better: "lower" },
  ];
}
