/** Producers and transactional ids against their share of `memory.max.bytes`. */
import assert from "node:assert/strict";
import { IDS_PER_PERIOD, PERIOD_MS, ProducerIdRation } from "../../../broker/kafka/producer_id_ration.ts";
import { readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { CROWDED_PRODUCERS } from "../../../storage/producers.ts";
import { batchOf } from "../../support/records.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { brokerWithOrders } from "../transactions/support.ts";

const batchFrom = (producerId, baseSequence = 0) => batchOf(["a"], { producerId, producerEpoch: 0, baseSequence });
const shareOf = (sim) => sim.broker.services.memory.shares.producers;
const partitionOf = (sim, index, topic = "orders") => sim.broker.services.replicas.partition(topic, index);
const send = (sim, partition, id, sequence = 0) => sim.client.produce("orders", batchFrom(id, sequence), { partition });
const problemsOf = (sim) => sim.broker.services.problems.conditions.map(({ kind }) => kind);

async function askForId(client, producerId = -1) {
  const request = {
    transactionalId: null,
    transactionTimeoutMs: 0,
    producerId,
    producerEpoch: Math.min(0, producerId),
  };
  return ErrorCode[(await client.call(initProducerIdApi, request, 4)).errorCode];
}

/** As if each producer had written one batch, which is quicker than writing them. */
function remember({ log }, count) {
  const header = { ...readBatchHeader(batchFrom(0)) };
  for (let id = 0; id < count; id++) {
    header.producerId = 1e6 + id;
    log.producers.apply(header, undefined, log.storage.runningMs());
  }
}

/** Takes all but that many bytes below a fraction of the share. */
function fillTo(sim, fraction, leftBytes = 0) {
  const share = shareOf(sim);
  share.take(Math.ceil(fraction * share.limitBytes) - share.usedBytes - leftBytes);
}

Deno.test("10,000 producers that each write to 20 partitions fit the default, and a deleted topic returns all", async () => {
  using sim = await brokerWithOrders();
  await sim.client.createTopic("wide", { partitions: 20 });
  for (let index = 0; index < 20; index++) remember(partitionOf(sim, index, "wide"), 10_000);
  assert(!sim.broker.services.memory.producers.isScarce, `${shareOf(sim).usedBytes} bytes`);
  await sim.client.deleteTopic("wide");
  await sim.world.until("the memory", () => shareOf(sim).usedBytes === 0);
});

Deno.test("when memory is scarce, a script is refused further ids, and other clients are not", async () => {
  using sim = await brokerWithOrders();
  const [script, till] = [await sim.connect("script"), await sim.connect("till")];
  for (let run = 0; run < 10 * IDS_PER_PERIOD; run++) assert.equal(await askForId(script), "None");
  fillTo(sim, 3 / 4, -1);
  for (let run = 0; run < IDS_PER_PERIOD; run++) assert.equal(await askForId(script), "None");
  assert.equal(await askForId(script), "PolicyViolation");
  assert(problemsOf(sim).includes("memory-full"));
  assert.equal(sim.logged(/Cannot give client .* another producer id.*memory\.max\.bytes/).length, 1);
  assert.equal(await askForId(script, 7), "None", "a running producer may replace its id");
  assert.equal(await askForId(till), "None");
});

Deno.test("a script with a new client id at each run leaves ids for other addresses", async () => {
  using sim = await brokerWithOrders();
  fillTo(sim, 3 / 4, -1);
  for (let run = 0; run <= 1000; run++) {
    sim.client.clientId = `script-${run}`;
    await askForId(sim.client);
  }
  assert.equal(await askForId(sim.client), "PolicyViolation");
  sim.clientHost = sim.world.addMachine("till").spawn().host;
  assert.equal(await askForId(await sim.connect("till")), "None");
});

Deno.test("past the limit a new producer waits in order, others carry on, and expiry makes room", async () => {
  using sim = await brokerWithOrders({ settings: { "producer.id.expiration.ms": 20_000 } });
  await send(sim, 0, 1);
  remember(partitionOf(sim, 0), 50 * CROWDED_PRODUCERS);
  fillTo(sim, 7 / 8);
  for (const sequence of [0, 1]) {
    const { errorCode, errorMessage } = await send(sim, 0, 2, sequence);
    assert.equal(errorCode, ErrorCode.NotEnoughReplicas);
    if (sequence === 0) assert.match(errorMessage, /raise memory\.max\.bytes/);
  }
  assert.equal((await send(sim, 1, 2)).errorCode, ErrorCode.None, "a partition that is not crowded has room");
  fillTo(sim, 1.001);
  assert.equal((await send(sim, 1, 3)).errorCode, ErrorCode.NotEnoughReplicas);

  assert.equal((await send(sim, 0, 1)).baseOffset, 0, "a retry is recognised");
  assert.equal((await send(sim, 0, 1, 1)).baseOffset, 1);
  assert.equal((await sim.client.produce("orders", ["no producer id"])).baseOffset, 2);
  const { id } = partitionOf(sim, 0);
  const record = { key: null, value: new Uint8Array(1), headers: [], timestamp: 0 };
  assert.equal(await sim.broker.services.batcher.write(id, [record], 1 << 20), 3, "the node's own producer");

  await sim.sleep(22_000);
  const other = await sim.connect();
  assert.equal((await other.produce("orders", batchFrom(2, 1))).errorCode, ErrorCode.OutOfOrderSequenceNumber);
  for (const sequence of [0, 1]) assert.equal((await send(sim, 0, 2, sequence)).baseOffset, 4 + sequence);
});

Deno.test("producers load past the limit and lock out no quiet partition, and expired ones are not loaded", async () => {
  using sim = await brokerWithOrders();
  await sim.client.createTopic("wide", { partitions: 10 });
  for (let partition = 0; partition < 10; partition++) {
    await sim.client.produce("wide", batchFrom(1), { partition });
    remember(partitionOf(sim, partition, "wide"), 8000);
  }
  await sim.restart({ "memory.max.bytes": 96 * 1024 * 1024 });
  assert(!shareOf(sim).fits(0));
  assert.equal(partitionOf(sim, 9, "wide").log.producers.size, 8001);
  assert.equal((await sim.client.produce("wide", batchFrom(2))).errorCode, ErrorCode.NotEnoughReplicas);
  assert.equal((await send(sim, 0, 2)).errorCode, ErrorCode.None);
  await sim.sleep(2000);
  await sim.restart({ "producer.id.expiration.ms": 1000, "log.retention.check.interval.ms": 60_000 });
  assert.equal(shareOf(sim).usedBytes, 0);
});

Deno.test("transactional ids that are past the whole share lock out no quiet partition", async () => {
  using sim = await brokerWithOrders();
  remember(partitionOf(sim, 0), CROWDED_PRODUCERS);
  sim.broker.services.memory.producers.countTransactionalIdBytes(2 * shareOf(sim).limitBytes);
  assert.equal((await send(sim, 0, 1)).errorCode, ErrorCode.NotEnoughReplicas);
  assert.equal((await send(sim, 1, 1)).errorCode, ErrorCode.None);
});

Deno.test("new transactional ids are refused past their half of the share, until some expire", async () => {
  using sim = await brokerWithOrders({ settings: { "transactional.id.expiration.ms": 60_000 } });
  const till = await sim.producer();
  const start = (id) => sim.outcome(new TransactionalRequests(id).init());
  const share = shareOf(sim);
  const idBytes = share.usedBytes;
  assert(20_000 * idBytes < share.limitBytes / 2, "the default takes 20,000");
  sim.broker.services.memory.producers.countTransactionalIdBytes(share.limitBytes / 2 - 2 * idBytes);
  assert.deepEqual([await start("run1"), await start("run2")], ["None", "PolicyViolation"]);
  assert(problemsOf(sim).includes("memory-full"));
  assert.equal(await start("run1"), "None");
  await till.write(["sale"]);
  await till.finish(true);
  assert.deepEqual(await sim.committed(), ["sale"]);
  await sim.sleep(61_000);
  assert.equal(await start("run2"), "None");
  await sim.restart();
  assert.equal(await start("run2"), "None");
  assert(shareOf(sim).usedBytes >= idBytes, "a coordinator counts what it loads");
});

Deno.test("the ration of ids is for a bounded number of clients, and is renewed", () => {
  let nowMs = 0;
  const ration = new ProducerIdRation({ monotonicMs: () => nowMs });
  const granted = Array.from({ length: 1001 }, (_, run) => ration.take(`host-${run % 50}`, `script-${run}`));
  assert.equal(granted.indexOf(false), 1000);
  nowMs += PERIOD_MS;
  assert(ration.take("host-0", "script-1000"));
});
