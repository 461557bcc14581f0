/** The console in headless Chromium, against real brokers. */
import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../scripts/harness/brokers.ts";
import { commandsAt } from "../cli/support.ts";
import { startRivuletCluster } from "../../scripts/harness/clusters.ts";
import { Process, run } from "../../scripts/harness/command.ts";
import { freePort } from "../../scripts/harness/ports.ts";
import { toWire } from "../../protocol/acl.ts";
import { createAclsApi } from "../../protocol/messages/create_acls.ts";
import { brokerWithLoss } from "../support/broker_with_loss.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { basic, logIn, setPassword } from "../support/sasl.ts";
import { eventually } from "./broker.ts";
import { interopTest } from "./toolchains.ts";

const HTML = `<img src=x onerror="document.title='hacked'"><b>/50%#?</b>`;
const NDJSON = { "content-type": "application/x-ndjson" };

/** Fails on any script error or breach of the page's policy, and on any request that leaves loopback. */
function browserTest(name, fn) {
  interopTest(name, ["chromium"], async (t) => {
    const executablePath = (await run(["sh", "-c", "command -v chromium"])).stdout.trim();
    await using browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
    const faults = [];
    await fn(t, async (url, options = {}) => {
      const page = await browser.newPage(options);
      page.on("pageerror", (error) => faults.push(error.stack));
      page.on("console", (line) => /^Failed to load resource/.test(line.text()) || faults.push(line.text()));
      page.on(
        "request",
        (request) => /^http:..(127.0.0.1|localhost):/.test(request.url()) || faults.push(request.url()),
      );
      await page.goto(url);
      return page;
    });
    assert.deepEqual(faults, []);
  });
}

async function post({ httpUrl }, path, body, headers = {}) {
  const response = await fetch(httpUrl + path, { method: "POST", body, headers });
  assert(response.ok, await response.text());
}

const sees = (page, text) => page.getByText(text).first().waitFor();
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();
const values = (page) => page.locator("summary > :last-child").allTextContents();
const seesValues = (page, expected) => eventually(async () => assert.deepEqual(await values(page), expected));
const numbers = (first, count) => Array.from({ length: count }, (_, at) => `${first + at}`);

browserTest("the console of one broker", async (t, open) => {
  await using broker = await startRivulet();
  const page = await open(broker.httpUrl);

  await t.step("shows the node, its disk and that there is nothing yet", async () => {
    await sees(page, /^Disk \d+% full$/);
    await follow(page, "Groups");
    await sees(page, "No groups to show");
    await follow(page, "Topics");
    await sees(page, "No topics to show");
  });

  await t.step("creates a topic by keyboard, after saying what is wrong with a name", async () => {
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await page.keyboard.type("no spaces\n");
    assert.match(await page.getByRole("alert").textContent(), /no spaces/);
    await page.keyboard.press("Control+A");
    await page.keyboard.type("orders\n");
    await sees(page, "No records yet");
  });

  await t.step("sends a record, tails it, and shows HTML as text and a large number unrounded", async () => {
    const value = `{"id":9007199254740993,"note":${JSON.stringify(HTML)}}`;
    await press(page, "Send a record");
    await page.getByLabel("Value").fill(value);
    await page.getByLabel("Key").fill(HTML);
    await press(page, "Send");
    await sees(page, "Stored in partition 0 at offset 0");
    await post(broker, `/topics/orders/records?header=${encodeURIComponent(`${HTML}:${HTML}`)}`, HTML);
    await seesValues(page, [HTML, value]);
    for (const summary of await page.locator("summary").all()) await summary.press("Enter");
    const indented = `{\n  "id": 9007199254740993,\n  "note": ${JSON.stringify(HTML)}\n}`;
    await eventually(async () =>
      assert.deepEqual(await page.locator("pre").allTextContents(), [HTML, HTML, HTML, indented])
    );
    assert.equal(await page.locator("main :is(img, b)").count(), 0);
    await press(page, "Resume");
  });

  await t.step("cuts a huge record short, and marks a binary one", async () => {
    await post(broker, "/topics/orders/records", "x".repeat(900_000));
    await post(broker, "/topics/orders/records", new Uint8Array([255, 254, 253]));
    await sees(page, "base64//79");
    await page.locator("summary", { hasText: "xxx" }).click();
    await sees(page, "Only the first 20,000 characters are shown");
    await press(page, "Resume");
  });

  await t.step("keeps only the newest records of a flood, and charts it", async () => {
    await post(broker, "/topics/orders/records?timestamp=4000000000000", numbers(4, 20_000).join("\n"), NDJSON);
    await seesValues(page, numbers(19_954, 50).reverse());
    await follow(page, "Overview");
    await eventually(async () => {
      await post(broker, "/topics/traffic/records", "1");
      assert.match(await page.locator(".figure.in").first().textContent(), /[1-9]/);
    });
    await page.goBack();
  });

  await t.step("seeks by offset and by time, and turns pages", async () => {
    await page.getByLabel("Start").selectOption("offset");
    await page.getByRole("spinbutton", { name: "Offset" }).fill("700");
    await press(page, "Show");
    await seesValues(page, numbers(700, 50));
    await press(page, "Next");
    await seesValues(page, numbers(750, 50));
    await page.getByLabel("Start").selectOption("time");
    await page.getByLabel("Local time").fill("2090-01-01T00:00");
    await press(page, "Show");
    await seesValues(page, numbers(4, 50));
  });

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

  await t.step("fits a phone on every page", async () => {
    await page.setViewportSize({ width: 340, height: 700 });
    const places = {
      "": ".plot canvas",
      topics: "td",
      "topics/orders": "summary",
      "topics/orders/partitions": ".chip",
    };
    for (const [place, content] of Object.entries({ ...places, groups: "td a[href*=groups]" })) {
      await page.goto(`${broker.httpUrl}/#/${place}`);
      await page.locator(content).first().waitFor();
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 340, place);
    }
  });

  await t.step("opens by a link from another site", async () => {
    const link = () =>
      new Response(`<a href="${broker.httpUrl}">Broker</a>`, { headers: { "content-type": "text/html" } });
    await using site = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, link);
    const visitor = await open(`http://localhost:${site.addr.port}`);
    await follow(visitor, "Broker");
    await sees(visitor, "Node 1");
    await visitor.close();
  });
});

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
