import assert from "node:assert/strict";
import { startBroker } from "../../../mod.ts";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../../scripts/harness/brokers.ts";
import { startRivuletCluster } from "../../../scripts/harness/clusters.ts";
import { Process } from "../../../scripts/harness/command.ts";
import { freePort } from "../../../scripts/harness/ports.ts";
import { commandsAt } from "../../cli/support.ts";
import { brokerWithLoss } from "../../support/broker_with_loss.ts";
import { realBroker, temporaryDirectory } from "../../support/real.ts";
import { eventually } from "../broker.ts";
import { browserTest, follow, HTML, photograph, post, press, sees } from "./browser.ts";

const LARGE = "x".repeat(100_000);
const SMALL_DISK = { "disk.max.bytes": 4_000_000 };

const headline = (page, name) => page.getByRole("heading", { level: 1, name, exact: true }).waitFor();
const linkState = (page, title) => page.locator(`section:has(> h2:text-is("${title}")) .badge`);
const seesLink = (page, title, text) => linkState(page, title).filter({ hasText: text }).waitFor();
const confirm = async (page, button, verb) => await press(page, button) ?? await press(page, verb);

browserTest("the console of a single node in trouble", async (t, open) => {
  await t.step("says what a node waits for", async () => {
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
    await using page = await open(url);
    await headline(page, "This node is not ready");
    await sees(page, /^Waiting for /);
    await photograph(page, "waiting");
  });

  await t.step("shows a loss with its effect and the next step, until it is acknowledged", async () => {
    await using broker = await brokerWithLoss();
    await using page = await open(broker.httpUrl);
    await headline(page, "Records have been lost");
    await sees(page, "Offsets 0 to 2 of orders-0 were damaged");
    await sees(page, /^\d{4}-.* UTC.*readers pass over them\.$/);
    await sees(page, /^Next: .* rivulet cluster acknowledge\.$/);
    await confirm(page, "Acknowledge", "Take it off the list");
    await headline(page, "All is well");
  });

  await t.step("says what a full disk refuses and what to do, and calls no topic healthy", async () => {
    await using broker = await realBroker(SMALL_DISK);
    await commandsAt(broker).run("topics create orders");
    await commandsAt(broker).run("groups reset-offsets workers --share --topic orders --to-earliest --yes");
    await using page = await open(broker.httpUrl);
    const filling = new AbortController();
    const filled = (async () => {
      const init = { method: "POST", body: LARGE, signal: filling.signal };
      while (true) await (await fetch(`${broker.httpUrl}/topics/orders/records`, init)).text();
    })().catch(() => {});
    await headline(page, "The disk is full, and records are refused").finally(() => filling.abort());
    await filled;
    await sees(page, /^New records are refused until there is room/);
    await sees(page, /^Next: Free some space/);
    await page.locator(".health.bad ~ * .gauge.bad").waitFor();
    await photograph(page, "full");
    await follow(page, "Topics");
    await page.locator("td .badge.bad", { hasText: "Disk full" }).first().waitFor();
    assert.equal(await page.getByText("Healthy").count(), 0);
    await photograph(page, "full-topics");
    await follow(page, "orders");
    await page.locator(".facts .badge.bad", { hasText: "Disk full" }).waitFor();

    await follow(page, "Groups");
    await follow(page, "workers");
    await sees(page, "Share group");
    await sees(page, "Start offset");
  });

  await t.step("shows what a ring buffer drops while the remote is away, and then the uplink's success", async () => {
    const port = freePort();
    using directory = temporaryDirectory();
    const startRemote = () => startBroker({ port, dataDir: directory.path });
    await using remote = await startRemote();
    await using broker = await realBroker({
      ...SMALL_DISK,
      "disk.full.policy": "delete-oldest",
      "uplink.bootstrap.servers": `127.0.0.1:${port}`,
      "uplink.topics": "orders",
    });
    await post(broker, "/topics/orders/records", "1");
    await eventually(async () => assert.equal((await (await fetch(`${broker.httpUrl}/uplink`)).json()).forwarded, 1));
    await remote.stop();
    for (let count = 0; count < 60; count++) await eventually(() => post(broker, "/topics/orders/records", LARGE));
    await using page = await open(broker.httpUrl);
    await headline(page, "Records have been lost");
    await sees(page, "Those that the remote cluster lacks will never reach it");
    await sees(page, /The uplink is down: Cannot reach/);
    await sees(page, /^Last error, .*nothing listens there/);
    await page.getByRole("link", { name: "Open orders" }).waitFor();
    await photograph(page, "dropped");
    // The strip explains its headline, wherever that problem is in the list.
    await page.route("**/cluster", async (route) => {
      const status = await (await route.fetch()).json();
      status.problemDetails.sort((a, b) => Boolean(a.loss) - Boolean(b.loss));
      await route.fulfill({ json: status });
    });
    await page.goto(`${broker.httpUrl}/#/topics`);
    await page.reload();
    assert.match(
      await page.locator(".strip").textContent(),
      /^Records have been lost\. (?!The uplink is down).*orders/,
    );
    await page.unrouteAll({ behavior: "wait" });
    await page.goBack();
    await using _back = await startRemote();
    await seesLink(page, "Uplink", "Forwarding, with 1 problem");
    await sees(page, /^0 records$/);
    await headline(page, "Records have been lost");
  });
});

browserTest("the console of three nodes and their centre", async (t, open) => {
  await using centre = await startRivulet({ properties: { "log.cleaner.enable": false } });
  await post(centre, "/topics", '{"name":"sales","configs":{"cleanup.policy":"compact"}}');
  await post(centre, "/topics/prices/records", "1");
  await using cluster = await startRivuletCluster({
    properties: {
      "site.name": "shop-7",
      "uplink.bootstrap.servers": centre.bootstrapServers,
      "uplink.topics": "sales",
      "uplink.heartbeat.interval.ms": 300,
      "downlink.topics": "prices",
    },
  });
  const [own, second, third] = cluster.nodes;
  await post(own, "/topics", '{"name":"orders","partitions":60}');
  await post(own, "/topics/sales/records?key=1", "1");
  const page = await open(own.httpUrl);
  const fleet = await open(centre.httpUrl);

  await t.step("shows the nodes, both links and, at the centre, the site", async () => {
    await sees(page, "All 3 nodes are up");
    await seesLink(page, "Uplink", /^Forwarding$/);
    await seesLink(page, "Downlink", /^Copying$/);
    await photograph(page, "well");
    await follow(fleet, "Fleet");
    await fleet.getByRole("row", { name: /^shop-7 Healthy .* 3 of 3/ }).waitFor();
    await photograph(fleet, "fleet-well");
  });

  await t.step("shows a record that the remote refuses, with the reason and a link, and resends it", async () => {
    await post(own, "/topics/sales/records", HTML);
    await headline(page, "The remote has refused records");
    await sees(page, /^Refused, 1 record: .*has no key/);
    await page.getByRole("link", { name: "See the records" }).waitFor();
    await photograph(page, "refused");
    await follow(page, "See the records");
    await sees(page, HTML);
    await page.goBack();
    const mend = { method: "PATCH", body: '{"configs":{"cleanup.policy":"delete"}}' };
    await (await fetch(`${centre.httpUrl}/topics/sales`, mend)).text();
    await confirm(page, "Resend", "Resend them");
    await headline(page, "All is well");
    assert.equal(
      await commandsAt(centre).run("consume --topic sales --from-beginning --max-messages 2"),
      `1\n${HTML}\n`,
    );
  });

  await t.step("puts a lost node first", async () => {
    await third.kill();
    await sees(page, new RegExp(`^Node ${third.nodeId} .* is down$`));
    await sees(page, /^\d+ partitions are under-replicated$/);
    await follow(page, "orders-0");
    await page.getByRole("img", { name: `Node ${third.nodeId}, out of sync` }).first().waitFor();
    await sees(page, "1–50 of 60");
    await follow(page, "Overview");
  });

  await t.step("with two of three killed, says that the site takes no records and which to start", async () => {
    await second.kill();
    await headline(page, "The site cannot take records");
    await sees(page, `Start node ${second.nodeId} or ${third.nodeId}:`);
    assert.doesNotMatch(await page.locator(".health").innerText(), /voter|recover|not ready/);
    await photograph(page, "two-down");
    await fleet.getByRole("row", { name: /^shop-7 .*Critical/ }).waitFor();
    await photograph(fleet, "fleet-ill");
  });

  await t.step("greys the rates and the links while its own node is away, and until that serves again", async () => {
    const assertGrey = () =>
      eventually(async () => {
        assert.deepEqual(await page.locator(".figure strong").allTextContents(), ["–", "–", "–", "–"]);
        assert.deepEqual(await page.locator(".link.stale .badge").allTextContents(), ["Unknown", "Unknown"]);
      });
    await Promise.all([second.restart(), third.restart()]);
    await page.reload();
    await seesLink(page, "Uplink", /^Forwarding$/);
    await page.locator(".figure strong", { hasText: /\d/ }).first().waitFor();
    await own.kill();
    await headline(page, "This node is not answering");
    await assertGrey();
    assert.equal(await page.evaluate("getComputedStyle(document.querySelector('li.node')).filter"), "grayscale(1)");
    await photograph(page, "away");

    // Alone, it answers again without serving.
    await Promise.all([second.kill(), third.kill()]);
    const restarted = own.restart();
    await headline(page, "The site cannot take records");
    await assertGrey();
    await photograph(page, "restarted");
    await Promise.all([restarted, second.restart()]);
    await seesLink(page, "Uplink", /^Forwarding$/);
  });

  await t.step("shows a site that has fallen silent, without its last figures", async () => {
    await Promise.all([own.kill(), second.kill()]);
    await fleet.getByRole("row", { name: /^shop-7 Not heard for .*Silent .*(unknown ?){4}$/ }).waitFor();
    await photograph(fleet, "fleet-silent");
  });
});
