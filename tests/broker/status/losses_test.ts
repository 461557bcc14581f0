import assert from "node:assert/strict";
import { lossOf, MAX_LOSSES_BYTES, mergeLosses } from "../../../broker/base/losses.ts";
import { LOSS_KINDS } from "../../../broker/base/problem.ts";
import { Draft } from "../../../broker/controller/draft.ts";
import { Image } from "../../../broker/metadata/image.ts";
import { Site } from "../../sim/cluster/site.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const random = { bytes: (length) => crypto.getRandomValues(new Uint8Array(length)) };
const damage = (records, topic = "orders") => ({ kind: "damaged-records", topic, records, summary: "Damaged" });
const totalsIn = ({ metadata }) => metadata.image.losses.open.map(({ events, records }) => [events, records]);

Deno.test("a loss found without a controller, on a full disk, survives a power cut and reaches every node", async () => {
  using site = await Site.form(3);
  const [finder, ...others] = site.boxes;
  for (const box of others) box.kill();
  for (let i = 0; i < 2; i++) {
    finder.machine.drive.fill();
    await site.sleep(3000);
  }
  finder.machine.drive.fill();
  await finder.services.problems.reportLoss(damage(3));
  await finder.services.problems.reportLoss(damage(4));
  finder.cutPower();
  finder.machine.drive.free();
  await Promise.all(site.boxes.map((box) => box.start()));
  await site.sleep(5000);
  for (const box of site.boxes) assert.deepEqual(totalsIn(box.services), [[2, 7]]);
  assert.deepEqual(finder.services.problems.undelivered, []);
});

Deno.test("a loss is counted once, whenever the power fails on its way to the metadata log", async () => {
  using sim = await simulateBroker();
  const rounds = 40;
  for (let round = 0; round < rounds; round++) {
    await sim.broker.services.problems.reportLoss(damage(1));
    await sim.sleep(round);
    await sim.cutPowerAndRestart();
  }
  await sim.sleep(3000);
  assert.deepEqual(totalsIn(sim.broker.services), [[rounds, rounds]]);
});

Deno.test("a loss that grows during its remedy stays, and one that does not is cleared", async () => {
  using sim = await simulateBroker();
  const { services, services: { problems } } = sim.broker;
  await problems.reportLoss(damage(1));
  await problems.clearLosses("damaged-records", async () => {
    await problems.reportLoss(damage(2));
    await sim.sleep(2000);
  });
  assert.deepEqual(totalsIn(services), [[2, 3]]);
  await problems.clearLosses("dead-letters");
  assert.deepEqual(totalsIn(services), [[2, 3]]);
  await problems.clearLosses("damaged-records");
  assert.deepEqual(totalsIn(services), []);
});

Deno.test("any number of losses fits the bound and keeps its total, and an unknown count stays unknown", () => {
  const summary = "\0".repeat(1000);
  let losses = [];
  for (let i = 0; i < 300; i++) {
    const report = { kind: LOSS_KINDS[i % LOSS_KINDS.length], topic: `t${i}`.padEnd(249, "x"), records: 2, summary };
    losses = mergeLosses([...losses, lossOf(report, random, 0)]);
    assert(JSON.stringify(losses).length <= MAX_LOSSES_BYTES);
  }
  assert.equal(losses.reduce((sum, { records }) => sum + records, 0), 600);
  assert.equal(mergeLosses([damage(null), damage(5)].map((it) => lossOf(it, random, 0)))[0].records, null);
});

Deno.test("at version 1 the controller keeps a loss in a record that the older release knows and preserves", () => {
  const draft = new Draft(new Image(), { random, wallMs: () => 0 });
  draft.reportLoss(damage(1));
  draft.reportLoss(damage(2));
  assert.deepEqual(draft.records.map(({ kind }) => kind), ["brokerOverrides"]);
  const snapshot = Image.of(draft.records).snapshot();
  assert(!snapshot.some(({ kind }) => kind === "losses"));
  const upgraded = Image.of([...snapshot, { kind: "version", version: 2 }]);
  assert.deepEqual(totalsIn({ metadata: { image: Image.of(upgraded.snapshot()) } }), [[2, 3]]);
});
