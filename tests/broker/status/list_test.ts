import assert from "node:assert/strict";
import { PROTOCOL } from "../../../broker/peers/handshake.ts";
import { planRecovery } from "../../../broker/cluster/recovery.ts";
import { DataDirectory } from "../../../storage/data_directory.ts";
import { Site } from "../../sim/cluster/site.ts";
import { Drive } from "../../sim/drive.ts";
import { httpOf } from "../http/support.ts";

const PASSWORD = "the password of this shop";
const ADMIN = { authorization: `Basic ${btoa(`admin:${PASSWORD}`)}` };
const damage = (records) => ({ kind: "damaged-records", topic: "orders", records, summary: "Damaged" });
const problemsAt = async (box, headers?) => (await httpOf(box.machine).get("/cluster", headers)).problemDetails;
const kindsAt = async (box) => (await problemsAt(box)).map(({ kind }) => kind);
const acknowledge = async (box, ...ids) =>
  (await httpOf(box.machine).post("/cluster/acknowledge", { ids })).acknowledged;

Deno.test("a loss shows everywhere at once, outlasts its finder, and ends only when all of it was seen", async () => {
  using site = await Site.form(3);
  const [finder, other, third] = site.boxes;
  await finder.services.problems.reportLoss(damage(3));
  const [seen] = await problemsAt(other);
  assert.deepEqual([seen.kind, seen.nodeId, seen.topic, seen.loss.records], [
    "damaged-records",
    finder.nodeId,
    "orders",
    3,
  ]);
  await third.services.problems.reportLoss(damage(4));
  await site.sleep(2000);
  assert.deepEqual(await acknowledge(other, seen.loss.id), []);

  await finder.stop();
  await site.sleep(2000);
  assert.deepEqual(await other.http("/readyz"), {
    status: 200,
    body: { status: "ready", problems: ["damaged-records", "node-down"] },
  });
  const metrics = await (await httpOf(other.machine).send("GET", "/metrics")).text();
  assert.match(metrics, /^rivulet_healthy 0$/m);
  assert.match(metrics, /^rivulet_problems\{kind="damaged-records"\} 1$/m);
  assert.match(metrics, /^rivulet_critical_problems 1$/m);
  assert.match(metrics, /^rivulet_lost_records\{kind="damaged-records",topic="orders"\} 7$/m);

  const [{ loss }] = await problemsAt(third);
  assert.deepEqual(await acknowledge(other, loss.id), [loss.id]);
  await finder.start();
  await site.untilHealthy();
  for (const box of site.boxes) assert.deepEqual(await kindsAt(box), []);
  assert.deepEqual((await finder.http("/readyz")).body, { status: "ready" });
});

Deno.test("one node's condition shows on the others, and a node that does not answer is not healthy", async () => {
  using site = await Site.form(3, { settings: { "broker.session.timeout.ms": 30_000 } });
  const [ailing, asked] = site.boxes.filter((box) => box !== site.controller);
  const slow = { kind: "slow-disk", severity: "warning", summary: "/data is slow", effect: "", nextStep: "Check it" };
  const watch = ailing.services.problems.watch(() => [slow]);
  assert.deepEqual((await asked.http("/cluster")).body.problems, [`Node ${ailing.nodeId}: /data is slow; check it`]);
  watch[Symbol.dispose]();
  assert.deepEqual(await kindsAt(asked), []);

  ailing.process.pause();
  assert.deepEqual((await problemsAt(asked)).map(({ kind, nodeId }) => [kind, nodeId]), [
    ["node-silent", ailing.nodeId],
  ]);
});

Deno.test("a wrong secret is named as the cause, and recover is not suggested", async () => {
  using site = await Site.form(3);
  const [box, other] = site.boxes;
  await box.stop();
  box.start({ "cluster.secret": "the secret of another shop" });
  await site.sleep(60_000);
  const { status, body } = await box.http("/readyz");
  assert.equal(status, 503);
  assert.match(body.message, /secret is not this node's; give both the same RIVULET_CLUSTER_SECRET; [^.]*$/);
  assert(body.problems.includes("wrong-secret"));
  assert.doesNotMatch(JSON.stringify(await box.http("/cluster")), /recover|another shop/);
  assert.deepEqual(site.logged(/cluster recover/), []);
  assert((await kindsAt(other)).includes("wrong-secret"));
});

const UPLINK = { "uplink.bootstrap.servers": "10.9.9.9:9092", "uplink.topics": "orders,sales" };
for (
  const [settings, change, expected] of [
    [UPLINK, { "uplink.topics": "orders" }, /uplink\.topics \(.*orders,sales on node \d and \d/],
    [UPLINK, { "uplink.topics": undefined, "uplink.bootstrap.servers": undefined }, /uplink\.topics \(.*none on/],
    [UPLINK, { "uplink.topics": "sales,orders" }, /^$/],
    [{}, { "admin.password": PASSWORD, "listeners": "SASL_PLAINTEXT://:9092" }, /authentication \(.*disabled on/],
  ]
) {
  Deno.test(`nodes are compared when one is given ${Object.entries(change)[0].join("=")}`, async () => {
    using site = await Site.form(3, { settings });
    const [box, other] = site.boxes;
    await box.stop();
    await box.start(change);
    await site.untilHealthy();
    const found = (await problemsAt(other, ADMIN)).filter(({ kind }) => kind === "nodes-differ");
    assert.match(found.map(({ summary }) => summary).join(), expected);
    assert(!JSON.stringify(found).includes(PASSWORD));
  });
}

Deno.test("a partition whose only replica was wiped starts again as a loss", async () => {
  using site = await Site.form(3, { settings: { "node.replacement.delay.ms": 5000 } });
  await site.createTopic("orders", { replicationFactor: 1 });
  await site.produce("orders", ["a"]);
  const holder = site.leader("orders");
  holder.cutPower();
  holder.machine.drive = new Drive();
  await holder.start({ "node.id": holder.nodeId });
  await site.untilHealthy();
  for (const box of site.boxes) {
    assert.deepEqual((await problemsAt(box)).map(({ kind, topic, loss }) => [kind, topic, loss.records]), [
      ["partition-lost", "orders", null],
    ]);
  }
});

Deno.test("an unclean election is a loss", async () => {
  using site = await Site.form(3, { settings: { "unclean.leader.election.enable": true, "min.insync.replicas": 1 } });
  await site.createTopic("orders", { replicationFactor: 2 });
  const [leader, [follower]] = [site.leader("orders"), site.followers("orders")];
  await follower.stop();
  await site.produce("orders", ["a"]);
  leader.kill();
  await follower.start();
  await site.world.until("the election", () => site.leader("orders") === follower);
  await leader.start();
  await site.untilHealthy();
  assert.deepEqual(await kindsAt(leader), ["unclean-election"]);
});

Deno.test("cluster recover keeps the losses, and adds the partitions that the survivor lacked", async () => {
  using site = await Site.form(3);
  await site.createTopic("sales", { replicationFactor: 1 });
  await site.produce("sales", ["a"]);
  const survivor = site.boxes.find((box) => box !== site.leader("sales"));
  await site.leader("sales").services.problems.reportLoss(damage(3));
  await site.sleep(2000);
  for (const box of site.boxes) box.cutPower();
  {
    using directory = await DataDirectory.open(survivor.machine.spawn().host, "/data", "recover");
    await (await planRecovery(directory)).carryOut();
  }
  await survivor.start();
  await site.untilHealthy();
  assert.deepEqual((await problemsAt(survivor)).map(({ kind, topic }) => [kind, topic]), [
    ["damaged-records", "orders"],
    ["partition-lost", "sales"],
  ]);
});

Deno.test("during an upgrade the releases are said to differ, and a loss shows but waits for the last node", async () => {
  using restore = new DisposableStack();
  const { version } = PROTOCOL;
  restore.defer(() => PROTOCOL.version = version);
  PROTOCOL.version = 1;
  using site = await Site.form(3);
  PROTOCOL.version = version;
  const upgrade = async (box) => {
    await box.stop();
    await box.start();
    await site.untilHealthy();
  };
  const [finder, other, last] = site.boxes;
  await upgrade(finder);
  await finder.services.problems.reportLoss(damage(3));
  await upgrade(finder);
  await upgrade(other);
  assert.deepEqual(await kindsAt(other), ["damaged-records", "nodes-differ"]);
  const [{ loss }] = await problemsAt(other);
  await assert.rejects(acknowledge(other, loss.id), new RegExp(`upgrade node ${last.nodeId} first`));
  assert.deepEqual(site.image.losses.open, []);

  await upgrade(last);
  await site.sleep(2000);
  assert.deepEqual(await acknowledge(other, loss.id), [loss.id]);
  assert.deepEqual(await kindsAt(finder), []);
});
