import assert from "node:assert/strict";
import { PROTOCOL } from "../../../broker/peers/handshake.ts";
import { At, Codec, stampBatch, stampCrc, stampLogAppendTime } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { filterBatch } from "../../../protocol/filter_batch.ts";
import { stampKeptRows, stampMark } from "../../../protocol/keyed_batch.ts";
import { importRecordsApi, ONLY_ASKING } from "../../../protocol/messages/import_records.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { concat, setInt32 } from "../../../protocol/writer.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { siteWithDownlink } from "../downlink/support.ts";

function at(offset, values, options?) {
  const batch = batchOf(values, options);
  stampBatch(batch, offset, 7);
  return batch;
}

async function door(sim, configs?) {
  await sim.client.createTopic("orders", { configs });
  const { topicId } = await sim.client.describeTopic("orders");
  return (offset, nextOffset, batches = [], more = {}) =>
    sim.client.call(importRecordsApi, {
      topic: "orders",
      topicId,
      offset,
      nextOffset,
      batches: concat(batches),
      ...more,
    });
}

const stored = async (sim) => (await sim.client.readRecords("orders")).map(({ offset, value }) => `${offset}:${value}`);

Deno.test("imported batches keep their offsets, gaps and times, whatever the topic's limits, and survive a power cut", async () => {
  using sim = await simulateBroker();
  const send = await door(sim, { "max.message.bytes": "70", "message.timestamp.type": "LogAppendTime" });
  const compacted = filterBatch(at(10, ["a", "b", "c"], { codec: Codec.Zstd }), ({ offset }) => offset !== 11);
  const stamped = at(20, ["d"]);
  stampLogAppendTime(stamped, 500);
  assert.partialDeepStrictEqual(await send(0, 25, [compacted, stamped]), { errorCode: 0, endOffset: 25 });
  await sim.cutPowerAndRestart();
  assert.deepEqual(await stored(sim), ["10:a", "12:c", "20:d"]);
  assert.deepEqual((await sim.client.readRecords("orders")).map(({ timestamp }) => timestamp), [1000, 1000, 500]);
  assert.partialDeepStrictEqual(await send(ONLY_ASKING, 0), { errorCode: 0, startOffset: 0, endOffset: 25 });
});

Deno.test("imported batches are taken only at the log's end, so none follows or replaces a local record", async () => {
  using sim = await simulateBroker();
  const send = await door(sim);
  await send(0, 1, [at(0, ["a"])]);
  await sim.client.produce("orders", ["local"]);
  for (const offset of [0, 1, 3]) {
    assert.equal((await send(offset, offset + 3, [at(offset, ["x", "y", "z"])])).errorCode, ErrorCode.OffsetOutOfRange);
  }
  assert.deepEqual(await stored(sim), ["0:a", "1:local"]);
});

Deno.test("a batch that a reader could not use, or that names a producer, is not imported", async () => {
  using sim = await simulateBroker();
  const send = await door(sim);
  const changed = (field, value) => {
    const batch = at(0, ["a", "b"]);
    setInt32(batch, field, value);
    stampCrc(batch);
    return batch;
  };
  const damaged = at(0, ["a"]).fill(1, -2);
  const producer = { producerId: 1, producerEpoch: 0, baseSequence: 0 };
  const refusals = [
    [ErrorCode.CorruptMessage, 0, 5, [damaged]],
    [ErrorCode.InvalidRecord, 0, 5, [changed(At.recordCount, 3)]],
    [ErrorCode.InvalidRecord, 0, 5, [changed(At.lastOffsetDelta, 0)]],
    [ErrorCode.InvalidRecord, 0, 5, [at(0, ["a"]), at(1, ["b"]).subarray(0, -1)]],
    [ErrorCode.InvalidRecord, 0, 5, [at(0, ["a", "b"]), at(1, ["c"])]],
    [ErrorCode.InvalidRecord, 0, 1, [at(0, ["a", "b"])]],
    [ErrorCode.InvalidRecord, 0, 5, [at(0, ["a"], producer)]],
    [ErrorCode.InvalidRecord, 0, 5, [at(0, ["a"], { ...producer, transactional: true })]],
    [ErrorCode.InvalidRecord, 0, 5, [at(0, ["a"], { control: true })]],
    [ErrorCode.InvalidRequest, 0, -1],
    [ErrorCode.InvalidRequest, 0, 2 ** 60],
    [ErrorCode.UnknownTopicId, 0, 5, [], { topicId: ZERO_UUID }],
    [ErrorCode.InvalidTopicException, 0, 5, [], { topic: "__consumer_offsets" }],
  ];
  for (const [index, [code, ...request]] of refusals.entries()) {
    assert.deepEqual([index, (await send(...request)).errorCode], [index, code]);
  }
  assert.equal((await send(ONLY_ASKING, 0)).endOffset, 0);
});

Deno.test("a huge gap is filled a part at a time, each once its offsets are reserved", async () => {
  using sim = await simulateBroker();
  const send = await door(sim);
  const far = 2 ** 37 + 5;
  const ends = [0];
  while (ends.at(-1) <= far && ends.length < 9) {
    ends.push((await send(ends.at(-1), far + 1, [at(far, ["a"])])).endOffset);
  }
  assert.deepEqual(ends, [0, 0, 2 ** 36, 2 ** 36, 2 ** 37, far + 1]);
  assert.deepEqual(await stored(sim), [`${far}:a`]);
});

Deno.test("imported offsets are not given out again if the log is lost right after a huge gap", async () => {
  using site = await Site.form(1, { seed: 1 });
  const [box] = site.boxes;
  const send = await door({ client: await box.connect() });
  const far = 3e10;
  let endOffset = 0;
  for (let i = 0; i < 3 && endOffset === 0; i++) ({ endOffset } = await send(0, far + 1, [at(far, ["a"])]));
  assert.equal(endOffset, far + 1);
  const { directory } = box.partition("orders").log;
  await box.stop();
  box.machine.driveOf(directory).delete(directory);
  await box.start();
  await site.untilHealthy();
  assert.equal((await (await box.connect()).produce("orders", ["b"])).baseOffset, 4e10);
});

Deno.test("an import waits until no node runs the older release", async () => {
  using restore = new DisposableStack();
  const { version } = PROTOCOL;
  restore.defer(() => PROTOCOL.version = version);
  PROTOCOL.version = 1;
  using site = await Site.form(2, { seed: 1 });
  const question = { topic: "orders", topicId: ZERO_UUID, offset: ONLY_ASKING };
  const { errorMessage } = await (await site.controller.connect()).call(importRecordsApi, question);
  assert.match(errorMessage, /^An import .* upgrade node .* first/);
});

Deno.test("nothing is imported into a copy that the downlink keeps", async () => {
  using site = await siteWithDownlink();
  await site.admin.produce("prices", ["a"]);
  await site.untilCopied();
  const client = await site.running[0].connect();
  const { topicId } = await client.describeTopic("prices");
  const request = { topic: "prices", topicId, offset: 1, nextOffset: 2, batches: at(1, ["b"]) };
  assert.equal((await client.call(importRecordsApi, request)).errorCode, ErrorCode.PolicyViolation);
  assert.deepEqual(await site.copied(), ["0:a"]);
});

Deno.test("an imported batch cannot bring an idempotency key, with which it could use up or evict those of others", async () => {
  using sim = await simulateBroker();
  const send = await door(sim);
  const batch = at(0, ["a"]);
  stampMark(batch, { key: [1, 2], fingerprint: 3, isFirst: true, isLast: true });
  stampKeptRows(batch, 0);
  assert.equal(ErrorCode[(await send(0, 1, [batch])).errorCode], "InvalidRecord");
  assert.deepEqual(await stored(sim), []);
});
