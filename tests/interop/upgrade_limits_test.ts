/** An earlier release had no budget of memory. What it stored past a share of this one's still loads, and is served. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../protocol/errors.ts";
import { findCoordinatorApi } from "../../protocol/messages/find_coordinator.ts";
import { initProducerIdApi } from "../../protocol/messages/init_producer_id.ts";
import { listTransactionsApi } from "../../protocol/messages/list_transactions.ts";
import { offsetCommitApi } from "../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../protocol/messages/offset_fetch.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { startRivulet } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { batchOf } from "../support/records.ts";
import { fetchCommitted, TransactionalRequests } from "../support/transactions.ts";
import { eventually } from "./broker.ts";
import { connect, succeed } from "./raw_requests.ts";
import { releasedCommand, RELEASES } from "./releases.ts";
import { interopTest } from "./toolchains.ts";

const { None, PolicyViolation } = ErrorCode;
const MIB = 2 ** 20;
const range = (length) => Array.from({ length }, (_, at) => at);

// Each of these is over its limit by itself in 96 MiB. Long metadata and ids get there in few requests.
const WIDE = range(1050);
const GROUPS = range(15).map((at) => `group-${at}`);
const COMMITTED = range(100);
const METADATA = "m".repeat(4000);
const TRANSACTIONAL_IDS = range(250).map((at) => `till-${at}`.padEnd(10_000, "x"));
const PRODUCERS = range(7500);
const CROWDED = range(8);
const HUGE = "0123456789".repeat(MIB);

const [unbudgeted] = RELEASES;

interopTest(`the data of ${unbudgeted.version} is served although it is over the limits`, ["git", "tar"], async () => {
  using root = temporaryDirectory();
  const options = { dataDir: root.path, properties: { "message.max.bytes": 20 * MIB } };
  await using old = await startRivulet({ ...options, command: await releasedCommand(unbudgeted) });
  using writer = await connect(old);
  const till = await fill(writer);
  await old.stop();

  options.properties["memory.max.bytes"] = 96 * MIB;
  await using broker = await startRivulet(options);
  using client = await connect(broker);
  await checkOverKafka(client);
  await checkOverHttp(broker);
  await checkRefusals(client, broker);
  await carryOn(client, till);
  const { code, stderr } = await broker.stop();
  assert.deepEqual([code, stderr.match(/^\S+ (ERROR|FATAL).*/gm)], [0, null]);
  assert.match(stderr, /"late".*consumer groups.*raise memory\.max\.bytes/);
  assert.match(stderr, /"late".*transactions.*raise memory\.max\.bytes/);
});

/** Returns a transactional producer that is in the middle of a transaction. */
async function fill(client) {
  await client.createTopic("wide", { partitions: WIDE.length });
  await client.createTopic("crowded", { partitions: CROWDED.length });
  for (const name of ["huge", "sales", "quiet"]) await client.createTopic(name);
  await succeed(() => client.produce("huge", [HUGE]));
  await Promise.all(WIDE.map((partition) => succeed(() => client.produce("wide", [`at ${partition}`], { partition }))));
  const errorCodes = await Promise.all(PRODUCERS.map((producerId) => writeAs(client, producerId, 0)));
  assert.deepEqual(new Set(errorCodes.flat().map(({ errorCode }) => errorCode)), new Set([None]));

  for (const keyType of [0, 1]) await succeed(() => client.call(findCoordinatorApi, { key: "any", keyType }, 3));
  for (const groupId of GROUPS) await succeed(() => commit(client, groupId, 1));
  const tills = TRANSACTIONAL_IDS.map((id) => new TransactionalRequests(id, { timeoutMs: 600_000 }));
  for (const till of tills) till.adopt(await succeed(() => till.init()(client)));
  await sell(client, tills[0], "before");
  return tills[0];
}

async function checkOverKafka(client) {
  assert((await client.readAll("huge"))[0] === HUGE);
  const wide = await Promise.all(WIDE.map((partition) => client.readAll("wide", partition)));
  assert.deepEqual(wide, WIDE.map((partition) => [`at ${partition}`]));
  for (const partition of CROWDED) assert.deepEqual(await client.readAll("crowded", partition), PRODUCERS.map(String));
  for (const groupId of GROUPS) assert.deepEqual(await offsetsOf(client, groupId), COMMITTED.map(() => 1));
  const { transactionStates } = await succeed(() => client.call(listTransactionsApi, {}));
  assert.deepEqual(new Set(transactionStates.map((state) => state.transactionalId)), new Set(TRANSACTIONAL_IDS));
}

async function checkOverHttp({ httpUrl }) {
  const get = async (path) => (await fetch(httpUrl + path)).json();
  const readAll = async (topic) => {
    const values = [];
    for (let query = "";;) {
      const { records, cursor } = await get(`/topics/${topic}/records?format=text${query}`);
      if (records.length === 0) return values;
      values.push(...records.map(({ value }) => value));
      query = `&cursor=${cursor}`;
    }
  };
  assert((await readAll("huge"))[0] === HUGE);
  assert.deepEqual((await readAll("wide")).sort(), WIDE.map((partition) => `at ${partition}`).sort());
  assert.equal((await readAll("crowded")).length, CROWDED.length * PRODUCERS.length);
  for (const groupId of GROUPS) {
    const { partitions } = await get(`/groups/${groupId}`);
    assert.deepEqual(partitions.map(({ offset }) => offset), COMMITTED.map(() => 1));
  }

  const metrics = await (await fetch(`${httpUrl}/metrics`)).text();
  for (const share of ["groups", "producers", "partitions"]) {
    const bytes = (kind) => Number(new RegExp(`share_${kind}_bytes{share="${share}"} (.*)`).exec(metrics)[1]);
    assert(bytes("used") > bytes("limit"), `${share} take only ${bytes("used")} bytes`);
  }
}

async function checkRefusals(client, { httpUrl }) {
  const named = [
    [await client.tryCreateTopic("late"), PolicyViolation],
    [await client.produce("huge", [HUGE]), ErrorCode.MessageTooLarge],
    [(await writeAs(client, PRODUCERS.length, 0))[0], ErrorCode.NotEnoughReplicas],
  ];
  for (const [{ errorCode, errorMessage }, expected] of named) {
    assert.equal(errorCode, expected);
    assert.match(errorMessage, /memory\.max\.bytes/);
  }
  // These replies have no room for a message, so the log names the setting.
  assert.equal((await commit(client, "late", 1)).errorCode, PolicyViolation);
  assert.equal((await new TransactionalRequests("late").init()(client)).errorCode, PolicyViolation);
  const { problemDetails } = await (await fetch(`${httpUrl}/cluster`)).json();
  assert(problemDetails.some(({ kind }) => kind === "memory-full"));
}

async function carryOn(client, till) {
  for (const groupId of GROUPS) {
    assert.equal((await commit(client, groupId, 0)).errorCode, None);
    assert.deepEqual(await offsetsOf(client, groupId), COMMITTED.map(() => 0));
  }
  const offsetsFor = async (sequence) => (await writeAs(client, 7, sequence)).map(({ baseOffset }) => baseOffset);
  assert.deepEqual(await offsetsFor(0), CROWDED.map(() => 7), "a retry is recognised");
  assert.deepEqual(await offsetsFor(1), CROWDED.map(() => PRODUCERS.length));

  till.adopt(await succeed(() => till.end(true)(client)));
  await sell(client, till, "after");
  await succeed(() => till.end(true)(client));
  await eventually(async () => {
    assert.deepEqual((await fetchCommitted(client, "sales", 0)).records.map(({ value }) => value), ["before", "after"]);
  });

  const { producerId } = await succeed(() => client.call(initProducerIdApi, { transactionalId: null }));
  const first = await client.produce("quiet", batchOf(["a"], { producerId, producerEpoch: 0, baseSequence: 0 }));
  assert.equal(first.errorCode, None, "a client that has restarted is a new producer");
}

/** Sends one batch to every crowded partition. */
async function writeAs(client, producerId, baseSequence) {
  const records = batchOf([String(producerId)], { producerId, producerEpoch: 0, baseSequence });
  const topicData = [{ name: "crowded", partitionData: CROWDED.map((index) => ({ index, records })) }];
  const { responses } = await client.call(produceApi, { acks: -1, timeoutMs: 30_000, topicData }, 12);
  return responses[0].partitionResponses;
}

function sell(client, till, value) {
  const send = till.produce("sales", [value]);
  return succeed(() => send(client));
}

async function commit(client, groupId, committedOffset) {
  const partitions = COMMITTED.map((partitionIndex) => ({
    partitionIndex,
    committedOffset,
    committedMetadata: METADATA,
  }));
  const { topics } = await client.call(offsetCommitApi, { groupId, topics: [{ name: "wide", partitions }] }, 8);
  return topics[0].partitions[0];
}

async function offsetsOf(client, groupId) {
  const { topics } = await succeed(() => client.call(offsetFetchApi, { groupId, topics: null }, 7));
  assert(topics[0].partitions.every(({ metadata }) => metadata === METADATA));
  return topics[0].partitions.map(({ committedOffset }) => committedOffset);
}
