import assert from "node:assert/strict";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { readMarker } from "../../protocol/marker.ts";
import { addOffsetsToTxnApi } from "../../protocol/messages/add_offsets_to_txn.ts";
import { addPartitionsToTxnApi } from "../../protocol/messages/add_partitions_to_txn.ts";
import { endTxnApi } from "../../protocol/messages/end_txn.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { initProducerIdApi } from "../../protocol/messages/init_producer_id.ts";
import { offsetFetchApi } from "../../protocol/messages/offset_fetch.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { txnOffsetCommitApi } from "../../protocol/messages/txn_offset_commit.ts";
import { batchOf, recordsOf } from "./records.ts";

/**
 * The requests of a transactional producer. Each method makes a function that sends the same request whenever it is
 * called, on whichever connection it is given, so that a test can repeat it or send it late.
 */
export class TransactionalRequests {
  producer = { producerId: -1, producerEpoch: -1 };
  #sequences = new Map();

  /** `isModern` is for the protocol that gives each transaction its own epoch. */
  constructor(transactionalId, { isModern = true, timeoutMs = 60_000 } = {}) {
    Object.assign(this, { transactionalId, isModern, timeoutMs });
  }

  /** Takes the id and epoch from the reply to `init` or `end`, if it has any. */
  adopt({ producerId, producerEpoch }) {
    if (producerId < 0) return;
    this.producer = { producerId, producerEpoch };
    this.#sequences.clear();
  }

  init({ isSameInstance = false } = {}) {
    const { transactionalId, timeoutMs: transactionTimeoutMs } = this;
    const request = { transactionalId, transactionTimeoutMs, ...isSameInstance && this.producer };
    return (client) => client.call(initProducerIdApi, request);
  }

  addPartition(name, index = 0) {
    const request = {
      v3AndBelowTransactionalId: this.transactionalId,
      v3AndBelowProducerId: this.producer.producerId,
      v3AndBelowProducerEpoch: this.producer.producerEpoch,
      v3AndBelowTopics: [{ name, partitions: [index] }],
    };
    return async (client) => {
      const [{ resultsByPartition }] = (await client.call(addPartitionsToTxnApi, request)).resultsByTopicV3AndBelow;
      return { errorCode: resultsByPartition[0].partitionErrorCode };
    };
  }

  addOffsets(groupId) {
    const request = { ...this.#claim, groupId };
    return (client) => client.call(addOffsetsToTxnApi, request);
  }

  produce(name, values, index = 0) {
    const baseSequence = this.#sequences.get(`${name}-${index}`) ?? 0;
    this.#sequences.set(`${name}-${index}`, baseSequence + values.length);
    const records = batchOf(values, { ...this.producer, baseSequence, transactional: true });
    const topicData = [{ name, partitionData: [{ index, records }] }];
    const request = { transactionalId: this.transactionalId, acks: -1, timeoutMs: 2000, topicData };
    return async (client) =>
      (await client.call(produceApi, request, this.isModern ? 12 : 11)).responses[0].partitionResponses[0];
  }

  commitOffset(groupId, name, committedOffset, member = {}) {
    const partitions = [{ partitionIndex: 0, committedOffset, committedMetadata: null }];
    const request = { ...this.#claim, groupId, ...member, topics: [{ name, partitions }] };
    return async (client) =>
      (await client.call(txnOffsetCommitApi, request, this.isModern ? 5 : 4)).topics[0].partitions[0];
  }

  end(committed) {
    const request = { ...this.#claim, committed };
    return (client) => client.call(endTxnApi, request, this.isModern ? 5 : 4);
  }

  get #claim() {
    return { transactionalId: this.transactionalId, ...this.producer };
  }
}

/** One `read_committed` fetch, with the aborted records dropped in the way that clients do it. */
export async function fetchCommitted(
  client,
  topic,
  fetchOffset,
  { partition = 0, maxBytes = 1 << 20, maxWaitMs = 0 } = {},
) {
  const topics = [{ topic, partitions: [{ partition, fetchOffset, partitionMaxBytes: maxBytes }] }];
  const { responses } = await client.call(fetchApi, { minBytes: 1, maxWaitMs, isolationLevel: 1, topics }, 12);
  const [fetched] = responses[0].partitions;
  const announced = (fetched.abortedTransactions ?? []).toSorted((a, b) => a.firstOffset - b.firstOffset);
  const aborting = new Set();
  const records = [];
  let nextOffset = fetchOffset;
  for (const batch of batchesIn(fetched.records)) {
    const { producerId, transactional, control } = readBatchHeader(batch);
    ({ nextOffset } = readBatchHeader(batch));
    assert(nextOffset <= fetched.lastStableOffset, `A fetch of ${topic} went past the last stable offset`);
    while (announced[0]?.firstOffset < nextOffset) aborting.add(announced.shift().producerId);
    if (readMarker(batch)?.isCommit === false) aborting.delete(producerId);
    if (!control && !(transactional && aborting.has(producerId))) records.push(...recordsOf(batch));
  }
  return { ...fetched, nextOffset, records: records.filter(({ offset }) => offset >= fetchOffset) };
}

export async function fetchStableOffset(client, groupId, name, { requireStable = true } = {}) {
  const response = await client.call(offsetFetchApi, {
    groupId,
    topics: [{ name, partitionIndexes: [0] }],
    requireStable,
  }, 7);
  return response.errorCode ? response : response.topics[0].partitions[0];
}

/** The committed records in a whole log, by its markers alone. */
export function committedRecordsOf(bytes) {
  const pending = new Map();
  const records = [];
  for (const batch of batchesIn(bytes)) {
    const { producerId, transactional, control } = readBatchHeader(batch);
    const marker = readMarker(batch);
    if (!transactional) records.push(...recordsOf(batch));
    else if (!control) pending.set(producerId, [...pending.get(producerId) ?? [], ...recordsOf(batch)]);
    if (marker?.isCommit) records.push(...pending.get(producerId) ?? []);
    if (marker) pending.delete(producerId);
  }
  return records.sort((a, b) => a.offset - b.offset);
}
