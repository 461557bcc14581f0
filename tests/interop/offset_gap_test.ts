/** Real clients that had read a partition before it was lost. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, startRivulet } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { AGAINST_KAFKA, eventually } from "./broker.ts";
import { ALL_NEEDS, CLIENTS, READING_CLIENTS } from "./clients.ts";
import { Driver, Member } from "./driver.ts";
import { record } from "./records.ts";
import { createTopic, produce } from "./scenario.ts";
import { interopTest } from "./toolchains.ts";
import { OFFSET_BLOCK } from "../../broker/metadata/offset_limits.ts";

const topic = "orders";
const [java, , librdkafka] = CLIENTS;
const recordsAt = (...offsets) => offsets.map((offset) => ({ ...record({ value: `${offset}` }), offset }));

async function readAcrossGap() {
  using directory = temporaryDirectory();
  const options = { dataDir: directory.path, port: freePort() };
  await using cleanup = new AsyncDisposableStack();
  const broker = cleanup.use(await startRivulet(options));
  const writer = cleanup.use(await Driver.start(librdkafka, broker));
  const [before, after] = [recordsAt(0, 1, 2), recordsAt(OFFSET_BLOCK, OFFSET_BLOCK + 1)];
  await createTopic(writer, topic);
  await produce(writer, topic, before);
  const members = [];
  for (const client of [java, librdkafka]) {
    const member = cleanup.use(await Member.start(client, broker));
    await member.join({ topic, group: client.name });
    await eventually(() => assert.deepEqual(member.records, before));
    members.push(member);
  }

  await broker.stop();
  await Deno.remove(join(directory.path, `${topic}-0`), { recursive: true });
  cleanup.use(await startRivulet(options));
  // They start while there is nothing but the gap to read.
  const reads = [];
  for (const client of READING_CLIENTS) {
    const driver = cleanup.use(await Driver.start(client, broker));
    reads.push(driver.call("read", { topic, offset: before.length, count: after.length }).catch(String));
  }
  await eventually(async () => assert.equal(await writer.call("findOffset", { topic, timestamp: -1 }), OFFSET_BLOCK));
  await sleep(1500); // A fetch that goes well shows no sign, so the last reader is given time for one.
  await produce(writer, topic, after);
  const byClient = (results) => Object.fromEntries(READING_CLIENTS.map(({ name }, i) => [name, results[i]]));
  assert.deepEqual(byClient(await Promise.all(reads)), byClient(reads.map(() => after)));
  for (const member of members) await eventually(() => assert.deepEqual(member.records, [...before, ...after]));
}

if (!AGAINST_KAFKA) interopTest("every client reads on across the gap that a loss leaves", ALL_NEEDS, readAcrossGap);
