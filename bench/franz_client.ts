/** franz-go, which leaves more of a small machine to the broker than the Java client does. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { cachedDirectory } from "../scripts/harness/cache.ts";
import { run } from "../scripts/harness/command.ts";
import type { Target } from "./contenders.ts";
import { createTopic } from "./light_client.ts";

const SOURCE = join(import.meta.dirname!, "franz");
const TIMEOUT_MS = 600_000;
const WARM_UP_SECONDS = 10;
const WARM_UP_PARTITIONS = 6;

export async function produceFor(
  target: Target,
  topic: string,
  seconds: number,
  recordBytes: number,
  codec: string,
): Promise<{ records: number; perSecond: number }> {
  return await franz([target.bootstrapServers, topic, "produce", seconds, recordBytes, codec]);
}

/** Returns records per second. */
export async function consume(target: Target, topic: string, expected: number): Promise<number> {
  const { records, perSecond } = await franz([target.bootstrapServers, topic, "consume", expected]);
  assert.equal(records, expected, "Not every record came back exactly once");
  return perSecond;
}

/** Compilers go by the count of calls, so small requests warm a broker up in seconds where large ones take minutes. */
export async function warmUp(target: Target, quick: boolean, recordBytes: number, codec = "none"): Promise<void> {
  const seconds = quick ? 1 : WARM_UP_SECONDS;
  const [common, env] = [[target.bootstrapServers, "warm-up"], { SMALL_REQUESTS: "1" }];
  // A Kafka that synced each record would take too few requests to warm up.
  await createTopic(target, "warm-up", WARM_UP_PARTITIONS, { "flush.messages": "1000000000" });
  const { records } = await franz([...common, "produce", seconds, recordBytes, codec], env);
  await franz([...common, "consume", records], env);
}

async function franz(args: (string | number)[], env = {}): Promise<{ records: number; perSecond: number }> {
  const sources = await Promise.all(["main.go", "go.mod"].map((name) => Deno.readTextFile(join(SOURCE, name))));
  const built = await cachedDirectory("franz", sources, async (directory) => {
    await run(["go", "build", "-o", join(directory, "franz")], { cwd: SOURCE, timeoutMs: TIMEOUT_MS });
  });
  const { stdout } = await run([join(built, "franz"), ...args.map(String)], { env, timeoutMs: TIMEOUT_MS });
  const [records, seconds] = stdout.split(" ").map(Number);
  return { records, perSecond: records / seconds };
}
