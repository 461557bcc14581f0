import assert from "node:assert/strict";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../../scripts/harness/brokers.ts";
import { startRivuletCluster } from "../../../scripts/harness/clusters.ts";
import { Process } from "../../../scripts/harness/command.ts";
import { freePort } from "../../../scripts/harness/ports.ts";
import { toWire } from "../../../protocol/acl.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { brokerWithLoss } from "../../support/broker_with_loss.ts";
import { realBroker, temporaryDirectory } from "../../support/real.ts";
import { basic, logIn, setPassword } from "../../support/sasl.ts";
import { eventually } from "../broker.ts";
import { browserTest, follow, HTML, NDJSON, numbers, post, sees } from "./browser.ts";
import { commandsAt } from "../../cli/support.ts";

browserTest("the console tells a user with few ACLs what is not allowed", async (_, open) => {
  await using broker = await realBroker({ "admin.password": "hunter2" });
  const admin = await logIn(await broker.connect(), "admin", "hunter2");
  await setPassword(admin, "till", "secret");
  const acl = toWire({
    principal: "User:till",
    host: "*",
    permission: "allow",
    operation: "Describe",
    resourceType: "topic",
    resourceName: "orders",
    patternType: "literal",
  });
  await admin.call(createAclsApi, { creations: [{ ...acl, resourcePatternType: acl.patternType }] });
  for (const topic of ["orders", "wages"]) {
    await post(broker, `/topics/${topic}/records`, "1", basic("admin", "hunter2"));
  }

  const page = await open(broker.httpUrl, { httpCredentials: { username: "till", password: "secret" } });
  await sees(page, "You may not see the cluster’s health");
  await follow(page, "Topics");
  await sees(page, "orders");
  assert.equal(await page.getByText("wages").count(), 0);
  await follow(page, "orders");
  await sees(page, "You do not have access to this");
});

browserTest("the console says what a node waits for", async (_, open) => {
  using directory = temporaryDirectory();
  const [port, httpPort, peerPort] = [freePort(), freePort(), freePort()];
  await using _node = new Process([
    ...RIVULET_FROM_SOURCE,
    "serve",
    ...["--cluster=site", "--expect=3", `--peers=127.0.0.1:${peerPort}`, `--peer-port=${peerPort}`],
    ...[`--data-dir=${directory.path}`, `--port=${port}`, `--http-port=${httpPort}`],
  ], { env: { RIVULET_CLUSTER_SECRET: crypto.randomUUID() } });
  const url = `http://127.0.0.1:${httpPort}`;
  await eventually(async () => (await fetch(`${url}/healthz`)).text());

  const page = await open(url);
  await sees(page, "This node is not ready");
  await sees(page, /^Waiting for /);
});

browserTest("the console shows a loss with its effect and the next step", async (_, open) => {
  await using broker = await brokerWithLoss();
  const page = await open(broker.httpUrl);
  await sees(page, "Records have been lost");
  await sees(page, "Offsets 0 to 2 of orders-0 were damaged");
  await sees(page, /readers pass over them\. .* rivulet cluster acknowledge\.$/);
});

browserTest("the console puts a lost node first, and says when its own is lost and back", async (_, open) => {
  await using cluster = await startRivuletCluster();
  const [own, , other] = cluster.nodes;
  await post(own, "/topics", '{"name":"orders","partitions":60}');
  const page = await open(own.httpUrl);
  await sees(page, "All 3 nodes are up");

  await other.kill();
  await sees(page, new RegExp(`^Node ${other.nodeId} .* is down$`));
  await sees(page, /^\d+ partitions are under-replicated$/);
  await follow(page, "orders-0");
  await page.getByRole("img", { name: `Node ${other.nodeId}, out of sync` }).first().waitFor();
  await sees(page, "1–50 of 60");

  await own.kill();
  await sees(page, "This node is not answering");
  await own.restart();
  await sees(page, "The site needs attention");
});

browserTest("the console shows an uplink's backlog while its remote is away, and then its success", async (_, open) => {
  const port = freePort();
  await using broker = await startRivulet({
    properties: { "uplink.bootstrap.servers": `127.0.0.1:${port}`, "uplink.topics": ".*" },
  });
  await post(broker, "/topics/orders/records", "1");
  const page = await open(broker.httpUrl);
  await sees(page, /The uplink is down: Cannot reach/);
  await sees(page, /^Last error, .*nothing listens there/);
  await using _remote = await startRivulet({ port });
  await sees(page, /^Forwarding$/);
  await sees(page, /^0 records$/);
});

browserTest("the console's groups", async (t, open) => {
  await using broker = await startRivulet();
  await post(broker, "/topics/orders/records", numbers(0, 20_004).join("\n"), NDJSON);
  const page = await open(broker.httpUrl);
  await t.step("shows a share group, with its start offsets", async () => {
    await commandsAt(broker).run("groups reset-offsets workers --share --topic orders --to-offset 4 --yes");
    await follow(page, "Groups");
    await follow(page, "workers");
    await sees(page, "Start offset");
    await sees(page, "Share group");
  });

  await t.step("shows a group whose name is HTML, with its lag", async () => {
    await post(broker, `/groups/${encodeURIComponent(HTML)}/reset`, '{"topic":"orders","offset":4}');
    await follow(page, "Groups");
    await follow(page, HTML);
    await sees(page, "20,000 records");
    assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), HTML);
    assert.equal(await page.locator("main :is(img, b)").count(), 0);
  });
});
