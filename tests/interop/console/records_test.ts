/** The record browser, as a technician who looks for a record uses it. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { startRivulet } from "../../../scripts/harness/brokers.ts";
import { run } from "../../../scripts/harness/command.ts";
import { freePort } from "../../../scripts/harness/ports.ts";
import { denoHost } from "../../../host/deno/mod.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { Client } from "../../support/client.ts";
import { silentLogger, temporaryDirectory } from "../../support/real.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { eventually } from "../broker.ts";
import { browserTest, follow, HTML, NDJSON, numbers, photograph, post, press, sees } from "./browser.ts";

const NOON_MS = Date.UTC(2024, 4, 1, 12);
const values = (page) => page.locator("summary > :last-child").allTextContents();
const seesValues = (page, expected) => eventually(async () => assert.deepEqual(await values(page), expected));
const seesOnTop = (page, expected) =>
  eventually(async () => assert.deepEqual((await values(page)).slice(0, expected.length), expected));
const focused = (page) => page.evaluate("document.activeElement.textContent");

browserTest("the console's records", async (t, open) => {
  using directory = temporaryDirectory();
  await using cleanup = new AsyncDisposableStack();
  const properties = { "log.cleaner.backoff.ms": 100, "log.retention.ms": -1 };
  const options = { dataDir: directory.path, port: freePort(), httpPort: freePort(), properties };
  let broker = cleanup.use(await startRivulet(options));
  const client = cleanup.use(await Client.connect(denoHost(silentLogger), { host: "127.0.0.1", port: options.port }));
  const page = await open(broker.httpUrl, { timezoneId: "Asia/Kolkata" });
  const visit = async (place) => {
    await page.goto(`${broker.httpUrl}/#/topics/${place}`);
    // Only the hash changes, so the last topic's controls are still there when `goto` returns.
    await page.getByRole("heading", { level: 1, name: place.split(/[/?]/)[0] }).waitFor();
  };
  const get = async (path) => (await fetch(broker.httpUrl + path)).json();
  const write = (topic, lines, query = "") =>
    post(broker, `/topics/${topic}/records?${query}`, lines.join("\n"), NDJSON);

  await client.createTopic("sales", { partitions: 6 });
  for (const [partition, own] of Map.groupBy(numbers(0, 300), (n) => (n * n + (n >> 2)) % 6)) {
    const records = own.map((n) => ({ key: `till-${n % 100}`, value: n, timestamp: NOON_MS + 1000 * n }));
    await client.produce("sales", records, { partition });
  }

  await t.step("merges six partitions by time, the same way each time, and keeps the focus", async () => {
    await visit("sales");
    await page.getByLabel("Start").selectOption("time");
    await page.getByLabel("Time (UTC+5:30)").fill("2024-05-01T17:31:40");
    await press(page, "Show");
    await seesValues(page, numbers(100, 50));
    await sees(page, "2024-05-01 17:31:40 UTC+5:30");
    await photograph(page, "records-time");
    for (const [button, first] of [["Next", 150], ["Previous", 100], ["Previous", 50], ["Previous", 0], ["Next", 50]]) {
      await press(page, button);
      await seesValues(page, numbers(first, 50));
      assert.equal(await focused(page), button);
    }
    await page.goBack();
    await seesValues(page, numbers(0, 50));
  });

  await t.step("keeps a search and its open record through a reload, Back and a shared address", async () => {
    await page.getByLabel("Start").selectOption("oldest");
    await page.getByLabel("With the key").fill("till-7");
    await press(page, "Show");
    await seesValues(page, ["7", "107", "207"]);
    await page.locator("summary").nth(1).click();
    const isAsLeft = async (page) => {
      await seesValues(page, ["7", "107", "207"]);
      assert.deepEqual(await page.locator("pre").allTextContents(), ["till-7", "107"]);
      assert.equal(await page.getByLabel("With the key").inputValue(), "till-7");
    };
    await page.reload();
    await isAsLeft(page);
    await photograph(page, "records-found");
    await follow(page, "Partitions");
    await page.goBack();
    await isAsLeft(page);
    const colleague = await open(page.url(), { timezoneId: "America/Lima" });
    await isAsLeft(colleague);
    await colleague.close();
  });

  await t.step("keeps a record that was opened in the tail after newer ones have pushed it out", async () => {
    await visit("sales");
    await seesOnTop(page, ["299"]);
    await page.locator("summary").first().click();
    await write("sales", numbers(300, 60));
    await page.reload();
    await seesOnTop(page, ["299", "359"]);
    await sees(page, "Paused");
    await photograph(page, "records-linked");
  });

  await t.step("shows the last records after large ones", async () => {
    await write("large", numbers(0, 200));
    for (const letter of "abc") await post(broker, "/topics/large/records", letter.repeat(900_000));
    await write("large", ["200"]);
    await visit("large");
    await seesOnTop(page, ["200", ...[..."cba"].map((letter) => letter.repeat(200)), "199"]);
    await sees(page, "900 kB");
  });

  await t.step("shows the last records after an aborted transaction", async () => {
    await write("aborted", ["1", "2"]);
    const till = new TransactionalRequests("till");
    await eventually(async () => {
      await client.call(findCoordinatorApi, { keyType: 1, key: "till", coordinatorKeys: ["till"] });
      till.adopt(await till.init()(client));
      assert(till.producer.producerId >= 0);
    });
    assert.equal((await till.produce("aborted", numbers(100, 60))(client)).errorCode, 0);
    await visit("aborted");
    await sees(page, "A transaction that is still open holds back the last 60 offsets");
    assert.equal((await till.end(false)(client)).errorCode, 0);
    // The marker is written after the reply.
    await eventually(async () => assert.equal((await get("/topics/aborted/search")).undecided, undefined));
    await page.reload();
    await seesValues(page, ["2", "1"]);
    await visit("aborted?offset=5");
    await sees(page, "Offset 5 holds no record");
  });

  await t.step("shows the last records after compaction", async () => {
    const configs = { "cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0" };
    await post(broker, "/topics", JSON.stringify({ name: "compacted", configs }));
    await write("compacted", ["-1"], "key=first");
    await write("compacted", numbers(0, 5000), "key=busy");
    await eventually(async () => {
      await write("compacted", ["-2"], "key=last");
      assert.equal((await get("/topics/compacted/records?limit=2")).records[1].offset, 5000);
    });
    await visit("compacted");
    await eventually(async () => assert.deepEqual([...new Set(await values(page))], ["-2", "4999", "-1"]));
  });

  await t.step("shows the last records whatever their dates", async () => {
    await client.createTopic("dates", { partitions: 3 });
    await write("dates", numbers(100, 60), `partition=0&timestamp=${Date.UTC(2099, 0)}`);
    await write("dates", numbers(200, 60), "partition=1");
    await write("dates", numbers(300, 60), "partition=2");
    await write("dates", ["360"], "partition=2&timestamp=0");
    await visit("dates");
    await eventually(async () => assert.deepEqual((await values(page)).slice(0, 3).sort(), ["159", "259", "360"]));
  });

  await t.step("keeps a burst under the tail, and says how much of a flood it passed", async () => {
    await write("burst", ["0"]);
    await visit("burst");
    await seesValues(page, ["0"]);
    await run(["sh", "-c", `seq 1 100 | kcat -P -b ${broker.bootstrapServers} -t burst`]);
    await seesValues(page, numbers(0, 101).reverse());
    await client.produce("burst", numbers(101, 5000));
    await sees(page, "about 4,950 records were passed over");
    await photograph(page, "records-flood");
    await follow(page, "Older records");
    await seesValues(page, numbers(5001, 50).reverse());
    await page.goBack();
    await seesOnTop(page, ["5100"]);
    await client.produce("burst", numbers(5101, 2000));
    await follow(page, "Go back to them");
    await seesValues(page, numbers(5101, 50));
  });

  await t.step("shows control bytes as bytes, and text as text", async () => {
    await post(broker, "/topics/bytes/records?key=%00%00%00%2A", "\0\0\0\0\x07\x12Avro body");
    await post(broker, `/topics/bytes/records?key=a-long-key%0A`, `\x1b[31m${HTML}\u202e`);
    await visit("bytes?open=0:0");
    await sees(page, "Not text, so shown as bytes");
    const keys = await page.locator("summary > :nth-child(4)").allTextContents();
    assert.deepEqual(keys, ["a-long-key0A", "hex00 00 00 2A"]);
    assert.equal((await values(page))[0], `1B[31m${HTML}E2 80 AE`);
    assert.equal(await page.locator("main :is(img, b)").count(), 0);
    await photograph(page, "records-bytes");
    await follow(page, "All with this key");
    await sees(page, "1 found on this page");
  });

  await t.step("says that retention has removed an offset, or that it is yet to come", async () => {
    await write("trimmed", numbers(0, 10));
    const topics = [{ name: "trimmed", partitions: [{ partitionIndex: 0, offset: 7 }] }];
    await client.call(deleteRecordsApi, { topics, timeoutMs: 5000 });
    await visit("trimmed");
    await page.getByLabel("Start").selectOption("offset");
    await page.getByRole("spinbutton", { name: "Offset" }).fill("2");
    await press(page, "Show");
    await sees(page, "Offset 2 has been removed, by retention or a deletion. The next record is at offset 7.");
    await seesValues(page, ["7", "8", "9"]);
    await photograph(page, "records-removed");
    await visit("trimmed?offset=99");
    await sees(page, "trimmed-0 ends at 10");
    await photograph(page, "records-beyond");
  });

  await t.step("keeps a choice that is made in the very frame in which the form appears", async () => {
    await visit("trimmed/partitions");
    await page.getByLabel("Start").waitFor({ state: "detached" });
    await page.evaluate(() =>
      new MutationObserver((_, changes) => {
        const start = document.querySelector(".seek select");
        if (!start) return;
        changes.disconnect();
        Object.assign(start, { value: "offset" }).dispatchEvent(new Event("input"));
      }).observe(document.body, { childList: true, subtree: true })
    );
    await follow(page, "Records");
    await seesValues(page, ["9", "8", "7"]);
    assert.equal(await page.getByLabel("Start").inputValue(), "offset");
  });

  await t.step("shows a search's progress, and can stop it and go on", async () => {
    for (let n = 0; n < 24; n++) await post(broker, "/topics/hay/records", "x".repeat(900_000));
    await post(broker, "/topics/hay/records", `a Needle ${HTML}`);
    const isLater = (url) => url.pathname.endsWith("/search") && url.searchParams.has("cursor");
    await page.route(isLater, () => {});
    await visit(`hay?start=oldest&text=${encodeURIComponent(`needle ${HTML}`)}`);
    await sees(page, /^0 found so far\. \d+ offsets left to search\.$/);
    assert(await page.getByRole("progressbar").evaluate(({ position }) => position > 0.5 && position < 1));
    await photograph(page, "records-searching");
    await press(page, "Stop");
    await page.unroute(isLater);
    await press(page, "Next");
    await seesValues(page, [`a Needle ${HTML}`]);
  });

  await t.step("does not make a deleted topic again by sending to it", async () => {
    await write("doomed", ["1"]);
    await visit("doomed");
    await press(page, "Send a record");
    // The topic goes while the page has yet to notice.
    await page.route("**/doomed/records?*", async (route) => {
      await fetch(`${broker.httpUrl}/topics/doomed`, { method: "DELETE" });
      await route.continue();
    });
    const reply = page.waitForResponse("**/doomed/records?*");
    await press(page, "Send");
    assert.equal((await reply).status(), 404);
    await sees(page, "Not found");
    await photograph(page, "topic-deleted");
    assert(!(await get("/topics")).includes("doomed"));
  });

  await t.step("does not pretend to cancel a record that is on its way", async () => {
    await visit("trimmed");
    await press(page, "Send a record");
    await page.getByLabel("Value").fill("10");
    broker.signal("SIGSTOP");
    try {
      await press(page, "Send");
      await sees(page, "can no longer be cancelled");
      await photograph(page, "send-busy");
      await page.getByRole("button", { name: "Cancel" }).press("Enter");
      for (const _ of [1, 2, 3]) await page.keyboard.press("Escape");
      await page.getByRole("dialog").waitFor();
    } finally {
      broker.signal("SIGCONT");
    }
    await sees(page, "Stored in partition 0 at offset 10");
    await press(page, "Send a record");
    await seesOnTop(page, ["10"]);
    await press(page, "Cancel");
    assert.equal((await get("/topics/trimmed/partitions/0/offsets")).end_offset, 11);
  });

  await t.step("stores a record once when it is sent again after a lost reply", async () => {
    await write("resent", ["1"]);
    await visit("resent");
    await press(page, "Send a record");
    await page.getByLabel("Value").fill("2");
    await page.route("**/resent/records?*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await press(page, "Send");
    await sees(page, "may or may not have been done");
    await press(page, "Send");
    await sees(page, "Stored in partition 0 at offset 1.");
    await press(page, "Send a record");
    await press(page, "Send");
    await seesValues(page, ["2", "2", "1"]);
  });

  await t.step("shows the record of a new partition without waiting long, and marks spaces", async () => {
    const poll = await page.waitForRequest(/resent.search.*timeout=[1-9]/);
    assert(Number(new URL(poll.url()).searchParams.get("timeout")) <= 5000);
    await fetch(`${broker.httpUrl}/topics/resent`, { method: "PATCH", body: '{"partitions":2}' });
    await post(broker, "/topics/resent/records?partition=1", "  ");
    await page.getByText("20 20", { exact: true }).waitFor();
  });

  await t.step("says why a search may miss accented letters, and that an address is wrong", async () => {
    await visit("resent?text=müller");
    await sees(page, "Only A to Z match in either case");
    await visit("resent?time=noon");
    await page.getByLabel("Time (UTC+5:30)").waitFor();
    await sees(page, "Something in this address is wrong");
    await sees(page, /search takes key, text, .* in its query/);
  });

  await t.step("changes a setting and deletes a topic, after asking", async () => {
    await visit("trimmed/settings?settings.filter=retention");
    const change = async (value) => {
      await page.getByRole("dialog").getByLabel("New value").fill(value);
      await press(page, "Change it");
    };
    await page.getByRole("row", { name: /^local.*ms.*has no effect here$/ }).waitFor();
    await press(page, "Change retention.ms");
    await page.getByRole("dialog").getByLabel("New value").fill("7");
    await sees(page, "That is 7 milliseconds.");
    await change("soon");
    assert.match(await page.getByRole("alert").textContent(), /retention\.ms/);
    await photograph(page, "settings-change");
    await change("86400000");
    await sees(page, "24 hours, set for this topic");
    await photograph(page, "settings");
    await press(page, "Change retention.ms");
    await change("");
    await sees(page, "retention.ms is now -1");

    await press(page, "Delete the topic");
    await page.keyboard.type("sales\n");
    await sees(page, "That is not the name of this topic");
    await photograph(page, "settings-delete");
    await page.getByLabel("Type its name").fill("trimmed");
    await press(page, "Delete");
    await page.getByRole("heading", { name: "Topics" }).waitFor();
    assert(!(await get("/topics")).includes("trimmed"));
  });

  await t.step("shows a downlink's copy as read-only", async () => {
    const properties = { "uplink.bootstrap.servers": broker.bootstrapServers, "downlink.topics": "aborted" };
    await using site = await startRivulet({ properties });
    await eventually(async () => assert.match(await (await fetch(`${site.httpUrl}/topics`)).text(), /aborted/));
    const copy = await open(`${site.httpUrl}/#/topics/aborted/settings?settings.filter=policy`);
    await sees(copy, "Read-only: this is the downlink’s copy");
    await sees(copy, "cleanup.policy");
    assert.equal(await copy.getByRole("button", { name: /^(Send|Change)/ }).count(), 0);
    await photograph(copy, "topic-copy");
    await copy.close();
  });

  await t.step("recovers a page of records after a restart", async () => {
    await write("gap", numbers(0, 3));
    await visit("sales?start=oldest");
    await seesValues(page, numbers(0, 50));
    await broker.stop();
    await press(page, "Next");
    await sees(page, "This node did not answer. Trying again");
    await photograph(page, "records-away");
    await Deno.remove(join(directory.path, "gap-0"), { recursive: true });
    broker = cleanup.use(await startRivulet(options));
    await seesValues(page, numbers(50, 50));
  });

  await t.step(
    "shows the last records after a gap of ten billion offsets, and offsets and sizes on a phone",
    async () => {
      await write("gap", ["3", "4"]);
      await page.setViewportSize({ width: 340, height: 700 });
      await visit("gap");
      await seesValues(page, ["4", "3"]);
      await sees(page, "0 : 10000000001");
      assert.equal(await page.locator(".facts dd").nth(1).textContent(), "2");
      await photograph(page, "records-gap");
      await follow(page, "Partitions");
      await sees(page, "next 10,000,000,002");
      await photograph(page, "partitions");
      await follow(page, "Topics");
      await sees(page, /^360 offsets, [\d.]+ kB$/);
      await photograph(page, "topics");
      for (const place of ["sales?time=2024-05-01T12:00:00Z", "gap?offset=0", "sales/settings"]) {
        await visit(place);
        await page.locator("summary, td").first().waitFor();
        assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 340, place);
      }
    },
  );
}, ["kcat"]);
