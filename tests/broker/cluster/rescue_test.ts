/** What becomes of the records that only one node holds, once a restored leader has written others in their place. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { Site } from "../../sim/cluster/site.ts";
import { fetchCommitted, TransactionalRequests } from "../../support/transactions.ts";

const write = (site, ...values) =>
  site.world.until("a write", async () => !(await site.produce("orders", values)).errorCode);

const lossesOf = (site) => site.image.losses.open.map(({ kind, topic }) => `${kind} ${topic}`);

for (const [state, quietMs] of [["an idle", 6000], ["a busy", 0]]) {
  Deno.test(`a power cut soon after a copy of ${state} leader does not hide the commits that the copy lacks`, async () => {
    for (let seed = 1; seed <= 4; seed++) {
      using site = await Site.form(3, { seed });
      await site.createTopic("orders");
      const restored = site.leader("orders");
      const [holder, stale] = site.followers("orders");
      await stale.stop();
      await site.sleep(6000);
      await write(site, "first");
      await site.sleep(quietMs);
      const copy = restored.machine.drive.clone();
      await write(site, "second");
      await site.sleep(200);
      for (const box of site.running) box.cutPower();

      restored.machine.drive = copy;
      for (const box of [restored, stale]) box.start();
      await write(site, "third");
      holder.start();
      await site.untilHealthy();
      assert.deepEqual(await site.readAll("orders"), ["first", "third", "second"]);
      assert.deepEqual(lossesOf(site), ["diverged-history orders"]);
    }
  });
}
