import assert from "node:assert/strict";
import { startKafka } from "../../scripts/harness/brokers.ts";
import { Process } from "../../scripts/harness/command.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { FAULTS } from "./faults.ts";
import { ScratchDisk } from "./scratch_disk.ts";
import { SHOP_12, siteTest, untilWhole } from "./site.ts";
import { until } from "./until.ts";

const RECORDS = 1_000_000;
const KEYS = 100;

siteTest("a million records reach Apache Kafka exactly once and in order, through faults on both sides", [
  "java",
  "mvn",
  "kcat",
], async (site) => {
  const { cleanup, nodes, till } = site;
  const core = await site.lan.addBox();
  const remote = {
    dataDir: await temporaryDirectory(cleanup),
    host: core.address,
    port: 9092,
    wrapper: core.inside([]),
  };
  let kafka = cleanup.use(await startKafka(remote));

  const settings = {
    "num.partitions": 3,
    "uplink.bootstrap.servers": kafka.bootstrapServers,
    "uplink.topics": "readings",
    // Slow enough for every fault to meet a transaction that is under way.
    "uplink.compression.type": "none",
    "uplink.max.bytes.per.second": 1_000_000,
  };
  const args = [...SHOP_12, ...Object.entries(settings).flatMap(([key, value]) => ["--set", `${key}=${value}`])];
  const disks = [];
  for (const box of await site.addBoxes(3)) {
    disks.push(cleanup.use(await ScratchDisk.make(1024)));
    await site.start(box, { args, home: disks.at(-1).path });
  }
  await untilWhole(nodes);

  const kcat = (servers, line) =>
    cleanup.use(new Process(till.inside(["kcat", "-b", servers, "-t", "readings", ...line.split(" ")])));
  const producer = kcat(nodes.map(({ box }) => `${box.address}:9092`).join(), "-P -E -K: -X enable.idempotence=true");
  // A node that has just been started does not answer yet.
  const ask = (path) =>
    until(path, async () => (await Promise.all(nodes.map((node) => node.get(path)))).find(Boolean), 200);
  const status = () => ask("/uplink");
  const untilMoving = async () => {
    const { lastSuccessMs } = await status();
    await until("the uplink to move", async () => (await status()).lastSuccessMs > (lastSuccessMs ?? 0), 200, 180_000);
  };
  const killAndStart = async (nodeId) => {
    const views = await untilWhole(nodes);
    await FAULTS["kill -9"]({
      nodes: [nodes[views.findIndex((view) => view.nodeId === nodeId)]],
      writesResume: untilMoving,
      linger() {},
    });
  };
  const faults = {
    async "the link is cut"() {
      await core.drop("input", "iifname eth0");
      await until("the uplink to notice", async () => (await status()).state === "down", 500, 180_000);
      await core.heal();
    },
    "the sender is killed": async () => await killAndStart((await status()).nodeId),
    "a leader is killed": async () => await killAndStart((await ask("/topics/readings/partitions/1")).leader),
    "the site loses power": () => FAULTS["power cut"]({ nodes, disks, writesResume() {} }),
    async "the remote restarts"() {
      await kafka.stop();
      kafka = cleanup.use(await startKafka(remote));
    },
    async "the remote is killed"() {
      await kafka.kill();
      kafka = cleanup.use(await startKafka(remote));
    },
  };

  let sent = 0;
  const sendUpTo = (end) =>
    producer.write(Array.from({ length: end - sent }, () => `${sent % KEYS}:${sent++}\n`).join(""));
  sendUpTo(RECORDS / 2);
  for (const [name, fault] of Object.entries(faults)) {
    await untilMoving();
    const { backlog } = await status();
    assert(backlog > 0, `Nothing was under way when ${name}`);
    console.log(`${new Date().toISOString()} ${name}, with ${backlog} records waiting`);
    sendUpTo(sent + Math.floor(RECORDS / 2 / Object.keys(faults).length));
    await fault();
  }
  sendUpTo(RECORDS);
  producer.closeInput();
  await producer.succeed(120_000);
  await untilWhole(nodes);
  await until("the backlog to drain", async () => (await status()).backlog === 0, 500, 300_000);

  const read = async (isolation, ending) => {
    const { stdout } = await kcat(kafka.bootstrapServers, `-C -q ${ending} -X isolation.level=${isolation}`).succeed(
      120_000,
    );
    return stdout.trimEnd().split("\n").map(Number);
  };
  // The first read waits for the last transaction's markers.
  await read("read_committed", `-c ${RECORDS}`);
  const arrived = await read("read_committed", "-e");
  const next = Array.from({ length: KEYS }, (_, key) => key);
  for (const number of arrived) assert.equal(number, (next[number % KEYS] += KEYS) - KEYS);
  assert.equal(arrived.length, RECORDS);
  const aborted = (await read("read_uncommitted", "-e")).length - RECORDS;
  assert(aborted > 0, "No fault met an open transaction");
  console.log(`${RECORDS} records arrived, and ${aborted} were aborted and sent again.`);
});
