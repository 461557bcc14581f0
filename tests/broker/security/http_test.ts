import assert from "node:assert/strict";
import { startBroker } from "../../../mod.ts";
import { temporaryDirectory } from "../../support/real.ts";
import { basic } from "../../support/sasl.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

Deno.test("a page of another site gets nothing, by its own name for this machine or by ours", async () => {
  using sim = await simulateBroker();
  const status = async (url, headers = {}) =>
    (await sim.machine.listeners.get(8082).respond(new Request(url, { headers }), { host: "127.0.0.1" })).status;
  for (
    const headers of [{ origin: "https://shop.example" }, { origin: "null" }, { origin: "http://localhost:3000" }, {
      "sec-fetch-site": "cross-site",
    }]
  ) assert.equal(await status("http://localhost:8082/topics", headers), 403);
  assert.equal(await status("http://rebound.example:8082/topics", { origin: "http://rebound.example:8082" }), 403);
  for (const host of ["localhost", "127.0.0.1", "[::1]", "box"]) {
    assert.equal(await status(`http://${host}:8082/topics`, { origin: `http://${host}:8082` }), 200);
  }
});

Deno.test("a broker that has had an admin password stays closed without it, until it is told otherwise", async () => {
  using directory = temporaryDirectory();
  const statuses = async (settings) => {
    await using broker = await startBroker({ dataDir: directory.path, port: 0, settings });
    const status = async (headers) => {
      const response = await fetch(`${broker.httpUrl}/topics`, { headers });
      await response.body.cancel();
      return response.status;
    };
    return [await status({}), await status(basic("admin", "hunter2"))];
  };
  assert.deepEqual(await statuses({ "admin.password": "hunter2" }), [401, 200]);
  assert.deepEqual(await statuses({}), [401, 200]);
  assert.deepEqual(await statuses({ "allow.anonymous": true }), [200, 200]);
});
