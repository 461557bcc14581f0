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

export interface FranzTarget extends Target {
  /** With this, in PEM, the client speaks TLS. */
  authority?: string;
  /** Batches and fetches hold 4 KB. */
  hasSmallRequests?: boolean;
  /** The most that a produced batch holds. */
  batchBytes?: number;
}

export async function produceFor(
  target: FranzTarget,
  topic: string,
  seconds: number,
  recordBytes: number,
  codec: string,
): Promise<{ records: number; perSecond: number }> {
  return await franz(target, topic, "produce", seconds, recordBytes, codec);
}

export async function transactFor(
  target: Target,
  topic: string,
  seconds: number,
  { recordBytes, producers, recordsInEach }: { recordBytes: number; producers: number; recordsInEach: number },
): Promise<{ records: number; perSecond: number }> {
  return await franz(target, topic, "transact", seconds, recordBytes, "none", producers, recordsInEach);
}

/** Reads only what is committed. Returns records per second. */
export async function consume(target: FranzTarget, topic: string, expected: number): Promise<number> {
  const { records, perSecond } = await franz(target, topic, "consume", expected);
  assert.equal(records, expected, "Not every record came back exactly once");
  return perSecond;
}

/** Reads in a new share group, until `expected` records have been accepted. */
export async function share(
  target: Target,
  topic: string,
  expected: number,
  group: string,
  workers: number,
): Promise<{ records: number; perSecond: number }> {
  return await franz(target, topic, "share", expected, group, workers);
}

/** Compilers go by the count of calls, so small requests warm a broker up in seconds where large ones take minutes. */
export async function warmUp(target: Target, quick: boolean, recordBytes: number, codec = "none"): Promise<void> {
  const seconds = quick ? 1 : WARM_UP_SECONDS;
  const small = { bootstrapServers: target.bootstrapServers, hasSmallRequests: true };
  // A Kafka that synced each record would take too few requests to warm up.
  await createTopic(target, "warm-up", WARM_UP_PARTITIONS, { "flush.messages": "1000000000" });
  const { records } = await produceFor(small, "warm-up", seconds, recordBytes, codec);
  await consume(small, "warm-up", records);
}

async function franz(
  { bootstrapServers, authority = "", hasSmallRequests, batchBytes }: FranzTarget,
  ...args: (string | number)[]
): Promise<{ records: number; perSecond: number }> {
  const sources = await Promise.all(
    ["main.go", "share.go", "go.mod"].map((name) => Deno.readTextFile(join(SOURCE, name))),
  );
  const built = await cachedDirectory("franz", sources, async (directory) => {
    await run(["go", "build", "-o", join(directory, "franz")], { cwd: SOURCE, timeoutMs: TIMEOUT_MS });
  });
  const env = { TLS_CA: authority, SMALL_REQUESTS: hasSmallRequests ? "1" : "", BATCH_BYTES: `${batchBytes ?? ""}` };
  const { stdout } = await run([join(built, "franz"), bootstrapServers, ...args.map(String)], {
    env,
    timeoutMs: TIMEOUT_MS,
  });
  const [records, seconds] = stdout.split(" ").map(Number);
  return { records, perSecond: records / seconds };
}
