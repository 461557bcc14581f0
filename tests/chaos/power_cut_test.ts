import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { startRivulet } from "../../scripts/harness/brokers.ts";
import { createTopic, Load, readSurvivors, TOPIC } from "./clients.ts";
import { Ledger, PROMISE_KINDS } from "./ledger.ts";
import { canMakeDisks, ScratchDisk } from "./scratch_disk.ts";
import { until } from "./until.ts";

const SEED = Number(Deno.env.get("CHAOS_SEED") ?? 1);
const POWER_CUTS = 20;

/** How long the load runs before each cut. The long runs give the recovery point time to advance. */
const loadDurationsMs = await fc.sample(
  fc.noBias(fc.oneof({ arbitrary: fc.nat(500), weight: 4 }, { arbitrary: fc.nat(6000), weight: 1 })),
  { seed: SEED, numRuns: POWER_CUTS },
);

const needsRoot = { ignore: !canMakeDisks };

Deno.test(`${POWER_CUTS} power cuts under load break no promise (seed ${SEED}, needs root)`, needsRoot, async () => {
  await using disk = await ScratchDisk.make(4096);
  const ledger = new Ledger();

  for await (const { cut, losses } of powerCuts(disk, ledger, {})) {
    assert.deepEqual(losses.slice(0, 10), [], `Cut ${cut} broke ${losses.length} promises`);
  }

  const segments = readdirSync(join(disk.path, "data", `${TOPIC}-0`)).filter((name) => name.endsWith(".log"));
  assert.ok(segments.length > 2, "The load was too light to roll segments");
  console.log("Promises kept:", ledger.counts);
});

Deno.test(`the same check finds losses with write.caching=true (seed ${SEED}, needs root)`, needsRoot, async () => {
  await using disk = await ScratchDisk.make(4096);

  for await (const { cut, losses } of powerCuts(disk, new Ledger(), { "write.caching": true })) {
    const broken = Object.groupBy(losses, (loss) => loss.promise);
    if (broken["acks=all"] && broken["acks=1"] && broken.consumer) {
      return console.log(`Cut ${cut} broke ${losses.length} promises, such as`, losses[0]);
    }
  }
  assert.fail("No cut lost unsynced records, so the test above proves nothing");
});

/** Cuts the power under a loaded broker again and again. After each restart, yields the promises found broken. */
async function* powerCuts(disk, ledger, properties) {
  await using brokers = new AsyncDisposableStack();
  const boot = async () => brokers.use(await startRivulet({ dataDir: join(disk.path, "data"), properties }));
  let broker = await boot();
  await createTopic(broker.bootstrapServers);
  let endOffsets = [];

  for (const [index, durationMs] of loadDurationsMs.entries()) {
    const cut = index + 1;
    {
      await using load = new Load(broker.bootstrapServers, ledger, `load-${cut}`, endOffsets);
      await load.runFor(durationMs);
      await load.cutAtNext(PROMISE_KINDS[index % PROMISE_KINDS.length], () => disk.cutPower());
      await assertFailsByItself(broker);
    }
    await disk.restorePower();
    broker = await boot();

    const survivors = await readSurvivors(broker.bootstrapServers, `audit-${cut}`, ledger.groups);
    yield { cut, losses: ledger.losses(survivors) };
    ledger.noteSurvivors(survivors, endOffsets);
    endOffsets = survivors.fingerprints.map((partition) => partition.length);
  }
}

async function assertFailsByItself(broker) {
  await until("the broker to exit after its disk failed", () => !existsSync(`/proc/${broker.pid}`));
  await setImmediate(); // Lets Deno deliver the exit status, which is all that `kill` then has to return.
  const { code, signal, stderr } = await broker.kill();
  assert.equal(signal, null, stderr);
  assert.notEqual(code, 0, stderr);
}
