import { startKafka } from "../../scripts/harness/brokers.ts";
import type { Contender, Target } from "../contenders.ts";
import { consume, produce } from "../java_clients.ts";
import { createTopic, watchWrittenRecords } from "../light_client.ts";
import { startMirrorMaker } from "../mirror_maker.ts";
import { cpuSeconds, residentMegabytes } from "../process_stats.ts";
import { sum } from "../statistics.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const TOPIC = "history";
const PARTITIONS = 6;
const RECORD_BYTES = 1000;
const RECORDS = 2_000_000;
const SAMPLE_INTERVAL_MS = 20;
const WORKLOAD = `${
  RECORDS * RECORD_BYTES / 1e9
} GB are copied from a Kafka, into Kafka by MirrorMaker 2 and into Rivulet`;

/** Starts the broker that is copied into, and the process that copies if that is another. */
type Start = (
  contender: Contender,
  source: Target,
  cleanup: AsyncDisposableStack,
) => Promise<{ target: Target & { pid: number }; copier?: { pid: number } }>;

export const downlink = copying("downlink", "by its downlink", async (contender, { bootstrapServers }, cleanup) => {
  const properties = { "uplink.bootstrap.servers": bootstrapServers, "downlink.topics": TOPIC };
  return { target: cleanup.use(await contender.start({ properties })) };
});

export const importing = copying("import", "by rivulet import", async (contender, source, cleanup) => {
  const target = await emptyBroker(contender, cleanup);
  const args = ["import", "--from", source.bootstrapServers, "--bootstrap-server", target.bootstrapServers];
  return { target, copier: cleanup.use(contender.run!(args)) };
});

const mirroring: Start = async (contender, source, cleanup) => {
  const target = await emptyBroker(contender, cleanup);
  return { target, copier: await startMirrorMaker(source, target, TOPIC, cleanup) };
};

async function emptyBroker(contender: Contender, cleanup: AsyncDisposableStack): Promise<Target & { pid: number }> {
  const broker = cleanup.use(await contender.start());
  await createTopic(broker, TOPIC, PARTITIONS);
  return broker;
}

function copying(name: string, how: string, startRivulet: Start): Scenario {
  return {
    name,
    about: `${WORKLOAD} ${how}`,
    isLong: true,

    async measure(contender, { quick }): Promise<Measurement[]> {
      await using cleanup = new AsyncDisposableStack();
      const records = RECORDS / (quick ? 5 : 1);
      const source = cleanup.use(await startKafka({ heap: "1g" }));
      await createTopic(source, TOPIC, PARTITIONS);
      await produce(source, TOPIC, records, RECORD_BYTES);

      const { target, copier } = await (contender.run ? startRivulet : mirroring)(contender, source, cleanup);
      const usages = [target, ...copier ? [copier] : []].map(({ pid }) => cleanup.use(new Usage(pid)));
      const cpu = () => sum(usages.map((usage) => usage.cpuSeconds));
      // From the first arrival, so that no start-up counts.
      let first: { count: number; ms: number; cpu: number } | undefined;
      await watchWrittenRecords(target, TOPIC, (count) => {
        if (count > 0) first ??= { count, ms: performance.now(), cpu: cpu() };
        return count >= records;
      });
      const [seconds, cpuUsed] = [(performance.now() - first!.ms) / 1000, cpu() - first!.cpu];
      const peaks = usages.map(({ peakMegabytes }) => peakMegabytes);
      await consume(target, TOPIC, records);

      const gigabytes = (records - first!.count) * RECORD_BYTES / 1e9;
      return [
        { label: "Copied, MB/s", value: 1000 * gigabytes / seconds, better: "higher" },
        { label: "CPU of the copier and the broker, s/GB", value: cpuUsed / gigabytes, better: "lower" },
        { label: "Peak resident memory of the copier, MB", value: peaks.at(-1)!, better: "lower", limit: 150 },
        { label: "Peak resident memory of the broker, MB", value: peaks[0], better: "lower", limit: 150 },
      ];
    },
  };
}

/** Keeps the last figures of a process, which may end before they are wanted. */
class Usage implements Disposable {
  cpuSeconds = 0;
  peakMegabytes = 0;
  readonly #timer = setInterval(() => this.#sample(), SAMPLE_INTERVAL_MS);

  constructor(private readonly pid: number) {}

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
  }

  #sample(): void {
    try {
      this.peakMegabytes = residentMegabytes(this.pid).peak;
      this.cpuSeconds = cpuSeconds(this.pid);
    } catch {
      this[Symbol.dispose](); // It has ended.
    }
  }
}
