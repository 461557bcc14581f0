import assert from "node:assert/strict";
import { resetIdentity } from "../../../broker/cluster/identity.ts";
import { Link } from "../../../broker/peers/link.ts";
import { Wire } from "../../../broker/peers/wire.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { DataDirectory } from "../../../storage/data_directory.ts";
import { LogStore } from "../../../storage/log_store.ts";
import { Site } from "../../sim/cluster/site.ts";
import { RawClient } from "../../support/raw_client.ts";
import { utf8 } from "../../support/records.ts";

const ALONE = { cluster: undefined, expect: undefined };
const clusterIds = (site) => new Set(site.boxes.map((box) => box.services?.metadata.clusterId));

async function reset(box) {
  using directory = await DataDirectory.open(box.machine.spawn().host, "/data");
  await resetIdentity(directory, await LogStore.open(directory));
}

Deno.test("a node that waits says for what, takes no writes, and joins when the others come", async () => {
  using site = new Site({ settings: { expect: 3 } });
  const [a, b, c] = [site.addBox(), site.addBox(), site.addBox()];
  a.start();
  b.start();
  await site.sleep(10_000);
  assert.match(site.logged(/ a warn /).at(-1), /Waiting for 1 more of the 3 nodes .* so far there is 10.0.0.3:9192/);
  const { status, body } = await a.http("/readyz");
  assert.equal(status, 503);
  assert.match(body.message, /waiting for 1 more/);
  assert(await (await a.connect()).isClosedByBroker());
  await c.start();
  await site.untilHealthy();
  assert.equal((await a.http("/readyz")).status, 200);
  assert.deepEqual([...site.image.nodes.keys()].sort(), [1, 2, 3]);
});

Deno.test("without --expect a node only ever joins", async () => {
  using site = new Site();
  for (let i = 0; i < 3; i++) site.addBox().start();
  await site.sleep(60_000);
  assert.deepEqual(clusterIds(site), new Set([undefined]));
  assert.match(site.logged(/ a warn /)[0], /start its first nodes with --expect/);
  site.addBox({ expect: 3 }).start();
  await site.untilHealthy();
});

Deno.test("boxes found one cluster, however they are cut off and switched off while they do", async () => {
  for (let seed = 1; seed <= 40; seed++) {
    using site = new Site({ seed, settings: { expect: 3 } });
    const { random } = site.world;
    for (let i = 0; i < 5; i++) site.addBox().machine.drive.syncMs = [1, 100];
    for (let step = 0; step < 25; step++) {
      await site.sleep(random.between(0, 300));
      const box = random.pick(site.boxes);
      if (!box.broker) box.start();
      else if (random.chance(0.3)) box.cutPower();
      else if (random.chance(0.7)) site.lan.isolate(box.machine, [random.pick(site.boxes).machine]);
      else site.lan.heal();
    }
    site.lan.heal();
    for (const box of site.boxes) if (!box.broker) box.start();
    await site.untilHealthy();
    assert.equal(clusterIds(site).size, 1, `Seed ${seed}`);
  }
});

Deno.test("two clusters on one LAN stay apart, also when told of each other's ports", async () => {
  using site = new Site({ settings: { expect: 2, peers: [2, 3, 4, 5].map((i) => `10.0.0.${i}:9192`).join() } });
  await Promise.all(["shop", "shop", "cafe", "cafe"].map((cluster) => site.addBox({ cluster }).start()));
  assert.equal(clusterIds(site).size, 2);
  assert(site.boxes.every((box) => box.services.metadata.image.nodes.size === 2));
  assert.match(site.logged(/ a warn /)[0], /it is in cluster "cafe", and this node in "shop"/);
});

Deno.test("a wrong secret is refused, and both sides log why without flooding", async () => {
  using site = await Site.form(3);
  site.addBox({ "cluster.secret": "the secret of another shop" }).start();
  await site.sleep(120_000);
  assert.equal(site.image.nodes.size, 3);
  for (const name of "ad") assert(site.logged(new RegExp(` ${name} warn Refusing .* cluster secret`)).length > 0);
  assert(site.logged(/ a warn /).length <= 2);
  assert.deepEqual(site.logged(/secret of/), []);
});

Deno.test("the peer port answers a stranger nothing, and the Kafka port serves no peer", async () => {
  using site = await Site.form(3);
  const [{ machine: { ip: host } }] = site.boxes;
  const command = utf8(JSON.stringify({ method: "command", id: 1, body: { kind: "decommission", nodeId: 1 } }));
  const lengths = Uint8Array.of(0, 0, 0, command.length + 4, 0, 0, 0, command.length);
  for (const port of [9192, 9092]) {
    const stranger = await RawClient.connect(site.clientHost, { host, port });
    stranger.sendBytes(lengths, command);
    if (port === 9192) await stranger.frames.read(); // Its hello.
    assert(await stranger.isClosedByBroker());
  }
  await site.createTopic("orders");
  const fetched = await site.atLeader("orders", 0, (client) => client.fetch("orders", 0, { replicaId: 2 }));
  assert.equal(fetched.errorCode, 31);
  assert.equal(site.ailment, undefined);
});

Deno.test("a node whose address changes rejoins, and clients are told the new one", async () => {
  using site = await Site.form(3, { settings: { peers: "10.0.0.2:9192" } });
  const [a, , c] = site.boxes;
  c.machine.ip = "10.0.0.77";
  await site.sleep(10_000);
  await site.untilHealthy();
  const { brokers } = await (await a.connect()).call(metadataApi, { topics: [] });
  assert.deepEqual(brokers.map(({ host }) => host).sort(), ["10.0.0.2", "10.0.0.3", "10.0.0.77"]);
});

Deno.test("after a power cut the others find each other although their only seed is the box that died", async () => {
  using site = await Site.form(3, { settings: { peers: "10.0.0.2:9192" } });
  await site.sleep(5000);
  for (const box of site.boxes) box.cutPower();
  await Promise.all(site.boxes.slice(1).map((box) => box.start()));
  await site.createTopic("orders");
  assert.equal((await site.produce("orders", ["a"])).errorCode, 0);
});

Deno.test("a copy of a running node's disk is refused, and joins once its identity is reset", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  await site.produce("orders", ["a"]);
  await site.sleep(1000);
  const clone = site.addBox();
  clone.machine.drive = site.boxes[0].machine.drive.clone();
  assert.match((await clone.start()).message, /has this node's directory id.*reset-identity/);
  assert.equal(site.ailment, undefined);
  await reset(clone);
  await clone.start();
  await site.untilHealthy();
  assert.equal(clone.nodeId, 4);
  assert.deepEqual(await site.readAll("orders"), ["a"]);
});

Deno.test("copies of a disk that was booted alone, and holds no topics, form a cluster", async () => {
  using site = new Site({ settings: { expect: 3 } });
  const master = site.addBox();
  await master.start(ALONE);
  await master.stop();
  for (let i = 0; i < 2; i++) site.addBox().machine.drive = master.machine.drive.clone();
  await Promise.all(site.boxes.map((box) => box.start({ cluster: "shop", expect: 3 })));
  await site.untilHealthy();
});

Deno.test("two clusters with one name and secret never merge, and are reported as a fault", async () => {
  using site = new Site({ settings: { expect: 1 } });
  const [a, b, c] = [site.addBox(), site.addBox(), site.addBox({ expect: undefined })];
  site.lan.isolate(a.machine, [b.machine]);
  await Promise.all([a.start(), b.start()]);
  site.lan.heal();
  await site.sleep(10_000);
  c.start();
  await site.sleep(10_000);
  for (const name of "ab") {
    assert.equal(site.logged(new RegExp(` ${name} warn Two separate clusters are named shop`)).length, 1);
  }
  assert.match((await a.http("/cluster")).body.problems.join(), /Two separate clusters/);
  assert.match(site.logged(/ c warn /).at(-1), /2 separate clusters are named shop/);
  assert.equal(clusterIds(site).size, 3);
});

Deno.test("a node.id that a running node has is refused, and so is a member started alone", async () => {
  using site = await Site.form(3);
  assert.match((await site.addBox({ "node.id": 2 }).start()).message, /node.id is 2, which another running node has/);
  const [a] = site.boxes;
  await a.stop();
  assert.match((await a.start(ALONE)).message, /belongs to cluster shop; pass --cluster shop/);
});

Deno.test("a box with a node.id that is taken does not get it when the other pauses", async () => {
  using site = await Site.form(3);
  const paused = site.boxes.find((box) => box !== site.controller);
  paused.process.pause();
  await site.sleep(5000);
  const impostor = site.addBox({ "node.id": paused.nodeId });
  const outcome = impostor.start();
  await site.sleep(10_000);
  assert.match((await impostor.http("/readyz")).body.message, /passes to this box only once/);
  paused.process.resume();
  assert.match((await outcome).message, /another running node has/);
});

Deno.test("a stranger who relays a node's handshake to the controller can send nothing after it", async () => {
  using site = await Site.form(3);
  const stranger = site.world.addMachine("stranger").spawn();
  const controller = { host: site.controller.machine.ip, port: 9192 };
  const verdict = Promise.withResolvers();
  stranger.host.network.listen({ host: "0.0.0.0", port: 9192 }, async (connection) => {
    const [victim, target] = [new Wire(connection), new Wire(await stranger.host.network.connect(controller, 1000))];
    const [victimHello, targetHello] = [await victim.receive(), await target.receive()];
    await Promise.all([victim.send(targetHello.json), target.send(victimHello.json)]);
    await target.send((await victim.receive()).json);
    const { proof } = (await target.receive()).json;
    const body = { kind: "createTopic", name: "planted", partitionCount: 1, replicationFactor: null, overrides: {} };
    await target.send({ method: "command", cluster: site.controller.services.metadata.clusterId, id: 1, body });
    verdict.resolve({ proof, answer: await target.receive() });
  });
  site.boxes.find((box) => box !== site.controller).services.peers.learn({ host: stranger.machine.ip, port: 9192 });
  const { proof, answer } = await verdict.promise;
  assert.notEqual(proof, "");
  assert.equal(answer, undefined);
  assert(!site.image.topics.has("planted"));
});

Deno.test("a node with no room to store its promise gives none, and joins once there is room", async () => {
  for (let full = 0; full < 3; full++) {
    using site = new Site({ settings: { expect: 3 } });
    const boxes = [site.addBox(), site.addBox(), site.addBox()];
    site.world.lan.isolate(boxes[full].machine);
    for (const box of boxes) box.start();
    await site.sleep(1000);
    for (let i = 0; i < 2; i++) {
      boxes[full].machine.drive.fill();
      site.world.lan.heal();
      await site.sleep(5000);
    }
    boxes[full].machine.drive.free();
    if (!boxes[full].broker) boxes[full].start();
    await site.untilHealthy();
    assert.equal(site.image.nodes.size, 3);
  }
});

Deno.test("a node that is given up on while the new cluster still waits for another registers again", async () => {
  using site = new Site({ settings: { "expect": 4, "node.replacement.delay.ms": 5000 } });
  const boxes = [0, 1, 2, 3].map((id) => site.addBox({ "node.id": id }));
  const { call } = Link.prototype;
  using patch = new DisposableStack();
  patch.defer(() => Link.prototype.call = call);
  let firstToAsk;
  Link.prototype.call = function (method, request) {
    const isLate = request?.kind === "register" && request.nodeId === (firstToAsk ??= request.nodeId);
    return isLate
      ? Promise.reject(new KafkaError(ErrorCode.RequestTimedOut, "late"))
      : call.call(this, method, request);
  };
  for (const box of boxes) box.start();
  await site.sleep(10_000);
  const [, id] = /Node (\d) has joined/.exec(site.logged(/has joined/).at(-1));
  boxes[id].process.pause();
  await site.sleep(1000);
  patch.dispose();
  await site.world.until("its removal", () => site.logged(/no longer part of the cluster/).length > 0);
  boxes[id].process.resume();
  await site.untilHealthy();
});
