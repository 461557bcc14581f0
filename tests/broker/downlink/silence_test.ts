import assert from "node:assert/strict";
import { siteWithDownlink } from "./support.ts";

Deno.test("a source that falls silent shows within nine seconds, and an idle one never does", async () => {
  using site = await siteWithDownlink();
  const figures = async () => {
    const { state, lag, problems } = await site.status();
    return [state, lag, problems.map(({ kind }) => kind)];
  };
  await site.untilCopied();
  for (let seconds = 0; seconds < 30; seconds++) {
    await site.sleep(1000);
    assert.deepEqual(await figures(), ["copying", 0, []]);
  }
  const restore = site.cutLink();
  await site.sleep(9000);
  assert.deepEqual(await figures(), ["stalled", null, ["downlink-down"]]);
  restore();
  await site.untilStatus(({ state, lag }) => state === "copying" && lag === 0);
});
