import assert from "node:assert/strict";
import { batchesIn, Codec, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const MINUTE_MS = 60_000;
const QUICK = {
  "log.retention.check.interval.ms": 1000,
  "log.cleaner.backoff.ms": 1000,
  "connections.max.idle.ms": -1,
};
const COMPACTED = { "cleanup.policy": "compact", "segment.ms": 5000, "min.cleanable.dirty.ratio": 0 };

async function brokerWithStock({ configs = {}, settings = {}, seed = 1 } = {}) {
  const sim = await simulateBroker({ seed, settings: { ...QUICK, ...settings } });
  await sim.client.createTopic("stock", { configs: { ...COMPACTED, ...configs } });
  sim.put = (entries, options?) =>
    sim.client.produce("stock", batchOf(entries.map(([key, value]) => ({ key, value })), options));
  sim.contents = async () =>
    (await sim.client.readRecords("stock")).map(({ offset, key, value }) => `${offset}:${key}=${value}`);
  return sim;
}

const tableOf = (records) =>
  new Map([...new Map(records.map(({ key, value }) => [key, value]))].filter(([, value]) => value !== null).sort());

for (const codec of ["None", "Gzip", "Snappy", "Lz4", "Zstd"]) {
  Deno.test(`compaction keeps each key's last record at its offset, in the codec ${codec}`, async () => {
    using sim = await brokerWithStock();
    await sim.put([["a", "1"], ["b", "1"], ["c", "1"]], { codec: Codec[codec] });
    await sim.put([["a", "2"]], { codec: Codec[codec] });
    await sim.put([["a", "3"], ["c", "2"], ["", "empty key"]], { codec: Codec[codec] });
    await sim.sleep(MINUTE_MS);
    await sim.cutPowerAndRestart();
    assert.deepEqual(await sim.contents(), ["1:b=1", "4:a=3", "5:c=2", "6:=empty key"]);
    const stored = [...batchesIn(sim.drive.read("/data/stock-0/00000000000000000000.log"))].map((batch) =>
      readBatchHeader(batch)
    );
    assert.deepEqual(stored.map((header) => [header.baseOffset, header.nextOffset, Codec[header.codec]]), [[
      0,
      3,
      codec,
    ], [4, 7, codec]]);
    assert.equal((await sim.client.fetch("stock", 3)).records[0].offset, 4);
  });
}

Deno.test("a tombstone stays for delete.retention.ms and then goes, also from a quiet topic, whose end readers still reach", async () => {
  using sim = await brokerWithStock({ configs: { "delete.retention.ms": 10 * MINUTE_MS } });
  await sim.put([["a", "1"], ["b", "1"]]);
  await sim.put([["a", null]]);
  await sim.sleep(5 * MINUTE_MS);
  await sim.restart();
  await sim.sleep(4.9 * MINUTE_MS);
  assert.deepEqual(await sim.contents(), ["1:b=1", "2:a=null"]);
  await sim.sleep(MINUTE_MS);
  assert.deepEqual(await sim.contents(), ["1:b=1"]);
  assert.equal((await sim.client.fetch("stock", 2)).nextOffset, 3);
  const before = sim.drive.writtenBytes;
  await sim.sleep(10 * MINUTE_MS);
  assert.equal(sim.drive.writtenBytes, before);
});

for (const setting of ["segment.ms", "max.compaction.lag.ms"]) {
  Deno.test(`a quiet topic is compacted soon after ${setting}, without waiting for a retention check`, async () => {
    using sim = await brokerWithStock({
      configs: { "segment.ms": 60 * MINUTE_MS, [setting]: 2000 },
      settings: { "log.retention.check.interval.ms": 5 * MINUTE_MS },
    });
    await sim.put([["a", "1"], ["a", "2"]]);
    await sim.sleep(10_000);
    assert.deepEqual(await sim.contents(), ["1:a=2"]);
  });
}

Deno.test("the lag and dirty-ratio settings decide when", async () => {
  const fill = async (configs, settings?) => {
    const sim = await brokerWithStock({ configs, settings });
    await sim.put([["a", "1"], ["big", "x".repeat(5000)]]);
    await sim.sleep(MINUTE_MS);
    await sim.put([["a", "2"]]);
    await sim.sleep(MINUTE_MS);
    return sim;
  };
  const count = async (sim) => (await sim.contents()).length;
  using young = await fill({ "min.compaction.lag.ms": 5 * MINUTE_MS });
  assert.equal(await count(young), 3);
  await young.sleep(5 * MINUTE_MS);
  assert.equal(await count(young), 2);

  using mostlyClean = await fill({ "min.cleanable.dirty.ratio": 0.5, "max.compaction.lag.ms": 10 * MINUTE_MS });
  assert.equal(await count(mostlyClean), 3);
  await mostlyClean.sleep(10 * MINUTE_MS);
  assert.equal(await count(mostlyClean), 2);

  using disabled = await fill({}, { "log.cleaner.enable": false });
  assert.equal(await count(disabled), 3);
});

Deno.test("compact keeps a key past retention.ms; compact,delete does not, however often it is compacted", async () => {
  for (const policy of ["compact", "compact,delete"]) {
    using sim = await brokerWithStock({ configs: { "cleanup.policy": policy, "retention.ms": 10 * MINUTE_MS } });
    await sim.put([["old", "1"]]);
    for (let i = 0; i < 25; i++) {
      await sim.put([["busy", `${i}`]]);
      await sim.sleep(MINUTE_MS);
      if (i === 8) assert.equal((await sim.contents())[0], "0:old=1");
    }
    assert.equal((await sim.contents()).includes("0:old=1"), policy === "compact");
  }
});

Deno.test("a compacted topic refuses a record without a key", async () => {
  using sim = await brokerWithStock();
  assert.equal((await sim.client.produce("stock", ["keyless"])).errorCode, ErrorCode.InvalidRecord);
});

Deno.test("more keys than the cleaner's memory holds take more passes, to the same end", async () => {
  using sim = await brokerWithStock({
    settings: { "log.cleaner.dedupe.buffer.size": 65_536 },
    configs: { "segment.bytes": 50_000 },
  });
  for (const value of ["old", "new"]) {
    for (let i = 0; i < 100; i++) {
      await sim.put(Array.from({ length: 100 }, (_, j) => [`key-${i}-${j}`.padEnd(30), value]));
    }
  }
  await sim.sleep(2 * MINUTE_MS);
  assert.deepEqual(await sim.client.readAll("stock"), Array(10_000).fill("new"));
  assert(sim.logged(/Compacted/).length >= 10);
});

Deno.test("a retry finds its offset although compaction has removed its records and the checkpoint is lost", async () => {
  using sim = await brokerWithStock();
  await sim.put([["other", "1"]]);
  const send = () => sim.put([["a", "1"]], { producerId: 1, producerEpoch: 0, baseSequence: 0 });
  await send();
  await sim.put([["a", "2"]]);
  await sim.sleep(MINUTE_MS);
  await sim.broker.stop();
  for (const name of sim.drive.list("/data/stock-0")) {
    if (name.endsWith(".checkpoint")) sim.drive.flipBit(`/data/stock-0/${name}`, 20);
  }
  await sim.start();
  assert.equal((await send()).baseOffset, 1);
  assert.deepEqual(await sim.contents(), ["0:other=1", "2:a=2"]);
});

Deno.test("a crash at any step of compaction, under readers, loses no key and brings none back", async () => {
  for (let seed = 1; seed <= 12; seed++) {
    const configs = { "segment.bytes": 1024, "delete.retention.ms": 20 };
    using sim = await brokerWithStock({ seed, configs, settings: { "log.cleaner.backoff.ms": 5 } });
    const { random } = sim.world;
    const written = [];
    for (let round = 0; round < 25; round++) {
      for (let i = 0; i < 12; i++) {
        const [key, value] = [`k${random.integer(1, 15)}`, random.chance(0.3) ? null : `${round}.${i}`.padEnd(150)];
        await sim.put([[key, value]]);
        written.push({ key, value });
      }
      await sim.broker.services.replicas.all()[0].log.checkpoint();
      if (random.chance(0.3)) {
        assert.deepEqual(tableOf(await sim.client.readRecords("stock")), tableOf(written), `Seed ${seed}`);
      }
      await sim.sleep(random.between(0, 45));
      await (random.chance(0.7) ? sim.cutPowerAndRestart() : sim.killAndRestart());
      const stored = await sim.client.readRecords("stock");
      assert.deepEqual(tableOf(stored), tableOf(written), `Seed ${seed}`);
      for (const { offset, key, value } of stored) assert.deepEqual({ key, value }, written[offset]);
    }
    assert((await sim.contents()).length < 100);
    assert.deepEqual(sim.logged(/ (warn|error) /), []);
  }
});

Deno.test("committed offsets are compacted even with log.cleaner.enable off", async () => {
  using sim = await simulateBroker({
    settings: { ...QUICK, "log.cleaner.enable": false, "offsets.topic.segment.bytes": 4096 },
  });
  await sim.client.createTopic("orders");
  await sim.client.call(findCoordinatorApi, { key: "billing" }, 3);
  for (let committedOffset = 1; committedOffset <= 2000; committedOffset++) {
    await sim.client.call(offsetCommitApi, {
      groupId: "billing",
      topics: [{ name: "orders", partitions: [{ committedOffset }] }],
    }, 8);
  }
  await sim.sleep(MINUTE_MS);
  await sim.cutPowerAndRestart();
  assert(sim.broker.services.replicas.all().every(({ log }) => log.size < 10_000));
  const { topics } = await sim.client.call(offsetFetchApi, { groupId: "billing", topics: null }, 7);
  assert.equal(topics[0].partitions[0].committedOffset, 2000);
});

for (const [absence, isRecopied] of [[MINUTE_MS, false], [10 * MINUTE_MS, true]]) {
  Deno.test(`a replica that was away for ${isRecopied ? "more" : "less"} than delete.retention.ms brings no deleted key back`, async () => {
    using site = await Site.form(3, { settings: QUICK });
    await site.createTopic("stock", { configs: { ...COMPACTED, "delete.retention.ms": 5 * MINUTE_MS } });
    const put = (key, value) => site.produce("stock", batchOf([{ key, value }]));
    await put("kept", "1");
    await put("deleted", "1");
    const [away] = site.followers("stock");
    await away.stop();
    for (const [key, value] of [["deleted", null], ["busy", "1"], ["busy", "2"], ["busy", "3"]]) await put(key, value);
    await site.sleep(absence);
    await away.start();
    await site.untilHealthy();
    await away.stop();
    await away.start();
    await site.untilHealthy();

    const { metadata, nodeId } = away.services;
    const topicId = metadata.image.topics.get("stock").id;
    await metadata.submit({ kind: "reassign", topicId, index: 0, replicas: [nodeId], mayChangeFactor: true });
    await site.sleep(1000);
    assert.equal(site.leader("stock"), away);
    const records = await site.atLeader("stock", 0, (client) => client.readRecords("stock"));
    assert.deepEqual([...tableOf(records)], [["busy", "3"], ["kept", "1"]]);
    assert.equal(records.some(({ key }) => key === "deleted"), !isRecopied);
    assert.deepEqual(site.logged(/ error |damaged/), []);
  });
}
