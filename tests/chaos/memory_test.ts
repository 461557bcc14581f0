/** The executable in a cgroup that kills it if it passes its memory budget. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { residentMegabytes } from "../../bench/process_stats.ts";
import { Process, run } from "../../scripts/harness/command.ts";
import { HTTP_PORT, KAFKA_PORT, SmallBox } from "./careless/small_box.ts";
import { canLimitMemory } from "./memory_cgroup.ts";
import { ScratchDisk } from "./scratch_disk.ts";
import { until } from "./until.ts";

const MIB = 1024 * 1024;
const SECONDS = Number(Deno.env.get("CHAOS_SECONDS") ?? 300);
const needsRoot = { ignore: !canLimitMemory };

for (const isTls of [false, true]) {
  const name = `careless clients ${isTls ? "with" : "without"} TLS neither kill a node in 256 MB nor hold up a till`;
  Deno.test(`${name} (needs root)`, needsRoot, async () => {
    await using box = await SmallBox.make(256_000_000, isTls);
    await using second = await ScratchDisk.make(64);
    const properties = {
      "log.dirs": `${join(box.home, "data")},${join(second.path, "data")}`,
      "disk.max.bytes": 2000 * MIB,
      "disk.full.policy": "delete-oldest",
    };
    let sales;
    {
      await using node = await box.start(properties);
      await takeTopicOffline(box, node, second);
      await box.createTopic("sales", 1, "cleanup.policy=compact");
      await box.createTopic("wide", 2000);
      await box.createTopic("hundred", 100);
      await box.createTopic("debug", 1, "retention.bytes=2000000");
      await box.createTopic("backlog", 1);
      await box.createTopic("huge", 1, "max.message.bytes=60000000");

      await using till = box.client("till.ts");
      await till.until("its first sale", () => till.stderr.includes("is open"));
      await using loads = box.client("loads.ts");
      await sleep(1000 * SECONDS);
      assert.equal(box.cgroup.killCount, 0, node.output().slice(-4000));
      const [outcomes, figures] = [await resultOf(loads), await resultOf(till)];
      console.log({ peakMegabytes: residentMegabytes(node.pid).peak, ...figures }, outcomes);
      assert.ok(figures.slowestWriteMs < 1000, `A write took ${figures.slowestWriteMs} ms`);
      for (const load of ["fresh group", "fresh producer", "new topic", "debug topic", "bulk", "50 MB record"]) {
        assert.ok(outcomes[load].None > 0, `Nothing of "${load}" was taken`);
      }
      const errors = node.output().split("\n").filter((line) => line.includes(" ERROR "));
      assert.deepEqual(errors.filter((line) => !line.includes(second.path)), []);
      await node.kill();
      sales = figures.sales;
    }

    await second.restorePower();
    await using node = await box.start(properties);
    await using till = box.client("till.ts");
    assert.equal((await resultOf(till)).earlierSales, sales);
    console.log(`After kill -9: a peak of ${residentMegabytes(node.pid).peak.toFixed()} MB`);
    assert.equal(box.cgroup.killCount, 0);
  });
}

Deno.test("ordinary use works in 128 MiB (needs root)", needsRoot, async () => {
  await using box = await SmallBox.make(128 * MIB, false);
  await using node = await box.start({ "log.dirs": join(box.home, "data"), "memory.max.bytes": 128 * MIB });
  await box.createTopic("sales", 1);
  for (let i = 0; i < 10; i++) await box.createTopic(`sensors-${i}`, 20);
  await using till = box.client("till.ts");
  const kcat = (...args) => run(box.network.inside(["kcat", "-b", `127.0.0.1:${KAFKA_PORT}`, ...args]), { input });
  const input = Array.from({ length: 200_000 }, (_, i) => `"${i}${".".repeat(95)}"`).join("\n");
  await Promise.all(["none", "gzip", "snappy", "lz4", "zstd"].map(async (codec, i) => {
    await kcat("-P", "-t", `sensors-${i}`, "-z", codec, "-X", "enable.idempotence=true");
    const { stdout } = await kcat("-G", codec, "-o", "beginning", "-e", "-q", `sensors-${i}`);
    assert.equal(new Set(stdout.trimEnd().split("\n")).size, 200_000);
  }));
  const url = `http://127.0.0.1:${HTTP_PORT}/topics/sensors-9/records`;
  const post = ["curl", "-fsS", url, "-H", "Content-Type: application/x-ndjson", "--data-binary", "@-"];
  await run(box.network.inside(post), { input: input });
  await run(box.network.inside(["curl", "-fsS", url]));

  console.log({ peakMegabytes: residentMegabytes(node.pid).peak, ...await resultOf(till) });
  assert.doesNotMatch((await run(box.command("cluster", "status"))).stdout, /memory/);
  assert.equal(box.cgroup.killCount, 0);
});

/** Leaves the topic "offline" without its only disk. */
async function takeTopicOffline(box, node, disk) {
  for (const topic of ["filler", "offline"]) await box.createTopic(topic, 1);
  assert.ok(existsSync(join(disk.path, "data", "offline-0")));
  disk.cutPower();
  await using writer = new Process(box.command("produce", "offline"));
  writer.write("a record\n");
  writer.closeInput();
  await until("the disk's failure", () => node.output().includes("its partitions are offline"));
}

async function resultOf(client) {
  client.closeInput();
  return JSON.parse((await client.succeed()).stdout);
}
