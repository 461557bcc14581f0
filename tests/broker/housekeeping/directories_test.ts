import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeLogDirsApi } from "../../../protocol/messages/describe_log_dirs.ts";
import { Site } from "../../sim/cluster/site.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { OFFSET_BLOCK } from "../../../broker/metadata/offset_limits.ts";

const TWO_DISKS = { "log.dirs": "/data,/second" };

/** Each disk holds two partitions, with one record in each. */
async function brokerWithTwoDisks() {
  const sim = await simulateBroker({ settings: { ...TWO_DISKS }, prepare: (machine) => machine.mount("/second") });
  await sim.client.createTopic("orders", { partitions: 4 });
  for (let partition = 0; partition < 4; partition++) await sim.client.produce("orders", ["a"], { partition });
  sim.second = sim.machine.mounts.get("/second");
  [sim.here, sim.there] = [[sim.drive, "/data"], [sim.second, "/second"]]
    .map(([drive, path]) =>
      drive.list(path).filter((name) => name.startsWith("orders")).map((name) => Number(name.at(-1)))
    );
  sim.leaders = async () =>
    (await sim.client.describeTopic("orders")).partitions.filter(({ leaderId }) => leaderId >= 0).map((p) =>
      p.partitionIndex
    );
  return sim;
}

/** The metadata is on a third, so that either may fail. */
function brokerWithTwoDataDisks() {
  return simulateBroker({
    settings: { "metadata.log.dir": "/data", "log.dirs": "/one,/two" },
    prepare: (machine) => ["/one", "/two"].forEach((path) => machine.mount(path)),
  });
}

Deno.test("a failed directory takes only its own partitions offline, is retried ever more slowly, and comes back whole", async () => {
  using sim = await brokerWithTwoDisks();
  assert.deepEqual([sim.here.length, sim.there.length], [2, 2]);
  sim.second.isBroken = true;
  assert.notEqual((await sim.client.produce("orders", ["refused"], { partition: sim.there[0] })).errorCode, 0);
  await sim.sleep(100);
  assert.deepEqual(await sim.leaders(), sim.here);
  assert.equal((await sim.client.produce("orders", ["b"], { partition: sim.here[0] })).errorCode, 0);
  await sim.client.createTopic("meanwhile", { partitions: 2 });
  assert.equal((await sim.client.produce("meanwhile", ["b"], { partition: 1 })).errorCode, 0);
  const { results } = await sim.client.call(describeLogDirsApi, { topics: null });
  assert.deepEqual(results.map(({ logDir, errorCode }) => [logDir, errorCode]), [["/data", 0], [
    "/second",
    ErrorCode.KafkaStorageError,
  ]]);

  await sim.sleep(130_000);
  assert(sim.logged(/ error /).length <= 2);
  sim.second.isBroken = false;
  await sim.sleep(60_000);
  assert.deepEqual(await sim.leaders(), sim.here);
  await sim.sleep(70_000);
  assert.deepEqual(await sim.client.readAll("orders", sim.there[0]), ["a"]);
  assert.equal((await sim.client.produce("orders", ["b"], { partition: sim.there[0] })).baseOffset, 1);
});

Deno.test("a disk that is mounted late is waited for, and a new one is taken only when it says so", async () => {
  using sim = await brokerWithTwoDisks();
  await sim.broker.stop();
  sim.machine.mount("/second");
  await sim.start();
  assert.deepEqual(await sim.leaders(), sim.here);
  assert.match(sim.logged(/ error /)[0], /its data is not there; mount its disk/);
  sim.machine.mounts.set("/second", sim.second);
  await sim.sleep(2000);
  assert.deepEqual(await sim.client.readAll("orders", sim.there[0]), ["a"]);

  await sim.broker.stop();
  sim.machine.mount("/second");
  await sim.start();
  sim.process.host.disk.create("/second/new-disk");
  await sim.sleep(2000);
  assert.equal((await sim.client.produce("orders", ["b"], { partition: sim.there[0] })).baseOffset, OFFSET_BLOCK);
  assert.equal(sim.logged(/other records of it are lost/).length, 2);
});

Deno.test("while the first disk is not mounted, the second is left alone unless it is declared new", async () => {
  using sim = await simulateBroker({
    settings: { "log.dirs": "/first,/second" },
    prepare: (machine) => ["/first", "/second"].forEach((path) => machine.mount(path)),
  });
  await sim.client.createTopic("orders", { partitions: 2 });
  for (const partition of [0, 1]) await sim.client.produce("orders", ["a"], { partition });
  const { mounts } = sim.machine;
  const first = mounts.get("/first");
  const startWithoutFirst = async () => {
    await sim.broker.stop();
    sim.machine.mount("/first");
    await assert.rejects(sim.start(), /\/second belongs to a node whose first directory is not at \/first/);
  };
  await startWithoutFirst();
  mounts.set("/first", first);
  await sim.start();
  for (const partition of [0, 1]) assert.deepEqual(await sim.client.readAll("orders", partition), ["a"]);

  await startWithoutFirst();
  sim.machine.spawn().host.disk.create("/second/new-disk");
  await sim.start();
  assert.equal(mounts.get("/second").list("/second/set-aside").length, 1);
  await sim.restart();
});

Deno.test("a directory that was dropped from log.dirs cannot bring its old records back", async () => {
  using sim = await brokerWithTwoDisks();
  await sim.restart({ "log.dirs": "/data" });
  await sim.client.produce("orders", ["new"], { partition: sim.there[0] });
  await sim.restart(TWO_DISKS);
  assert.deepEqual(
    [await sim.client.readAll("orders", sim.there[0]), await sim.client.readAll("orders", sim.there[1])],
    [["new"], []],
  );
  assert.equal(sim.second.list("/second/set-aside").length, 2);
});

Deno.test("log.dirs in another order is refused, with the remedy", async () => {
  using sim = await brokerWithTwoDisks();
  await assert.rejects(
    sim.restart({ "log.dirs": "/second,/data" }),
    /keep the first of them first, or name that in metadata.log.dir/,
  );
  await sim.start({ "metadata.log.dir": "/data" });
  assert.equal((await sim.leaders()).length, 4);
});

Deno.test("with the metadata elsewhere, any of log.dirs may fail, and the node stops only with the last", async () => {
  using sim = await brokerWithTwoDataDisks();
  const drives = ["/one", "/two"].map((path) => sim.machine.mounts.get(path));
  await sim.client.createTopic("orders", { partitions: 2 });
  drives[0].isBroken = true;
  await sim.sleep(5000);
  assert.equal((await sim.client.produce("orders", ["a"], { partition: 1 })).errorCode, 0);
  drives[1].isBroken = true;
  await assert.rejects(sim.broker.stopped, /none of log.dirs is left/);
});

for (const isReplaced of [false, true]) {
  Deno.test(`replicas elsewhere take over from a failed directory, which catches up once it is ${isReplaced ? "replaced" : "back"}`, async () => {
    using site = new Site({ settings: { "expect": 3, "metadata.log.dir": "/data", "log.dirs": "/one,/two" } });
    for (let i = 0; i < 3; i++) {
      for (const { machine } of [site.addBox()]) ["/one", "/two"].forEach((path) => machine.mount(path));
    }
    await Promise.all(site.boxes.map((box) => box.start()));
    await site.createTopic("orders");
    await site.produce("orders", ["a"]);
    const box = site.leader("orders");
    box.machine.mounts.get("/one").isBroken = true;
    await site.sleep(3000);
    assert.notEqual(site.leader("orders"), box);
    if (!isReplaced) assert.equal((await site.produce("orders", ["b"])).baseOffset, 1);

    box.machine.mounts.get("/one").isBroken = false;
    if (isReplaced) box.machine.mount("/one") && box.process.host.disk.create("/one/new-disk");
    await site.untilHealthy();
    assert.equal(box.partition("orders").log.endOffset, isReplaced ? 1 : 2);
  });
}

Deno.test("a deleted topic on a disk that returns does not displace its namesake on another", async () => {
  using sim = await brokerWithTwoDataDisks();
  const drives = ["/one", "/two"].map((path) => sim.machine.mounts.get(path));
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["old"]);
  drives[0].isBroken = true;
  await sim.sleep(5000);
  await sim.client.deleteTopic("orders");
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["new"]);
  await sim.broker.stop();
  drives[0].isBroken = false;
  await sim.start();
  assert.deepEqual(await sim.client.readAll("orders"), ["new"]);
  assert(!drives[0].list("/one").includes("orders-0"));
});
