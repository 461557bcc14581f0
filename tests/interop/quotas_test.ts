import assert from "node:assert/strict";
import { sharedBroker } from "./broker.ts";
import { runTool, toolTest } from "./tools.ts";

const broker = sharedBroker();
const kafka = (line) => runTool(line, broker);

toolTest("kafka-configs sets a quota, and the Java producer is throttled by it", async () => {
  await kafka("configs --alter --entity-type clients --entity-name chatty --add-config producer_byte_rate=100000");
  assert.match(
    await kafka("configs --describe --entity-type clients"),
    /client-id 'chatty' are producer_byte_rate=100000/,
  );
  // The burst is ten seconds of the rate, so this owes three more, less the time that the producer takes.
  const report = await kafka(
    "producer-perf-test --topic chat --num-records 1300 --record-size 1000 --throughput -1 --print-metrics " +
      "--command-property client.id=chatty",
  );
  assert.match(report, /^1300 records sent/m);
  assert.match(report, /produce-throttle-time-max:\{client-id=chatty\} ?: [1-9]/);
});
