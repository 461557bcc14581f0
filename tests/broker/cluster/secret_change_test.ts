import assert from "node:assert/strict";
import { loadConfig } from "../../../broker/config/mod.ts";
import { Site } from "../../sim/cluster/site.ts";

const [OLD, NEW] = ["the secret of this shop", "the next secret of this shop"];
const BOTH = { "cluster.secret": NEW, "cluster.old.secret": OLD };
const ONLY_NEW = { "cluster.secret": NEW, "cluster.old.secret": undefined };

async function restart(site, box, settings) {
  await box.stop();
  await box.start(settings);
  await site.untilHealthy();
}

async function problemsAt(box, wanted) {
  return (await box.http("/cluster")).body.problemDetails.filter(({ kind }) => kind === wanted);
}

async function nextStepAt(box) {
  return (await problemsAt(box, "old-secret")).find(({ nodeId }) => nodeId === box.nodeId).nextStep;
}

for (const seed of [1, 2, 3]) {
  Deno.test(`the secret changes one node at a time, and no write fails (seed ${seed})`, async () => {
    using site = await Site.form(3, { seed });
    await site.createTopic("orders");
    const written = [];
    let [through, isDone] = [site.boxes[1], false];
    let writing;
    // No write is tried twice.
    const writer = (async () => {
      while (!isDone) {
        const value = `${written.length}`;
        const body = JSON.stringify({ records: [{ value }] });
        writing = through.http("/topics/orders", {
          method: "POST",
          headers: { "content-type": "application/json" },
          body,
        });
        const { status, body: reply } = await writing;
        written.push([status, reply.offsets?.[0].offset]);
        await site.sleep(5);
      }
    })();

    for (const settings of [BOTH, ONLY_NEW]) {
      for (const [index, box] of site.boxes.entries()) {
        through = site.boxes[(index + 1) % 3];
        await writing;
        await restart(site, box, settings);
        const { length } = written;
        await site.world.until("more writes", () => written.length > length + 10);
      }
    }
    isDone = true;
    await writer;
    assert.deepEqual(written, written.map((_, offset) => [200, offset]));
    assert.equal((await site.readAll("orders")).length, written.length);
    assert.deepEqual(site.logged(/Refusing/), []);
    assert.deepEqual((await through.http("/cluster")).body.problems, []);
  });
}

Deno.test("the status names the next step of a change that was left half done, and then the old secret is refused", async () => {
  using site = await Site.form(3);
  const [a, b, c] = site.boxes;
  await restart(site, a, BOTH);
  await restart(site, b, BOTH);
  assert.deepEqual((await problemsAt(c, "old-secret")).map(({ nodeId }) => nodeId).sort(), [a.nodeId, b.nodeId].sort());
  assert.match(await nextStepAt(a), new RegExp(`^Give node ${c.nodeId} this node's`));
  await c.stop();
  await site.sleep(3000);
  assert.match(await nextStepAt(a), new RegExp(`^Bring back node ${c.nodeId},`));
  await c.start(BOTH);
  await site.untilHealthy();
  await restart(site, a, ONLY_NEW);
  await restart(site, b, ONLY_NEW);
  assert.equal((await problemsAt(a, "old-secret")).length, 1);
  assert.match(await nextStepAt(c), /^Every node has the new secret, so remove/);
  await restart(site, c, ONLY_NEW);
  assert.deepEqual((await a.http("/cluster")).body.problems, []);

  await c.stop();
  c.start({ "cluster.secret": OLD });
  site.addBox({ "cluster.secret": "the secret of another shop", "cluster.old.secret": OLD }).start();
  await site.sleep(30_000);
  assert.equal((await problemsAt(a, "wrong-secret")).length, 2);
  assert.deepEqual(site.boxes.filter(({ services }) => services).map(({ name }) => name), ["a", "b"]);
  assert.equal(a.services.peers.all().length, 1);
});

Deno.test("a mistyped or swapped new secret does not count as the new one", async () => {
  using site = await Site.form(3);
  const [a, b, c] = site.boxes;
  await restart(site, a, BOTH);
  await restart(site, b, { "cluster.secret": `${NEW}!`, "cluster.old.secret": OLD });
  await restart(site, c, { "cluster.secret": OLD, "cluster.old.secret": NEW });
  const [first, second] = [b.nodeId, c.nodeId].sort();
  assert.match(await nextStepAt(a), new RegExp(`^Give node ${first} and node ${second} `));
  for (const box of [b, c]) assert.match(await nextStepAt(box), /^Give node /);
});

Deno.test("an old secret that would have no effect is refused, and not shown", () => {
  const load = (env) => () => loadConfig({ env: { RIVULET_CLUSTER_OLD_SECRET: OLD, ...env } });
  const refusal = (reason) => ({ message }) => reason.test(message) && !message.includes(OLD);
  assert.throws(load({}), refusal(/add --cluster NAME/));
  assert.throws(load({ RIVULET_CLUSTER: "shop", RIVULET_CLUSTER_SECRET: OLD }), refusal(/the cluster secret as well/));
});
