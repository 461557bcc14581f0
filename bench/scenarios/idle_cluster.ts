import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ClusterNode } from "../../scripts/harness/clusters.ts";
import { commitOffset, createTopic, sendOneRecord } from "../light_client.ts";
import { cpuSeconds, diskBytesWritten, residentMegabytes } from "../process_stats.ts";
import { sum } from "../statistics.ts";
import type { Scenario } from "./scenario.ts";

/** A log's recovery point follows its last write within this time. */
const SETTLING_SECONDS = 10;
const IDLE_SECONDS = 60;

export const idleCluster: Scenario = {
  name: "idle-cluster",
  about: `3 nodes that hold a topic of 6 partitions and a group's offsets, watched for ${IDLE_SECONDS} s from ` +
    `${SETTLING_SECONDS} s after the last write`,
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    await using cluster = await contender.startCluster();
    await createTopic(cluster, "idle", 6);
    await sendOneRecord(cluster, "idle");
    await commitOffset(cluster, "idlers", "idle", 0);
    await sleep(SETTLING_SECONDS * 1000);

    const seconds = quick ? 10 : IDLE_SECONDS;
    const usages = await Promise.all(cluster.nodes.map((node) => watch(node, seconds)));
    const each = (key: keyof Usage): number[] => usages.map((usage) => usage[key]);
    return [
      { label: "Written to disk by all nodes, bytes", value: sum(each("bytesWritten")), better: "lower", limit: 0 },
      { label: "Files and directories changed", value: sum(each("changedPaths")), better: "lower", limit: 0 },
      {
        label: "CPU of the busiest node, % of a core",
        value: Math.max(...each("cpuPercent")),
        better: "lower",
        limit: 2,
      },
      { label: "Resident memory of the largest node, MB", value: Math.max(...each("megabytes")), better: "lower" },
    ];
  },
};

interface Usage {
  bytesWritten: number;
  changedPaths: number;
  cpuPercent: number;
  megabytes: number;
}

async function watch({ pid, dataDir }: ClusterNode, seconds: number): Promise<Usage> {
  const before = { bytes: diskBytesWritten(pid), cpu: cpuSeconds(pid), changeTimes: changeTimesIn(dataDir) };
  await sleep(seconds * 1000);
  return {
    bytesWritten: diskBytesWritten(pid) - before.bytes,
    changedPaths: [...changeTimesIn(dataDir)].filter(([path, ns]) => ns !== before.changeTimes.get(path)).length,
    cpuPercent: 100 * (cpuSeconds(pid) - before.cpu) / seconds,
    megabytes: residentMegabytes(pid).now,
  };
}

/** A file that comes or goes shows as a change of its directory. */
function changeTimesIn(root: string): Map<string, bigint> {
  const paths = [".", ...readdirSync(root, { recursive: true, encoding: "utf8" })];
  return new Map(paths.map((path) => [path, statSync(join(root, path), { bigint: true }).ctimeNs]));
}
