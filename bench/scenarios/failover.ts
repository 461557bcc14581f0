import assert from "node:assert/strict";
import type { ClusterNode } from "../../scripts/harness/clusters.ts";
import type { ControlledCluster } from "../contenders.ts";
import { describePartitions, untilInSync } from "../partitions.ts";
import { median, sum } from "../statistics.ts";
import { type Disruption, STEADY_LOAD, SteadyLoad } from "../steady_load.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const ROLES = ["leader", "leader and controller"] as const;
type Role = typeof ROLES[number];

interface Fault {
  name: string;
  rounds: number;
  /** The settings of each producer that sends meanwhile. */
  producers: string[][];
  inflict(node: ClusterNode): unknown;
  mend(node: ClusterNode): unknown;
}

const KILL: Fault = {
  name: "kill -9",
  rounds: 3,
  producers: [[]],
  inflict: (node) => node.kill(),
  mend: (node) => node.restart(),
};

/**
 * Like a box that loses power, a frozen process resets no connection. On its defaults the client then waits 30 s for an
 * answer, whatever the cluster does. So one round is enough, and a less patient producer shows the cluster's own share.
 */
const FREEZE: Fault = {
  name: "SIGSTOP",
  rounds: 1,
  producers: [[], ["request.timeout.ms=1000"]],
  inflict: (node) => node.signal("SIGSTOP"),
  mend: (node) => node.signal("SIGCONT"),
};

export const failover: Scenario = {
  name: "failover",
  about: `the longest gap in a partition's acknowledgements when one of 3 nodes is killed (median of ${KILL.rounds}) ` +
    `or frozen (once); ${STEADY_LOAD}`,

  async measure(contender, { quick }) {
    await using cluster = await contender.startCluster();
    const gaps: Measurement[] = [];
    const all: Disruption[] = [];
    for (const fault of [KILL, FREEZE]) {
      for (const role of ROLES) {
        const rounds: Disruption[][] = [];
        while (rounds.length < (quick ? 1 : fault.rounds)) rounds.push(await suffer(cluster, fault, role));
        all.push(...rounds.flat());
        gaps.push(...fault.producers.map((settings, index): Measurement => ({
          label: [`${fault.name} of a ${role}`, ...settings, "ms"].join(", "),
          value: median(rounds.map((round) => round[index].longestGapMs)),
          better: "lower",
        })));
      }
    }
    const failedSends = sum(all.map(({ failedSends }) => failedSends));
    return [...gaps, { label: "Failed sends", value: failedSends, better: "lower", limit: 0 }];
  },
};

/** Returns what each producer saw, and leaves the cluster whole. */
async function suffer(cluster: ControlledCluster, fault: Fault, role: Role): Promise<Disruption[]> {
  await using cleanup = new AsyncDisposableStack();
  const loads: SteadyLoad[] = [];
  for (const settings of fault.producers) {
    // A new topic each time, because a node that comes back leads nothing at first.
    loads.push(cleanup.use(await SteadyLoad.start(cluster, `failover-${crypto.randomUUID()}`, ...settings)));
  }
  const victim = await nodeThatIs(role, cluster, loads);

  await fault.inflict(victim);
  const disruptions = await Promise.all(loads.map((load) => load.finish()));
  await fault.mend(victim);

  for (const load of loads) {
    await untilInSync(cluster, load.topic);
    await load.verify();
  }
  return disruptions;
}

async function nodeThatIs(role: Role, cluster: ControlledCluster, loads: SteadyLoad[]): Promise<ClusterNode> {
  const controllerId = await cluster.controllerId();
  const controller = cluster.nodes.find(({ nodeId }) => nodeId === controllerId);
  assert(controller, "The cluster has no controller");
  const node = role === "leader" ? cluster.nodes.find((node) => node !== controller)! : controller;
  for (const { topic } of loads) {
    const partitions = await describePartitions(cluster, topic);
    assert(partitions.some(({ leader }) => leader === node.nodeId), `Node ${node.nodeId} leads nothing of ${topic}`);
  }
  return node;
}
