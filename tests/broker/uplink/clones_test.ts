import assert from "node:assert/strict";
import { committedAt, uplinkSettings } from "../../sim/cluster/uplink.ts";
import { httpOf } from "../http/support.ts";
import { named, siteWithUplink } from "./support.ts";

const UPLINK = uplinkSettings("orders");

/** Two stopped boxes with copies of one that ran alone, and was prepared that way. */
async function clonesOf(site, settings, prepare) {
  const original = site.addOutsider("original", "10.8.0.1", { ...settings });
  await original.start();
  await prepare(original);
  await site.sleep(1000);
  await original.stop();
  return ["x", "y"].map((name, at) => {
    const box = site.addOutsider(name, `10.8.0.${at + 2}`, { ...settings });
    box.machine.drive = original.machine.drive.clone();
    return Object.assign(box, { api: httpOf(box.machine) });
  });
}

/** Returns the status of each, having checked that all arrived once and in order. */
async function forwardFrom(site, clones, from = 0) {
  for (let n = from; n < 20; n++) {
    for (const { name, api } of clones) await api.post("/topics/orders/records", name + n);
    await site.sleep(500);
  }
  await site.sleep(20_000);
  const arrived = await site.arrived();
  for (const { name } of clones) assert.deepEqual(arrived.filter((value) => value.startsWith(name)), named(name, 20));
  return await Promise.all(clones.map(({ api }) => api.get("/uplink")));
}

function assertApart([x, y]) {
  assert.notEqual(x.siteId, y.siteId);
  assert.deepEqual([x.lastError, y.lastError, x.problems, y.problems], [null, null, [], []]);
}

const PASTS = {
  "never held a topic": () => {},
  async "holds only an empty topic and internal ones"(box) {
    using client = await box.connect();
    await client.createTopic("orders");
    await box.services.transactions.ensureTopic();
  },
  async "was tried out and tidied up"({ machine }) {
    await httpOf(machine).post("/topics/trial/records", "0");
    await httpOf(machine).delete("/topics/trial");
  },
};

for (const [past, prepare] of Object.entries(PASTS)) {
  Deno.test(`clones of a box that ${past} are sites of their own, and stay so`, async () => {
    using site = await siteWithUplink();
    const clones = await clonesOf(site, UPLINK, prepare);
    for (const box of clones) await box.start();
    const statuses = await forwardFrom(site, clones);
    assertApart(statuses);
    await clones[0].stop();
    await clones[0].start();
    assert.equal((await clones[0].api.get("/uplink")).siteId, statuses[0].siteId);
  });
}

Deno.test("clones that get their uplink after their first records are sites of their own", async () => {
  using site = await siteWithUplink();
  const clones = await clonesOf(site, {}, () => {});
  for (const box of clones) {
    await box.start();
    await box.api.post("/topics/orders/records", `${box.name}0`);
    await box.stop();
    await box.start(UPLINK);
  }
  assertApart(await forwardFrom(site, clones, 1));
});

Deno.test("clones that keep their empty topics are sites of their own when each founds a cluster", async () => {
  using site = await siteWithUplink();
  const clones = await clonesOf(site, UPLINK, PASTS["holds only an empty topic and internal ones"]);
  for (const box of clones) {
    await box.start({ "cluster": box.name, "cluster.secret": `the secret of shop ${box.name}` });
  }
  assertApart(await forwardFrom(site, clones));
});

Deno.test("a clone forwards to another clone of the same box", async () => {
  using site = await siteWithUplink();
  const [shop, hub] = await clonesOf(site, {}, () => {});
  await hub.start();
  await shop.start({ ...UPLINK, "uplink.bootstrap.servers": `${hub.machine.ip}:9092` });
  await shop.api.post("/topics/orders/records", "0");
  await site.world.until("it to arrive", async () => (await committedAt(hub, "orders")).length === 1);
});

Deno.test("clones of a box with records lose and double nothing, and both say that there is another", async () => {
  using site = await siteWithUplink();
  const restoreLink = site.cutLink();
  const clones = await clonesOf(site, UPLINK, ({ machine }) => httpOf(machine).post("/topics/orders/records", "both"));
  restoreLink();
  for (const box of clones) await box.start();
  for (const { problems } of await forwardFrom(site, clones)) {
    assert.deepEqual(problems.filter(({ loss }) => !loss).map(({ kind }) => kind), ["uplink-cloned"]);
  }
  assert.equal((await site.arrived()).filter((value) => value === "both").length, 1);
});
