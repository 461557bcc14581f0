import { backup } from "./backup.ts";
import { downlink, importing } from "./copying.ts";
import { crashStart } from "./crash_start.ts";
import { failover } from "./failover.ts";
import { flashWear } from "./flash_wear.ts";
import { fleet } from "./fleet.ts";
import { fullLoad } from "./full_load.ts";
import { http } from "./http.ts";
import { idleCluster } from "./idle_cluster.ts";
import { jobs } from "./jobs.ts";
import { latency } from "./latency.ts";
import { lines } from "./lines.ts";
import { machineLimit } from "./machine_limit.ts";
import { manyPartitions } from "./many_partitions.ts";
import { fullCluster, manyTopics } from "./metadata.ts";
import { requests, requestsOnThreeNodes } from "./requests.ts";
import { rollingRestart } from "./rolling_restart.ts";
import type { Scenario } from "./scenario.ts";
import { share } from "./share.ts";
import { soak } from "./soak.ts";
import { startup } from "./startup.ts";
import { storedData } from "./stored_data.ts";
import { survey } from "./survey.ts";
import { throughput } from "./throughput.ts";
import { distantUplink, uplink } from "./uplink.ts";

export const SCENARIOS: Scenario[] = [
  startup,
  requests,
  requestsOnThreeNodes,
  survey,
  throughput("base"),
  throughput("1kb", { recordBytes: 1000 }),
  ...[1, 3, 9, 12, 15].map((partitions) => throughput(`partitions-${partitions}`, { partitions })),
  throughput("lz4", { codec: "lz4" }),
  ...(["gzip", "snappy", "lz4", "zstd"] as const).map((storedAs) =>
    throughput(`recompress-none-${storedAs}`, { storedAs })
  ),
  throughput("recompress-lz4-zstd", { codec: "lz4", storedAs: "zstd" }),
  throughput("recompress-lz4-none", { codec: "lz4", storedAs: "uncompressed" }),
  throughput("three-nodes", { nodes: 3 }),
  throughput("small-heap", { kafkaHeap: "256m" }),
  throughput("no-sync", { syncing: "neither" }),
  throughput("no-sync-1kb", { syncing: "neither", recordBytes: 1000 }),
  throughput("slow-flash", { syncDelayMs: 5 }),
  throughput("slow-flash-both", { syncDelayMs: 5, syncing: "both" }),
  throughput("java", { javaRecords: 4_000_000 }),
  throughput("java-1kb", { javaRecords: 800_000, recordBytes: 1000 }),
  throughput("java-three-nodes", { javaRecords: 2_000_000, nodes: 3 }),
  throughput("java-no-sync", { javaRecords: 4_000_000, syncing: "neither" }),
  throughput("java-slow-flash", { javaRecords: 1_000_000, syncDelayMs: 5 }),
  throughput("java-slow-flash-both", { javaRecords: 200_000, syncDelayMs: 5, syncing: "both" }),
  share("share", { partitions: 1, nodes: 1 }),
  share("share-three-nodes", { partitions: 6, nodes: 3 }),
  jobs,
  machineLimit,
  latency,
  http,
  lines,
  failover,
  rollingRestart,
  idleCluster,
  fullLoad,
  uplink,
  distantUplink,
  fleet,
  downlink,
  importing,
  storedData,
  backup,
  manyPartitions,
  manyTopics,
  fullCluster,
  flashWear,
  crashStart,
  soak,
];
