import assert from "node:assert/strict";
import { Drive } from "../../sim/drive.ts";
import { restoreOn, takeBackup } from "../../support/backup.ts";
import { siteWithDownlink } from "../downlink/support.ts";

Deno.test("a restored copy is served without the link, and then goes on at its source's offsets", async () => {
  using site = await siteWithDownlink();
  const [box] = site.boxes;
  await site.admin.produce("prices", ["a", "b"]);
  await site.untilCopied();
  const { id } = site.image.topics.get("prices");
  const bytes = await takeBackup(box.machine);
  await site.admin.produce("prices", ["c"]);
  await site.untilCopied();

  box.cutPower();
  box.machine.drive = new Drive();
  const restoreLink = site.cutLink();
  await restoreOn(box.machine, bytes);
  await box.start();
  assert.deepEqual(await site.copied(), ["0:a", "1:b"]);
  assert.notEqual((await site.produce("prices", ["local"])).errorCode, 0);
  restoreLink();
  await site.assertSame();
  assert.deepEqual([site.image.topics.get("prices").id, await site.losses()], [id, []]);
});
