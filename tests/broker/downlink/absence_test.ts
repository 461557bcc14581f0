import assert from "node:assert/strict";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { readableAt } from "../../sim/cluster/downlink.ts";
import { copyDisks, restoreDisks } from "../../sim/cluster/restores.ts";
import { numbers } from "../uplink/support.ts";
import { siteWithDownlink } from "./support.ts";

const COMPACTED = {
  "cleanup.policy": "compact",
  "segment.ms": 1000,
  "delete.retention.ms": 1000,
  "min.cleanable.dirty.ratio": 0,
};

const deleteBefore = ({ admin }, offset) =>
  admin.call(deleteRecordsApi, { topics: [{ name: "prices", partitions: [{ partitionIndex: 0, offset }] }] });

const lossesOf = async (site) => (await site.losses()).map(({ kind, loss }) => [kind, loss.records]);

/** Copies the keys a and b, and has the source take `records` and compact them while the site is off. */
async function afterAbsence(records) {
  const site = await siteWithDownlink({ configs: COMPACTED });
  await site.admin.produce("prices", [{ key: "a", value: "1" }, { key: "b", value: "1" }]);
  await site.untilCopied();
  await site.boxes[0].stop();
  for (const record of [...records, ...numbers(4).map((value) => ({ key: "c", value }))]) {
    await site.admin.produce("prices", [record]);
    await site.sleep(4000);
  }
  assert((await readableAt(site.centre, "prices")).every(({ value }) => value !== null));
  await site.boxes[0].start();
  await site.untilCopied();
  return site;
}

Deno.test("a missed tombstone leaves no stale key, and is reported", async () => {
  using site = await afterAbsence([{ key: "a", value: null }]);
  assert.deepEqual([await site.copied(), await lossesOf(site)], [["1:1", "6:3"], [["downlink-recopied", null]]]);
});

Deno.test("compaction that has removed only older values costs no copy and no report", async () => {
  using site = await afterAbsence([{ key: "a", value: "2" }, { key: "a", value: "3" }]);
  await site.sleep(5000);
  assert.deepEqual([await site.copied(), await site.losses()], [["0:1", "1:1", "3:3", "7:3"], []]);
});

Deno.test("a last record that the source has compacted away costs no copy and no report", async () => {
  using site = await afterAbsence([{ key: "b", value: "2" }]);
  assert((await readableAt(site.centre, "prices")).every(({ offset }) => offset !== 1));
  assert.deepEqual([(await site.copied()).slice(0, 3), await site.losses()], [["0:1", "1:1", "2:2"], []]);
});

Deno.test("a copy with more keys than the comparison can hold is made again only for a missed tombstone", async () => {
  using site = await siteWithDownlink({ configs: COMPACTED, settings: { "memory.max.bytes": 96 * 2 ** 20 } });
  const [box] = site.boxes;
  const keyCount = Math.ceil(box.services.memory.shares.background.limitBytes / 16);
  for (let at = 0; at < keyCount; at += 10_000) {
    await site.admin.produce("prices", numbers(10_000, at).map((key) => ({ key, value: "" })));
  }
  const lossesAfterAbsence = async (record) => {
    await site.untilCopied();
    await box.stop();
    for (const next of [record, ...numbers(4).map((value) => ({ key: "c", value }))]) {
      await site.admin.produce("prices", [next]);
      await site.sleep(4000);
    }
    await box.start();
    await site.untilCopied();
    return await lossesOf(site);
  };
  assert.deepEqual(await lossesAfterAbsence({ key: "7", value: "new" }), []);
  assert.deepEqual(await lossesAfterAbsence({ key: "7", value: null }), [["downlink-recopied", null]]);
  // The copy keeps these tombstones, in its newest segment, for longer than the source does.
  const { id } = site.image.topics.get("prices");
  for (let at = 0; at < 120_000; at += 10_000) {
    await site.admin.produce("prices", numbers(10_000, at).map((key) => ({ key, value: null })));
  }
  await lossesAfterAbsence({ key: "7", value: "back" });
  assert.equal(site.image.topics.get("prices").id, id);
});

Deno.test("the start follows the source's, and only records that were missed are reported", async () => {
  using site = await siteWithDownlink({
    async prepare(site) {
      await site.admin.createTopic("prices");
      await site.admin.produce("prices", numbers(10));
      await deleteBefore(site, 3);
    },
  });
  await site.assertSame();
  await deleteBefore(site, 8);
  await site.untilCopied();
  assert.deepEqual([await site.copied(), await site.losses()], [["8:8", "9:9"], []]);
  await site.boxes[0].stop();
  await site.admin.produce("prices", numbers(10, 10));
  await deleteBefore(site, 17);
  await site.boxes[0].start();
  await site.untilCopied();
  assert.deepEqual([await site.readAll("prices"), await lossesOf(site)], [numbers(3, 17), [["downlink-gap", 7]]]);
});

Deno.test("a copy outlasts its source's deletion, and is replaced once that is made anew", async () => {
  using site = await siteWithDownlink();
  await site.admin.produce("prices", ["old"]);
  await site.untilCopied();
  await site.admin.deleteTopic("prices");
  await site.untilStatus(({ topics }) => /no such topic/.test(topics[0].error));
  assert.deepEqual(await site.copied(), ["0:old"]);
  await site.admin.createTopic("prices");
  await site.admin.produce("prices", ["new", "newer"]);
  await site.untilCopied();
  assert.deepEqual([await site.copied(), await lossesOf(site)], [["0:new", "1:newer"], [["downlink-recopied", null]]]);
});

for (const epoch of ["an earlier", "a later"]) {
  Deno.test(`a restored source that has reused copied offsets is found out, in ${epoch} epoch`, async () => {
    using site = await siteWithDownlink();
    const { centre, boxes: [box] } = site;
    await site.admin.produce("prices", ["shared"]);
    await centre.stop();
    const earlier = copyDisks(centre);
    await centre.start();
    if (epoch === "an earlier") await centre.stop().then(() => centre.start());
    await (await centre.connect()).produce("prices", ["lost"]);
    await site.untilCopied();
    await Promise.all([box.stop(), centre.stop()]);
    centre.syncMs = centre.machine.drive.syncMs;
    restoreDisks(centre, earlier);
    await centre.start();
    if (epoch === "a later") await centre.stop().then(() => centre.start());
    await (await centre.connect()).produce("prices", ["other", "more"]);
    await box.start();
    await site.assertSame();
    assert.deepEqual(await lossesOf(site), [["downlink-recopied", null]]);
  });
}

Deno.test("a copier with an outdated note can neither store it nor have the copy made again", async () => {
  using site = await siteWithDownlink();
  await site.admin.produce("prices", ["a"]);
  await site.untilCopied();
  const { metadata, nodeId, peers: { incarnation } } = site.boxes[0].services;
  const { id: topicId, copy: { sourceId, partitions } } = site.image.topics.get("prices");
  const doubt = { cause: "It is cut", premise: { index: 0, leaderEpoch: partitions[0].leaderEpoch - 1 } };
  const wanted = { name: "prices", topicId, sourceId, partitionCount: 1, overrides: {}, doubt };
  await assert.rejects(metadata.submit({ kind: "copyTopic", nodeId, incarnation, ...wanted }), /has copied more/);
  const note = { leaderEpoch: doubt.premise.leaderEpoch, isUnchecked: false };
  const noted = { topicId, index: 0, oldNote: note, note, startOffset: 1 };
  await assert.rejects(metadata.submit({ kind: "noteCopy", nodeId, incarnation, ...noted }), /has copied more/);
  assert.deepEqual([await site.copied(), await site.losses()], [["0:a"], []]);
});

Deno.test("a copy whose log the site has lost is made again at the source's offsets", async () => {
  using site = await siteWithDownlink();
  const [box] = site.boxes;
  await site.admin.produce("prices", ["a", "b"]);
  await site.untilCopied();
  await site.sleep(1000);
  const { directory } = box.partition("prices").log;
  await box.stop();
  box.machine.driveOf(directory).delete(directory);
  await box.start();
  await site.untilCopied();
  assert.deepEqual(await site.copied(), ["0:a", "1:b"]);
});

Deno.test("a source whose offsets have jumped by billions is followed across the gap", async () => {
  using site = await siteWithDownlink({ nodes: 3 });
  const { centre } = site;
  await site.admin.produce("prices", ["a"]);
  await site.untilCopied();
  const { directory } = centre.partition("prices").log;
  await centre.stop();
  centre.machine.driveOf(directory).delete(directory);
  await centre.start();
  const { baseOffset } = await (await centre.connect()).produce("prices", ["b"]);
  await site.untilCopied();
  assert.deepEqual([baseOffset, (await site.copied()).at(-1)], [1e10, "10000000000:b"]);
});
