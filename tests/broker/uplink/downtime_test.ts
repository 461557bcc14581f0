import assert from "node:assert/strict";
import { QUICK_CHORES, siteWithUplink } from "./support.ts";

Deno.test("records that are not forwarded outlast any time switched off, and go once they are", async () => {
  using site = await siteWithUplink({ settings: QUICK_CHORES });
  const [box] = site.boxes;
  box.machine.isClockSynchronized = true;
  const restoreLink = site.cutLink();
  await site.http.post("/topics/orders/records", "1");
  await site.sleep(70_000);
  box.cutPower();
  for (const { machine } of [box, site.remote]) machine.wallOriginMs += 100 * 86_400_000;
  await box.start();
  await site.sleep(60_000);
  assert.deepEqual(await site.readAll("orders"), ["1"]);
  restoreLink();
  await site.untilForwarded();
  assert.deepEqual(await site.arrived(), ["1"]);
  await site.world.until("the record to expire", () => box.partition("orders").log.size === 0);
});
