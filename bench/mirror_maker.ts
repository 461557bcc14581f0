/** MirrorMaker 2 as `connect-mirror-maker.sh` starts it, on its defaults: at least once, which is its faster way. */
import { delimiter, join } from "node:path";
import { Process } from "../scripts/harness/command.ts";
import { connectJars, logLevel } from "../scripts/harness/maven.ts";
import { temporaryDirectory } from "../scripts/harness/temporary.ts";
import type { Target } from "./contenders.ts";

const OWN_TOPICS = ["checkpoints.topic", "heartbeats.topic", "offset-syncs.topic"];
const WORKER_TOPICS = ["config.storage", "offset.storage", "status.storage"];

/** Copies a topic under its own name, until `cleanup` is disposed of. */
export async function startMirrorMaker(
  source: Target,
  target: Target,
  topic: string,
  cleanup: AsyncDisposableStack,
): Promise<Process> {
  const directory = await temporaryDirectory(cleanup);
  const file = join(directory, "mm2.properties");
  const lines = [
    "clusters=source,target",
    `source.bootstrap.servers=${source.bootstrapServers}`,
    `target.bootstrap.servers=${target.bootstrapServers}`,
    "source->target.enabled=true",
    "source.consumer.isolation.level=read_committed",
    `topics=${topic}`,
    "replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
    // Their topic appears after the start, and the copying would be restarted for it.
    "emit.heartbeats.enabled=false",
    "replication.factor=1",
    ...[...OWN_TOPICS, ...WORKER_TOPICS].map((name) => `${name}.replication.factor=1`),
  ];
  await Deno.writeTextFile(file, lines.join("\n"));
  const jvm = ["java", "-Xms256m", "-Xmx2g", "-XX:+UseG1GC", `-Djava.io.tmpdir=${directory}`, logLevel("warn")];
  const program = ["-cp", (await connectJars()).join(delimiter), "org.apache.kafka.connect.mirror.MirrorMaker", file];
  return cleanup.use(new Process([...jvm, ...program]));
}
