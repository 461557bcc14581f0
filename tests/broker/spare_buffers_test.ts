import assert from "node:assert/strict";
import { SpareBuffers } from "../../broker/base/spare_buffers.ts";
import { World } from "../sim/world.ts";

Deno.test("a spare buffer is freed once nobody takes it, however busy the others are", async () => {
  using world = new World();
  using spares = new SpareBuffers(world.addMachine("a").spawn().host.clock);
  const [busy, idle] = [new Uint8Array(10), new Uint8Array(1000)];
  spares.add(busy);
  spares.add(idle);
  const bytesEachSecond = [];
  for (let second = 0; second < 9; second++) {
    await world.sleep(second === 0 ? 500 : 1000);
    assert.equal(spares.take(10), busy);
    spares.add(busy);
    bytesEachSecond.push(spares.bytes);
  }
  assert.deepEqual(bytesEachSecond, [1010, 1010, 1010, 1010, 10, 10, 10, 10, 10]);
  assert.deepEqual([busy.length, idle.length], [10, 0]);

  await world.sleep(4000);
  assert.equal(spares.take(10), undefined);
  assert.deepEqual([spares.bytes, busy.length], [0, 0]);
});
