import assert from "node:assert/strict";
import { TransactionalRequests } from "../../support/transactions.ts";
import { named, progressAt, siteWithUplink } from "./support.ts";

const NEVER = named("never", 3);
const SENT = named("sent", 3);

/**
 * The disks were copied with a backlog, of which the first half was then deleted unsent, and the second forwarded. The
 * copies have been put back, and the link is cut. A function among the batches is called in its turn, and the function
 * that it returns once the copies are made.
 */
async function putBackBeforeHole(nodes, before, batches, configs = {}) {
  const site = await siteWithUplink({ nodes, remoteSettings: { "log.cleaner.enable": false } });
  await site.createTopic("orders", { configs });
  for (const value of before) await site.produce("orders", [value]);
  await site.untilForwarded();
  await site.sleep(15_000);
  const restoreLink = site.cutLink();
  let afterCopy;
  for (const batch of batches) {
    if (typeof batch === "function") afterCopy = await batch(site);
    else await site.produce("orders", batch);
  }
  await site.sleep(1000);
  const copies = site.boxes.map(({ machine }) => machine.drive.clone());
  await afterCopy?.();
  await site.deleteBelow(before.length + NEVER.length);
  restoreLink();
  await site.untilForwarded();
  site.restoreLink = site.cutLink();
  for (const box of site.boxes) box.cutPower();
  site.boxes.forEach(({ machine }, at) => machine.drive = copies[at]);
  for (const box of site.boxes) box.start();
  await site.sleep(30_000);
  return site;
}

async function finish(site) {
  site.restoreLink();
  await site.produce("orders", ["last"]);
  await site.untilForwarded();
  await site.sleep(15_000);
  const { problems } = await site.status();
  return { arrived: await site.arrived(), isLost: problems.some(({ kind }) => kind === "unforwarded-records") };
}

for (
  const [where, nodes, before, batches] of [
    ["between batches", 3, ["first"], [NEVER, SENT]],
    ["within a batch", 1, ["first"], [[...NEVER, ...SENT]]],
    ["at the start", 1, [], [NEVER, SENT]],
  ]
) {
  Deno.test(`a copy fills a hole that the remote has ${where}, and sends nothing twice`, async () => {
    using site = await putBackBeforeHole(nodes, before, batches);
    assert.deepEqual(await finish(site), { arrived: [...before, ...SENT, ...NEVER, "last"], isLost: false });
  });

  for (const removed of [2, 3, 4, 6]) {
    Deno.test(`a copy that removes ${removed} records at a hole ${where} reports the loss again`, async () => {
      using site = await putBackBeforeHole(nodes, before, batches);
      await site.deleteBelow(before.length + removed);
      const arrived = [...before, ...SENT, ...NEVER.slice(removed), "last"];
      assert.deepEqual(await finish(site), { arrived, isLost: true });
    });
  }
}

// Over 2,048 later batches leave no fingerprint of those that the copy has.
for (const [hidden, laterCount] of [[1, 0], [4, 0], [4, 2100]]) {
  Deno.test(`a hole ends at ${hidden} batch(es) that the copy aborts, with ${laterCount} sent since`, async () => {
    const [paid, later] = [named("paid", hidden), named("later", laterCount)];
    const till = new TransactionalRequests("till");
    const leaveOpen = async (site) => {
      const [box] = site.boxes;
      await box.services.transactions.ensureTopic();
      const client = await box.connect();
      till.adopt(await till.init()(client));
      for (const value of paid) await till.produce("orders", [value])(client);
      return async () => {
        await till.end(true)(client);
        for (const value of later) await site.produce("orders", [value]);
      };
    };
    using site = await putBackBeforeHole(1, ["first"], [NEVER, leaveOpen, SENT]);
    await site.sleep(120_000);
    assert.deepEqual((await finish(site)).arrived, ["first", ...paid, ...SENT, ...later, ...NEVER, "last"]);
  });
}

Deno.test("a hole in a compacted topic is filled only with the values that are still the latest", async () => {
  const keyed = (values, keys) => values.map((value, at) => ({ key: keys[at], value }));
  const batches = [keyed(NEVER, "abc"), keyed(SENT, "acd")];
  using site = await putBackBeforeHole(1, [], batches, { "cleanup.policy": "compact,delete" });
  site.restoreLink();
  await site.untilForwarded();
  assert.deepEqual(await site.arrived(), SENT);
  await site.http.post("/uplink/resend");
  await site.sleep(15_000);
  assert.deepEqual(await site.arrived(), [...SENT, NEVER[1]]);
});

Deno.test("a copy's new records are in no hole, though a marker of its own lies where the remote's ends", async () => {
  const keyed = (values) => values.map((value) => ({ key: value, value }));
  const writeAfterCopy = (site) => async () => {
    for (const values of [NEVER, SENT.slice(0, 1)]) await site.produce("orders", keyed(values));
  };
  using site = await putBackBeforeHole(1, [], [writeAfterCopy], { "cleanup.policy": "compact,delete" });
  const [box] = site.boxes;
  await box.services.transactions.ensureTopic();
  const [client, till, fresh] = [await box.connect(), new TransactionalRequests("till"), named("fresh", NEVER.length)];
  till.adopt(await till.init()(client));
  await till.produce("orders", keyed(fresh))(client);
  await till.end(true)(client);
  await site.sleep(1000);
  site.restoreLink();
  await site.untilForwarded();
  assert.deepEqual(await site.arrived(), [SENT[0], ...fresh]);
});

Deno.test("a removal is remembered through a restart, though no record has followed it yet", async () => {
  using site = await siteWithUplink();
  await site.createTopic("orders");
  await site.produce("orders", ["first"]);
  await site.untilForwarded();
  site.restoreLink = site.cutLink();
  await site.produce("orders", NEVER);
  await site.deleteBelow(4);
  site.restoreLink();
  await site.sleep(30_000);
  await site.boxes[0].stop();
  await site.boxes[0].start();
  await site.produce("orders", SENT);
  await site.untilForwarded();
  const { span } = (await progressAt(site.remote)).at(-1);
  assert.deepEqual([span.startOffset, span.followsRemoval], [4, true]);
});

Deno.test("transactions that are deleted with their markers once forwarded stay in one span", async () => {
  using site = await siteWithUplink();
  const [box] = site.boxes;
  await site.createTopic("orders");
  await box.services.transactions.ensureTopic();
  const [client, till] = [await box.connect(), new TransactionalRequests("till")];
  for (const value of SENT) {
    till.adopt(await till.init()(client));
    await till.produce("orders", [value])(client);
    await till.end(true)(client);
    await site.sleep(2000);
    await site.deleteBelow(-1);
  }
  assert.deepEqual(await site.arrived(), SENT);
  assert.equal(new Set((await progressAt(site.remote)).map(({ span }) => span.id)).size, 1);
});

for (const offsets of [[4], [2, 3, 4]]) {
  Deno.test(`a forwarded transaction is no loss if it is deleted in ${offsets.length} step(s) as its sender fails`, async () => {
    using site = await siteWithUplink();
    const [box] = site.boxes;
    const published = () => site.image.uplink.offsets[site.image.topics.get("orders").id]?.[0];
    await site.createTopic("orders");
    await box.services.transactions.ensureTopic();
    await site.produce("orders", ["first"]);
    await site.world.until("the position to be published", () => published() === 1);
    const [client, till] = [await box.connect(), new TransactionalRequests("till")];
    till.adopt(await till.init()(client));
    await till.produce("orders", ["a", "b"])(client);
    await till.end(true)(client);
    await site.sleep(300);
    await site.untilForwarded();
    for (const offset of offsets) await site.deleteBelow(offset);
    assert.equal(published(), 1);
    box.cutPower();
    site.restoreLink = site.cutLink();
    await box.start();
    assert.deepEqual(await finish(site), { arrived: ["first", "a", "b", "last"], isLost: false });
  });
}
