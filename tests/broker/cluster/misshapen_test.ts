/** Nothing that a peer sends ends the process. tests/fuzz tries this on the real methods. */
import assert from "node:assert/strict";
import * as is from "../../../broker/base/shape.ts";
import { method } from "../../../broker/peers/link.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";

const Count = is.object({ count: is.natural });
const count = method("count", Count, Count);

/** A site in which the controller serves `count`, and another node's link to it. */
async function siteServing(handler) {
  const site = await Site.form(3);
  site.world.expectsBugs = true;
  const { peers, nodeId } = site.controller.services;
  peers.handle(count, handler);
  const caller = site.boxes.find((box) => box !== site.controller);
  return Object.assign(site, { link: caller.services.peers.get(site.image.directoryOf(nodeId)).link });
}

async function assertServes(site) {
  await site.untilHealthy();
  await site.createTopic("orders");
  assert.equal((await site.produce("orders", ["tea"])).errorCode, ErrorCode.None);
}

const BREAKDOWNS = {
  "throws": () => null.count,
  "rejects": () => Promise.reject(new TypeError("a bug")),
};

Deno.test("a misshapen request is refused unseen, and unknown fields pass both ways", async () => {
  const seen = [];
  using site = await siteServing((request) => (seen.push(request), request));
  for (const body of [undefined, null, [], { count: "1" }, { count: -1 }]) {
    await assert.rejects(site.link.call(count, body), { code: ErrorCode.UnsupportedVersion });
  }
  const newer = { count: 1, unit: { name: "cups" } };
  assert.deepEqual(await site.link.call(count, newer), newer);
  assert.deepEqual(seen, [newer]);
});

for (const [how, handler] of Object.entries({ ...BREAKDOWNS, "answers in another shape": () => ({ count: null }) })) {
  Deno.test(`a call whose handler ${how} has an unknown outcome`, async () => {
    using site = await siteServing(handler);
    await assert.rejects(site.link.call(count, { count: 1 }), { code: ErrorCode.RequestTimedOut });
    assert.equal(site.logged(/count request from node \d.* because of a bug|misshapen count reply/).length, 1);
    assert(!site.link.isClosed);
    await assertServes(site);
  });
}

for (const [how, handler, body] of [...Object.entries(BREAKDOWNS), ["is not reached", () => {}, { count: null }]]) {
  Deno.test(`a notice whose handler ${how} closes the link, and the site serves on`, async () => {
    using site = await siteServing(handler);
    site.link.notify(count, body ?? { count: 1 });
    await site.world.until("the link's end", () => site.link.isClosed);
    assert.equal(site.logged(/because of a bug|misshapen count notice/).length, 1);
    await assertServes(site);
  });
}

Deno.test("a newer release's fields in a metadata record are stored by every node", async () => {
  using site = await Site.form(3);
  const target = { nodeId: null, rack: "cellar" };
  await site.controller.services.metadata.submit({ kind: "alterOverrides", target, changes: {}, replace: false });
  await site.sleep(500);
  for (const { services } of site.boxes) {
    const { log } = services.metadata.quorum.raft;
    assert(log.slice(log.snapshot.offset).some(({ records }) => records[0]?.rack === "cellar"));
  }
});

Deno.test("the controller commits no record that the other nodes would refuse", async () => {
  using site = await Site.form(3);
  const command = { kind: "alterOverrides", target: { nodeId: "one" }, changes: {}, replace: false };
  await assert.rejects(site.controller.services.metadata.submit(command), /misshapen record/);
  await assertServes(site);
});

Deno.test("an exception while a node takes in a change of metadata does not make it miss the change", async () => {
  using site = await Site.form(3);
  site.world.expectsBugs = true;
  const { metadata } = site.boxes.find((box) => box !== site.controller).services;
  using faulty = metadata.onChange(() => {
    faulty[Symbol.dispose]();
    throw new TypeError("a bug");
  });
  let isTold = false;
  using _later = metadata.onChange(() => isTold = true);
  await site.controller.services.metadata.submit({ kind: "allocateProducerIds", count: 1 });
  await site.world.until("the later listener", () => isTold, 400);
  assert.equal(site.logged(/because of a bug/).length, 1);
});
