import assert from "node:assert/strict";
import { PROTOCOL } from "../../../broker/peers/handshake.ts";
import { stampKeptRows, stampMark } from "../../../protocol/keyed_batch.ts";
import { encodeBatch } from "../../../protocol/records.ts";
import { COUNTED_ROW_BYTES, ROW_BYTES } from "../../../storage/request_keys.ts";
import { Site } from "../../sim/cluster/site.ts";
import { startRestored, takeBackup } from "../../support/backup.ts";
import { batchOf } from "../../support/records.ts";
import { basic } from "../../support/sasl.ts";
import { aclOf, ADMIN_PASSWORD, securedBroker } from "../security/support.ts";
import { brokerWith, httpOf, NDJSON, valuesOf } from "./support.ts";

const PATH = "/topics/orders/records";
const HOUR_MS = 3_600_000;
/** Where a row has its age, which each node tells by its own running time. */
const MINUTE_BYTES = [13, 14, 15];
const key = (text, more = {}) => ({ "idempotency-key": text, ...more });
const numbers = (count) => Array.from({ length: count }, (_, n) => n);
const stored = async (http) => valuesOf(await http.get(PATH));
const isReused = (http, ...args) => http.refuses(42202, /has been used/, "POST", ...args);

/** A body that arrives in these pieces, a second apart. An error among them breaks it off. */
function arriving(sim, ...pieces) {
  return new ReadableStream({
    async pull(stream) {
      await sim.sleep(1000);
      const piece = pieces.shift();
      if (piece instanceof Error) stream.error(piece);
      else if (piece === undefined) stream.close();
      else stream.enqueue(new TextEncoder().encode(piece));
    },
  });
}

const REQUESTS = {
  "a record": [PATH, "1", {}, [1]],
  "a record with a key": [`${PATH}?key=till-7`, "1", {}, [1]],
  "lines": [PATH, "1\n2\n3", NDJSON, [1, 2, 3]],
  "an envelope": ["/topics/orders", { records: numbers(9).map((n) => ({ key: n || null, value: n })) }, {}, numbers(9)],
  "an envelope for one partition": ["/topics/orders/partitions/1", { records: [{ value: 1 }] }, {}, [1]],
};

for (const [name, [path, body, headers, values]] of Object.entries(REQUESTS)) {
  Deno.test(`${name} is stored once: at the same moment, after a power cut or a stop, and in a grown topic`, async () => {
    using sim = await brokerWith([[], [], []]);
    const post = () => sim.http.post(path, body, key("sale-1", headers));
    const [first, ...repeats] = await Promise.all([post(), post(), post()]);
    await sim.cutPowerAndRestart();
    repeats.push(await post());
    await sim.restart();
    for (const partitions of [4, 5, 11]) {
      await sim.http.patch("/topics/orders", { partitions });
      repeats.push(await post());
    }
    for (const repeat of repeats) assert.deepEqual(repeat, first);
    assert.deepEqual(await stored(sim.http), values);
    assert((await sim.http.get(PATH)).records.every(({ headers }) => headers.length === 0));
  });
}

Deno.test("the same key with another body, query or route is 422, in whichever partition", async () => {
  using sim = await brokerWith([[], [], []]);
  const requests = [
    [`${PATH}?partition=0`, "1"],
    [`${PATH}?partition=0`, "2"],
    [`${PATH}?partition=1`, "1"],
    [`${PATH}?partition=0&key=a`, "1"],
    [`${PATH}?partition=0&header=a:b`, "1"],
    [`${PATH}?partition=0&timestamp=5`, "1"],
    [`${PATH}?partition=0&tombstone=true`, ""],
    [`${PATH}?partition=0`, ""],
    [`${PATH}?partition=0`, "1\n2", NDJSON],
    [`${PATH}?partition=0`, "1\n2\n3", NDJSON],
    [`${PATH}?partition=0`, "1\n2"],
    ["/topics/orders", { records: [{ value: 1, partition: 0 }, { value: 1, partition: 2 }] }],
    ["/topics/orders", { records: [{ value: 1, partition: 1 }] }],
    ["/topics/orders/partitions/1", { records: [{ value: 1, partition: 1 }] }],
  ];
  for (const [i, [path, body, headers]] of requests.entries()) {
    await sim.http.post(path, body, key(`sale-${i}`, headers));
    const before = await stored(sim.http);
    for (const [path, body, headers] of requests.toSpliced(i, 1)) {
      await isReused(sim.http, path, body, key(`sale-${i}`, headers));
    }
    assert.deepEqual(await stored(sim.http), before);
  }
});

Deno.test("a stream that was cut goes on where it stopped, however it is cut into pieces", async () => {
  using sim = await brokerWith([[], []]);
  const headers = key("load", NDJSON);
  await sim.http.call("POST", PATH, arriving(sim, "1\n2\n", "3\n4\n", new TypeError("cut")), headers);
  assert.deepEqual(await stored(sim.http), [1, 2, 3]);
  await isReused(sim.http, PATH, "1\n9\n3\n4\n5", headers);
  await isReused(sim.http, PATH, "1\n2", headers);
  await sim.cutPowerAndRestart();
  const replies = await Promise.all([
    sim.http.post(PATH, arriving(sim, "1\n", "2\n3\n4\n5\n", "6\n", "7"), headers),
    sim.http.post(PATH, arriving(sim, "1\n2\n3", "\n4\n5\n6\n7\n"), headers),
  ]);
  replies.push(await sim.http.post(PATH, "1\n2\n3\n4\n5\n6\n7", headers));
  const whole = { partition: replies[0].partition, offset: 0, last_offset: 6, stored: 7 };
  assert.deepEqual(replies, [whole, whole, whole]);
  assert.deepEqual(await stored(sim.http), [1, 2, 3, 4, 5, 6, 7]);
});

Deno.test("a bad line gets the same reply again, and the corrected file goes on from it", async () => {
  using sim = await brokerWith([[]]);
  const refused = () => sim.http.refuses(40001, /Line 3/, "POST", PATH, "1\n2\nx\n4", key("load", NDJSON));
  const first = await refused();
  assert.deepEqual([first.stored, await refused()], [2, first]);
  assert.equal((await sim.http.post(PATH, "1\n2\n3\n4", key("load", NDJSON))).stored, 4);
  assert.deepEqual(await stored(sim.http), [1, 2, 3, 4]);
});

Deno.test("an envelope that was stored in part is completed, also after the topic has grown", async () => {
  using sim = await brokerWith([[], []]);
  await sim.http.patch("/topics/orders", { configs: { "max.message.bytes": 200 } });
  const envelope = { records: numbers(40).map((n) => ({ key: n, value: n })) };
  const share = sim.broker.services.memory.shares.keys;
  const others = share.limitBytes - 5 * COUNTED_ROW_BYTES;
  share.take(others);
  const { offsets } = await sim.http.refuses(50301, /idempotency keys/, "POST", "/topics/orders", envelope, key("a"));
  const done = offsets.filter(({ offset }) => offset !== null);
  assert(done.length > 0 && done.length < 40);
  share.release(others);
  await sim.http.post(`${PATH}?partition=0`, "40");
  await sim.http.patch("/topics/orders", { partitions: 5 });
  const whole = await sim.http.post("/topics/orders", envelope, key("a"));
  assert.deepEqual(whole.offsets.filter((_, at) => offsets[at].offset !== null), done);
  assert.deepEqual(await sim.http.post("/topics/orders", envelope, key("a")), whole);
  assert.deepEqual(await stored(sim.http), numbers(41));
  for (const { value, partition, offset } of (await sim.http.get(PATH)).records.filter(({ value }) => value < 40)) {
    assert.deepEqual(whole.offsets[value], { partition, offset, error_code: null, error: null });
  }
});

Deno.test("a key belongs to its topic, and is not used up by a request that stores nothing", async () => {
  using sim = await brokerWith([[]]);
  await sim.http.refuses(40402, /./, "POST", `${PATH}?partition=9`, "0", key("a"));
  await sim.http.post(PATH, "1", key("a"));
  await sim.http.post("/topics/refunds/records", "2", key("a"));
  await sim.http.delete("/topics/orders");
  await sim.http.post(PATH, "3", key("a"));
  assert.deepEqual(await stored(sim.http), [3]);
});

Deno.test("a key is bare or quoted, and is refused where it would have no effect", async () => {
  using sim = await brokerWith([[]]);
  for (const text of ["", '""', "a, a", '"a", "a"', '"a', "é", "a".repeat(256)]) {
    await sim.http.refuses(40001, /one Idempotency-Key of 1 to 255/, "POST", PATH, "0", key(text));
  }
  for (const text of ["a\\b", '"a\\\\b"']) await sim.http.post(PATH, "1", key(text));
  for (const text of ['"a, \\"b"', "a".repeat(255)]) await sim.http.post(PATH, "2", key(text));
  await sim.http.refuses(40001, /takes no Idempotency-Key/, "POST", "/topics", { name: "refunds" }, key("a"));
  assert.deepEqual(valuesOf(await sim.http.get(PATH, key("a"))), [1, 2, 2]);
  const { paths } = await sim.http.get("/openapi.json");
  assert.equal(paths["/topics/{topic}/records"].post.parameters.at(-1).name, "Idempotency-Key");
});

Deno.test("a key outlives its record and restarts, and is forgotten after http.idempotency.key.expiration.ms", async () => {
  using sim = await brokerWith([[]], { settings: { "http.idempotency.key.expiration.ms": HOUR_MS } });
  await sim.http.patch("/topics/orders", { configs: { "retention.ms": 1000, "segment.ms": 1000 } });
  const postAll = () => Promise.all(numbers(200).map((n) => sim.http.post(PATH, `${n}`, key(`sale-${n}`))));
  const first = await postAll();
  await sim.sleep(0.9 * HOUR_MS);
  await sim.cutPowerAndRestart();
  assert.deepEqual([await postAll(), await stored(sim.http)], [first, []]);
  await sim.sleep(1.3 * HOUR_MS);
  assert.equal(sim.broker.services.memory.shares.keys.usedBytes, 0);
  assert.equal((await sim.http.post(PATH, "another", key("sale-0"))).offset, 200);
});

Deno.test("a short producer.id.expiration.ms does not shorten a key's life", async () => {
  using sim = await brokerWith([[]], { settings: { "producer.id.expiration.ms": 60_000 } });
  const first = await sim.http.post(PATH, "1", key("a"));
  await sim.sleep(HOUR_MS / 4);
  await sim.restart();
  assert.deepEqual(await sim.http.post(PATH, "1", key("a")), first);
});

Deno.test("a request without records is 422 if its key has been used, and does not use it", async () => {
  using sim = await brokerWith([[], []]);
  const empty = [[PATH, "\n", key("a", NDJSON)], ["/topics/orders", { records: [] }, key("a")]];
  for (const request of empty) await sim.http.post(...request);
  await sim.http.post("/topics/refunds", { records: [] }, key("a"));
  await sim.http.post(PATH, "1", key("a"));
  for (const request of empty) await isReused(sim.http, ...request);
});

Deno.test("the default memory holds 500,000 keys. Past it new ones are refused aloud, and repeats are answered", async () => {
  using sim = await brokerWith([[]]);
  const first = await sim.http.post(PATH, "1", key("a"));
  const { memory, memory: { shares: { keys: share } } } = sim.broker.services;
  assert(share.limitBytes / share.usedBytes >= 500_000);
  share.take(share.limitBytes);
  await sim.http.refuses(50301, /idempotency keys is full/, "POST", PATH, "2", key("b"));
  assert.match(memory.conditions[0].summary, /idempotency keys/);
  assert.deepEqual(await sim.http.post(PATH, "1", key("a")), first);
  await sim.http.post(PATH, "3");
});

Deno.test("keyed requests take no more syncs than others, and are kept when their batch is recompressed", async () => {
  using sim = await brokerWith([[], []]);
  const timeOf = async (headers) => {
    const startMs = sim.world.nowMs;
    for (const n of numbers(200)) await sim.http.post(PATH, `${n}`, headers(n));
    return sim.world.nowMs - startMs;
  };
  assert(await timeOf((n) => key(`sale-${n}`)) < 1.3 * await timeOf(() => ({})));
  await sim.http.patch("/topics/orders", { configs: { "compression.type": "gzip" } });
  const post = () => sim.http.post(PATH, "tea ".repeat(200_000), key("large"));
  const [first, second] = await Promise.all([post(), post()]);
  await sim.cutPowerAndRestart();
  assert.deepEqual([second, await post()], [first, first]);
});

Deno.test("a Kafka client cannot pass off a batch as a keyed one", async () => {
  using sim = await brokerWith([[]]);
  const batch = encodeBatch([{ key: null, value: null, timestamp: 1 }]);
  stampMark(batch, { key: [1, 2], fingerprint: 3, isFirst: true, isLast: true });
  stampKeptRows(batch, 0);
  assert.match((await sim.client.produce("orders", batch)).errorMessage, /the broker's own/);
});

Deno.test("of two requests with one key, at two nodes and for two leaders at once, one is stored", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 3 });
  const doors = site.boxes.map(({ machine }) => httpOf(machine));
  for (const n of numbers(30)) {
    const replies = await Promise.all(
      doors.map((http, i) => http.call("POST", `${PATH}?partition=${i}`, `${n}`, key(`${n}`))),
    );
    assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 422, 422]);
  }
  assert.deepEqual(await stored(doors[0]), numbers(30));
});

Deno.test("while a partition has no leader, a new key is refused, since that partition may have it", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 3, replicationFactor: 1 });
  const http = httpOf(site.leader("orders", 0).machine);
  const first = await http.post(`${PATH}?partition=0`, "1", key("a"));
  await http.post(`${PATH}?partition=1`, "2", key("b"));
  const box = site.leader("orders", 1);
  box.cutPower();
  await http.refuses(50301, /Cannot tell whether orders has this/, "POST", `${PATH}?partition=0`, "3", key("b"));
  assert.deepEqual(await http.post(`${PATH}?partition=0`, "1", key("a")), first);
  await box.start();
  await isReused(http, `${PATH}?partition=0`, "3", key("b"));
});

const REMOVALS = {
  retention: { "retention.ms": 1000, "segment.ms": 1000 },
  compaction: { "cleanup.policy": "compact", "segment.ms": 1000, "min.cleanable.dirty.ratio": 0 },
};

for (const [name, configs] of Object.entries(REMOVALS)) {
  Deno.test(`a replica that was away until ${name} had removed the records knows their keys when it leads`, async () => {
    using site = await Site.form(3, { settings: { "log.retention.check.interval.ms": 1000 } });
    await site.createTopic("orders");
    const [leader, [absent]] = [site.leader("orders"), site.followers("orders")];
    await httpOf(leader.machine).patch("/topics/orders", { configs });
    await absent.stop();
    const postAll = ({ machine }) =>
      Array.fromAsync(numbers(5), (n) => httpOf(machine).post(`${PATH}?key=till`, `${n}`, key(`sale-${n}`)));
    const first = await postAll(leader);
    await site.world.until("the removal", async () => (await stored(httpOf(leader.machine))).length <= 1, 120_000);
    await absent.start();
    await site.untilHealthy();
    await leader.stop();
    await site.world.until("a new leader", () => site.leader("orders") === absent);
    assert.deepEqual(await postAll(absent), first);
  });
}

Deno.test("a replica that is copied afresh gets the keys and producers of removed records in small messages, and counts them", async () => {
  using site = await Site.form(3, { settings: { "log.retention.check.interval.ms": 1000 } });
  await site.createTopic("orders", { configs: { "retention.ms": "1000", "segment.ms": "1000" } });
  const [leader, [absent]] = [site.leader("orders"), site.followers("orders")];
  await absent.stop();
  const http = httpOf(leader.machine);
  for (const round of numbers(25)) {
    await Promise.all(numbers(60).map((n) => http.post(PATH, "1", key(`${round}-${n}`))));
  }
  await site.controller.services.metadata.submit({ kind: "allocateProducerIds", count: 1000 });
  for (const producerId of numbers(300)) {
    await site.produce("orders", batchOf(["1"], { producerId, producerEpoch: 0, baseSequence: 0 }));
  }
  await site.world.until("the removal", async () => (await stored(http)).length === 0, 120_000);
  let mostBytes = 0;
  let countedBytes = 0;
  site.sendListeners.add((_box, _link, method, { deliveries } = {}) => {
    if (method === "readKeyRows") countedBytes = absent.services?.memory.shares.keys.usedBytes;
    if (method === "deliver") mostBytes = Math.max(mostBytes, JSON.stringify(deliveries).length);
  });
  await absent.start();
  await site.untilHealthy();
  const [own, copied] = [leader, absent].map(({ broker }) => {
    const { requestKeys } =
      broker.services.replicas.find({ topicId: site.image.topics.get("orders").id, index: 0 }).log;
    return [...requestKeys.rowsBetween(0, Infinity).filter((_, at) => !MINUTE_BYTES.includes(at % ROW_BYTES))];
  });
  assert.equal(own.length, 1500 * (ROW_BYTES - MINUTE_BYTES.length));
  assert.deepEqual(copied, own);
  assert(mostBytes < 1000, `${mostBytes} bytes`);
  assert.equal(countedBytes, 1500 * ROW_BYTES);
  assert.equal(absent.services.memory.shares.keys.usedBytes, 1500 * COUNTED_ROW_BYTES);
  const batchesOn = (box) => numbers(300).map((id) => box.partition("orders").log.producers.get(id).batches);
  assert.deepEqual(batchesOn(absent), batchesOn(leader));
});

Deno.test("a site that is restored from a backup knows its keys", async () => {
  using site = await Site.form(1);
  await site.createTopic("orders", { partitions: 2 });
  const post = ({ machine }) => httpOf(machine).post(PATH, "1", key("sale-1"));
  const first = await post(site.boxes[0]);
  const restored = await startRestored(site, await takeBackup(site.boxes[0].machine));
  assert.deepEqual([await post(restored), await stored(httpOf(restored.machine))], [first, [1]]);
});

Deno.test("a key is refused until no node runs the older release", async () => {
  using restore = new DisposableStack();
  const { version } = PROTOCOL;
  restore.defer(() => PROTOCOL.version = version);
  PROTOCOL.version = 1;
  using site = await Site.form(2);
  for (const [path, body] of Object.values(REQUESTS)) {
    await httpOf(site.controller.machine).refuses(50301, /upgrade node .* first/, "POST", path, body, key("a"));
  }
});

Deno.test("two users can use one key, and neither learns of the other's", async () => {
  using sim = await securedBroker();
  await sim.user("till");
  await sim.grant(aclOf("till", "Write", "topic", "orders"));
  const offsets = [];
  for (const login of [basic("admin", ADMIN_PASSWORD), basic("till", "till"), basic("admin", ADMIN_PASSWORD)]) {
    offsets.push((await httpOf(sim.machine).post(PATH, "1", key("sale-1", login))).offset);
  }
  assert.deepEqual(offsets, [0, 1, 0]);
});
