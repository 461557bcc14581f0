import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { evictFromPageCache } from "../data_files.ts";
import { type Launch, launcherOf } from "../launcher.ts";
import { createTopic } from "../light_client.ts";
import { residentMegabytes } from "../process_stats.ts";
import { median } from "../statistics.ts";
import { batchOf, WireClient } from "../wire_client.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const TOPIC = "stored";
const BATCH_RECORDS = 250;
const BATCH = batchOf(BATCH_RECORDS, 1000);
const IN_FLIGHT = 5;
const ROUNDS = 21;
const SEEKS_PER_ROUND = 40;
/** Under the 64 MiB after which the recovery point moves, so that both logs have as much to recover. */
const BATCHES_PER_ROUND = 200;
const MAX_RATIO = 1.2;

const COSTS = {
  appendMs: ["Append", "ms/GB"],
  seekMs: ["Random seek", "ms"],
  megabytes: ["Resident memory", "MB"],
  readyMs: ["Ready after kill -9", "ms"],
};
type Costs = Record<keyof typeof COSTS, number>;

export const storedData: Scenario = {
  name: "stored-data",
  about: `a 1 GB and a 10 GB log, held at those sizes by retention, take ${ROUNDS} turns each to seek with a cold ` +
    "page cache, append 50 MB, be killed and start again; medians",
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    const launch = await launcherOf(contender);
    await using cleanup = new AsyncDisposableStack();
    const logs = [];
    for (const bytes of quick ? [5e7, 5e8] : [1e9, 1e10]) logs.push(await filledLog(cleanup, launch, bytes));

    for (let round = 0; round < (quick ? 3 : ROUNDS); round++) {
      for (const log of round % 2 ? logs.toReversed() : logs) await log.takeTurn();
    }
    const [small, large] = logs;
    return Object.entries(COSTS).flatMap(([cost, [name, unit]]): Measurement[] => {
      const [atOne, atTen] = [small, large].map(({ turns }) => median(turns.map((turn) => turn[cost as keyof Costs])));
      return [
        { label: `${name} at 1 GB, ${unit}`, value: atOne, better: "lower" },
        { label: `${name} at 10 GB, ${unit}`, value: atTen, better: "lower" },
        { label: `${name}, 10 GB ÷ 1 GB`, value: atTen / atOne, better: "lower", limit: quick ? undefined : MAX_RATIO },
      ];
    });
  },
};

async function filledLog(cleanup: AsyncDisposableStack, launch: Launch, bytes: number) {
  const options = {
    dataDir: await temporaryDirectory(cleanup),
    properties: { "log.retention.check.interval.ms": 200 },
  };
  let broker = cleanup.use(await launch(options));
  await createTopic(broker, TOPIC, 1, { "retention.bytes": `${bytes}` });
  const keptBatches = Math.floor(bytes / BATCH.length / IN_FLIGHT) * IN_FLIGHT;
  let endOffset = 0;

  const append = async (batches: number) => {
    using client = await WireClient.connect(broker, TOPIC);
    await Promise.all(Array.from({ length: IN_FLIGHT }, async () => {
      for (let sent = 0; sent < batches; sent += IN_FLIGHT) await client.produce(BATCH);
    }));
    endOffset += batches * BATCH_RECORDS;
  };
  const seek = async () => {
    using client = await WireClient.connect(broker, TOPIC);
    const timesMs = [];
    while (timesMs.length < SEEKS_PER_ROUND) {
      const offset = endOffset - 1 - Math.floor(Math.random() * keptBatches * BATCH_RECORDS);
      // Otherwise this would compare a log that fits in memory with one that does not.
      evictFromPageCache(options.dataDir);
      timesMs.push(await timeMs(() => client.seek(offset)));
    }
    return median(timesMs);
  };
  const restart = async () => {
    broker = cleanup.use(await launch(options));
    using client = await WireClient.connect(broker, TOPIC);
    await client.seek(endOffset - 1);
  };

  await append(keptBatches);
  const turns: Costs[] = [];
  return {
    turns,
    async takeTurn() {
      const seekMs = await seek();
      const appendMs = await timeMs(() => append(BATCHES_PER_ROUND)) / (BATCHES_PER_ROUND * BATCH.length / 1e9);
      const megabytes = residentMegabytes(broker.pid).now;
      await broker.kill();
      turns.push({ seekMs, appendMs, megabytes, readyMs: await timeMs(restart) });
    },
  };
}

async function timeMs(work: () => Promise<void>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}
