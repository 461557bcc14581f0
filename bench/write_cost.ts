/** Bytes written to disk for each byte of record batches that was produced. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { run } from "../scripts/harness/command.ts";
import { canMakeDisks, ScratchDisk } from "../tests/chaos/scratch_disk.ts";
import type { Launch } from "./launcher.ts";
import { createTopic } from "./light_client.ts";
import { diskBytesWritten } from "./process_stats.ts";
import type { Measurement } from "./scenarios/scenario.ts";
import { batchOf, WireClient } from "./wire_client.ts";

const TOPIC = "cost";
const SECTOR_BYTES = 512;
const COMPACTED = { "cleanup.policy": "compact", "segment.bytes": `${4 << 20}` };

const LOADS = [
  { name: "250 kB batches", batches: 400, pauseMs: 0, next: () => batchOf(250, 1000) },
  { name: "one 100-byte record per sync", batches: 2000, pauseMs: 0, next: () => batchOf(1, 100) },
  {
    name: "250 kB batches, compacted to 10,000 keys",
    batches: 400,
    // Lets the cleaner keep up, as it would on a real load.
    pauseMs: 20,
    next: () => batchOf(250, 1000, () => `${Math.floor(Math.random() * 10_000)}`),
    config: COMPACTED,
  },
];

/** As root, each load gets an ext4 disk of its own, whose counters take in the file system's journal too. */
export async function measureWriteCosts(launch: Launch, share: number): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  for (const { name, batches, pauseMs, next, config } of LOADS) {
    await using disk = canMakeDisks ? await ScratchDisk.make(512) : undefined;
    const properties = { "log.cleaner.backoff.ms": 100 };
    await using broker = await launch({ dataDir: disk && join(disk.path, "data"), properties });
    await createTopic(broker, TOPIC, 1, config);
    using client = await WireClient.connect(broker, TOPIC);
    // The first record makes the reserve and the first files.
    await client.produce(next());

    const counters = async () => [diskBytesWritten(broker.pid), ...disk ? [await deviceBytesWritten(disk)] : []];
    const before = await counters();
    let producedBytes = 0;
    for (let sent = 0; sent < batches * share; sent++) {
      const batch = next();
      await client.produce(batch);
      producedBytes += batch.length;
      if (pauseMs) await sleep(pauseMs);
    }
    for (const [index, after] of (await counters()).entries()) {
      const label = `Written by the ${["process", "device"][index]}, ${name}, bytes/byte`;
      measurements.push({ label, value: (after - before[index]) / producedBytes, better: "lower" });
    }
  }
  return measurements;
}

/** Since the disk was mounted, and with what is still in the page cache. */
export async function deviceBytesWritten({ path }: ScratchDisk): Promise<number> {
  await run(["sync", "--file-system", path]);
  const device = (await run(["mountpoint", "--fs-devno", path])).stdout.trim();
  const [, , , , , , sectorsWritten] = Deno.readTextFileSync(`/sys/dev/block/${device}/stat`).trim().split(/\s+/);
  return Number(sectorsWritten) * SECTOR_BYTES;
}
