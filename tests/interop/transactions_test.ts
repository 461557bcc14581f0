import assert from "node:assert/strict";
import { AGAINST_KAFKA, eventually, sharedBroker } from "./broker.ts";
import { TRANSACTIONAL_CLIENTS } from "./clients.ts";
import { Driver, Member } from "./driver.ts";
import { record } from "./records.ts";
import { createTopic, forEachOf, produce } from "./scenario.ts";
import { runTool } from "./tools.ts";

const PROMPT_KAFKA = {
  "transaction.state.log.num.partitions": 3,
  "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
};
const broker = sharedBroker(AGAINST_KAFKA ? PROMPT_KAFKA : {}, /Aborting the transaction of "\S+-that-times-out"/);
const [java] = TRANSACTIONAL_CLIENTS;

/** How the libraries word PRODUCER_FENCED and INVALID_PRODUCER_EPOCH. */
const FENCED = /fenced|old epoch/i;
/** A client that speaks EndTxn v5 is told INVALID_TXN_STATE instead, and may carry on after aborting. */
const TIMED_OUT = /fenced|old epoch|in an invalid state/i;

const forEachClient = (behaviour, scenario) => forEachOf(TRANSACTIONAL_CLIENTS, broker, behaviour, scenario);
const records = (...values) => values.map((value) => record({ value }));
const receives = (member, values) => eventually(() => assert.deepEqual(member.values, values));

function init(driver, transactionalId, timeoutMs = 60_000) {
  return driver.call("initTransactions", { transactionalId, timeoutMs });
}

async function beginWith(driver, topic, records) {
  await driver.call("beginTransaction");
  await driver.call("send", { topic, records });
}

async function startReader(client, topic, isolation = "read_committed") {
  await using cleanup = new AsyncDisposableStack();
  const reader = cleanup.use(await Member.start(client, broker));
  await reader.join({ topic, group: `${topic}-${isolation}`, isolation });
  cleanup.move();
  return reader;
}

forEachClient("commits and aborts across partitions", async ({ client, driver, topic }) => {
  const inBoth = (value) => [0, 1].map((partition) => record({ partition, value }));
  const twice = (...values) => [...values, ...values];
  await createTopic(driver, topic, 2);
  await using committed = await startReader(client, topic);
  await using uncommitted = await startReader(client, topic, "read_uncommitted");
  await init(driver, topic);

  await beginWith(driver, topic, inBoth("first"));
  await driver.call("commitTransaction");
  await receives(committed, twice("first"));

  await beginWith(driver, topic, inBoth("aborted"));
  await produce(driver, topic, inBoth("plain"));
  await receives(uncommitted, twice("first", "aborted", "plain"));
  assert.deepEqual(committed.values, twice("first"));
  await driver.call("abortTransaction");
  await receives(committed, twice("first", "plain"));

  await beginWith(driver, topic, inBoth("last"));
  await driver.call("commitTransaction");
  await receives(committed, twice("first", "plain", "last"));
  await receives(uncommitted, twice("first", "aborted", "plain", "last"));
});

forEachClient("keeps only the offsets of a committed transaction", async ({ client, driver, topic }) => {
  const [group, output] = [topic, `${topic}-output`];
  await createTopic(driver, topic);
  await createTopic(driver, output);
  await using processor = await Member.start(client, broker);
  await init(processor, topic);
  await processor.join({ topic, isolation: "read_committed" });

  for (const [value, end] of [["kept", "commitTransaction"], ["undone", "abortTransaction"]]) {
    await produce(driver, topic, records(value));
    await eventually(() => assert.equal(processor.values.at(-1), value));
    await beginWith(processor, output, records(value));
    await processor.call("sendOffsets", { topic, group });
    await processor.call(end);
  }
  await processor.leave();

  await using successor = await Member.start(client, broker);
  await successor.join({ topic, isolation: "read_committed" });
  await receives(successor, ["undone"]);
  await produce(driver, output, records("end"));
  await using reader = await startReader(client, output);
  await receives(reader, ["kept", "end"]);
});

forEachClient("is fenced by a newer instance", async ({ client, driver: older, topic }) => {
  await using newer = await Driver.start(client, broker);
  await createTopic(older, topic);
  await init(older, topic);
  await beginWith(older, topic, records("older"));

  await init(newer, topic);
  await beginWith(newer, topic, records("newer"));
  await assert.rejects(older.call("commitTransaction"), FENCED);
  await newer.call("commitTransaction");
  await using reader = await startReader(client, topic);
  await receives(reader, ["newer"]);
});

forEachClient("loses a transaction that times out", async ({ client, driver, topic }) => {
  await createTopic(driver, topic);
  await init(driver, topic, 4_000);
  await beginWith(driver, topic, records("abandoned"));
  await produce(driver, topic, records("plain"));

  await using reader = await startReader(client, topic);
  await receives(reader, ["plain"]);
  await assert.rejects(driver.call("commitTransaction"), TIMED_OUT);
});

forEachOf([java], broker, "has its transaction shown by kafka-transactions", async ({ driver, topic }) => {
  const rows = async (args) => {
    const [columns, ...rows] = (await runTool(`transactions ${args}`, broker)).split("\n").map((row) => row.split(" "));
    return rows.map((row) => Object.fromEntries(row.map((cell, index) => [columns[index], cell])));
  };
  const listed = async () => (await rows("list")).find(({ TransactionalId }) => TransactionalId === "till");
  const producers = () => rows(`describe-producers --topic ${topic} --partition 0`);
  await createTopic(driver, topic);
  await init(driver, "till", 300_000);
  await beginWith(driver, topic, records("a", "b", "c"));

  const { ProducerId, ...listing } = await listed();
  assert.deepEqual(listing, { TransactionalId: "till", Coordinator: "1", TransactionState: "Ongoing" });
  const open = { ProducerId, ProducerEpoch: "0" };
  assert.partialDeepStrictEqual(await rows("describe --transactional-id till"), [
    { ...open, TransactionState: "Ongoing", TransactionTimeoutMs: "300000", TopicPartitions: `${topic}-0` },
  ]);
  assert.partialDeepStrictEqual(await producers(), [{
    ...open,
    LastSequence: "2",
    CurrentTransactionStartOffset: "0",
  }]);

  await driver.call("commitTransaction");
  await eventually(async () => assert.equal((await listed()).TransactionState, "CompleteCommit"));
  assert.partialDeepStrictEqual(await producers(), [{ ProducerId, CurrentTransactionStartOffset: "None" }]);
});
