import assert from "node:assert/strict";
import { startRivulet } from "../../../scripts/harness/brokers.ts";
import { eventually } from "../broker.ts";
import { browserTest, follow, HTML, NDJSON, numbers, post, press, sees } from "./browser.ts";

const values = (page) => page.locator("summary > :last-child").allTextContents();
const seesValues = (page, expected) => eventually(async () => assert.deepEqual(await values(page), expected));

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
    // A slow disk puts a warning with a link above the page.
    if (await page.evaluate("document.activeElement.closest('.strip') !== null")) await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await page.keyboard.type("no spaces\n");
    assert.match(await page.getByRole("alert").textContent(), /no spaces/);
    await page.keyboard.press("Control+A");
    await page.keyboard.type("orders\n");
    await sees(page, "No records to show");
  });

  await t.step("sends a record, tails it, and shows HTML as text and a large number unrounded", async () => {
    const value = `{"id":9007199254740993,"note":${JSON.stringify(HTML)}}`;
    await press(page, "Send a record");
    await page.getByLabel("Value").fill(value);
    await page.getByLabel("Key", { exact: true }).fill(HTML);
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
    await sees(page, "hexFF FE FD");
    await page.locator("summary", { hasText: "xxx" }).click();
    await sees(page, "Only the first 20,000 bytes are shown");
    await press(page, "Resume");
  });

  await t.step("keeps only the newest records of a flood, and charts it", async () => {
    await post(broker, "/topics/orders/records?timestamp=4000000000000", numbers(4, 20_000).join("\n"), NDJSON);
    await eventually(async () => assert.deepEqual((await values(page)).slice(0, 50), numbers(19_954, 50).reverse()));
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
    await page.getByLabel("Time (").fill("2090-01-01T00:00");
    await press(page, "Show");
    await seesValues(page, numbers(4, 50));
  });

  await t.step("fits a phone on every page", async () => {
    await page.setViewportSize({ width: 340, height: 700 });
    const places = {
      "": ".plot canvas",
      topics: "td",
      "topics/orders": "summary",
      "topics/orders/partitions": ".chip",
    };
    for (const [place, content] of Object.entries(places)) {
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
