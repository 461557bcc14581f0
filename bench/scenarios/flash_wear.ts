/** What reaches the device, the file system's own journal included, on an ext4 disk that only one broker uses. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { canMakeDisks, ScratchDisk } from "../../tests/chaos/scratch_disk.ts";
import type { Contender } from "../contenders.ts";
import { createTopic } from "../light_client.ts";
import type { PreparedLoad } from "../load.ts";
import { connect } from "../replay/loads.ts";
import { LARGE_BATCHES, MANY_WRITERS, type Shape, SIX_SMALL_BATCHES } from "../replay/shapes.ts";
import { deviceBytesWritten } from "../write_cost.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const TOPIC = "wear";
const DISK_MEGABYTES = 4096;
const TIMEOUT_SECONDS = 600;
/** For the writes that a load leaves for later, which count towards it. */
const SETTLE_SECONDS = 10;
const IDLE_SECONDS = 20;

/** `requests` is for each connection. */
const LOADS: (Shape & { requests: number; limit?: number })[] = [
  { ...MANY_WRITERS, requests: 20_000, limit: 4 },
  { ...SIX_SMALL_BATCHES, requests: 5000 },
  { ...LARGE_BATCHES, requests: 1000, limit: 1.3 },
];

export const flashWear: Scenario = {
  name: "flash-wear",
  about: "bytes written to an ext4 loop device for each byte of record batches, under three loads, and then in " +
    `${IDLE_SECONDS} s of idleness; needs root`,
  isRivuletAlone: true,

  async measure(contender, { quick }) {
    if (!canMakeDisks) {
      console.error("  skipped: only root can mount a loop device");
      return [];
    }
    const scale = quick ? 0.02 : 1;
    const measurements: Measurement[] = [];
    for (const shape of LOADS) {
      await using cleanup = new AsyncDisposableStack();
      const disk = cleanup.use(await ScratchDisk.make(DISK_MEGABYTES));
      const load = await startOn(disk, contender, shape, cleanup);

      const before = await deviceBytesWritten(disk);
      const { bytes } = await load.run({ seconds: TIMEOUT_SECONDS, requests: shape.requests * scale });
      await load.verify();
      await sleep(SETTLE_SECONDS * 1000 * scale);
      const after = await deviceBytesWritten(disk);
      const limit = quick ? undefined : shape.limit;
      measurements.push({
        label: `${shape.name}, bytes/byte`,
        value: (after - before) / bytes!,
        better: "lower",
        limit,
      });

      if (shape !== LOADS.at(-1)) continue;
      await sleep(IDLE_SECONDS * 1000 * scale);
      const value = await deviceBytesWritten(disk) - after;
      measurements.push({ label: "Idle, bytes", value, better: "lower", limit: quick ? undefined : 0 });
    }
    return measurements;
  },
};

async function startOn(
  disk: ScratchDisk,
  contender: Contender,
  { load }: Shape,
  cleanup: AsyncDisposableStack,
): Promise<PreparedLoad> {
  const broker = cleanup.use(await contender.start({ dataDir: join(disk.path, "data") }));
  await createTopic(broker, TOPIC, load.partitions);
  const client = cleanup.use(connect(broker));
  const prepared = await load.prepare({ target: broker, brokers: [broker], client }, TOPIC);
  // The first records make the reserve, the journal and the first files, which happens only once in a disk's life.
  await prepared.run({ seconds: TIMEOUT_SECONDS, requests: 1 });
  return prepared;
}
