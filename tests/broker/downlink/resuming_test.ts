/** What the downlink makes sure of before it goes on. */
import assert from "node:assert/strict";
import { Metadata } from "../../../broker/cluster/metadata.ts";
import { PROTOCOL } from "../../../broker/peers/handshake.ts";
import { copyDisks, restoreDisks } from "../../sim/cluster/restores.ts";
import { REMOTE_IP } from "../../sim/cluster/uplink.ts";
import { numbers } from "../uplink/support.ts";
import { siteWithDownlink } from "./support.ts";

for (const absence of ["off", "cut off"]) {
  Deno.test(`a restored source that regains the epoch and offset while the site is ${absence} is found out`, async () => {
    using site = await siteWithDownlink();
    const { centre, boxes: [box] } = site;
    const epoch = () => centre.services.metadata.image.topics.get("prices").partitions[0].leaderEpoch;
    await site.admin.produce("prices", ["shared"]);
    await centre.stop();
    const earlier = copyDisks(centre);
    await centre.start();
    await (await centre.connect()).produce("prices", ["lost"]);
    await site.untilCopied();
    const copiedEpoch = epoch();
    const comeBack = absence === "off" ? await box.stop().then(() => () => box.start()) : site.lan.isolate(box.machine);
    await centre.stop();
    centre.syncMs = centre.machine.drive.syncMs;
    restoreDisks(centre, earlier);
    await centre.start();
    const { baseOffset } = await (await centre.connect()).produce("prices", ["other", "more"]);
    assert.deepEqual([epoch(), baseOffset], [copiedEpoch, 1]);
    await comeBack();
    await site.assertSame();
    assert.deepEqual((await site.losses()).map(({ kind }) => kind), ["downlink-recopied"]);
  });
}

Deno.test("going on costs one batch of the source's, and no new copy", async () => {
  using site = await siteWithDownlink();
  const BATCH_BYTES = 50_000;
  for (const value of numbers(10)) await site.admin.produce("prices", [value.padEnd(BATCH_BYTES)]);
  await site.untilCopied();
  await site.boxes[0].stop();
  let bytes = 0;
  site.lan.tap = (packet, { localAddress }) => bytes += localAddress.host === REMOTE_IP ? packet.length : 0;
  await site.boxes[0].start();
  await site.untilCopied();
  assert(BATCH_BYTES < bytes && bytes < 1.5 * BATCH_BYTES, `${bytes}`);
  assert.deepEqual(await site.losses(), []);
});

Deno.test("a batch that does not fit the memory holds up only its topic, until there is more", async () => {
  using site = await siteWithDownlink({
    configs: { "max.message.bytes": 4_000_000 },
    settings: { "memory.max.bytes": 96 * 2 ** 20 },
  });
  await site.admin.createTopic("config.a");
  await site.untilCopied("prices", "config.a");
  await site.admin.produce("prices", ["x".repeat(3_000_000)]);
  await site.untilStatus(({ state }) => state === "held-up");
  await site.admin.produce("config.a", ["a"]);
  await site.assertSame("config.a");
  const { topics, problems } = await site.status();
  assert.deepEqual([topics[0].error, await site.copied()], [null, []]);
  assert.match(problems[0].summary, /prices: .*offset 0 .*raise memory\.max\.bytes/);
  await site.boxes[0].stop();
  site.settings["memory.max.bytes"] = site.boxes[0].settings["memory.max.bytes"] = 256 * 2 ** 20;
  await site.boxes[0].start();
  await site.assertSame();
});

Deno.test("settings that a controller of 0.1.0 has dropped take effect when the last node is upgraded", async () => {
  const [{ version }, { submit }] = [PROTOCOL, Metadata.prototype];
  using restore = new DisposableStack();
  restore.defer(() => [PROTOCOL.version, Metadata.prototype.submit] = [version, submit]);
  PROTOCOL.version = 1;
  Metadata.prototype.submit = function (command, ...rest) {
    const isDropped = command.kind === "register" && this.image.version < 2;
    return submit.call(this, isDropped ? { ...command, downlinkPatterns: undefined } : command, ...rest);
  };
  using site = await siteWithDownlink({ nodes: 3 });
  await site.admin.produce("prices", ["a"]);
  PROTOCOL.version = version;
  for (const box of site.boxes) {
    assert(!site.image.topics.has("prices"));
    await box.stop();
    await box.start();
    await site.untilHealthy();
  }
  await site.assertSame();
  assert(site.image.nodes.values().every(({ downlinkPatterns }) => downlinkPatterns));
});
