/** A cluster of an earlier release is upgraded and given a new secret, one node at a time, while clients go on using it. */
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PROTOCOL } from "../../broker/peers/handshake.ts";
import { RIVULET_FROM_SOURCE, startRivuletCluster } from "../../scripts/harness/processes.ts";
import { assertNoErrorLogged, eventually } from "./broker.ts";
import { CLIENTS } from "./clients.ts";
import { Driver } from "./driver.ts";
import { record } from "./records.ts";
import { releasedCommand, RELEASES } from "./releases.ts";
import { createTopic, produce } from "./scenario.ts";
import { interopTest } from "./toolchains.ts";

const [java] = CLIENTS;
const PARTITIONS = [0, 1, 2];
const [OLD_SECRET, NEW_SECRET] = [crypto.randomUUID(), crypto.randomUUID()];

for (const release of RELEASES) {
  const needs = ["git", "tar", ...java.needs];
  interopTest(`a cluster of ${release.version} is upgraded and changes its secret under load`, needs, async () => {
    const [command] = await Promise.all([releasedCommand(release), java.command()]);
    await using cluster = await startRivuletCluster({ command, env: { RIVULET_CLUSTER_SECRET: OLD_SECRET } });
    await using producer = await Driver.start(java, cluster);
    await using transactor = await Driver.start(java, cluster);
    for (const topic of ["orders", "sales", "notes"]) await createTopic(producer, topic, PARTITIONS.length);
    await transactor.call("initTransactions", { transactionalId: "till", timeoutMs: 60_000 });
    await using orders = new Load((round) => order(producer, round));
    await using sales = new Load((round) => sell(transactor, round));

    const old = new Set(cluster.nodes);
    const settle = async () => {
      await untilHealthy(cluster);
      await Promise.all([orders.progress(), sales.progress()]);
      for (const node of cluster.nodes) await useOverHttp(node);
      if (old.size > 0 && release.protocol < PROTOCOL.version) assert(!cluster.nodes.some(hasRaisedVersion));
      return await controllerOf(cluster);
    };
    const upgrade = async (node) => {
      const env = { RIVULET_CLUSTER_SECRET: NEW_SECRET, RIVULET_CLUSTER_OLD_SECRET: OLD_SECRET };
      await node.restart({ command: RIVULET_FROM_SOURCE, env });
      old.delete(node);
      return await settle();
    };

    const first = await settle();
    assert.equal(
      await upgrade(cluster.nodes.find((node) => node !== first)),
      first,
      "An old node stays the controller",
    );
    await upgrade(first);
    const [last] = old;
    while (await controllerOf(cluster) === last) {
      await last.restart({ command });
      await settle();
    }
    const upgraded = cluster.nodes.find((node) => node !== last);
    assert.equal((await upgraded.status()).nodes.find(({ id }) => id === last.nodeId).version, release.version);
    if (release.protocol < 2) {
      const advice = new RegExp(`^Upgrade node ${last.nodeId} first`);
      assert.match((await oldSecretStepsAt(upgraded))[0], advice);
      assert.match((await http(upgraded, "GET", "/cluster/report")).missing[0].reason, advice);
    }
    // A new controller has now led an old node.
    await upgrade(last);
    await eventually(() => assert(cluster.nodes.every(hasRaisedVersion)));
    for (const node of cluster.nodes) {
      await node.restart({ command: RIVULET_FROM_SOURCE, env: { RIVULET_CLUSTER_SECRET: NEW_SECRET } });
      await settle();
    }
    assert.deepEqual(await oldSecretStepsAt(last), []);

    await Promise.all([orders.stop(), sales.stop()]);
    for (const partition of PARTITIONS) {
      assert.deepEqual(await readAll(last, "orders", partition), orders.acknowledged);
      // A commit is acknowledged before its markers are written.
      await eventually(async () => assert.deepEqual(await readAll(last, "sales", partition), sales.acknowledged));
    }
    assertNoErrorLogged(cluster);
    for (const node of cluster.nodes) assert.equal(node.output().match(/.*misshapen.*/g), null);
  });
}

/** Runs one round after another in the background. A round returns the values that every partition has acknowledged. */
class Load {
  acknowledged = [];
  #isStopping = false;
  #running;

  constructor(round) {
    this.#running = (async () => {
      for (let number = 0; !this.#isStopping; number++) this.acknowledged.push(...await round(number));
    })();
    this.#running.catch(() => {}); // `progress` and `stop` throw it.
  }

  progress() {
    const { length } = this.acknowledged;
    return Promise.race([this.#running, eventually(() => assert(this.acknowledged.length > length))]);
  }

  stop() {
    this.#isStopping = true;
    return this.#running;
  }

  async [Symbol.asyncDispose]() {
    await this.stop().catch(() => {});
  }
}

const inEveryPartition = (values) =>
  PARTITIONS.flatMap((partition) => values.map((value) => record({ partition, value })));

async function order(driver, round) {
  const values = Array.from({ length: 5 }, (_, at) => `order ${round}.${at}`);
  await produce(driver, "orders", inEveryPartition(values));
  return values;
}

async function sell(driver, round) {
  const values = [`sale ${round}`];
  const isCommit = round % 3 > 0;
  await driver.call("beginTransaction");
  await driver.call("send", { topic: "sales", records: inEveryPartition(values) });
  await driver.call(isCommit ? "commitTransaction" : "abortTransaction");
  return isCommit ? values : [];
}

async function http({ httpUrl }, method, path, body?) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(httpUrl + path, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert(response.ok, `${method} ${path}: ${text}`);
  return text && JSON.parse(text);
}

/** These are passed on to leaders, coordinators and the controller, so each release hears the other's requests. */
async function useOverHttp(node) {
  const note = crypto.randomUUID();
  await http(node, "POST", "/topics/notes", { records: PARTITIONS.map((partition) => ({ partition, value: note })) });
  const values = [];
  while (values.length < PARTITIONS.length) {
    const { records, cursor } = await http(node, "GET", "/topics/notes/records?group=office&timeout=10000");
    assert.notEqual(records.length, 0);
    values.push(...records.map(({ value }) => value));
    await http(node, "POST", `/groups/office/commit?cursor=${cursor}`);
  }
  assert.deepEqual(values, PARTITIONS.map(() => note));
  await http(node, "GET", "/groups/office");
  await http(node, "POST", `/topics/${note}/records`, "creates the topic");
  await http(node, "DELETE", `/topics/${note}`);
}

async function readAll(node, topic, partition) {
  const values = [];
  const path = `/topics/${topic}/records?limit=1000&partition=${partition}`;
  for (let query = "";;) {
    const { records, cursor } = await http(node, "GET", path + query);
    if (records.length === 0) return values;
    values.push(...records.map(({ value }) => value));
    query = `&cursor=${cursor}`;
  }
}

function untilHealthy({ nodes }) {
  return eventually(async () => {
    for (const node of nodes) {
      const status = await node.status();
      assert.deepEqual([status.nodes.map(({ state }) => state), status.partitions], [["up", "up", "up"], []]);
    }
  });
}

async function oldSecretStepsAt(node) {
  return (await node.status()).problemDetails.filter(({ kind }) => kind === "old-secret").map((it) => it.nextStep);
}

function controllerOf({ nodes }) {
  return eventually(async () => {
    const { id } = (await nodes[0].status()).nodes.find(({ isController }) => isController);
    return nodes.find(({ nodeId }) => nodeId === id);
  });
}

/** Whether the node's metadata log, or its snapshot, holds the record that gives the cluster this code's version. */
function hasRaisedVersion({ dataDir }) {
  const directory = join(dataDir, "metadata");
  const record = JSON.stringify({ kind: "version", version: PROTOCOL.version });
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .some((entry) => entry.isFile() && readFileSync(join(entry.parentPath, entry.name)).includes(record));
}
