import assert from "node:assert/strict";
import { ResumeSearch } from "../../../broker/uplink/resume.ts";
import { denoHost } from "../../../host/deno/mod.ts";
import { silentLogger } from "../../support/real.ts";

const partition = { topicId: "orders", index: 0 };

/** Offsets 0 to 29 were forwarded in three epochs, and have all been removed. The site's bookmark knows only the first. */
async function resumedOffset(epochIds) {
  const spans = ["a", "b", "c"].map((id, epoch) => (
    { id, leaderEpoch: epoch, epochId: id, startOffset: 10 * epoch, marks: [[10 * epoch + 9, 0]] }
  ));
  const bounds = { startOffset: 30, stableOffset: 30, highWatermark: 30 };
  const stored = {
    head: { offset: 30, span: spans[2] },
    spans: new Map(spans.map((span) => [span.id, span])),
    chunks: new Map(),
  };
  const bookmark = { offset: 10, leaderEpoch: 0, spanId: "a" };
  const readOnce = ({ leaderEpoch }) => ({ nextOffset: 30, leaderEpoch: 2, epochEndOffset: 10 * leaderEpoch + 10 });
  const search = new ResumeSearch(
    { host: denoHost(silentLogger), router: { readOnce } },
    { partition, bounds, leaderEpoch: 2, epochIds },
    bookmark,
    stored,
  );
  return (await search.run()).offset;
}

Deno.test("removed records count as forwarded if the ids of their epochs are this site's", async () => {
  assert.equal(await resumedOffset({ 0: "a", 1: "b", 2: "c" }), 30);
});

Deno.test("they do not if another history of the site forwarded them", async () => {
  assert.equal(await resumedOffset({ 0: "a", 1: "x", 2: "y" }), 10);
});
