/** Work that a broker does by itself, timed from the request that starts it until its files or metadata show it done. */
import assert from "node:assert/strict";
import { crc32 } from "node:zlib";
import { setTimeout as sleep } from "node:timers/promises";
import { readBatchHeader } from "../protocol/batch.ts";
import { recordsIn } from "../protocol/records.ts";
import { segmentsOf, syncDisk } from "./data_files.ts";
import { assignReplicas, configureTopic } from "./light_client.ts";
import type { Load } from "./load.ts";
import { leaderPorts, producing, TIMEOUT_SECONDS } from "./replay/loads.ts";
import { sum } from "./statistics.ts";
import { batchOf, WireClient } from "./wire_client.ts";

const POLL_INTERVAL_MS = 10;
const COPIED_BATCHES = 20_000;

const KEYS = 200_000;
const KEYED_BATCHES = 9300;
const RECORDS_IN_BATCH = 130;
/** Rivulet compacts only up to its last checkpoint, which follows a write within 5 s. */
const SETTLE_MS = 5200;
const SEGMENTS = { "segment.bytes": `${16 << 20}` };

/** A second node is given a replica of a partition that holds 16 KB batches, and is timed until it is in sync. */
export const catchingUp: Load = {
  unit: "MB",
  partitions: 1,
  replicationFactor: 1,
  topicConfig: { "min.insync.replicas": "1" },
  runsOnce: true,
  async prepare(site, topic) {
    const { target, brokers, client } = site;
    const filling = await producing({ partitions: 1, batchBytes: 16_000, inFlight: 50 }).prepare(site, topic);
    const { bytes } = await filling.run({ seconds: TIMEOUT_SECONDS, requests: COPIED_BATCHES });
    const partition = async () => (await client.topic(topic)).partitions[0];
    const { leaderId } = await partition();
    const followerId = (await client.metadata([])).brokers.find(({ nodeId }) => nodeId !== leaderId)!.nodeId;
    return {
      beforeRun: () => syncDisk(brokers[0].dataDir),
      async run() {
        await assignReplicas(target, topic, [leaderId, followerId]);
        const seconds = await secondsUntil(async () => (await partition()).isrNodes.includes(followerId));
        return { seconds, count: bytes! / 1e6 };
      },
      async verify() {
        await filling.verify();
        const sizeOf = (dataDir: string) => sum(segmentsOf(dataDir, topic).map(({ size }) => size));
        const holders = () => brokers.filter(({ dataDir }) => sizeOf(dataDir) === bytes);
        await secondsUntil(() => holders().length === 2);
        const [first, second] = holders().map(({ dataDir }) =>
          segmentsOf(dataDir, topic).reduce((crc, { path }) => crc32(Deno.readFileSync(path), crc), 0)
        );
        assert.equal(first, second, "The replicas differ");
      },
    };
  },
};

/** A log in which each key occurs about six times, at random, is switched to `cleanup.policy=compact`. */
export const compacting: Load = {
  unit: "MB",
  partitions: 1,
  topicConfig: SEGMENTS,
  runsOnce: true,
  async prepare({ target, brokers: [{ dataDir }], client }, topic) {
    const { keys, batches } = keyedLog ??= makeKeyedLog();
    await leaderPorts(client, topic, 1);
    using writer = await WireClient.connect(target, topic);
    await Promise.all(batches.map((batch) => writer.produce(batch)));
    const sealed = segmentsOf(dataDir, topic);
    const activeOffset = sealed.pop()!.baseOffset;
    const last = sealed.at(-1)!;
    return {
      beforeRun: async () => void await Promise.all([syncDisk(dataDir), sleep(SETTLE_MS)]),
      async run() {
        await configureTopic(target, topic, { ...SEGMENTS, "cleanup.policy": "compact" });
        // Both brokers go through the segments in order, and have room for all keys in one pass.
        const isShrunk = ({ path, size }: typeof last) => path === last.path && size < last.size;
        const seconds = await secondsUntil(() => segmentsOf(dataDir, topic).some(isShrunk));
        return { seconds, count: sum(sealed.map(({ size }) => size)) / 1e6 };
      },
      async verify() {
        const latest = new Map(keys.slice(0, activeOffset).map((key, offset) => [key, offset]));
        const expected = [...keys.keys()].filter((offset) =>
          offset >= latest.get(keys[offset])! || offset >= activeOffset
        );
        using reader = await WireClient.connect(target, topic);
        const stored = await storedOffsets(reader, keys.length);
        assert.ok(stored.join() === expected.join(), "Compaction has not left exactly the latest record of each key");
      },
    };
  },
};

/** Kept, because encoding it takes longer than compacting it. */
let keyedLog: ReturnType<typeof makeKeyedLog> | undefined;

function makeKeyedLog(): { keys: number[]; batches: Uint8Array[] } {
  const keys = Array.from({ length: KEYED_BATCHES * RECORDS_IN_BATCH }, () => Math.floor(Math.random() * KEYS));
  let offset = 0;
  const nextKey = () => `sensor-${keys[offset++]}`;
  return { keys, batches: Array.from({ length: KEYED_BATCHES }, () => batchOf(RECORDS_IN_BATCH, 100, nextKey)) };
}

async function storedOffsets(reader: WireClient, endOffset: number): Promise<number[]> {
  const offsets = [];
  for (let offset = 0; offset < endOffset;) {
    for (let bytes = await reader.fetch(offset, 1 << 20); bytes.length > 0;) {
      const { size, nextOffset } = readBatchHeader(bytes);
      if (!(size > 0 && size <= bytes.length)) break;
      for (const record of recordsIn(bytes)) offsets.push(record.offset);
      [offset, bytes] = [nextOffset, bytes.subarray(size)];
    }
  }
  return offsets;
}

async function secondsUntil(isDone: () => boolean | Promise<boolean>): Promise<number> {
  const startMs = performance.now();
  const seconds = () => (performance.now() - startMs) / 1000;
  while (!await isDone()) {
    assert.ok(seconds() < TIMEOUT_SECONDS, "The broker has not finished");
    await sleep(POLL_INTERVAL_MS);
  }
  return seconds();
}
