import assert from "node:assert/strict";
import { BackedUpSockets, undoOfReply } from "../../../broker/http/backed_up_sockets.ts";
import { MemoryShare } from "../../../host/memory_share.ts";

const MIB = 1024 * 1024;

Deno.test("stalled sockets count, and the longest stalled are closed, each once its page has been given back", async () => {
  const share = new MemoryShare("replies", 1.5 * MIB, () => 0);
  const backedUp = new BackedUpSockets(share);
  const closed = [];
  let sockets = [9000, 8000, 100, undefined].map((stalledMs, remotePort) => ({
    remotePort,
    stalledMs,
    close: () => closed.push(remotePort),
  }));
  const review = () => sockets = backedUp.review(sockets);
  const request = new Request("http://box/");
  const givenBack = Promise.withResolvers();
  undoOfReply.set(request, () => givenBack.promise);
  backedUp.noteRead(request, 0);
  review();
  assert.deepEqual([closed, share.usedBytes], [[], 0.75 * MIB]);

  share.take(MIB);
  review();
  review();
  assert.deepEqual(closed, [1]);
  givenBack.resolve();
  await givenBack.promise;
  review();
  assert.deepEqual([closed, share.usedBytes], [[1, 0], 1.25 * MIB]);
  backedUp[Symbol.dispose]();
  assert.equal(share.usedBytes, MIB);
});
