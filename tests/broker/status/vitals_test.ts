import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";
import { httpOf } from "../http/support.ts";

const MIB = 1024 * 1024;

async function vitalsAt(box) {
  return (await box.http("/cluster/vitals")).body.nodes;
}

Deno.test("any node gives the client traffic of all, without replication", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  const [leader, follower] = [site.leader("orders"), site.followers("orders")[0]];
  await site.produce("orders", ["a", "b", "c"]);
  await httpOf(follower.machine).post("/topics/orders/records", "4");
  await site.readAll("orders");
  await httpOf(follower.machine).get("/topics/orders/records");

  const { size } = leader.partition("orders").log;
  const expected = new Map([[leader.nodeId, [size, 4, size, 4]], [follower.nodeId, [0, 0, size, 4]]]);
  for (const box of site.boxes) {
    const nodes = await vitalsAt(box);
    assert.deepEqual(nodes.map(({ id }) => id), [1, 2, 3]);
    for (const { id, uptimeMs, bytesIn, recordsIn, bytesOut, recordsOut, disks } of nodes) {
      assert.deepEqual([bytesIn, recordsIn, bytesOut, recordsOut], expected.get(id) ?? [0, 0, 0, 0]);
      assert(uptimeMs > 0 && disks[0].dataBytes >= size && disks[0].usedBytes < disks[0].totalBytes);
    }
  }
});

Deno.test("a node that is silent is left out after a second", async () => {
  using site = await Site.form(3);
  const [asked, silent, other] = site.boxes;
  silent.cutPower();
  const startMs = site.clientHost.clock.monotonicMs();
  assert.deepEqual((await vitalsAt(asked)).map(({ id }) => id), [asked.nodeId, other.nodeId].sort());
  assert(site.clientHost.clock.monotonicMs() - startMs <= 1001);
});

Deno.test("every node names a disk that is nearly full, and then full, by disk.max.bytes", async () => {
  using site = new Site({ settings: { expect: 3 } });
  const [small, ...others] = [site.addBox({ "disk.max.bytes": 64 * MIB }), site.addBox(), site.addBox()];
  for (const box of site.boxes) box.start();
  await site.untilHealthy();
  await site.createTopic("orders");
  const disk = async () => (await vitalsAt(others[0])).find(({ id }) => id === small.nodeId).disks[0];
  const problems = async () => (await others[1].http("/cluster")).body.problems.join("\n");
  const write = () => site.produce("orders", ["x".repeat(MIB / 2)]).catch(() => {});
  assert.equal((await disk()).totalBytes, 64 * MIB);

  while ((await disk()).usedBytes < 0.9 * 64 * MIB) {
    assert.equal(await problems(), "");
    await write();
  }
  assert.match(await problems(), new RegExp(`^Node ${small.nodeId}: /data is nearly full \\(90% used\\)`));
  for (let i = 0; i < 16; i++) await write();
  assert.match(await problems(), new RegExp(`^Node ${small.nodeId}: .*disk.max.bytes.*so records are refused`));
});
