import assert from "node:assert/strict";
import { join } from "node:path";
import { denoHost } from "../../host/deno/mod.ts";
import { alterPartitionReassignmentsApi } from "../../protocol/messages/alter_partition_reassignments.ts";
import { createTopicsApi } from "../../protocol/messages/create_topics.ts";
import { Process, RIVULET_FROM_SOURCE, run, startRivuletCluster } from "../../scripts/harness/processes.ts";
import { fixture } from "../broker/config/support.ts";
import { produce as produceOverHttp } from "../cli/support.ts";
import { freeClusterPorts } from "../support/dev_cluster.ts";
import { RawClient } from "../support/raw_client.ts";
import { silentLogger, temporaryDirectory } from "../support/real.ts";
import { eventually } from "./broker.ts";
import { CLIENTS } from "./clients.ts";
import { Driver, Member } from "./driver.ts";
import { record } from "./records.ts";
import { produce } from "./scenario.ts";
import { interopTest } from "./toolchains.ts";
import { runTool, toolTest } from "./tools.ts";

const [java] = CLIENTS;

/** One for all tests, each of which leaves it whole. Leaders move only when a test has them move. */
let cluster;
Deno.test.beforeAll(async () => {
  cluster = await startRivuletCluster({ properties: { "auto.leader.rebalance.enable": false } });
});
Deno.test.afterAll(async () => {
  await using ending = cluster;
  for (const node of ending?.nodes ?? []) assert.deepEqual(node.output().match(/^\S+ (ERROR|FATAL).*/gm), null);
});

const kafka = (line, node = cluster) => runTool(line, node);

/** Sets the scene through the first node, which spares a JVM's start. */
async function call(api, request) {
  const [host, port] = cluster.nodes[0].bootstrapServers.split(":");
  using client = await RawClient.connect(denoHost(silentLogger), { host, port: Number(port) });
  return await client.call(api, request);
}

/** Takes the replicas of each partition. */
async function createTopic(name, ...replicas) {
  const assignments = replicas.map((brokerIds, partitionIndex) => ({ partitionIndex, brokerIds }));
  const { topics } = await call(createTopicsApi, {
    topics: [{ name, numPartitions: -1, replicationFactor: -1, assignments }],
  });
  assert.equal(topics[0].errorCode, 0);
}

function jsonFile(directory, content) {
  const path = join(directory.path, `${crypto.randomUUID()}.json`);
  Deno.writeTextFileSync(path, JSON.stringify({ version: 1, ...content }));
  return path;
}

function untilWhole() {
  return eventually(async () => {
    for (const node of cluster.nodes) {
      const { problems, partitions } = await node.status();
      assert.deepEqual([...problems, ...partitions], []);
    }
  });
}

toolTest("kafka-reassign-partitions moves a topic, and kafka-log-dirs shows where it went", async () => {
  using directory = temporaryDirectory();
  await createTopic("moved", [1]);
  await produceOverHttp(cluster.nodes[0], "moved", "carried along");
  const topics = jsonFile(directory, { topics: [{ topic: "moved" }] });
  const proposal = await kafka(`reassign-partitions --generate --topics-to-move-json-file ${topics} --broker-list 3`);
  const plan = JSON.parse(proposal.split("\n").at(-1));
  assert.deepEqual(plan.partitions.map(({ replicas }) => replicas), [[3]]);

  const reassign = `reassign-partitions --reassignment-json-file ${jsonFile(directory, plan)}`;
  assert.match(
    await kafka(`${reassign} --execute --throttle 1000`),
    /Successfully started partition reassignment for moved-0/,
  );
  const described = async () => await (await fetch(`${cluster.nodes[0].httpUrl}/topics/moved`)).text();
  await eventually(async () => assert.match(await described(), /"follower.replication.throttled.replicas":"0:3"/));
  await untilWhole();
  assert.match(await kafka(`${reassign} --verify`), /moved-0 is completed\.[^]*Clearing topic-level throttles/);
  await eventually(async () => assert.doesNotMatch(await described(), /throttled/));

  const { brokers } = JSON.parse((await kafka("log-dirs --describe --topic-list moved")).split("\n").at(-1));
  const { dataDir } = cluster.nodes[2];
  const { size } = await Deno.stat(join(dataDir, "moved-0", "00000000000000000000.log"));
  assert(size > 0);
  assert.deepEqual(
    brokers.flatMap(({ broker, logDirs: [{ logDir, partitions }] }) =>
      partitions.map((each) => [broker, logDir, each])
    ),
    [[3, dataDir, { partition: "moved-0", size, offsetLag: 0, isFuture: false }]],
  );
});

toolTest("kafka-metadata-quorum describes the voters", async () => {
  const { clusterId, nodes } = await cluster.nodes[0].status();
  const leaderId = nodes.find(({ isController }) => isController).id;
  const status = await kafka("metadata-quorum describe --status");
  assert(status.startsWith(`ClusterId: ${clusterId}\nLeaderId: ${leaderId}\n`), status);
  assert.deepEqual(
    JSON.parse(/^CurrentVoters: (.*)/m.exec(status)[1]).map(({ id, endpoints }) => [id, endpoints]),
    cluster.nodes.map(({ nodeId, bootstrapServers }) => [nodeId, [`PLAINTEXT://${bootstrapServers}`]]),
  );
  const [, ...rows] = (await kafka("metadata-quorum describe --replication")).split("\n");
  assert.deepEqual(
    rows.map((row) => /^(\d) [\w-]{22} \d+ 0 \d{13} \d{13} (\w+)$/.exec(row).slice(1).join(" ")).sort(),
    nodes.map(({ id }) => `${id} ${id === leaderId ? "Leader" : "Follower"}`),
  );
});

toolTest("Kafka's tools show a node's absence, cancel a move to it, and give it back its partitions", async () => {
  using directory = temporaryDirectory();
  const [survivor, away] = cluster.nodes;
  await createTopic("thin", [2, 1, 3], [1, 3, 2]);
  await createTopic("stuck", [1]);
  const plan = jsonFile(directory, { partitions: [{ topic: "stuck", partition: 0, replicas: [2] }] });
  await untilWhole();
  await away.stop();
  try {
    const thin = await kafka("topics --describe --under-replicated-partitions --topic thin", survivor);
    assert.deepEqual(thin.split("\n").map((line) => line.split(" Elr:")[0]), [
      "Topic: thin Partition: 0 Leader: 1 Replicas: 2,1,3 Isr: 1,3",
      "Topic: thin Partition: 1 Leader: 1 Replicas: 1,3,2 Isr: 1,3",
    ]);
    // The tool itself refuses to move anything to a broker that is down.
    await call(alterPartitionReassignmentsApi, {
      topics: [{ name: "stuck", partitions: [{ partitionIndex: 0, replicas: [2] }] }],
    });
    assert.match(
      await kafka("reassign-partitions --list", survivor),
      /^stuck-0: replicas: 2,1\. adding: 2\. removing: 1\.$/m,
    );
    const cancel = `reassign-partitions --cancel --reassignment-json-file ${plan} --preserve-throttles`;
    assert.match(await kafka(cancel, survivor), /Successfully cancelled partition reassignment for: stuck-0/);
  } finally {
    await away.restart();
  }
  await untilWhole();
  assert.match(
    await kafka("leader-election --election-type preferred --all-topic-partitions"),
    /Successfully completed.*thin-0/,
  );
  assert.match(
    await kafka("leader-election --election-type preferred --topic thin --partition 0"),
    /^Valid replica already elected/,
  );
});

interopTest(
  "the Java client and kcat produce and consume in groups across a leader's kill -9",
  [...java.needs, "kcat"],
  async () => {
    const topic = "payments";
    const kcat = (args) => new Process(["kcat", "-b", cluster.bootstrapServers, "-E", ...args.split(" ")]);
    await using driver = await Driver.start(java, cluster);
    await using member = await Member.start(java, cluster);
    await createTopic(topic, [1, 2, 3], [2, 3, 1], [3, 1, 2]);
    await member.join({ topic });
    await using kcatMember = kcat(`-G kcat -u -X auto.offset.reset=earliest -X fetch.wait.max.ms=100 ${topic}`);
    await using kcatProducer = kcat(`-P -t ${topic} -X enable.idempotence=true -X sticky.partitioning.linger.ms=0`);

    const sent = [];
    const sendRound = (round) => {
      // Long, because kcat reads its input a whole buffer at a time.
      const valuesOf = (client) =>
        Array.from({ length: 300 }, (_, index) => `${client} ${round} ${index}`.padEnd(200, "."));
      sent.push(...valuesOf("java"), ...valuesOf("kcat"));
      kcatProducer.write(valuesOf("kcat").map((value) => `${value}\n`).join(""));
      return produce(driver, topic, valuesOf("java").map((value, index) => record({ partition: index % 3, value })));
    };
    const received = () => [member.records.map(({ value }) => atob(value)), kcatMember.stdout.split("\n").slice(0, -1)];

    await sendRound(0);
    await eventually(() => assert(received().every((values) => values.some((value) => value.startsWith("kcat")))));
    await member.commit();
    const [leaderId] = await driver.call("listLeaders", { topic });
    const leader = cluster.nodes.find(({ nodeId }) => nodeId === leaderId);
    try {
      await Promise.all([sendRound(1), leader.kill()]);
      await sendRound(2);
      kcatProducer.closeInput();
      await kcatProducer.succeed();
      await eventually(() => received().forEach((values) => assert.deepEqual(values.toSorted(), sent.toSorted())));
      await member.commit();
      const end = await driver.call("findOffset", { topic, timestamp: -1 });
      assert.equal(await driver.call("fetchCommitted", { group: topic, topic }), end);
    } finally {
      await leader.restart();
    }
    await untilWhole();
  },
);

/** What the usual recipes add to Kafka's own file, for each of three brokers on one machine. */
const RECIPES = {
  zookeeper: (index, { port }) => [`broker.id=${index}`, `listeners=PLAINTEXT://localhost:${port}`],
  kraft: (index, { port }) => [
    `node.id=${index}`,
    `listeners=PLAINTEXT://localhost:${port},CONTROLLER://localhost:${port + 10}`,
    `advertised.listeners=PLAINTEXT://localhost:${port}`,
    `controller.quorum.voters=${[0, 1, 2].map((id) => `${id}@localhost:${port - index + id + 10}`).join()}`,
    "offsets.topic.replication.factor=3",
    "default.replication.factor=3",
    "min.insync.replicas=2",
  ],
};

for (const [name, recipe] of Object.entries(RECIPES)) {
  interopTest(`three ${name} files and the cluster flags make a cluster`, ["kcat"], async () => {
    using directory = temporaryDirectory();
    await using processes = new AsyncDisposableStack();
    const ports = freeClusterPorts();
    const peers = ports.map(({ peerPort }) => `127.0.0.1:${peerPort}`).join();
    const nodes = ports.map((each, index) => {
      const file = join(directory.path, `server-${index}.properties`);
      Deno.writeTextFileSync(file, [fixture(name), ...recipe(index, each), `log.dirs=logs-${index}`].join("\n"));
      const flags = ["--cluster", name, "--expect", "3", "--peers", peers];
      const env = { RIVULET_CLUSTER_SECRET: "the secret of this recipe" };
      return processes.use(
        new Process([...RIVULET_FROM_SOURCE, "serve", file, ...flags], { cwd: directory.path, env }),
      );
    });
    for (const node of nodes) await node.until("its ready line", () => node.stderr.includes(" is ready: "));

    const kcat = (index, args, input?) =>
      run(["kcat", "-b", `127.0.0.1:${ports[index].port}`, "-t", "orders", ...args], { input });
    await kcat(0, ["-P"], "hello\n");
    assert.equal((await kcat(1, ["-C", "-c", "1"])).stdout, "hello\n");
    const { brokers, topics: [{ partitions: [{ isrs }] }] } = JSON.parse((await kcat(2, ["-L", "-J"])).stdout);
    assert.deepEqual(
      brokers.map(({ id, name }) => `${id} ${name.split(":")[1]}`).sort(),
      ports.map(({ port }, id) => `${id} ${port}`),
    );
    assert.equal(isrs.length, 3);
  });
}
