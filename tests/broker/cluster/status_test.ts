import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";
import { Drive } from "../../sim/drive.ts";

async function problemsAt(box) {
  return (await box.http("/cluster")).body.problems;
}

Deno.test("a lone node that starts on a disk with no room at all says so, and serves once there is some", async () => {
  using site = new Site({ settings: { "cluster": undefined, "cluster.secret": undefined } });
  const box = site.addBox();
  await box.start();
  await site.createTopic("orders");
  await site.produce("orders", ["a"]);
  for (let i = 0; i < 2; i++) {
    box.machine.drive.fill();
    await site.sleep(3000);
  }
  await box.stop();
  box.machine.drive.fill();
  const started = box.start();
  await site.sleep(5000);
  assert.match((await problemsAt(box)).join(), /^Waiting for room on the disk of \/data, which is full/);
  assert.match((await box.http("/readyz")).body.message, /the disk of \/data, which is full/);
  box.machine.drive.free();
  await started;
  assert.equal((await box.http("/readyz")).status, 200);
  assert.deepEqual(await site.readAll("orders"), ["a"]);
});

for (const [count, absence] of [[2, /nothing is heard from the only voter, node \d/], [3, /needs 2 of 3 voters/]]) {
  Deno.test(`when most voters of ${count} boxes are wiped, every node points to recover`, async () => {
    using site = await Site.form(count);
    const survivor = site.boxes.find((box) => box !== site.controller);
    for (const box of site.boxes.filter((box) => box !== survivor)) {
      box.cutPower();
      box.machine.drive = new Drive();
      box.start();
    }
    await site.sleep(10_000);
    for (const box of site.boxes) assert.match((await problemsAt(box))[0], /gone for good.* rivulet cluster recover/);
    assert.match((await problemsAt(survivor))[0], absence);
  });
}

Deno.test("a lost majority is blamed at once for partitions whose records are at hand", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 3 });
  const survivor = site.controller;
  const partition = [0, 1, 2].find((index) => site.leader("orders", index) !== survivor);
  for (const box of site.boxes) if (box !== survivor) box.kill();
  for (const delayMs of [500, 10_000]) {
    await site.sleep(delayMs);
    const { problems, nodes } = (await survivor.http("/cluster")).body;
    assert.match(problems[0], /^Waiting for a controller, which needs 2 of 3 voters/);
    assert(
      problems.some((line) =>
        line.startsWith("2 partition(s) offline, as no new leader can be chosen without a majority")
      ),
    );
    assert(!nodes.some(({ isController }) => isController));
  }
  const { body } = await survivor.http("/topics/orders", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ records: [{ value: "a", partition }] }),
  });
  assert.match(body.message, /too many of the cluster's nodes may be down/);
});

Deno.test("a wrong --cluster is named as the cause and not kept, while one that every node has is a rename", async () => {
  using site = await Site.form(3);
  const [a] = site.boxes;
  for (let i = 0; i < 2; i++) {
    await a.stop();
    a.start({ cluster: "other" });
    await site.sleep(5000);
    assert.match((await problemsAt(a))[0], /cluster other, but \/data belongs to cluster shop; pass --cluster shop/);
  }
  for (const box of site.boxes) await box.stop();
  await Promise.all(site.boxes.map((box) => box.start({ cluster: "other" })));
  await site.untilHealthy();
  assert.equal(site.logged(/Cluster shop is now named other/).length, 3);
  await a.stop();
  assert.match(
    (await a.start({ "cluster": undefined, "cluster.secret": undefined, "expect": undefined })).message,
    /belongs to cluster other/,
  );
});

Deno.test("a node with a wrong secret is one problem, whichever end dials", async () => {
  using site = await Site.form(3);
  const stranger = site.addBox({ "cluster.secret": "the secret of another shop" });
  stranger.start();
  await site.sleep(20_000);
  const problems = await problemsAt(site.controller);
  assert.deepEqual(problems.map((text) => text.split(": ")[0]), [`Refusing the node at ${stranger.machine.ip}:9192`]);
});
