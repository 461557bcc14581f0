import assert from "node:assert/strict";
import { denoHost } from "../../host/deno/mod.ts";
import { startBroker } from "../../mod.ts";
import { partitionsIn, shareOut } from "../../protocol/client/assignment.ts";
import { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import { Client } from "../../protocol/client/client.ts";
import { Consumer } from "../../protocol/client/consumer.ts";
import { visibleRecords } from "../../protocol/client/fetched.ts";
import { GroupMember } from "../../protocol/client/group_member.ts";
import { committedPositions, Isolation, LATEST } from "../../protocol/client/offsets.ts";
import { nameOf } from "../../protocol/client/partitions.ts";
import { Producer } from "../../protocol/client/producer.ts";
import { stampBatch } from "../../protocol/batch.ts";
import { encodeMarker } from "../../protocol/marker.ts";
import { deleteRecordsApi } from "../../protocol/messages/delete_records.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { encodeBatch } from "../../protocol/records.ts";
import { concat } from "../../protocol/writer.ts";
import { KAFKA_PORT, Site } from "../sim/cluster/site.ts";
import { silentLogger } from "../support/real.ts";

const recordOf = (value) => ({ key: null, value: new TextEncoder().encode(`${value}`), timestamp: 1 });
const valuesOf = (records) => Array.from(records, ({ value }) => new TextDecoder().decode(value));

function clientOf(site) {
  const bootstrap = site.boxes.map(({ machine }) => ({ host: machine.ip, port: KAFKA_PORT }));
  return new Client(site.clientHost, { bootstrap, clientId: "test", settingNames: {} });
}

function consumerOf(client, jumps = []) {
  const onOffsetReset = (from, to) => jumps.push([from.offset, to]);
  return new Consumer(client, { isolation: Isolation.Committed, restartAt: LATEST, onOffsetReset });
}

for (const fault of ["kill", "cutPower", "stop"]) {
  Deno.test(`each record is stored and read once, in order, across a leader's ${fault}`, async () => {
    using site = await Site.form(3);
    await site.createTopic("t");
    using writer = clientOf(site);
    using reader = clientOf(site);
    const producer = await Producer.open(writer, "t", { acks: -1, codec: 0 });
    const consumer = consumerOf(reader);
    consumer.seek({ topic: "t", partition: 0, offset: 0 });
    const sent = Array.from({ length: 60 }, (_, at) => `${at}`);
    const read = [];
    const reading = (async () => {
      while (read.length < sent.length) {
        for (const { records } of await consumer.poll()) read.push(...valuesOf(records));
      }
    })();
    for (const value of sent) {
      producer.send(recordOf(value));
      await site.sleep(1);
      if (value === "30") await site.leader("t")[fault]();
    }
    await Promise.all([producer.flush(), reading]);
    assert.deepEqual([read, await site.readAll("t"), producer.acknowledgedCount], [sent, sent, sent.length]);
  });
}

for (const fault of ["kill", "cutPower", "stop"]) {
  Deno.test(`batches that are sent ahead are stored once, in order, across a leader's ${fault}`, async () => {
    using site = await Site.form(3);
    await site.createTopic("t");
    using client = clientOf(site);
    const producer = await Producer.open(client, "t", { acks: -1, codec: 0, batchBytes: 100 });
    const sent = Array.from({ length: 200 }, (_, at) => `${at}`);
    for (const value of sent) producer.send(recordOf(value));
    const leader = site.leader("t");
    const unansweredCount = () => leader.partition("t").log.endOffset - producer.acknowledgedCount;
    await site.world.until("several batches in flight", () => unansweredCount() > 4);
    await leader[fault]();
    await producer.flush();
    assert.deepEqual([await site.readAll("t"), producer.acknowledgedCount], [sent, sent.length]);
  });
}

Deno.test("a batch that is too large is not overtaken by those that were sent behind it", async () => {
  using site = await Site.form(1);
  await site.createTopic("t");
  using client = clientOf(site);
  const producer = await Producer.open(client, "t", { acks: -1, codec: 0, batchBytes: 1_500_000 });
  const sizes = [800_000, 800_000, 690_000, 800_000, 690_001, 1_000_000, 1_000_001, 1_100_000, 900_000, 900_000];
  for (const size of sizes) producer.send(recordOf("x".repeat(size)));
  await assert.rejects(producer.flush(), /more than the topic takes/);
  assert.deepEqual((await site.readAll("t")).map(({ length }) => length), sizes.slice(0, 7));
  assert.equal(producer.acknowledgedCount, 7);
});

Deno.test("a batch whose acknowledgement is lost is not stored twice", async () => {
  using site = await Site.form(3);
  await site.createTopic("t");
  using client = clientOf(site);
  const producer = await Producer.open(client, "t", { acks: -1, codec: 0 });
  producer.send(recordOf("first"));
  await producer.flush();
  const leader = site.leader("t");
  site.lan.block(leader.machine, site.world.machines[0]);
  producer.send(recordOf("second"));
  await site.world.until("the commit", () => leader.partition("t").log.highWatermark === 2);
  assert.equal(producer.acknowledgedCount, 1);
  leader.cutPower();
  producer.send(recordOf("third"));
  await producer.flush();
  assert.deepEqual(await site.readAll("t"), ["first", "second", "third"]);
});

Deno.test("a producer holds its caller back while the broker is away, and gives up in the end", async () => {
  using site = await Site.form(1);
  await site.createTopic("t");
  using client = clientOf(site);
  const producer = await Producer.open(client, "t", { acks: -1, codec: 0, deliveryTimeoutMs: 60_000 });
  site.boxes[0].kill();
  const record = recordOf("x".repeat(100_000));
  await assert.rejects(async () => {
    for (; producer.givenCount < 1000; await producer.room()) producer.send(record);
  }, /nothing listens there/);
  assert.deepEqual([producer.givenCount, producer.acknowledgedCount], [42, 0]);
});

Deno.test("a consumer fetches ahead while it is behind, and freeing one page spares the next", async () => {
  using site = await Site.form(1);
  await site.createTopic("t");
  const sent = ["a", "b", "c"].map((letter) => letter.repeat(700_000));
  for (const value of sent) await site.produce("t", [value]);
  using client = clientOf(site);
  const consumer = consumerOf(client);
  consumer.seek({ topic: "t", partition: 0, offset: 0 });
  const read = [];
  for (const _ of sent) {
    const [{ records }] = await consumer.poll();
    await site.sleep(1000);
    read.push(...valuesOf(records));
    consumer.freePages();
    if (read.length === 2) site.boxes[0].kill();
  }
  assert.deepEqual(read, sent);
});

Deno.test("a consumer that is outside its partition says where it goes on", async () => {
  using site = await Site.form(1);
  await site.createTopic("t");
  await site.produce("t", ["a", "b", "c"]);
  using client = clientOf(site);
  const topics = [{ name: "t", partitions: [{ partitionIndex: 0, offset: 2 }] }];
  await (await client.any()).call(deleteRecordsApi, { topics, timeoutMs: 1000 });
  const jumps = [];
  const consumer = consumerOf(client, jumps);
  const next = async () => (await consumer.poll()).flatMap(({ records }) => valuesOf(records));
  consumer.seek({ topic: "t", partition: 0, offset: 1 });
  assert.deepEqual([await next(), await next()], [[], ["c"]]);
  consumer.seek({ topic: "t", partition: 0, offset: 9 });
  await next();
  assert.deepEqual(jumps, [[1, 2], [9, 3]]);
});

Deno.test("a member commits across its coordinator's loss, and hears of others and of new partitions", async () => {
  using site = await Site.form(3);
  await site.createTopic("t", { partitions: 2 });
  using client = clientOf(site);
  await using first = new GroupMember(client, "g", ["t"]);
  assert.deepEqual((await first.join()).map(nameOf), ["t-0", "t-1"]);
  const { address } = await client.coordinatorOf("g");
  site.boxes.find(({ machine }) => machine.ip === address.host).cutPower();
  const position = { topic: "t", partition: 0, offset: 7 };
  while (!await first.commit([position])) await first.join();
  assert.deepEqual(await committedPositions(client, "g"), [position]);

  await using second = new GroupMember(client, "g", ["t", "u"]);
  const joining = second.join();
  await site.world.until("the rebalance", () => first.mustJoin);
  assert.deepEqual((await Promise.all([first.join(), joining])).map(({ length }) => length), [1, 1]);
  await first.lookForPartitions();
  assert(!first.mustJoin);
  await site.createTopic("u");
  await first.lookForPartitions();
  assert(first.mustJoin);
});

Deno.test("markers, aborted records and those before the position are left out, and damage is named", () => {
  const written = (producerId, value) => encodeBatch([recordOf(value)], { producerId, transactional: true });
  const ended = (producerId, isCommit) =>
    encodeMarker({ producerId, producerEpoch: 0, isCommit, coordinatorEpoch: 0 }, 1);
  const batches = [
    encodeBatch([recordOf("early")]),
    written(1, "kept"),
    ended(1, true),
    written(1, "aborted"),
    written(2, "other"),
    ended(1, false),
    written(1, "later"),
  ];
  batches.forEach((batch, offset) => stampBatch(batch, offset, 0));
  const read = (bytes) =>
    valuesOf(visibleRecords(bytes, { topic: "t", partition: 0, offset: 1 }, [{ producerId: 1, firstOffset: 3 }]));
  assert.deepEqual(read(concat(batches)), ["kept", "other", "later"]);
  assert.deepEqual(read(concat(batches).subarray(0, -1)), ["kept", "other"]);
  assert.throws(() => read(concat(batches).with(-1, 1)), /offset 6 of t-0 is unreadable: its checksum is wrong/);
});

Deno.test("the assignors give each partition to one member that reads its topic", () => {
  const members = [{ memberId: "b", topics: ["t", "u"] }, { memberId: "a", topics: ["t"] }, {
    memberId: "c",
    topics: [],
  }];
  const partitions = [["u", 0], ["t", 2], ["t", 1], ["t", 0]].map(([topic, partition]) => ({ topic, partition }));
  const shares = (assignor) =>
    shareOut(assignor, members, partitions).map(({ assignment }) => partitionsIn(assignment).map(nameOf).join());
  assert.deepEqual(shares("range"), ["t-2,u-0", "t-0,t-1", ""]);
  assert.deepEqual(shares("roundrobin"), ["t-1,u-0", "t-0,t-2", ""]);
});

Deno.test("a member keeps its place when the broker that it asks for directions loses power", async () => {
  using site = await Site.form(3);
  await site.createTopic("t");
  using scout = clientOf(site);
  const { address } = await scout.retry(() => scout.coordinatorOf("g"));
  const other = site.boxes.find(({ machine }) => machine.ip !== address.host);
  const bootstrap = [{ host: other.machine.ip, port: KAFKA_PORT }];
  using client = new Client(site.clientHost, { ...scout.options, bootstrap });
  await using member = new GroupMember(client, "g", ["t"]);
  await member.join();
  other.cutPower();
  await site.sleep(60_000);
  assert.equal(await member.commit([{ topic: "t", partition: 0, offset: 7 }]), true);
});

Deno.test("a producer lingers neither over a full batch nor when it is flushed", async () => {
  using site = await Site.form(1);
  await site.createTopic("t");
  using client = clientOf(site);
  const producer = await Producer.open(client, "t", { acks: -1, codec: 0, batchBytes: 100, lingerMs: 60_000 });
  const startMs = client.host.clock.monotonicMs();
  for (const [value, acknowledgedCount] of [["a", 0], ["b", 0], ["c", 3]]) {
    producer.send(recordOf(value));
    await site.sleep(1000);
    assert.equal(producer.acknowledgedCount, acknowledgedCount);
  }
  producer.send(recordOf("d"));
  await producer.flush();
  assert(client.host.clock.monotonicMs() - startMs < 10_000);
  assert.deepEqual(await site.readAll("t"), ["a", "b", "c", "d"]);
});

Deno.test("a write that wants no answer still gives up on a broker that reads nothing", async () => {
  await using broker = await startBroker();
  const [host, port] = broker.bootstrapServers.split(":");
  await using relay = new AsyncDisposableStack();
  const listener = relay.use(Deno.listen({ hostname: "127.0.0.1", port: 0 }));
  using machine = denoHost(silentLogger);
  const opening = BrokerConnection.open(machine, { host, port: listener.addr.port }, {
    clientId: "test",
    settingNames: {},
  });
  // Passes on the first request and its answer, and then reads no more.
  const [near, far] = [
    relay.use(await listener.accept()),
    relay.use(await Deno.connect({ hostname: host, port: +port })),
  ];
  const buffer = new Uint8Array(65536);
  for (const [from, to] of [[near, far], [far, near]]) await to.write(buffer.subarray(0, await from.read(buffer)));
  using connection = await opening;
  const topicData = [{ name: "t", partitionData: [{ index: 0, records: new Uint8Array(50_000_000) }] }];
  await assert.rejects(
    connection.send(produceApi, { acks: 0, timeoutMs: 0, topicData }, { maxVersion: 12, timeoutMs: 200 }),
    /did not take the request in 0.2 s/,
  );
});
