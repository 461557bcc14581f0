/** franz-go's own tests of share groups, built from its Go module. */
import assert from "node:assert/strict";
import { run } from "../../scripts/harness/processes.ts";
import { assertNoErrorLogged, startCluster } from "./broker.ts";
import { goTests } from "./builds.ts";
import { interopTest } from "./toolchains.ts";

const TESTS = ["TestShareGroup", "TestShareGroupAckOnClose", "TestShareGroupETL", "TestShareGroupOffsetsAdmin"];

interopTest("franz-go's tests of share groups pass against three nodes", ["go"], async () => {
  const program = await goTests("github.com/twmb/franz-go/pkg/kgo");
  // The ETL test's consumers may hand one record back five times, and it then waits in vain for that record.
  await using cluster = await startCluster({ properties: { "group.share.delivery.count.limit": 10 } });
  const env = { KGO_SEEDS: cluster.bootstrapServers, KGO_TEST_RECORDS: "20000", KGO_LOG_LEVEL: "none" };
  const flags = ["-test.v", "-test.parallel=4", `-test.run=^(${TESTS.join("|")})$`];
  const { stdout } = await run([program, ...flags], { env, timeoutMs: 180_000 });
  assert.deepEqual(stdout.match(/(?<=^--- PASS: )\w+/gm).sort(), TESTS);
  assertNoErrorLogged(cluster);
});
