import { untilInSync } from "../partitions.ts";
import { STEADY_LOAD, SteadyLoad } from "../steady_load.ts";
import type { Scenario } from "./scenario.ts";

export const rollingRestart: Scenario = {
  name: "rolling-restart",
  about: `SIGTERM and restart each of 3 nodes in turn, waiting only for its ready line; ${STEADY_LOAD}`,

  async measure(contender) {
    await using cluster = await contender.startCluster();
    await using load = await SteadyLoad.start(cluster, "rolling");
    const startMs = performance.now();
    for (const node of cluster.nodes) await node.restart();
    const restartsMs = performance.now() - startMs;

    const { failedSends, longestGapMs } = await load.finish();
    await untilInSync(cluster, load.topic);
    await load.verify();
    return [
      { label: "Failed sends", value: failedSends, better: "lower", limit: 0 },
      { label: "Longest gap in acknowledgements, ms", value: longestGapMs, better: "lower" },
      { label: "Time to restart all three, ms", value: restartsMs, better: "lower" },
    ];
  },
};
