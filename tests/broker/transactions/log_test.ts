/** What reads, retention and compaction make of transactions. */
import assert from "node:assert/strict";
import { listOffsetsApi } from "../../../protocol/messages/list_offsets.ts";
import { readMarker } from "../../../protocol/marker.ts";
import { batchesIn } from "../../../protocol/batch.ts";
import { fetchCommitted } from "../../support/transactions.ts";
import { httpOf, valuesOf } from "../http/support.ts";
import { brokerWithOrders } from "./support.ts";

const MINUTE_MS = 60_000;
const COMPACTED = { "cleanup.policy": "compact", "segment.ms": 2000, "min.cleanable.dirty.ratio": 0 };

const logOf = (sim) => sim.broker.services.replicas.partition("orders", 0).log;

Deno.test("aborts are hidden at every offset, however many there have been and however long they were", async () => {
  using sim = await brokerWithOrders({ configs: { "segment.bytes": 20_000 } });
  const [quick, slow] = [await sim.producer("quick"), await sim.producer("slow", { timeoutMs: 900_000 })];
  for (let i = 0; i < 600; i++) {
    await quick.write([i % 2 ? `quick ${i}` : "aborted"]);
    await quick.finish(i % 2 === 1);
    if (i % 10 === 0) await slow.write([i < 300 ? "aborted" : `slow ${i}`]);
    if (i % 300 === 299) await slow.finish(i > 300);
  }
  await sim.cutPowerAndRestart();
  const all = await sim.committed();
  assert.deepEqual([all.length, all.includes("aborted")], [330, false]);
  assert.deepEqual(await sim.committed({ maxBytes: 300 }), all);
  for (const from of [1, 57, 400, 1100]) {
    const rest = await sim.committed({ from, maxBytes: 5000 });
    assert.deepEqual(rest, all.slice(-rest.length));
  }
});

Deno.test("the latest offset of a read_committed consumer, and its long poll, go by the last stable offset", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await sim.client.produce("orders", ["plain"]);
  await till.write([{ value: "a", timestamp: 5000 }]);
  const offsetAt = async (timestamp, isolationLevel) => {
    const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, timestamp }] }];
    return (await sim.client.call(listOffsetsApi, { replicaId: -1, isolationLevel, topics })).topics[0].partitions[0]
      .offset;
  };
  assert.deepEqual([await offsetAt(-1, 0), await offsetAt(-1, 1), await offsetAt(5000, 0), await offsetAt(5000, 1)], [
    2,
    1,
    1,
    -1,
  ]);
  const startMs = sim.world.nowMs;
  const waiting = fetchCommitted(await sim.connect(), "orders", 1, { maxWaitMs: 30_000 });
  await sim.sleep(1000);
  await till.finish(true);
  assert.deepEqual((await waiting).records.map(({ value }) => value), ["a"]);
  assert(sim.world.nowMs - startMs < 2000);
});

Deno.test("HTTP shows neither markers nor what is aborted or open", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  for (const [value, isCommit] of [["1", false], ["2", true], ["3", false]]) {
    await till.write([value]);
    await till.finish(isCommit);
  }
  await till.write(["4"]);
  const response = await sim.machine.listeners.get(8082).respond(
    new Request("http://localhost/topics/orders/partitions/0/records"),
  );
  assert.deepEqual((await response.json()).map(({ offset, value }) => [offset, value]), [[2, 2]]);
});

Deno.test("a transaction keeps its records and its producer through retention, and survives write caching", async () => {
  const configs = { "retention.ms": 1000, "write.caching": true, "flush.ms": 3_600_000 };
  using sim = await brokerWithOrders({ configs, settings: { "producer.id.expiration.ms": 1000 } });
  const till = await sim.producer("till", { timeoutMs: 900_000 });
  await till.write(["a"]);
  await sim.sleep(MINUTE_MS);
  await till.write(["b"]);
  assert.equal(sim.drive.find(logOf(sim).segments.at(-1).path).unsynced.length, 0);
  await till.finish(true);
  assert.deepEqual(await sim.committed(), ["a", "b"]);
  await sim.sleep(MINUTE_MS);
  assert.equal(logOf(sim).size, 0);
});

Deno.test("in compaction, aborted and undecided records displace nothing, and no key is taken for a marker's", async () => {
  using sim = await brokerWithOrders({ configs: COMPACTED });
  const till = await sim.producer("till", { timeoutMs: 900_000 });
  await till.write([{ key: "a", value: "kept" }, { key: "\0\0\0\x01", value: "like a commit" }]);
  await till.finish(true);
  await till.write([{ key: "a", value: "aborted" }]);
  await till.finish(false);
  await sim.client.produce("orders", [{ key: "\0\0\0\0", value: "like an abort" }]);
  await sim.sleep(5000);
  await till.write([{ key: "a", value: "open" }]);
  await sim.sleep(MINUTE_MS);
  const expected = ["kept", "like a commit", "like an abort"];
  assert.deepEqual(await sim.committed(), expected);
  assert(!(await sim.client.readAll("orders")).includes("aborted"));
  await till.finish(false);
  await sim.sleep(MINUTE_MS);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await sim.committed(), expected);
});

Deno.test("a marker outlives its records and then goes, and what its producer wrote later is still read", async () => {
  using sim = await brokerWithOrders({ configs: { ...COMPACTED, "delete.retention.ms": 5 * MINUTE_MS } });
  const till = await sim.producer();
  const markers = async () => {
    const batches = await Array.fromAsync(logOf(sim).batches(0, Infinity));
    return batches.flatMap((bytes) => [...batchesIn(bytes)]).flatMap((batch) => readMarker(batch)?.isCommit ?? []);
  };
  for (const [key, isCommit] of [["lasting", true], ["a", false], ["a", true], ["a", true], ["b", false]]) {
    await till.write([{ key, value: key }]);
    await till.finish(isCommit);
  }
  await sim.sleep(MINUTE_MS);
  assert.deepEqual(await markers(), [true, false, true, true, false]);
  await sim.sleep(6 * MINUTE_MS);
  assert.deepEqual(await markers(), [true, true, false]);
  assert.deepEqual(await sim.committed(), ["lasting", "a"]);
});

Deno.test("open and aborted transactions are rebuilt from the log when its checkpoints are lost", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await till.write(["aborted"]);
  await till.finish(false);
  await till.write(["a"]);
  await sim.broker.stop();
  for (const name of sim.drive.list("/data/orders-0").filter((name) => name.endsWith(".checkpoint"))) {
    sim.drive.delete(`/data/orders-0/${name}`);
  }
  await sim.start();
  assert.deepEqual(await sim.committed(), []);
  await till.finish(true);
  assert.deepEqual(await sim.committed(), ["a"]);
});

Deno.test("interleaved aborts are listed from their first batch in the fetch, in that order", async () => {
  using sim = await brokerWithOrders();
  const [a, b] = [await sim.producer("a"), await sim.producer("b")];
  for (const producer of [a, b, b, a]) await producer.write(["aborted"]);
  for (const producer of [b, a]) await producer.finish(false);
  const listFrom = async (offset) =>
    (await fetchCommitted(sim.client, "orders", offset)).abortedTransactions
      .map(({ producerId, firstOffset }) => `${producerId === a.producer.producerId ? "a" : "b"}${firstOffset}`);
  assert.deepEqual([await listFrom(0), await listFrom(2), await listFrom(3)], [["a0", "b1"], ["b2", "a3"], ["a3"]]);
});

Deno.test("an abort marker that rots on the only copy is written again", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await till.write(["aborted"]);
  const markerPosition = logOf(sim).size;
  await till.finish(false);
  await till.write(["a"]);
  await till.finish(true);
  await sim.sleep(10_000);
  sim.drive.flipBit(logOf(sim).segments[0].path, markerPosition + 70);
  await sim.sleep(2 * MINUTE_MS);
  assert.equal(sim.logged(/Offsets 1 to 1 of orders-0 were damaged/).length, 1);
  assert.deepEqual(await sim.committed(), ["a"]);
});

Deno.test("an HTTP read in a group that finds only an abort leases nothing", async () => {
  using sim = await brokerWithOrders();
  const [till, http] = [await sim.producer(), httpOf(sim.machine)];
  await till.write(["1"]);
  await till.finish(false);
  await sim.sleep(1000);
  assert.deepEqual((await http.get("/topics/orders/records?group=billing")).records, []);
  await http.post("/topics/orders/records?partition=0", "2");
  assert.deepEqual(valuesOf(await http.get("/topics/orders/records?group=billing")), [2]);
});

Deno.test("only a read_committed fetch is told of aborts, and both kinds get the marker", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await till.write(["aborted"]);
  await till.finish(false);
  const fetchAt = async (isolationLevel) => {
    const { abortedTransactions, nextOffset } = await sim.client.fetch("orders", 0, { isolationLevel });
    return [abortedTransactions, nextOffset];
  };
  assert.deepEqual(await fetchAt(0), [null, 2]);
  assert.deepEqual(await fetchAt(1), [[{ producerId: till.producer.producerId, firstOffset: 0 }], 2]);
});
