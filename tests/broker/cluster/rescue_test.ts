/** What becomes of the records that only one node holds, once a restored leader has written others in their place. */
import assert from "node:assert/strict";
import { KeyAudit } from "../../../broker/replication/key_audit.ts";
import { sendRescued } from "../../../broker/replication/rescue.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { partitionForKey } from "../../../protocol/partitioner.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { fetchCommitted, TransactionalRequests } from "../../support/transactions.ts";
import { httpOf, NDJSON, valuesOf } from "../http/support.ts";

const write = (site, ...values) =>
  site.world.until("a write", async () => !(await site.produce("orders", values)).errorCode);

const lossesOf = (site) => site.image.losses.open.map(({ kind, topic }) => `${kind} ${topic}`);

for (const [state, quietMs] of [["an idle", 6000], ["a busy", 0]]) {
  Deno.test(`a power cut soon after a copy of ${state} leader does not hide the commits that the copy lacks`, async () => {
    for (let seed = 1; seed <= 4; seed++) {
      using site = await Site.form(3, { seed });
      await site.createTopic("orders");
      const restored = site.leader("orders");
      const [holder, stale] = site.followers("orders");
      await stale.stop();
      await site.sleep(6000);
      await write(site, "first");
      await site.sleep(quietMs);
      const copy = restored.machine.drive.clone();
      await write(site, "second");
      await site.sleep(200);
      for (const box of site.running) box.cutPower();

      restored.machine.drive = copy;
      for (const box of [restored, stale]) box.start();
      await write(site, "third");
      holder.start();
      await site.untilHealthy();
      assert.deepEqual(await site.readAll("orders"), ["first", "third", "second"]);
      assert.deepEqual(lossesOf(site), ["diverged-history orders"]);
    }
  });
}

/** Two boxes, of which the voter is restored and runs alone before the other is back. */
async function fork(site, inLostHistory, inNewHistory) {
  const restored = site.controller;
  const other = site.boxes.find((box) => box !== restored);
  await site.sleep(200);
  const copy = restored.machine.drive.clone();
  await inLostHistory();
  await site.sleep(200);
  for (const box of site.boxes) box.kill();
  restored.machine.drive = copy;
  await restored.start();
  await site.sleep(10_000);
  await inNewHistory();
  other.start();
  await site.untilHealthy();
}

async function siteWithTill(configs = {}) {
  const site = await Site.form(2);
  await site.createTopic("orders", { configs });
  const succeed = async (box, request) => {
    using client = await box.connect();
    const reply = await request(client);
    assert.equal(ErrorCode[reply.errorCode], "None");
    return reply;
  };
  const atCoordinator = async (request) => {
    const find = (client) => client.call(findCoordinatorApi, { key: "till", keyType: 1 }, 3);
    const { nodeId } = await succeed(site.controller, find);
    await site.sleep(500);
    return succeed(site.box(nodeId), request);
  };
  const till = new TransactionalRequests("till");
  till.adopt(await atCoordinator(till.init()));
  return Object.assign(site, {
    add: (...records) => succeed(site.leader("orders"), till.produce("orders", records)),
    restart: async () => till.adopt(await atCoordinator(till.init())),
    end: async (isCommit) => till.adopt(await atCoordinator(till.end(isCommit))),
    async committed() {
      const { records } = await site.atLeader("orders", 0, (client) => fetchCommitted(client, "orders", 0));
      return records.map(({ value }) => value);
    },
  });
}

for (const later of [["two"], []]) {
  Deno.test(`a transaction that a restore reopens is rescued whole, with ${later.length} records after the copy`, async () => {
    using site = await siteWithTill();
    await site.add("one");
    await write(site, "plain");
    await fork(site, async () => {
      for (const value of later) await site.add(value);
      await site.end(true);
      await site.add("aborted");
      await site.end(false);
    }, () => write(site, "new"));
    assert.deepEqual(await site.committed(), ["plain", "new", "one", ...later]);
  });
}

Deno.test("a transaction that the restored leader commits gets the records that the copy lacked", async () => {
  using site = await siteWithTill();
  await site.add("one");
  await fork(site, () => site.add("two"), () => site.end(true));
  assert.deepEqual(await site.committed(), ["one", "two"]);
});

Deno.test("a transaction that the restored leader aborts shows no record", async () => {
  using site = await siteWithTill();
  await site.add("one");
  await fork(site, () => site.add("two"), () => site.end(false));
  assert.deepEqual(await site.committed(), []);
});

Deno.test("the records of a transaction whose outcome no log has are reported, and not shown", async () => {
  using site = await siteWithTill();
  await fork(site, () => site.add("one", "two"), () => write(site, "new"));
  assert.deepEqual(await site.committed(), ["new"]);
  await site.world.until("the report", () => /but for 2 in transactions/.test(site.image.losses.open[0]?.summary));
});

Deno.test("in a compacted topic, the start of a rescued transaction replaces no later value", async () => {
  using site = await siteWithTill({ "cleanup.policy": "compact" });
  const put = (key, value) => site.produce("orders", batchOf([{ key, value }]));
  await site.add({ key: "tea", value: "old tea" }, { key: "milk", value: "milk" });
  await put("tea", "new tea");
  await fork(site, () => site.end(true), () => put("rice", "rice"));
  assert.deepEqual(await site.committed(), ["new tea", "rice", "milk"]);
});

Deno.test("in a compacted topic, an aborted value keeps no rescued one out", async () => {
  using site = await siteWithTill({ "cleanup.policy": "compact" });
  await fork(site, () => site.produce("orders", batchOf([{ key: "tea", value: "rescued" }])), async () => {
    await site.add({ key: "tea", value: "aborted" });
    await site.end(false);
  });
  assert.deepEqual(await site.committed(), ["rescued"]);
});

for (const [isCompacted, expected] of [[false, "b a b c a b a"], [true, "b c a"]]) {
  Deno.test(`a rescue in small windows stores each ${isCompacted ? "key" : "batch"} once, though it is repeated`, async () => {
    using site = await Site.form(2);
    const fill = async (topic, keys) => {
      await site.createTopic(topic);
      for (const key of keys) await site.produce(topic, batchOf([{ key, value: key, timestamp: 1000 }]));
    };
    await fill("source", "abcaba");
    await fill("orders", "b");
    const [sender] = site.followers("orders");
    const link = await sender.services.peers.bulkLink(site.image.directoryOf(site.leader("orders").nodeId));
    const call = link.call.bind(link);
    const windowSizes = new Set();
    link.call = (method, body) => (body.names && windowSizes.add(body.names.length), call(method, body));
    const target = { topicId: site.image.topics.get("orders").id, index: 0, offset: 0, isCompacted };
    for (let i = 0; i < 2; i++) await sendRescued(link, sender.partition("source").log, target, 1);
    assert.equal((await site.readAll("orders")).join(" "), expected);
    assert.deepEqual([...windowSizes], [1]);
  });
}

Deno.test("a topic that each history created is merged though the returning node is written to all the while", async () => {
  using site = await Site.form(2);
  const restored = site.controller;
  const other = site.boxes.find((box) => box !== restored);
  const copy = restored.machine.drive.clone();
  await site.createTopic("orders", { partitions: 2, replicationFactor: 1 });
  const stranded = [0, 1].map((index) => other.partition("orders", index)).find(Boolean);
  site.lan.isolate(other.machine, [restored.machine]);
  restored.kill();
  restored.machine.drive = copy;
  await restored.start();
  await site.sleep(10_000);
  await site.createTopic("orders");

  const stored = [];
  const append = () => {
    const value = `${stored.length}`;
    stranded.append(batchOf([value]), 1);
    stored.push(value);
  };
  append();
  site.lan.heal();
  // From the merge on, records come faster than a round trip.
  const { raft } = other.services.metadata.quorum;
  while (!raft.hasDiverged) await site.sleep(0.2);
  await assert.rejects(async () => {
    while (stored.length < 3000) append(), await site.sleep(0.2);
  }, KafkaError);
  await site.untilHealthy();
  assert.deepEqual(await site.readAll("orders"), stored);
});

const PATH = "/topics/orders/records";
const KEYED_REQUESTS = [
  [PATH, "1"],
  [PATH, "2\n3\n4", NDJSON],
  ["/topics/orders", { records: [5, 6, 7].map((value) => ({ value, key: "k".repeat(100) })) }],
];

/** Each request but the first takes several batches. */
async function siteWithScript() {
  const site = await Site.form(2);
  await site.createTopic("orders", { configs: { "max.message.bytes": "200" } });
  const http = () => httpOf(site.controller.machine);
  const post = ([path, body, headers], at) => http().post(path, body, { "idempotency-key": `${at}`, ...headers });
  return Object.assign(site, {
    postAll: (requests = KEYED_REQUESTS) => Array.fromAsync(requests, post),
    values: async () => valuesOf(await http().get(PATH)),
  });
}

Deno.test("rescued records keep their idempotency keys", async () => {
  using site = await siteWithScript();
  await fork(site, () => site.postAll(), () => write(site, "0"));
  const [one, lines, envelope] = await site.postAll();
  assert.deepEqual(await site.values(), [0, 1, 2, 3, 4, 5, 6, 7]);
  assert.deepEqual([one.offset, lines.last_offset, envelope.offsets.map(({ offset }) => offset)], [1, 4, [5, 6, 7]]);
});

Deno.test("a keyed request that was repeated at the restored node is not rescued as well", async () => {
  using site = await siteWithScript();
  await fork(site, () => site.postAll(), () => site.postAll());
  assert.deepEqual(await site.values(), [1, 2, 3, 4, 5, 6, 7]);
});

Deno.test("where two histories used a key for different requests, both are kept, and the key stays with the leader's", async () => {
  using site = await siteWithScript();
  const others = [[PATH, "8"], [PATH, "2\n3\n9", NDJSON]];
  let first;
  await fork(site, () => site.postAll(), async () => first = await site.postAll(others));
  assert.deepEqual(await site.postAll(others), first);
  assert.deepEqual(await site.values(), [1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9]);
});

/** A script whose lines each make a batch, unless they are in one piece. Without `isWhole`, its connection breaks. */
async function siteWithLines(options = {}, { isCreated = true } = {}) {
  const site = await Site.form(2);
  if (isCreated) await site.createTopic("orders", options);
  const http = () => httpOf(site.controller.machine);
  const send = async (pieces, { isWhole = true, key = "file", query = "" } = {}) => {
    const body = ReadableStream.from((async function* () {
      for (const piece of pieces) yield new TextEncoder().encode(`${piece}\n`), await site.sleep(50);
      if (!isWhole) throw new Error("The connection broke");
    })());
    const reply = http().post(PATH + query, body, { "idempotency-key": key, ...NDJSON });
    return await (isWhole ? reply : assert.rejects(reply));
  };
  const values = async () => {
    const indexes = site.image.topics.get("orders").partitions.keys();
    return (await Array.fromAsync(indexes, (index) => site.readAll("orders", index))).flat().map(Number);
  };
  const doubted = async () => {
    await site.sleep(2000);
    return site.image.losses.open.find(({ kind }) => kind === "possible-duplicates")?.records ?? 0;
  };
  const post = (records) => http().post("/topics/orders", { records }, { "idempotency-key": "envelope" });
  const grow = async (partitions = 2) => {
    await http().patch("/topics/orders", { partitions });
    await site.sleep(1000);
  };
  return Object.assign(site, { http, send, post, values, doubted, grow });
}

for (const isRepeated of [false, true]) {
  Deno.test(`a keyed request of 300 batches is kept once, ${isRepeated ? "though" : "until"} it is repeated`, async () => {
    using site = await siteWithLines();
    const lines = Array.from({ length: 300 }, (_, n) => n + 1);
    await fork(site, () => site.send(lines), async () => {
      await write(site, "0");
      if (isRepeated) await site.send([lines.join("\n")]);
    });
    await site.send([lines.join("\n")]);
    assert.deepEqual([await site.values(), await site.doubted()], [[0, ...lines], 0]);
  });
}

/** Of two partitions, it goes to the second. */
const MOVING_KEY = [..."abcdef"].find((key) => partitionForKey(new TextEncoder().encode(key), 2) === 1);
const WHOLE = [["1\n2\n3\n4", 5]];
const BROKEN = [[1, 2, 3], { isWhole: false }];
for (const [holder, lost, kept] of [["leader", WHOLE, BROKEN], ["returning node", BROKEN, WHOLE]]) {
  Deno.test(`a keyed request of which the ${holder} has only a part is kept once`, async () => {
    using site = await siteWithLines();
    await fork(site, () => site.send(...lost), () => site.send(...kept));
    assert.deepEqual(await site.values(), [1, 2, 3, 4, 5]);
    assert.equal((await site.send(...WHOLE)).stored, 5);
    assert.deepEqual([await site.values(), await site.doubted()], [[1, 2, 3, 4, 5], 0]);
  });
}

Deno.test("a part of another request with the same key keeps no record out", async () => {
  using site = await siteWithLines();
  await fork(site, () => site.send(...WHOLE), () => site.send([1, 7, 8], { isWhole: false }));
  assert.deepEqual([await site.values(), await site.doubted()], [[1, 7, 1, 2, 3, 4, 5], 0]);
});

Deno.test("keyed requests that the leader's history put in another partition are kept once", async () => {
  using site = await siteWithLines();
  const sendAll = () => Array.fromAsync([1, 2, 3, 4, 5, 6], (n) => site.send([n], { key: `sale-${n}` }));
  await fork(site, sendAll, async () => {
    await write(site, "0");
    await site.grow();
    assert((await sendAll()).some(({ partition }) => partition === 1));
  });
  assert.deepEqual([(await site.values()).sort(), await site.doubted()], [[0, 1, 2, 3, 4, 5, 6], 0]);
});

Deno.test("the like parts that an envelope has in two partitions are both rescued", async () => {
  using site = await siteWithLines({ partitions: 2 });
  const records = [0, 1].map((partition) => ({ partition, value: 1 }));
  const post = () => site.http().post("/topics/orders", { records }, { "idempotency-key": "pair" });
  await fork(site, post, async () => {
    for (const partition of [0, 1]) await site.produce("orders", ["0"], { partition });
  });
  await post();
  assert.deepEqual([await site.values(), await site.doubted()], [[0, 1, 0, 1], 0]);
});

/** A key that goes to each of `partitions` when the topic has the corresponding one of `counts`. */
function keyFor(counts, partitions) {
  const goesThere = (key) =>
    counts.every((count, i) => partitionForKey(new TextEncoder().encode(`${key}`), count) === partitions[i]);
  return Array(100).keys().find(goesThere);
}

/** Until it is disposed of, the partition's leader refuses keyed batches once it has stored `count` more. */
function refuseKeyedAfter(site, index, count) {
  const partition = site.leader("orders", index).partition("orders", index);
  partition.produce = (...args) => {
    if (count-- <= 0) throw new KafkaError(ErrorCode.KafkaStorageError, "The disk is full");
    return Object.getPrototypeOf(partition).produce.apply(partition, args);
  };
  return { [Symbol.dispose]: () => delete partition.produce };
}

/** The leader's history writes a 0 to each partition, so that all diverge, and grows the topic before the repeat. */
const forkAndGrow = (site, first, repeat) =>
  fork(site, first, async () => {
    const { length } = site.image.topics.get("orders").partitions;
    for (let partition = 0; partition < length; partition++) {
      await site.produce("orders", batchOf([{ key: "other", value: "0" }]), { partition });
    }
    await site.grow(length + 1);
    await repeat();
  });

const nonZero = async (site) => (await site.values()).filter(Boolean).sort();
const [STAYS, MOVES] = [keyFor([2], [0]), keyFor([2], [1])];
const ENVELOPES = {
  "many keys": [1, 2, 3, 4, 5, 6, 7, 8, 9].map((value) => ({ key: value, value })),
  "like records that all move": [1, 1, 2].map((value) => ({ key: keyFor([2, 3], [0, 1]), value })),
  "no keys": [{ value: 1 }, { value: 1 }],
  "a named partition": [{ partition: 0, value: 1 }, { key: keyFor([2, 3], [1, 2]), value: 2 }],
};

for (const [what, records] of Object.entries(ENVELOPES)) {
  Deno.test(`an envelope with ${what} is kept once, though the two histories spread it differently`, async () => {
    using site = await siteWithLines({ partitions: 2 });
    await forkAndGrow(site, () => site.post(records), () => site.post(records));
    await site.post(records);
    assert.deepEqual([await nonZero(site), await site.doubted()], [records.map(({ value }) => value), 0]);
  });
}

Deno.test("an envelope that is complete in every partition is kept once, though the leader has removed it", async () => {
  using site = await siteWithLines();
  const post = () => site.post([{ key: STAYS, value: 1 }, { key: MOVES, value: 2 }]);
  await forkAndGrow(site, post, async () => (await post(), await removeAll(site, 1)));
  assert.deepEqual([await site.readAll("orders"), await site.doubted()], [["0", "1"], 0]);
});

for (const [second, doubted] of [[{ partition: 1 }, 0], [{ key: keyFor([2, 3], [1, 1]) }, 1]]) {
  Deno.test(`a record is not taken for its like that an envelope sends elsewhere by ${Object.keys(second)}`, async () => {
    using site = await siteWithLines({ partitions: 2 });
    const post = () => site.post([{ key: second.key, partition: 0, value: 1 }, { ...second, value: 1 }]);
    await forkAndGrow(site, post, async () => {
      using _full = refuseKeyedAfter(site, 0, 0);
      await assert.rejects(post(), /disk is full/);
    });
    const stored = await Array.fromAsync([0, 1], async (index) => (await site.readAll("orders", index)).sort());
    assert.deepEqual([stored[0], await nonZero(site), await site.doubted()], [["0", "1"], [1, 1], doubted]);
  });
}

for (const [size, count] of [[100, 5], [300_000, 6]]) {
  Deno.test(`of ${count} like batches of ${size} bytes, a merge adds those that the leader lacks, though it is interrupted`, async () => {
    using site = await siteWithLines({ configs: { "max.message.bytes": `${size + 120}` } });
    const headers = [{ key: "x".repeat(size), value: null }];
    const post = () => site.post(Array(count).fill({ key: MOVES, value: 1, headers }));
    let interruptions = 0;
    await forkAndGrow(site, post, async () => {
      using _full = refuseKeyedAfter(site, 1, 3);
      await assert.rejects(post(), /disk is full/);
      const partition = site.leader("orders").partition("orders");
      partition.whenCommitted = () => {
        delete partition.whenCommitted;
        interruptions++;
        return Promise.resolve(ErrorCode.RequestTimedOut);
      };
    });
    assert.deepEqual([await nonZero(site), await site.doubted(), interruptions], [Array(count).fill(1), count - 3, 1]);
  });
}

for (const isRepeated of [false, true]) {
  Deno.test(`an envelope is kept whole and once in a topic that was created again with fewer partitions, and ${isRepeated ? "sent again" : "left empty"}`, async () => {
    using site = await siteWithLines({}, { isCreated: false });
    const createAndPost = async (partitions, records) => {
      await site.createTopic("orders", { partitions });
      if (records) await site.post(records);
    };
    const records = [{ key: STAYS, value: 1 }, { key: MOVES, value: 2 }];
    await fork(site, () => createAndPost(2, records), () => createAndPost(1, isRepeated && records));
    assert.deepEqual([await nonZero(site), await site.doubted()], [[1, 2], isRepeated ? 0 : 1]);
  });
}

Deno.test("a keyed request keeps its key though later values have displaced its records", async () => {
  using site = await siteWithLines({ configs: { "cleanup.policy": "compact" } });
  const sendAll = async () => {
    await site.send([1, 2, 3], { key: "a", query: "?key=tea" });
    await site.send([4], { key: "b", query: "?key=rice" });
  };
  await fork(site, sendAll, () => site.produce("orders", batchOf([{ key: "rice", value: "5" }])));
  await sendAll();
  assert.deepEqual([await site.values(), await site.doubted()], [[5, 3], 0]);
});

const SALE = { records: [{ value: 1, timestamp: 1000 }] };
const LIKE_SALES = {
  "under different keys": (site, key) => site.http().post("/topics/orders", SALE, { "idempotency-key": key }),
  "with no key": (site) => write(site, "1"),
  "from different producers": (site) => sellAsNewProducer(site),
};

async function sellAsNewProducer(site) {
  using client = await site.controller.connect();
  const request = { transactionalId: null, transactionTimeoutMs: 0, producerId: -1, producerEpoch: -1 };
  const { producerId, producerEpoch } = await client.call(initProducerIdApi, request, 3);
  const batch = batchOf(["1"], { producerId, producerEpoch, baseSequence: 0 });
  await site.produce("orders", batch);
  return batch;
}

for (const [how, sell] of Object.entries(LIKE_SALES)) {
  Deno.test(`two sales with the same bytes and timestamp are both kept, ${how}`, async () => {
    using site = await siteWithLines();
    await fork(site, async () => (await write(site, "2"), await sell(site, "a")), async () => {
      await write(site, "0");
      await sell(site, "b");
    });
    assert.deepEqual(await site.values(), [0, 1, 2, 1]);
  });
}

Deno.test("like transactions that a restarted producer commits in each history are both kept", async () => {
  using site = await siteWithTill();
  const sell = async (first) => {
    await write(site, first);
    await site.restart();
    await site.add("tea");
    await site.end(true);
  };
  await fork(site, () => sell("old"), () => sell("new"));
  assert.deepEqual(await site.committed(), ["new", "tea", "old", "tea"]);
});

Deno.test("a batch that its idempotent producer sent to both histories is kept once", async () => {
  using site = await siteWithLines();
  let batch;
  await fork(site, async () => batch = await sellAsNewProducer(site), async () => {
    await write(site, "0");
    await site.produce("orders", batch);
  });
  assert.deepEqual(await site.values(), [0, 1]);
});

async function removeAll(site, index = 0) {
  await site.sleep(500);
  for (const { log } of site.running.map((box) => box.partition("orders", index)).filter(Boolean)) {
    log.roll();
    await log.removeBefore(log.endOffset);
    assert.equal(log.startOffset, log.endOffset);
  }
}

for (const later of [[], [6]]) {
  Deno.test(`a key is merged though its records had been removed, with ${later.length} records after them`, async () => {
    using site = await siteWithLines();
    await fork(site, async () => {
      await site.send(...WHOLE);
      await removeAll(site);
      for (const value of later) await write(site, `${value}`);
    }, () => write(site, "0"));
    assert.equal((await site.send(...WHOLE)).stored, 5);
    assert.deepEqual([await site.values(), await site.doubted()], [[0, ...later], 0]);
  });
}

Deno.test("possible duplicates are reported before they are added, so that no crash hides them", async () => {
  using site = await siteWithLines();
  const post = () => site.post([1, 2, 3].map((value) => ({ key: MOVES, value })));
  await forkAndGrow(site, post, async () => {
    await post();
    await removeAll(site, 1);
    const leader = site.leader("orders");
    const { problems } = leader.services;
    problems.reportLoss = async (report) => {
      if (report.kind !== "possible-duplicates") {
        return await Object.getPrototypeOf(problems).reportLoss.call(problems, report);
      }
      site.sleep(100).then(() => (leader.kill(), leader.start()));
      await new Promise(() => {});
    };
  });
  assert.equal(await site.doubted(), 3);
});

Deno.test("the rest of a request whose start the leader has in another partition is kept once, though it is repeated", async () => {
  using site = await siteWithLines();
  const keys = ["a", "b", "c", "d"];
  const sendAll = (pieces, options) => Array.fromAsync(keys, (key) => site.send(pieces, { ...options, key }));
  await fork(site, () => sendAll(...WHOLE), async () => {
    await write(site, "0");
    await site.grow();
    await sendAll(...BROKEN);
  });
  const expected = [0, ...keys.flatMap(() => [1, 2, 3, 4, 5]).sort()];
  assert.deepEqual((await site.values()).sort(), expected);
  assert((await sendAll(...WHOLE)).some(({ partition }) => partition === 1));
  assert.deepEqual([(await site.values()).sort(), await site.doubted()], [expected, 0]);
});

Deno.test("a request whose start the leader has in another partition keeps its key, though its rest has been removed", async () => {
  using site = await siteWithLines();
  const send = (pieces, options) => site.send(pieces, { ...options, query: `?key=${MOVING_KEY}` });
  await fork(site, async () => (await send([1, 2, 3, 4, 5]), await removeAll(site)), async () => {
    await write(site, "0");
    await site.grow();
    await send(...BROKEN);
  });
  const { stored, partition } = await send(...WHOLE);
  assert.deepEqual([stored, partition, await site.values(), await site.doubted()], [5, 1, [0, 1, 2], 0]);
});

for (const partition of [0, 1]) {
  for (const [later, expected] of [[[], [0, 1, 2, 5]], [["9"], [0, 1, 2, 9]]]) {
    Deno.test(`a compacted topic has a request's start in partition ${partition} and ${later.length} later values, and ends with the newest`, async () => {
      using site = await siteWithLines({ configs: { "cleanup.policy": "compact" } });
      const send = (pieces, options) => site.send(pieces, { ...options, query: `?key=${MOVING_KEY}` });
      await fork(site, () => send(...WHOLE), async () => {
        await site.produce("orders", batchOf([{ key: "other", value: "0" }]));
        if (partition === 1) await site.grow();
        await send(...BROKEN);
        for (const value of later) await site.produce("orders", batchOf([{ key: MOVING_KEY, value }]), { partition });
      });
      assert.deepEqual(await site.values(), expected);
      assert.equal((await send(...WHOLE)).partition, partition);
      assert.deepEqual([await site.values(), await site.doubted()], [expected, 0]);
    });
  }
}

for (const [grower, growsInLost] of [["returning node", true], ["leader", false]]) {
  for (const crashes of [false, true]) {
    Deno.test(`a request that stays in two partitions is reported, if the ${grower} grew the topic${crashes ? " and the audit is cut short" : ""}`, async () => {
      using site = await siteWithLines();
      const key = ["a", "b", "c", "d"].find((key) => partitionForKey(new TextEncoder().encode(key), 2) === 1);
      const sellAfter = (grows) => async () => {
        if (grows) await site.grow();
        await site.send(["1\n2"], { query: `?key=${key}` });
      };
      const returning = site.boxes.find((box) => box !== site.controller);
      const { request } = KeyAudit.prototype;
      using restoring = new DisposableStack();
      restoring.defer(() => KeyAudit.prototype.request = request);
      KeyAudit.prototype.request = async function () {
        KeyAudit.prototype.request = request;
        await request.call(this);
        if (crashes) site.sleep(500).then(() => (returning.kill(), returning.start()));
      };
      await fork(site, sellAfter(growsInLost), sellAfter(!growsInLost));
      await site.sleep(5000);
      await site.untilHealthy();
      assert.deepEqual([await site.values(), await site.doubted()], [[1, 2, 1, 2], 2]);
      await returning.stop();
      await returning.start();
      await site.sleep(5000);
      assert.equal(await site.doubted(), 2);
    });
  }
}

Deno.test("a value that is written while a rescue reads the log is not replaced", async () => {
  using site = await siteWithLines({ configs: { "cleanup.policy": "compact" } });
  const priced = (key, value) => batchOf([{ key, value }]);
  await fork(site, () => site.produce("orders", priced("tea", "1")), async () => {
    await site.produce("orders", priced("rice", "2"));
    const partition = site.leader("orders").partition("orders");
    const { log } = partition;
    log.batches = async function* (...range) {
      delete log.batches;
      yield* log.batches(...range);
      partition.append(priced("tea", "3"), 1);
    };
  });
  assert.deepEqual(await site.values(), [2, 3]);
});

Deno.test("in a compacted topic, the start of an envelope that was spread differently does not displace its end", async () => {
  using site = await siteWithLines({ configs: { "cleanup.policy": "compact", "max.message.bytes": "220" } });
  const headers = [{ key: "x".repeat(100), value: null }];
  const post = () => site.post([1, 2, 3].map((value) => ({ key: STAYS, value, headers })));
  await forkAndGrow(site, post, async () => {
    using _full = refuseKeyedAfter(site, 0, 1);
    await assert.rejects(post(), /disk is full/);
  });
  assert.deepEqual([await site.values(), await site.doubted()], [[0, 1, 3], 1]);
});
