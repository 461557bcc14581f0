import assert from "node:assert/strict";
import { toWire } from "../../../protocol/acl.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { realBroker } from "../../support/real.ts";
import { basic, logIn, setPassword } from "../../support/sasl.ts";
import { eventually } from "../broker.ts";
import { browserTest, follow, HTML, NDJSON, numbers, photograph, post, press, sees } from "./browser.ts";

const rows = (page) => page.locator("tbody tr").allInnerTexts().then((all) => all.map((row) => row.split("\t")));
const lags = async (page) => (await rows(page)).map((cells) => [cells[0], cells.at(-1)]);
const focused = (page) => page.evaluate("document.activeElement.textContent");

browserTest("the console's groups and logins", async (t, open) => {
  await using broker = await realBroker({ "admin.password": "hunter2", "site.name": "shop-7" });
  const asAdmin = (path, body, headers) => post(broker, path, body, { ...basic("admin", "hunter2"), ...headers });
  const commit = (group, place) => asAdmin(`/groups/${encodeURIComponent(group)}/reset`, JSON.stringify(place));
  await asAdmin("/topics", '{"name":"orders"}');
  await asAdmin("/topics", '{"name":"wages","partitions":2}');
  const page = await open(broker.httpUrl, {
    httpCredentials: { username: "admin", password: "hunter2" },
    timezoneId: "Asia/Kolkata",
  });

  await t.step("names the site, the version and the user", async () => {
    for (const text of ["shop-7", /^Version \d+\.\d+\.\d+/, "Logged in as admin", "UTC+5:30"]) await sees(page, text);
    assert.equal(await page.getByRole("link", { name: "Fleet" }).count(), 0);
  });

  await t.step("counts records in a partition without a commit, and lists the laggard first", async () => {
    await commit(HTML, { topic: "orders", to: "latest" });
    await commit("payroll", { topic: "wages", partition: 0, to: "latest" });
    await asAdmin("/topics/wages/records?partition=1", numbers(0, 5000).join("\n"), NDJSON);
    await follow(page, "Groups");
    await eventually(async () => assert.deepEqual(await lags(page), [["payroll", "5,000"], [HTML, "0"]]));
    await photograph(page, "groups");
    await follow(page, "payroll");
    await sees(page, "5,000 records");
    assert.deepEqual((await rows(page))[0], ["wages", "No commit (1)", "–", "–", "5,000"]);
    await photograph(page, "group");
  });

  await t.step("resets a group only after asking", async () => {
    await press(page, "Reset offsets");
    await page.getByLabel("Go on from").selectOption("latest");
    await photograph(page, "reset");
    await press(page, "Cancel");
    await press(page, "Reset offsets");
    for (let polls = 0; polls < 2; polls++) await page.waitForResponse(/groups/);
    assert.equal(await page.getByLabel("Go on from").inputValue(), "earliest");
    await page.reload();
    await sees(page, "5,000 records");
    await press(page, "Reset offsets");
    await page.getByLabel("Go on from").selectOption("latest");
    await press(page, "Reset");
    await sees(page, "The offsets have been reset.");
    await sees(page, /^0 records$/);
    await press(page, "Reset offsets");
    await page.getByLabel("Go on from").selectOption("time");
    await page.getByLabel("Local time (now UTC+5:30)").fill("2020-01-01T00:00");
    await press(page, "Reset");
    await sees(page, "5,000 records");
  });

  await t.step("does not say that a queue has no readers while a script holds a job", async () => {
    await asAdmin("/groups/printers/take?topic=wages");
    await page.goto(`${broker.httpUrl}/#/groups/printers`);
    await sees(page, "No members");
    await sees(page, "some may be at work");
  });

  await t.step("shows a group whose name is HTML as text", async () => {
    await follow(page, "Groups");
    await follow(page, HTML);
    await sees(page, "Committed");
    assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), HTML);
    assert.equal(await page.locator("main :is(img, b)").count(), 0);
  });

  await t.step("tells a user with few ACLs what is not allowed, and that a hidden topic's lag is unknown", async () => {
    const admin = await logIn(await broker.connect(), "admin", "hunter2");
    await setPassword(admin, "till", "secret");
    const creations = [["topic", "orders"], ["group", "payroll"]].map(([resourceType, resourceName]) => {
      const rule = { principal: "User:till", host: "*", permission: "allow", operation: "Describe" };
      const acl = toWire({ ...rule, resourceType, resourceName, patternType: "literal" });
      return { ...acl, resourcePatternType: acl.patternType };
    });
    await admin.call(createAclsApi, { creations });
    const till = await open(broker.httpUrl, { httpCredentials: { username: "till", password: "secret" } });
    await sees(till, "You may not see the cluster’s health");
    await sees(till, "Logged in as till");
    await follow(till, "Groups");
    await eventually(async () => assert.deepEqual(await lags(till), [["payroll", "unknown"]]));
    await follow(till, "payroll");
    await sees(till, "a topic that you may not see");
    await photograph(till, "group-hidden");
    await follow(till, "Topics");
    await sees(till, "orders");
    assert.equal(await till.getByText("wages").count(), 0);
    await follow(till, "orders");
    await sees(till, "You do not have access to this");
    await till.close();
  });

  await t.step("does not suggest that there are no groups while their coordinators are away", async () => {
    await page.route("**/groups", (route) => route.fulfill({ json: { groups: [], complete: false } }));
    await follow(page, "Groups");
    await sees(page, "some groups may be missing");
    assert.equal(await page.getByText("No groups to show").count(), 0);
    await page.unrouteAll({ behavior: "wait" });
  });

  await t.step("answers a refused login with a page", async () => {
    const stranger = await open(broker.httpUrl, { httpCredentials: { username: "admin", password: "wrong" } });
    await sees(stranger, "Log in to see this console");
    await photograph(stranger, "login");
    await stranger.close();
  });

  await t.step("keeps a table's filter, its page and the focus across paging and Back", async () => {
    await Promise.all(numbers(100, 52).map((name) => commit(`till-${name}`, { topic: "orders", to: "latest" })));
    await follow(page, "Groups");
    await page.getByLabel("Filter groups").pressSequentially("till");
    await sees(page, "1–50 of 52");
    await page.getByRole("button", { name: "Next" }).press("Enter");
    await sees(page, "51–52 of 52");
    assert.equal(await focused(page), "Next");
    await follow(page, "till-151");
    await sees(page, "Committed");
    await page.goBack();
    await sees(page, "51–52 of 52");
    assert.equal(await page.getByLabel("Filter groups").inputValue(), "till");
    await eventually(async () => assert.equal(await focused(page), "till-151"));
    await page.setViewportSize({ width: 340, height: 700 });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 340);
  });
});
