import { closeSync, fdatasyncSync, openSync, writeSync } from "node:fs";
import os from "node:os";
import { join } from "node:path";
import { run } from "../scripts/harness/command.ts";
import { KAFKA_VERSION } from "../scripts/harness/maven.ts";
import { sum } from "./statistics.ts";

/** The hardware and software behind the figures. `dir` is on the disk that the brokers used. */
export async function describeMachine(dir: string): Promise<string> {
  const firstLine = async (...command: string[]): Promise<string> => (await run(command)).stdout.split("\n")[0];
  const fileSystem = await firstLine("findmnt", "--noheadings", "--output", "FSTYPE", "--target", dir);
  const gigabytes = Math.round(os.totalmem() / 2 ** 30);
  return [
    `Machine: ${os.availableParallelism()} × ${os.cpus()[0].model} (${os.machine()}), ${gigabytes} GB, shared by ` +
    "broker and clients",
    `Disk: ${fileSystem}, where a small append syncs in ${medianSyncMs(dir).toFixed(2)} ms`,
    `Software: Linux ${os.release()}, Deno ${Deno.version.deno}, Apache Kafka ${KAFKA_VERSION} with a 1 GB heap on ` +
    await firstLine("java", "--version"),
  ].join("\n");
}

/** Summed over all cores, since boot. */
export function machineCpuMs(): { busy: number; idle: number } {
  const times = os.cpus().map(({ times }) => times);
  return {
    busy: sum(times.map(({ user, nice, sys, irq }) => user + nice + sys + irq)),
    idle: sum(times.map(({ idle }) => idle)),
  };
}

function medianSyncMs(dir: string): number {
  using cleanup = new DisposableStack();
  const file = cleanup.adopt(openSync(join(dir, "sync-probe"), "a"), closeSync);
  const timesMs = Float64Array.from({ length: 101 }, () => {
    writeSync(file, new Uint8Array(4096));
    const startMs = performance.now();
    fdatasyncSync(file);
    return performance.now() - startMs;
  });
  return timesMs.sort()[50];
}
