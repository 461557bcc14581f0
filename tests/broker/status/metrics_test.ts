import assert from "node:assert/strict";
import { Broker } from "../../../broker/broker.ts";
import { loadConfig } from "../../../broker/config/mod.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { Site } from "../../sim/cluster/site.ts";
import { basic } from "../../support/sasl.ts";
import { brokerWith, httpOf } from "../http/support.ts";
import { assertHas, metricsOf, samplesIn } from "./support.ts";

function commit(http, group, to) {
  return http.post(`/groups/${encodeURIComponent(group)}/reset`, { topic: "orders", to });
}

async function sumOver(boxes, name) {
  const pages = await Promise.all(boxes.map(metricsOf));
  return pages.reduce((sum, samples) => sum + (samples[`rivulet_${name}`] ?? 0), 0);
}

Deno.test("traffic, requests and their errors are counted, and a deleted topic leaves only the totals", async () => {
  using sim = await brokerWith([[1, 2, 3]]);
  await sim.http.post("/topics/orders/records", "4");
  await sim.client.readAll("orders");
  await sim.client.produce("orders", ["5"], { partition: 7 });
  await sim.http.call("GET", "/topics/nothing");
  const { size } = sim.broker.services.replicas.partition("orders", 0).log;
  assertHas(await metricsOf(sim), {
    "ready": 1,
    "active_controller": 1,
    "kafka_connections": 1,
    "in_bytes_total": size,
    "out_bytes_total": size,
    'topic_in_records_total{topic="orders"}': 4,
    'topic_out_records_total{topic="orders"}': 4,
    'kafka_request_duration_seconds_count{api="Produce"}': 2,
    'kafka_request_errors_total{api="Produce",error="UnknownTopicOrPartition"}': 1,
    'http_request_duration_seconds_count{route="POST /topics/{topic}/records"}': 1,
    'http_request_errors_total{route="GET /topics/{topic}",status="404"}': 1,
  });

  await sim.http.delete("/topics/orders");
  const samples = await metricsOf(sim);
  assertHas(samples, { in_records_total: 4, partitions: 0 });
  assert.doesNotMatch(Object.keys(samples).join(), /orders/);
});

Deno.test("a slow disk shows in the right bucket of the fsync and Produce latencies", async () => {
  using sim = await brokerWith([[1]]);
  await sim.sleep(10_000); // The journal is made, and the first record checkpointed.
  const before = await metricsOf(sim);
  sim.machine.drive.syncMs = [300, 300];
  await sim.client.produce("orders", ["2"]);
  const after = await metricsOf(sim);
  for (const [name, label] of [["fsync", 'path="/data"'], ["kafka_request", 'api="Produce"']]) {
    const rise = (series) => {
      const key = `rivulet_${name}_duration_seconds_${series}`;
      return after[key] - before[key];
    };
    assert.deepEqual(["0.25", "0.5", "+Inf"].map((le) => rise(`bucket{${label},le="${le}"}`)), [0, 1, 1]);
    assert.equal(rise(`sum{${label}}`).toFixed(2), "0.30");
  }
});

Deno.test("the cleaner's work is counted, and the gaps that it leaves are not records out", async () => {
  using sim = await brokerWith([[]]);
  const configs = { "cleanup.policy": "compact", "segment.ms": "1000" };
  await sim.http.post("/topics", { name: "prices", configs });
  for (let i = 0; i < 50; i++) await sim.http.post("/topics/prices/records?key=tea", String(i));
  const { size } = sim.broker.services.replicas.partition("prices", 0).log;
  await sim.world.sleep(120_000);
  assert.deepEqual(await sim.client.readAll("prices"), ["49"]);
  assertHas(await metricsOf(sim), {
    cleaner_passes_total: 1,
    cleaner_read_bytes_total: size,
    cleaner_kept_bytes_total: sim.broker.services.replicas.partition("prices", 0).log.size,
    cleaner_dirty_bytes: 0,
    out_records_total: 1,
  });
});

Deno.test("a group's id stays inside its label, and only the thousand greatest lags are shown", async () => {
  using sim = await brokerWith([[1, 2], [3]]);
  await commit(sim.http, 'a"} 1\nforged\\', "earliest");
  await commit(sim.http, "x".repeat(256), "earliest");
  const { topicId } = await sim.client.describeTopic("orders");
  const topics = [{ name: "orders", topicId, partitions: [{ partitionIndex: 0, committedOffset: 2 }] }];
  for (let i = 0; i < 1001; i++) await sim.client.call(offsetCommitApi, { groupId: `done-${i}`, topics });
  const samples = await metricsOf(sim);
  assertHas(samples, {
    'group_lag_records{group="a\\"} 1\\nforged\\\\",topic="orders"}': 3,
    'omitted_series{of="group"}': 3,
  });
  assert.equal(Object.keys(samples).filter((name) => name.startsWith("rivulet_group_lag")).length, 1000);
});

Deno.test("a cluster's metrics follow a node's death and return, and each group is reported once", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  const [leader, [follower, other]] = [site.leader("orders"), site.followers("orders")];
  await site.produce("orders", ["a", "b"]);
  const shrinks = await sumOver(site.boxes, "isr_shrinks_total");
  const expansions = await sumOver(site.boxes, "isr_expansions_total");
  assert.equal(await sumOver(site.boxes, "active_controller"), 1);
  const healthy = await metricsOf(follower);
  assertHas(healthy, { replica_copied_bytes_total: leader.partition("orders").log.size, in_bytes_total: 0 });
  const roundTrip = healthy[`rivulet_peer_round_trip_seconds{node="${leader.nodeId}"}`];
  assert(roundTrip > 0 && roundTrip < 0.1);

  follower.cutPower();
  await site.world.until("a smaller ISR", () => site.state("orders")?.isr.length === 2);
  await site.produce("orders", ["c", "d", "e"]);
  assertHas(await metricsOf(leader), {
    [`node_up{node="${follower.nodeId}"}`]: 0,
    [`peer_round_trip_seconds{node="${follower.nodeId}"}`]: undefined,
    [`replica_lag_records{node="${follower.nodeId}"}`]: 3,
    [`replica_lag_records{node="${other.nodeId}"}`]: 0,
    under_replicated_partitions: 1,
    under_min_isr_partitions: 0,
    offline_partitions: 0,
  });
  await follower.start();
  await site.untilHealthy();
  assert.equal(await sumOver(site.boxes, "isr_shrinks_total"), shrinks + 1);
  assert.equal(await sumOver(site.boxes, "isr_expansions_total"), expansions + 1);
  assert.equal(await sumOver(site.boxes, "under_replicated_partitions"), 0);

  for (const group of ["a", "b", "c"]) {
    await commit(httpOf(other.machine), group, "earliest");
    assert.equal(await sumOver(site.boxes, `group_lag_records{group="${group}",topic="orders"}`), 5);
  }

  for (const box of [leader, other]) box.cutPower();
  const startMs = site.world.nowMs;
  await metricsOf(follower);
  assert(site.world.nowMs - startMs <= 1001, "a scrape does not wait for silent nodes");
  await site.sleep(20_000);
  const alone = await metricsOf(follower);
  assertHas(alone, { ready: 0, active_controller: 0 });
  assert.equal(alone.rivulet_offline_partitions + alone.rivulet_under_min_isr_partitions, alone.rivulet_partitions);
  assert.doesNotMatch(Object.keys(alone).join(), /group_lag/);
});

Deno.test("a node that waits for its cluster answers, after a login and without its secrets", async () => {
  using site = new Site({ settings: { "expect": 3, "admin.password": "hunter2-hunter2" } });
  const box = site.addBox();
  const set = { ...site.settings, expect: "3" };
  await Broker.start(
    loadConfig({ set, flags: { dataDir: "/data", host: "0.0.0.0" } }).config,
    box.machine.spawn().host,
  );
  await site.sleep(5000);
  const get = (headers) =>
    box.machine.listeners.get(8082).respond(new Request("http://box/metrics", { headers }), { host: "10.0.1.1" });
  assert.equal((await get({})).status, 401);
  const text = await (await get(basic("admin", "hunter2-hunter2"))).text();
  assertHas(samplesIn(text), { ready: 0, active_controller: 0, offline_partitions: undefined });
  assert.doesNotMatch(text, /hunter2|secret of this shop/);
});

Deno.test("a seed gives the same metrics every time", async () => {
  const run = async () => {
    using site = await Site.form(3, { seed: 7 });
    await site.createTopic("orders");
    await site.produce("orders", ["a"]);
    return await Promise.all(site.boxes.map(metricsOf));
  };
  assert.deepEqual(await run(), await run());
});

Deno.test("the journal's size and the fetch sessions are shown", async () => {
  using sim = await brokerWith([[1]]);
  await sim.sleep(10_000);
  assertHas(await metricsOf(sim), { 'journal_used_bytes{path="/data"}': 0, fetch_sessions: 0, fetch_session_bytes: 0 });
  await sim.client.produce("orders", ["2"]);
  const topics = [{ topic: "orders", partitions: [{ partition: 0, fetchOffset: 0, partitionMaxBytes: 1000 }] }];
  await sim.client.call(fetchApi, { maxBytes: 1000, sessionEpoch: 0, topics }, 11);
  const samples = await metricsOf(sim);
  assertHas(samples, { 'journal_size_bytes{path="/data"}': 256 * 1024, fetch_sessions: 1 });
  assert(samples['rivulet_journal_used_bytes{path="/data"}'] > 0 && samples.rivulet_fetch_session_bytes > 0);
});
