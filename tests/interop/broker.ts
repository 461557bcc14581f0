import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startKafka, startKafkaCluster, startRivulet, startRivuletCluster } from "../../scripts/harness/processes.ts";

/** `INTEROP_BROKER=kafka` runs the suite against Apache Kafka, which shows that it expects nothing but Kafka's ways. */
export const AGAINST_KAFKA = Deno.env.get("INTEROP_BROKER") === "kafka";

export const startBroker = AGAINST_KAFKA ? startKafka : startRivulet;
export const startCluster = AGAINST_KAFKA ? startKafkaCluster : startRivuletCluster;

/** In the order of their numbers in a batch's attributes. */
export const CODECS = ["none", "gzip", "snappy", "lz4", "zstd"];

/**
 * One broker for all the tests of a file, which therefore use distinct topics and groups. Clients retry past many
 * faults, so Rivulet must also end the file having logged no complaint but the one that its tests provoke.
 */
export function sharedBroker(properties?, provoked?) {
  const broker = {};
  Deno.test.beforeAll(async () => void Object.assign(broker, await startBroker({ properties })));
  Deno.test.afterAll(async () => {
    await using started = broker.pid && broker;
    if (!started || AGAINST_KAFKA) return;
    const { code, stderr } = await started.stop();
    assert.equal(code, 0, stderr);
    const complaints = stderr.match(/^\S+ (WARN|ERROR|FATAL).*/gm) ?? [];
    assert.deepEqual(complaints.filter((line) => !provoked?.test(line)), []);
  });
  return broker;
}

/** A node's death earns warnings from the others, but nothing worse. */
export function assertNoErrorLogged(cluster) {
  if (AGAINST_KAFKA) return;
  for (const node of cluster.nodes) assert.deepEqual(node.output().match(/^\S+ (ERROR|FATAL).*/gm), null);
}

export function firstSegment(broker, topic) {
  return join(broker.dataDir, `${topic}-0`, "00000000000000000000.log");
}

/** The codecs of the stored batches. A client that doubts the broker's support falls back to none without failing. */
export async function storedCodecs(broker, topic) {
  const [LENGTH_POSITION, LENGTH_END, ATTRIBUTES_POSITION] = [8, 12, 21];
  const segment = new DataView((await Deno.readFile(firstSegment(broker, topic))).buffer);
  const codecs = new Set();
  for (let batch = 0; batch < segment.byteLength; batch += LENGTH_END + segment.getInt32(batch + LENGTH_POSITION)) {
    codecs.add(CODECS[segment.getInt16(batch + ATTRIBUTES_POSITION) & 0b111]);
  }
  return codecs;
}

/** Repeats `check` until it stops throwing, for what a client or broker does in the background. */
export async function eventually(check, timeoutMs = 30_000) {
  const deadlineMs = performance.now() + timeoutMs;
  // A failed assertion is costly to describe, so a long wait checks less often.
  for (let pauseMs = 20;; pauseMs = Math.min(pauseMs + 5, 100)) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadlineMs) throw error;
      await sleep(pauseMs);
    }
  }
}
