import assert from "node:assert/strict";
import { CONFLUENT_SCRIPTS, REFUSED_SCRIPTS, runScript, STRIMZI_SCRIPTS } from "./proxy_scripts.ts";
import { brokerWith } from "./support.ts";

const TABLES = {
  "works as at Confluent": CONFLUENT_SCRIPTS,
  "works as at Strimzi": STRIMZI_SCRIPTS,
  "is refused": REFUSED_SCRIPTS,
};

for (const [outcome, scripts] of Object.entries(TABLES)) {
  for (const [name, steps] of Object.entries(scripts)) {
    Deno.test(`${outcome}: ${name}`, async () => {
      using sim = await brokerWith([[]]);
      await runScript(sim.http.send, "sales", steps);
    });
  }
}

Deno.test("a new consumer is told which of its settings have no effect", async () => {
  using sim = await brokerWith([[]]);
  for (
    const [settings, ignored] of [
      [{ "fetch.min.bytes": 1, "consumer.request.timeout.ms": 30_000 }, null],
      [{ "fetch.min.bytes": 512 }, "fetch.min.bytes"],
      [{ "responseMinBytes": -1 }, "responseMinBytes"],
      [{ "enable.auto.commit": true, "consumer.request.timeout.ms": 30_000 }, "consumer.request.timeout.ms"],
    ]
  ) {
    const reply = await sim.http.send("POST", "/consumers/billing", settings);
    assert.deepEqual([reply.status, reply.headers.get("rivulet-ignored")], [200, ignored]);
  }
});
