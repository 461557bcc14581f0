import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { RELEASE } from "../../../broker/base/release.ts";
import { SETTINGS } from "../../../broker/config/settings.ts";
import { Site } from "../../sim/cluster/site.ts";
import { certify, encryptKey } from "../../support/certificates.ts";

const idsOf = (nodes) => nodes.map(({ nodeId }) => nodeId).sort();

Deno.test("a report has every node's status, settings, versions and metrics", async () => {
  using site = await Site.form(3);
  const [a, b] = site.boxes;
  await b.stop();
  await b.start({ "num.partitions": 7 });
  await site.untilHealthy();
  const { body: { nodes, missing } } = await a.http("/cluster/report");
  assert.deepEqual([idsOf(nodes), missing], [[1, 2, 3], []]);
  for (const { nodeId, versions, status, settings, metrics } of nodes) {
    assert.deepEqual([versions.release, versions.cluster, status.nodeId], [RELEASE, 2, nodeId]);
    assert.deepEqual(status.nodes.map(({ version }) => version), [RELEASE, RELEASE, RELEASE]);
    assert.deepEqual(
      [settings.given["num.partitions"], settings.defaults["num.partitions"]],
      nodeId === b.nodeId ? ["7", undefined] : [undefined, "1"],
    );
    assert(metrics.includes(`rivulet_build_info{version="${RELEASE}"} 1`));
  }
});

Deno.test("a report holds no secret and no record", async () => {
  const { key, cert } = await certify("CN=box");
  const secrets = {
    ...Object.fromEntries(SETTINGS.filter(({ isSecret }) => isSecret).map(({ name }) => [name, `planted-${name}`])),
    "ssl.keystore.key": encryptKey(key, "planted-ssl.key.password"),
    "uplink.sasl.jaas.config":
      'org.apache.kafka.common.security.plain.PlainLoginModule required username="shop" password="planted-jaas";',
  };
  using site = await Site.form(3, {
    settings: {
      ...secrets,
      "listeners": "SASL_PLAINTEXT://:9092,SASL_SSL://:9093",
      "ssl.keystore.certificate.chain": cert,
      "uplink.bootstrap.servers": "centre:9092",
      "uplink.topics": "orders",
      "uplink.security.protocol": "SASL_PLAINTEXT",
    },
  });
  const [box] = site.boxes;
  const login = Buffer.from(`admin:${secrets["admin.password"]}`).toString("base64");
  const headers = { "authorization": `Basic ${login}`, "content-type": "application/json" };
  const body = JSON.stringify({ records: [{ key: "planted-key", value: "planted-value" }] });
  assert.equal((await box.http("/topics/orders", { method: "POST", headers, body })).status, 200);
  await site.sleep(60_000);

  const { body: report } = await box.http("/cluster/report", { headers });
  assert.equal(report.nodes.length, 3);
  for (const { settings } of report.nodes) {
    for (const name of Object.keys(secrets)) assert.equal(settings.given[name], "(hidden)", name);
  }
  const text = JSON.stringify(report);
  assert.match(text, /orders/);
  assert.match(text, /uplink-down/);
  const base64 = Buffer.from("planted").toString("base64").slice(0, 8);
  const keyLine = secrets["ssl.keystore.key"].split("\n")[3];
  for (const trace of ["planted", base64, login, keyLine]) assert(!text.includes(trace), trace);
});

Deno.test("without a majority, a report has the nodes that run, also one that waits", async () => {
  using site = await Site.form(5);
  const [serving, waiting, ...dead] = site.boxes;
  for (const box of [waiting, ...dead]) box.cutPower();
  waiting.start();
  await site.world.until("the loss of the controller", () => !serving.services.metadata.controller);
  await site.sleep(5000);
  for (const asked of [serving, waiting]) {
    const { body: { nodes, missing } } = await asked.http("/cluster/report");
    assert.deepEqual([idsOf(nodes), idsOf(missing)], [idsOf([serving, waiting]), idsOf(dead)]);
    for (const { status } of nodes) {
      assert(status.problemDetails.some(({ kind }) => kind === "not-ready"));
      assert.equal(status.nodes.filter(({ version }) => version === null).length, dead.length);
    }
  }
});

Deno.test("a report has the nodes of a cluster that has not formed", async () => {
  using site = new Site({ settings: { expect: 3 } });
  for (const box of [site.addBox(), site.addBox()]) box.start();
  await site.sleep(10_000);
  assert.deepEqual(idsOf((await site.boxes[0].http("/cluster/report")).body.nodes), [null, null]);
});
