/** A partition remembers only so many producers, but never forgets one that may still retry. */
import assert from "node:assert/strict";
import { readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { encodeMarker } from "../../../protocol/marker.ts";
import { History } from "../../../storage/history.ts";
import { ProducerTable } from "../../../storage/producer_table.ts";
import { MAX_ACTIVE_PRODUCERS, MAX_PRODUCERS, RETRY_WINDOW_MS } from "../../../storage/producers.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const batchFrom = (producerId, baseSequence = 0) => batchOf(["a"], { producerId, producerEpoch: 0, baseSequence });

Deno.test("a producer waits for room rather than crowd out one that may retry", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const send = (id, sequence) => sim.client.produce("orders", batchFrom(id, sequence));
  const crowdIn = (firstId, count) => {
    const partition = sim.broker.services.replicas.partition("orders", 0);
    for (let id = firstId; id < firstId + count; id++) partition.append(batchFrom(id), -1);
  };
  crowdIn(0, MAX_ACTIVE_PRODUCERS);
  await sim.sleep(5 * 60_000);
  await sim.cutPowerAndRestart();

  const newcomer = 1e6;
  for (const sequence of [0, 1]) assert.equal((await send(newcomer, sequence)).errorCode, ErrorCode.NotEnoughReplicas);
  assert.equal((await send(0, 0)).baseOffset, 0, "a retry is recognised");
  assert.equal((await send(1, 1)).baseOffset, MAX_ACTIVE_PRODUCERS, "those that are in carry on");
  assert.equal((await sim.client.produce("orders", ["no producer id"])).errorCode, ErrorCode.None);

  await sim.sleep(RETRY_WINDOW_MS + 1000);
  for (const sequence of [0, 1]) assert.equal((await send(newcomer, sequence)).errorCode, ErrorCode.None);
  crowdIn(2e6, MAX_ACTIVE_PRODUCERS - 1);
  assert.equal((await send(newcomer, 0)).baseOffset, MAX_ACTIVE_PRODUCERS + 2);
  // One that is remembered but idle needs room too, since another replica may have forgotten it.
  assert.equal((await send(1, 2)).errorCode, ErrorCode.NotEnoughReplicas);
});

Deno.test("markers, which cannot be refused, crowd out no producer that may retry", () => {
  const history = new History({ epochs: [], producers: new ProducerTable() });
  let offset = 0;
  const write = (batch) =>
    history.apply(batch, { ...readBatchHeader(batch), baseOffset: offset, nextOffset: ++offset }, 0);
  write(batchFrom(0));
  for (let producerId = 1; producerId <= MAX_PRODUCERS; producerId++) {
    write(encodeMarker({ producerId, producerEpoch: 0, isCommit: false, coordinatorEpoch: 0 }, 0));
  }
  assert.equal(history.producers.size, MAX_ACTIVE_PRODUCERS);
  assert(history.producers.findOriginal(readBatchHeader(batchFrom(0))));
});
