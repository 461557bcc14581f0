import assert from "node:assert/strict";
import type { BrokerProcess, Cluster } from "../../scripts/harness/processes.ts";
import * as franz from "../franz_client.ts";
import { createTopic } from "../light_client.ts";
import { cpuSeconds } from "../process_stats.ts";
import { inRounds } from "../rounds.ts";
import { sum } from "../statistics.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const RECORD_BYTES = 100;
const FILL_SECONDS = 1;
const WARM_UP_ROUNDS = 3;
const WORKERS = 4;
/** So that the workers may have quick heartbeats, and all start together. */
const OPTIONS = { properties: { "group.share.min.heartbeat.interval.ms": 500 } };

/** Workers in one share group drain a topic, and accept every record. */
export function share(name: string, { partitions, nodes }: { partitions: number; nodes: 1 | 3 }): Scenario {
  return {
    name,
    about: `${WORKERS} franz-go share consumers, records of ${RECORD_BYTES} bytes in batches of 16 KB, ` +
      `${partitions} partition(s)${nodes > 1 ? `, ${nodes} nodes whose CPU is added up` : ""}`,
    takesTurns: true,

    async measure(contender, { quick, turns }) {
      await using target = await turns.run<BrokerProcess | Cluster>(() =>
        nodes > 1 ? contender.startCluster(OPTIONS) : contender.start(OPTIONS)
      );
      const pids = "nodes" in target ? target.nodes.map(({ pid }) => pid) : [target.pid];
      const topic = "jobs";
      const { records } = await turns.run(async () => {
        await createTopic(target, topic, partitions);
        const producing = { bootstrapServers: target.bootstrapServers, batchBytes: 16_384 };
        return await franz.produceFor(producing, topic, quick ? FILL_SECONDS / 10 : FILL_SECONDS, RECORD_BYTES, "none");
      });
      const round = async (group: string): Promise<Measurement[]> => {
        const cpuAtStart = sum(pids.map(cpuSeconds));
        const drained = await franz.share(target, topic, records, group, WORKERS);
        const cpu = sum(pids.map(cpuSeconds)) - cpuAtStart;
        assert.equal(drained.records, records, "Not every record was accepted exactly once");
        return [
          { label: "Accepted, records/s", value: drained.perSecond, better: "higher" },
          { label: "Broker CPU, s/million records", value: cpu / records * 1e6, better: "lower" },
        ];
      };
      for (let i = 0; i < (quick ? 0 : WARM_UP_ROUNDS); i++) await turns.run(() => round(`warm-up-${i}`));
      const measurements = await inRounds(quick, (index) => turns.run(() => round(`round-${index}`)));
      await turns.run(async () => await target[Symbol.asyncDispose]()); // Stopping would disturb another's round.
      return measurements;
    },
  };
}
