import assert from "node:assert/strict";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { endTxnApi } from "../../../protocol/messages/end_txn.ts";
import { numbers, onRequest, siteWithUplink } from "./support.ts";

/** Offset 0 is forwarded. The link is then cut under the commit of 1 to 3, and the remote gets that or not. */
async function siteInDoubt({ nodes = 1, isCommitted, isFirstCommit = false }) {
  const site = await siteWithUplink({ nodes });
  await site.createTopic("orders");
  if (!isFirstCommit) await site.produce("orders", ["0"]);
  await site.untilForwarded();
  await site.sleep(11_000);
  onRequest(site, endTxnApi, () => {
    site.lan.tap = undefined;
    const mends = site.boxes.map(({ machine }) =>
      isCommitted ? site.lan.block(site.remote.machine, machine) : site.lan.block(machine, site.remote.machine)
    );
    site.restoreLink = () => mends.forEach((mend) => mend());
  });
  await site.produce("orders", isFirstCommit ? numbers(4) : numbers(3, 1));
  await site.sleep(1000);
  return Object.assign(site, {
    async removeBelow(offset) {
      await site.deleteBelow(offset);
      await site.sleep(60_000);
    },
    async findings() {
      const { problems, skipped } = await site.status();
      const others = problems.filter(({ kind }) => kind !== "uplink-down");
      return { skipped, problems: others.map(({ kind, loss }) => loss ? [kind, loss.records] : kind) };
    },
  });
}

const IN_DOUBT = { skipped: 0, problems: ["uplink-unconfirmed"] };

for (const isCommitted of [true, false]) {
  for (const [nodes, failsOver] of [[1, false], [3, false], [3, true]]) {
    const outcome = isCommitted ? "nothing" : "a loss";
    const setting = `among ${nodes} node(s)${failsOver ? " whose sender fails" : ""}`;
    Deno.test(`records that are removed under an unanswered commit are in doubt and then ${outcome}, ${setting}`, async () => {
      using site = await siteInDoubt({ nodes, isCommitted });
      await site.removeBelow(4);
      assert.deepEqual(await site.findings(), IN_DOUBT);
      if (failsOver) {
        site.box((await site.status()).nodeId).cutPower();
        await site.sleep(60_000);
        assert.deepEqual(await site.findings(), IN_DOUBT);
      }
      site.restoreLink();
      await site.untilForwarded();
      await site.sleep(15_000);
      assert.deepEqual(
        [await site.arrived(), await site.findings()],
        isCommitted
          ? [numbers(4), { skipped: 0, problems: [] }]
          : [["0"], { skipped: 3, problems: [["unforwarded-records", 3]] }],
      );
    });
  }
}

Deno.test("a lone node that loses its power recognises the deleted records that it had forwarded", async () => {
  using site = await siteInDoubt({ isCommitted: true });
  await site.removeBelow(4);
  site.boxes[0].cutPower();
  await site.boxes[0].start();
  site.restoreLink();
  await site.untilForwarded();
  await site.sleep(15_000);
  assert.deepEqual([await site.arrived(), await site.findings()], [numbers(4), { skipped: 0, problems: [] }]);
});

Deno.test("a removal that goes beyond the doubt is a loss while the link is still down, of unknown size", async () => {
  using site = await siteInDoubt({ isCommitted: true });
  await site.produce("orders", ["4"]);
  await site.removeBelow(5);
  assert.deepEqual((await site.findings()).problems, [["unforwarded-records", null]]);
});

Deno.test("a doubt becomes a loss when its topic is deleted, since no answer can settle it then", async () => {
  using site = await siteInDoubt({ isCommitted: false });
  await site.removeBelow(4);
  await site.http.delete("/topics/orders");
  assert.deepEqual((await site.findings()).problems, [["unforwarded-records", null]]);
});

Deno.test("a partition's first records are no loss if they are removed after a commit that their sender never heard of", async () => {
  using site = await siteInDoubt({ nodes: 3, isCommitted: true, isFirstCommit: true });
  await site.removeBelow(4);
  site.box((await site.status()).nodeId).cutPower();
  await site.sleep(10_000);
  site.restoreLink();
  await site.produce("orders", ["4"]);
  await site.untilForwarded();
  await site.sleep(15_000);
  assert.deepEqual([await site.arrived(), await site.findings()], [numbers(5), { skipped: 0, problems: [] }]);
});

Deno.test("a sender reports no loss while the controller says that another has taken over", async () => {
  using site = await siteInDoubt({ isCommitted: true });
  const { metadata } = site.boxes[0].services;
  const submit = metadata.submit.bind(metadata);
  const refusal = new KafkaError(ErrorCode.StaleBrokerEpoch, "Another node has taken the uplink over");
  metadata.submit = (command, ...rest) =>
    command.kind === "uplink" ? Promise.reject(refusal) : submit(command, ...rest);
  await site.produce("orders", ["4"]);
  await site.removeBelow(5);
  assert.deepEqual(site.image.losses.open, []);
  metadata.submit = submit;
  await site.sleep(15_000);
  assert.deepEqual(site.image.losses.open.map(({ kind }) => kind), ["unforwarded-records"]);
});
