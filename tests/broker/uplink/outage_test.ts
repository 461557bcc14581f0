import assert from "node:assert/strict";
import { RefusalTracker } from "../../../broker/uplink/refusal_tracker.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { committedAt } from "../../sim/cluster/uplink.ts";
import { batchOf } from "../../support/records.ts";
import { setPassword } from "../../support/sasl.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { httpOf } from "../http/support.ts";
import { aclOf } from "../security/support.ts";
import { headersAt, numbers, progressAt, QUICK_CHORES, siteWithLogin, siteWithUplink } from "./support.ts";

Deno.test("no replica deletes or compacts what waits, not even one without the settings, and all do afterwards", async () => {
  using site = await siteWithUplink({
    nodes: 3,
    settings: QUICK_CHORES,
    remoteSettings: { "log.cleaner.enable": false },
  });
  await site.boxes[2].stop();
  await site.boxes[2].start({ "uplink.bootstrap.servers": undefined, "uplink.topics": undefined });
  await site.createTopic("orders", { configs: { "retention.ms": 1000 } });
  await site.createTopic("sensors.door", { configs: { "cleanup.policy": "compact", "segment.ms": 1000 } });
  const restore = site.cutLink();
  for (const value of numbers(5)) {
    for (const topic of ["orders", "sensors.door"]) {
      await site.produce(topic, [{ key: "k", value, timestamp: site.clientHost.clock.wallMs() }]);
    }
    await site.sleep(20_000);
  }
  const held = () =>
    Promise.all(
      site.boxes.flatMap((box) =>
        ["orders", "sensors.door"].map(async (topic) => (await committedAt(box, topic)).length)
      ),
    );
  assert.deepEqual(await held(), [5, 5, 5, 5, 5, 5]);
  const { state, backlog, oldestAgeMs, lastError } = await site.status();
  assert.deepEqual([state, backlog, Math.round(oldestAgeMs / 10_000)], ["down", 10, 10]);
  assert.match(lastError.message, /Cannot reach 10.9.0.1:9092/);
  assert.match((await site.boxes[2].http("/cluster")).body.problems.join(), /The uplink is down: Cannot reach/);
  assert.match(
    await (await site.http.send("GET", "/metrics")).text() +
      await (await site.boxes[1].machine.listeners.get(8082).respond(new Request("http://box/metrics"))).text(),
    /^rivulet_uplink_backlog_records 10$/m,
  );

  restore();
  await site.untilForwarded();
  assert.deepEqual([await site.arrived(), await site.arrived("sensors.door")], [numbers(5), numbers(5)]);
  await site.sleep(20_000);
  assert.deepEqual(await held(), [0, 1, 0, 1, 0, 1]);
});

Deno.test("a full disk refuses records rather than drop what waits, unless it is a ring, whose gap is counted", async () => {
  for (const policy of ["refuse", "delete-oldest"]) {
    using site = await siteWithUplink({
      settings: { ...QUICK_CHORES, "disk.max.bytes": 2_000_000, "disk.full.policy": policy },
    });
    await site.createTopic("orders", { configs: { "retention.bytes": 1 } });
    const restore = site.cutLink();
    let stored = 0;
    for (let i = 0; i < 150; i++) {
      if ((await site.produce("orders", [`${stored}`.padEnd(20_000)])).errorCode === ErrorCode.None) stored++;
      await site.sleep(100);
    }
    const { skipped } = await site.status();
    assert.deepEqual([stored < 150, skipped > 0], [policy === "refuse", policy !== "refuse"]);
    restore();
    assert.equal((await site.untilForwarded()).skipped, skipped);
    assert.deepEqual((await site.arrived()).map((value) => value.trim()), numbers(stored - skipped, skipped));
    assert.equal(site.logged(/Offsets 0 to \d+ of orders-0 were removed before/).length, Math.sign(skipped));
  }
});

Deno.test("a record that the remote will never take becomes a dead letter, and those around it arrive", async () => {
  using site = await siteWithUplink({ settings: { "uplink.topics": ".*", "uplink.compression.type": "none" } });
  await site.admin.createTopic("orders", { configs: { "max.message.bytes": 5000, "cleanup.policy": "compact" } });
  await site.createTopic("orders");
  const records = numbers(400).map((value) => ({ key: value, value }));
  records[100] = { key: "large", value: "x".repeat(6000) };
  records[300] = { value: "keyless" };
  await site.produce("orders", batchOf(records));
  const { deadLetters, forwarded } = await site.untilForwarded();
  assert.deepEqual([deadLetters, forwarded], [2, 398]);
  assert.deepEqual(await site.arrived(), numbers(400).filter((value) => !["100", "300"].includes(value)));
  // The remote names the one at once, and the other is found by halving.
  assert.deepEqual(await site.readAll("uplink-dead-letters"), ["keyless", records[100].value]);
  const [keyless, large] = await headersAt(site.boxes[0], "uplink-dead-letters");
  assert.deepEqual([large["rivulet-source"], keyless["rivulet-source"]], ["orders-0@100", "orders-0@300"]);
  assert.match(large["rivulet-reason"], /max.message.bytes.*\(6\d{3} bytes as sent\)/);
  assert.match(keyless["rivulet-reason"], /key/);
});

Deno.test("a refused login or topic is named, holds up only what it concerns, and is tried again", async () => {
  using site = await siteWithLogin();
  await site.untilError(/Cannot log in at 10.9.0.1:9092 as "shop"/);
  await setPassword(site.admin, "shop", "hunter2");
  await site.allow("transactionalId", "*");
  await site.untilError(/Cannot use __rivulet_uplink at the remote: Topic authorization failed/);
  await site.allow("topic", "__rivulet_uplink");
  await site.allow("topic", "orders");
  await site.untilError(/Cannot forward sensors.door: Topic authorization failed/);
  await site.admin.createTopic("sensors.door");
  await site.admin.call(createAclsApi, { creations: [aclOf("shop", "Describe", "topic", "sensors.door")] });
  await site.sleep(60_000);
  await site.http.post("/topics/orders/records", "1");
  await site.sleep(1000);
  assert.deepEqual([await site.arrived(), (await site.status()).state], [numbers(2), "held-up"]);
  await site.allow("topic", "sensors.door");
  await site.untilForwarded();
  assert.deepEqual(await site.arrived("sensors.door"), ["0"]);
  assert.deepEqual(site.logged(/hunter2/), []);
  assert(site.logged(/ a warn /).length < 10);
});

Deno.test("where transactions are refused nothing is forwarded, until the user settles for at-least-once", async () => {
  using site = await siteWithLogin();
  await setPassword(site.admin, "shop", "hunter2");
  await site.allow("topic", "*");
  await site.untilError(/refuses transactions.*rivulet-uplink-.*uplink.delivery=at-least-once/);
  await site.sleep(60_000);
  assert.deepEqual(await site.arrived(), []);
  for (const value of ["1", "2"]) {
    await site.boxes[0].stop();
    await site.boxes[0].start({ "uplink.delivery": "at-least-once" });
    await site.http.post("/topics/orders/records", value);
    await site.untilForwarded();
  }
  assert.deepEqual(await site.arrived(), numbers(3));
});

Deno.test("a progress topic that would expire is refused", async () => {
  using site = await siteWithUplink({ settings: { "uplink.progress.topic": "progress" } });
  await site.sleep(120_000);
  await site.admin.deleteTopic("progress");
  await site.admin.createTopic("progress");
  await site.http.post("/topics/orders/records", "0");
  await site.sleep(30_000);
  assert.match((await site.status()).lastError.message, /set its cleanup.policy to compact/);
  assert.deepEqual(await site.arrived(), []);
});

Deno.test("a sender that is cut off from its site, but not from the remote, gives way to its successor", async () => {
  using site = await siteWithUplink({ nodes: 3 });
  await site.createTopic("orders");
  await site.produce("orders", numbers(1));
  const { nodeId } = await site.untilForwarded();
  await site.sleep(10_000);
  const heal = site.lan.isolate(site.box(nodeId).machine, site.boxes.map(({ machine }) => machine));
  await site.sleep(10_000);
  const survivor = site.boxes.find((box) => box.nodeId !== nodeId);
  for (const value of numbers(20, 1)) {
    await survivor.http("/topics/orders/records", { method: "POST", body: value });
    await site.sleep(2000);
    assert.equal((await site.arrived()).at(-1), value);
  }
  await site.sleep(10_000);
  heal();
  await site.untilHealthy();
  await site.produce("orders", ["21"]);
  assert.equal((await site.untilForwarded()).forwarded, 22);
  assert.deepEqual(await site.arrived(), numbers(22));
});

Deno.test("a steady flow of refused records stops neither their own topic nor another", async () => {
  using site = await siteWithUplink();
  await site.admin.createTopic("sensors.door", { configs: { "cleanup.policy": "compact" } });
  for (const topic of ["orders", "sensors.door"]) await site.createTopic(topic);
  site.lan.latencyMs = [20, 20];
  for (const value of numbers(100)) {
    await site.produce("sensors.door", [{ value: "keyless" }, { key: value, value }]);
    await site.produce("orders", [value]);
  }
  for (const topic of ["orders", "sensors.door"]) assert((await site.arrived(topic)).length > 75, topic);
  assert.equal((await site.untilForwarded()).deadLetters, 100);
  assert.deepEqual([await site.arrived(), await site.arrived("sensors.door")], [numbers(100), numbers(100)]);
  assert.equal((await site.readAll("uplink-dead-letters")).length, 100);
});

Deno.test("a long run of refused records is committed piece by piece, and not remembered whole", async () => {
  using site = await siteWithUplink();
  await site.admin.createTopic("orders", { configs: { "cleanup.policy": "compact" } });
  await site.createTopic("orders");
  await site.produce("orders", batchOf(numbers(3000)));
  assert.equal((await site.untilForwarded()).deadLetters, 3000);
  const [first] = await progressAt(site.remote);
  assert(first.offset < 3000, `${first.offset}`);
});

Deno.test("attempts that are refused keep to the limit too", async () => {
  using site = await siteWithUplink({
    settings: { "uplink.max.bytes.per.second": 10_000, "uplink.compression.type": "none" },
  });
  await site.admin.createTopic("orders", { configs: { "max.message.bytes": 5000 } });
  await site.createTopic("orders");
  const startMs = site.world.nowMs;
  await site.produce("orders", batchOf(Array(6).fill("x".repeat(50_000))));
  await site.untilForwarded();
  assert(site.world.nowMs - startMs > 24_000, `${site.world.nowMs - startMs}`);
});

Deno.test("a backlog with refused records here and there drains in a few transactions", async () => {
  using site = await siteWithUplink();
  await site.admin.createTopic("orders", { configs: { "cleanup.policy": "compact" } });
  await site.createTopic("orders");
  const restore = site.cutLink();
  for (let i = 0; i < 100; i++) {
    await site.produce("orders", [{ value: "keyless" }, { key: `${i}`, value: "x".repeat(10_000) }]);
  }
  restore();
  const { deadLetters, forwarded } = await site.untilForwarded();
  assert.deepEqual([deadLetters, forwarded], [100, 100]);
  const progress = await progressAt(site.remote);
  assert(progress.length < 10, `${progress.length}`);
});

Deno.test("a timeout that has outgrown what the remote allows shrinks again", async () => {
  using site = await siteWithUplink({ remoteSettings: { "transaction.max.timeout.ms": 30_000 } });
  await site.createTopic("orders");
  await site.sleep(5000);
  const restore = site.cutLink();
  await site.produce("orders", ["0"]);
  await site.sleep(60_000);
  restore();
  await site.untilForwarded();
  assert.deepEqual(await site.arrived(), ["0"]);
});

Deno.test("a record that takes the link minutes arrives, though another topic keeps getting through", async () => {
  using site = await siteWithUplink({ settings: { "uplink.compression.type": "none" } });
  for (const topic of ["orders", "sensors.door"]) await site.createTopic(topic);
  site.lan.tap = (packet, socket) => {
    if (socket.remoteAddress.host === site.remote.machine.ip && packet.length > 100_000) socket.stall(150_000);
  };
  await site.produce("orders", ["x".repeat(100_000)]);
  for (let i = 0; i < 1200 && (await site.arrived()).length === 0; i++) {
    await site.produce("sensors.door", [`${i}`]);
    await site.sleep(1000);
  }
  assert.equal((await site.arrived()).length, 1);
});

Deno.test("a long run of records that are not sent gives local clients their turn", async () => {
  using site = await siteWithUplink();
  await site.createTopic("orders");
  const restore = site.cutLink();
  const { clusterId } = site.remote.services.metadata;
  for (const value of numbers(5)) {
    await site.http.post(`/topics/orders/records?header=rivulet-path:${clusterId}`, value);
  }
  const { router, host: { clock } } = site.boxes[0].services;
  const read = router.read.bind(router);
  const events = [];
  router.read = (request) => {
    if (request.maxBytes === 1) return read(request); // That is the status.
    events.push("read");
    clock.after(0, () => events.push("turn"));
    return Promise.resolve(results.get(request.offset));
  };
  // As from the page cache, these come without a wait.
  const partition = site.boxes[0].partition("orders").id;
  const results = new Map();
  for (let offset = 0; offset < 5; offset++) results.set(offset, await read({ ...partition, offset, maxBytes: 1 }));
  restore();
  assert.equal((await site.untilForwarded()).forwarded, 0);
  assert.deepEqual(events, Array(5).fill(["read", "turn"]).flat());
});

Deno.test("without transactions, a refused topic does not have another's records sent again and again", async () => {
  using site = await siteWithLogin({ "uplink.delivery": "at-least-once" });
  await setPassword(site.admin, "shop", "hunter2");
  for (const topic of ["__rivulet_uplink", "orders"]) await site.allow("topic", topic);
  await site.admin.createTopic("sensors.door");
  await site.admin.call(createAclsApi, { creations: [aclOf("shop", "Describe", "topic", "sensors.door")] });
  await site.untilError(/Cannot forward sensors.door/);
  await site.sleep(1000);
  const before = (await site.arrived()).length;
  for (const value of numbers(200)) {
    await site.produce("orders", [value]);
    await site.sleep(100);
  }
  await site.sleep(1000);
  assert.deepEqual((await site.arrived()).slice(before), numbers(200));
});

Deno.test("a dead letter does not keep a full disk from emptying", async () => {
  using site = await siteWithUplink({ settings: { ...QUICK_CHORES, "disk.max.bytes": 2_000_000 } });
  await site.admin.createTopic("orders", { configs: { "cleanup.policy": "compact" } });
  await site.createTopic("orders", { configs: { "retention.bytes": 1 } });
  const restore = site.cutLink();
  const isStored = async (key?) => !(await site.produce("orders", [{ key, value: "x".repeat(20_000) }])).errorCode;
  assert(await isStored());
  while (await isStored("k"));
  restore();
  assert.equal((await site.untilForwarded()).deadLetters, 1);
  await site.world.until("room", () => isStored("k"));
});

const HANGS_UP = { "socket.request.max.bytes": 700_000, "message.max.bytes": 600_000 };

Deno.test("a record over which the remote hangs up becomes a dead letter", async () => {
  using site = await siteWithUplink({ settings: { "uplink.compression.type": "none" }, remoteSettings: HANGS_UP });
  await site.admin.createTopic("orders");
  await site.createTopic("orders");
  for (const value of ["0", "x".repeat(800_000), "x".repeat(900_000), "1"]) await site.produce("orders", [value]);
  assert.equal((await site.untilForwarded()).deadLetters, 2);
  assert.deepEqual(await site.arrived(), numbers(2));
  const [letter] = await headersAt(site.boxes[0], "uplink-dead-letters");
  assert.match(letter["rivulet-reason"], /800\d{3} bytes is over the topic's max.message.bytes of 600000/);
});

Deno.test("a record that keeps costing the connection holds up no other topic, and is not given up if it may fit", async () => {
  using site = await siteWithUplink({ settings: { "uplink.compression.type": "none" }, remoteSettings: HANGS_UP });
  const others = numbers(20).map((n) => `sensors.${n}`);
  const restore = site.cutLink();
  for (const topic of others) await site.http.post(`/topics/${topic}/records`, "0");
  await site.http.post("/topics/orders/records", "x".repeat(800_000));
  restore();
  await site.sleep(30_000);
  for (const topic of others) assert.deepEqual(await site.arrived(topic), ["0"], topic);
  const { state, deadLetters, backlog } = await site.status();
  assert.deepEqual([state, deadLetters, backlog], ["held-up", 0, 1]);
  await site.remote.stop();
  await site.remote.start({ "socket.request.max.bytes": 2_000_000 });
  await site.untilForwarded();
  assert.equal((await site.arrived()).length, 1);
});

Deno.test("dead letters neither expire nor are too large for a topic that a consumer has had created", async () => {
  using site = await siteWithUplink({ settings: { "message.max.bytes": 5000 } });
  await site.admin.createTopic("orders", { configs: { "cleanup.policy": "compact" } });
  await site.createTopic("uplink-dead-letters");
  await site.createTopic("orders", { configs: { "max.message.bytes": 50_000 } });
  await site.produce("orders", ["x".repeat(10_000)]);
  assert.equal((await site.untilForwarded()).deadLetters, 1);
  const retentionMs = () => site.boxes[0].partition("uplink-dead-letters").config["retention.ms"];
  assert.equal(retentionMs(), -1);
  await site.http.patch("/topics/uplink-dead-letters", { configs: { "retention.ms": 3_600_000 } });
  await site.produce("orders", ["keyless"]);
  assert.deepEqual([(await site.untilForwarded()).deadLetters, retentionMs()], [2, 3_600_000]);
});

Deno.test("a progress topic that is lost is named, and the log says why records arrive again", async () => {
  using site = await siteWithUplink();
  await site.http.post("/topics/orders/records", "0");
  await site.untilForwarded();
  await site.admin.deleteTopic("__rivulet_uplink");
  await site.http.post("/topics/orders/records", "1");
  assert.match((await site.untilForwarded()).lastError.message, /Cannot use __rivulet_uplink at the remote/);
  assert.deepEqual(await site.arrived(), ["0", "0", "1"]);
  assert.equal(site.logged(/knows nothing of orders-0/).length, 1);
});

Deno.test("a sender that another has fenced says what may have happened", async () => {
  using site = await siteWithUplink();
  await site.http.post("/topics/orders/records", "0");
  const { siteId } = await site.untilForwarded();
  await new TransactionalRequests(`rivulet-uplink-${siteId}`).init()(site.admin);
  await site.http.post("/topics/orders/records", "1");
  assert.match((await site.untilForwarded()).lastError.message, /a copy of this site's data directory/);
  assert.deepEqual(await site.arrived(), numbers(2));
});

Deno.test("a leader that is not ready is reported only if that lasts", () => {
  let nowMs = 0;
  const reports = [];
  const refusalTracker = new RefusalTracker({ monotonicMs: () => nowMs }, (_, message) => reports.push(message));
  const errors = numbers(5).map(() => {
    nowMs += 30_000;
    refusalTracker.backOff("id", new KafkaError(ErrorCode.NotLeaderOrFollower, "not leader"));
    assert(refusalTracker.isBackingOff("id"));
    return refusalTracker.reportedErrorOf("id");
  });
  assert.deepEqual(errors, [undefined, undefined, undefined, "not leader", "not leader"]);
  assert.deepEqual(reports, ["not leader"]);
});

Deno.test("a topic is no longer held up once nothing of it waits", async () => {
  using site = await siteWithUplink({ settings: { "uplink.progress.topic": "orders" } });
  await site.createTopic("orders");
  await site.produce("orders", ["1"]);
  await site.sleep(5000);
  assert.equal((await site.status()).state, "held-up");
  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, offset: 1 }] }];
  await site.atLeader("orders", 0, (client) => client.call(deleteRecordsApi, { topics, timeoutMs: 1000 }));
  await site.sleep(40_000);
  assert.equal((await site.status()).state, "forwarding");
});

Deno.test("an uplink whose records go unanswered does not say that it works", async () => {
  using site = await siteWithUplink();
  await site.http.post("/topics/orders/records", "0");
  await site.untilForwarded();
  const restore = site.cutLink();
  await site.http.post("/topics/orders/records", "1");
  await site.sleep(17_000);
  const { state, problems } = await site.status();
  assert.deepEqual([state, problems.map(({ kind }) => kind)], ["stalled", ["uplink-down"]]);
  restore();
  assert.deepEqual((await site.untilForwarded()).problems, []);
});

Deno.test("the backlog of a partition without a leader is unknown, and not 0", async () => {
  using site = await siteWithUplink({ nodes: 3 });
  await site.createTopic("orders", { partitions: 3, replicationFactor: 1 });
  const { nodeId } = await site.untilForwarded();
  await site.boxes.find((box) => box.nodeId !== nodeId).stop();
  const { state, isBacklogKnown } = await site.status();
  assert.deepEqual([state, isBacklogKnown], ["held-up", false]);
  const metrics = await (await httpOf(site.box(nodeId).machine).send("GET", "/metrics")).text();
  assert.match(metrics, /^rivulet_uplink_up 0$/m);
  assert.doesNotMatch(metrics, /^rivulet_uplink_backlog_records/m);
});

Deno.test("a sender that looks for its place in the log is not taken for a client that is ahead of it", async () => {
  using site = await siteWithUplink();
  const [box] = site.boxes;
  const client = await box.connect();
  await client.createTopic("orders");
  await client.produce("orders", ["a"]);
  await site.untilForwarded();
  await box.stop();
  await box.start();
  await site.untilForwarded();
  await site.sleep(60_000);
  assert.deepEqual((await site.http.get("/cluster")).problems, []);
});
