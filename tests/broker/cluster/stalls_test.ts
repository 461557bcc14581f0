import assert from "node:assert/strict";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { Site } from "../../sim/cluster/site.ts";

const FAST = [1, 3];
const SLOW = [10_000, 10_000];
const LIMIT_MS = 5000;

/** Three boxes on default settings, with a partition of "orders" that the controller leads, or does not. */
async function siteWithOrders({ isLedByController = false, ...options } = {}) {
  const site = await Site.form(3, options);
  await site.createTopic("orders", { partitions: 3 });
  const index = [0, 1, 2].find((index) => (site.leader("orders", index) === site.controller) === isLedByController);
  const leader = site.leader("orders", index);
  const [follower, third] = site.followers("orders", index).toSorted((a) => a === site.controller ? 1 : -1);
  const state = () => site.state("orders", index);

  /** Writes over HTTP, which follows the leader as a client would, and returns how long that took. */
  async function write(box = third) {
    const startMs = site.world.nowMs;
    const body = JSON.stringify({ records: [{ partition: index, value: "x" }] });
    const headers = { "content-type": "application/json" };
    const reply = await box.http("/topics/orders", { method: "POST", headers, body });
    assert.equal(reply.status, 200, JSON.stringify(reply.body));
    return site.world.nowMs - startMs;
  }

  /** Asserts that the ISR stays as it is, while writes with these pauses between them are quick. */
  async function staysSettled(pausesMs, box = third) {
    await site.sleep(2000);
    const { partitionEpoch } = state();
    for (const pauseMs of pausesMs) {
      await site.sleep(pauseMs);
      assert(await write(box) < 200);
    }
    assert.equal(state().partitionEpoch, partitionEpoch);
  }

  await write();
  return Object.assign(site, { index, roles: { leader, follower, third }, orders: state, write, staysSettled });
}

function conditionsOf(box) {
  return box.services.problems.conditions.map(({ kind }) => kind).join();
}

/** By the part that the controller plays. */
const CUTS = {
  "neither end": { ends: ["leader", "follower"], other: "third" },
  "the follower": { ends: ["leader", "third"], other: "follower" },
  "the leader": { ends: ["leader", "follower"], other: "third", isLedByController: true },
};

for (const [controller, { ends, other, isLedByController }] of Object.entries(CUTS)) {
  for (const ways of ["there", "back", "both ways"]) {
    Deno.test(`writes go on past a link that is cut ${ways}, where the controller is ${controller}`, async () => {
      using site = await siteWithOrders({ isLedByController });
      const [a, b] = ends.map((role) => site.roles[role].machine);
      if (ways !== "back") site.lan.block(a, b);
      if (ways !== "there") site.lan.block(b, a);
      const delaysMs = await Promise.all(site.boxes.map((box) => site.write(box)));
      assert(Math.max(...delaysMs) < LIMIT_MS, delaysMs.join());
      await site.staysSettled([0, 20_000, 0], site.roles[other]);
      assert.equal(site.orders().isr.length, 2);
      assert.deepEqual(ends.map((role) => conditionsOf(site.roles[role])), ["link-cut", "link-cut"]);
      // Each end still tells its clients the truth.
      for (const { services } of site.boxes) {
        const { partitionEpoch } = services.metadata.image.topics.get("orders").partitions[site.index];
        assert.equal(partitionEpoch, site.orders().partitionEpoch);
      }
      for (const box of site.boxes) {
        const { body } = await box.http(`/topics/orders/partitions/${site.index}/records?offset=0`);
        assert.equal(body.length, 7);
      }
      site.lan.heal();
      await site.untilHealthy(LIMIT_MS);
      assert.equal(site.boxes.map(conditionsOf).join(""), "");
    });
  }
}

Deno.test("a node whose site has lost its majority does not say that the dead are running", async () => {
  using site = await Site.form(5);
  const survivors = [site.controller, site.boxes.find((box) => box !== site.controller)];
  for (const box of site.boxes) if (!survivors.includes(box)) box.cutPower();
  for (let waitedMs = 0; waitedMs < 20_000; waitedMs += 250) {
    await site.sleep(250);
    for (const box of survivors) assert.doesNotMatch(conditionsOf(box), /link-cut/, `after ${waitedMs} ms`);
  }
});

Deno.test("past a cut link, the controller gives way to a voter whose disk was slow a moment ago", async () => {
  using site = await siteWithOrders({ isLedByController: true });
  const { leader: controller, follower, third } = site.roles;
  for (const syncMs of [[1200, 1200], FAST]) {
    for (const drive of third.machine.drives) drive.syncMs = syncMs;
    await site.write();
    await site.sleep(1500);
  }
  await site.write();
  site.lan.isolate(controller.machine, [follower.machine]);
  await site.world.until("a new controller", () => site.controller === third, LIMIT_MS);
});

for (const isController of [false, true]) {
  for (const isOtherController of isController ? [false] : [false, true]) {
    const controller = isController ? "the coordinator" : isOtherController ? "the follower" : "neither end";
    Deno.test(`an idle coordinator answers past a cut link, where the controller is ${controller}`, async () => {
      using site = await siteWithOrders();
      const coordinatorOf = async (key) => {
        using client = await site.controller.connect();
        return site.box(await site.world.until("a coordinator", () => findCoordinator(client, key)));
      };
      let group = "g";
      while ((await coordinatorOf(group) === site.controller) !== isController) group += "g";
      await site.untilHealthy();
      const coordinator = await coordinatorOf(group);
      const others = site.boxes.filter((box) => box !== coordinator);
      const follower = others.find((box) => (box === site.controller) === isOtherController);
      const third = others.find((box) => box !== follower);

      site.lan.isolate(coordinator.machine, [follower.machine]);
      await site.sleep(LIMIT_MS - 100);
      for (const pauseMs of [0, 30_000]) {
        await site.sleep(pauseMs);
        using client = await third.connect();
        using reader = await site.box(await findCoordinator(client, group)).connect();
        const { groups } = await reader.call(offsetFetchApi, { groups: [{ groupId: group, topics: null }] });
        assert.equal(groups[0].errorCode, 0);
        for (const box of site.boxes) {
          assert.equal((await box.http(`/topics/orders/records?group=${group}`)).status, 200);
        }
      }
    });
  }
}

async function findCoordinator(client, key) {
  const { coordinators: [{ errorCode, nodeId }] } = await client.call(findCoordinatorApi, { coordinatorKeys: [key] });
  return errorCode ? undefined : nodeId;
}

Deno.test("a new leader's watermark does not wait for a follower that it cannot reach", async () => {
  using site = await siteWithOrders({ settings: { "auto.leader.rebalance.enable": false } });
  const { leader, follower, third } = site.roles;
  site.lan.isolate(follower.machine, [third.machine]);
  await site.sleep(LIMIT_MS);
  const { topicId } = leader.partition("orders", site.index).id;
  const replicas = [follower, third, leader].map(({ nodeId }) => nodeId);
  const partition = { topicId, index: site.index };
  await leader.services.metadata.submit({ kind: "reassign", ...partition, replicas, mayChangeFactor: false });
  await leader.services.metadata.submit({ kind: "electLeaders", election: "preferred", partitions: [partition] });
  await site.world.until("the watermark", () => follower.partition("orders", site.index).isWatermarkCurrent, LIMIT_MS);
  await site.world.until("a smaller ISR", () => !site.orders().isr.includes(third.nodeId), LIMIT_MS);
});

Deno.test("a leader that reaches the controller but neither follower stands down", async () => {
  using site = await Site.form(4);
  await site.createTopic("orders", { partitions: 4 });
  const index = [0, 1, 2, 3].find((index) => !site.state("orders", index).replicas.includes(site.controller.nodeId));
  const leader = site.leader("orders", index);
  site.lan.isolate(leader.machine, site.followers("orders", index).map(({ machine }) => machine));
  await site.world.until("another leader", () => site.leader("orders", index) !== leader, LIMIT_MS);
  assert.equal((await site.produce("orders", ["a"], { partition: index })).errorCode, 0);
});

Deno.test("writes go on past a connection for records that is dropped in silence", async () => {
  using site = await siteWithOrders();
  const { leader, follower } = site.roles;
  const toLeader = [...follower.process.host.network.sockets].filter(({ peer, remoteAddress }) =>
    peer.process === leader.process && remoteAddress.port === 9192
  );
  toLeader.at(-1).stall(600_000);
  assert(await site.write() < LIMIT_MS);
  await site.staysSettled([0, 5000]);
  assert.equal(conditionsOf(leader), "slow-replica");
  await site.untilHealthy(60_000);
});

for (const [role, isLedByController] of [["follower"], ["third"], ["leader"], ["leader", true]]) {
  const who = `${role === "leader" ? role : "follower"}${
    role === "third" || isLedByController ? " and controller" : ""
  }`;
  Deno.test(`a ${who} whose syncs take 10 s is left out until it is well`, async () => {
    using site = await siteWithOrders({ isLedByController });
    const slow = site.roles[role];
    slow.machine.drive.syncMs = SLOW;
    assert(await site.write() < LIMIT_MS);
    await site.staysSettled([0, 100, 15_000, 45_000, 0]);
    for (const { isr } of site.image.partitions()) assert(!isr.includes(slow.nodeId));
    assert.equal(conditionsOf(slow), "slow-disk");

    slow.machine.drive.syncMs = FAST;
    await site.untilHealthy(30_000);
    assert.equal(site.boxes.map(conditionsOf).join(""), "");
    await site.sleep(10_000);
    const { syncCount } = slow.machine.drive;
    await site.sleep(20_000);
    assert(slow.machine.drive.syncCount - syncCount < 5);
  });
}

Deno.test("a topic that is made while a disk is slow does not wait for that disk", async () => {
  using site = await siteWithOrders();
  site.roles.follower.machine.drive.syncMs = SLOW;
  await site.createTopic("new", { partitions: 3 });
  await site.sleep(LIMIT_MS - 200);
  for (const partition of [0, 1, 2]) {
    using client = await site.leader("new", partition).connect();
    assert.equal((await client.produce("new", ["a"], { partition, timeoutMs: 100 })).errorCode, 0);
  }
});

Deno.test("a slow replica is taken back when writes cannot do without it", async () => {
  using site = await siteWithOrders();
  const { leader, follower, third } = site.roles;
  follower.machine.drive.syncMs = [3000, 3000];
  await site.write();
  await site.staysSettled([0]);
  leader.kill();
  await site.world.until("its return", () => site.orders().isr.includes(follower.nodeId), 30_000);
  await site.write(third);
});

for (const syncMs of [[300, 1500], [2000, 6000], [10_000, 10_000]]) {
  Deno.test(`no replica leaves when all syncs take ${syncMs.join(" to ")} ms`, async () => {
    using site = await siteWithOrders();
    const { partitionEpoch } = site.orders();
    for (const { machine } of site.boxes) machine.drive.syncMs = syncMs;
    using client = await site.roles.leader.connect();
    for (const pauseMs of [...Array(60).fill(300), 20_000, 40_000, ...Array(10).fill(3000)]) {
      client.produce("orders", ["a"], { partition: site.index, timeoutMs: 60_000 }).catch(() => {});
      await site.sleep(pauseMs);
    }
    assert.equal(site.orders().partitionEpoch, partitionEpoch);
  });
}

Deno.test("a machine that is starved of time blames neither its disk nor its followers", async () => {
  using site = await siteWithOrders();
  const { partitionEpoch } = site.orders();
  for (let round = 0; round < 10; round++) {
    const written = site.write();
    await site.sleep(round / 2);
    for (const { process } of site.boxes) process.pause();
    await site.sleep(4000);
    for (const { process } of site.boxes) {
      process.resume();
      await site.sleep(300);
    }
    await written;
    await site.sleep(1000);
  }
  assert.equal(site.orders().partitionEpoch, partitionEpoch);
});

Deno.test("a replica.lag.time.max.ms that is set is how long writes wait for a cut link or a slow disk", async () => {
  for (const fault of ["link", "disk"]) {
    using site = await siteWithOrders({ settings: { "replica.lag.time.max.ms": 8000 } });
    const { leader, follower } = site.roles;
    if (fault === "link") site.lan.isolate(leader.machine, [follower.machine]);
    else follower.machine.drive.syncMs = SLOW;
    assert.equal(Math.round(await site.write() / 1000), 8);
  }
});

Deno.test("a site whose peers are names comes back from a power cut without its nameserver", async () => {
  using site = new Site({ settings: { expect: 3, peers: "a.test:9192,b.test:9192,c.test:9192" } });
  // Boxes that start in step reach each other by name before any has dialled back by address.
  site.lan.latencyMs = [1, 1];
  for (const box of [site.addBox(), site.addBox(), site.addBox()]) {
    box.machine.drive.syncMs = [1, 1];
    box.start();
  }
  await site.untilHealthy();
  assert(site.boxes.every(({ services }) => services.peers.book.addresses.every(({ host }) => host.endsWith(".test"))));
  await site.createTopic("orders");
  site.lan.hasNameserver = false;
  for (const box of site.boxes) box.cutPower();
  for (const box of site.boxes) box.start();
  await site.untilHealthy(20_000);
  assert.equal(conditionsOf(site.boxes[0]), "name-lookup,name-lookup,name-lookup");
  assert.equal((await site.produce("orders", ["a"])).errorCode, 0);
});

Deno.test("a lone broker says that its disk is slow, until it is not", async () => {
  using site = new Site();
  const box = site.addOutsider("lone", "10.0.1.1");
  await box.start();
  using client = await box.connect();
  await client.createTopic("orders");
  box.machine.drive.syncMs = [2000, 2000];
  await client.produce("orders", ["a"]);
  assert.equal(conditionsOf(box), "slow-disk");
  box.machine.drive.syncMs = FAST;
  await site.world.until("the end of the problem", () => conditionsOf(box) === "", 20_000);
});
