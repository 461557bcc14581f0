import assert from "node:assert/strict";
import { decide } from "../../../broker/controller/controller.ts";
import { Image } from "../../../broker/metadata/image.ts";
import { Partition } from "../../../broker/partitions/partition.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";
import { httpOf } from "../http/support.ts";

const MIB = 1024 * 1024;

/** A copy of a formed site's metadata, and a controller for it that needs no disk. */
async function controllerOf(nodeCount, settings = {}) {
  using site = await Site.form(nodeCount, { settings });
  const image = Image.of(site.image.snapshot());
  const circumstances = {
    random: site.controller.services.host.random,
    liveness: () => ({ isHeard: true, isSurvivor: true }),
  };
  const submit = (command) => {
    for (const record of decide(image, command, circumstances, new Set()).records) image.apply(record);
  };
  const create = (name, partitionCount, replicationFactor = null) =>
    submit({ kind: "createTopic", name, partitionCount, replicationFactor, overrides: {} });
  return { image, submit, create };
}

/** How often `add` succeeds, and the refusal that ends it. */
function fill(add) {
  for (let count = 0;; count++) {
    try {
      add(count);
    } catch (error) {
      assert.equal(error.code, ErrorCode.PolicyViolation, error.stack);
      return { count, message: error.message };
    }
  }
}

const verifier = { salt: "s".repeat(32), storedKey: "k".repeat(44), serverKey: "k".repeat(44), iterations: 4096 };
const user = (i) => ({ kind: "alterUser", name: `user-${i}`, set: { "SCRAM-SHA-256": verifier }, remove: [] });
const acls = (from, length) => ({
  kind: "createAcls",
  acls: Array.from({ length }, (_, i) => ({
    resourceType: "topic",
    resourceName: `topic-${from + i}`,
    patternType: "literal",
    principal: "User:till",
    host: "*",
    operation: "Read",
    permission: "allow",
  })),
});

Deno.test("the default memory holds 5,000 topics, and a full node still takes groups, users and configs", async () => {
  const { image, submit, create } = await controllerOf(1);
  const { count, message } = fill((i) => create(`topic-${i}`, 1));
  assert(count >= 5000 && count < 6000, `${count}`);
  assert.match(
    message,
    /Node \d+ has 40.3 MiB .* too little for \d+ partitions; delete topics, or raise its memory.max.bytes/,
  );
  assert.throws(() => submit({ kind: "growTopic", name: "topic-0", partitionCount: 3 }), /memory.max.bytes/);

  submit({ kind: "deleteTopic", topicId: image.topics.get("topic-0").id });
  create("again", 1);
  create("__consumer_offsets", 3);
  submit({ kind: "alterOverrides", target: { topic: "again" }, changes: { "retention.ms": "1000" }, replace: false });
  const users = fill((i) => submit(user(i)));
  assert(users.count >= 1000, `${users.count}`);
  assert.match(users.message, /remove users.*memory.max.bytes/);
  assert.throws(() => submit(acls(0, 10)), /memory.max.bytes/);
  submit(user(0)); // A new password takes no more room.
  assert.equal(Image.of(image.snapshot()).memoryBytesOn(1), image.memoryBytesOn(1));
});

Deno.test("three nodes hold 4,400 replicated partitions by default, and 20,000 in 1 GiB, but no more", async () => {
  const small = await controllerOf(3);
  assert.equal(fill((i) => small.create(`topic-${i}`, 100)).count, 44);
  const large = await controllerOf(3, { "memory.max.bytes": 1024 * MIB });
  large.create("wide", 20_000);
  assert.throws(() => large.create("more", 1), /a cluster holds at most 20000/);
});

Deno.test("one node holds 6,000 partitions by default, and 20,000 topics in 768 MiB", async () => {
  const small = await controllerOf(1);
  assert.equal(fill((i) => small.create(`topic-${i}`, 100)).count, 60);
  const large = await controllerOf(1, { "memory.max.bytes": 768 * MIB });
  assert.equal(fill((i) => large.create(`topic-${i}`, 1)).count, 20_000);
});

Deno.test("10,000 users and 20,000 ACLs fit, and no more", async () => {
  const { image, submit } = await controllerOf(1);
  assert.deepEqual(fill((i) => submit(user(i))), {
    count: 10_000,
    message: "There are 10000 users already; remove some",
  });
  const bytes = image.settingsBytes;
  submit(acls(0, 20_000));
  assert.throws(() => submit(acls(20_000, 1)), /There may be 20000 ACLs/);
  image.apply({ kind: "acls", added: [], removed: image.acls });
  assert.equal(image.settingsBytes, bytes);
});

Deno.test("the smallest node sets the limit, and starts again with more than its share", async () => {
  using site = await Site.form(3);
  await site.createTopic("wide", { partitions: 760 });
  await site.untilHealthy();
  const small = site.running.find((box) => box !== site.controller);
  await small.stop();
  await small.start({ "memory.max.bytes": 96 * MIB });
  await site.untilHealthy();
  const { partitions } = small.services.memory.shares;
  assert(partitions.usedBytes > partitions.limitBytes);
  assert.equal(small.services.replicas.all().length, 760);

  using client = await small.connect();
  const { errorCode, errorMessage } = await client.tryCreateTopic("more");
  assert.equal(errorCode, ErrorCode.PolicyViolation);
  assert.match(errorMessage, new RegExp(`^Node ${small.nodeId} has 6.7 MiB`));
  const { problemDetails } = (await site.controller.http("/cluster")).body;
  assert(problemDetails.some(({ kind }) => kind === "memory-full"));
});

Deno.test("a node forgets the traffic of deleted topics that it only read for HTTP clients", async () => {
  using site = await Site.form(2);
  const [holder, reader] = site.running;
  using client = await holder.connect();
  for (let i = 0; i < 10; i++) {
    const name = `run-${i}`;
    const assignments = [[holder.nodeId]];
    await reader.services.metadata.submit({
      kind: "createTopic",
      name,
      partitionCount: 1,
      replicationFactor: 1,
      overrides: {},
      assignments,
    });
    await httpOf(reader.machine).post(`/topics/${name}/records`, "1");
    assert.equal((await httpOf(reader.machine).get(`/topics/${name}/partitions/0/records?offset=0`)).length, 1);
    await client.deleteTopic(name);
  }
  await site.sleep(1000);
  assert.equal(reader.services.meters.traffic.byTopicId.size, 0);
});

Deno.test("a change visits no other topic's partitions, and a small topic does not wait for a large one", async () => {
  using site = await Site.form(3);
  await site.createTopic("old", { partitions: 6 });
  await site.untilHealthy();
  const visited = new Set();
  for (const box of site.running) {
    box.services.replicas.onChange((changed) => changed.forEach(({ id }) => visited.add(id.topicName)));
    box.partition("old").update = function (...args) {
      visited.add("old");
      Partition.prototype.update.apply(this, args);
    };
  }
  const { metadata, replicas } = site.controller.services;
  await metadata.submit({
    kind: "createTopic",
    name: "large",
    partitionCount: 200,
    replicationFactor: 3,
    overrides: {},
  });
  using client = await site.controller.connect();
  await client.createTopic("small");
  assert(site.controller.partition("small"));
  assert(replicas.all().length < 200);
  await site.untilHealthy();
  await client.deleteTopic("large");
  await metadata.submit(user(1));
  await site.untilHealthy();
  assert.deepEqual(visited, new Set(["large", "small"]));
});

Deno.test("a node whose memory a controller of 0.1.0 has dropped is held to that of the largest", async () => {
  const { image, submit } = await controllerOf(3);
  image.apply({ kind: "node", node: { ...image.nodes.get(2), replicaMemoryBytes: undefined } });
  const assignments = Array.from({ length: 1000 }, () => [2]);
  const { count, message } = fill((i) =>
    submit({
      kind: "createTopic",
      name: `t${i}`,
      partitionCount: 1000,
      replicationFactor: 1,
      assignments,
      overrides: {},
    })
  );
  assert.equal(count, 6);
  assert.match(message, /^Node 2 has 40.3 MiB/);
});
