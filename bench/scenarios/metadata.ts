import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../tests/chaos/until.ts";
import type { Target } from "../contenders.ts";
import { residentMegabytes } from "../process_stats.ts";
import { sum } from "../statistics.ts";
import { TopicClient } from "../topic_client.ts";
import type { Scenario } from "./scenario.ts";

const TOPICS = 5000;
const MAX_MEGABYTES = 256;

export const manyTopics: Scenario = {
  name: "many-topics",
  about: "5,000 topics of one partition are made and written to in turn; the mean of the first tenth and of the last",
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    const count = quick ? TOPICS / 20 : TOPICS;
    const tenth = count / 10;
    await using broker = await contender.start();
    using client = new TopicClient(broker);
    const make = (name: string) =>
      timed(async () => {
        await client.create(name, 1);
        await client.writeToAll(name, 1, 1);
      });
    // Otherwise the first would pay for compiling the code, and flatter the last.
    for (let index = 0; index < tenth; index++) {
      await make(`warm-up-${index}`);
      await client.delete([`warm-up-${index}`]);
    }
    const costs: number[] = [];
    while (costs.length < count) costs.push(await make(`topic-${costs.length}`));
    const [first, last] = [costs.slice(0, tenth), costs.slice(-tenth)].map((part) => sum(part) / tenth);
    const { peak } = residentMegabytes(broker.pid);
    return [
      { label: "One of the first topics, ms", value: first, better: "lower" },
      { label: "One of the last, ms", value: last, better: "lower" },
      { label: "Last to first, ratio", value: last / first, better: "lower", limit: 1.5 },
      { label: "Peak resident memory, MB", value: peak, better: "lower", limit: MAX_MEGABYTES },
    ];
  },
};

const WIDE_TOPICS = ["wide-0", "wide-1", "wide-2", "wide-3"];
const BYSTANDER = "bystander";
const RETRY_MS = 100;

export const fullCluster: Scenario = {
  name: "full-cluster",
  about: "3 nodes make 4,400 partitions of 3 replicas and store a record in each, while another topic is written to; " +
    "then the controller is killed, and the partitions are deleted",

  async measure(contender, { quick }) {
    const width = quick ? 50 : 1100;
    await using cluster = await contender.startCluster();
    using client = new TopicClient(cluster);
    await client.create(BYSTANDER, 3);
    for (let round = 0; round < 200; round++) await client.writeToAll(BYSTANDER, 3, RETRY_MS);
    const epochs = await client.sumOfEpochs(BYSTANDER);
    const writeToAll = async () => {
      for (const topic of WIDE_TOPICS) await client.writeToAll(topic, width, RETRY_MS);
    };

    const making = await besideWrites(cluster, async () => {
      for (const topic of WIDE_TOPICS) await client.create(topic, width);
      await writeToAll();
    });
    const elections = await client.sumOfEpochs(BYSTANDER) - epochs;

    const controllerId = await cluster.controllerId();
    const survivors = cluster.nodes.filter(({ nodeId }) => nodeId !== controllerId);
    await cluster.nodes.find(({ nodeId }) => nodeId === controllerId)!.kill();
    const failover = await besideWrites(cluster, writeToAll);

    const isGone = ({ dataDir }: { dataDir: string }) =>
      !Deno.readDirSync(dataDir)[Symbol.iterator]().some(({ name }) => /^wide-\d-\d+$/.test(name));
    const deleting = await besideWrites(cluster, async () => {
      await client.delete(WIDE_TOPICS);
      await until("the directories to go", () => survivors.every(isGone), 5 * RETRY_MS, 300_000);
    });

    const peak = Math.max(...survivors.map(({ pid }) => residentMegabytes(pid).peak));
    return [
      { label: "Making and writing to all, ms", value: making.tookMs, better: "lower" },
      { label: "Longest write to another topic meanwhile, ms", value: making.longestMs, better: "lower", limit: 1000 },
      { label: "Elections meanwhile", value: elections, better: "lower", limit: 0 },
      { label: "From kill -9 until all have taken a write, ms", value: failover.tookMs, better: "lower" },
      { label: "Longest write to another topic in the failover, ms", value: failover.longestMs, better: "lower" },
      {
        label: "Longest write to another topic while deleting, ms",
        value: deleting.longestMs,
        better: "lower",
        limit: 1000,
      },
      { label: "Peak resident memory of the largest survivor, MB", value: peak, better: "lower", limit: MAX_MEGABYTES },
    ];
  },
};

/** Times `work`, and the slowest of a steady series of writes to another topic, of which each node leads a partition. */
async function besideWrites(target: Target, work: () => Promise<void>): Promise<{ tookMs: number; longestMs: number }> {
  using client = new TopicClient(target);
  let isWorking = true;
  const write = async () => {
    let longestMs = 0;
    for (; isWorking; await sleep(10)) {
      longestMs = Math.max(
        longestMs,
        await timed(() => client.writeToAll(BYSTANDER, 3, 10)),
      );
    }
    return longestMs;
  };
  const [tookMs, longestMs] = await Promise.all([timed(work).finally(() => isWorking = false), write()]);
  return { tookMs, longestMs };
}

async function timed(work: () => Promise<void>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}
