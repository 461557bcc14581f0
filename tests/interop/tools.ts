import assert from "node:assert/strict";
import { kafkaClasspath } from "../../scripts/harness/maven.ts";
import { run } from "../../scripts/harness/processes.ts";
import { JAVA } from "./builds.ts";
import { interopTest } from "./toolchains.ts";

/** The main classes behind the scripts in Kafka's `bin/`. */
const TOOLS = {
  "acls": "org.apache.kafka.tools.AclCommand",
  "configs": "org.apache.kafka.tools.ConfigCommand",
  "console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
  "console-producer": "org.apache.kafka.tools.ConsoleProducer",
  "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
  "consumer-perf-test": "org.apache.kafka.tools.ConsumerPerformance",
  "dump-log": "org.apache.kafka.tools.DumpLogSegments",
  "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
  "leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
  "log-dirs": "org.apache.kafka.tools.LogDirsCommand",
  "metadata-quorum": "org.apache.kafka.tools.MetadataQuorumCommand",
  "producer-perf-test": "org.apache.kafka.tools.ProducerPerformance",
  "reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
  "topics": "org.apache.kafka.tools.TopicCommand",
  "transactions": "org.apache.kafka.tools.TransactionsCommand",
};

/** The command for `kafka-<line>`. */
export async function toolCommand(line, { bootstrapServers }) {
  const [tool, ...args] = line.split(" ");
  const target = tool === "dump-log" ? [] : ["--bootstrap-server", bootstrapServers];
  return [...JAVA, "-cp", await kafkaClasspath(), TOOLS[tool], ...target, ...args];
}

/** Runs `kafka-<line>` and returns its output, with the padding of its tables reduced to single spaces. */
export async function runTool(line, broker, input?) {
  const { stdout, stderr } = await run(await toolCommand(line, broker), { input });
  // Several tools report a failure and still exit with zero.
  assert.doesNotMatch(stdout + stderr, /Exception|^Error|\] ERROR /m);
  return stdout.replace(/[ \t]+/g, " ").replace(/^ | $/gm, "").trim();
}

export const toolTest = (name, fn) => interopTest(name, ["java", "mvn"], fn);
