/** A site that is upgraded goes on from the progress that its earlier release stored. */
import assert from "node:assert/strict";
import { startRivulet } from "../../scripts/harness/processes.ts";
import { getJson } from "../cli/support.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { fetchCommitted } from "../support/transactions.ts";
import { eventually } from "./broker.ts";
import { releasedCommand, RELEASES } from "./releases.ts";
import { interopTest } from "./toolchains.ts";

for (const release of RELEASES) {
  interopTest(
    `the progress of ${release.version} moves to its partition, and nothing is sent twice`,
    ["git", "tar"],
    async () => {
      await using remote = await realBroker();
      const admin = await remote.connect();
      await admin.createTopic("__rivulet_uplink", { partitions: 50, configs: { "cleanup.policy": "compact" } });
      using directory = temporaryDirectory();
      const properties = { "uplink.bootstrap.servers": remote.bootstrapServers, "uplink.topics": "orders" };
      for (const [turn, command] of [await releasedCommand(release), undefined, undefined].entries()) {
        await using site = await startRivulet({ command, dataDir: directory.path, properties });
        await (await fetch(`${site.httpUrl}/topics/orders/records`, { method: "POST", body: `${turn}` })).text();
        await eventually(async () => {
          const { state, backlog, problems = [] } = await getJson(site, "/uplink");
          assert.deepEqual([state, backlog, problems], ["forwarding", 0, []]);
        }, 30_000);
      }
      assert.deepEqual((await fetchCommitted(admin, "orders", 0)).records.map(({ value }) => value), ["0", "1", "2"]);
    },
  );
}
