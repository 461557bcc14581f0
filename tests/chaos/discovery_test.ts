import assert from "node:assert/strict";
import { join } from "node:path";
import { Process } from "../../scripts/harness/command.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { SHOP_12, siteTest, untilWhole } from "./site.ts";

const MULTICAST = "ip daddr 224.0.0.0/4";

const discoveryTest = (name, test) => siteTest(name, ["kcat"], test);

discoveryTest("one command on three boxes with no default route makes a cluster", async (site) => {
  const nodes = await site.startOn(await site.addBoxes(3));
  await untilWhole(nodes);

  await produce(site.till, nodes[0].box.address, "tea");
  assert.deepEqual(await consume(site.till, nodes[2].box.address), ["tea"]);
  for (const { box, log } of nodes) {
    assert.equal((await box.run(["ip", "route", "show", "default"])).stdout, "");
    assert.doesNotMatch(log, /mDNS/);
  }
});

discoveryTest("boxes that start before they have addresses meet once they do", async (site) => {
  const boxes = await site.addBoxes(3);
  for (const box of boxes) await box.loseAddress();
  const nodes = await site.startOn(boxes);
  for (const node of nodes) await node.untilLogged(/Waiting for/);

  for (const box of boxes) await box.takeNewAddress();
  await untilWhole(nodes);
});

discoveryTest("a cluster outlives a change of all three addresses, running or switched off", async (site) => {
  const nodes = await site.startOn(await site.addBoxes(3));
  await untilWhole(nodes);
  await produce(site.till, nodes[0].box.address, "tea");

  await Promise.all(nodes.map(({ box }) => box.takeNewAddress()));
  await untilWhole(nodes);
  await produce(site.till, nodes[1].box.address, "milk");

  await Promise.all(nodes.map((node) => node.kill()));
  await Promise.all(nodes.map(({ box }) => box.takeNewAddress()));
  for (const node of nodes) node.start();
  await untilWhole(nodes);
  assert.deepEqual(await consume(site.till, nodes[2].box.address), ["tea", "milk"]);
});

discoveryTest("two clusters on one LAN stay apart, even with one secret", async (site) => {
  const shop12 = await site.startOn(await site.addBoxes(3));
  const shop13 = await site.startOn(await site.addBoxes(3), {
    args: SHOP_12.with(SHOP_12.indexOf("shop-12"), "shop-13"),
  });
  const [[view12], [view13]] = await Promise.all([untilWhole(shop12), untilWhole(shop13)]);
  assert.notEqual(view12.clusterId, view13.clusterId);

  await produce(site.till, shop12[0].box.address, "tea");
  await produce(site.till, shop13[0].box.address, "milk");
  assert.deepEqual(await consume(site.till, shop12[1].box.address), ["tea"]);
  assert.deepEqual(await consume(site.till, shop13[1].box.address), ["milk"]);
  for (const { log } of site.nodes) assert.doesNotMatch(log, /Refusing/);
});

discoveryTest("a wrong secret is refused, and both sides say why", async (site) => {
  const members = await site.startOn(await site.addBoxes(3));
  await untilWhole(members);

  const stranger = await site.start(await site.lan.addBox(), { secret: "not what the other boxes were told" });
  const refusalOf = ({ box }) => new RegExp(`Refusing the node at ${RegExp.escape(box.address)}\\b.*cluster secret`);
  for (const member of members) {
    await member.untilLogged(refusalOf(stranger));
    await stranger.untilLogged(refusalOf(member));
    assert.equal((await member.status()).nodes.length, 3);
  }
  assert.equal((await stranger.status()).clusterId, null);
});

discoveryTest("where multicast is blocked, nodes name --peers as the remedy, and it works", async (site) => {
  const boxes = await site.addBoxes(3);
  for (const box of boxes) await box.drop("output", MULTICAST);
  for (const node of await site.startOn(boxes)) {
    await node.untilLogged(/no interface can multicast.*--peers/);
    await node.untilLogged(/Waiting for/);
    assert.equal((await node.status()).clusterId, null);
    await node.stop();
    assert.equal(node.log.match(/can multicast/g).length, 1);
  }

  const peers = boxes.map(({ address }) => `${address}:9192`).join();
  await untilWhole(await site.startOn(boxes, { args: [...SHOP_12, "--peers", peers] }));
  await produce(site.till, boxes[0].address, "tea");
  assert.deepEqual(await consume(site.till, boxes[2].address), ["tea"]);
});

discoveryTest("three Kafka server.properties files make a cluster on one machine's loopback", async (site) => {
  const box = await site.lan.addBox();
  await box.loseAddress();
  for (const id of [0, 1, 2]) {
    const home = await temporaryDirectory(site.cleanup);
    const properties = [
      `broker.id=${id}`,
      `listeners=PLAINTEXT://localhost:${9092 + id}`,
      `log.dirs=${join(home, "kafka-logs")}`,
      "zookeeper.connect=localhost:2181",
    ];
    await Deno.writeTextFile(join(home, "server.properties"), properties.join("\n"));
    const node = await site.start(box, { home, args: ["server.properties", "--cluster", "shop-12", "--expect", "3"] });
    node.httpPort += id;
  }

  assert.deepEqual((await untilWhole(site.nodes)).map(({ nodeId }) => nodeId), [0, 1, 2]);
  await produce(box, "127.0.0.1:9092", "tea");
  assert.deepEqual(await consume(box, "127.0.0.1:9094"), ["tea"]);
});

discoveryTest("a node shares port 5353, ignores junk, and answers a burst of queries sparingly", async (site) => {
  const boxes = await site.addBoxes(3);
  const script = join(import.meta.dirname, "noisy_neighbour.ts");
  const command = boxes[0].inside([Deno.execPath(), "run", "-A", "--quiet", script, boxes[0].address]);
  await using neighbour = new Process(command);
  await neighbour.until("its socket", () => neighbour.stdout);
  const nodes = await site.startOn(boxes);
  await untilWhole(nodes);

  neighbour.closeInput();
  const { stdout } = await neighbour.succeed();
  const { queries, answers, seconds } = JSON.parse(stdout.trim().split("\n").at(-1));
  assert.ok(
    answers >= 3 && answers <= Math.ceil(seconds) + 1,
    `${answers} answers to ${queries} queries in ${seconds} s`,
  );
  await untilWhole(nodes);
  for (const { log } of nodes) assert.doesNotMatch(log, /mDNS/);
});

async function produce(box, broker, line) {
  await box.run(["kcat", "-b", broker, "-t", "orders", "-P", "-X", "enable.idempotence=true"], { input: line });
}

async function consume(box, broker) {
  const { stdout } = await box.run(["kcat", "-b", broker, "-t", "orders", "-C", "-e", "-q"]);
  return stdout.trim().split("\n");
}
