import assert from "node:assert/strict";
import { join } from "node:path";
import { startBroker } from "../../mod.ts";
import { temporaryDirectory } from "../support/real.ts";
import { runTool, toolTest } from "./tools.ts";

toolTest("the Java producer logs in again in time, and is never disconnected", async () => {
  using directory = temporaryDirectory();
  const lines = [];
  const log = (line) => lines.push(line);
  await using broker = await startBroker({
    logger: { debug() {}, info: log, warn: log, error: log },
    settings: { "admin.password": "hunter2", "connections.max.reauth.ms": 3000 },
  });
  const config = join(directory.path, "client.properties");
  Deno.writeTextFileSync(
    config,
    `security.protocol=SASL_PLAINTEXT
    sasl.mechanism=SCRAM-SHA-512
    sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="admin" password="hunter2";`,
  );
  const load = "--topic orders --num-records 80 --throughput 10 --record-size 10";
  const output = await runTool(`producer-perf-test ${load} --print-metrics --command-config ${config}`, broker);
  assert.match(output, /^80 records sent/m);
  assert.match(output, /successful-reauthentication-total.*: [1-9]/);
  assert.match(output, /failed-reauthentication-total.*: 0/);
  assert.doesNotMatch(lines.join("\n"), /Closing the connection/);
});
