import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { alterReplicaLogDirsApi } from "../../../protocol/messages/alter_replica_log_dirs.ts";
import { ResourceType } from "../../../protocol/messages/describe_configs.ts";
import { describeLogDirsApi } from "../../../protocol/messages/describe_log_dirs.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const DIRS = ["/one", "/two"];
const SETTINGS = { "metadata.log.dir": "/data", "log.dirs": DIRS.join() };
const mountDisks = (machine) => DIRS.forEach((path) => machine.mount(path));
const otherThan = (path) => DIRS.find((other) => other !== path);

async function move(client, path, name = "orders", index = 0) {
  const dirs = [{ path, topics: [{ name, partitions: [index] }] }];
  return (await client.call(alterReplicaLogDirsApi, { dirs })).results[0].partitions[0].errorCode;
}

async function describe(client, topic = "orders") {
  const { results } = await client.call(describeLogDirsApi, { topics: [{ topic, partitions: [0] }] });
  return results.flatMap(({ logDir, topics }) => topics.map(({ partitions }) => ({ logDir, ...partitions[0] })));
}

const placesOf = async (client, topic?) =>
  (await describe(client, topic)).map(({ logDir, isFutureKey }) => isFutureKey ? `to ${logDir}` : logDir).join();

async function throttle(client, value) {
  const configs = [{ name: "replica.alter.log.dirs.io.max.bytes.per.second", value, configOperation: value ? 0 : 1 }];
  const resources = [{ resourceType: ResourceType.Broker, resourceName: "", configs }];
  assert.equal((await client.call(incrementalAlterConfigsApi, { resources })).responses[0].errorCode, 0);
}

/** `orders` is on /one, in several segments, and its last records are only in the journal. */
async function brokerWithOrders({ seed = 1, configs = {}, count = 12, settings = {} } = {}) {
  const sim = await simulateBroker({ seed, settings: { ...SETTINGS, ...settings }, prepare: mountDisks });
  await sim.client.createTopic("orders", { configs: { "segment.bytes": 4096, ...configs } });
  sim.acknowledged = [];
  let attempts = 0;
  sim.write = async (client = sim.client) => {
    const value = String(attempts++).padEnd(700, ".");
    const { errorCode, baseOffset } = await client.produce("orders", [{ key: `${attempts % 5}`, value }]);
    if (!errorCode) sim.acknowledged.push([baseOffset, value]);
    return errorCode;
  };
  sim.untilAt = (path, topic?) => sim.world.until(path, async () => await placesOf(sim.client, topic) === path);
  sim.untilWritable = () => sim.world.until("a write", async () => !await sim.write(), 400_000);
  sim.namesIn = (path) => {
    const drive = sim.machine.driveOf(path);
    return drive.find(path) ? drive.list(path) : [];
  };
  sim.assertNothingLost = async (label?) => {
    await sim.world.until("the end of any move", async () => !(await placesOf(sim.client)).includes("to "));
    await sim.untilWritable();
    const stored = new Map((await sim.client.readRecords("orders")).map(({ offset, value }) => [offset, value]));
    assert.deepEqual(sim.acknowledged.filter(([offset, value]) => stored.get(offset) !== value), [], label);
    assert.deepEqual(sim.broker.services.metadata.image.losses.open, [], label);
  };
  while (sim.acknowledged.length < count) assert.equal(await sim.write(), 0);
  assert.equal(await placesOf(sim.client), "/one");
  return sim;
}

/** Until the result is called, or the broker is gone. */
async function keepWriting(sim) {
  const client = await sim.connect();
  let isWanted = true;
  const ended = (async () => {
    while (isWanted) await sim.write(client).then(() => sim.sleep(2));
  })().catch(() => {});
  return () => (isWanted = false, ended);
}

Deno.test("a replica moves while it is written to, and every write is either stored once or refused", async () => {
  using sim = await brokerWithOrders({ count: 100 });
  const { leaderEpoch } = (await sim.client.describeTopic("orders")).partitions[0];
  await throttle(sim.client, "10000");
  assert.equal(await move(sim.client, "/two"), ErrorCode.None);
  await sim.sleep(3000);
  const [current, future] = await describe(sim.client);
  assert.deepEqual([current.isFutureKey, future.isFutureKey, future.logDir], [false, true, "/two"]);
  assert(20_000 < future.partitionSize && future.partitionSize <= 30_000, `${future.partitionSize} bytes in 3 s`);
  assert(50 < future.offsetLag && future.offsetLag < 80);

  const stop = await keepWriting(sim);
  await throttle(sim.client, null);
  await sim.untilAt("/two");
  await sim.sleep(200);
  await stop();
  assert.equal(await sim.write(), 0);
  assert.equal((await sim.client.describeTopic("orders")).partitions[0].leaderEpoch, leaderEpoch + 1);
  assert.deepEqual(await sim.client.readAll("orders"), sim.acknowledged.map(([, value]) => value));
  assert(!sim.namesIn("/one").includes("orders-0"));
  assert.deepEqual(["/one/trash", "/two/moving"].flatMap(sim.namesIn), []);
  await sim.cutPowerAndRestart();
  await sim.assertNothingLost();
  assert.deepEqual(sim.logged(/ (warn|error) /), []);
});

const FAULTS = {
  "a power cut": async (sim) => await sim.cutPowerAndRestart(),
  "kill -9 and then a power cut": async (sim) => {
    await sim.killAndRestart();
    await sim.untilWritable();
    await sim.cutPowerAndRestart();
  },
  ...Object.fromEntries(DIRS.flatMap((path) => [
    // Whichever copy is written to meanwhile must be the one that counts once both are there.
    [`a power cut after which ${path} comes back late`, async (sim) => {
      const drive = sim.machine.mounts.get(path);
      sim.machine.cutPower();
      drive.isBroken = true;
      await sim.start();
      await sim.write();
      sim.machine.cutPower();
      drive.isBroken = false;
      await sim.start();
    }],
    [`a failure of ${path}`, async (sim) => {
      const drive = sim.machine.mounts.get(path);
      drive.isBroken = true;
      await sim.sleep(500);
      await sim.write();
      drive.isBroken = false;
      await sim.untilWritable();
      await sim.cutPowerAndRestart();
    }],
    [`a time without room in ${path}`, async (sim) => {
      const drive = sim.machine.mounts.get(path);
      drive.capacityBytes = 0;
      await sim.sleep(500);
      drive.capacityBytes = Infinity;
      await sim.untilWritable();
      await sim.cutPowerAndRestart();
    }],
  ])),
};

for (const [at, [name, strike]] of Object.entries(FAULTS).entries()) {
  Deno.test(`${name}, at any sync of a move, loses nothing`, async () => {
    // A run takes every fourth, apart from the plain power cut. `SEED=n` takes all, each with another seed.
    const firstSeed = 1000 * Number(Deno.env.get("SEED") ?? 0);
    const stride = firstSeed > 0 || at === 0 ? 1 : 4;
    for (let syncCount = 1 + at % stride, hasMoved = false; !hasMoved; syncCount += stride) {
      const label = `at sync ${syncCount}`;
      using sim = await brokerWithOrders({ seed: firstSeed + syncCount, count: 7 });
      const stop = await keepWriting(sim);
      const { disk } = sim.process.host;
      const { promise: reached, resolve } = Promise.withResolvers();
      let left = syncCount;
      const sync = disk.sync.bind(disk);
      disk.sync = (path, complete) => {
        if (!path.endsWith("/journal") && --left === 0) resolve();
        return sync(path, complete);
      };
      move(await sim.connect(), "/two").catch(() => {});
      await Promise.race([reached, sim.world.until("the move", () => left <= 0 || sim.logged(/Moved orders/).length)]);
      hasMoved = left > 0;
      assert(!hasMoved || syncCount > 20, label);
      await sim.sleep(0);
      stop();
      await strike(sim);

      await sim.untilWritable();
      await sim.assertNothingLost(label);
      for (const path of ["/two", "/one"]) {
        assert.equal(await move(sim.client, path), ErrorCode.None, label);
        await sim.untilAt(path);
        await sim.untilWritable();
      }
      await sim.cutPowerAndRestart();
      await sim.assertNothingLost(label);
      assert.deepEqual(sim.logged(/may lack|also on another disk/), [], label);
    }
  });
}

Deno.test("a move goes on after a restart, and ends when it is called off or its topic is deleted", async () => {
  using sim = await brokerWithOrders();
  await throttle(sim.client, "100");
  await move(sim.client, "/two");
  await sim.cutPowerAndRestart();
  await sim.untilAt("/one,to /two");
  assert.equal(await move(sim.client, "/one"), ErrorCode.None);
  assert.equal(await placesOf(sim.client), "/one");
  await sim.cutPowerAndRestart();
  assert.deepEqual(sim.namesIn("/two/moving"), []);

  await move(sim.client, "/two");
  await sim.restart();
  await throttle(sim.client, null);
  await sim.untilAt("/two");
  await sim.untilWritable();
  await sim.assertNothingLost();

  await throttle(sim.client, "1000");
  await move(sim.client, "/one");
  await sim.client.deleteTopic("orders");
  await sim.client.createTopic("orders");
  await sim.sleep(10_000);
  assert.deepEqual(sim.namesIn("/one/moving"), []);
  assert.deepEqual(await sim.client.readAll("orders"), []);
});

Deno.test("segments that are compacted or removed during a move arrive as they are at its end", async () => {
  for (const configs of [{ "cleanup.policy": "compact" }, { "retention.ms": 5000 }]) {
    const settings = { "log.cleaner.backoff.ms": 5000, "log.retention.check.interval.ms": 5000 };
    using sim = await brokerWithOrders({ count: 100, configs, settings });
    await throttle(sim.client, "1000");
    await move(sim.client, "/two");
    await sim.world.until("a smaller log", async () => (await describe(sim.client))[0].partitionSize < 20_000);
    assert.equal(await placesOf(sim.client), "/one,to /two");
    await sim.write();
    const records = await sim.client.readRecords("orders");
    await throttle(sim.client, null);
    await sim.untilAt("/two");
    await sim.cutPowerAndRestart();
    assert.deepEqual(await sim.client.readRecords("orders"), records);
    assert.deepEqual(sim.logged(/ (warn|error) /), []);
  }
});

Deno.test("a segment that is cut and grows again after it was copied is copied anew", async () => {
  using sim = await brokerWithOrders({ count: 40 });
  await throttle(sim.client, "1000");
  await move(sim.client, "/two");
  await sim.world.until("a copied segment", async () => (await describe(sim.client))[1].partitionSize > 5000);
  // As a follower's is. The records that follow have the sizes of those before, so only their bytes differ.
  await sim.broker.services.replicas.partition("orders", 0).log.truncateTo(2);
  sim.acknowledged.length = 2;
  while (sim.acknowledged.length < 10) assert.equal(await sim.write(), 0);
  await throttle(sim.client, null);
  await sim.untilAt("/two");
  await sim.assertNothingLost();
});

Deno.test("a disk that is put back from before a move does not displace the replica that has moved on", async () => {
  for (const source of DIRS) {
    using sim = await brokerWithOrders();
    const moveTo = (path) => move(sim.client, path).then(() => sim.untilAt(path)).then(sim.untilWritable);
    await moveTo(source);
    const drive = sim.machine.driveOf(source);
    const backup = drive.clone();
    await moveTo(otherThan(source));
    sim.machine.cutPower();
    for (const name of backup.list(source)) drive.restore(`${source}/${name}`, backup);
    await sim.start();
    await sim.assertNothingLost(source);
    assert.equal(await placesOf(sim.client), otherThan(source));
    assert.match(sim.logged(/also on another disk/).join(), new RegExp(`${source}/orders-0 .* ${source}/set-aside`));
    await sim.cutPowerAndRestart();
    await sim.assertNothingLost(source);
  }
});

Deno.test("producers and committed offsets move with their partitions", async () => {
  using sim = await brokerWithOrders({ settings: { "offsets.topic.num.partitions": 1 } });
  const { client } = sim;
  const send = () => client.produce("orders", batchOf(["once"], { producerId: 7, producerEpoch: 0, baseSequence: 0 }));
  const { baseOffset } = await send();
  await client.call(findCoordinatorApi, { key: "billing" }, 1);
  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, committedOffset: 5 }] }];
  await client.call(offsetCommitApi, { groupId: "billing", generationIdOrMemberEpoch: -1, topics }, 7);
  for (const topic of ["orders", "__consumer_offsets"]) {
    const path = otherThan(await placesOf(client, topic));
    await move(client, path, topic);
    await sim.untilAt(path, topic);
  }
  await sim.sleep(100);
  assert.equal((await send()).baseOffset, baseOffset);
  const fetched = await client.call(offsetFetchApi, { groupId: "billing", topics: null }, 5);
  assert.equal(fetched.topics[0].partitions[0].committedOffset, 5);
});

Deno.test("a move that cannot be made is refused, and a replica that comes later goes where it was wanted", async () => {
  using sim = await brokerWithOrders();
  assert.equal(await move(sim.client, "/data"), ErrorCode.LogDirNotFound);
  assert.equal(await move(sim.client, "/two", "missing"), ErrorCode.UnknownTopicOrPartition);
  assert.equal(await move(sim.client, "/two", "orders", 1), ErrorCode.UnknownTopicOrPartition);
  sim.machine.mounts.get("/two").capacityBytes = 5000;
  assert.equal(await move(sim.client, "/two"), ErrorCode.KafkaStorageError);
  assert.equal(await placesOf(sim.client), "/one");

  using site = await siteWithDisks();
  await site.createTopic("orders", { replicationFactor: 1 });
  const box = site.boxes.find((box) => !box.partition("orders"));
  using client = await box.connect();
  assert.equal(await move(client, "/two"), ErrorCode.ReplicaNotAvailable);
  const { topicId } = site.leader("orders").partition("orders").id;
  await box.services.metadata.submit({
    kind: "reassign",
    topicId,
    index: 0,
    replicas: [box.nodeId],
    mayChangeFactor: false,
  });
  await site.world.until("the replica", () => box.partition("orders"));
  assert.equal(await placesOf(client), "/two");
});

async function siteWithDisks(seed = 1) {
  const site = new Site({ seed, settings: { expect: 3, ...SETTINGS } });
  for (let i = 0; i < 3; i++) mountDisks(site.addBox().machine);
  for (const box of site.boxes) box.start();
  await site.untilHealthy();
  return site;
}

Deno.test("leaders and followers move under writes and power cuts, and all end with what was acknowledged", async () => {
  for (let seed = 1; seed <= Number(Deno.env.get("SEEDS") ?? 3); seed++) {
    using site = await siteWithDisks(seed);
    const { random } = site.world;
    await site.createTopic("orders", { configs: { "segment.bytes": 2048 } });
    const acknowledged = [];
    let isWanted = true;
    const writing = (async () => {
      for (let i = 0; isWanted; i++, await site.sleep(10)) {
        const sent = site.produce("orders", [`${i}`], { timeoutMs: 500 }).catch(() => {});
        const reply = await Promise.race([sent, site.sleep(1000)]);
        if (reply?.errorCode === 0) acknowledged.push([reply.baseOffset, `${i}`]);
      }
    })();
    for (let round = 0; round < 6; round++) {
      for (const box of site.boxes) {
        using client = await box.connect();
        assert.equal(await move(client, otherThan(box.partition("orders").volume.path)), 0, `seed ${seed}`);
      }
      await site.sleep(random.between(0, 200));
      const victims = site.boxes.filter(() => random.chance(0.4));
      for (const box of victims) box.cutPower();
      await site.sleep(random.between(0, 500));
      for (const box of victims) box.start();
      await site.untilHealthy();
      await site.sleep(500);
    }
    isWanted = false;
    await writing;
    await site.untilHealthy();
    assert(site.logged(/Moved orders/).length >= 12 && acknowledged.length > 50, `seed ${seed}`);
    const records = await site.atLeader("orders", 0, (client) => client.readRecords("orders"));
    const stored = new Map(records.map(({ offset, value }) => [offset, value]));
    assert.deepEqual(acknowledged.filter(([offset, value]) => stored.get(offset) !== value), [], `seed ${seed}`);
    assert.equal(new Set(site.boxes.map((box) => box.partition("orders").log.size)).size, 1, `seed ${seed}`);
    assert.deepEqual(site.image.losses.open, [], `seed ${seed}`);
  }
});

Deno.test("if the disk that a replica moved to is missing, an old copy on a restored disk is not taken for whole", async () => {
  for (const source of DIRS) {
    using sim = await brokerWithOrders();
    const moveTo = (path) => move(sim.client, path).then(() => sim.untilAt(path)).then(sim.untilWritable);
    await moveTo(source);
    const [drive, target] = [source, otherThan(source)].map((path) => sim.machine.driveOf(path));
    const backup = drive.clone();
    await moveTo(otherThan(source));
    sim.machine.cutPower();
    for (const name of backup.list(source)) drive.restore(`${source}/${name}`, backup);
    target.isBroken = true;
    await sim.start();
    await sim.sleep(3000);
    await sim.write();
    target.isBroken = false;
    await sim.sleep(10_000);
    await sim.assertNothingLost(source);
  }
});
