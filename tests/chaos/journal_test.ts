/** Real power cuts under the load that the journal is for. `CHAOS_CUTS` says how many. */
import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { denoHost } from "../../host/deno/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../scripts/harness/brokers.ts";
import { Process } from "../../scripts/harness/command.ts";
import { SeededRandom } from "../sim/random.ts";
import { Client } from "../support/client.ts";
import { silentLogger } from "../support/real.ts";
import { canMakeDisks, ScratchDisk } from "./scratch_disk.ts";

const SEED = Number(Deno.env.get("CHAOS_SEED") ?? 1);
const CUTS = Number(Deno.env.get("CHAOS_CUTS") ?? 20);
const TOPIC = "readings";
const PARTITIONS = 64;
const WRITERS = 16;
/** Small enough for the ring to lap several times in a longer run. */
const properties = { "log.journal.max.bytes": 512 * 1024 };

const needsRoot = { ignore: !canMakeDisks };

Deno.test(`${CUTS} power cuts under small writes lose nothing (seed ${SEED}, needs root)`, needsRoot, async () => {
  await using box = await Box.make();
  let cutsInReplay = 0;
  for (let cut = 1; cut <= CUTS; cut++) {
    await box.writeUntilCut();
    if (cut % 4 === 0 && await box.cutDuringReplay()) cutsInReplay++;
    await box.boot();
    assert.deepEqual((await box.losses()).slice(0, 10), [], `Cut ${cut}`);
  }
  assert.deepEqual((await box.losses({ fromStart: true })).slice(0, 10), []);
  assert(CUTS < 8 || cutsInReplay > 0, "No cut came before a replay had ended");
  console.log(`${box.acknowledged} records survived ${CUTS} cuts under load and ${cutsInReplay} during a replay`);
});

Deno.test("records are lost, and that is reported, if the journal is taken away (needs root)", needsRoot, async () => {
  await using box = await Box.make();
  for (let cut = 1; cut <= 10; cut++) {
    await box.writeUntilCut();
    for (const name of ["journal", "journal-head"]) rmSync(join(box.dataDir, name), { force: true });
    await box.boot();
    const losses = await box.losses();
    assert.ok(losses.some((loss) => /may be missing/.test(loss)), "The node did not report the lack of its journal");
    if (await box.lacksRecords()) return;
  }
  assert.fail("No cut needed the journal, so the test above proves nothing");
});

class Box {
  acknowledged = 0;
  #random = new SeededRandom(SEED);
  #sent = 0;
  #broker;
  /** By partition, then offset: what was acknowledged, or read back. */
  #promised = Array.from({ length: PARTITIONS }, () => []);
  #checkedOffsets = Array(PARTITIONS).fill(0);

  constructor(disk) {
    this.disk = disk;
    this.dataDir = join(disk.path, "data");
  }

  static async make() {
    await using cleanup = new AsyncDisposableStack();
    const box = cleanup.use(new Box(await ScratchDisk.make(2048)));
    await box.boot();
    using client = await box.#connect();
    await client.createTopic(TOPIC, { partitions: PARTITIONS, configs: { "segment.bytes": 65_536 } });
    cleanup.move();
    return box;
  }

  async boot() {
    this.#broker = await startRivulet({ dataDir: this.dataDir, properties });
  }

  /** The cut comes the instant that an answer does. Later answers do not count, since a box without power sends none. */
  async writeUntilCut() {
    const random = this.#random;
    const lastAnswer = this.acknowledged + random.integer(200, random.pick([500, 3000]));
    let hasPower = true;
    await Promise.all(Array.from({ length: WRITERS }, async () => {
      using client = await this.#connect();
      while (hasPower) {
        const partition = random.integer(0, PARTITIONS - 1);
        // A few are too large for the journal, and go round it.
        const value = `${this.#sent++}:`.padEnd(random.chance(0.001) ? 140_000 : random.integer(10, 600), "x");
        const answer = await client.produce(TOPIC, [value], { partition }).catch((error) => assert(!hasPower, error));
        if (!hasPower) return;
        assert.equal(answer.errorCode, ErrorCode.None);
        assert(answer.baseOffset >= this.#checkedOffsets[partition], "An offset was given out again");
        this.#promised[partition][answer.baseOffset] = value;
        if (++this.acknowledged < lastAnswer) continue;
        this.disk.cutPower();
        hasPower = false;
        await this.#broker.kill();
      }
    }));
    await this.disk.restorePower();
  }

  /** Starts a broker, and cuts its power as it first writes to a segment. Returns whether the replay had yet to end. */
  async cutDuringReplay() {
    const ring = join(this.dataDir, "journal");
    if (!existsSync(ring)) return false;
    {
      using changes = Deno.watchFs(this.dataDir);
      const places = ["--data-dir", this.dataDir, "--port", "0", "--http-port", "0"];
      await using _broker = new Process([...RIVULET_FROM_SOURCE, "serve", ...places]);
      for await (const { kind, paths: [path] } of changes) {
        if (kind === "modify" && path.endsWith(".log")) break;
      }
      this.disk.cutPower();
    }
    await this.disk.restorePower();
    return existsSync(ring);
  }

  /** Reads what has not been checked yet. A record that it finds must stay, whether or not it was acknowledged. */
  async losses({ fromStart } = { fromStart: false }) {
    using client = await this.#connect();
    const losses = [];
    for (const [partition, promised] of this.#promised.entries()) {
      let offset = fromStart ? 0 : this.#checkedOffsets[partition];
      for (let fetched; (fetched = await client.fetch(TOPIC, offset, { partition, maxWaitMs: 0 })).nextOffset;) {
        for (const record of fetched.records) {
          if (record.offset !== offset || (promised[offset] ??= record.value) !== record.value) {
            losses.push(`${TOPIC}-${partition} has another record at ${offset}`);
          }
          offset = record.offset + 1;
        }
        if (offset < fetched.nextOffset) losses.push(`${TOPIC}-${partition} has a gap at ${offset}`);
        offset = fetched.nextOffset;
      }
      if (offset < promised.length) losses.push(`${TOPIC}-${partition} ends at ${offset}, not ${promised.length}`);
      this.#checkedOffsets[partition] = offset;
    }
    const { problemDetails } = await (await fetch(`${this.#broker.httpUrl}/cluster`)).json();
    return [...losses, ...problemDetails.filter(({ loss }) => loss).map(({ summary }) => summary)];
  }

  async lacksRecords() {
    using client = await this.#connect();
    for (const [partition, promised] of this.#promised.entries()) {
      const stored = new Set(await client.readAll(TOPIC, partition));
      if (promised.some((value) => !stored.has(value))) return true;
    }
    return false;
  }

  async [Symbol.asyncDispose]() {
    await this.#broker?.[Symbol.asyncDispose]();
    await this.disk[Symbol.asyncDispose]();
  }

  #connect() {
    const [host, port] = this.#broker.bootstrapServers.split(":");
    return Client.connect(denoHost(silentLogger), { host, port: Number(port) });
  }
}
