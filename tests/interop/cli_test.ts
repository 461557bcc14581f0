import assert from "node:assert/strict";
import { Process, RIVULET_FROM_SOURCE, run, startKafka } from "../../scripts/harness/processes.ts";
import { testCommands } from "../cli/any_broker.ts";
import { commandsAt } from "../cli/support.ts";
import { eventually, firstSegment, sharedBroker } from "./broker.ts";
import { toolCommand, toolTest } from "./tools.ts";

const rivulet = sharedBroker({}, /refuses a member with another group.protocol/);
/** Started by the first test that runs, since there may be no Java. */
const kafka = {};
Deno.test.afterAll(() => kafka[Symbol.asyncDispose]?.());

function kafkaTest(name, fn) {
  toolTest(`against Apache Kafka, ${name}`, async () => {
    if (!kafka.pid) Object.assign(kafka, await startKafka({ isShortRun: true }));
    await fn();
  });
}

testCommands(kafka, kafkaTest);

kafkaTest("dump-log reads its segments, and the cluster commands work", async () => {
  const commands = commandsAt(kafka);
  await commands.run("produce stored --compression lz4", "a\nb\n");
  const { stdout } = await run([...RIVULET_FROM_SOURCE, "dump-log", firstSegment(kafka, "stored"), "--print-data-log"]);
  assert.match(stdout, / lz4 [^]*value="b"[^]*2 records in 1 batch, all sound/);
  assert.deepEqual(await commands.json("cluster rebalance"), []);
  assert.deepEqual(await commands.json("cluster elect-leaders"), []);
  assert.match(
    (await commands.attempt("cluster reassign stored --replicas 2")).stderr,
    /^Cannot move .* stored-0: .*2.*\n$/,
  );
});

for (const [broker, test] of [[rivulet, toolTest], [kafka, kafkaTest]]) {
  // The first to join leads a classic group, and shares the partitions out.
  for (const [first, protocol] of [["rivulet", "classic"], ["java", "classic"], ["java", "consumer"]]) {
    test(`consume shares a ${protocol} group with the Java consumer, when ${first} joins first`, async () => {
      const { run, json, start } = commandsAt(broker);
      const name = `${first}-${protocol}`;
      const flags = `--topic ${name} --group ${name} --from-beginning`;
      const java = await toolCommand(`console-consumer ${flags} --command-property group.protocol=${protocol}`, broker);
      const starts = [() => start(`consume ${flags}`), () => new Process(java)];
      const sharesAre = (...sizes) =>
        eventually(async () => {
          const [group] = await json(`groups describe ${name}`);
          assert.deepEqual([group.protocol, group.members.map(({ partitions }) => partitions.length)], [
            protocol,
            sizes,
          ]);
        }, 60_000);

      await run(`topics create ${name} --partitions 2`);
      if (first === "java") starts.reverse();
      await using one = starts[0]();
      await sharesAre(2);
      await using other = starts[1]();
      await sharesAre(1, 1);
      for (const partition of [0, 1]) await run(`produce ${name} --partition ${partition}`, `${partition}\n`);
      await eventually(() => assert.deepEqual([one.stdout, other.stdout].sort(), ["0\n", "1\n"]));
    });
  }
}
