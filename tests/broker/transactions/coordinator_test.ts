import assert from "node:assert/strict";
import { Status } from "../../../broker/coordinators/transactions/records.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeProducersApi } from "../../../protocol/messages/describe_producers.ts";
import { describeTransactionsApi } from "../../../protocol/messages/describe_transactions.ts";
import { listTransactionsApi } from "../../../protocol/messages/list_transactions.ts";
import { batchOf } from "../../support/records.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { brokerWithOrders } from "./support.ts";

const shardOf = (sim, id) => sim.broker.services.transactions.withShard(id, (shard) => shard, assert.fail);

for (const isModern of [true, false]) {
  const protocol = isModern ? "the new protocol" : "the old protocol";

  Deno.test(`under ${protocol}, only committed records are read, through power cuts`, async () => {
    using sim = await brokerWithOrders();
    const till = await sim.producer("till", { isModern });
    await till.write(["aborted"]);
    await till.finish(false);
    await till.write(["a"]);
    await till.write(["b"], 1);
    await sim.client.produce("orders", ["plain"]);
    await sim.cutPowerAndRestart();
    assert.deepEqual(await sim.committed(), []);
    await sim.send(till.end(true));
    await sim.cutPowerAndRestart();
    await sim.sleep(1000);
    assert.deepEqual([await sim.committed(), await sim.committed({ partition: 1 })], [["a", "plain"], ["b"]]);
  });

  Deno.test(`under ${protocol}, a new instance aborts the transaction of the old and fences it`, async () => {
    using sim = await brokerWithOrders();
    const old = await sim.producer("till", { isModern });
    await old.write(["zombie"]);
    const current = await sim.producer("till", { isModern });
    assert.equal(await sim.outcome(old.produce("orders", ["more"])), "InvalidProducerEpoch");
    assert.equal(await sim.outcome(old.produce("orders", ["elsewhere"], 1)), "InvalidProducerEpoch");
    for (const request of [old.end(true), old.end(false), old.init({ isSameInstance: true })]) {
      assert.equal(await sim.outcome(request), "ProducerFenced");
    }
    await current.write(["a"]);
    await current.finish(true);
    assert.deepEqual(await sim.committed(), ["a"]);
  });

  Deno.test(`under ${protocol}, a transaction times out across restarts, and its producer can go on`, async () => {
    using sim = await brokerWithOrders();
    const till = await sim.producer("till", { isModern, timeoutMs: 20_000 });
    await till.write(["slow"]);
    await sim.client.produce("orders", ["plain"]);
    for (let i = 0; i < 3; i++) {
      assert.deepEqual(await sim.committed(), []);
      await sim.sleep(7000);
      await sim.restart();
    }
    await sim.sleep(1000);
    assert.deepEqual(await sim.committed(), ["plain"]);
    assert.equal(await sim.outcome(till.end(true)), isModern ? "InvalidTxnState" : "ProducerFenced");
    till.adopt(await sim.send(isModern ? till.end(false) : till.init({ isSameInstance: true })));
    await till.write(["a"]);
    await till.finish(true);
    assert.deepEqual(await sim.committed(), ["plain", "a"]);
  });

  Deno.test(`under ${protocol}, a write that arrives after the abort is refused`, async () => {
    using sim = await brokerWithOrders();
    const till = await sim.producer("till", { isModern });
    await till.write(["first"]);
    const late = till.produce("orders", ["late"]);
    await till.finish(false);
    assert.equal(await sim.outcome(late), isModern ? "InvalidProducerEpoch" : "TransactionAbortable");
    await sim.client.produce("orders", ["plain"]);
    assert.deepEqual(await sim.committed(), ["plain"]);
  });

  Deno.test(`under ${protocol}, a repeated end gets the same answer after a restart, and the opposite is refused`, async () => {
    using sim = await brokerWithOrders();
    const till = await sim.producer("till", { isModern });
    await till.write(["a"]);
    const first = await sim.send(till.end(true));
    await sim.cutPowerAndRestart();
    assert.deepEqual(await sim.send(till.end(true)), first);
    assert.equal(await sim.outcome(till.end(false)), "InvalidTxnState");
  });
}

Deno.test("a late end cannot end the next transaction", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await till.write(["a"]);
  const late = till.end(true);
  await till.finish(true);
  await till.write(["b"]);
  assert.equal(await sim.outcome(late), "ProducerFenced");
  await till.finish(false);
  assert.deepEqual(await sim.committed(), ["a"]);
});

Deno.test("a late marker cannot end the next transaction, even in the same epoch", async () => {
  using sim = await brokerWithOrders();
  const { peers } = sim.broker.services;
  const { callSelf } = peers;
  const orders = [];
  peers.callSelf = (method, request) => {
    if (method.name === "writeMarker") orders.push([method, request]);
    return callSelf.call(peers, method, request);
  };
  const till = await sim.producer("till", { isModern: false });
  await till.write(["a"]);
  await till.finish(true);
  await till.write(["b"]);
  await callSelf.call(peers, ...orders[0]);
  await till.finish(false);
  assert.deepEqual(await sim.committed(), ["a"]);
});

Deno.test("a write is refused if the marker lands while the coordinator's word is on its way", async () => {
  using sim = await brokerWithOrders();
  const { peers } = sim.broker.services;
  const { callSelf } = peers;
  peers.callSelf = async (method, request) => {
    const response = await callSelf.call(peers, method, request);
    if (method.name === "askAdmission") await sim.sleep(1000);
    return response;
  };
  const till = await sim.producer("till", { isModern: false });
  await sim.send(till.addPartition("orders"));
  const late = till.produce("orders", ["late"])(await sim.connect());
  await sim.sleep(100);
  await till.finish(false);
  assert.equal((await late).errorCode, ErrorCode.NotEnoughReplicas);
  await sim.client.produce("orders", ["plain"]);
  assert.deepEqual(await sim.committed(), ["plain"]);
});

Deno.test("the batches behind one that opens a transaction keep their order", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await Promise.all([..."abcde"].map((value) => sim.send(till.produce("orders", [value]))));
  await till.finish(true);
  assert.deepEqual(await sim.committed(), [..."abcde"]);
});

Deno.test("a transaction's second batch cannot be stored before its first", async () => {
  using sim = await brokerWithOrders();
  await sim.client.produce("orders", ["plain"]);
  const till = await sim.producer();
  till.produce("orders", ["first"]);
  assert.equal(await sim.outcome(till.produce("orders", ["second"])), "OutOfOrderSequenceNumber");
});

Deno.test("a producer whose epochs run out gets a new id, also if it has to ask twice", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  const { producerId } = till.producer;
  await shardOf(sim, "till").decide("till", (state) => ({ ...state, producerEpoch: 32_766 }));
  till.adopt({ producerId, producerEpoch: 32_766 });
  await till.write(["a"]);
  const first = await sim.send(till.end(true));
  assert.deepEqual([first.producerId === producerId, first.producerEpoch], [false, 0]);
  await sim.cutPowerAndRestart();
  await sim.sleep(1000);
  assert.deepEqual(await sim.send(till.end(true)), first);
  till.adopt(first);
  await till.write(["b"]);
  await till.finish(true);
  assert.deepEqual(await sim.committed(), ["a", "b"]);
});

Deno.test("mistaken requests are refused with their cause", async () => {
  using sim = await brokerWithOrders();
  for (const timeoutMs of [0, 900_001]) {
    assert.equal(await sim.outcome(new TransactionalRequests("x", { timeoutMs }).init()), "InvalidTransactionTimeout");
  }
  assert.equal(await sim.outcome(new TransactionalRequests("").init()), "InvalidRequest");
  assert.equal(await sim.outcome(new TransactionalRequests("unknown").end(true)), "InvalidProducerIdMapping");
  const till = await sim.producer();
  assert.equal(await sim.outcome(till.end(true)), "InvalidTxnState");
  assert.equal(await sim.outcome(till.addPartition("orders", 2)), "UnknownTopicOrPartition");
  assert.equal(await sim.outcome(till.addPartition("__transaction_state")), "TopicAuthorizationFailed");
  const nameless = batchOf(["a"], { ...till.producer, baseSequence: 0, transactional: true });
  assert.equal((await sim.client.produce("orders", nameless)).errorCode, ErrorCode.TransactionalIdAuthorizationFailed);
  await till.write(["a"]);
  const plain = batchOf(["b"], { ...till.producer, baseSequence: 1 });
  assert.equal((await sim.client.produce("orders", plain)).errorCode, ErrorCode.InvalidTxnState);
});

Deno.test("a transaction ends although one of its topics has been deleted, and an idle id expires", async () => {
  using sim = await brokerWithOrders({ settings: { "transactional.id.expiration.ms": 60_000 } });
  const till = await sim.producer();
  await till.write(["a"]);
  await sim.client.deleteTopic("orders");
  await till.finish(true);
  assert.equal(shardOf(sim, "till").get("till").status, Status.CompleteCommit);
  await sim.sleep(61_000);
  await sim.cutPowerAndRestart();
  assert.equal(await sim.outcome(till.end(false)), "InvalidProducerIdMapping");
});

Deno.test("a transaction that its coordinator has forgotten is aborted, and one that it knows is not", async () => {
  using sim = await brokerWithOrders({ settings: { "transaction.max.timeout.ms": 60_000 } });
  const [forgotten, known] = [await sim.producer("forgotten"), await sim.producer("known")];
  await forgotten.write(["orphan"]);
  await known.write(["open"], 1);
  shardOf(sim, "forgotten").log.append([{ kind: "transaction", key: "forgotten", value: null }]);
  await shardOf(sim, "known").decide("known", (state) => ({ ...state, status: Status.Empty }));
  await shardOf(sim, "known").decide("known", (state) => ({ ...state, status: Status.Ongoing, timeoutMs: 900_000 }));
  await sim.client.produce("orders", ["plain"]);
  await sim.sleep(200_000);
  await known.finish(true);
  assert.deepEqual([await sim.committed(), await sim.committed({ partition: 1 })], [["plain"], ["open"]]);
  assert.equal(sim.logged(/Aborted the transaction at offset 0 of orders-0/).length, 1);
});

Deno.test("transactions and producers are listed and described", async () => {
  using sim = await brokerWithOrders();
  const [till] = [await sim.producer("till-1"), await sim.producer("scales")];
  await sim.client.produce("orders", ["plain"]);
  await till.write(["a", "b"]);
  await sim.sleep(5000);
  const list = async (filters) =>
    (await sim.client.call(listTransactionsApi, filters)).transactionStates.map((it) => it.transactionalId).sort();
  assert.deepEqual(await list({}), ["scales", "till-1"]);
  assert.deepEqual(await list({ stateFilters: ["Ongoing"] }), ["till-1"]);
  assert.deepEqual(await list({ stateFilters: ["Ongoing"], durationFilter: 6000 }), []);
  assert.deepEqual(await list({ producerIdFilters: [till.producer.producerId] }), ["till-1"]);

  const { transactionStates: [open, missing] } = await sim.client.call(describeTransactionsApi, {
    transactionalIds: ["till-1", "nobody"],
  });
  assert.deepEqual([open.transactionState, open.topics], ["Ongoing", [{ topic: "orders", partitions: [0] }]]);
  assert.equal(missing.errorCode, ErrorCode.TransactionalIdNotFound);
  const { topics } = await sim.client.call(describeProducersApi, {
    topics: [{ name: "orders", partitionIndexes: [0] }],
  });
  assert.deepEqual(topics[0].partitions[0].activeProducers, [
    { ...till.producer, lastSequence: 1, lastTimestamp: 1000, coordinatorEpoch: -1, currentTxnStartOffset: 1 },
  ]);

  // Last, since virtual time races on while the library for patterns loads.
  assert.deepEqual(await list({ transactionalIdPattern: "till-\\d" }), ["till-1"]);
  assert.deepEqual(await list({ transactionalIdPattern: "till" }), []);
  const bad = await sim.client.call(listTransactionsApi, { transactionalIdPattern: "(" });
  assert.equal(bad.errorCode, ErrorCode.InvalidRegularExpression);
});

Deno.test("a transaction ends whatever message.max.bytes says of its state", async () => {
  using sim = await brokerWithOrders({ settings: { "message.max.bytes": 200 } });
  await sim.client.createTopic("wide", { partitions: 50 });
  const till = await sim.producer();
  for (let index = 0; index < 50; index++) await sim.send(till.produce("wide", ["b"], index));
  await till.write(["a"]);
  await till.finish(true);
  assert.deepEqual(await sim.committed(), ["a"]);
});

Deno.test("a transaction that its coordinator has skipped is not committed with the next", async () => {
  using sim = await brokerWithOrders();
  await (await sim.producer()).write(["orphan"]);
  await shardOf(sim, "till").decide("till", (state) => ({ ...state, status: Status.Empty, topics: null }));
  const till = await sim.producer();
  const write = till.produce("orders", ["a"]);
  assert.deepEqual([await sim.outcome(write), await sim.outcome(write)], ["NotEnoughReplicas", "None"]);
  await till.finish(true);
  assert.deepEqual(await sim.committed(), ["a"]);
});

Deno.test("a producer whose id has expired may ask twice for a new one", async () => {
  using sim = await brokerWithOrders({ settings: { "transactional.id.expiration.ms": 60_000 } });
  const init = (await sim.producer()).init({ isSameInstance: true });
  await sim.sleep(61_000);
  assert.deepEqual(await sim.send(init), await sim.send(init));
});

Deno.test("a fenced producer is told of a bad epoch in versions from before PRODUCER_FENCED", async () => {
  using sim = await brokerWithOrders();
  const old = await sim.producer("till", { isModern: false });
  await sim.producer("till", { isModern: false });
  const requests = [
    [old.init({ isSameInstance: true }), 4],
    [old.addPartition("orders"), 2],
    [old.addOffsets("billing"), 2],
    [old.end(true), 2],
  ];
  for (const [request, knownSince] of requests) {
    const outcomeAt = (version) =>
      sim.outcome((client) => request({ call: (api, fields) => client.call(api, fields, version) }));
    assert.equal(await outcomeAt(knownSince - 1), "InvalidProducerEpoch");
    assert.equal(await outcomeAt(knownSince), "ProducerFenced");
  }
});

Deno.test("the next transaction is told to try again for as long as the last one's markers are unwritten", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer("till", { isModern: false });
  await till.write(["a"]);
  const { peers } = sim.broker.services;
  const { callSelf } = peers;
  const markersMayGo = Promise.withResolvers();
  peers.callSelf = (...call) => markersMayGo.promise.then(() => callSelf.apply(peers, call));
  await sim.send(till.end(true));
  for (const request of [till.addPartition("orders"), till.addOffsets("billing"), till.init()]) {
    assert.equal(await sim.outcome(request), "ConcurrentTransactions");
  }
  markersMayGo.resolve();
  await sim.send(till.addPartition("orders"));
  assert.deepEqual(await sim.committed(), ["a"]);
});
