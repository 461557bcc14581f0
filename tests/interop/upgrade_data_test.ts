/** What an earlier release has stored opens whole under this code. */
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { ANY, OPERATIONS, PERMISSIONS, RESOURCE_TYPES } from "../../protocol/acl.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { createAclsApi } from "../../protocol/messages/create_acls.ts";
import { describeAclsApi } from "../../protocol/messages/describe_acls.ts";
import { describeConfigsApi } from "../../protocol/messages/describe_configs.ts";
import { findCoordinatorApi } from "../../protocol/messages/find_coordinator.ts";
import { incrementalAlterConfigsApi } from "../../protocol/messages/incremental_alter_configs.ts";
import { initProducerIdApi } from "../../protocol/messages/init_producer_id.ts";
import { metadataApi } from "../../protocol/messages/metadata.ts";
import { offsetCommitApi } from "../../protocol/messages/offset_commit.ts";
import { startRivulet, tryRun } from "../../scripts/harness/processes.ts";
import { FORMAT_VERSION } from "../../storage/data_directory.ts";
import { temporaryDirectory } from "../support/real.ts";
import { batchOf } from "../support/records.ts";
import { logIn, setPassword, tryLogIn } from "../support/sasl.ts";
import { fetchCommitted, fetchStableOffset, TransactionalRequests } from "../support/transactions.ts";
import { eventually } from "./broker.ts";
import { connect, succeed } from "./raw_requests.ts";
import { releasedCommand, RELEASES } from "./releases.ts";
import { interopTest } from "./toolchains.ts";

const ADMIN_PASSWORD = "first of the day";
const env = { RIVULET_ADMIN_PASSWORD: ADMIN_PASSWORD };
const [TOPIC_RESOURCE, BROKER_RESOURCE] = [2, 4];
const ORDERS = Array.from({ length: 40 }, (_, at) => `order ${at}`.padEnd(1000));

for (const release of RELEASES) {
  for (const [how, end] of [["a clean stop", "stop"], ["kill -9", "kill"]]) {
    interopTest(`the data of ${release.version} opens whole after ${how}`, ["git", "tar"], async () => {
      const command = await releasedCommand(release);
      using root = temporaryDirectory();
      const [dataDir, secondDir] = [join(root.path, "a"), join(root.path, "b")];
      const properties = { "log.dirs": `${dataDir},${secondDir}`, "log.cleaner.backoff.ms": 50 };

      await using old = await startRivulet({ command, dataDir, properties, env });
      using writer = await logIn(await connect(old), "admin", ADMIN_PASSWORD);
      const unfinished = await fill(writer);
      const before = await survey(writer);
      await old[end]();
      for (const path of [dataDir, secondDir]) assert(readdirSync(path).some((name) => name.startsWith("orders-")));

      await using current = await startRivulet({ dataDir, properties, env });
      using reader = await logIn(await connect(current), "admin", ADMIN_PASSWORD);
      assert.deepEqual(await survey(reader), before);
      await checkUser(current);
      await carryOn(reader, unfinished);
      const { code, stderr } = await current[end]();
      assert.equal(stderr.match(/^\S+ (ERROR|FATAL).*/gm), null);
      if (end === "stop") assert.equal(code, 0);

      if (release.format === FORMAT_VERSION) return;
      const files = contentsOf(root.path);
      const places = ["--set", `log.dirs=${properties["log.dirs"]}`, "--port", "0", "--http-port", "0"];
      const refused = await tryRun([...command, "serve", ...places], { env });
      assert.notEqual(refused.code, 0);
      assert.match(refused.stderr, new RegExp(`it has format ${FORMAT_VERSION}, not ${release.format}`));
      assert.deepEqual(contentsOf(root.path), files);
    });
  }
}

/** Stores some of everything, and returns what its clients are in the middle of. */
async function fill(client) {
  await client.createTopic("orders", { partitions: 2, configs: { "segment.bytes": 16_384, "retention.ms": -1 } });
  const { producerId, producerEpoch } = await succeed(() => client.call(initProducerIdApi, { transactionalId: null }));
  const batches = ORDERS.map((value, baseSequence) => batchOf([value], { producerId, producerEpoch, baseSequence }));
  for (const partition of [0, 1]) {
    for (const batch of batches) await succeed(() => client.produce("orders", batch, { partition }));
    assert.deepEqual(await client.readAll("orders", partition), ORDERS);
  }
  await fillCompacted(client);
  await fillMetadata(client);

  await succeed(() => client.call(findCoordinatorApi, { key: "billing", keyType: 0 }, 3));
  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, committedOffset: 7, committedMetadata: "x" }] }];
  await succeed(async () =>
    (await client.call(offsetCommitApi, { groupId: "billing", memberId: "", topics }, 8)).topics[0].partitions[0]
  );
  return { producerId, lastBatch: batches.at(-1), transaction: await fillTransactional(client) };
}

async function fillCompacted(client) {
  const configs = { "cleanup.policy": "compact", "segment.bytes": 16_384, "min.cleanable.dirty.ratio": 0 };
  await client.createTopic("prices", { configs });
  const prices = [["tea", "1"], ["milk", "2"], ["tea", "3"], ["milk", null]].map(([key, value]) => ({ key, value }));
  // Each of these starts a segment, which leaves the earlier ones to be compacted.
  const fillers = ["a", "b"].map((key) => ({ key, value: "".padEnd(10_000) }));
  for (const record of [...prices, ...fillers]) await succeed(() => client.produce("prices", [record]));
  await eventually(async () => {
    assert.deepEqual((await client.readRecords("prices")).map(({ offset }) => offset), [2, 3, 4, 5]);
  });
}

/** Commits one transaction, aborts the next, and leaves a third open. */
async function fillTransactional(client) {
  await client.createTopic("sales");
  await succeed(() => client.call(findCoordinatorApi, { key: "till", keyType: 1 }, 3));
  const transaction = new TransactionalRequests("till");
  const send = (request) => succeed(() => request(client));
  transaction.adopt(await send(transaction.init()));
  for (const [value, offset, isCommit] of [["committed", 1, true], ["aborted", 2, false], ["open", 3]]) {
    await send(transaction.produce("sales", [value]));
    await send(transaction.commitOffset("stock", "orders", offset));
    if (isCommit !== undefined) transaction.adopt(await send(transaction.end(isCommit)));
  }
  assert.deepEqual(await committedSales(client), ["committed"]);
  return transaction;
}

async function fillMetadata(client) {
  await succeed(() => setPassword(client, "till", "till's own"));
  const creations = [{
    resourceType: RESOURCE_TYPES.topic,
    resourceName: "orders",
    principal: "User:till",
    host: "*",
    operation: OPERATIONS.Read,
    permissionType: PERMISSIONS.allow,
  }];
  await succeed(async () => (await client.call(createAclsApi, { creations })).results[0]);
  const configs = [{ name: "log.retention.bytes", configOperation: 0, value: "123456789" }];
  const resources = [{ resourceType: BROKER_RESOURCE, resourceName: "", configs }];
  await succeed(async () => (await client.call(incrementalAlterConfigsApi, { resources })).responses[0]);
}

/** All that a client can see of what `fill` has stored. */
async function survey(client) {
  const { clusterId, topics } = await client.call(metadataApi, { topics: null, allowAutoTopicCreation: false });
  const configurationKeys = ["cleanup.policy", "segment.bytes", "retention.ms", "retention.bytes"];
  const resources = ["orders", "prices"].map((resourceName) => ({
    resourceType: TOPIC_RESOURCE,
    resourceName,
    configurationKeys,
  }));
  const { results } = await client.call(describeConfigsApi, { resources });
  const anyAcl = { resourceTypeFilter: ANY, patternTypeFilter: ANY, operation: ANY, permissionType: ANY };
  const nameless = { resourceNameFilter: null, principalFilter: null, hostFilter: null };
  const offsetOf = (group) => succeed(() => fetchStableOffset(client, group, "orders", { requireStable: false }));
  return {
    clusterId,
    topics: topics.map(({ name, topicId, partitions }) => [name, topicId, partitions.length]).sort(),
    orders: [await client.readRecords("orders", 0), await client.readRecords("orders", 1)],
    prices: await client.readRecords("prices"),
    sales: await committedSales(client),
    offsets: [await offsetOf("billing"), await offsetOf("stock")],
    configs: results.map(({ configs }) => Object.fromEntries(configs.map(({ name, value }) => [name, value]))),
    acls: (await succeed(() => client.call(describeAclsApi, { ...anyAcl, ...nameless }))).resources,
  };
}

async function committedSales(client) {
  const { records } = await succeed(() => fetchCommitted(client, "sales", 0));
  return records.map(({ value }) => value);
}

async function checkUser(broker) {
  using till = await logIn(await connect(broker), "till", "till's own", { mechanism: "SCRAM-SHA-512" });
  assert.equal((await till.fetch("orders", 0)).values[0], ORDERS[0]);
  assert.equal((await till.fetch("prices", 0)).errorCode, ErrorCode.TopicAuthorizationFailed);
  using stranger = await connect(broker);
  assert.equal((await tryLogIn(stranger, "till", "a guess")).errorCode, ErrorCode.SaslAuthenticationFailed);
}

async function carryOn(client, { producerId, lastBatch, transaction }) {
  assert.equal((await succeed(() => client.produce("orders", lastBatch))).baseOffset, ORDERS.length - 1);
  assert.equal((await succeed(() => client.produce("orders", ["next"]))).baseOffset, ORDERS.length);
  const newcomer = await succeed(() => client.call(initProducerIdApi, { transactionalId: null }));
  assert(![producerId, transaction.producer.producerId].includes(newcomer.producerId));

  await succeed(() => transaction.end(true)(client));
  await eventually(async () => assert.deepEqual(await committedSales(client), ["committed", "open"]));
  assert.equal((await succeed(() => fetchStableOffset(client, "stock", "orders"))).committedOffset, 3);
}

/** Every name under `root`, with when it was changed and what it holds. */
function contentsOf(root) {
  return readdirSync(root, { recursive: true }).sort().map((name) => {
    const path = join(root, name);
    const stats = statSync(path);
    // The reserve is large, and holds nothing.
    const isRead = stats.isFile() && !name.endsWith("reserve");
    return [name, stats.mtimeMs, stats.size, isRead && createHash("sha256").update(readFileSync(path)).digest("hex")];
  });
}
