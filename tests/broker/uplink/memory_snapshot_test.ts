import assert from "node:assert/strict";
import { batchOf } from "../../support/records.ts";
import { named, siteWithUplink } from "./support.ts";

/** More than the first batches of a span, whose CRCs it keeps for good. */
const SENT = named("sent", 4);

/** Writes each value as a batch of its own. */
async function write(site, values, timestamp = 5) {
  for (const value of values) await site.produce("orders", batchOf([{ value, timestamp }]));
}

/** The simulation is deterministic, so every call gives the same running process, with the same disk and remote. */
async function snapshot(backlog, nodes) {
  const site = await siteWithUplink({ nodes });
  await site.createTopic("orders");
  await write(site, SENT);
  await site.untilForwarded();
  site.restoreLink = site.cutLink();
  await write(site, backlog);
  return site;
}

/** The site as it is at the snapshot, with its link cut, and a remote to which each earlier future has forwarded. */
async function resumed(backlog, futures, nodes = 1) {
  const site = await snapshot(backlog, nodes);
  if (futures.length === 0) return site;
  using earlier = await resumed(backlog, futures.slice(0, -1), nodes);
  await write(earlier, futures.at(-1));
  earlier.restoreLink();
  await earlier.untilForwarded();
  await earlier.remote.stop();
  await site.remote.stop();
  site.remote.machine.drive = earlier.remote.machine.drive.clone();
  await site.remote.start();
  return site;
}

async function restart({ boxes }) {
  await Promise.all(boxes.map((box) => box.stop()));
  await Promise.all(boxes.map((box) => box.start()));
}

async function assertArrived(site, ...runs) {
  site.restoreLink();
  const { problems } = await site.untilForwarded();
  assert.deepEqual(await site.arrived(), [...SENT, ...runs.flat()]);
  assert(problems.some(({ kind }) => kind === "diverged-history"));
}

for (const [backlog, count] of [[0, 10], [40, 10], [40, 30]]) {
  for (const restarts of [false, true]) {
    const story = `with a backlog of ${backlog} writes ${count} records in place of 20${
      restarts ? ", and restarts" : ""
    }`;
    Deno.test(`each record arrives once if a machine that is resumed ${story}`, async () => {
      using site = await resumed(named("backlog", backlog), [named("lost", 20)]);
      await write(site, named("new", count));
      if (restarts) await restart(site);
      await assertArrived(site, named("backlog", backlog), named("lost", 20), named("new", count));
    });
  }
}

Deno.test("futures of a resumed machine that end alike are told apart", async () => {
  using site = await resumed(named("backlog", 5), [["lost", "idle"]]);
  await write(site, ["new", "idle"]);
  await assertArrived(site, named("backlog", 5), "lost", "idle", "new", "idle");
});

for (const removed of [1, 2]) {
  Deno.test(`a removal of ${removed} record(s) is a loss though the two futures end alike`, async () => {
    using site = await resumed([], [["lost", "idle"]]);
    await write(site, ["new", "idle"]);
    await site.deleteBelow(SENT.length + removed);
    site.restoreLink();
    await write(site, ["last"]);
    const { problems } = await site.untilForwarded();
    assert.deepEqual(await site.arrived(), [...SENT, "lost", "idle", "last"]);
    assert(problems.some(({ kind }) => kind === "unforwarded-records"));
  });
}

Deno.test("a snapshot may be resumed twice", async () => {
  using site = await resumed(named("backlog", 5), [named("first", 10), named("second", 10)]);
  await write(site, named("third", 10));
  await assertArrived(site, named("backlog", 5), named("first", 10), named("second", 10), named("third", 10));
});

Deno.test("a snapshot that is older than all fingerprints skips nothing, though it restarts", async () => {
  using site = await resumed([], [named("lost", 2200)]);
  await write(site, ["new"]);
  await write(site, ["later"], 6);
  await restart(site);
  await assertArrived(site, named("lost", 2200), "new", "later");
});

Deno.test("records that cannot be told from an old copy's backlog are named, with how to send them", async () => {
  using site = await resumed([], [named("lost", 2200)]);
  await write(site, named("new", 3));
  await restart(site);
  site.restoreLink();
  const { problems: [{ summary }] } = await site.untilForwarded();
  assert.match(summary, /^Offsets 4 to 6 of orders-0 may not have been forwarded.*produce them/);
});

for (const [nodes, count, restarts] of [[1, 20, false], [1, 10, true], [3, 20, false], [3, 20, true]]) {
  const story = `${nodes} resumed node(s) write in place of 20 and remove${restarts ? " after a restart" : ""}`;
  Deno.test(`${count} records that ${story} are a loss`, async () => {
    using site = await resumed([], [named("lost", 20)], nodes);
    await write(site, named("new", count));
    if (restarts) await restart(site);
    await site.deleteBelow(SENT.length + count);
    site.restoreLink();
    await write(site, ["last"]);
    const { problems } = await site.untilForwarded();
    assert.deepEqual(await site.arrived(), [...SENT, ...named("lost", 20), "last"]);
    assert(problems.some(({ kind }) => kind === "unforwarded-records"));
  });
}
