import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startKafka } from "../../scripts/harness/brokers.ts";
import { freePort } from "../../scripts/harness/ports.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import type { Contender, Target } from "../contenders.ts";
import { startRelay } from "../delaying_relay.ts";
import { consume, produce, startJava } from "../java_clients.ts";
import { createTopic, watchWrittenRecords } from "../light_client.ts";
import { cpuSeconds, residentMegabytes } from "../process_stats.ts";
import { sum } from "../statistics.ts";
import type { Scenario } from "./scenario.ts";

const TOPIC = "backlog";
const PARTITIONS = 6;
const RECORD_BYTES = 1000;
const BACKLOG_RECORDS = 2_000_000;
const CAP_BYTES_PER_SECOND = 20e6;
const ROUND_TRIP_MS = 100;

export const uplink: Scenario = {
  name: "uplink",
  about:
    `a backlog of ${
      BACKLOG_RECORDS * RECORD_BYTES / 1e9
    } GB goes to a remote Kafka in zstd, from Rivulet by its uplink and ` +
    "from Kafka by a Java consume-and-produce loop, whose CPU and memory are added to that broker's",
  isLong: true,

  async measure(contender, { quick }) {
    await using cleanup = new AsyncDisposableStack();
    const records = BACKLOG_RECORDS / (quick ? 20 : 1);
    const dataDir = await withBacklog(contender, records, cleanup);
    const remote = cleanup.use(await startKafka({ heap: "1g" }));
    await createTopic(remote, TOPIC, PARTITIONS);

    const isRivulet = contender.name === "Rivulet";
    const edge = cleanup.use(await contender.start({ dataDir, properties: isRivulet ? uplinkTo(remote) : {} }));
    const loop = [
      join(import.meta.dirname!, "../CopyLoop.java"),
      edge.bootstrapServers,
      remote.bootstrapServers,
      TOPIC,
    ];
    const pids = [edge.pid, ...isRivulet ? [] : [cleanup.use(await startJava(loop)).pid]];

    // From the first arrival, so that no start-up counts.
    await watchWrittenRecords(remote, TOPIC, (count) => count > 0);
    const [startMs, cpuAtStart] = [performance.now(), sum(pids.map(cpuSeconds))];
    await watchWrittenRecords(remote, TOPIC, (count) => count >= records);
    const [seconds, cpuAtEnd] = [(performance.now() - startMs) / 1000, sum(pids.map(cpuSeconds))];
    await consume(remote, TOPIC, records);

    const gigabytes = records * RECORD_BYTES / 1e9;
    return [
      { label: "Drained, MB/s", value: 1000 * gigabytes / seconds, better: "higher" },
      { label: "CPU at the edge, s/GB", value: (cpuAtEnd - cpuAtStart) / gigabytes, better: "lower" },
      {
        label: "Peak resident memory at the edge, MB",
        value: sum(pids.map((pid) => residentMegabytes(pid).peak)),
        better: "lower",
        limit: 150,
      },
    ];
  },
};

export const distantUplink: Scenario = {
  name: "distant-uplink",
  about: `the uplink, uncompressed and limited to ${
    CAP_BYTES_PER_SECOND / 1e6
  } MB/s, through a relay with a round trip of ${ROUND_TRIP_MS} ms`,
  isRivuletAlone: true,
  isLong: true,

  async measure(contender, { quick }) {
    await using cleanup = new AsyncDisposableStack();
    const [warmUpSeconds, seconds] = quick ? [3, 2] : [10, 30];
    const dataDir = await withBacklog(
      contender,
      (warmUpSeconds + seconds + 5) * CAP_BYTES_PER_SECOND / RECORD_BYTES,
      cleanup,
    );
    const [port, relayPort] = [freePort(), freePort()];
    const bootstrapServers = `127.0.0.1:${relayPort}`;
    const relay = cleanup.use(startRelay(relayPort, port, ROUND_TRIP_MS));
    cleanup.use(await startKafka({ port, heap: "1g", properties: nearAndFar(port, relayPort).properties }));

    const properties = {
      ...uplinkTo({ bootstrapServers }),
      "uplink.compression.type": "none",
      "uplink.max.bytes.per.second": CAP_BYTES_PER_SECOND,
    };
    await createTopic({ bootstrapServers }, TOPIC, PARTITIONS);
    const edge = cleanup.use(await contender.start({ dataDir, properties }));
    await watchWrittenRecords({ bootstrapServers }, TOPIC, (count) => count > 0);
    await sleep(1000 * warmUpSeconds);
    const [startMs, bytesAtStart] = [performance.now(), relay.bytes];
    await sleep(1000 * seconds);
    return [
      {
        label: "Through the relay, MB/s",
        value: (relay.bytes - bytesAtStart) / 1000 / (performance.now() - startMs),
        better: "higher",
      },
      { label: "Peak resident memory, MB", value: residentMegabytes(edge.pid).peak, better: "lower", limit: 150 },
    ];
  },
};

function uplinkTo({ bootstrapServers }: Target): Record<string, string> {
  return { "uplink.bootstrap.servers": bootstrapServers, "uplink.topics": TOPIC };
}

/** Clients are sent through the relay, and the broker reaches itself without it. */
export function nearAndFar(
  port: number,
  relayPort: number,
): { nearAddress: string; properties: Record<string, string> } {
  const [near, controller] = [freePort(), freePort()].map((port) => `127.0.0.1:${port}`);
  return {
    nearAddress: near,
    properties: {
      "listeners": `FAR://127.0.0.1:${port},PLAINTEXT://${near},CONTROLLER://${controller}`,
      "advertised.listeners": `FAR://127.0.0.1:${relayPort},PLAINTEXT://${near}`,
      "listener.security.protocol.map": "FAR:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
      "controller.quorum.voters": `1@${controller}`,
    },
  };
}

/** Returns the data directory of a stopped broker. */
async function withBacklog(contender: Contender, records: number, cleanup: AsyncDisposableStack): Promise<string> {
  const dataDir = await temporaryDirectory(cleanup);
  await using broker = await contender.start({ dataDir });
  await createTopic(broker, TOPIC, PARTITIONS);
  await produce(broker, TOPIC, records, RECORD_BYTES);
  await broker.stop();
  return dataDir;
}
