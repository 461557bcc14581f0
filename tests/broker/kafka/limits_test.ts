import assert from "node:assert/strict";
import { MAX_MEMBER_BYTES } from "../../../broker/coordinators/groups/classic/manager.ts";
import { readBody } from "../../../broker/http/body.ts";
import { ConnectionLimits } from "../../../broker/kafka/connection_limits.ts";
import { DecompressionThrottle } from "../../../broker/kafka/decompression_throttle.ts";
import { UnreadReplies } from "../../../broker/kafka/unread_replies.ts";
import { RequestMemory } from "../../../broker/base/request_memory.ts";
import { denoHost } from "../../../host/deno/mod.ts";
import { MemoryShare } from "../../../host/memory_share.ts";
import { readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { apiVersionsApi } from "../../../protocol/messages/api_versions.ts";
import { encode, int32 } from "../../../protocol/schema.ts";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../../scripts/harness/brokers.ts";
import { History } from "../../../storage/history.ts";
import { ProducerTable } from "../../../storage/producer_table.ts";
import { MAX_PRODUCERS } from "../../../storage/producers.ts";
import { World } from "../../sim/world.ts";
import { Client } from "../../support/client.ts";
import { silentLogger } from "../../support/real.ts";
import { batchOf } from "../../support/records.ts";
import { logIn } from "../../support/sasl.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { GroupClient, simulateGroups } from "../groups/wire.ts";
import { ADMIN_PASSWORD, securedBroker } from "../security/support.ts";

const MIB = 1024 * 1024;
const SPOOL = "/data/request.spool";
const shareOf = (bytes) => new MemoryShare("a test", bytes, () => 0);
const clockOf = (world) => world.addMachine("broker").spawn().host.clock;

for (
  const [settings, named] of [
    [{ "max.connections": 2 }, /\(max.connections\)/],
    [{ "max.connections.per.ip": 2 }, /\(max.connections.per.ip\)/],
    [{ "max.connections.per.ip": 0, "max.connections.per.ip.overrides": "[::1]:9, 10.0.0.2:2" }, /per.ip\)/],
  ]
) {
  Deno.test(`with ${JSON.stringify(settings)} a third connection is refused until one ends`, async () => {
    using sim = await simulateBroker({ settings });
    const second = await sim.connect();
    for (const client of [sim.client, second]) await client.call(apiVersionsApi, {});
    assert(await (await sim.connect()).isClosedByBroker());
    assert.equal(sim.logged(named).length, 1);
    second.close();
    await sim.sleep(10);
    for (const client of [sim.client, await sim.connect()]) await client.call(apiVersionsApi, {});
  });
}

Deno.test("more connections than there are descriptors leave room for files", async () => {
  await using broker = await startRivulet({
    command: ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", ...RIVULET_FROM_SOURCE],
  });
  using clients = new DisposableStack();
  const host = denoHost(silentLogger);
  const address = { host: "127.0.0.1", port: Number(broker.bootstrapServers.split(":")[1]) };
  for (let i = 0; i < 400; i++) clients.use(await Client.connect(host, address));
  using client = await Client.connect(host, address);
  await client.createTopic("orders");
  assert.equal((await client.produce("orders", ["a"])).errorCode, ErrorCode.None);
  assert.match((await broker.stop()).stderr, /has 128 connections \(raise ulimit -n\)/);
});

Deno.test("connections that never log in give way to one that does", async () => {
  using sim = await securedBroker({ "max.connections": 5 });
  for (let i = 0; i < 20; i++) await (await sim.connect()).call(apiVersionsApi, {});
  const user = await logIn(await sim.connect(), "admin", ADMIN_PASSWORD);
  for (let i = 0; i < 20; i++) await (await sim.connect()).call(apiVersionsApi, {});
  for (const client of [sim.client, user]) assert.equal((await client.produce("orders", ["a"])).errorCode, 0);
});

Deno.test("a flood from one address does not displace another's connection that is about to log in", () => {
  const limits = new ConnectionLimits(
    { monotonicMs: () => 0 },
    { "max.connections": 3, "max.connections.per.ip": 3 },
    shareOf(MIB),
    () => {},
  );
  const closed = [];
  for (const host of ["till", ...Array(10).fill("guest")]) {
    assert(limits.admit({ remoteAddress: { host, port: 1 }, close: () => closed.push(host) }));
  }
  assert.deepEqual(closed, Array(8).fill("guest"));
});

Deno.test("the clients that have left replies unread the longest are closed, once too much is held", async () => {
  using world = new World();
  const clock = clockOf(world);
  const closedAfter = async (waitMs, count, parts) => {
    using unread = new UnreadReplies(clock, shareOf(32 * MIB));
    const closed = [];
    for (let i = 0; i < count; i++) unread.add({ closeBecause: () => closed.push(i) }, parts);
    await world.sleep(waitMs);
    return closed;
  };
  const slices = (count) => Array(count).fill({ length: MIB });
  assert.deepEqual(await closedAfter(0, 1, [new Uint8Array(60 * MIB)]), []);
  assert.deepEqual(await closedAfter(0, 5, [new Uint8Array(10 * MIB)]), [0, 1]);
  assert.deepEqual(await closedAfter(1000, 514, slices(1)), []);
  assert.deepEqual(await closedAfter(3000, 514, slices(1)), [0, 1]);
  assert.deepEqual(await closedAfter(29_000, 3, slices(100)), []);
  assert.deepEqual(await closedAfter(31_000, 3, slices(100)), [0]);
  assert.deepEqual(await closedAfter(60_000, 2, slices(100)), []);
});

Deno.test("slow requests go one at a time, with a pause after each", async () => {
  using world = new World();
  const clock = clockOf(world);
  using throttle = new DecompressionThrottle(clock);
  assert(throttle.account(clock.monotonicMs() - 10) && !throttle.isBusy);
  assert(!throttle.account(clock.monotonicMs() - 400) && throttle.isBusy);
  const turnsMs = await Promise.all([1, 2, 3].map(async () => {
    await throttle.turn();
    throttle.account(clock.monotonicMs() - 400);
    return Math.round(world.nowMs);
  }));
  assert.deepEqual(turnsMs, [100, 200, 300]);
});

Deno.test("an HTTP body that never ends is given up, at once if it is the oldest of too many", async () => {
  using world = new World();
  using memory = new RequestMemory({ clock: clockOf(world) }, shareOf(MIB));
  const refusedAtMs = await Promise.all(Array.from({ length: 1001 }, async () => {
    const init = { method: "POST", headers: { "content-length": "10" }, body: new ReadableStream() };
    await assert.rejects(readBody(new Request("http://localhost/", init), { maxBytes: MIB }, memory), /took too long/);
    return Math.round(world.nowMs);
  }));
  assert.deepEqual(refusedAtMs, [0, ...Array(1000).fill(120_000)]);
});

Deno.test("a partition forgets the producers that wrote longest ago, but none with a transaction open", () => {
  const history = new History({ epochs: [], producers: new ProducerTable() });
  let offset = 0;
  const write = (producerId, transactional = false) => {
    const batch = batchOf(["a"], { producerId, producerEpoch: 0, baseSequence: 0, transactional });
    history.apply(batch, { ...readBatchHeader(batch), baseOffset: offset, nextOffset: ++offset }, 0);
  };
  write(0, true);
  for (let id = 2; id < 2.5 * MAX_PRODUCERS; id++) {
    if (id % 5000 === 2) write(1);
    write(id);
    assert(history.producers.size <= MAX_PRODUCERS + 1);
  }
  const isKnown = (id) => history.producers.get(id) !== undefined;
  assert.deepEqual([0, 1, 2, 2 * MAX_PRODUCERS].map(isKnown), [true, true, false, true]);
});

Deno.test("members' metadata is bounded, for each and in all, and those that are in carry on", async () => {
  using sim = await simulateGroups({ settings: { "memory.max.bytes": 96 * MIB } });
  const offering = (bytes) => ({ protocols: [{ name: "range", metadata: new Uint8Array(bytes) }] });
  const tryJoin = async (member, bytes) => (await member.join(offering(bytes))).errorCode;
  assert.equal(await tryJoin(new GroupClient(sim), MAX_MEMBER_BYTES), ErrorCode.PolicyViolation);

  const bytes = Math.floor(sim.broker.services.memory.shares.groups.limitBytes / 8) - 10_000;
  const members = Array.from({ length: 9 }, (_, i) => new GroupClient(sim, { groupId: `g${i}` }));
  for (const member of members) assert.equal(await member.commit(1), ErrorCode.None);
  const late = members.pop();
  for (const member of members) assert.equal(await tryJoin(member, bytes), ErrorCode.None);
  assert.equal(await tryJoin(late, bytes), ErrorCode.PolicyViolation);
  assert.equal(await tryJoin(members[0], bytes), ErrorCode.None);
  assert.equal(await members[0].sync([[members[0], "x".repeat(100_000)]]), ErrorCode.PolicyViolation);
  await sim.sleep(120_000);
  assert.equal(await tryJoin(late, bytes), ErrorCode.None);
});

Deno.test("a huge request waits in a file, which goes once it is whole, is given up or cannot be written", async () => {
  using sim = await simulateBroker({ settings: { "message.max.bytes": 40 * MIB } });
  await sim.client.createTopic("orders");
  const { disk } = sim.process.host;
  const stalled = await sim.connect();
  stalled.sendBytes(encode(int32, 50 * MIB), new Uint8Array(MIB));
  await sim.sleep(500);
  assert(disk.exists(SPOOL));
  const startMs = sim.world.nowMs;
  assert.equal((await sim.client.produce("orders", ["x".repeat(3 * MIB)])).errorCode, ErrorCode.None);
  assert(sim.world.nowMs - startMs < 1000, "a smaller one does not queue behind it");

  const values = ["0123456789".repeat(3.4e6), "the next"];
  const written = await Promise.all(values.map((value) => sim.client.produce("orders", [value])));
  assert.deepEqual(written.map(({ baseOffset }) => baseOffset), [1, 2]);
  assert((await sim.client.fetch("orders", 1)).values[0] === values[0]);
  assert(await stalled.isClosedByBroker());
  assert(!disk.exists(SPOOL));

  sim.drive.fill();
  const unlucky = await sim.connect();
  unlucky.sendBytes(encode(int32, 50 * MIB), new Uint8Array(MIB));
  assert(await unlucky.isClosedByBroker());
  assert.equal(sim.logged(/warn .*request.spool failed/).length, 1);
  assert(!disk.exists(SPOOL));
});

Deno.test("what a crash leaves of a huge request takes no room after the next start", async () => {
  using sim = await simulateBroker();
  sim.client.sendBytes(encode(int32, 50 * MIB), new Uint8Array(MIB));
  await sim.sleep(500);
  const spooledBytes = () => sim.process.host.disk.open(SPOOL).size;
  assert(spooledBytes() > 0);
  await sim.killAndRestart();
  assert.equal(spooledBytes(), 0);
});

Deno.test("a large request's buffer is used again, and one that there is no room to keep is freed at once", () => {
  using world = new World();
  using memory = new RequestMemory({ clock: clockOf(world) }, shareOf(100 * MIB));
  const borrow = (bytes) => memory.lend(bytes, { ended: new AbortController().signal });
  const [first, second] = [borrow(6 * MIB), borrow(6 * MIB)];
  for (const loan of [first, second]) loan[Symbol.dispose]();
  assert.ok(first.buffer.buffer.detached);
  using third = borrow(5 * MIB);
  assert.equal(third.buffer, second.buffer);
});
