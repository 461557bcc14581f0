import {
  addPartitionsRequest,
  endTransaction,
  fetchRequest,
  missingTopic,
  newProducer,
  newTopic,
  own,
  TIMEOUT_MS,
  transactionalWrite,
  untilEnded,
} from "../props.ts";

const describe = (t, label, { transactionalId }) =>
  t.effect(label, "DescribeTransactions", { transactionalIds: [transactionalId] });

function begin(t, producer, topic) {
  return t.must("AddPartitionsToTxn", addPartitionsRequest(producer, [{ ...topic, partitions: [0] }]));
}

/** A producer whose transaction the broker has aborted for taking too long. */
async function timedOut(t, topic, suffix = "slow") {
  const producer = await newProducer(t, suffix, 1);
  await begin(t, producer, topic);
  await untilEnded(t, producer);
  return producer;
}

/** The mistakes that any request of a transactional producer can make. */
async function misidentify(t, topic, toRequest) {
  const fenced = await newProducer(t, "twin");
  const producer = await newProducer(t, "twin");
  await t.odd("a fenced producer", toRequest(fenced));
  await t.odd("a future epoch", toRequest({ ...producer, producerEpoch: 7 }));
  await t.odd("another producer id", toRequest({ ...producer, producerId: 1e9 }));
  await t.odd("an unknown transactional id", toRequest({ ...producer, transactionalId: t.name("missing") }));
  await t.odd("an empty transactional id", toRequest({ ...producer, transactionalId: "" }));
  await t.odd("after a timeout", toRequest(await timedOut(t, topic)));
}

export async function InitProducerId(t) {
  const topic = await newTopic(t);
  const init = (rest?) => ({ transactionalId: t.name("producer"), transactionTimeoutMs: TIMEOUT_MS, ...rest });
  await t.good("a new id", init());
  const { producerId } = await t.good("a second instance", init());
  await t.odd("moving on", init({ producerId, producerEpoch: 1 }));
  await t.odd("moving on, repeated", init({ producerId, producerEpoch: 1 }));
  await t.odd("an id without an epoch", init({ producerId }));
  await t.odd("no timeout", init({ transactionTimeoutMs: 0 }));
  await t.odd("a long timeout", init({ transactionTimeoutMs: 2e9 }));
  const idempotent = await t.good("idempotent", { transactionalId: null });
  await t.good("idempotent again", { ...idempotent, transactionalId: null });
  const open = await newProducer(t, "open");
  await begin(t, open, topic);
  await t.good("during a transaction", init({ transactionalId: open.transactionalId }));
  await describe(t, "the aborted transaction", open);
  await misidentify(t, topic, init);
}

export async function AddPartitionsToTxn(t) {
  const [topic, producer] = [await newTopic(t), await newProducer(t)];
  const add = (partitions, by = producer, of = topic) => addPartitionsRequest(by, [{ ...of, partitions }]);
  await t.good("a partition", add([0]));
  await t.good("again", add([0]));
  await t.odd("an unknown partition", add([1, 9]));
  await t.odd("an unknown topic", add([0], producer, missingTopic(t)));
  await t.odd("no partitions", add([]));
  await describe(t, "the result", producer);
  await t.odd("an internal topic", add([0], producer, { name: "__consumer_offsets" }));
  await misidentify(t, topic, (by) => add([0], by));
}

export async function AddOffsetsToTxn(t) {
  const [producer, groupId] = [await newProducer(t), t.name("group")];
  await t.good("a group", { ...producer, groupId });
  await t.good("again", { ...producer, groupId });
  await describe(t, "the result", producer);
  await t.odd("no group id", { ...producer, groupId: "" });
  await misidentify(t, await newTopic(t), (by) => ({ ...by, groupId }));
}

export async function EndTxn(t) {
  const topic = await newTopic(t);
  for (const [label, committed] of [["a commit", true], ["an abort", false]]) {
    const producer = await newProducer(t, `${committed}`);
    await begin(t, producer, topic);
    await t.must("Produce", transactionalWrite(topic, producer), t.version >= 5 ? 13 : 11);
    await t.good(label, { ...producer, committed });
    await untilEnded(t, producer);
    await describe(t, `the state after ${label}`, producer);
    await t.odd(`${label}, repeated`, { ...producer, committed });
    await t.odd(`${label}, reversed`, { ...producer, committed: !committed });
    await t.odd(`${label} of nothing`, { ...await newProducer(t, `idle-${committed}`), committed });
  }
  await t.effect("the markers", "Fetch", fetchRequest(topic, {}, { isolationLevel: 1 }));
  await misidentify(t, topic, (by) => ({ ...by, committed: true }));
  await t.odd("an abort after a timeout", { ...await timedOut(t, topic, "late"), committed: false });
}

/** One transactional id in each state that lasts. */
async function everyState(t) {
  const topic = await newTopic(t);
  const producers = {};
  for (const state of ["empty", "ongoing", "committed", "aborted"]) {
    producers[state] = await newProducer(t, state);
    if (state !== "empty") await begin(t, producers[state], topic);
  }
  await endTransaction(t, producers.committed, true);
  await endTransaction(t, producers.aborted, false);
  return producers;
}

export async function DescribeTransactions(t) {
  for (const [state, { transactionalId }] of Object.entries(await everyState(t))) {
    await t.good(state, { transactionalIds: [transactionalId] });
  }
  await t.odd("an unknown id", { transactionalIds: [t.name("missing")] });
  await t.odd("an empty id", { transactionalIds: [""] });
}

export async function ListTransactions(t) {
  const { ongoing } = await everyState(t);
  const view = own(t, "transactionStates", "transactionalId");
  await t.good("all", {}, { view });
  await t.good("by state", { stateFilters: ["Ongoing", "Empty"] }, { view });
  await t.good("by producer", { producerIdFilters: [ongoing.producerId] }, { view });
  await t.good("by duration", { durationFilter: 3_600_000 }, { view });
  await t.good("by pattern", { transactionalIdPattern: ".*ted" }, { view });
  await t.odd("an unknown state", { stateFilters: ["Asleep", "ongoing", "Dead"] }, { view });
  await t.odd("a bad pattern", { transactionalIdPattern: "(" }, { view });
}
