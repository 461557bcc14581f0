/** An Idempotency-Key fills a batch's producer fields with values that no Kafka producer sends. */
import assert from "node:assert/strict";
import { AGAINST_KAFKA, eventually, firstSegment, sharedBroker } from "./broker.ts";
import { ALL_NEEDS, CLIENTS, READING_CLIENTS, TRANSACTIONAL_CLIENTS } from "./clients.ts";
import { Member } from "./driver.ts";
import { interopTest } from "./toolchains.ts";
import { runTool } from "./tools.ts";

const topic = "sales";
/** With so many, the epoch and the sequence take both signs. */
const values = Array.from({ length: 40 }, (_, n) => `${n}`);

async function readKeyedBatches(broker) {
  for (const body of values) {
    const headers = { "idempotency-key": `sale-${body}` };
    const reply = await fetch(`${broker.httpUrl}/topics/${topic}/records`, { method: "POST", body, headers });
    assert.equal((await reply.json()).stored, 1);
  }
  await Promise.all(READING_CLIENTS.map(async (client) => {
    await using member = await Member.start(client, broker);
    const records = await member.call("read", { topic, offset: 0, count: values.length });
    assert.deepEqual(records.map(({ value }) => atob(value)), values, client.name);
    if (!CLIENTS.includes(client) || !TRANSACTIONAL_CLIENTS.includes(client)) return;
    await member.join({ topic, group: client.name, isolation: "read_committed" });
    await eventually(() => assert.deepEqual(member.values, values, client.name));
  }));
  const [dump, producers] = await Promise.all([
    runTool(`dump-log --print-data-log --files ${firstSegment(broker, topic)}`, broker),
    runTool(`transactions describe-producers --topic ${topic} --partition 0`, broker),
  ]);
  assert.equal(dump.match(/isvalid: true/g).length, values.length);
  assert.deepEqual(dump.match(/(?<=payload: ).*/g), values);
  assert.match(producers, /^ProducerId[^\n]*$/);
}

if (!AGAINST_KAFKA) {
  const broker = sharedBroker();
  interopTest("every client and Kafka's tools read batches with a key", ALL_NEEDS, () => readKeyedBatches(broker));
}
