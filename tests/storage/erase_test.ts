import assert from "node:assert/strict";
import { DataDirectory } from "../../storage/data_directory.ts";
import { Site } from "../sim/cluster/site.ts";

Deno.test("a power cut during a reset leaves the node whole, blank, or refusing to start until reset again", async () => {
  const outcomes = new Set();
  for (let seed = 0; seed < 60; seed++) {
    using site = new Site({ seed, settings: { cluster: undefined } });
    const box = site.addBox();
    const open = () => DataDirectory.open(box.machine.spawn().host, "/data", "erase");
    await box.start();
    await site.createTopic("orders");
    await site.produce("orders", ["a"]);
    const { directoryId } = site.image.nodes.get(1);
    await box.stop();

    (await open()).erase();
    await site.sleep(1.2 ** seed / 100);
    box.cutPower();
    const refusal = await box.start();
    if (refusal) {
      assert.match(refusal.message, /reset was cut short/);
      {
        using directory = await open();
        await directory.erase();
      }
      assert.equal(await box.start(), undefined);
    }
    const isWhole = site.image.nodes.get(1).directoryId === directoryId;
    if (isWhole) assert.deepEqual(await site.readAll("orders"), ["a"]);
    else assert.deepEqual(box.machine.drive.list("/data").filter((name) => /orders|set-aside/.test(name)), []);
    outcomes.add(refusal ? "refusing" : isWhole ? "whole" : "blank");
  }
  assert.equal(outcomes.size, 3);
});
