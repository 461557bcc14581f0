import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster, Process } from "../../scripts/harness/processes.ts";
import type { ControlledCluster } from "../contenders.ts";
import { startEndlessConsumer, startEndlessProducer, untilProgress } from "../java_clients.ts";
import { countWrittenRecords, createTopic } from "../light_client.ts";
import { machineCpuMs } from "../machine.ts";
import { describePartitions, untilInSync } from "../partitions.ts";
import { residentMegabytes } from "../process_stats.ts";
import { slowSyncEnvironment } from "../slow_sync.ts";
import { sum } from "../statistics.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const MINUTES = 10;
const SYNC_DELAY_MS = 5;
const TOPIC = "load";
const PARTITIONS = 6;
const RECORD_BYTES = 100;
const CLIENT_PAIRS = 2;
/** With a check every second, the three nodes together hold about 1 GB. */
const RETENTION = { "segment.bytes": `${16 * 2 ** 20}`, "retention.bytes": `${32 * 2 ** 20}` };

export const fullLoad: Scenario = {
  name: "full-load",
  about: `${CLIENT_PAIRS} producers and ${CLIENT_PAIRS} consumer groups as fast as they can for ${MINUTES} minutes, ` +
    `records of ${RECORD_BYTES} bytes, ${PARTITIONS} partitions with 3 replicas, every sync ${SYNC_DELAY_MS} ms slower; ` +
    "runs only when named",
  isRivuletAlone: true,
  isLong: true,

  async measure(contender, { quick }) {
    await using cluster = await contender.startCluster({
      env: await slowSyncEnvironment(SYNC_DELAY_MS),
      properties: { "log.retention.check.interval.ms": 1000 },
    });
    await createTopic(cluster, TOPIC, PARTITIONS, RETENTION);
    await untilInSync(cluster, TOPIC);

    const before = await countUpsets(cluster);
    const load = await saturate(cluster, quick ? 30 : MINUTES * 60);
    const after = await countUpsets(cluster);
    await checkThatUpsetsShow(cluster, after);

    const upsets = Object.keys(after).map((label): Measurement => (
      { label, value: after[label] - before[label], better: "lower", limit: 0 }
    ));
    return [...upsets, ...load];
  },
};

async function saturate(cluster: Cluster, seconds: number): Promise<Measurement[]> {
  await using cleanup = new AsyncDisposableStack();
  const clients: Process[] = [];
  for (let pair = 0; pair < CLIENT_PAIRS; pair++) {
    clients.push(cleanup.use(await startEndlessProducer(cluster, TOPIC, RECORD_BYTES)));
    clients.push(cleanup.use(await startEndlessConsumer(cluster, TOPIC, `readers-${pair}`)));
  }
  await Promise.all(clients.map(untilProgress));

  const recordsAtStart = await countWrittenRecords(cluster, TOPIC);
  const cpuAtStart = machineCpuMs();
  await sleep(seconds * 1000);
  const cpuAtEnd = machineCpuMs();
  const records = await countWrittenRecords(cluster, TOPIC) - recordsAtStart;
  await Promise.all(clients.map(untilProgress));

  const [busyMs, idleMs] = [cpuAtEnd.busy - cpuAtStart.busy, cpuAtEnd.idle - cpuAtStart.idle];
  const peakMegabytes = Math.max(...cluster.nodes.map(({ pid }) => residentMegabytes(pid).peak));
  return [
    { label: "Use of all cores, %", value: 100 * busyMs / (busyMs + idleMs), better: "higher" },
    { label: "Produce, records/s", value: records / seconds, better: "higher" },
    { label: "Peak resident memory of the largest node, MB", value: peakMegabytes, better: "lower" },
  ];
}

/** Running totals, by label. */
async function countUpsets(cluster: Cluster): Promise<Record<string, number>> {
  const partitions = await describePartitions(cluster, TOPIC);
  const lines = cluster.nodes.flatMap((node) => node.output().split("\n"));
  const logged = (text: string): number => lines.filter((line) => line.includes(text)).length;
  return {
    "Fencings": logged("is fenced"),
    "Controller changes": logged("is now the controller"),
    "Leader epoch changes": sum(partitions.map(({ leaderEpoch }) => leaderEpoch)),
    "Removals from the ISR": logged("is out of sync"),
  };
}

/** A reworded log line would make a count stay at zero for ever, so a real failover must raise each of them. */
async function checkThatUpsetsShow(cluster: ControlledCluster, before: Record<string, number>): Promise<void> {
  const controllerId = await cluster.controllerId();
  const controller = cluster.nodes.find(({ nodeId }) => nodeId === controllerId)!;
  await controller.kill();
  const survivors = cluster.nodes.filter((node) => node !== controller);
  await untilInSync({ ...cluster, nodes: survivors }, TOPIC);
  const after = await countUpsets({
    ...cluster,
    bootstrapServers: survivors.map((node) => node.bootstrapServers).join(),
  });
  for (const label in after) assert(after[label] > before[label], `Killing the controller did not raise "${label}"`);
}
