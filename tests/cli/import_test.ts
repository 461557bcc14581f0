import assert from "node:assert/strict";
import { offsetsOf } from "../../cli/groups/offsets.ts";
import { RECEIPT_GROUP } from "../../cli/import/receipts.ts";
import { commitPositions, commitsOf } from "../../protocol/client/offsets.ts";
import { deleteGroupsApi } from "../../protocol/messages/delete_groups.ts";
import { deleteRecordsApi } from "../../protocol/messages/delete_records.ts";
import { tryRun } from "../../scripts/harness/processes.ts";
import { clientOf, describeTopic } from "../interop/connect/topics.ts";
import { certify } from "../support/certificates.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { commandFor, commandsAt, fails, succeeds, until } from "./support.ts";

async function twoBrokers(cleanup, sourceSettings?, siteSettings?) {
  const [source, site] = await Array.fromAsync([sourceSettings, siteSettings], async (settings) => {
    const broker = cleanup.use(await realBroker(settings));
    const raw = await broker.connect();
    const read = async (topic) => (await raw.readRecords(topic)).map(({ offset, value }) => `${offset}:${value}`);
    const deleteBefore = (name, offset) =>
      raw.call(deleteRecordsApi, { topics: [{ name, partitions: [{ partitionIndex: 0, offset }] }] });
    return { ...broker, raw, read, deleteBefore, client: cleanup.use(clientOf(broker)) };
  });
  const run = async (...more) => {
    const result = await commandsAt(site).attempt(
      `import --json --from ${source.bootstrapServers}`,
      undefined,
      ...more,
    );
    assert.notEqual(result.code, 1, result.stderr);
    const outcome = JSON.parse(result.stdout);
    assert.equal(result.code, outcome.problems.length > 0 ? 2 : 0);
    return outcome;
  };
  return { source, site, run };
}

const at = (topic, offset, metadata = "") => ({ topic, partition: 0, offset, metadata });

Deno.test("import catches up, and leaves alone each topic that is not the source's beginning", async () => {
  await using cleanup = new AsyncDisposableStack();
  const { source, site, run } = await twoBrokers(cleanup, { "log.retention.ms": -1 });
  const names = ["behind", "good", "own", "remade", "wider", "written"];
  for (const name of names) {
    await source.raw.createTopic(name, { configs: { "segment.ms": "70000" } });
    await source.raw.produce(name, ["a", "b"]);
  }
  await site.raw.createTopic("own");
  await site.raw.produce("own", ["mine"]);
  await site.raw.createTopic("wider", { partitions: 2 });
  const first = await run();
  assert.deepEqual(first.topics.map(({ topic, records }) => `${topic} ${records}`), [
    "behind 2",
    "good 2",
    "remade 2",
    "written 2",
  ]);
  assert.match(
    first.problems.sort()[0],
    /^Cannot import topic own: own-0 differs .* offset 0, so it has records of its own/,
  );
  assert.match(first.problems[1], /^Cannot import topic wider: It has 2 partitions here, and 1 at the source/);
  assert.deepEqual((await describeTopic(site.client, "good")).configs, { "retention.ms": "-1", "segment.ms": "70000" });
  assert.deepEqual((await describeTopic(site.client, "own")).configs, {});

  await site.raw.produce("written", ["mine"]);
  await source.raw.deleteTopic("remade");
  await source.raw.createTopic("remade");
  await source.raw.produce("remade", ["x", "y"]);
  for (const name of names) await source.raw.produce(name, ["c", "d"]);
  await source.deleteBefore("behind", 3);
  const { problems } = await run("behind", "good", "remade", "written");
  assert.equal(problems.length, 3);
  assert.match(
    problems.sort()[0],
    /^Cannot import topic remade: .* made anew since the last import; delete the topic here/,
  );
  assert.match(problems[1], /^Cannot import topic written: .* offset 2, so it was written to since the last import/);
  assert.equal(problems[2], "The source deleted offsets 2 to 2 of behind-0 before they were copied");

  // Without receipts, as after a week or from a Kafka that has no topic ids, the records decide.
  await site.raw.call(deleteGroupsApi, { groupsNames: [RECEIPT_GROUP] });
  await source.raw.produce("good", ["e"]);
  await source.deleteBefore("behind", 4);
  const third = await run("behind", "good", "remade");
  assert.match(third.problems.sort()[0], /^Cannot import topic behind: behind-0 may have records of its own/);
  assert.match(third.problems[1], /^Cannot import topic remade: remade-0 differs from the source at offset 1/);
  assert.deepEqual(await Array.fromAsync(names, site.read), [
    ["0:a", "1:b", "3:d"],
    ["0:a", "1:b", "2:c", "3:d", "4:e"],
    ["0:mine"],
    ["0:a", "1:b"],
    [],
    ["0:a", "1:b", "2:mine"],
  ]);
});

Deno.test("imported group offsets only move forward, never past the records, and not under a member", async () => {
  await using cleanup = new AsyncDisposableStack();
  const { source, site, run } = await twoBrokers(cleanup);
  for (const name of ["orders", "other"]) await source.raw.createTopic(name);
  await source.raw.produce("orders", ["a", "b", "c", "d"]);
  await offsetsOf("share").move(source.client, "workers", [at("orders", 2)]);
  const groups = ["active", "ahead", "moved", "plain"];
  for (const id of [...groups, "unwanted"]) {
    await commitPositions(source.client, id, [at("orders", id === "ahead" ? 99 : 1, "kept"), at("other", 0)]);
  }
  const selection = ["orders", "--group", "workers", ...groups.flatMap((id) => ["--group", id])];
  const offsets = () => Array.fromAsync(groups, async (id) => (await commitsOf(site.client, id))[0].offset);
  assert.deepEqual((await run(...selection)).problems, []);
  assert.deepEqual(await offsets(), [1, 4, 1, 1]);
  assert.deepEqual(await commitsOf(site.client, "plain"), [at("orders", 1, "kept")]);
  assert.deepEqual(await commitsOf(site.client, "unwanted"), []);
  assert.partialDeepStrictEqual(await offsetsOf("share").read(site.client, "workers"), [{ offset: 2 }]);

  await commitPositions(site.client, "moved", [at("orders", 3)]);
  await using member = commandsAt(site).start("consume orders --group active");
  await member.until("its records", () => member.stdout === "b\nc\nd\n");
  await source.raw.produce("orders", ["e"]);
  member.signal("SIGSTOP");
  for (const id of groups) await commitPositions(source.client, id, [at("orders", id === "active" ? 5 : 2)]);
  const { problems, remarks } = await run(...selection);
  assert.deepEqual(problems, [
    'Cannot import the offsets of group "active": It has 1 member here; stop its consumers first',
  ]);
  assert.match(remarks.sort()[1], /^Group "moved", in 1 partition, is further on here/);
  assert.deepEqual((await offsets()).slice(1), [4, 3, 2]);
});

Deno.test("import says when the source may have dropped tombstones since the last run", async () => {
  await using cleanup = new AsyncDisposableStack();
  const { source, site, run } = await twoBrokers(cleanup, { "log.cleaner.backoff.ms": 50 });
  const configs = {
    "cleanup.policy": "compact",
    "delete.retention.ms": "1",
    "segment.ms": "1",
    "min.cleanable.dirty.ratio": "0",
  };
  await source.raw.createTopic("prices", { configs });
  await source.raw.produce("prices", [{ key: "milk", value: "1" }]);
  assert.deepEqual((await run()).problems, []);
  await source.raw.produce("prices", [{ key: "milk", value: null }]);
  await until(async () => {
    await source.raw.produce("prices", [{ key: "bread", value: "2" }]);
    return (await source.raw.readRecords("prices"))[0].key === "bread";
  });
  assert.match((await run()).problems.join(), /^prices-0 may keep keys that the source has deleted/);
  assert.equal((await site.read("prices")).at(-1), (await source.read("prices")).at(-1));
});

Deno.test("import takes a batch of any size that the site has memory for, and names one that is larger", async () => {
  await using cleanup = new AsyncDisposableStack();
  const { source, site, run } = await twoBrokers(cleanup, {}, { "socket.request.max.bytes": 10_000_000 });
  await source.raw.createTopic("large", { configs: { "max.message.bytes": "20000000" } });
  for (const length of [1, 9_000_000, 1, 11_000_000, 1]) await source.raw.produce("large", ["x".repeat(length)]);
  const { problems } = await run();
  assert.match(
    problems.join(),
    /^Cannot import all of large-0: The batch at offset 3 of large-0 has 11000\d+ bytes.*; raise/,
  );
  assert.equal((await site.raw.listOffset("large", -1)).offset, 3);
});

Deno.test("each side of an import has its own TLS and login", async () => {
  using directory = temporaryDirectory();
  const secured = async (name) => {
    const authority = await certify(`CN=${name}`);
    const [ca, keystore] = [`${directory.path}/${name}-ca.pem`, `${directory.path}/${name}.pem`];
    Deno.writeTextFileSync(ca, authority.cert);
    Deno.writeTextFileSync(keystore, (await certify("CN=box", { issuer: authority })).keystore, { mode: 0o600 });
    return { ...await realBroker({ "admin.password": name, "ssl.keystore.location": keystore }), ca };
  };
  await using source = await secured("old-secret");
  await using site = await secured("new-secret");
  const produce = commandFor(source, `produce orders --ca-file ${source.ca}`);
  await succeeds(tryRun(produce, { input: "a\n", env: { RIVULET_ADMIN_PASSWORD: "old-secret" } }));
  const line = `import --ca-file ${site.ca} --from ${source.bootstrapServers} --from-ca-file ${source.ca}`;
  const env = { RIVULET_ADMIN_PASSWORD: "new-secret", RIVULET_FROM_PASSWORD: "old-secret" };
  // The site's password is not tried there.
  await fails(tryRun(commandFor(site, line), { env }), /probably wants a login \(--from-user/);
  assert.match(
    await succeeds(tryRun(commandFor(site, `${line} --from-user admin`), { env })),
    /^TOPIC +PARTITIONS +RECORDS +SIZE\norders +1 +1 +\d+ B\nImported 1 record of 1 topic, and 0 offsets of 0 groups.\n$/,
  );
});
