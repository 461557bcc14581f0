import { join } from "node:path";
import type { Cluster, Process } from "../scripts/harness/processes.ts";
import { startJava } from "./java_clients.ts";
import { createTopicLedByAll } from "./light_client.ts";
import { untilInSync } from "./partitions.ts";

const SOURCE = join(import.meta.dirname!, "SteadyProducer.java");
const RECORD_BYTES = 100;
const RECORDS_PER_SECOND = 1000;
/** Longer than the two minutes after which the producer gives up on a record. */
const TIMEOUT_MS = 180_000;

export const STEADY_LOAD = `${RECORDS_PER_SECOND.toLocaleString("en")} records of ${RECORD_BYTES} bytes a second, ` +
  "3 partitions with 3 replicas, acks=all";

export interface Disruption {
  /** Between two acknowledgements from one partition. */
  longestGapMs: number;
  failedSends: number;
}

/** One Java producer that sends at a fixed rate to a topic of its own, of which every node leads a partition. */
export class SteadyLoad implements AsyncDisposable {
  private constructor(readonly topic: string, private readonly producer: Process) {}

  /** Resolves once records flow. `settings` are the producer's, as `key=value`. */
  static async start(cluster: Cluster, topic: string, ...settings: string[]): Promise<SteadyLoad> {
    await createTopicLedByAll(cluster, topic);
    await untilInSync(cluster, topic);
    await using cleanup = new AsyncDisposableStack();
    const program = [SOURCE, cluster.bootstrapServers, topic, RECORD_BYTES, RECORDS_PER_SECOND, ...settings];
    const producer = cleanup.use(await startJava(program));
    await producer.until("its first records", () => producer.stdout.includes("flowing"));
    cleanup.move();
    return new SteadyLoad(topic, producer);
  }

  /** Stops sending, but not before every partition has answered a record that was sent after this call. */
  async finish(): Promise<Disruption> {
    const { producer } = this;
    producer.write("finish\n");
    const summary = () => /longest gap (\d+) ns, failed (\d+)\n/.exec(producer.stdout);
    const [, gapNs, failedSends] = await producer.until("its summary", summary, TIMEOUT_MS);
    return { longestGapMs: Number(gapNs) / 1e6, failedSends: Number(failedSends) };
  }

  /** After `finish`: fails unless each acknowledged record can be read, once, at its offset. */
  async verify(): Promise<void> {
    this.producer.write("verify\n");
    await this.producer.succeed(TIMEOUT_MS);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.producer[Symbol.asyncDispose]();
  }
}
