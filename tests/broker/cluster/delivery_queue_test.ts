import assert from "node:assert/strict";
import { DeliveryQueue } from "../../../broker/replication/delivery_queue.ts";
import { MemoryShare } from "../../../host/memory_share.ts";

const shareOf = (bytes) => new MemoryShare("replication", bytes, () => 0);

/** Its messages leave only once `drain` is called. */
function stalledLink() {
  const { promise, resolve: drain } = Promise.withResolvers();
  const messages = [];
  const notify = (_method, { deliveries, bytes }) => {
    messages.push({ tokens: deliveries.map(({ token }) => token), bytes: bytes.slice() });
    return promise;
  };
  return { link: { notify }, messages, drain };
}

Deno.test("small deliveries share a message, keep their order around a large one, and are copied at once", async () => {
  const { link, messages, drain } = stalledLink();
  const queue = new DeliveryQueue(link, shareOf(1e7));
  const buffer = new Uint8Array(100_000);
  for (const [token, length] of [2, 1, buffer.length, 1].entries()) {
    queue.addBatches(token, buffer.fill(token).subarray(0, length), 0);
  }
  queue.addCorrection(4, { kind: "wait" });
  buffer.fill(9);
  drain();
  await queue.whenNotFull();
  assert.deepEqual(messages, [
    { tokens: [0, 1], bytes: Uint8Array.of(0, 0, 1) },
    { tokens: [2], bytes: new Uint8Array(buffer.length).fill(2) },
    { tokens: [3, 4], bytes: Uint8Array.of(3) },
  ]);
});

Deno.test("the queue of a follower that takes nothing is soon full, until it does", async () => {
  const { link, drain } = stalledLink();
  const queue = new DeliveryQueue(link, shareOf(1e7));
  let added = 0;
  for (; !queue.isFull && added < 2_000_000; added += 1000) queue.addBatches(1, new Uint8Array(1000), 0);
  assert(queue.isFull, `It took ${added} bytes`);
  drain();
  await queue.whenNotFull();
  assert(!queue.isFull);
});

Deno.test("a queue holds less while its share of memory is used up, and returns what it took", async () => {
  const { link, drain } = stalledLink();
  const share = shareOf(3_200_000);
  share.take(share.limitBytes);
  const queue = new DeliveryQueue(link, share);
  queue.addBatches(1, new Uint8Array(100_000), 0);
  assert(queue.isFull);
  drain();
  await queue.whenNotFull();
  assert.equal(share.usedBytes, share.limitBytes);
});
