import assert from "node:assert/strict";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { Drive } from "../../sim/drive.ts";
import { restoreOn, takeBackup } from "../../support/backup.ts";
import { batchOf } from "../../support/records.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { named, siteWithUplink } from "../uplink/support.ts";

const ALONE = { "cluster": undefined, "cluster.secret": undefined, "expect": undefined };

async function shop(nodes, settings = {}) {
  const site = await siteWithUplink({ nodes, settings: { ...nodes === 1 && ALONE, ...settings } });
  await site.createTopic("orders");
  return Object.assign(site, {
    async write(...args) {
      for (const value of named(...args)) await site.produce("orders", batchOf([{ value, timestamp: 5 }]));
    },
    /** All the boxes are lost, and one with a new disk takes their place. */
    async replace(bytes) {
      for (const box of site.running) box.cutPower();
      const [box] = site.boxes.splice(0);
      site.boxes.push(box);
      box.machine.drive = new Drive();
      await restoreOn(box.machine, bytes);
      assert.ifError(await box.start());
    },
    async assertArrived(...runs) {
      const { skipped, problems } = await site.untilForwarded();
      assert.deepEqual(await site.arrived(), runs.flatMap((run) => named(...run)));
      assert.equal(skipped, 0);
      return problems.map(({ kind }) => kind);
    },
  });
}

for (const nodes of [1, 3]) {
  for (const isSentLater of [true, false]) {
    Deno.test(`the uplink of ${nodes} carries on after a restore, with the backlog ${isSentLater ? "sent since" : "never sent"}`, async () => {
      using site = await shop(nodes);
      await site.write("sent", 5);
      await site.untilForwarded();
      const restoreLink = site.cutLink();
      await site.write("unsent", 6);
      const leader = site.leader("orders");
      await leader.stop();
      await leader.start();
      await site.untilHealthy();
      await site.write("backlog", 7);
      const bytes = await takeBackup(site.boxes.at(-1).machine);
      await site.write("later", 8);
      if (isSentLater) {
        restoreLink();
        await site.untilForwarded();
      }
      await site.replace(bytes);
      await site.write("new", 9);
      if (!isSentLater) restoreLink();
      const runs = [["sent", 5], ["unsent", 6], ["backlog", 7], ["later", isSentLater ? 8 : 0], ["new", 9]];
      assert.deepEqual(await site.assertArrived(...runs), isSentLater ? ["diverged-history"] : []);

      // A new box knows nothing of the first restore, and so uses its offsets and epochs again.
      await site.replace(bytes);
      await site.write("newer", 12);
      await site.assertArrived(...runs, ["newer", 12]);
    });
  }

  Deno.test(`a backup of ${nodes} from before there was an uplink is of the same site`, async () => {
    using site = await shop(nodes);
    const withUplink = { ...site.settings };
    const restartWith = async (settings) => {
      for (const box of site.boxes) await box.stop();
      site.settings = settings;
      await Promise.all(site.boxes.map((box) => box.start()));
      await site.untilHealthy();
    };
    for (const box of site.boxes) {
      box.cutPower();
      box.machine.drive = new Drive();
    }
    site.settings = Object.fromEntries(Object.entries(withUplink).filter(([key]) => !key.startsWith("uplink")));
    await Promise.all(site.boxes.map((box) => box.start()));
    await site.untilHealthy();
    await site.createTopic("orders");
    await site.write("early", 5);
    const bytes = await takeBackup(site.boxes[0].machine);
    await restartWith(withUplink);
    await site.write("later", 5);
    await site.untilForwarded();
    await site.replace(bytes);
    await site.write("new", 5);
    await site.assertArrived(["early", 5], ["later", 5], ["new", 5]);
  });
}

Deno.test("records behind a transaction that was open in the backup, and was forwarded since, are not sent again", async () => {
  using site = await shop(1);
  using client = await site.boxes[0].connect();
  const requests = new TransactionalRequests("till");
  await client.call(findCoordinatorApi, { key: "till", keyType: 1 }, 3);
  await site.sleep(500);
  requests.adopt(await requests.init()(client));
  for (const value of named("open", 4)) await requests.produce("orders", [value])(client);
  await site.write("plain", 3);
  const bytes = await takeBackup(site.boxes[0].machine);
  await requests.end(true)(client);
  await site.write("later", 2);
  await site.untilForwarded();
  await site.replace(bytes);
  await site.write("new", 3);
  await site.assertArrived(["open", 4], ["plain", 3], ["later", 2], ["new", 3]);
});
