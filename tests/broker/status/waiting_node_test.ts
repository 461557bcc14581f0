import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";

Deno.test("a node that waits for its cluster does not tell its operator that it is down", async () => {
  using site = await Site.form(3);
  const [first, ...others] = site.boxes;
  const [ownId, otherIds] = [first.nodeId, others.map(({ nodeId }) => nodeId)];
  await first.stop();
  await site.sleep(5000);
  first.start();
  await site.sleep(1);
  for (const box of others) box.kill();
  await site.sleep(5000);
  const { body: { problemDetails, nodes } } = await first.http("/cluster");
  const idsOf = (wanted) => problemDetails.filter(({ kind }) => kind === wanted).map(({ nodeId }) => nodeId);
  assert.equal(nodes.find(({ id }) => id === ownId).state, "waiting");
  assert.equal(idsOf("not-ready").length, 1);
  assert.deepEqual(idsOf("node-down").sort(), otherIds.sort());
});

Deno.test("a wrong secret leaves the list as soon as that node is let in", async () => {
  using site = await Site.form(3);
  const [box, other] = site.boxes;
  const kinds = async () => (await other.http("/cluster")).body.problemDetails.map(({ kind }) => kind);
  const { secret } = other.services.config.cluster;
  await box.stop();
  box.start({ "cluster.secret": "the secret of another shop" });
  await site.sleep(5000);
  assert((await kinds()).includes("wrong-secret"));
  box.kill();
  await box.start({ "cluster.secret": secret });
  await site.sleep(3000);
  assert.deepEqual(await kinds(), []);
});
