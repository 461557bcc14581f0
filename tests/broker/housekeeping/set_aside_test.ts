import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { setAside } from "../../../storage/set_aside.ts";
import { Site } from "../../sim/cluster/site.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const LIMIT_BYTES = 8_000_000;
const RECORD = "x".repeat(50_000);

function plant(disk, path, bytes) {
  disk.makeDirectory(path.slice(0, path.lastIndexOf("/")));
  using file = disk.create(path);
  file.write(new Uint8Array(bytes), 0);
}

Deno.test("set-aside/ and cut copies count towards disk.max.bytes, and are reported until they are removed", async () => {
  using site = await Site.form(1, { settings: { "disk.max.bytes": LIMIT_BYTES } });
  await site.createTopic("orders");
  const [box] = site.boxes;
  const { disk } = box.machine.spawn().host;
  const [folder, copy] = ["/data/set-aside/old-0.abc", "/data/orders-0/00000000000000000000.log.0.cut"];
  plant(disk, `${folder}/00000000000000000000.log`, 5_000_000);
  plant(disk, copy, 3_000_000);
  await box.stop();
  await box.start();
  await site.sleep(5000);
  const problems = async () => (await box.http("/cluster")).body.problemDetails;
  assert.equal((await site.produce("orders", [RECORD])).errorCode, ErrorCode.KafkaStorageError);
  assert.deepEqual((await problems()).map(({ kind }) => kind).sort(), ["disk-full", "set-aside"]);
  assert.match((await problems()).find(({ kind }) => kind === "set-aside").summary, /8 MB .* \/data\/set-aside\/old-0/);

  for (const path of [folder, copy]) disk.remove(path);
  await site.sleep(5000);
  assert.equal((await site.produce("orders", [RECORD])).errorCode, 0);
  assert.deepEqual(await problems(), []);
});

Deno.test("a partition keeps five copies of each kind", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["a"]);
  const { log } = sim.broker.services.replicas.partition("orders", 0);
  const copies = (kind) => sim.drive.list("/data/orders-0").filter((name) => name.endsWith(kind));
  await setAside(log.storage, log.segments[0], 0, log.size, "damaged");
  for (let count = 1; count <= 6; count++) {
    const path = await setAside(log.storage, log.segments[0], count, log.size, "cut");
    assert(sim.process.host.disk.exists(path));
    assert.deepEqual([copies(".cut").length, copies(".damaged").length], [Math.min(count, 5), 1]);
  }
});

Deno.test("a copy counts as soon as it is made", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", [RECORD]);
  const { replicas, space } = sim.broker.services;
  const { log, log: { size } } = replicas.partition("orders", 0);
  await setAside(log.storage, log.segments[0], 0, size, "cut");
  assert.equal(space.setAsideBytes, size);
});

Deno.test("a ring makes room for what is set aside, but keeps its newest records", async () => {
  using sim = await simulateBroker({
    settings: { "disk.max.bytes": LIMIT_BYTES, "disk.full.policy": "delete-oldest" },
  });
  await sim.client.createTopic("orders");
  for (let i = 0; i < 100; i++) await sim.client.produce("orders", [RECORD]);
  const path = "/data/set-aside/old-0.abc/00000000000000000000.log";
  plant(sim.process.host.disk, path, 10 * LIMIT_BYTES);
  await sim.sleep(5000);
  const { log } = sim.broker.services.replicas.partition("orders", 0);
  assert(log.size >= LIMIT_BYTES / 20 && log.size < LIMIT_BYTES / 10, `${log.size} bytes are left`);
  assert(sim.process.host.disk.exists(path));
});
