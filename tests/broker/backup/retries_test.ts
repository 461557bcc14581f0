/** What a restored site knows of the writes whose records had been removed before the backup. */
import assert from "node:assert/strict";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { Site } from "../../sim/cluster/site.ts";
import { committedOn, startRestored, takeBackup } from "../../support/backup.ts";
import { batchOf } from "../../support/records.ts";
import { httpOf, NDJSON } from "../http/support.ts";

const post = ({ machine }, key, body = "1", headers = {}) =>
  httpOf(machine).post("/topics/orders/records", body, { "idempotency-key": key, ...headers });

async function siteWithOrders() {
  const site = await Site.form(1);
  await site.createTopic("orders");
  const deleteBefore = (offset) => {
    const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, offset }] }];
    return site.atLeader("orders", 0, (client) => client.call(deleteRecordsApi, { topics, timeoutMs: 5000 }));
  };
  return Object.assign(site, { deleteBefore });
}

for (const keptCount of [0, 1]) {
  Deno.test(`a backup has the keys of removed records, with ${keptCount} left, and none from after its cut`, async () => {
    using site = await siteWithOrders();
    const [box] = site.boxes;
    const postAll = async (box) => [
      ...await Array.fromAsync({ length: 1100 }, (_, n) => post(box, `sale-${n}`)),
      await post(box, "lines", "2\n3\n4", NDJSON),
    ];
    const first = await postAll(box);
    await site.deleteBefore(1103 - keptCount);
    const bytes = await takeBackup(box.machine, (count) => count === 1 && post(box, "late", "5"));
    const restored = await startRestored(site, bytes);
    assert.deepEqual(await postAll(restored), first);
    assert.equal(restored.partition("orders").log.requestKeys.size, box.partition("orders").log.requestKeys.size - 1);
    await post(restored, "late", "5");
    assert.equal((await committedOn(restored, "orders")).at(-1).value, "5");
  });
}

Deno.test("a backup has the producers whose batches were removed", async () => {
  using site = await siteWithOrders();
  const sendAll = async (box) => {
    using client = await box.connect();
    const send = (_, producerId) =>
      client.produce("orders", batchOf(["a"], { producerId, producerEpoch: 0, baseSequence: 0 }));
    return (await Array.fromAsync({ length: 300 }, send)).map(({ errorCode, baseOffset }) => [errorCode, baseOffset]);
  };
  await site.controller.services.metadata.submit({ kind: "allocateProducerIds", count: 1000 });
  const first = await sendAll(site.boxes[0]);
  assert.deepEqual(first.at(-1), [0, 299]);
  await site.deleteBefore(300);
  assert.deepEqual(await sendAll(await startRestored(site, await takeBackup(site.boxes[0].machine))), first);
});
