import { startRivulet } from "../../scripts/harness/brokers.ts";
import { Process, run } from "../../scripts/harness/command.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { evictFromPageCache } from "../data_files.ts";
import { createTopic } from "../light_client.ts";
import { residentMegabytes } from "../process_stats.ts";
import { median } from "../statistics.ts";
import { batchOf, WireClient } from "../wire_client.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const TOPICS = ["sales", "stock", "doors", "scales"];
/** As large as the Java client makes them by default. */
const BATCH = batchOf(16, 1000);
const BYTES = 2e9;
const IN_FLIGHT = 50;
const ROUNDS = 5;
const MAX_RATIO = 2;
const MAX_MEGABYTES = 150;
const SAMPLE_MS = 20;
const TIMEOUT_MS = 600_000;

export const backup: Scenario = {
  name: "backup",
  about: `${BYTES / 1e9} GB in batches of 16 KB are backed up and restored, in turns with tar -c and tar -x of the ` +
    `same directory and then sync -f, each from a cold page cache; medians of ${ROUNDS}`,
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    await using cleanup = new AsyncDisposableStack();
    const [dataDir, work] = [await temporaryDirectory(cleanup), await temporaryDirectory(cleanup)];
    {
      await using writer = await contender.start({ dataDir });
      for (const topic of TOPICS) {
        await createTopic(writer, topic, 1);
        using client = await WireClient.connect(writer, topic);
        const batches = BYTES / (quick ? 5 : 1) / TOPICS.length / BATCH.length;
        await Promise.all(Array.from({ length: IN_FLIGHT }, async () => {
          for (let sent = 0; sent < batches; sent += IN_FLIGHT) await client.produce(BATCH);
        }));
      }
      await writer.stop();
    }
    const rivulet = contender.executable!;
    const broker = cleanup.use(await startRivulet({ command: [rivulet], dataDir }));
    const [file, target] = [`${work}/archive.tar`, `${work}/restored`];
    const timed = async (command: string[]) => {
      await run(["sync", "-f", work]);
      for (const directory of [dataDir, work]) evictFromPageCache(directory);
      return await costOf(command);
    };
    // Rivulet's commands end only once all is on the disk, so tar's must too.
    const tar = (args: string) => ["sh", "-c", `tar ${args} && sync -f "$2"`, "-", file, target, dataDir];
    const roundOf = async (pack: string[], unpack: string[]) => {
      await Deno.mkdir(target);
      const costs = [await timed(pack), await timed(unpack)];
      for (const path of [file, target]) await Deno.remove(path, { recursive: true });
      return costs;
    };
    const [ours, tars]: Cost[][][] = [[], []];
    for (let round = 0; round < (quick ? 1 : ROUNDS); round++) {
      // A file of the running broker's may change while tar reads it, but no partition's does.
      tars.push(
        await roundOf(tar(`-cf "$1" -C "$3" ${TOPICS.map((it) => `${it}-0`).join(" ")}`), tar('-xf "$1" -C "$2"')),
      );
      ours.push(
        await roundOf(
          [rivulet, "backup", file, "--url", broker.httpUrl],
          [rivulet, "restore", file, "--data-dir", target],
        ),
      );
    }

    const memory = (label: string, value: number): Measurement => (
      { label: `Peak resident memory of ${label}, MB`, value, better: "lower", limit: MAX_MEGABYTES }
    );
    return [
      ...[["backup", "tar -c"], ["restore", "tar -x"]].flatMap(([command, rival], at): Measurement[] => {
        const [seconds, tarSeconds] = [ours, tars].map((rounds) => median(rounds.map((costs) => costs[at].seconds)));
        const limit = quick ? undefined : MAX_RATIO;
        return [
          { label: `rivulet ${command}, s`, value: seconds, better: "lower" },
          { label: `${rival} and sync, s`, value: tarSeconds, better: "lower" },
          { label: `rivulet ${command} ÷ ${rival}`, value: seconds / tarSeconds, better: "lower", limit },
          memory(`rivulet ${command}`, Math.max(...ours.map((costs) => costs[at].megabytes))),
        ];
      }),
      memory("the broker", residentMegabytes(broker.pid).peak),
    ];
  },
};

interface Cost {
  readonly seconds: number;
  readonly megabytes: number;
}

async function costOf(command: string[]): Promise<Cost> {
  const startMs = performance.now();
  await using process = new Process(command);
  let megabytes = 0;
  const sampler = setInterval(() => {
    try {
      megabytes = residentMegabytes(process.pid).peak;
    } catch {
      // It has just ended.
    }
  }, SAMPLE_MS);
  await process.succeed(TIMEOUT_MS).finally(() => clearInterval(sampler));
  return { seconds: (performance.now() - startMs) / 1000, megabytes };
}
