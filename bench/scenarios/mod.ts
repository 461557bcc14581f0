import { failover } from "./failover.ts";
import { fullLoad } from "./full_load.ts";
import { http } from "./http.ts";
import { idleCluster } from "./idle_cluster.ts";
import { latency } from "./latency.ts";
import { manyPartitions } from "./many_partitions.ts";
import { rollingRestart } from "./rolling_restart.ts";
import type { Scenario } from "./scenario.ts";
import { soak } from "./soak.ts";
import { startup } from "./startup.ts";
import { storedData } from "./stored_data.ts";
import { throughput } from "./throughput.ts";
import { distantUplink, uplink } from "./uplink.ts";

export const SCENARIOS: Scenario[] = [
  startup,
  throughput("small-records", { records: 10_000_000, recordBytes: 100, partitions: 6 }),
  throughput("large-records", { records: 2_000_000, recordBytes: 1000, partitions: 6 }),
  throughput("both-syncing", {
    records: 2_000_000,
    recordBytes: 100,
    partitions: 6,
    topicConfig: { "flush.messages": "1" },
  }),
  latency,
  http,
  throughput("replicated", { records: 3_000_000, recordBytes: 100, partitions: 6, isReplicated: true }),
  failover,
  rollingRestart,
  idleCluster,
  fullLoad,
  uplink,
  distantUplink,
  storedData,
  manyPartitions,
  soak,
];
