import assert from "node:assert/strict";
import { committedAt, uplinkSettings } from "../../sim/cluster/uplink.ts";
import { httpOf } from "../http/support.ts";
import { numbers, siteWithUplink } from "./support.ts";

/** The remote forwards every topic back. */
async function twoWays(ours = {}, theirs = {}) {
  const site = await siteWithUplink({ settings: { "uplink.topics": ".*", ...ours } });
  await site.remote.stop();
  const back = { "uplink.bootstrap.servers": `${site.boxes[0].machine.ip}:9092` };
  await site.remote.start({ ...uplinkSettings(".*"), ...back, ...theirs });
  return site;
}

Deno.test("two clusters that forward to each other fall silent once the records have crossed", async () => {
  using site = await twoWays();
  const boxes = [site.boxes[0], site.remote];
  for (const value of numbers(40)) {
    await httpOf(boxes[value % 2].machine).post("/topics/orders/records", value);
    await site.sleep(70);
  }
  await site.sleep(20_000);
  const ends = () =>
    boxes.flatMap((box) => ["orders", "__rivulet_uplink"].map((topic) => box.partition(topic).log.endOffset));
  const before = ends();
  await site.sleep(20_000);
  assert.deepEqual(ends(), before);
  for (const box of boxes) {
    assert.deepEqual((await committedAt(box, "orders")).map(({ value }) => value).sort(), numbers(40).sort());
  }
});

Deno.test("a topic none of whose records go back is not created there, under an ever longer prefix", async () => {
  using site = await twoWays({ "uplink.topic.prefix": "shop." }, { "uplink.topic.prefix": "core." });
  await site.http.post("/topics/orders/records", "0");
  await site.sleep(20_000);
  assert.deepEqual(await site.http.get("/topics"), ["__rivulet_uplink", "orders"]);
  assert.deepEqual(await httpOf(site.remote.machine).get("/topics"), ["__rivulet_uplink", "shop.orders"]);
});

Deno.test("an uplink that leads to its own cluster says so, and copies nothing", async () => {
  using site = await siteWithUplink();
  await site.boxes[0].stop();
  await site.boxes[0].start({ "uplink.bootstrap.servers": `${site.boxes[0].machine.ip}:9092` });
  await site.http.post("/topics/orders/records", "0");
  await site.sleep(20_000);
  const { state, lastError } = await site.status();
  assert.equal(state, "down");
  assert.match(lastError.message, /leads to this very cluster/);
  assert.deepEqual(await site.readAll("orders"), ["0"]);
});
