import assert from "node:assert/strict";
import { KAFKA_VERSION } from "../../scripts/harness/maven.ts";
import { run } from "../../scripts/harness/processes.ts";
import { commandsAt } from "../cli/support.ts";
import { sharedBroker } from "./broker.ts";
import { javaProgram } from "./builds.ts";
import { interopTest } from "./toolchains.ts";
import { runTool, toolTest } from "./tools.ts";

const broker = sharedBroker();
const rivulet = commandsAt(broker);
const kafka = (line) => runTool(line, broker);

toolTest(
  "kafka-share-groups places, describes and deletes a group that kafka-console-share-consumer reads",
  async () => {
    const groups = (args) => kafka(`share-groups ${args} --group printers`);
    await rivulet.run("produce --topic letters", "a\nb\nc\n");
    await groups("--reset-offsets --topic letters --to-earliest --execute");
    assert.match(await groups("--describe"), /^printers letters 0 0 3$/m);
    assert.equal(await kafka("console-share-consumer --group printers --topic letters --max-messages 3"), "a\nb\nc");
    assert.match(await groups("--describe"), /^printers letters 0 3 0$/m);
    assert.match(await kafka("share-groups --list --state"), /^printers Empty$/m);
    assert.match(await groups("--delete-offsets --topic letters"), /^letters Successful$/m);
    assert.match(await groups("--delete"), /was successful/);
  },
);

interopTest(
  "Java's share consumers accept, release and reject records of one partition",
  ["java", "javac", "mvn"],
  async () => {
    const command = await javaProgram([`org.apache.kafka:kafka-clients:${KAFKA_VERSION}`], "ShareWorkers");
    const values = ["first", "again", "bad", "last"];
    await rivulet.run("produce --topic jobs", values.map((value) => `${value}\n`).join(""));
    await rivulet.run("groups reset-offsets workers --share --topic jobs --to-earliest --yes");
    const { stdout } = await run([...command, broker.bootstrapServers, "workers", "jobs", `${values.length}`]);
    assert.deepEqual(stdout.trim().split("\n").sort(), ["again 1", "again 2", "bad 1", "first 1", "last 1"]);
    const [{ state, lag, offsets }] = await rivulet.json("groups describe workers");
    assert.deepEqual([state, lag, offsets[0].committed], ["Empty", 0, 4]);
  },
);
