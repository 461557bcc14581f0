import assert from "node:assert/strict";
import { run } from "../../scripts/harness/processes.ts";
import { kafkaToolCommand } from "./java.ts";
import { interopTest } from "./toolchains.ts";

/** The main classes behind the scripts in Kafka's `bin/`. */
const TOOLS = {
  "acls": "AclCommand",
  "configs": "ConfigCommand",
  "console-consumer": "consumer.ConsoleConsumer",
  "console-producer": "ConsoleProducer",
  "console-share-consumer": "consumer.ConsoleShareConsumer",
  "consumer-groups": "consumer.group.ConsumerGroupCommand",
  "consumer-perf-test": "ConsumerPerformance",
  "dump-log": "DumpLogSegments",
  "get-offsets": "GetOffsetShell",
  "leader-election": "LeaderElectionCommand",
  "log-dirs": "LogDirsCommand",
  "metadata-quorum": "MetadataQuorumCommand",
  "producer-perf-test": "ProducerPerformance",
  "reassign-partitions": "reassign.ReassignPartitionsCommand",
  "share-groups": "consumer.group.ShareGroupCommand",
  "topics": "TopicCommand",
  "transactions": "TransactionsCommand",
};

/** The command for `kafka-<line>`. */
export async function toolCommand(line, { bootstrapServers }) {
  const [tool, ...args] = line.split(" ");
  const target = tool === "dump-log" ? [] : ["--bootstrap-server", bootstrapServers];
  return [...await kafkaToolCommand(TOOLS[tool]), ...target, ...args];
}

/** Runs `kafka-<line>` and returns its output, with the padding of its tables reduced to single spaces. */
export async function runTool(line, broker, input?) {
  const { stdout, stderr } = await run(await toolCommand(line, broker), { input });
  // Several tools report a failure and still exit with zero.
  assert.doesNotMatch(stdout + stderr, /Exception|^Error|\] ERROR /m);
  return stdout.replace(/[ \t]+/g, " ").replace(/^ | $/gm, "").trim();
}

export const toolTest = (name, fn) => interopTest(name, ["java", "mvn"], fn);
