import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { BrokerProcess } from "../../scripts/harness/processes.ts";
import type { Target } from "../contenders.ts";
import { diskMegabytes } from "../data_files.ts";
import { connectProducer, startConsumer } from "../kafkajs_clients.ts";
import { launcherOf } from "../launcher.ts";
import { createTopic } from "../light_client.ts";
import { diskBytesWritten, residentMegabytes } from "../process_stats.ts";
import { median } from "../statistics.ts";
import { measureWriteCosts } from "../write_cost.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const MINUTES = 20;
const PERIODS = 5;
const SAMPLES_PER_PERIOD = 60;
/** The first period is for filling up. Flat means that the last is at most this many times the second. */
const MAX_GROWTH = 1.1;
const KEYS = 5000;
const VALUE = "x".repeat(500);

/** Small and short enough for everything that can expire to do so many times over. */
const PROPERTIES = {
  "log.segment.bytes": 1 << 20,
  "log.retention.check.interval.ms": 2000,
  "log.cleaner.backoff.ms": 2000,
  "offsets.topic.segment.bytes": 65_536,
  "offsets.retention.minutes": 1,
  "producer.id.expiration.ms": 60_000,
};
const TOPIC_CONFIGS: Record<string, Record<string, string>> = {
  "by-time": { "retention.ms": "60000" },
  "by-size": { "retention.bytes": `${4 << 20}` },
  "compacted": { "cleanup.policy": "compact", "delete.retention.ms": "30000" },
};
const TOPICS = Object.keys(TOPIC_CONFIGS);

const GAUGES: { name: string; unit: string; read(broker: BrokerProcess): number }[] = [
  { name: "Resident memory", unit: "MB", read: ({ pid }) => residentMegabytes(pid).now },
  { name: "Open files", unit: "count", read: ({ pid }) => readdirSync(`/proc/${pid}/fd`).length },
  { name: "Disk use", unit: "MB", read: ({ dataDir }) => diskMegabytes(dataDir) },
];

export const soak: Scenario = {
  name: "soak",
  about:
    `${MINUTES} minutes of up to 750 records/s of 500 bytes, into topics with retention by time, retention by size ` +
    "and compaction, while producers, consumers and groups come and go; then the cost in writes of three loads",
  isRivuletAlone: true,
  isLong: true,

  async measure(contender, { quick }) {
    const launch = await launcherOf(contender);
    await using broker = await launch({ properties: PROPERTIES });
    for (const topic of TOPICS) await createTopic(broker, topic, 2, TOPIC_CONFIGS[topic]);

    const traffic = { producedBytes: 0, consumedRecords: 0, isOver: false };
    const repeat = async (visit: (turn: number) => Promise<void>) => {
      for (let turn = 0; !traffic.isOver; turn++) await visit(turn);
    };
    const consume = async (groupId: string, topics: string[], stayMs: number) => {
      await using _ = await startConsumer(broker, groupId, topics, ({ messages }) => {
        traffic.consumedRecords += messages.length;
      });
      await sleep(stayMs);
    };
    const [periods] = await Promise.all([
      watch(broker, quick ? 2000 : MINUTES * 60_000 / PERIODS).finally(() => traffic.isOver = true),
      repeat(() => produceForAWhile(broker).then((bytes) => void (traffic.producedBytes += bytes))),
      repeat(() => consume("lasting", TOPICS, 7000)),
      repeat(() => consume("lasting", TOPICS, 11_000)),
      repeat((turn) => consume(`passing-${turn}`, ["compacted"], 9000)),
    ]);
    const writeCost = diskBytesWritten(broker.pid) / traffic.producedBytes;
    assert.ok(traffic.consumedRecords > 0, "No consumer read anything");
    assert.doesNotMatch((await broker.stop()).stderr, /^\S+ (WARN|ERROR|FATAL)/m);

    return [
      ...GAUGES.flatMap(({ name, unit }, gauge): Measurement[] => {
        const values = periods.map((period) => period[gauge]);
        const growth = values.at(-1)! / values[1];
        console.error(`  ${name} is ${growth <= MAX_GROWTH ? "flat" : "growing"}`);
        return [
          ...values.map((value, index): Measurement => (
            { label: `${name} in period ${index + 1} of ${PERIODS}, ${unit}`, value, better: "lower" }
          )),
          { label: `${name}, last ÷ second`, value: growth, better: "lower", limit: quick ? undefined : MAX_GROWTH },
        ];
      }),
      { label: "Keys and values produced, MB", value: traffic.producedBytes / 1e6, better: "higher" },
      { label: "Written by the process, whole soak, bytes/byte", value: writeCost, better: "lower" },
      ...await measureWriteCosts(launch, quick ? 0.1 : 1),
    ];
  },
};

/** The median of each gauge in each period. */
async function watch(broker: BrokerProcess, periodMs: number): Promise<number[][]> {
  const periods: number[][] = [];
  while (periods.length < PERIODS) {
    const samples: number[][] = [];
    while (samples.length < SAMPLES_PER_PERIOD) {
      await sleep(periodMs / SAMPLES_PER_PERIOD);
      samples.push(GAUGES.map(({ read }) => read(broker)));
    }
    const medians = GAUGES.map((_, gauge) => median(samples.map((sample) => sample[gauge])));
    periods.push(medians);
    const figures = GAUGES.map(({ name, unit }, gauge) => `${name} (${unit}) ${medians[gauge].toFixed(1)}`);
    console.error(`  period ${periods.length}: ${figures.join(", ")}`);
  }
  return periods;
}

/** One idempotent producer's five seconds. Returns the bytes of keys and values that it sent. */
async function produceForAWhile(target: Target): Promise<number> {
  await using producer = await connectProducer(target, true);
  let bytes = 0;
  for (let turn = 0; turn < 25; turn++) {
    const messages = Array.from({ length: 50 }, (_, index) => (
      { key: `${Math.floor(Math.random() * KEYS)}`, value: index === 0 ? null : VALUE }
    ));
    await Promise.all([
      producer.sendBatch({ topicMessages: TOPICS.map((topic) => ({ topic, messages })) }),
      sleep(200),
    ]);
    for (const { key, value } of messages) bytes += TOPICS.length * (key.length + (value?.length ?? 0));
  }
  return bytes;
}
