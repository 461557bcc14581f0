/** Ready-made requests of several shapes. A broker is started once for all of them, because Kafka warms up slowly. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../protocol/client/client.ts";
import { type BrokerProcess, type Cluster, run } from "../../scripts/harness/processes.ts";
import type { Target } from "../contenders.ts";
import { diskMegabytes, filesUnder, preparePageCache } from "../data_files.ts";
import { createTopic, deleteTopic } from "../light_client.ts";
import { cpuSeconds, residentMegabytes } from "../process_stats.ts";
import { connect, type PreparedLoad } from "../replay/loads.ts";
import * as shapes from "../replay/shapes.ts";
import { inRounds } from "../rounds.ts";
import { sum } from "../statistics.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const QUICK_SECONDS = 0.1;
const MAX_RESIDENT_MEGABYTES = 150;
/** A topic that holds more is deleted after its round, which bounds disk use and spares writing out what Kafka left. */
const BULK_MEGABYTES = 500;
const DELETION_TIMEOUT_MS = 60_000;
const POLL_INTERVAL_MS = 50;

/** Shapes that write few bytes get longer rounds, so that the journal turns over during them too. */
interface Step extends shapes.Shape {
  seconds: number;
  warmUpSeconds: number;
}

const PRODUCE_STEPS: Step[] = [
  // The first warm-up is also that of the JVM.
  { ...shapes.MANY_CONNECTIONS, seconds: 6, warmUpSeconds: 12 },
  { ...shapes.MANY_PARTITIONS, seconds: 2, warmUpSeconds: 2 },
  { ...shapes.SMALL_BATCHES, seconds: 2, warmUpSeconds: 1 },
  { ...shapes.SIX_SMALL_BATCHES, seconds: 1.5, warmUpSeconds: 1 },
  { ...shapes.LARGE_BATCHES, seconds: 1.5, warmUpSeconds: 1 },
];

export const requests: Scenario = scenarioOf("requests", 1, [
  ...PRODUCE_STEPS,
  { ...shapes.ONE_AT_A_TIME, seconds: 3, warmUpSeconds: 1 },
  { ...shapes.COMMITS, seconds: 4, warmUpSeconds: 15 },
  { ...shapes.FETCHES, seconds: 1, warmUpSeconds: 3 },
]);

export const requestsOnThreeNodes: Scenario = scenarioOf("requests-three-nodes", 3, PRODUCE_STEPS);

function scenarioOf(name: string, nodes: 1 | 3, steps: Step[]): Scenario {
  return {
    name,
    about: `a C client replays ready-made requests of ${steps.length} shapes, with 100-byte records at acks=all` +
      (nodes > 1 ? `, ${nodes} nodes whose CPU is added up` : ""),
    takesTurns: true,

    async measure(contender, { quick, turns }) {
      await using target = await turns.run<BrokerProcess | Cluster>(() =>
        nodes > 1 ? contender.startCluster() : contender.start()
      );
      const brokers = "nodes" in target ? target.nodes : [target];
      using client = connect(target);

      const measurements: Measurement[] = [];
      for (const [index, step] of steps.entries()) {
        const rounds = new Rounds(target, brokers, client, step, `shape-${index}`);
        const secondsOf = (round: number) => quick ? QUICK_SECONDS : round === 0 ? step.warmUpSeconds : step.seconds;
        measurements.push(...await inRounds(quick, (round) => turns.run(() => rounds.run(secondsOf(round)))));
        await turns.run(() => rounds.deleteTopic());
      }
      await turns.idle(); // Stopping would disturb the other's last round.
      const value = Math.max(...brokers.map(({ pid }) => residentMegabytes(pid).peak));
      const label = "Peak resident memory of a node, MB";
      return [...measurements, { label, value, better: "lower", limit: MAX_RESIDENT_MEGABYTES }];
    },
  };
}

/** The rounds of one shape. Each leaves nothing for the disk to do during the other broker's turn. */
class Rounds {
  #topic?: { name: string; load: PreparedLoad; megabytesBefore: number };
  #topicCount = 0;
  #megabytesPerSecond = 0;

  constructor(
    private readonly target: Target,
    private readonly brokers: BrokerProcess[],
    private readonly client: Client,
    private readonly shape: shapes.Shape,
    private readonly topicPrefix: string,
  ) {}

  async run(seconds: number): Promise<Measurement[]> {
    const { load, megabytesBefore } = this.#topic ??= await this.#createTopic();
    const expectedMegabytes = this.#megabytesPerSecond * seconds;
    if (expectedMegabytes > BULK_MEGABYTES) await preparePageCache(expectedMegabytes);

    const [megabytesAtStart, cpuAtStart] = [this.#megabytes(), this.#cpuSeconds()];
    const outcome = await load.run({ seconds });
    const cpuMicroseconds = (this.#cpuSeconds() - cpuAtStart) * 1e6 / sum(outcome.replies);
    await load.verify();

    const megabytes = this.#megabytes();
    this.#megabytesPerSecond = (megabytes - megabytesAtStart) / outcome.seconds;
    if (megabytes - megabytesBefore > BULK_MEGABYTES) await this.deleteTopic();
    else await this.#sync();

    const { name, load: { unit } } = this.shape;
    return [
      { label: `${name}, ${unit}/s`, value: outcome.count / outcome.seconds, better: "higher" },
      { label: `${name}, broker CPU, µs/request`, value: cpuMicroseconds, better: "lower" },
    ];
  }

  async deleteTopic(): Promise<void> {
    if (!this.#topic) return;
    const { name } = this.#topic;
    this.#topic = undefined;
    await deleteTopic(this.target, name);
    const deadlineMs = performance.now() + DELETION_TIMEOUT_MS;
    while (this.brokers.some(({ dataDir }) => filesUnder(dataDir).some((path) => path.includes(name)))) {
      assert.ok(performance.now() < deadlineMs, `The files of the deleted topic ${name} are still there`);
      await sleep(POLL_INTERVAL_MS);
    }
    await this.#sync();
  }

  async #createTopic() {
    const name = `${this.topicPrefix}-round-${this.#topicCount++}`;
    const megabytesBefore = this.#megabytes();
    await createTopic(this.target, name, this.shape.load.partitions);
    return { name, megabytesBefore, load: await this.shape.load.prepare(this.client, name) };
  }

  async #sync(): Promise<void> {
    await run(["sync", "--file-system", this.brokers[0].dataDir], { timeoutMs: 600_000 });
  }

  #megabytes(): number {
    return sum(this.brokers.map(({ dataDir }) => diskMegabytes(dataDir)));
  }

  #cpuSeconds(): number {
    return sum(this.brokers.map(({ pid }) => cpuSeconds(pid)));
  }
}
