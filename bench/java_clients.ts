/** The load comes from Apache Kafka's Java client, on its defaults. A run fails unless every record is accounted for. */
import assert from "node:assert/strict";
import { join } from "node:path";
import type { BrokerProcess } from "../scripts/harness/brokers.ts";
import { run } from "../scripts/harness/command.ts";
import { kafkaClasspath, logLevel } from "../scripts/harness/maven.ts";

const TIMEOUT_MS = 30 * 60_000;

/** Returns records per second, leaving out the first fifth, during which the client's JVM warms up. */
export async function produce(
  broker: BrokerProcess,
  topic: string,
  records: number,
  recordBytes: number,
): Promise<number> {
  const output = await perfTool("ProducerPerformance", broker, {
    topic,
    "num-records": records,
    "warmup-records": records / 5,
    "record-size": recordBytes,
    throughput: -1,
  });
  // Only the two closing lines, for the whole run and for its steady state, have percentiles.
  const [whole, steady] = output.matchAll(/^(\d+) (?:steady state )?records sent, ([\d.]+) records\/sec.*99th/gm);
  assert.equal(Number(whole?.[1]), records, `Not every record was acknowledged:\n${output}`);
  return Number(steady[2]);
}

/** Reads a topic that holds `records`. Returns records per second, leaving out the time taken to join the group. */
export async function consume(broker: BrokerProcess, topic: string, records: number): Promise<number> {
  const output = await perfTool("ConsumerPerformance", broker, { topic, group: topic, "num-records": records });
  const [names, values] = output.trim().split("\n").map((line) => line.split(", "));
  const column = (name: string): number => Number(values[names.indexOf(name)]);
  assert.equal(column("data.consumed.in.nMsg"), records, `Not every record came back exactly once:\n${output}`);
  return column("fetch.nMsg.sec");
}

/** Returns each record's milliseconds from when it was due to be sent until a consumer had it. */
export async function latenciesAtFixedRate(
  broker: BrokerProcess,
  topic: string,
  records: number,
  recordBytes: number,
  recordsPerSecond: number,
): Promise<Float64Array> {
  const source = join(import.meta.dirname!, "FixedRateLatency.java");
  const output = await java(source, [broker.bootstrapServers, topic, records, recordBytes, recordsPerSecond]);
  return Float64Array.from(output.trim().split("\n"), (nanoseconds) => Number(nanoseconds) / 1e6);
}

function perfTool(name: string, broker: BrokerProcess, options: Record<string, string | number>): Promise<string> {
  const flags = Object.entries(options).flatMap(([option, value]) => [`--${option}`, value]);
  return java(`org.apache.kafka.tools.${name}`, ["--bootstrap-server", broker.bootstrapServers, ...flags]);
}

async function java(program: string, args: (string | number)[]): Promise<string> {
  // A fixed locale, because the tools format their numbers by it.
  const jvm = ["java", "-Xms512m", "-Xmx512m", "-Duser.language=en", "-Duser.country=US", logLevel("warn")];
  const command = [...jvm, "-cp", await kafkaClasspath(), program, ...args.map(String)];
  return (await run(command, { timeoutMs: TIMEOUT_MS })).stdout;
}
