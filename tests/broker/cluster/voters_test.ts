import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";

const voterCounts = (site) =>
  site.logged(/The voters are now/).map((line) => line.split("nodes ")[1].split(",").length);

Deno.test("a new cluster forms, and only gains voters, though one box has a slower disk", async () => {
  for (const [boxes, expected] of [[3, [2, 3]], [5, [2, 3, 4, 5]]]) {
    for (let seed = 1; seed <= 10; seed++) {
      using site = new Site({ seed, settings: { expect: boxes } });
      for (let i = 1; i <= boxes; i++) site.addBox().machine.drive.syncMs = i === boxes ? [4, 5] : [1, 2];
      for (const box of site.boxes) box.start();
      await site.untilHealthy(10_000);
      assert.deepEqual(voterCounts(site), expected, `${boxes} boxes, seed ${seed}`);
    }
  }
});
