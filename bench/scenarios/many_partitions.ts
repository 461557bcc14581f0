import assert from "node:assert/strict";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { until } from "../../tests/chaos/until.ts";
import type { Target } from "../contenders.ts";
import { connectProducer, startConsumer } from "../kafkajs_clients.ts";
import { launcherOf } from "../launcher.ts";
import { createTopic } from "../light_client.ts";
import { residentMegabytes } from "../process_stats.ts";
import type { Scenario } from "./scenario.ts";

const TOPICS = Array.from({ length: 20 }, (_, index) => `many-${index}`);
const PARTITIONS = Array.from({ length: 100 }, (_, index) => index);
const ROUNDS = 10;
const RECORD_BYTES = 1000;
const FEW_FILES = ["prlimit", "--nofile=1024:1024"];
const MAX_MEGABYTES = 150;

export const manyPartitions: Scenario = {
  name: "many-partitions",
  about: `2,000 partitions under a hard limit of 1,024 open files; kafkajs writes to each ${ROUNDS} times and reads ` +
    "all back, and does both again after kill -9",
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    const rounds = quick ? 1 : ROUNDS;
    const launch = await launcherOf(contender);
    await using cleanup = new AsyncDisposableStack();
    const dataDir = await temporaryDirectory(cleanup);

    const first = cleanup.use(await launch({ dataDir }, FEW_FILES));
    for (const topic of TOPICS) await createTopic(first, topic, PARTITIONS.length);
    await writeAndReadBack(first, 0, rounds);
    const firstPeak = residentMegabytes(first.pid).peak;
    await first.kill();

    const startMs = performance.now();
    const second = cleanup.use(await launch({ dataDir }, FEW_FILES));
    const readyMs = performance.now() - startMs;
    await writeAndReadBack(second, rounds, 2 * rounds);
    const secondPeak = residentMegabytes(second.pid).peak;
    assert.doesNotMatch(first.output() + second.output(), /^\S+ (WARN|ERROR|FATAL)/m);

    return [
      { label: "Peak resident memory, MB", value: firstPeak, better: "lower", limit: MAX_MEGABYTES },
      { label: "Ready after kill -9, ms", value: readyMs, better: "lower" },
      { label: "Peak resident memory after that, MB", value: secondPeak, better: "lower", limit: MAX_MEGABYTES },
    ];
  },
};

/** Brings every partition from one end offset to the other, and checks every record from offset 0. */
async function writeAndReadBack(target: Target, fromOffset: number, endOffset: number): Promise<void> {
  const valueAt = (topic: string, partition: number, offset: number | string) =>
    `${topic} ${partition} ${offset}`.padEnd(RECORD_BYTES);
  await using producer = await connectProducer(target);
  for (let offset = fromOffset; offset < endOffset; offset++) {
    const topicMessages = TOPICS.map((topic) => ({
      topic,
      messages: PARTITIONS.map((partition) => ({ partition, value: valueAt(topic, partition, offset) })),
    }));
    await producer.sendBatch({ acks: -1, topicMessages });
  }

  const intact = new Set<string>();
  await using _ = await startConsumer(target, `up-to-${endOffset}`, TOPICS, ({ topic, partition, messages }) => {
    for (const { offset, value } of messages) {
      if (`${value}` === valueAt(topic, partition, offset)) intact.add(`${topic} ${partition} ${offset}`);
    }
  });
  await until("every record to be read back", () => intact.size === TOPICS.length * PARTITIONS.length * endOffset);
}
