import assert from "node:assert/strict";
import { walkSegment } from "../../storage/batch_walk.ts";
import { LogRig } from "./support.ts";

Deno.test("a walk tells the runtime of garbage for each batch that it yields, and for none that is taken", async () => {
  const rig = await LogRig.open();
  for (const value of "abcde") rig.append([value]);
  const { segments, marks, epochs } = rig.log;
  const counted = [];
  const contents = { segments, marks, epochs, storage: { host: { countGarbage: (bytes) => counted.push(bytes) } } };
  const take = ({ header }) => header.baseOffset < 3;

  const yielded = await Array.fromAsync(walkSegment(contents, segments[0], 0, undefined, take));
  assert.deepEqual(yielded.map(({ header }) => header.baseOffset), [3, 4]);
  assert.deepEqual(counted, [8192, 8192]);
});
