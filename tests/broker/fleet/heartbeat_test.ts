import assert from "node:assert/strict";
import { loadConfig } from "../../../broker/config/mod.ts";
import { fleetMetrics } from "../../../broker/fleet/metrics.ts";
import { describeFleet } from "../../../cli/fleet/view.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { committedAt } from "../../sim/cluster/uplink.ts";
import { logIn, setPassword } from "../../support/sasl.ts";
import { httpOf } from "../http/support.ts";
import { aclOf } from "../security/support.ts";
import { headersAt } from "../uplink/support.ts";
import { INTERVAL_MS, SILENCE_MS, TOPIC, withCentre } from "./support.ts";

const YEAR_MS = 365 * 86_400_000;
const kindsOf = ({ problems }) => problems.map(({ kind }) => kind);
const heartbeatsAt = async (centre) => (await committedAt(centre, TOPIC)).filter(({ value }) => value);

Deno.test("{site} stands for the name, as plain text even in a pattern, and settings that need a name ask for it", () => {
  const load = (set) =>
    loadConfig({ set: { "uplink.bootstrap.servers": "core:9092", "uplink.topics": "a", ...set } }).config;
  const { uplink, settings } = load({
    "site.name": "shop.1",
    "uplink.topics": "a{1,2},{site}-.*",
    "uplink.topic.prefix": "{site}.",
  });
  assert.deepEqual([uplink.patterns, settings["uplink.topic.prefix"]], [["a{1,2}", "shop\\.1-.*"], "shop.1."]);
  assert.throws(() => load({ "uplink.topics": "{site}" }), /set site.name too/);
  assert.throws(() => load({ "uplink.topic.prefix": "{shop}" }), /with \{site\} for/);
  assert.throws(() => load({ "uplink.heartbeat.interval.ms": "1000" }), /set site.name too/);
  assert.throws(() => load({ "site.name": "a", "uplink.heartbeat.topic": "__rivulet_uplink" }), /another use/);
  assert.equal(load({}).hasHeartbeat, false);
});

Deno.test("a pattern that no topic can match is refused, as is a misspelt {site}", () => {
  const load = (set) => loadConfig({ set: { "uplink.bootstrap.servers": "core:9092", "site.name": "a", ...set } });
  for (const name of ["uplink.topics", "downlink.topics"]) {
    for (const text of ["sales stock", "sales;stock", "sales # up", "sales,'stock'", "/sales/", "käse"]) {
      assert.throws(() => load({ [name]: text }), /no topic's name has/, text);
    }
    for (const text of ["config.{site.name}", "config.{shop}", "config.{Site}", "config.${site}"]) {
      assert.throws(() => load({ [name]: text }), /write \{site\} for/, text);
    }
    const good = "^a{2}b{1,}$, (?!tmp)(?:x|y)[^ :\\]]+,(?<n>\\d)(?<!0)\\.{site}";
    assert.equal(load({ [name]: good }).config.settings[name].length, 3);
  }
  assert.throws(() => load({ "uplink.sasl.username": "{site.name}" }), /not \{site.name\}/);
});

Deno.test("a lone site is named in the path header, its status and its metrics, and its heartbeat is small", async () => {
  using site = await withCentre();
  const shop = await site.addShop("shop-7", { "uplink.topic.prefix": "{site}." });
  await httpOf(shop.machine).post("/topics/orders/records", "0");
  await site.sleep(2 * INTERVAL_MS);
  const { sites: [{ id, ...status }], needsAttention } = await site.fleet();
  assert.deepEqual(await headersAt(site.centre, "shop-7.orders"), [{ "rivulet-path": `shop-7@${id}` }]);
  assert.deepEqual([needsAttention, status.name, status.state, status.uplinkBacklog], [false, "shop-7", "healthy", 0]);
  assert.ok(status.diskUsed > 0 && status.diskUsed < 1);
  const { siteName, heartbeat } = (await shop.http("/cluster")).body;
  assert.deepEqual([siteName, heartbeat.error, heartbeat.ageMs <= INTERVAL_MS], ["shop-7", null, true]);
  const metrics = await (await shop.machine.listeners.get(8082).respond(new Request("http://box/metrics"))).text();
  assert.match(metrics, /^rivulet_site_info\{site="shop-7"\} 1$/m);
  for (const { key, value } of await heartbeatsAt(site.centre)) assert.ok(key.length + value.length < 300, value);
});

Deno.test("a site needs no uplink.topics for a heartbeat, and tells only of the links that it has", async () => {
  using site = await withCentre();
  await (await site.centre.connect()).createTopic("prices");
  await site.addShop("shop-2", { "uplink.topics": undefined });
  await site.addShop("shop-3", { "uplink.topics": undefined, "downlink.topics": "prices" });
  await site.sleep(2 * INTERVAL_MS);
  assert.deepEqual((await site.fleet()).sites.map((it) => [it.state, it.uplinkBacklog, it.downlinkBacklog]), [
    ["healthy", undefined, undefined],
    ["healthy", undefined, 0],
  ]);
});

Deno.test("silence is judged by the centre's clock, whatever the sites' and the operator's say", async () => {
  using site = await withCentre();
  const [early, late] = [await site.addShop("early"), await site.addShop("late")];
  early.machine.wallOriginMs -= YEAR_MS;
  late.machine.wallOriginMs += YEAR_MS;
  await site.sleep(SILENCE_MS);
  const silent = async (aheadMs) => (await site.states({ aheadMs })).filter((line) => line.endsWith("silent"));
  assert.deepEqual(await silent(YEAR_MS), []);
  late.cutPower();
  await site.sleep(SILENCE_MS);
  assert.equal((await site.states({ aheadMs: -YEAR_MS }))[0], "late silent");
  assert.doesNotMatch(fleetMetrics(await site.fleet()), /nodes_up\{site="late"/);
  early.cutPower();
  await site.sleep(SILENCE_MS);
  assert.deepEqual(await silent(-YEAR_MS), ["early silent", "late silent"]);

  assert.deepEqual(await site.forget("late", "lat"), { unknown: ["lat"] });
  await site.forget("early");
  assert.deepEqual(await site.states(), ["late silent"]);
});

Deno.test("one node of a cluster writes, another takes over from one that is cut off, and the last one left tells", async () => {
  using site = await withCentre();
  await site.formCluster(3);
  const before = (await heartbeatsAt(site.centre)).length;
  await site.sleep(10 * INTERVAL_MS);
  assert.equal((await heartbeatsAt(site.centre)).length - before, 10);

  const writer = async () => site.box((await site.running[0].http("/cluster")).body.heartbeat.nodeId);
  const first = await writer();
  site.lan.isolate(first.machine, [site.centre.machine]);
  for (let second = 0; second < 60; second++) {
    await site.sleep(1000);
    assert.notDeepEqual(await site.states(), ["shop-1 silent"]);
  }
  const second = await writer();
  assert.notEqual(second, first);

  first.cutPower();
  second.cutPower();
  const isCritical = async () => {
    await site.sleep(SILENCE_MS);
    const { sites: [{ state, nodes, problems }, ...others] } = await site.fleet();
    assert.deepEqual([state, others], ["critical", []]);
    assert.equal(nodes.filter(({ state }) => state === "down").length, 2);
    assert.equal(problems[0].kind, "not-ready");
  };
  await isCritical();
  // It now never comes to serve.
  const [last] = site.running;
  last.cutPower();
  last.start();
  await isCritical();
});

Deno.test("a box that replaces another takes its line, and two that run under one name are both shown", async () => {
  using site = await withCentre();
  (await site.addShop("shop-2")).cutPower();
  await site.addShop("shop-2");
  assert.deepEqual(await site.states(), ["shop-2 healthy"]);

  const twin = await site.addShop("shop-2");
  await site.sleep(2 * INTERVAL_MS);
  const fleet = await site.fleet();
  assert.deepEqual(fleet.sites.map(kindsOf), [["name-shared"], ["name-shared"]]);
  const series = fleetMetrics(fleet).match(/^[^#].* /gm);
  assert.equal(new Set(series).size, series.length);
  twin.cutPower();
  await site.sleep(SILENCE_MS);
  assert.deepEqual(await site.states(), ["shop-2 silent", "shop-2 healthy"]);
});

Deno.test("a box that comes back without its disk says so, as the site that it was", async () => {
  using site = await withCentre();
  const shop = await site.addShop("shop-2");
  const [{ id }] = (await site.fleet()).sites;
  const { disk } = shop.services.host;
  const files = {
    "/etc/fstab": "/dev/sdb1 /mnt ext4 nofail 0 2",
    "/proc/self/mountinfo": "1 0 8:1 / / rw - ext4 /dev/sda1 rw",
  };
  for (const [path, text] of Object.entries(files)) {
    disk.makeDirectory(path.slice(0, path.lastIndexOf("/")));
    disk.create(path).write(new TextEncoder().encode(text), 0);
  }
  await shop.stop();
  shop.start({ "log.dirs": "/mnt/data" });
  await site.sleep(SILENCE_MS);
  const { sites } = await site.fleet();
  assert.deepEqual(sites.map((it) => [it.id, it.state, kindsOf(it).includes("disk-not-mounted")]), [[
    id,
    "critical",
    true,
  ]]);
});

Deno.test("a topic that was made with the defaults is reported, and no site then counts as healthy", async () => {
  using site = await withCentre();
  assert.match((await site.fleet()).problems.join(), /No site has written/);
  await (await site.centre.connect()).createTopic(TOPIC, { partitions: 3 });
  await site.addShop("shop-2");
  const { sites: [{ state, ageMs }], problems, needsAttention } = await site.fleet();
  assert.deepEqual([state, ageMs, needsAttention], ["unknown", null, true]);
  assert.match(problems.join(), /to LogAppendTime.*to compact/);
});

Deno.test("junk in the topic hides no site, and a site's text stays text", async () => {
  using site = await withCentre();
  await site.addShop("shop-2");
  const heartbeat = JSON.parse((await heartbeatsAt(site.centre))[0].value);
  const text = '"} 1\nforged 1\x1b[2J';
  const problems = [{ kind: text, severity: text, summary: text, nextStep: text, more: [[[]]] }];
  await site.write("odd@1", JSON.stringify({ ...heartbeat, version: text, problems }));
  await site.write(`${text}@1`, JSON.stringify(heartbeat));
  const junk = [
    "{",
    "null",
    JSON.stringify({ ...heartbeat, intervalMs: 1e15 }),
    " ".repeat(20_000) + JSON.stringify(heartbeat),
  ];
  for (const [at, value] of junk.entries()) await site.write(`junk${at}@1`, value);

  const fleet = await site.fleet();
  assert.deepEqual(fleet.sites.map(kindsOf), [...junk.map(() => ["heartbeat-unreadable"]), [text], []]);
  assert.equal(fleet.ignoredRecords, 1);
  assert.doesNotMatch(JSON.stringify(fleet), /"more"/);
  assert.match(fleetMetrics(fleet), /^((# |rivulet_fleet_)[ -~]*\n)+$/);
  assert.match(describeFleet(fleet, TOPIC).join("\n"), /^odd +warning .* "\} 1\\nforged 1\\u001b\[2J /m);
});

Deno.test("a site that may not write its heartbeat forwards, is healthy and says so once; a reader need not write", async () => {
  using site = await withCentre({ centreSettings: { "admin.password": "secret" } });
  const admin = await site.centre.connect();
  await logIn(admin, "admin", "secret");
  await setPassword(admin, "shop-2", "hunter2");
  await setPassword(admin, "viewer", "hunter3");
  const allow = (...permission) => admin.call(createAclsApi, { creations: [aclOf(...permission)] });
  for (const topic of ["orders", "__rivulet_uplink"]) await allow("shop-2", "All", "topic", topic);
  await allow("shop-2", "All", "transactionalId", "*");
  const shop = await site.addShop("shop-2", {
    "uplink.security.protocol": "SASL_PLAINTEXT",
    "uplink.sasl.username": "{site}",
    "uplink.sasl.password": "hunter2",
  });
  await httpOf(shop.machine).post("/topics/orders/records", "0");
  await site.sleep(5 * INTERVAL_MS);
  assert.equal((await committedAt(site.centre, "orders")).length, 1);
  const { problems, heartbeat } = (await shop.http("/cluster")).body;
  assert.deepEqual([problems, heartbeat.ageMs], [[], null]);
  assert.match(heartbeat.error, /^Cannot write to __rivulet_fleet at the remote/);
  assert.equal(site.logged(/Cannot write to __rivulet_fleet/).length, 1);

  for (const operation of ["Create", "Write"]) await allow("shop-2", operation, "topic", TOPIC);
  await allow("viewer", "Read", "topic", TOPIC);
  await site.sleep(2 * INTERVAL_MS);
  const credentials = { mechanism: "SCRAM-SHA-512", name: "viewer", password: "hunter3" };
  const { isTimeKnown, needsAttention } = await site.fleet({ credentials });
  assert.deepEqual([isTimeKnown, needsAttention], [false, false]);
  shop.cutPower();
  await site.sleep(SILENCE_MS);
  assert.deepEqual(await site.states({ credentials }), ["shop-2 unknown"]);
  assert.match((await site.fleet({ credentials })).problems.join(), /Every site is silent, or else/);
});
