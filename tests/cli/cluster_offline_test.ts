import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { startBroker } from "../../mod.ts";
import { startRivulet } from "../../scripts/harness/processes.ts";
import { DevCluster, freeClusterPorts } from "../support/dev_cluster.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { cluster, fails, getJson, produce, succeeds, untilStatus } from "./support.ts";

const reset = (dataDir, ...args) => cluster(["reset-identity", "--data-dir", dataDir, ...args]);
const recover = (dataDir, ...args) => cluster(["recover", "--data-dir", dataDir, ...args]);
const identityIn = (dataDir) => JSON.parse(Deno.readTextFileSync(join(dataDir, "identity")).split("\n")[1]);

/** Runs a broker there once, and returns the topics that it then has. */
async function boot(dataDir, ...topics) {
  await using broker = await startBroker({ dataDir, port: 0 });
  for (const topic of topics) await produce(broker, topic, "a");
  return await getJson(broker, "/topics");
}

Deno.test("a test boot is reset without a question, and each copy then draws its own identity", async () => {
  using directory = temporaryDirectory();
  const [image, copy] = ["image", "copy"].map((name) => join(directory.path, name));
  await boot(image);
  const original = identityIn(image);
  await Deno.writeTextFile(join(image, "notes.txt"), "the operator's");
  for (let i = 0; i < 2; i++) assert.match(await succeeds(reset(image)), /^\S+ now has no identity.*\n$/);
  assert.deepEqual(readdirSync(image).sort(), ["lock", "notes.txt"]);
  cpSync(image, copy, { recursive: true });
  await Promise.all([boot(image), boot(copy)]);
  assert.equal(new Set([original, identityIn(image), identityIn(copy)].map(({ directoryId }) => directoryId)).size, 3);
});

Deno.test("a reset names the records that it would delete, and needs --yes where it cannot ask", async () => {
  using directory = temporaryDirectory();
  await boot(directory.path, "orders", "stock-2");
  const warning = await fails(reset(directory.path), /^Nothing was changed: .* pass --yes/);
  assert.match(warning, /every record of 2 partitions:\n {4}orders: partition 0\n {4}stock-2: partition 0\n/);
  assert.deepEqual(await boot(directory.path), ["orders", "stock-2"]);
  assert((await succeeds(reset(directory.path, "--yes"))).startsWith(warning));
  assert.deepEqual(await boot(directory.path), []);
});

const identityFiles = (path) => ["identity", "identity.copy"].map((name) => join(path, name));

for (
  const [what, damage] of Object.entries({
    "a damaged identity": (path) => Promise.all(identityFiles(path).map((file) => Deno.writeTextFile(file, "noise"))),
    "a missing identity": (path) => Promise.all(identityFiles(path).map((file) => Deno.remove(file))),
    "a damaged metadata log": (path) => Deno.writeTextFile(join(path, "metadata/snapshot"), "noise"),
    "a missing metadata log": (path) => Deno.remove(join(path, "metadata"), { recursive: true }),
  })
) {
  Deno.test(`a directory with ${what} can be reset`, async () => {
    using directory = temporaryDirectory();
    await boot(directory.path, "orders");
    await damage(directory.path);
    await assert.rejects(boot(directory.path), /damaged/);
    assert.match(await succeeds(reset(directory.path, "--yes")), /orders: partition 0/);
    assert.deepEqual(await boot(directory.path), []);
  });
}

Deno.test("the directory is found as serve finds it, even in a file that needs the cluster flags", async () => {
  using directory = temporaryDirectory();
  const cwd = directory.path;
  await Deno.writeTextFile(join(cwd, "server.properties"), "log.dirs=file\ndefault.replication.factor=3\n");
  const env = { RIVULET_DATA_DIR: "variable", RIVULET_CLUSTER: "shop" };
  for (
    const [expected, args, options] of [
      ["data", [], { cwd }],
      ["file", ["server.properties"], { cwd }],
      ["variable", ["server.properties"], { cwd, env }],
      ["flag", ["server.properties", "--data-dir", "flag"], { cwd, env }],
    ]
  ) {
    await boot(join(cwd, expected));
    await succeeds(cluster(["reset-identity", ...args], options));
    assert.deepEqual(readdirSync(join(cwd, expected)), ["lock"]);
  }
});

Deno.test("a directory that is in use, missing or somebody else's is left as it is", async () => {
  await using broker = await realBroker();
  using directory = temporaryDirectory();
  const [missing, foreign] = ["missing", "foreign"].map((name) => join(directory.path, name));
  await Deno.mkdir(join(foreign, "photos-2024"), { recursive: true });
  for (const command of [reset, recover]) {
    await fails(command(broker.dataDir, "--yes"), /another Rivulet is using it/);
    await fails(command(missing, "--yes"), /it does not exist/);
    await fails(command(foreign, "--yes"), /it is not Rivulet's/);
  }
  assert.deepEqual([existsSync(missing), readdirSync(foreign)], [false, ["photos-2024"]]);
  await Deno.writeTextFile(join(foreign, "lock"), "");
  await fails(reset(foreign, "--yes"), /photos-2024, which Rivulet did not make/);

  await boot(missing);
  await fails(recover(missing, "--yes"), /never been part of a cluster/);
});

Deno.test("a survivor is made a cluster of one, after saying what may be lost", async () => {
  using directory = temporaryDirectory();
  const ports = freeClusterPorts();
  await using dev = new DevCluster(directory.path, ports);
  const nodes = await dev.ready();
  const { dataDir } = nodes[0];
  await produce(nodes[0], "orders", "kept");
  await untilStatus(nodes[0], ({ partitionCount, problems }) => partitionCount === 1 && problems.length === 0);
  // Frozen first, so that no node sees another go.
  for (const signal of ["SIGSTOP", "SIGKILL"]) for (const { pid } of nodes) Deno.kill(pid, signal);
  await dev.wait();

  const before = identityIn(dataDir);
  const plan = await fails(recover(dataDir), /^Nothing was changed/);
  assert.match(plan, /^This makes node 1 the only node of cluster dev.*\nIt drops nodes 2, 3,/);
  assert.match(plan, /1 partition had a replica in sync here.*\n {4}orders: partition 0\n/);
  assert.deepEqual(identityIn(dataDir), before);
  assert.match(await succeeds(recover(dataDir, "--yes")), /Node 1 is now a cluster of one/);

  const { peerPort } = ports[0];
  await using survivor = await startRivulet({
    dataDir,
    args: `--cluster dev --expect 3 --peer-port ${peerPort} --peers 127.0.0.1:${peerPort}`.split(" "),
    env: { RIVULET_CLUSTER_SECRET: await Deno.readTextFile(join(directory.path, "secret")) },
  });
  await produce(survivor, "orders", "new");
  assert.match(JSON.stringify(await getJson(survivor, "/topics/orders/partitions/0/records?offset=0")), /kept.*new/);
});
