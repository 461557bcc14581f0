/** Times several loads on brokers that are started once for all of them, because Kafka warms up slowly. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Contender } from "./contenders.ts";
import { diskMegabytes, filesUnder, preparePageCache, syncDisk } from "./data_files.ts";
import { createTopic, deleteTopic } from "./light_client.ts";
import type { PreparedLoad, Site } from "./load.ts";
import { cpuSeconds, residentMegabytes } from "./process_stats.ts";
import { connect } from "./replay/loads.ts";
import type { Shape } from "./replay/shapes.ts";
import { inRounds, ROUNDS } from "./rounds.ts";
import type { Measurement, Scenario } from "./scenarios/scenario.ts";
import { sum } from "./statistics.ts";

const QUICK_SECONDS = 0.1;
const MAX_RESIDENT_MEGABYTES = 150;
/** A topic that holds more is deleted after its round, which bounds disk use and spares writing out what Kafka left. */
const BULK_MEGABYTES = 500;
/** Low, so that it is not the faster broker alone whose rounds get a prepared page cache. */
const UNPREPARED_MEGABYTES = 200;
const DELETION_TIMEOUT_MS = 60_000;
const POLL_INTERVAL_MS = 50;

export interface Step extends Shape {
  seconds: number;
  warmUpSeconds: number;
}

export type Start = (contender: Contender, cleanup: AsyncDisposableStack) => Promise<Omit<Site, "client">>;

export function inSteps(name: string, about: string, start: Start, steps: Step[]): Scenario {
  return {
    name,
    about,
    takesTurns: true,

    async measure(contender, { quick, only, turns }) {
      const chosen = steps.filter(({ name }) => only?.test(name) ?? true);
      if (chosen.length === 0) return [];
      await using cleanup = new AsyncDisposableStack();
      const started = await turns.run(() => start(contender, cleanup));
      const site = { ...started, client: cleanup.use(connect(started.target)) };

      const roundCount = Math.min(ROUNDS, contender.maxRounds);
      const measurements: Measurement[] = [];
      for (const [index, step] of chosen.entries()) {
        const rounds = new Rounds(site, step, `shape-${index}`);
        const warmUpSeconds = Math.min(step.warmUpSeconds, contender.maxWarmUpSeconds);
        const secondsOf = (round: number) => quick ? QUICK_SECONDS : round === 0 ? warmUpSeconds : step.seconds;
        const run = async (round: number) => {
          const startMs = performance.now();
          const figures = await rounds.run(secondsOf(round));
          const took = `${((performance.now() - startMs) / 1000).toFixed(1)} s in all`;
          console.error(
            `  ${contender.name}, round ${round}: ${figures[0].label}: ${Math.round(figures[0].value)} (${took})`,
          );
          return figures;
        };
        measurements.push(...await inRounds(quick, (round) => turns.run(() => run(round)), roundCount));
        await turns.run(() => rounds.deleteTopic());
      }
      const value = Math.max(...site.brokers.map(({ pid }) => residentMegabytes(pid).peak));
      await turns.run(() => cleanup.disposeAsync()); // Stopping would disturb another's round.
      const label = "Peak resident memory of a node, MB";
      return [...measurements, { label, value, better: "lower", limit: MAX_RESIDENT_MEGABYTES }];
    },
  };
}

/** The rounds of one shape. Each leaves nothing for the disk to do during another broker's turn. */
class Rounds {
  #topic?: { name: string; load: PreparedLoad; megabytesBefore: number };
  #topicCount = 0;
  #megabytesPerSecond = 0;

  constructor(private readonly site: Site, private readonly shape: Shape, private readonly topicPrefix: string) {}

  async run(seconds: number): Promise<Measurement[]> {
    const { name, load: { unit, runsOnce } } = this.shape;
    const { load, megabytesBefore } = this.#topic ??= await this.#createTopic();
    await load.beforeRun?.();
    const expectedMegabytes = this.#megabytesPerSecond * seconds;
    if (expectedMegabytes > UNPREPARED_MEGABYTES) await preparePageCache(expectedMegabytes);

    const [megabytesAtStart, cpuAtStart] = [this.#megabytes(), this.#cpuSeconds()];
    const outcome = await load.run({ seconds });
    const cpuMicroseconds = (this.#cpuSeconds() - cpuAtStart) * 1e6 / (outcome.requests ?? outcome.count);
    await load.verify();

    const megabytes = this.#megabytes();
    this.#megabytesPerSecond = (megabytes - megabytesAtStart) / outcome.seconds;
    if (runsOnce || megabytes - megabytesBefore > BULK_MEGABYTES) await this.deleteTopic();
    else await syncDisk(this.site.brokers[0].dataDir);

    const each = outcome.requests ? "request" : unit.replace(/s$/, "");
    return [
      { label: `${name}, ${unit}/s`, value: outcome.count / outcome.seconds, better: "higher" },
      { label: `${name}, broker CPU, µs/${each}`, value: cpuMicroseconds, better: "lower" },
    ];
  }

  async deleteTopic(): Promise<void> {
    if (!this.#topic) return;
    const [{ name }, { target, brokers }] = [this.#topic, this.site];
    this.#topic = undefined;
    await deleteTopic(target, name);
    const deadlineMs = performance.now() + DELETION_TIMEOUT_MS;
    while (brokers.some(({ dataDir }) => filesUnder(dataDir).some((path) => path.includes(name)))) {
      assert.ok(performance.now() < deadlineMs, `The files of the deleted topic ${name} are still there`);
      await sleep(POLL_INTERVAL_MS);
    }
    await syncDisk(brokers[0].dataDir);
  }

  async #createTopic() {
    const name = `${this.topicPrefix}-round-${this.#topicCount++}`;
    const megabytesBefore = this.#megabytes();
    const { load } = this.shape;
    await createTopic(this.site.target, name, load.partitions, load.topicConfig, load.replicationFactor);
    return { name, megabytesBefore, load: await load.prepare(this.site, name) };
  }

  #megabytes(): number {
    return sum(this.site.brokers.map(({ dataDir }) => diskMegabytes(dataDir)));
  }

  #cpuSeconds(): number {
    return sum(this.site.brokers.map(({ pid }) => cpuSeconds(pid)));
  }
}
