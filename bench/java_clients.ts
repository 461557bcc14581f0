/** The load comes from Apache Kafka's Java client, on its defaults. A run fails unless every record is accounted for. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { Process, run } from "../scripts/harness/command.ts";
import { kafkaClasspath, logLevel } from "../scripts/harness/maven.ts";
import type { Target } from "./contenders.ts";

const TIMEOUT_MS = 30 * 60_000;
const PROGRESS_TIMEOUT_MS = 120_000;
/** More records than any run has time for. */
const ENDLESS = 1e11;

/** A class or a source file, and its arguments. */
type Program = (string | number)[];

/** Returns records per second, leaving out the first fifth, during which the client's JVM warms up. */
export async function produce(
  target: Target,
  topic: string,
  records: number,
  recordBytes: number,
): Promise<number> {
  const output = await java(perfTool("ProducerPerformance", target, {
    topic,
    "num-records": records,
    "warmup-records": records / 5,
    "record-size": recordBytes,
    throughput: -1,
  }));
  // Only the two closing lines, for the whole run and for its steady state, have percentiles.
  const [whole, steady] = output.matchAll(/^(\d+) (?:steady state )?records sent, ([\d.]+) records\/sec.*99th/gm);
  assert.equal(Number(whole?.[1]), records, `Not every record was acknowledged:\n${output}`);
  return Number(steady[2]);
}

/** Reads a topic that holds `records`. Returns records per second, leaving out the time taken to join the group. */
export async function consume(target: Target, topic: string, records: number): Promise<number> {
  const output = await java(perfTool("ConsumerPerformance", target, { topic, group: topic, "num-records": records }));
  const [names, values] = output.trim().split("\n").map((line) => line.split(", "));
  const column = (name: string): number => Number(values[names.indexOf(name)]);
  assert.equal(column("data.consumed.in.nMsg"), records, `Not every record came back exactly once:\n${output}`);
  return column("fetch.nMsg.sec");
}

/** Returns each record's milliseconds from when it was due to be sent until a consumer had it. */
export async function latenciesAtFixedRate(
  target: Target,
  topic: string,
  records: number,
  recordBytes: number,
  recordsPerSecond: number,
): Promise<Float64Array> {
  const source = join(import.meta.dirname!, "FixedRateLatency.java");
  const output = await java([source, target.bootstrapServers, topic, records, recordBytes, recordsPerSecond]);
  return Float64Array.from(output.trim().split("\n"), (nanoseconds) => Number(nanoseconds) / 1e6);
}

/** Produces as fast as it can, until it is disposed of. */
export function startEndlessProducer(target: Target, topic: string, recordBytes: number): Promise<Process> {
  const options = { topic, "num-records": ENDLESS, "record-size": recordBytes, throughput: -1 };
  return startJava(perfTool("ProducerPerformance", target, options));
}

/** Consumes as fast as it can, until it is disposed of. */
export function startEndlessConsumer(target: Target, topic: string, group: string): Promise<Process> {
  const options = { topic, group, "num-records": ENDLESS, timeout: TIMEOUT_MS };
  return startJava([...perfTool("ConsumerPerformance", target, options), "--show-detailed-stats"]);
}

/** Waits for an endless client's next line of figures. It prints one every five seconds, but only while records move. */
export async function untilProgress(client: Process): Promise<void> {
  const reports = (): number => client.stdout.match(/^\d/gm)?.length ?? 0;
  const earlier = reports();
  await client.until("its next report of progress", () => reports() > earlier, PROGRESS_TIMEOUT_MS);
}

export async function startJava(program: Program): Promise<Process> {
  return new Process(await javaCommand(program));
}

async function java(program: Program): Promise<string> {
  return (await run(await javaCommand(program), { timeoutMs: TIMEOUT_MS })).stdout;
}

function perfTool(name: string, target: Target, options: Record<string, string | number>): Program {
  const flags = Object.entries(options).flatMap(([option, value]) => [`--${option}`, value]);
  return [`org.apache.kafka.tools.${name}`, "--bootstrap-server", target.bootstrapServers, ...flags];
}

async function javaCommand(program: Program): Promise<string[]> {
  // A fixed locale, because the tools format their numbers by it.
  const jvm = ["java", "-Xms512m", "-Xmx512m", "-Duser.language=en", "-Duser.country=US", logLevel("warn")];
  return [...jvm, "-cp", await kafkaClasspath(), ...program.map(String)];
}
