/** What becomes of transactions whose markers are damaged on the only copy. */
import assert from "node:assert/strict";
import { TRANSACTIONS_TOPIC } from "../../../broker/metadata/topic_names.ts";
import { batchesIn } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { emptyBatch } from "../../../protocol/filter_batch.ts";
import { encodeMarker, MARKER_BYTES } from "../../../protocol/marker.ts";
import { repairSegment } from "../../../storage/repair.ts";
import { fetchCommitted } from "../../support/transactions.ts";
import { httpOf, valuesOf } from "../http/support.ts";
import { brokerWithOrders } from "./support.ts";

const DIRECTORY = "/data/orders-0";
const SCRUB_MS = 70_000;

const logOf = (sim) => sim.broker.services.replicas.partition("orders", 0).log;

/** Ends the transaction, and returns what damages its marker. */
async function finishWithRot(sim, producer, isCommit) {
  await producer.finish(isCommit);
  const { path, size } = logOf(sim).segments.at(-1);
  return () => sim.drive.flipBit(path, size - 8);
}

async function restartWithoutCheckpoints(sim, harm) {
  await sim.broker.stop();
  for (const name of sim.drive.list(DIRECTORY).filter((name) => /[1-9]\d*\.checkpoint$/.test(name))) {
    sim.drive.flipBit(`${DIRECTORY}/${name}`, 20);
  }
  harm();
  await sim.start();
}

/** Aborts more transactions than a log remembers. */
async function outliveMemory(sim) {
  const other = await sim.producer("other");
  for (let i = 0; i < 257; i++) {
    await other.write(["0"]);
    await other.finish(false);
  }
}

Deno.test("a marker has the size by which a repair knows it", () => {
  const marker = { producerId: 2 ** 50, producerEpoch: 7, isCommit: true, coordinatorEpoch: 9 };
  assert.equal(encodeMarker(marker, Date.now()).length, MARKER_BYTES);
});

for (const [where, configs] of [["its segment", {}], ["an earlier segment", { "segment.bytes": 1024 }]]) {
  Deno.test(`a forgotten abort whose marker is damaged stays hidden, with its records in ${where}`, async () => {
    using sim = await brokerWithOrders({ configs });
    const till = await sim.producer();
    await till.write(["1"]);
    await till.finish(true);
    for (let i = 0; i < 3; i++) await till.write(["2".repeat(900)]);
    const rot = await finishWithRot(sim, till, false);
    await till.write(["3"]);
    await till.finish(true);
    await outliveMemory(sim);
    await sim.sleep(6000);
    rot();
    await sim.sleep(SCRUB_MS);
    assert.deepEqual(await sim.committed(), ["1", "3"]);
    assert(sim.drive.list(DIRECTORY).some((name) => name.endsWith(".undecided")));
    await sim.cutPowerAndRestart();
    assert.deepEqual(await sim.committed(), ["1", "3"]);
    const page = await httpOf(sim.machine).get("/topics/orders/partitions/0/records?offset=2");
    assert.deepEqual(valuesOf(page), [3]);
    const [loss] = sim.broker.services.metadata.image.losses.open;
    assert.deepEqual([loss.kind, loss.events, loss.records], ["damaged-records", 1, null]);
    assert.match(loss.summary, /1 transaction\(s\) from offset 2 on/);
  });
}

Deno.test("compaction does not let a transaction with a damaged marker displace a committed record", async () => {
  using sim = await brokerWithOrders({ configs: { "cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0 } });
  const till = await sim.producer();
  await sim.client.produce("orders", [{ key: "a", value: "kept" }]);
  await till.write([{ key: "a", value: "aborted" }]);
  const rot = await finishWithRot(sim, till, false);
  await till.write([{ key: "b", value: "next" }]);
  await till.finish(true);
  await restartWithoutCheckpoints(sim, rot);
  await sim.world.until("compaction", () => logOf(sim).marks.cleanOffset === 5);
  assert.deepEqual(await sim.committed(), ["kept", "next"]);
});

Deno.test("a transaction whose marker went with a whole segment is never shown, not even before the repair", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await till.write(["aborted"]);
  logOf(sim).roll();
  await till.finish(false);
  const { path } = logOf(sim).segments.at(-1);
  logOf(sim).roll();
  await till.write(["next"]);
  await till.finish(true);
  await restartWithoutCheckpoints(sim, () => sim.drive.delete(path));
  assert.equal((await fetchCommitted(sim.client, "orders", 0)).errorCode, ErrorCode.KafkaStorageError);
  assert.equal((await sim.client.fetch("orders", 1)).errorCode, ErrorCode.KafkaStorageError);
  await sim.sleep(5000);
  assert.deepEqual(await sim.committed(), ["next"]);
});

Deno.test("a commit marker is written again, so that its records do not go with the producer's next abort", async () => {
  using sim = await brokerWithOrders();
  const [till, bystander] = [await sim.producer(), await sim.producer("bystander")];
  await bystander.write(["long"]);
  await till.write(["committed"]);
  const rot = await finishWithRot(sim, till, true);
  await bystander.finish(true);
  await till.write(["aborted"]);
  await till.finish(false);
  await sim.sleep(6000);
  rot();
  await sim.sleep(SCRUB_MS);
  await restartWithoutCheckpoints(sim, () => {});
  assert.deepEqual(await sim.committed(), ["long", "committed"]);
});

Deno.test("damage to one batch of records costs the transaction around it nothing more", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  for (const value of "ab") await till.write([value]);
  const { path, size } = logOf(sim).segments[0];
  await till.write(["c"]);
  await till.finish(true);
  await restartWithoutCheckpoints(sim, () => sim.drive.flipBit(path, size - 2));
  await sim.sleep(5000);
  assert.deepEqual(await sim.committed(), ["a", "c"]);
});

Deno.test("a loss is reported however soon after its repair the power goes", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await till.write(["aborted"]);
  const rot = await finishWithRot(sim, till, false);
  await sim.sleep(6000);
  rot();
  const [damaged] = logOf(sim).segments;
  await sim.client.fetch("orders", 1);
  while (!damaged.isClosed) await sim.sleep(0.1);
  await sim.cutPowerAndRestart();
  await sim.world.until("the report", () => sim.broker.services.metadata.image.losses.open.length === 1, 500);
});

Deno.test("a coordinator that has lost its latest changes does not commit the next transaction as the last", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer("till", { isModern: false });
  await till.write(["a"]);
  await till.finish(true);
  await till.write(["open"]);
  await sim.broker.stop();
  const paths = sim.drive.list("/data").filter((name) => name.startsWith(TRANSACTIONS_TOPIC))
    .map((name) => `/data/${name}/00000000000000000000.log`);
  for (const path of paths) {
    const bytes = sim.drive.read(path).slice();
    // These two say that the first transaction is complete, and that the second has begun.
    for (const { byteOffset } of [...batchesIn(bytes)].slice(-2)) sim.drive.flipBit(path, byteOffset + 70);
  }
  await sim.start();
  await sim.world.until("the transaction to end", () => logOf(sim).transactions.open.size === 0);
  await sim.sleep(100);
  assert.deepEqual(await sim.committed(), ["a"]);
  assert.equal(sim.logged(/has lost what became of it/).length, 1);
});

Deno.test("a replica that had lost the same marker is not believed to have restored it", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await till.write(["aborted"]);
  const rot = await finishWithRot(sim, till, false);
  await till.write(["next"]);
  await till.finish(true);
  await restartWithoutCheckpoints(sim, rot);
  const log = logOf(sim);
  const [segment] = log.segments;
  const source = () => Promise.resolve({ bytes: emptyBatch(1, log.epochs.at(1)), nextOffset: 2 });
  await log.seal(segment);
  const { restored, lost } = await repairSegment(log, segment, source, () => undefined, () => Promise.resolve());
  assert.deepEqual([restored, lost], [[], [{ offset: 1, endOffset: 2 }]]);
  await sim.sleep(5000);
  assert.deepEqual(await sim.committed(), ["next"]);
});
