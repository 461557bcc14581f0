import assert from "node:assert/strict";
import { Recompressor } from "../../../broker/partitions/recompressor.ts";
import { MemoryShare } from "../../../host/memory_share.ts";
import { batchesIn, Codec, crcOf, hasValidCrc, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { encodeBatch } from "../../../protocol/records.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { httpOf } from "../http/support.ts";
import { brokerWithOrders } from "../transactions/support.ts";

const CODECS = { uncompressed: Codec.None, gzip: Codec.Gzip, snappy: Codec.Snappy, lz4: Codec.Lz4, zstd: Codec.Zstd };
/** Takes several steps for `readings(1000)`. */
const SLOW = { "compression.type": "zstd", "compression.zstd.level": 13 };

const readings = (count) =>
  Array.from({ length: count }, (_, i) => `{"sensor":"door-${i * i % 97}","at":${i},"value":${Math.sin(i)}}`);
const fromProducer = (baseSequence) => ({ producerId: 7, producerEpoch: 0, baseSequence });

async function storedBatches({ client }, topic) {
  const topics = [{ topic, partitions: [{ partition: 0, fetchOffset: 0, partitionMaxBytes: 50 << 20 }] }];
  const { responses } = await client.call(fetchApi, { minBytes: 1, topics }, 12);
  return [...batchesIn(responses[0].partitions[0].records)];
}

Deno.test("a batch is stored in the topic's codec, and as it was sent if it has that already", async () => {
  using sim = await simulateBroker();
  const values = readings(50);
  for (const [name, codec] of Object.entries(CODECS)) {
    await sim.client.createTopic(name, { configs: { "compression.type": name, "compression.zstd.level": 9 } });
    const sent = Object.values(CODECS).map((codec, i) => batchOf(values, { codec, ...fromProducer(50 * i) }));
    for (const batch of sent) assert.equal((await sim.client.produce(name, batch)).errorCode, ErrorCode.None);
    const stored = await storedBatches(sim, name);
    for (const [i, batch] of stored.entries()) {
      assert.partialDeepStrictEqual(readBatchHeader(batch), { codec, baseOffset: 50 * i, ...fromProducer(50 * i) });
      assert.ok(hasValidCrc(batch));
    }
    assert.equal(crcOf(stored[codec]), crcOf(sent[codec]));
    assert.deepEqual(await sim.client.readAll(name), sent.flatMap(() => values));
  }
});

Deno.test("a batch that takes several steps comes back whole in every codec", async () => {
  using sim = await simulateBroker({ settings: { "message.max.bytes": 4 << 20 } });
  const values = Array(30).fill(readings(1500).join());
  for (const [name, codec] of Object.entries(CODECS)) {
    await sim.client.createTopic(name, { configs: { "compression.type": name } });
    await sim.client.produce(name, batchOf(values, { codec: codec === Codec.Lz4 ? Codec.None : Codec.Lz4 }));
    assert.equal(readBatchHeader((await storedBatches(sim, name))[0]).codec, codec);
    assert.deepEqual(await sim.client.readAll(name), values);
  }
  assert.equal(sim.logged(/bug/i).length, 0);
});

Deno.test("a higher level stores fewer bytes", async () => {
  using sim = await simulateBroker();
  for (const [codec, ...levels] of [["gzip", 1, 9], ["lz4", 9, 17], ["zstd", -5, 19]]) {
    const sizes = [];
    for (const level of levels) {
      const configs = { "compression.type": codec, [`compression.${codec}.level`]: level };
      await sim.client.createTopic(codec + level, { configs });
      await sim.client.produce(codec + level, readings(2000));
      sizes.push((await storedBatches(sim, codec + level))[0].length);
      assert.deepEqual(await sim.client.readAll(codec + level), readings(2000));
    }
    assert.ok(sizes[1] < sizes[0], `${codec}: ${sizes}`);
  }
});

Deno.test("a long recompression is overtaken by other clients, but not by its own, and a retry is stored once", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("slow", { configs: SLOW });
  const [other, retrying] = [await sim.connect(), await sim.connect()];
  const long = batchOf(readings(10_000), { codec: Codec.Lz4, ...fromProducer(0) });
  const { clock } = sim.process.host;
  clock.nextTurn = () => sim.sleep(10); // In the simulator, work itself takes no time.
  const replies = [sim.client.produce("slow", long), sim.client.produce("slow", ["behind"])];
  await sim.sleep(100);
  const retry = retrying.produce("slow", long);
  assert.equal((await other.produce("slow", ["ahead"])).baseOffset, 0);
  assert.deepEqual((await Promise.all([...replies, retry])).map(({ baseOffset }) => baseOffset), [1, 10_001, 1]);
  assert.deepEqual(await sim.client.readAll("slow"), ["ahead", ...readings(10_000), "behind"]);
});

Deno.test("pipelined batches are stored once and in order, through hang-ups and failovers amid their recompression", async () => {
  const batches = Array.from({ length: 30 }, (_, i) => readings(i % 3 ? 2 : 700).map((value) => `${i} ${value}`));
  const encoded = batches.map((values, i) => batchOf(values, fromProducer(batches.slice(0, i).flat().length)));
  for (let seed = 1; seed <= Number(Deno.env.get("SEEDS") ?? 2); seed++) {
    using site = await Site.form(3, { seed });
    const { random } = site.world;
    await site.createTopic("slow", { configs: SLOW });
    for (let confirmed = 0, round = 0; confirmed < encoded.length; round++) {
      assert(round < 200, `seed ${seed}`);
      await site.untilHealthy();
      const leader = site.leader("slow");
      leader.services.host.clock.nextTurn = () => site.sleep(10);
      using client = await leader.connect();
      const codes = [];
      for (const [at, batch] of encoded.slice(confirmed, confirmed + 5).entries()) {
        client.produce("slow", batch).then(({ errorCode }) => codes[at] = errorCode, () => {});
      }
      await site.sleep(random.between(0, 150));
      if (random.chance(0.3)) {
        await (random.chance(0.5) ? leader.cutPower() : leader.stop());
        await site.sleep(random.between(0, 4000));
        await leader.start();
      }
      assert(!codes.includes(ErrorCode.OutOfOrderSequenceNumber), `seed ${seed}: ${codes}`);
      for (let at = 0; codes[at] === ErrorCode.None; at++) confirmed++;
    }
    assert.deepEqual(await site.readAll("slow"), batches.flat(), `seed ${seed}`);
    assert.deepEqual(site.logged(/\bbug/i), []);
  }
});

Deno.test("a long recompression sleeps now and then, since sockets may not be read in a mere turn", async () => {
  let [nowMs, sleepCount, stepCount] = [0, 0, 0];
  const clock = {
    monotonicMs: () => nowMs += 5,
    nextTurn: () => Promise.resolve(),
    after(_delayMs, wake) {
      sleepCount++;
      queueMicrotask(wake);
      return new DisposableStack();
    },
  };
  const share = new MemoryShare("requests", 1 << 20, () => 0);
  const batch = batchOf(readings(2000));
  await new Recompressor(clock, share).run({
    batch,
    recordBytes: batch.length,
    compression: { codec: Codec.Zstd, level: 13 },
    maxBytes: batch.length,
    check: () => stepCount++,
    use: () => assert.equal(share.usedBytes, batch.length),
  });
  assert.ok(stepCount > 4);
  assert.deepEqual([sleepCount, share.usedBytes], [stepCount >> 1, 0]);
});

Deno.test("a topic that is deleted during a recompression refuses the batch", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("slow", { configs: SLOW });
  const other = await sim.connect();
  sim.process.host.clock.nextTurn = () => sim.sleep(50);
  const reply = sim.client.produce("slow", readings(10_000));
  await sim.sleep(200);
  await other.deleteTopic("slow");
  assert.equal((await reply).errorCode, ErrorCode.NotLeaderOrFollower);
});

Deno.test("max.message.bytes holds for the batch as it is stored too", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("plain", { configs: { "compression.type": "uncompressed", "max.message.bytes": 5000 } });
  for (const bytes of [10_000, 3_000_000]) {
    const reply = await sim.client.produce("plain", batchOf(["x".repeat(bytes)], { codec: Codec.Zstd }));
    assert.equal(reply.errorCode, ErrorCode.MessageTooLarge);
    assert.match(reply.errorMessage, /compression.type=uncompressed/);
  }
  assert.deepEqual(await sim.client.readAll("plain"), []);
});

Deno.test("a batch that memory cannot hold twice is refused, and not recompressed", async () => {
  using sim = await simulateBroker({ settings: { "memory.max.bytes": 96 << 20, "compression.type": "lz4" } });
  await sim.client.createTopic("orders");
  const reply = await sim.client.produce("orders", batchOf(["x".repeat(6 << 20)], { codec: Codec.Zstd }));
  assert.equal(reply.errorCode, ErrorCode.MessageTooLarge);
  assert.match(reply.errorMessage, /raise memory.max.bytes/);
});

Deno.test("the broker's own batches are recompressed, unless that would take them over the limit", async () => {
  using sim = await simulateBroker();
  const noise = { key: null, value: crypto.getRandomValues(new Uint8Array(60_000)), timestamp: 1 };
  const maxBytes = encodeBatch([noise]).length;
  const { topicId } = await sim.client.createTopic("web", { configs: { ...SLOW, "max.message.bytes": maxBytes } });
  for (const value of [new Uint8Array(100), new Uint8Array(60_000), noise.value]) {
    await sim.broker.services.batcher.write({ topicId, index: 0 }, [{ ...noise, value }], maxBytes);
  }
  const codecs = (await storedBatches(sim, "web")).map((batch) => readBatchHeader(batch).codec);
  assert.deepEqual(codecs, [Codec.Zstd, Codec.Zstd, Codec.None]);
});

Deno.test("timestamp bounds refuse a batch and name its culprits, but never a retry", async () => {
  using sim = await simulateBroker({ settings: { "log.message.timestamp.before.max.ms": 60_000 } });
  await sim.client.createTopic("strict", { configs: { "message.timestamp.after.max.ms": 10_000 } });
  await sim.client.createTopic("stamped", { configs: { "message.timestamp.type": "LogAppendTime" } });
  const nowMs = Math.round(sim.process.host.clock.wallMs());
  const at = (...timestamps) => timestamps.map((timestamp) => ({ value: "v", timestamp }));
  const mixed = at(nowMs, nowMs - 61_000, -1, nowMs + 11_000);
  const { errorCode, recordErrors } = await sim.client.produce("strict", mixed);
  assert.deepEqual([errorCode, recordErrors.map(({ batchIndex }) => batchIndex)], [ErrorCode.InvalidTimestamp, [1, 3]]);
  assert.equal((await sim.client.produce("stamped", mixed)).errorCode, ErrorCode.None);

  const timely = batchOf(at(nowMs - 59_000, -1, nowMs + 9000), fromProducer(0));
  assert.equal((await sim.client.produce("strict", timely)).baseOffset, 0);
  await sim.sleep(5000);
  assert.equal((await sim.client.produce("strict", timely)).baseOffset, 0);
});

Deno.test("max.decompressed.message.bytes bounds each record of a compressed batch", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("small", { configs: { "max.decompressed.message.bytes": 56 } });
  const codeFor = async (bytes, codec) =>
    (await sim.client.produce("small", batchOf(["a", "x".repeat(bytes)], { codec }))).errorCode;
  assert.equal(await codeFor(50, Codec.Gzip), ErrorCode.None);
  assert.equal(await codeFor(51, Codec.Gzip), ErrorCode.InvalidRecord);
  assert.equal(await codeFor(51, Codec.None), ErrorCode.None);
  const { errorMessage } = await sim.client.produce("small", batchOf(["x".repeat(99)], { codec: Codec.Gzip }));
  assert.match(errorMessage, /is 56; raise that, or send smaller records$/);
});

Deno.test("a recompressed batch stays in its transaction", async () => {
  using sim = await brokerWithOrders({ configs: SLOW });
  const producer = await sim.producer();
  for (const [values, commits] of [[readings(1000), false], [readings(2), true], [readings(1000), true]]) {
    await producer.write(values);
    await producer.finish(commits);
  }
  const headers = (await storedBatches(sim, "orders")).map((batch) => readBatchHeader(batch));
  assert.ok(headers.every(({ transactional }) => transactional));
  assert.deepEqual(headers.map(({ codec }) => codec), Array(3).fill([Codec.Zstd, Codec.None]).flat());
  assert.deepEqual(await sim.committed(), [...readings(2), ...readings(1000)]);
});

Deno.test("a batch whose transaction is aborted during its recompression does not join the next", async () => {
  for (const earlier of [[], ["aborted"]]) {
    using sim = await brokerWithOrders({ configs: SLOW });
    const producer = await sim.producer("till", { isModern: false });
    await (earlier.length > 0 ? producer.write(earlier) : sim.send(producer.addPartition("orders")));
    const { clock } = sim.process.host;
    const { nextTurn } = clock;
    clock.nextTurn = () => (clock.nextTurn = nextTurn, sim.sleep(1000));
    const other = await sim.connect();
    producer.produce("orders", readings(1000))(other).catch(() => {});
    await sim.sleep(100);
    other[Symbol.dispose]();
    await producer.finish(false);
    await sim.send(producer.addPartition("orders"));
    await sim.sleep(2000);
    await producer.finish(true);
    assert.equal((await sim.committed()).length, 0);
  }
});

Deno.test("an HTTP write is recompressed, and held to the timestamp bounds", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("web", { configs: { ...SLOW, "message.timestamp.before.max.ms": 60_000 } });
  const http = httpOf(sim.machine);
  await http.post("/topics/web/records", { open: true });
  await http.refuses(
    40001,
    /beyond message.timestamp.before.max.ms; check the clocks/,
    "POST",
    "/topics/web/records?timestamp=5",
    {},
  );
  assert.deepEqual((await storedBatches(sim, "web")).map((batch) => readBatchHeader(batch).codec), [Codec.Zstd]);
});

Deno.test("a topic is not created with what an older leader would ignore", async () => {
  using sim = await simulateBroker();
  sim.broker.services.metadata.image.version = 1;
  const ignored = { "compression.type": "lz4", "leader.replication.throttled.replicas": "*", "retention.bytes": -2 };
  for (const [name, value] of Object.entries(ignored)) {
    const { errorCode } = await sim.client.tryCreateTopic("orders", { configs: { [name]: value } });
    assert.equal(errorCode, ErrorCode.UnsupportedVersion, name);
  }
  await sim.client.createTopic("orders", { configs: { "retention.bytes": -1 } });
});
