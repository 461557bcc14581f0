import assert from "node:assert/strict";
import { startKafka } from "../../scripts/harness/brokers.ts";
import { Process } from "../../scripts/harness/command.ts";
import { FAULTS } from "./faults.ts";
import { ScratchDisk } from "./scratch_disk.ts";
import { SHOP_12, siteTest, untilWhole } from "./site.ts";
import { until } from "./until.ts";

const RECORDS = 1_000_000;
const UPWARD_RECORDS = 250_000;
const KEYS = 100;
const PARTITIONS = [0, 1, 2];
const PATIENCE_MS = 300_000;

function lines(from, count, mark = "") {
  return Array.from({ length: count }, (_, at) => `${(from + at) % KEYS}:${mark}${from + at}\n`).join("");
}

/** Each number is there once, and those of a key are in order. */
function assertNumbered(numbers, count) {
  const next = Array.from({ length: KEYS }, (_, key) => key);
  for (const number of numbers) assert.equal(number, (next[number % KEYS] += KEYS) - KEYS);
  assert.equal(numbers.length, count);
}

siteTest("a million records come down from Apache Kafka once, at their offsets, through faults, while others go up", [
  "java",
  "mvn",
  "kcat",
], async (site) => {
  const { cleanup, nodes, till } = site;
  const core = await site.lan.addBox();
  const properties = { "num.partitions": PARTITIONS.length };
  const kafka = cleanup.use(await startKafka({ host: core.address, port: 9092, wrapper: core.inside([]), properties }));
  const centre = kafka.bootstrapServers;
  const kcat = (servers, line) => cleanup.use(new Process(till.inside(["kcat", "-b", servers, ...line.split(" ")])));
  const read = async (servers, topic, isolation, ending = "-e") => {
    const line = `-C -q -t ${topic} ${ending} -f %p,%o,%T,%k,%s\\n -X isolation.level=${isolation}`;
    return (await kcat(servers, line).succeed(PATIENCE_MS)).stdout.trimEnd().split("\n");
  };
  const numbersIn = (rows) => rows.map((row) => Number(row.split(",").at(-1)));

  let published = 0;
  const publisher = () => kcat(centre, "-P -t prices -K: -X transactional.id=prices -X batch.size=16384 -m 60");
  const publish = async (count) => {
    const producer = publisher();
    producer.write(lines(published, count));
    published += count;
    producer.closeInput();
    await producer.succeed(PATIENCE_MS);
  };
  // The next publisher has the same transactional id, and so aborts this one's records.
  const publishAndDie = async () => {
    await using producer = publisher();
    producer.write(lines(0, 5000, "aborted-"));
    const isOpen = async () => /aborted-/.test((await read(centre, "prices", "read_uncommitted", "-o -1 -e")).join());
    await until("the open transaction", isOpen, 500);
  };
  await publish(RECORDS / 2);

  const settings = {
    "num.partitions": PARTITIONS.length,
    "uplink.bootstrap.servers": centre,
    "uplink.topics": "readings",
    "downlink.topics": "prices",
    // Slow enough for every fault to meet records on their way, in both directions.
    "downlink.max.bytes.per.second": 300_000,
    "uplink.max.bytes.per.second": 200_000,
    "uplink.compression.type": "none",
  };
  const args = [...SHOP_12, ...Object.entries(settings).flatMap(([key, value]) => ["--set", `${key}=${value}`])];
  const disks = [];
  for (const box of await site.addBoxes(3)) {
    disks.push(cleanup.use(await ScratchDisk.make(1024)));
    await site.start(box, { args, home: disks.at(-1).path });
  }
  await untilWhole(nodes);
  const shop = nodes.map(({ box }) => `${box.address}:9092`).join();
  const sensor = kcat(shop, "-P -E -t readings -K: -X enable.idempotence=true");

  // A node that has just been started does not answer yet.
  const ask = (path) =>
    until(path, async () => (await Promise.all(nodes.map((node) => node.get(path)))).find(Boolean), 200, PATIENCE_MS);
  const copied = async () => {
    const partitions = await Promise.all(PARTITIONS.map((index) => ask(`/topics/prices/partitions/${index}`)));
    return partitions.reduce((sum, { end_offset }) => sum + end_offset, 0);
  };
  const untilMoving = async () => {
    const before = await until("the offsets", copied, 200, PATIENCE_MS);
    await until("the downlink to move", async () => await copied() > before, 200, PATIENCE_MS);
  };
  const killAndStart = async (nodeId) => {
    const views = await untilWhole(nodes);
    const victim = nodes[views.findIndex((view) => view.nodeId === nodeId)];
    await FAULTS["kill -9"]({ nodes: [victim], writesResume: untilMoving, linger() {} });
  };
  const cutLink = async (...rule) => {
    await core.drop(...rule);
    await until("the downlink to notice", async () => (await ask("/downlink")).state === "down", 500, PATIENCE_MS);
    await core.heal();
  };
  const killLeaderOf = async (index) => await killAndStart((await ask(`/topics/prices/partitions/${index}`)).leader);
  const faults = {
    "the link is cut": () => cutLink("input", "iifname eth0"),
    "a leader is killed": () => killLeaderOf(0),
    "the site loses power": () => FAULTS["power cut"]({ nodes, disks, writesResume() {} }),
    "the centre's answers are lost": () => cutLink("output", "oifname eth0"),
    "another leader is killed": () => killLeaderOf(1),
  };

  const steps = Object.keys(faults).length;
  for (const [step, [name, fault]] of Object.entries(faults).entries()) {
    await publishAndDie();
    await publish(RECORDS / 2 / steps);
    await untilMoving();
    sensor.write(lines(step * UPWARD_RECORDS / steps, UPWARD_RECORDS / steps));
    const waiting = published - await copied();
    assert(waiting > 0, `Nothing was under way when ${name}`);
    console.log(`${new Date().toISOString()} ${name}, with at least ${waiting} records waiting`);
    await fault();
  }
  sensor.closeInput();
  await sensor.succeed(PATIENCE_MS);
  await untilWhole(nodes);

  // Each first read waits for the last record.
  await read(shop, "prices", "read_committed", `-c ${RECORDS}`);
  const copy = await read(shop, "prices", "read_uncommitted");
  assertNumbered(numbersIn(copy), RECORDS);
  const original = new Set(await read(centre, "prices", "read_committed"));
  assert.equal(copy.find((row) => !original.has(row)), undefined);
  const aborted = (await read(centre, "prices", "read_uncommitted")).length - RECORDS;
  assert(aborted > 0, "The centre has no aborted records");

  await read(centre, "readings", "read_committed", `-c ${UPWARD_RECORDS}`);
  assertNumbered(numbersIn(await read(centre, "readings", "read_committed")), UPWARD_RECORDS);
  console.log(`${RECORDS} records came down, without the ${aborted} aborted ones, and ${UPWARD_RECORDS} went up.`);
});
