import assert from "node:assert/strict";
import { CODECS, sharedBroker, storedCodecs } from "./broker.ts";
import { ALL_NEEDS, CLIENTS } from "./clients.ts";
import { Driver } from "./driver.ts";
import { AN_HOUR_AGO, awkwardRecords, record, withOffsets } from "./records.ts";
import { createTopic, forEachClient, produce } from "./scenario.ts";
import { interopTest } from "./toolchains.ts";

const broker = sharedBroker();

forEachClient(broker, "round-trips each codec and acks", [], async ({ client, driver, topic: name }) => {
  for (const codec of CODECS.filter(client.has)) {
    const topic = `${name}-${codec}`;
    await createTopic(driver, topic);
    const sent = [];
    for (const acks of [-1, 1, 0]) {
      const records = awkwardRecords(`acks=${acks}`);
      const offsets = await produce(driver, topic, records, { codec, acks });
      if (acks !== 0) assert.deepEqual(offsets, records.map((_, index) => sent.length + index));
      sent.push(...records);
    }
    assert.deepEqual(await driver.call("read", { topic, offset: 0, count: sent.length }), withOffsets(sent));
    assert.ok((await storedCodecs(broker, topic)).has(codec), `No batch is stored as ${codec}`);
  }
});

forEachClient(broker, "finds offsets by time and reads from inside a batch", [], async ({ driver, topic }) => {
  const records = [10, 30, 20, 50, 40].map((ms) => record({ timestamp: AN_HOUR_AGO + ms, value: "tick ".repeat(50) }));
  await createTopic(driver, topic);
  await produce(driver, topic, records, { codec: "gzip" });

  const findOffset = (timestamp) => driver.call("findOffset", { topic, timestamp });
  assert.equal(await findOffset(-2), 0);
  assert.equal(await findOffset(-1), 5);
  for (const [ms, offset] of [[0, 0], [20, 1], [31, 3], [50, 3], [51, -1]]) {
    assert.equal(await findOffset(AN_HOUR_AGO + ms), offset, `The first record at or after ${ms} ms`);
  }
  assert.deepEqual(await driver.call("read", { topic, offset: 3, count: 2 }), withOffsets(records).slice(3));
});

interopTest("every client reads what every other client wrote, in each codec", ALL_NEEDS, async () => {
  await using cleanup = new AsyncDisposableStack();
  const drivers = new Map();
  for (const client of CLIENTS) drivers.set(client, cleanup.use(await Driver.start(client, broker)));

  await Promise.all(CODECS.map(async (codec) => {
    const topic = `crossing-${codec}`;
    const clients = CLIENTS.filter((client) => client.has(codec));
    await createTopic(drivers.get(clients[0]), topic);
    for (const client of clients) await produce(drivers.get(client), topic, awkwardRecords(client.name), { codec });

    const expected = withOffsets(clients.flatMap((client) => awkwardRecords(client.name)));
    for (const client of clients) {
      const records = await drivers.get(client).call("read", { topic, offset: 0, count: expected.length });
      assert.deepEqual({ reader: client.name, records }, { reader: client.name, records: expected });
    }
  }));
});
