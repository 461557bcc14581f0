import { At, batchesIn, Codec, readBatchHeader, stampCrc } from "../../../../protocol/batch.ts";
import { LONG_MAX } from "../../../../protocol/schema.ts";
import { concat } from "../../../../protocol/writer.ts";
import { batchOf, recordsOf } from "../../../support/records.ts";
import { APIS } from "../apis.ts";
import {
  addPartitionsRequest,
  endTransaction,
  fetchRequest,
  missingTopic,
  newProducer,
  newTopic,
  produceRequest,
  TIMEOUT_MS,
  transactionalWrite,
  write,
} from "../props.ts";

/** A batch of two records that has been changed, and has the right CRC for it. */
function altered(change) {
  const batch = batchOf(["a", "b"]);
  change(new DataView(batch.buffer, batch.byteOffset));
  stampCrc(batch);
  return batch;
}

/** Null is missing because Kafka never answers it. */
const FAULTY_BATCHES = {
  "no bytes": () => new Uint8Array(),
  "a cut batch": () => batchOf(["a"]).slice(0, -1),
  "two batches": () => concat([batchOf(["a"]), batchOf(["b"])]),
  "a wrong CRC": () => batchOf(["a"]).map((byte, at) => at === At.crc ? ~byte : byte),
  "an old format": () => altered((view) => view.setInt8(At.magic, 1)),
  "an unknown format": () => altered((view) => view.setInt8(At.magic, 3)),
  "a base offset": () => altered((view) => view.setInt32(At.baseOffset + 4, 7)),
  "a wrong record count": () => altered((view) => view.setInt32(At.recordCount, 3)),
  "no records": () => altered((view) => view.setInt32(At.recordCount, 0)),
  "an unknown codec": () => altered((view) => view.setInt16(At.attributes, 7)),
  "records that are not gzip": () => altered((view) => view.setInt16(At.attributes, Codec.Gzip)),
  "a control batch": () => batchOf(["a"], { control: true }),
  "a producer without a sequence": () => batchOf(["a"], { producerId: 1e9, producerEpoch: 0 }),
  "a batch that is too large": () => batchOf(["x".repeat(2000)]),
  "a LogAppendTime flag": () => altered((view) => view.setInt16(At.attributes, 8)),
  "trailing bytes": () => concat([batchOf(["a"]), new Uint8Array(3)]),
  "a wrong offset delta": () => altered((view) => view.setInt8(At.recordCount + 7, 10)),
  "a time far ahead": () => batchOf([{ value: "a", timestamp: 4e12 }]),
};

export async function Produce(t) {
  const topic = await newTopic(t, "topic", 2, { "max.message.bytes": "1000" });
  const to = (records, rest?) => produceRequest(topic, records, rest);
  if (t.version < 3) return await t.odd("a batch", to(batchOf(["a"])));
  await t.good("a batch", to(batchOf(["a", { key: "k", value: null }])));
  await t.good("acks=1", to(batchOf(["b"]), { acks: 1 }));
  for (const codec of ["Gzip", "Snappy", "Lz4"]) await t.good(codec, to(batchOf(["c"], { codec: Codec[codec] })));
  await t.odd("Zstd", to(batchOf(["c"], { codec: Codec.Zstd })));
  await t.odd("acks=2", to(batchOf(["a"]), { acks: 2 }));
  await t.odd("an unknown topic", produceRequest(missingTopic(t), batchOf(["a"])));
  await t.odd("an unknown partition", to(batchOf(["a"]), { index: 9 }));
  await t.odd("a negative partition", to(batchOf(["a"]), { index: -1 }));
  await t.odd("no topics", { acks: -1 });
  const [internal] = (await t.must("Metadata", { topics: [{ name: "__consumer_offsets" }] })).topics;
  await t.odd("an internal topic", produceRequest(internal, batchOf(["a"])));

  for (const [label, target] of [["acks=0", topic], ["acks=0 to an unknown topic", missingTopic(t)]]) {
    const line = t.connect();
    (await line.client()).send(APIS.Produce, produceRequest(target, batchOf(["d"]), { acks: 0 }), t.version);
    await t.odd(label, fetchRequest(topic), { api: "Fetch", line });
  }
  for (const [label, batch] of Object.entries(FAULTY_BATCHES)) {
    // One broker may store what the other refuses, so where it lands is not compared.
    const view = ({ responses }) => ({ ...responses[0].partitionResponses[0], baseOffset: 0 });
    await t.odd(label, to(batch(), { index: 1 }), { view });
  }

  const strict = await newTopic(t, "strict", 1, {
    "cleanup.policy": "compact",
    "message.timestamp.type": "LogAppendTime",
  });
  await t.good("the broker's time", produceRequest(strict, batchOf([{ key: "k", value: "a" }])));
  await t.odd("no key in a compacted topic", produceRequest(strict, batchOf([{ key: "k", value: "a" }, "b", "c"])));
  await idempotently(t);
  if (t.version >= 12) await underConfigs(t);
}

async function underConfigs(t) {
  const view = ({ responses }) =>
    [...batchesIn(responses[0].partitions[0].records)].map((batch) => ({
      name: `${readBatchHeader(batch).baseOffset} ${Codec[readBatchHeader(batch).codec]}`,
      values: recordsOf(batch).map(({ value }) => value).join(),
    }));
  for (const type of ["uncompressed", "gzip", "snappy", "lz4", "zstd"]) {
    const topic = await newTopic(t, type, 1, { "compression.type": type, "max.message.bytes": "1000" });
    for (const codec of [Codec.None, Codec.Lz4]) await write(t, topic, ["a", "b"], { codec });
    const expanding = batchOf(["x".repeat(2000)], { codec: Codec.Gzip });
    await t.odd(`a batch that expands, stored as ${type}`, produceRequest(topic, expanding));
    await t.good(`what is stored as ${type}`, fetchRequest(topic), { api: "Fetch", view });
  }

  const bounded = await newTopic(t, "bounded", 1, {
    "message.timestamp.before.max.ms": "3600000",
    "message.timestamp.after.max.ms": "3600000",
    "max.decompressed.message.bytes": "56",
  });
  const to = (records, codec = Codec.None) => produceRequest(bounded, batchOf(records, { codec }));
  const [now, past, future, untimed] = [Date.now(), 1000, 4e12, -1].map((timestamp) => ({ value: "a", timestamp }));
  await t.good("times within the bounds", to([now, untimed]));
  await t.odd("times beyond the bounds", to([now, past, future]));
  await t.odd("compressed times beyond the bounds", to([now, past, future], Codec.Gzip));
  await t.good("a record of the greatest size", to([{ ...now, value: "x".repeat(50) }], Codec.Gzip));
  await t.odd("a record over that size", to([{ ...now, value: "x".repeat(51) }], Codec.Gzip));
  await t.odd("such a record without compression", to([{ ...now, value: "x".repeat(51) }]));
}

async function idempotently(t) {
  const topic = await newTopic(t, "sequenced");
  const { producerId } = await newProducer(t, null);
  const late = batchOf(["a"], { producerId, producerEpoch: 0, baseSequence: 3 });
  await t.odd("a first sequence above 0", produceRequest(topic, late, { index: 1 }));
  const numbered = (producerEpoch, baseSequence) =>
    produceRequest(topic, batchOf(["a"], { producerId, producerEpoch, baseSequence }));
  await t.good("sequence 0", numbered(0, 0));
  await t.good("sequence 1", numbered(0, 1));
  await t.good("a repeat", numbered(0, 0));
  await t.odd("a gap", numbered(0, 5));
  await t.odd("a new epoch above sequence 0", numbered(1, 2));
  await t.good("a new epoch", numbered(1, 0));
  await t.odd("an old epoch", numbered(0, 2));

  const producer = await newProducer(t);
  await t.odd("a partition that was not added", transactionalWrite(topic, producer));
  const next = t.version >= 12 ? 1 : 0; // From that version, a write adds its own partition.
  await t.must("AddPartitionsToTxn", addPartitionsRequest(producer, [{ ...topic, partitions: [0] }]));
  await t.good("in a transaction", transactionalWrite(topic, producer, next));
  await t.odd("no transactional id", { ...transactionalWrite(topic, producer, next + 1), transactionalId: null });
  await t.odd(
    "outside its open transaction",
    produceRequest(topic, batchOf(["a"], { ...producer, baseSequence: next + 1 })),
  );
  await t.odd("another's transactional id", transactionalWrite(topic, { ...producer, producerId: 1e9 }));
  await newProducer(t);
  await t.odd("a fenced producer", transactionalWrite(topic, producer, next + 1));
}

/** Offsets 0 to 3 are plain, 4 is aborted, 6 is committed, and 8 is in an open transaction. */
async function mixedLog(t) {
  const topic = await newTopic(t);
  await write(t, topic, [{ value: "a", timestamp: 100 }, { key: "k", value: "b", timestamp: 5000 }]);
  await write(t, topic, [{ value: "c", timestamp: 200 }, { value: "d", timestamp: 9000 }], { codec: Codec.Gzip });
  let producer = await newProducer(t);
  for (const committed of [false, true]) {
    await t.must("Produce", transactionalWrite(topic, producer));
    producer = await endTransaction(t, producer, committed);
  }
  await t.must("Produce", transactionalWrite(topic, producer));
  return topic;
}

function deleteRequest(topic, offset, partitionIndex = 0) {
  return { topics: [{ ...topic, partitions: [{ partitionIndex, offset }] }], timeoutMs: TIMEOUT_MS };
}

export async function Fetch(t) {
  const topic = await mixedLog(t);
  const from = (partition, rest?) => fetchRequest(topic, partition, rest);
  await t.good("everything", from({}));
  await t.good("committed", from({}, { isolationLevel: 1 }));
  await t.good("committed, after the abort", from({ fetchOffset: 6 }, { isolationLevel: 1 }));
  await t.good("committed, at the stable offset", from({ fetchOffset: 8 }, { isolationLevel: 1 }));
  await t.good("inside a batch", from({ fetchOffset: 3 }));
  await t.good("at the end", from({ fetchOffset: 9 }, { minBytes: 1, maxWaitMs: 5 }));
  await t.good("an empty partition", from({ partition: 1 }));
  await t.good("a partition limit of one byte", from({ partitionMaxBytes: 1 }));
  await t.good("a limit of one byte", from({}, { maxBytes: 1 }));
  await t.good("no topics", {});
  await t.odd("past the end", from({ fetchOffset: 10 }));
  await t.odd("the greatest offset", from({ fetchOffset: LONG_MAX }));
  await t.odd("a negative offset", from({ fetchOffset: -1 }));
  await t.odd("an unknown topic", fetchRequest(missingTopic(t)));
  await t.odd("an unknown partition", from({ partition: 9 }));
  await t.odd("the current epoch", from({ currentLeaderEpoch: 0, fetchOffset: 9 }));
  await t.odd("a future epoch", from({ currentLeaderEpoch: 5, fetchOffset: 9 }));
  await t.odd("a log that agrees", from({ lastFetchedEpoch: 0, fetchOffset: 9 }));
  await t.odd("a log that diverges", from({ lastFetchedEpoch: 0, fetchOffset: 20 }));
  const patiently = { isolationLevel: 1, minBytes: 1, maxWaitMs: t.version >= 12 ? 10 * TIMEOUT_MS : 0 };
  await t.odd("committed, from a log that diverges", from({ lastFetchedEpoch: 0, fetchOffset: 10 }, patiently));
  await t.odd("an empty log that diverges", from({ partition: 1, lastFetchedEpoch: 0, fetchOffset: 1 }));
  await t.odd("an empty log that agrees", from({ partition: 1, lastFetchedEpoch: 0 }));
  await t.odd("a last epoch in the future", from({ lastFetchedEpoch: 5, fetchOffset: 3 }));
  await t.odd("a last epoch below -1", from({ lastFetchedEpoch: -2, fetchOffset: 3 }));
  await t.odd("an unknown session", from({ fetchOffset: 9 }, { sessionId: 7, sessionEpoch: 1 }));
  const view = (reply) => ({ ...reply, sessionId: reply.sessionId === 0 ? "none" : "granted" });
  await t.odd("a new session", from({ fetchOffset: 9 }, { sessionEpoch: 0 }), { view });
  const asReplica = { replicaId: 2, replicaState: { replicaId: 2 } };
  await t.odd("as a replica", from({}, asReplica), {
    view: ({ responses }) => ({ errorCode: responses[0].partitions[0].errorCode }),
  });
  await t.must("DeleteRecords", deleteRequest(topic, 3));
  await t.odd("before the start", from({ fetchOffset: 2 }));
  await t.odd("before the start, with a last epoch", from({ lastFetchedEpoch: 0, fetchOffset: 2 }));
  await t.good("at the start", from({ fetchOffset: 3 }));
  await t.must("Produce", produceRequest(topic, batchOf(["z"], { codec: Codec.Zstd }), { index: 1 }));
  await t.odd("zstd", from({ partition: 1 }));
}

export async function ListOffsets(t) {
  const topic = await mixedLog(t);
  const ask = (partition, rest = {}, of = topic) => ({
    replicaId: -1,
    timeoutMs: TIMEOUT_MS,
    topics: [{ ...of, partitions: [partition].flat() }],
    ...rest,
  });
  await t.good("the latest", ask({ timestamp: -1 }));
  await t.good("the latest committed", ask({ timestamp: -1 }, { isolationLevel: 1 }));
  for (const timestamp of [-2, -3, -4, -5, -6, -7, 0, 101, 5001, LONG_MAX]) {
    await t.odd(`time ${timestamp}`, ask({ timestamp }));
    await t.odd(`time ${timestamp} when empty`, ask({ timestamp, partitionIndex: 1 }));
  }
  await t.odd("an unknown topic", ask({ timestamp: -1 }, {}, missingTopic(t)));
  await t.odd("an unknown partition", ask({ timestamp: -1, partitionIndex: 9 }));
  await t.odd("a future epoch", ask({ timestamp: -1, currentLeaderEpoch: 5 }));
  await t.odd("a partition twice", ask([{ timestamp: -1 }, { timestamp: -2 }]));
  await t.must("DeleteRecords", deleteRequest(topic, 1));
  await t.good("the earliest after a deletion", ask({ timestamp: -2 }));
  await t.good("a deleted time", ask({ timestamp: 0 }));
}

export async function OffsetForLeaderEpoch(t) {
  const topic = await newTopic(t);
  await write(t, topic, ["a", "b"]);
  const ask = (partition, of = topic) => ({ replicaId: -1, topics: [{ ...of, partitions: [partition] }] });
  await t.good("the current epoch", ask({ leaderEpoch: 0 }));
  await t.good("an empty partition", ask({ partition: 1, leaderEpoch: 0 }));
  await t.odd("a later epoch", ask({ leaderEpoch: 3 }));
  await t.odd("no epoch", ask({ leaderEpoch: -1 }));
  await t.odd("a future current epoch", ask({ currentLeaderEpoch: 3 }));
  await t.odd("an unknown partition", ask({ partition: 9 }));
  await t.odd("an unknown topic", ask({}, missingTopic(t)));
}

export async function DeleteRecords(t) {
  const topic = await newTopic(t);
  await write(t, topic, ["a", "b", "c"]);
  await t.good("some", deleteRequest(topic, 2));
  await t.good("fewer than before", deleteRequest(topic, 1));
  await t.odd("past the end", deleteRequest(topic, 4));
  await t.odd("a negative offset", deleteRequest(topic, -2));
  await t.good("all", deleteRequest(topic, -1));
  await t.effect("what is left", "Fetch", fetchRequest(topic, { fetchOffset: 3 }));
  await t.odd("an unknown partition", deleteRequest(topic, 0, 9));
  await t.odd("an unknown topic", deleteRequest(missingTopic(t), 0));
  await t.odd("an internal topic", deleteRequest({ name: "__consumer_offsets" }, 0));
  await t.good("a topic that keeps all", deleteRequest(await newTopic(t, "kept", 1, { "cleanup.policy": "" }), 0));
  await t.odd(
    "a compacted topic",
    deleteRequest(await newTopic(t, "compacted", 1, { "cleanup.policy": "compact" }), 0),
  );
}

export async function DescribeProducers(t) {
  const topic = await mixedLog(t);
  const ask = (of, partitionIndexes) => ({ topics: [{ ...of, partitionIndexes }] });
  await write(t, topic, ["a", "b"], { ...await newProducer(t, null), baseSequence: 0 });
  await t.good("two producers and none", ask(topic, [0, 1]));
  await t.odd("an unknown partition", ask(topic, [9]));
  await t.odd("an unknown topic", ask(missingTopic(t), [0]));
  await t.odd("an illegal name", ask({ name: "a b" }, [0]));
}
