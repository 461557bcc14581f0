import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import type { Contender, Target } from "../contenders.ts";
import { createTopic } from "../light_client.ts";
import { ageMs } from "../process_stats.ts";
import { connect, endOffsets } from "../replay/loads.ts";
import { LARGE_BATCHES, MANY_CONNECTIONS, MANY_PARTITIONS, type Shape } from "../replay/shapes.ts";
import { sum } from "../statistics.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const TOPIC = "crash";
const MAX_START_MS = 1000;
const LOAD_TIMEOUT_SECONDS = 60;

/** The times differ, so that the kills find the journal filled to different degrees. */
const LOADS = [
  { ...MANY_CONNECTIONS, killsAfterMs: [2000, 3500, 5000] },
  { ...MANY_PARTITIONS, killsAfterMs: [1000, 1300, 1600] },
  { ...LARGE_BATCHES, killsAfterMs: [500, 600, 700] },
];

export const crashStart: Scenario = {
  name: "crash-start",
  about:
    "kill -9 under each of three loads, and the time from launch until every partition answers; the worst of three",
  isRivuletAlone: true,

  measure: (contender, { quick }) =>
    Array.fromAsync(LOADS, async (shape): Promise<Measurement> => ({
      label: `${shape.name}, ms`,
      value: Math.max(...await startTimesMs(contender, shape, quick ? [500] : shape.killsAfterMs)),
      better: "lower",
      limit: quick ? undefined : MAX_START_MS,
    })),
};

async function startTimesMs(contender: Contender, { load }: Shape, killsAfterMs: number[]): Promise<number[]> {
  await using cleanup = new AsyncDisposableStack();
  const dataDir = await temporaryDirectory(cleanup);
  let broker = cleanup.use(await contender.start({ dataDir }));
  await createTopic(broker, TOPIC, load.partitions);

  const timesMs = [];
  for (const delayMs of killsAfterMs) {
    using client = connect(broker);
    const prepared = await load.prepare({ target: broker, brokers: [broker], client }, TOPIC);
    const running = prepared.run({ seconds: LOAD_TIMEOUT_SECONDS });
    const stopped = assert.rejects(running, /closed the connection|Connection reset|Broken pipe/);
    const killing = sleep(delayMs).then(() => countRecords(broker, load.partitions)).finally(() => broker.kill());
    const [countBefore] = await Promise.all([killing, stopped]);

    broker = cleanup.use(await contender.start({ dataDir }));
    const count = await countRecords(broker, load.partitions);
    timesMs.push(ageMs(broker.pid));
    assert.ok(count >= countBefore, "Records that could be read before the kill are gone");
  }
  return timesMs;
}

async function countRecords(target: Target, partitions: number): Promise<number> {
  using client = connect(target);
  return sum(await endOffsets(client, TOPIC, partitions));
}
