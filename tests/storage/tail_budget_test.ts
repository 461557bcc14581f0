import assert from "node:assert/strict";
import { TailBudget } from "../../storage/tail_budget.ts";
import { JournalRig } from "./journal/support.ts";

const MIB = 1024 * 1024;

function tails(count) {
  return Array.from({ length: count }, () => {
    const tail = { cost: 0, checkpoints: 0, checkpoint: () => tail.checkpoints++ };
    return tail;
  });
}

Deno.test("the tails of a directory stay within 160 MiB together, at the cost of the busiest logs", () => {
  const budget = new TailBudget();
  const [quiet, ...busy] = tails(51);
  for (let round = 0; round < 200; round++) {
    budget.add(quiet, 100);
    for (const tail of busy) budget.add(tail, 100_000);
    assert(busy.reduce((sum, { cost }) => sum + cost, quiet.cost) <= 160 * MIB);
  }
  assert.equal(quiet.checkpoints, 0);
  assert(busy.every(({ checkpoints }) => checkpoints >= 2 && checkpoints <= 5));
});

Deno.test("the checkpoints of quiet logs do not put off that of a busy one", () => {
  const budget = new TailBudget();
  const [quiet, busy] = tails(2);
  for (let round = 0; round < 1000; round++) {
    budget.add(quiet, 100);
    budget.add(busy, 500_000);
    budget.clear(quiet);
    assert(busy.cost <= 160 * MIB);
  }
});

Deno.test("small tails are left to their timers, however many there are", () => {
  const budget = new TailBudget();
  const all = tails(2000);
  for (const tail of all) budget.add(tail, 200_000);
  assert(all.every(({ checkpoints }) => checkpoints === 0));
  budget.add(all[0], 2 * MIB);
  assert.equal(all[0].checkpoints, 1);
});

Deno.test("a log is checkpointed ahead of its time once its directory's budget is spent", async () => {
  using rig = await JournalRig.open();
  await rig.write("x".repeat(600_000));
  for (const tail of tails(320)) rig.directory.tailBudget.add(tail, 500_000);
  await rig.world.sleep(500);
  assert.equal(rig.log().recoveryPoint, 0);
  for (const tail of tails(15)) rig.directory.tailBudget.add(tail, 500_000);
  await rig.world.until("the checkpoint", () => rig.log().recoveryPoint === 1, 500);
});
