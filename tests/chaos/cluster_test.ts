import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SeededRandom } from "../sim/random.ts";
import { FAULTS } from "./faults.ts";
import { NumberedLoad } from "./numbered_load.ts";
import { NumberedProducer, PARTITIONS, PRODUCER_BUILDS } from "./numbered_producer.ts";
import { ScratchDisk } from "./scratch_disk.ts";
import { SHOP_12, siteTest, untilWhole } from "./site.ts";
import { until } from "./until.ts";

const SEED = Number(Deno.env.get("CHAOS_SEED") ?? 1);
const SECONDS = Number(Deno.env.get("CHAOS_SECONDS") ?? 600);
const FAULT_NAMES = Object.keys(FAULTS).filter((name) => name.match(Deno.env.get("CHAOS_FAULT") ?? ""));
/** The Java clients ask for the list of brokers every second, and must know all three before the next one fails. */
const RELEARNING_MS = 1500;
const NEEDS = ["java", "mvn", "python3", "go"];

siteTest(`${SECONDS} s of faults lose, duplicate and reorder nothing (seed ${SEED})`, NEEDS, async (site) => {
  assert(FAULT_NAMES.length > 0, `CHAOS_FAULT matches none of these: ${Object.keys(FAULTS).join(", ")}`);
  const { nodes, disks, load } = await openShop(site, SHOP_12);
  const producers = await Array.fromAsync(Object.keys(PRODUCER_BUILDS), (topic) => startProducer(site, topic));
  const random = new SeededRandom(SEED);
  const linger = () => sleep(random.fraction() * 3000);
  const pausesMs = new Map();

  const endMs = performance.now() + SECONDS * 1000;
  for (const name of dealt(FAULT_NAMES, random)) {
    if (performance.now() > endMs) break;
    const order = shuffled(nodes, random);
    const writesResume = async () => {
      const startMs = performance.now();
      await load.untilNewRecordsAre("acknowledged");
      pausesMs.getOrInsert(name, []).push(Math.round(performance.now() - startMs));
    };
    await Promise.all([linger(), sleep(RELEARNING_MS)]);
    console.log(`${new Date().toISOString()} ${name}, starting with ${order[0].box.address}`);
    await FAULTS[name]({ nodes: order, disks, linger, writesResume });
    await untilWhole(nodes);
    await load.untilNewRecordsAre("committed");
    for (const producer of producers) await producer.untilNewRecordsAreAcknowledged();
  }

  for (const producer of producers) {
    console.log(`${producer.topic} had ${await producer.finish()} records acknowledged.`);
  }
  const records = await load.finish(addressesOf(nodes));
  await until("the replicas to agree", () => logNames(nodes[0]).every((name) => replicasAgree(nodes, name)), 1000);
  assert.equal(logNames(nodes[0]).length, (1 + producers.length) * PARTITIONS + 3);
  for (const producer of producers) {
    for (let index = 0; index < PARTITIONS; index++) {
      producer.checkLog(index, readLog(nodes[0], `${producer.topic}-${index}`));
    }
  }
  for (const node of nodes) assert.doesNotMatch(node.log, /Dropping committed|damaged/);

  console.log(`Java's ${records} records were acknowledged and read back. Milliseconds until writes resumed:`);
  console.table(Object.fromEntries(Array.from(pausesMs, ([name, times]) => [name, summary(times)])));
});

siteTest("the same load finds a loss after a power cut with write.caching=true", NEEDS, async (site) => {
  const { nodes, disks, load } = await openShop(site, [...SHOP_12, "--set", "write.caching=true"]);
  const writesResume = () => load.untilNewRecordsAre("committed");

  await assert.rejects(async () => {
    for (let cut = 0; cut < 5; cut++) await FAULTS["power cut"]({ nodes, disks, writesResume });
  }, /Broken promise/);
});

/** Three boxes with a disk each, under load. */
async function openShop(site, args) {
  const disks = [];
  for (const box of await site.addBoxes(3)) {
    disks.push(site.cleanup.use(await ScratchDisk.make(4096)));
    await site.start(box, { args, home: disks.at(-1).path });
  }
  const { nodes } = site;
  await untilWhole(nodes);
  const load = site.cleanup.use(await NumberedLoad.start(site.till, addressesOf(nodes)));
  await load.untilNewRecordsAre("committed");
  return { nodes, disks, load };
}

async function startProducer({ nodes, till, cleanup }, topic) {
  const body = JSON.stringify({ name: topic, partitions: PARTITIONS });
  await till.run(["curl", "--fail", "--noproxy", "*", "--json", body, `http://${nodes[0].box.address}:8082/topics`]);
  const producer = cleanup.use(await NumberedProducer.start(till, addressesOf(nodes), topic));
  await producer.untilNewRecordsAreAcknowledged();
  return producer;
}

function addressesOf(nodes) {
  return nodes.map(({ box }) => `${box.address}:9092`).join();
}

function logNames({ dataDir }) {
  return readdirSync(dataDir).filter((name) => /^(readings|librdkafka|franz-go|__consumer_offsets)-\d+$/.test(name));
}

function readLog({ dataDir }, name) {
  const segments = readdirSync(join(dataDir, name)).filter((file) => file.endsWith(".log")).sort();
  return Buffer.concat(segments.map((file) => readFileSync(join(dataDir, name, file))));
}

/** Byte for byte, wherever each has rolled its segments. Only the log of the groups ever drops its oldest. */
function replicasAgree(nodes, name) {
  const logs = nodes.map((node) => readLog(node, name));
  const shortest = logs.reduce((a, b) => a.length <= b.length ? a : b);
  return logs.every((log) => shortest.equals(name.startsWith("__") ? log.subarray(-shortest.length) : log));
}

/** Like cards from a pack: none comes again before all have come. */
function* dealt(items, random) {
  while (true) yield* shuffled(items, random);
}

function shuffled(items, random) {
  return items.map((item) => [random.fraction(), item]).sort(([a], [b]) => a - b).map(([, item]) => item);
}

function summary(times) {
  const sorted = times.toSorted((a, b) => a - b);
  return { count: sorted.length, median: sorted[sorted.length >> 1], longest: sorted.at(-1) };
}
