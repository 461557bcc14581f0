/** What needs no browser. tests/interop/console_test.ts has the rest. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import * as fc from "fast-check";
import { bytes, time } from "../../../broker/http/console/page/format.ts";
import { refusalPage } from "../../../broker/http/console/refusal.ts";
import { healthOf } from "../../../broker/http/console/page/health.ts";
import { indentJson } from "../../../broker/http/console/page/indent_json.ts";
import { ratesBetween } from "../../../broker/http/console/page/throughput.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const ask = (sim, path, init = {}) =>
  sim.machine.listeners.get(8082).respond(new Request(`http://localhost:8082${path}`, init), { host: "127.0.0.1" });

Deno.test("every file of the console is served, with a policy that allows no other site and no frame", async () => {
  using sim = await simulateBroker();
  const files = readdirSync(new URL("../../../broker/http/console/page", import.meta.url));
  for (const path of ["/", ...files.map((file) => `/console/${file.replace(/.*\.css$/, "style.css")}`)]) {
    const { status, headers } = await ask(sim, path);
    assert.equal(status, 200, `${path}: is it in sources.ts?`);
    assert.match(headers.get("content-security-policy"), /^default-src 'none';.* frame-ancestors 'none';/);
    assert.doesNotMatch(headers.get("content-security-policy"), /unsafe|\*|http|data:/);
  }
  for (const file of ["files.ts", "..%2Fauthenticate.ts", "constructor"]) {
    assert.equal((await ask(sim, `/console/${file}`)).status, 404);
  }
});

Deno.test("another site may link to the console, and no more", async () => {
  using sim = await simulateBroker();
  const status = async (path, mode, dest, method = "GET") => {
    const headers = { "sec-fetch-site": "cross-site", "sec-fetch-mode": mode, "sec-fetch-dest": dest };
    return (await ask(sim, path, { method, headers })).status;
  };
  assert.equal(await status("/", "navigate", "document"), 200);
  assert.equal(await status("/?utm_source=wiki", "navigate", "document"), 200);
  assert.equal(await status("/", "navigate", "iframe"), 403);
  assert.equal(await status("/", "no-cors", "empty"), 403);
  assert.equal(await status("/", "navigate", "document", "POST"), 403);
  assert.equal(await status("/topics", "navigate", "document"), 403);
  assert.equal(await status("/console/main.ts", "no-cors", "script"), 403);
});

Deno.test("indenting JSON changes nothing but white space", () => {
  assert.equal(indentJson('{"2":9007199254740993,"1":2.50}'), '{\n  "2": 9007199254740993,\n  "1": 2.50\n}');
  assert.equal(indentJson("{not, json}"), "{not, json}");
  const isAsBuiltIn = (value) => assert.equal(indentJson(JSON.stringify(value)), JSON.stringify(value, null, 2));
  fc.assert(fc.property(fc.jsonValue({ maxDepth: 5 }), isAsBuiltIn), { seed: 1 });
});

Deno.test("rates leave out a node that has restarted or just appeared", () => {
  const node = (id, uptimeMs, recordsIn) => ({ id, uptimeMs, recordsIn, recordsOut: 0, bytesIn: 0, bytesOut: 0 });
  const before = { nodes: [node(1, 1000, 10), node(2, 9000, 500)] };
  const after = { nodes: [node(1, 3000, 30), node(2, 100, 600), node(3, 9000, 7000)] };
  assert.equal(ratesBetween(before, after).recordsIn, 10);
});

Deno.test("health is as bad as its worst finding", () => {
  const well = {
    nodes: [{}],
    partitionCount: 1,
    partitions: [],
    problemDetails: [],
    risks: [],
    dropped: { records: 0 },
  };
  const toneOf = (changes) => healthOf({ data: { ...well, ...changes } }).tone;
  assert.equal(toneOf({}), "good");
  assert.equal(toneOf({ risks: ["Losing node 1 would stop the site"] }), "warning");
  assert.equal(toneOf({ problemDetails: [{ kind: "disk-nearly-full", severity: "warning" }] }), "warning");
  assert.equal(toneOf({ problemDetails: [{ kind: "partitions-offline", severity: "critical" }] }), "bad");
  const lost = { kind: "damaged-records", severity: "critical", summary: "Waiting for nothing", loss: {} };
  assert.equal(healthOf({ data: { ...well, problemDetails: [lost] } }).headline, "Records have been lost");
});

Deno.test("sizes and times read well at their edges", () => {
  assert.deepEqual([0, 999, 999_999, 1_234_567, null].map(bytes), ["0 B", "999 B", "1 MB", "1.23 MB", "–"]);
  assert.deepEqual([-1, 2 ** 63].map(time), ["–", "–"]);
});

Deno.test("a refusal's page keeps the status and the challenge, and shows the message as text", async () => {
  const challenge = await refusalPage(Response.json({}, { status: 401, headers: { "www-authenticate": "Basic" } }));
  assert.deepEqual([challenge.status, challenge.headers.get("www-authenticate")], [401, "Basic"]);
  const page = await refusalPage(Response.json({ message: "Host is <b>" }, { status: 403 }));
  assert.match(await page.text(), /<p>Host is &#60;b&#62;\.<\/p>/);
});
