import assert from "node:assert/strict";
import { join } from "node:path";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { run } from "../../scripts/harness/processes.ts";
import { httpOf } from "../broker/http/support.ts";
import { Site } from "../sim/cluster/site.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { interopTest } from "./toolchains.ts";

const GROUP = 'a"} 1\n\\ \r\t☕';

async function assertAccepted(response) {
  const input = await response.text();
  assert.match(response.headers.get("content-type"), /^text\/plain; version=0\.0\.4/);
  const { stdout, stderr } = await run(["promtool", "check", "metrics"], { input });
  assert.equal(stdout + stderr, "");
  return input;
}

interopTest(
  "promtool accepts a busy broker's metrics, and the manual's rules use only those",
  ["promtool"],
  async () => {
    await using remote = await realBroker();
    await using broker = await realBroker({
      "uplink.bootstrap.servers": remote.bootstrapServers,
      "uplink.topics": "orders",
    });
    const post = async (path, body) => (await fetch(broker.httpUrl + path, { method: "POST", body })).text();
    await post("/topics/orders/records", "1");
    await post(`/groups/${encodeURIComponent(GROUP)}/reset`, JSON.stringify({ topic: "orders", to: "earliest" }));
    await post("/topics/orders", "not JSON");
    await (await broker.connect()).produce("orders", ["2"], { partition: 7 });
    const page = await assertAccepted(await fetch(`${broker.httpUrl}/metrics`));
    for (const name of ["group_lag_records", "kafka_request_errors_total", "http_request_errors_total"]) {
      assert.match(page, new RegExp(`^rivulet_${name}\\{`, "m"));
    }

    using directory = temporaryDirectory();
    const manual = Deno.readTextFileSync(join(PROJECT_ROOT, "docs/monitoring.md"));
    const [config, rules] = Array.from(manual.matchAll(/^```yaml\n([^`]*)/gm), ([, yaml]) => yaml);
    for (const [kind, yaml] of Object.entries({ config, rules })) {
      Deno.writeTextFileSync(join(directory.path, kind), yaml);
      await run(["promtool", "check", kind, join(directory.path, kind)]);
    }
    for (const name of rules.match(/rivulet_\w+/g)) assert.match(page, new RegExp(`^${name}[ {]`, "m"));
  },
);

interopTest("promtool accepts the metrics of a node that waits, and of one in a cluster", ["promtool"], async () => {
  const responses = [];
  {
    using site = new Site({ settings: { expect: 3 } });
    const scrape = () => httpOf(site.boxes[0].machine).send("GET", "/metrics");
    site.addBox().start();
    await site.sleep(5000);
    responses.push(await scrape());
    for (let i = 0; i < 2; i++) site.addBox().start();
    await site.untilHealthy();
    await site.createTopic("orders", { partitions: 3 });
    responses.push(await scrape());
  }
  for (const response of responses) await assertAccepted(response);
});
