import { delimiter, join } from "node:path";
import { Process } from "../../scripts/harness/command.ts";
import { KAFKA_VERSION, logLevel, mavenJars, SIMPLE_LOGGER } from "../../scripts/harness/maven.ts";
import type { Box } from "./lan.ts";

type Stage = "acknowledged" | "committed";
/** Counts of records, by partition. */
type Progress = Record<"sent" | Stage, number[]>;

const JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", logLevel("warn")];

/** Runs `NumberedLoad.java`. Once that has found a broken promise, every wait here fails with its words. */
export class NumberedLoad implements AsyncDisposable {
  private constructor(private readonly process: Process) {}

  static async start(box: Box, bootstrapServers: string): Promise<NumberedLoad> {
    const jars = await mavenJars(`org.apache.kafka:kafka-clients:${KAFKA_VERSION}`, SIMPLE_LOGGER);
    const source = join(import.meta.dirname!, "NumberedLoad.java");
    return new NumberedLoad(new Process(box.inside([...JAVA, "-cp", jars.join(delimiter), source, bootstrapServers])));
  }

  untilNewRecordsAre(stage: Stage): Promise<void> {
    return untilNewRecordsAre(this.process, stage);
  }

  /** Has everything read back, and returns the count of records. */
  async finish(bootstrapServers: string): Promise<number> {
    this.process.write(bootstrapServers);
    this.process.closeInput();
    await this.process.succeed(120_000);
    return lastReport(this.process).acknowledged.reduce((sum, count) => sum + count);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.process[Symbol.asyncDispose]();
  }
}

/** Waits until, in every partition, a record that is yet to be sent has come this far. */
export async function untilNewRecordsAre(process: Process, stage: Stage): Promise<void> {
  const printed = process.stdout.length;
  await process.until("a report", () => process.stdout.includes("\n", printed));
  const { sent } = lastReport(process);
  const hasPassed = () => lastReport(process)[stage].every((count, partition) => count > sent[partition]);
  await process.until(`records past ${sent} to be ${stage}`, hasPassed);
}

export function lastReport({ stdout }: Process): Progress {
  const end = stdout.lastIndexOf("\n");
  return JSON.parse(stdout.slice(stdout.lastIndexOf("\n", end - 1) + 1, end));
}
