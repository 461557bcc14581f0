/** franz-go, which leaves more of a small machine to the broker than the Java client does. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { cachedDirectory } from "../scripts/harness/cache.ts";
import { run } from "../scripts/harness/command.ts";
import type { Target } from "./contenders.ts";

const SOURCE = join(import.meta.dirname!, "franz");
const TIMEOUT_MS = 600_000;

export async function produceFor(
  target: Target,
  topic: string,
  seconds: number,
  recordBytes: number,
  codec: string,
): Promise<{ records: number; perSecond: number }> {
  return await franz(target.bootstrapServers, topic, "produce", seconds, recordBytes, codec);
}

/** Returns records per second. */
export async function consume(target: Target, topic: string, expected: number): Promise<number> {
  const { records, perSecond } = await franz(target.bootstrapServers, topic, "consume", expected);
  assert.equal(records, expected, "Not every record came back exactly once");
  return perSecond;
}

async function franz(...args: (string | number)[]): Promise<{ records: number; perSecond: number }> {
  const sources = await Promise.all(["main.go", "go.mod"].map((name) => Deno.readTextFile(join(SOURCE, name))));
  const built = await cachedDirectory("franz", sources, async (directory) => {
    await run(["go", "build", "-o", join(directory, "franz")], { cwd: SOURCE, timeoutMs: TIMEOUT_MS });
  });
  const { stdout } = await run([join(built, "franz"), ...args.map(String)], { timeoutMs: TIMEOUT_MS });
  const [records, seconds] = stdout.split(" ").map(Number);
  return { records, perSecond: records / seconds };
}
