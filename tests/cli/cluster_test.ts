import assert from "node:assert/strict";
import { describeStatus } from "../../cli/cluster/status.ts";
import { freePort, Process, RIVULET_FROM_SOURCE } from "../../scripts/harness/processes.ts";
import { DevCluster, freeClusterPorts } from "../support/dev_cluster.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { cluster, fails, findsProblems, getJson, produce, succeeds, untilStatus } from "./support.ts";

Deno.test("status shows a healthy cluster, and with the report what the loss of a node means", async () => {
  using directory = temporaryDirectory();
  await using dev = new DevCluster(directory.path);
  const nodes = await dev.ready();
  const [first, second] = nodes;
  await produce(first, "orders", "a");
  await untilStatus(first, ({ problems }) => problems.length === 0);
  const healthy = await succeeds(cluster(["status", "--bootstrap-server", first.kafka]));
  assert.match(
    healthy,
    /^Cluster dev is healthy\.\n\nNODE {2}ADDRESS +STATE {2}ROLES +LEADERS {2}REPLICAS {2}VERSION\n/,
  );
  for (const { id, kafka } of nodes) {
    assert.match(healthy, new RegExp(`^${id} {5}${kafka} {2}up {5}broker, voter`, "m"));
  }
  assert.equal(healthy.match(/controller/g).length, 1);
  assert.match(healthy, /\n\n1 partition, with every replica in sync\.\n\nBUSIEST CLIENT .*\n(http .*\n)+$/);
  const json = await succeeds(cluster(["status", "--url", first.httpUrl, "--json"]));
  // A rate changes from one moment to the next.
  const steady = (status) => ({ ...status, busiestClients: status.busiestClients.map(({ clientId }) => clientId) });
  assert.deepEqual(steady(JSON.parse(json)), steady(await getJson(first, "/cluster")));

  Deno.kill(first.pid, "SIGKILL");
  await untilStatus(
    second,
    ({ problems, partitions }) => problems.length === 2 && partitions[0].state === "under-replicated",
  );
  const ailing = await findsProblems(cluster(["status", "--bootstrap-server", `${first.kafka},${second.kafka}`]));
  assert.match(
    ailing,
    /^Cluster dev has 2 problems:\n {2}- Node 1 \(\S+\) is down\n {4}Effect: .+\n {4}Next: .+\n {4}Kind: +node-down, warning\n {2}- 1 partition.* under-replicated\n( {4}.+\n){3}\nNODE/,
  );
  assert.match(ailing, /^orders {2}0 +under-replicated {2}[23] +\d,\d,\d +[23],[23]\n\nRisks:\n {2}- Losing node 2/m);

  const everyNode = nodes.map(({ kafka }) => kafka).join();
  const { code, stdout, stderr } = await cluster(["report", "--bootstrap-server", everyNode]);
  const report = JSON.parse(stdout);
  assert.deepEqual([code, stderr], [0, "The report lacks a node. No answer came from node 1\n"]);
  assert.deepEqual([report.nodes, report.missing].map((list) => list.map(({ nodeId }) => nodeId)), [[2, 3], [1]]);
  assert.match(report.failedRequests.join(), /^Cannot reach /);
  assert(!stdout.includes(Deno.readTextFileSync(`${directory.path}/secret`)));
  await fails(cluster(["report", "--bootstrap-server", first.kafka]), /^Cannot reach /);
});

Deno.test("status says what a node is waiting for", async () => {
  using directory = temporaryDirectory();
  const [{ port, httpPort, peerPort }] = freeClusterPorts();
  const flags = `--port ${port} --cluster shop --expect 3 --peers 127.0.0.1:${peerPort}`.split(" ");
  await using _node = new Process([...RIVULET_FROM_SOURCE, "serve", "--data-dir", directory.path, ...flags], {
    env: { RIVULET_CLUSTER_SECRET: "the secret of this shop" },
  });
  const httpUrl = `http://127.0.0.1:${httpPort}`;
  await untilStatus({ httpUrl }, ({ problems }) => /2 more/.test(problems[0]));
  assert.match(
    await findsProblems(cluster(["status", "--url", httpUrl])),
    /^Cluster shop has 1 problem:\n {2}- Waiting for 2 more of the 3 nodes.*\n( {4}.+\n){3}$/,
  );
  await findsProblems(cluster(["status", "--url", httpUrl, "--json"]));
  await fails(cluster(["decommission", "1", "--url", httpUrl]), /^Cannot decommission node 1: The broker is waiting/);
});

Deno.test("status lists the worst partitions first, and only a screenful", () => {
  const partition = (partition, state) => ({ topic: "t", partition, leader: null, replicas: [1], inSync: [], state });
  const partitions = [
    ...Array.from({ length: 60 }, (_, index) => partition(index, "moving")),
    partition(60, "offline"),
  ];
  const lines = describeStatus({
    name: "shop",
    nodes: [],
    partitions,
    problems: [],
    risks: [],
    dropped: { records: 0 },
  }, "box");
  assert.deepEqual(lines.slice(2, 4), [
    "TOPIC  PARTITION  STATE    LEADER  REPLICAS  IN SYNC",
    "t      60         offline  none    1         none",
  ]);
  assert.equal(lines.at(-1), "and 11 more, which --json lists");
});

Deno.test("a node is decommissioned through its own port, and followed through the others", async () => {
  using directory = temporaryDirectory();
  await using dev = new DevCluster(directory.path);
  const [first, , third] = await dev.ready();
  await produce(first, "orders", "a");
  const output = await succeeds(cluster(["decommission", "3", "--bootstrap-server", third.kafka]));
  assert.match(
    output,
    /^Decommissioning node 3\..*\n(Node 3 [^.]*\n| {2}Problem: .*\n)*Node 3 has left the cluster\..*\n$/,
  );
  await untilStatus(first, ({ nodes, problems }) => nodes.length === 2 && problems.length === 0);
  await dev.until("the end of node 3", () => dev.stdout.includes("Node 3 has ended"));
  assert.match(dev.stdout, /\[node 3\] \S+ INFO +Stopped, as this node has been decommissioned/);
  assert.match(dev.stdout, /Node 3 has ended \(exit code 0\)/);
});

Deno.test("a refusal or a wrong address is one line", async () => {
  await using broker = await realBroker();
  await using stranger = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    () => Response.json({ nodes: 3 }),
  );
  const url = ["--url", broker.httpUrl];
  assert.match(await succeeds(cluster(["status", ...url])), /^This broker runs alone, and is healthy\./);
  for (
    const [args, line] of [
      [["decommission", "1", ...url], /^Cannot decommission node 1: Node 1 is the last broker; add another first/],
      [["decommission", "7", ...url], /has no node 7/],
      [["decommission", "../1", ...url], /give a node's id/],
      [["status", "--url", `127.0.0.1:${freePort()}`], /^Cannot reach http:\S+ Connection refused; check that/],
      [["status", "--url", broker.bootstrapServers], /^Cannot reach .* --url names its HTTP port/],
      [["status", "--url", `127.0.0.1:${stranger.addr.port}`], /is not Rivulet/],
      [["status", "--url", "file:///status"], /^--url: .* no HTTP address/],
      [["status", "--bootstrap-server", "localhost"], /^Cannot use "localhost" as a broker's address: write host:port/],
      [["status", ...url, "--bootstrap-server", broker.bootstrapServers], /cannot be used with/],
    ]
  ) assert.equal(await fails(cluster(args), line), "");
});

Deno.test("every cluster command has help with examples", async () => {
  for (const name of ["status", "decommission", "reset-identity", "recover"]) {
    assert.match(await succeeds(cluster([name, "--help"])), new RegExp(`^Examples:\n  rivulet cluster ${name}`, "m"));
  }
});
