import assert from "node:assert/strict";
import type { BrokerProcess, Cluster } from "../../scripts/harness/processes.ts";
import type { Target } from "../contenders.ts";
import { preparePageCache } from "../data_files.ts";
import * as franz from "../franz_client.ts";
import * as java from "../java_clients.ts";
import { countWrittenRecords, createTopic } from "../light_client.ts";
import { cpuSeconds, residentMegabytes } from "../process_stats.ts";
import { inRounds, ROUNDS } from "../rounds.ts";
import { slowSyncEnvironment } from "../slow_sync.ts";
import { sum } from "../statistics.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const FRANZ_SECONDS = 2;
const FRANZ_ROUNDS = 5;

export interface Workload {
  /** For Kafka's perf tools. Without it, franz-go produces for a fixed time. */
  javaRecords?: number;
  recordBytes: number;
  partitions: number;
  codec: "none" | "lz4";
  /** The broker's `compression.type`. */
  storedAs?: "uncompressed" | "gzip" | "snappy" | "lz4" | "zstd";
  /** Each with a replica of every partition. */
  nodes: 1 | 3;
  /** On their defaults, Rivulet syncs before it acknowledges and Kafka does not. */
  syncing: "defaults" | "neither" | "both";
  syncDelayMs?: number;
  kafkaHeap?: string;
}

const BASE: Workload = { recordBytes: 100, partitions: 6, codec: "none", nodes: 1, syncing: "defaults" };
const SYNCING = { defaults: {}, neither: { "write.caching": true }, both: { "log.flush.interval.messages": 1 } };

/** A producer fills a topic as fast as it can, and then a consumer reads it all. */
export function throughput(name: string, changes: Partial<Workload> = {}): Scenario {
  const workload = { ...BASE, ...changes };
  const { javaRecords, recordBytes, partitions, codec, storedAs, nodes, syncing, syncDelayMs, kafkaHeap } = workload;
  return {
    name,
    about: [
      javaRecords
        ? `Kafka's perf tools, ${javaRecords.toLocaleString("en")} records`
        : `franz-go for ${FRANZ_SECONDS} s, records`,
      ` of ${recordBytes} bytes, ${partitions} partition(s)`,
      codec !== "none" && `, ${codec}`,
      storedAs && `, which the broker stores ${storedAs === "uncompressed" ? storedAs : `as ${storedAs}`}`,
      nodes > 1 && `, ${nodes} nodes whose CPU and memory are added up`,
      syncing !== "defaults" && `, ${syncing} syncing`,
      syncDelayMs && `, each sync ${syncDelayMs} ms slower`,
      kafkaHeap && `, Kafka with a heap of ${kafkaHeap}`,
    ].filter(Boolean).join(""),
    takesTurns: true,

    async measure(contender, { quick, turns }) {
      const env = syncDelayMs ? await turns.run(() => slowSyncEnvironment(syncDelayMs)) : {};
      const properties = { ...SYNCING[syncing], ...storedAs && { "compression.type": storedAs } };
      const options = { properties, env, heap: kafkaHeap };
      await using target = await turns.run<BrokerProcess | Cluster>(() =>
        nodes > 1 ? contender.startCluster(options) : contender.start(options)
      );
      const pids = "nodes" in target ? target.nodes.map(({ pid }) => pid) : [target.pid];
      await turns.run(() => franz.warmUp(target, quick, recordBytes, codec));

      let largestGigabytes = 0;
      const round = async (topic: string) => {
        await createTopic(target, topic, partitions);
        await preparePageCache(largestGigabytes * 1000 * nodes);
        const { gigabytes, measurements } = await fillAndDrain(target, pids, topic, workload, quick ? 0.05 : 1);
        largestGigabytes = Math.max(largestGigabytes, gigabytes);
        return measurements;
      };
      const count = Math.min(javaRecords ? ROUNDS : FRANZ_ROUNDS, contender.maxRounds);
      const measurements = await inRounds(quick, (index) => turns.run(() => round(`round-${index}`)), count);
      const peak = sum(pids.map((pid) => residentMegabytes(pid).peak));
      await turns.run(async () => await target[Symbol.asyncDispose]()); // Stopping would disturb another's round.
      return [...measurements, { label: "Peak resident memory, MB", value: peak, better: "lower" }];
    },
  };
}

async function fillAndDrain(
  target: Target,
  pids: number[],
  topic: string,
  workload: Workload,
  scale: number,
): Promise<{ gigabytes: number; measurements: Measurement[] }> {
  const { javaRecords, recordBytes, codec } = workload;
  const cpuAtStart = sum(pids.map(cpuSeconds));
  const { records, perSecond } = javaRecords
    ? { records: javaRecords * scale, perSecond: await java.produce(target, topic, javaRecords * scale, recordBytes) }
    : await franz.produceFor(target, topic, FRANZ_SECONDS * scale, recordBytes, codec);
  const cpuWhenFull = sum(pids.map(cpuSeconds));
  const consumedPerSecond = await (javaRecords ? java : franz).consume(target, topic, records);
  const cpuAtEnd = sum(pids.map(cpuSeconds));
  assert.equal(await countWrittenRecords(target, topic), records, "The broker holds more records than were sent");

  const gigabytes = records * recordBytes / 1e9;
  const measurements: Measurement[] = [
    { label: "Produce, records/s", value: perSecond, better: "higher" },
    { label: "Consume, records/s", value: consumedPerSecond, better: "higher" },
    { label: "Broker CPU to produce, s/GB", value: (cpuWhenFull - cpuAtStart) / gigabytes, better: "lower" },
    { label: "Broker CPU to consume, s/GB", value: (cpuAtEnd - cpuWhenFull) / gigabytes, better: "lower" },
    { label: "Broker CPU for both, s/GB", value: (cpuAtEnd - cpuAtStart) / gigabytes, better: "lower" },
  ];
  return { gigabytes, measurements };
}
