import assert from "node:assert/strict";
import { clientOptionsOf } from "../../../broker/uplink/client_options.ts";
import { Codec, readBatchHeader } from "../../../protocol/batch.ts";
import { partitionForKey } from "../../../protocol/partitioner.ts";
import { committedAt, uplinkSettings } from "../../sim/cluster/uplink.ts";
import { batchOf, utf8 } from "../../support/records.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { refusal } from "../config/support.ts";
import { httpOf } from "../http/support.ts";
import { headersAt, numbers, siteWithUplink } from "./support.ts";

Deno.test("matching topics arrive whole under their prefix, compressed, with a header that names the site", async () => {
  using site = await siteWithUplink({
    settings: { "uplink.topic.prefix": "shop." },
    remoteSettings: { "log.message.timestamp.type": "LogAppendTime" },
  });
  await site.createTopic("sensors.door", { partitions: 3, configs: { "cleanup.policy": "compact" } });
  await site.http.post("/topics/sensors.door/records?partition=2&key=k&header=unit:mm&timestamp=5", "7");
  await site.http.post("/topics/sensors.door/records?partition=2&key=k&tombstone=true&timestamp=4");
  for (const topic of ["sensorsXdoor", "orders2"]) await site.http.post(`/topics/${topic}/records`, "8");
  const { siteId, forwarded, topics } = await site.untilForwarded();
  assert.deepEqual([forwarded, topics.map(({ remoteTopic }) => remoteTopic)], [2, ["shop.sensors.door"]]);
  assert.deepEqual(await committedAt(site.remote, "shop.sensors.door", 2), [
    { offset: 0, key: "k", value: "7", timestamp: 5 },
    { offset: 1, key: "k", value: null, timestamp: 4 },
  ]);
  const remote = httpOf(site.remote.machine);
  assert.deepEqual((await remote.get("/topics/shop.sensors.door/records")).records[0].headers, [
    { key: "unit", value: btoa("mm") },
    { key: "rivulet-path", value: btoa(`shop@${siteId}`) },
  ]);
  assert.deepEqual(await remote.get("/topics"), ["__rivulet_uplink", "shop.sensors.door"]);
  const { config, log } = site.remote.partition("shop.sensors.door", 2);
  assert.deepEqual(config["cleanup.policy"], ["compact"]);
  assert.equal(readBatchHeader((await Array.fromAsync(log.batches(0, log.endOffset)))[0]).codec, Codec.Zstd);
});

Deno.test("with another number of partitions at the remote, each key stays in order where the Java client would put it", async () => {
  using site = await siteWithUplink();
  await site.admin.createTopic("orders", { partitions: 5 });
  await site.createTopic("orders", { partitions: 2 });
  const records = numbers(300).map((value, n) => ({ key: `key-${n % 30}`, value }));
  for (const partition of [0, 1]) {
    await site.produce("orders", records.filter((_, n) => n % 2 === partition), { partition });
  }
  await site.untilForwarded();
  for (let index = 0; index < 5; index++) {
    const byKey = (records) => Map.groupBy(records.map(({ key, value }) => ({ key, value })), ({ key }) => key);
    const expected = records.filter(({ key }) => partitionForKey(utf8(key), 5) === index);
    assert.deepEqual(byKey(await committedAt(site.remote, "orders", index)), byKey(expected));
  }
});

Deno.test("only committed records leave, and no internal topic", async () => {
  using site = await siteWithUplink({ settings: { "uplink.topics": ".*" } });
  await site.createTopic("orders");
  await site.boxes[0].services.transactions.ensureTopic();
  const client = await site.boxes[0].connect();
  const till = new TransactionalRequests("till");
  till.adopt(await till.init()(client));
  for (const [value, isCommit] of [["aborted", false], ["committed", true], ["open"]]) {
    await till.produce("orders", [value])(client);
    if (isCommit !== undefined) till.adopt(await till.end(isCommit)(client));
    await site.sleep(100);
  }
  assert.deepEqual((await site.untilForwarded()).topics.map(({ topic }) => topic), ["orders"]);
  assert.deepEqual(await site.arrived(), ["committed"]);
  assert.equal((await headersAt(site.remote, "orders")).length, 1);
});

Deno.test("two clusters that forward to each other each get a record once", async () => {
  using site = await siteWithUplink();
  await site.remote.stop();
  await site.remote.start({
    ...uplinkSettings("orders"),
    "uplink.bootstrap.servers": `${site.boxes[0].machine.ip}:9092`,
  });
  await site.http.post("/topics/orders/records", "ours");
  await site.untilForwarded();
  await httpOf(site.remote.machine).post("/topics/orders/records", "theirs");
  await site.sleep(20_000);
  for (const box of [site.remote, site.boxes[0]]) {
    assert.deepEqual((await committedAt(box, "orders")).map(({ value }) => value), ["ours", "theirs"]);
  }
  assert.deepEqual(await headersAt(site.boxes[0], "orders"), [{
    "rivulet-path": site.remote.services.metadata.clusterId,
  }]);
});

Deno.test("a topic that is made again, and a site that is wiped, skip nothing", async () => {
  using site = await siteWithUplink();
  await site.createTopic("orders");
  await site.produce("orders", numbers(5));
  await site.untilForwarded();
  await site.http.delete("/topics/orders");
  await site.http.post("/topics/orders/records", "5");
  await site.untilForwarded();

  site.boxes.pop().cutPower();
  await site.addBox({ cluster: "other" }).start();
  await httpOf(site.boxes[0].machine).post("/topics/orders/records", "6");
  await site.untilForwarded();
  assert.deepEqual(await site.arrived(), numbers(7));
});

Deno.test("what is written over a lost end of the log is forwarded too", async () => {
  using site = await siteWithUplink();
  await site.createTopic("orders");
  await site.produce("orders", ["kept"]);
  await site.http.patch("/topics/orders", { configs: { "write.caching": true, "flush.ms": 3_600_000 } });
  const { path, size } = site.boxes[0].partition("orders").log.segments[0];
  await site.produce("orders", ["lost"]);
  await site.world.until("it to arrive", async () => (await site.arrived()).length === 2);
  const restore = site.cutLink();
  site.boxes[0].kill();
  site.boxes[0].machine.spawn().host.disk.open(path).truncate(size);
  await site.boxes[0].start();
  await site.produce("orders", ["new", "newer"]);
  restore();
  await site.untilForwarded();
  assert.deepEqual(await site.arrived(), ["kept", "lost", "new", "newer"]);
  assert.equal(site.logged(/orders-0 has lost records that were forwarded/).length, 1);
});

Deno.test("the limit holds on average, and is reached across a slow round trip", async () => {
  using site = await siteWithUplink({
    settings: { "uplink.max.bytes.per.second": 200_000, "uplink.compression.type": "none" },
  });
  await site.createTopic("orders");
  const restore = site.cutLink();
  for (let i = 0; i < 20; i++) await site.produce("orders", batchOf(Array(50).fill("x".repeat(10_000))));
  site.lan.latencyMs = [50, 50];
  restore();
  await site.world.until("a first transaction", async () => (await site.arrived()).length > 0, 60_000);
  const startMs = site.world.nowMs;
  await site.untilForwarded();
  const bytesPerSecond = 1e7 / (site.world.nowMs - startMs) * 1000;
  assert(bytesPerSecond > 185_000 && bytesPerSecond < 205_000, `${bytesPerSecond}`);
});

Deno.test("an idle uplink writes nothing, and is no worse for a remote that has restarted meanwhile", async () => {
  using site = await siteWithUplink();
  await site.http.post("/topics/orders/records", "0");
  await site.sleep(120_000);
  const ends = () => [
    site.boxes[0].services.metadata.quorum.raft.log.endOffset,
    site.remote.partition("__rivulet_uplink").log.endOffset,
  ];
  const before = ends();
  await site.sleep(600_000);
  assert.deepEqual(ends(), before);
  await site.remote.stop();
  await site.remote.start();
  await site.http.post("/topics/orders/records", "1");
  assert.equal((await site.untilForwarded()).lastError, null);
  assert.deepEqual(await site.arrived(), numbers(2));
});

Deno.test("settings that would not do what they say are refused", async () => {
  const base = "uplink.bootstrap.servers=core:9092\nuplink.topics=orders\n";
  for (
    const [text, message] of [
      ["uplink.topics=orders", /set uplink.bootstrap.servers/],
      ["uplink.bootstrap.servers=core:9092", /set uplink.topics/],
      [`${base}uplink.topics=*`, /Nothing to repeat.*orders,sensors\.\*/],
      [`${base}uplink.topics=a\\\\\\\\.b`, /double backslash/],
      [`${base}uplink.ssl.truststore.location=ca.pem`, /protocol is PLAINTEXT/],
      [
        `${base}uplink.security.protocol=SSL\nuplink.sasl.password=hunter2`,
        /the value of uplink.sasl.password.*protocol is SSL/,
      ],
      [`${base}uplink.dead.letter.topic=__consumer_offsets`, /coordinator's own/],
      [`${base}uplink.dead.letter.topic=orders`, /never forwarded/],
      [`${base}uplink.ssl.truststore.type=JKS`, /the uplink takes PEM files/],
      [`${base}uplink.security.protocl=SSL`, /no setting.*uplink.security.protocol/],
    ]
  ) assert.match(await refusal(text), message);
});

Deno.test("a certificate file that cannot serve is named, rather than blamed on the network", async () => {
  const pem = (...kinds) => kinds.map((kind) => `-----BEGIN ${kind}-----\nAA==\n-----END ${kind}-----\n`).join("");
  const optionsWith = (store, text) =>
    clientOptionsOf({
      host: {
        disk: { readFile: () => text ? Promise.resolve(utf8(text)) : Promise.reject(new Error("no ./ssl.pem")) },
      },
      config: { settings: { "uplink.security.protocol": "SSL", [`uplink.ssl.${store}.location`]: "ssl.pem" } },
    });
  for (
    const [store, text, message] of [
      ["truststore", undefined, /Cannot read uplink.ssl.truststore.location: no .\/ssl.pem/],
      ["truststore", pem("PRIVATE KEY"), /uplink.ssl.truststore.location has no certificate/],
      ["keystore", undefined, /Cannot read uplink.ssl.keystore.location/],
      ["keystore", pem("CERTIFICATE"), /uplink.ssl.keystore.location must have both/],
      ["keystore", pem("PRIVATE KEY"), /uplink.ssl.keystore.location must have both/],
      ["keystore", pem("ENCRYPTED PRIVATE KEY", "CERTIFICATE"), /is encrypted/],
    ]
  ) await assert.rejects(optionsWith(store, text), message);
  assert((await optionsWith("keystore", pem("EC PRIVATE KEY", "CERTIFICATE"))).tls.key);
});

Deno.test("a topic is not forwarded into the progress topic", async () => {
  using site = await siteWithUplink({ settings: { "uplink.progress.topic": "orders" } });
  for (const topic of ["orders", "sensors.door"]) await site.http.post(`/topics/${topic}/records?key=k`, "0");
  await site.sleep(5000);
  assert.match((await site.status()).topics[0].error, /orders holds the progress/);
  assert.deepEqual([(await site.arrived()).includes("0"), await site.arrived("sensors.door")], [false, ["0"]]);
});

Deno.test("a backlog of ten times the background share is forwarded within it, across a slow round trip", async () => {
  using site = await siteWithUplink({ settings: { "memory.max.bytes": 96 << 20, "uplink.compression.type": "none" } });
  await site.createTopic("orders");
  const share = site.boxes[0].services.memory.shares.background;
  const restore = site.cutLink();
  for (let bytes = 0; bytes < 10 * share.limitBytes; bytes += 500_000) {
    await site.produce("orders", batchOf(Array(50).fill("x".repeat(10_000))));
  }
  await site.sleep(10_000);
  const idleBytes = share.usedBytes;
  let peakBytes = 0;
  const take = share.take.bind(share);
  share.take = (bytes) => (take(bytes), peakBytes = Math.max(peakBytes, share.usedBytes));
  site.lan.latencyMs = [50, 50];
  restore();
  await site.untilForwarded();
  assert(peakBytes > share.limitBytes / 2 && peakBytes < share.limitBytes + 600_000, `${peakBytes} bytes`);
  await site.sleep(10_000);
  assert(share.usedBytes < idleBytes + 100_000 + (1 << 20), `${share.usedBytes} bytes are kept`);
});

Deno.test("a record with an idempotency key is forwarded once, and without its key", async () => {
  using site = await siteWithUplink();
  const post = (http, value) => http.post("/topics/orders/records", value, { "idempotency-key": "sale-1" });
  for (let i = 0; i < 2; i++) await post(site.http, "1");
  await site.untilForwarded();
  await post(httpOf(site.remote.machine), "2");
  assert.deepEqual((await committedAt(site.remote, "orders", 0)).map(({ value }) => value), ["1", "2"]);
});
