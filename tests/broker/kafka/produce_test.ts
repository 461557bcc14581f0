import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Codec } from "../../../protocol/batch.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { encodeBatch } from "../../../protocol/records.ts";
import { ConnectionClosed } from "../../support/raw_client.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

async function brokerWithOrders(configs = {}, options?) {
  const sim = await simulateBroker(options);
  sim.topicId = (await sim.client.createTopic("orders", { configs })).topicId;
  return sim;
}

const idempotent = (values, baseSequence, producerEpoch = 0) =>
  batchOf(values, { producerId: 5, producerEpoch, baseSequence });

Deno.test("every version of Produce from 3 stores, and those before it are refused", async () => {
  using sim = await brokerWithOrders();
  for (let version = 0; version <= produceApi.maxVersion; version++) {
    const { errorCode, baseOffset } = await sim.client.produce("orders", ["a"], { version, topicId: sim.topicId });
    assert.deepEqual([errorCode, baseOffset], version < 3 ? [ErrorCode.UnsupportedVersion, -1] : [0, version - 3]);
  }
});

for (const acks of [1, -1]) {
  Deno.test(`a power cut at any moment takes nothing that acks=${acks} acknowledged or a consumer saw`, async () => {
    for (let seed = 1; seed <= 25; seed++) {
      using sim = await brokerWithOrders({ "segment.bytes": 1024 * 1024 }, { seed });
      const promised = [];
      for (let round = 0; round < 4; round++) {
        const [producer, consumer] = [sim.client, await sim.connect()];
        for (let lane = 0; lane < 3; lane++) {
          (async () => {
            for (let i = 0;; i++) {
              const value = `${round}.${lane}.${i}`.padEnd(i % 3 ? 10 : 100_000);
              promised[(await producer.produce("orders", [value], { acks })).baseOffset] = value;
            }
          })().catch((error) => assert(error instanceof ConnectionClosed, error));
        }
        (async () => {
          for (let next = 0;;) {
            for (const { offset, value } of (await consumer.fetch("orders", next, { maxWaitMs: 100 })).records) {
              promised[offset] = value;
              next = offset + 1;
            }
          }
        })().catch((error) => assert(error instanceof ConnectionClosed, error));
        await sim.sleep(sim.world.random.between(5, 30));
        await sim.cutPowerAndRestart();
        const stored = await sim.client.readAll("orders");
        promised.forEach((value, offset) => assert(stored[offset] === value, `Seed ${seed} lost offset ${offset}`));
      }
      assert(promised.length > 0);
    }
  });
}

/** The first write of a run has the journal made, which takes syncs of its own. */
async function startJournal(sim) {
  await sim.client.createTopic("first");
  await sim.client.produce("first", ["a"]);
  await sim.sleep(1000);
}

Deno.test("pipelined requests share syncs, and are stored and answered in order", async () => {
  using sim = await brokerWithOrders();
  await startJournal(sim);
  sim.drive.syncMs = [10, 10];
  const before = sim.drive.syncCount;
  const values = Array.from({ length: 600 }, (_, i) => `${i}`);
  const produced = Promise.all(values.map((value) => sim.client.produce("orders", [value])));
  const latest = sim.client.listOffset("orders", -1);
  assert.deepEqual((await produced).map(({ baseOffset }) => `${baseOffset}`), values);
  assert.equal((await latest).offset, 600);
  assert(sim.drive.syncCount - before < 10);
});

Deno.test("acks=0 gets no reply, and a closed connection if it fails", async () => {
  using sim = await brokerWithOrders();
  const send = (name) =>
    sim.client.send(produceApi, { acks: 0, topicData: [{ name, partitionData: [{ records: batchOf(["a"]) }] }] }, 9);
  send("orders");
  assert.deepEqual(await sim.client.readAll("orders"), ["a"]);
  send("nowhere");
  assert(await sim.client.isClosedByBroker());
});

Deno.test("with acks=0, a bug beside a refusal is logged, and costs only the connection", async () => {
  using sim = await brokerWithOrders();
  sim.world.expectsBugs = true;
  await sim.client.produce("orders", ["a"]);
  sim.broker.services.replicas.partition("orders", 0).produce = () => {
    throw new TypeError("planted");
  };
  const topicData = ["orders", "nowhere"].map((name) => ({ name, partitionData: [{ records: batchOf(["b"]) }] }));
  sim.client.send(produceApi, { acks: 0, topicData }, 9);
  assert(await sim.client.isClosedByBroker());
  assert.equal(sim.logged(/A request failed because of a bug.*planted/).length, 1);
});

Deno.test("a bad request gets Kafka's code and offset -1, and stores nothing", async () => {
  using sim = await brokerWithOrders({ "max.message.bytes": 1000 });
  const corrupt = batchOf(["abc"]);
  corrupt[corrupt.length - 2] ^= 1;
  for (
    const [code, records, options, topic = "orders"] of [
      [ErrorCode.CorruptMessage, corrupt],
      [ErrorCode.InvalidRecord, null],
      [ErrorCode.MessageTooLarge, ["x".repeat(1000)]],
      [ErrorCode.InvalidRequiredAcks, ["a"], { acks: 2 }],
      [ErrorCode.UnknownTopicOrPartition, ["a"], { partition: 1 }],
      [ErrorCode.UnknownTopicOrPartition, ["a"], { partition: -1 }],
      [ErrorCode.UnknownTopicOrPartition, ["a"], {}, "nowhere"],
      [ErrorCode.UnknownTopicId, ["a"], { version: 13, topicId: "BBBBBBBBBBBBBBBBBBBBBA" }],
      [ErrorCode.UnsupportedCompressionType, batchOf(["a"], { codec: Codec.Zstd }), { version: 6 }],
      [ErrorCode.OutOfOrderSequenceNumber, idempotent(["a"], 1)],
    ]
  ) {
    const { errorCode, baseOffset } = await sim.client.produce(topic, records, options);
    assert.deepEqual([ErrorCode[errorCode], baseOffset], [ErrorCode[code], -1]);
  }
  assert.deepEqual(await sim.client.readAll("orders"), []);
});

Deno.test("LogAppendTime stamps the broker's time; CreateTime keeps any time at all", async () => {
  using sim = await brokerWithOrders({ "message.timestamp.type": "LogAppendTime" });
  const { logAppendTimeMs } = await sim.client.produce("orders", [{ value: "a", timestamp: 5 }]);
  assert(logAppendTimeMs >= sim.machine.wallOriginMs);
  assert.equal((await sim.client.fetch("orders", 0)).records[0].timestamp, logAppendTimeMs);

  await sim.client.createTopic("sensors");
  const timestamp = Date.UTC(2099, 0);
  assert.equal((await sim.client.produce("sensors", [{ value: "a", timestamp }])).logAppendTimeMs, -1);
  assert.equal((await sim.client.fetch("sensors", 0)).records[0].timestamp, timestamp);
});

for (const restart of ["restart", "killAndRestart", "cutPowerAndRestart"]) {
  Deno.test(`a retry gets its original offset after ${restart}`, async () => {
    using sim = await brokerWithOrders();
    for (let i = 0; i < 6; i++) {
      await sim.client.produce("orders", idempotent(["a", "b"], 2 * i));
      if (i === 2) await sim.sleep(10_000);
    }
    await sim[restart]();
    for (let i = 1; i < 6; i++) {
      assert.equal((await sim.client.produce("orders", idempotent(["a", "b"], 2 * i))).baseOffset, 2 * i);
    }
    assert.equal((await sim.client.readAll("orders")).length, 12);
  });
}

Deno.test("a retry is not acknowledged before its original is on disk", async () => {
  using sim = await brokerWithOrders();
  sim.drive.syncMs = [100, 100];
  const other = await sim.connect();
  const startMs = sim.world.nowMs;
  sim.client.produce("orders", idempotent(["a"], 0));
  await sim.sleep(10);
  assert.equal((await other.produce("orders", idempotent(["a"], 0))).baseOffset, 0);
  assert(sim.world.nowMs - startMs >= 100);
});

Deno.test("sequences must follow on, wrap at 2^31, and start again only with a new epoch", async () => {
  using sim = await brokerWithOrders();
  const codeOf = async (...args) => ErrorCode[(await sim.client.produce("orders", idempotent(...args))).errorCode];
  await sim.client.produce("orders", ["someone else"]);
  assert.equal(await codeOf(["a", "b", "c"], 2 ** 31 - 2), "None");
  assert.equal(await codeOf(["d"], 2), "OutOfOrderSequenceNumber");
  assert.equal(await codeOf(["d"], 1), "None");
  assert.equal(await codeOf(["e"], 2, 1), "OutOfOrderSequenceNumber");
  assert.equal(await codeOf(["e"], 0, 1), "None");
  assert.equal(await codeOf(["f"], 2, 0), "InvalidProducerEpoch");
});

Deno.test("no producer id is given twice, across power cuts", async () => {
  using sim = await simulateBroker();
  const ids = new Set();
  for (let i = 0; i < 9; i++) {
    ids.add((await sim.client.call(initProducerIdApi, { transactionalId: null })).producerId);
    if (i % 3 === 2) await sim.cutPowerAndRestart();
  }
  assert.equal(ids.size, 9);
});

for (const [file, value] of [["journal", "a"], ["orders-0", "a".repeat(500_000)]]) {
  Deno.test(`a failed sync of ${file} acknowledges nothing and stops the broker, saying why`, async () => {
    using sim = await brokerWithOrders();
    await startJournal(sim);
    sim.drive.failNextSync = true;
    const outcome = sim.client.produce("orders", [value]).then(({ errorCode }) => errorCode, () => "closed");
    await assert.rejects(
      sim.broker.stopped,
      new RegExp(`The data directory /data failed: .*syncing /data/${file}.* EIO`),
    );
    assert.notEqual(await outcome, ErrorCode.None);
  });
}

Deno.test("a full disk gives a retriable error while reads go on, and writes resume with room", async () => {
  using sim = await brokerWithOrders();
  await sim.client.produce("orders", ["a"]);
  sim.drive.fill();
  assert.equal((await sim.client.produce("orders", ["b"])).errorCode, ErrorCode.KafkaStorageError);
  await sim.sleep(60_000);
  assert.deepEqual(await sim.client.readAll("orders"), ["a"]);
  assert.equal(sim.logged(/No space left/).length, 1);
  sim.drive.free();
  assert.equal((await sim.client.produce("orders", ["c"])).baseOffset, 1);
});

Deno.test("a new producer's batch that found the disk full is not overtaken by its next", async () => {
  using sim = await brokerWithOrders();
  await sim.client.produce("orders", ["someone else"]);
  sim.drive.fill(200);
  assert.equal(
    (await sim.client.produce("orders", idempotent(["x".repeat(500)], 0))).errorCode,
    ErrorCode.KafkaStorageError,
  );
  assert.equal(
    (await sim.client.produce("orders", idempotent(["y"], 1))).errorCode,
    ErrorCode.KafkaStorageError,
  );
  sim.drive.free();
  assert.equal((await sim.client.produce("orders", idempotent(["x".repeat(500)], 0))).baseOffset, 1);
});

Deno.test("a sync that fails during a stop is reported", async () => {
  using sim = await brokerWithOrders({ "write.caching": true });
  await sim.client.produce("orders", ["a"]);
  sim.drive.failNextSync = true;
  await sim.broker.stop();
  await assert.rejects(sim.broker.stopped, /EIO/);
});

Deno.test("a record with a flood of headers is refused", async () => {
  using sim = await brokerWithOrders();
  const headers = Array(10_001).fill({ key: new Uint8Array(0), value: null });
  const batch = encodeBatch([{ key: null, value: null, timestamp: 1, headers }]);
  assert.equal((await sim.client.produce("orders", batch)).errorCode, ErrorCode.InvalidRecord);
});

Deno.test("a producer that was idle until it expired goes on from its own sequence", async () => {
  const settings = { "producer.id.expiration.ms": 60_000, "connections.max.idle.ms": -1 };
  using sim = await brokerWithOrders({}, { settings });
  await sim.client.produce("orders", idempotent(["a", "b"], 0));
  const { producers } = sim.broker.services.replicas.partition("orders", 0).log;
  await sim.world.until("the expiry", () => producers.size === 0, 3_600_000);
  assert.equal((await sim.client.produce("orders", idempotent(["c"], 2))).baseOffset, 2);
});

Deno.test("versions of Produce from before the storage error are told to look for the leader", async () => {
  using sim = await brokerWithOrders();
  sim.drive.fill();
  const codeAt = async (version) => ErrorCode[(await sim.client.produce("orders", ["a"], { version })).errorCode];
  assert.deepEqual([await codeAt(3), await codeAt(4)], ["NotLeaderOrFollower", "KafkaStorageError"]);
});
