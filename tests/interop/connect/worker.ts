/** Kafka Connect, and MirrorMaker 2, which is built on it. */
import { join } from "node:path";
import { connectJars } from "../../../scripts/harness/maven.ts";
import { Process } from "../../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../../../scripts/harness/temporary.ts";
import { eventually } from "../broker.ts";
import { javaCommand } from "../java.ts";

const PATIENCE_MS = 180_000;

export const WORKER_PROPERTIES = {
  "exactly.once.source.support": "enabled",
  "offset.flush.interval.ms": 500,
  // Otherwise it searches every class of every jar for plugins.
  "plugin.discovery": "service_load",
  // The broker's own default, where Connect's is 3.
  "config.storage.replication.factor": -1,
  "offset.storage.replication.factor": -1,
  "status.storage.replication.factor": -1,
  "offset.storage.partitions": 2,
  "status.storage.partitions": 2,
  // Tasks would wait five minutes for a worker that has left.
  "scheduled.rebalance.max.delay.ms": 0,
};

export function prefixed(prefix, properties) {
  return Object.fromEntries(Object.entries(properties).map(([key, value]) => [prefix + key, value]));
}

/** `mainClass` is named under `org.apache.kafka.connect`. The worker is killed when `cleanup` is disposed of. */
export async function startWorker(cleanup, mainClass, properties) {
  const directory = await temporaryDirectory(cleanup);
  const file = join(directory, "worker.properties");
  const lines = Object.entries(properties).map(([key, value]) => `${key}=${value}`);
  await Deno.writeTextFile(file, lines.join("\n"));
  const [java, ...args] = await javaCommand(await connectJars(), `org.apache.kafka.connect.${mainClass}`);
  // The codecs unpack themselves into the JVM's temporary directory, and a killed one leaves them behind.
  return cleanup.use(new Process([java, `-Djava.io.tmpdir=${directory}`, ...args, file]));
}

/** Waits for what a worker does in the background. A failure shows its log, which says why it did not. */
export async function untilDone(worker, check) {
  try {
    return await eventually(check, PATIENCE_MS);
  } catch (error) {
    throw worker.failure(error.message);
  }
}
