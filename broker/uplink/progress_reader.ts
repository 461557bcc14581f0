/**
 * Reads one site's progress from one partition of the progress topic. A `read_committed` fetch would wait for the open
 * transactions of other sites, so it fetches everything, and holds the site's own records back until their marker.
 */
import { Backoff, retry } from "../../host/retry.ts";
import { batchesIn, type BatchHeader, readBatchHeader } from "../../protocol/batch.ts";
import type { Client } from "../../protocol/client/client.ts";
import { visibleRecords } from "../../protocol/client/fetched.ts";
import { EARLIEST, Isolation } from "../../protocol/client/offsets.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, isRefusal } from "../../protocol/errors.ts";
import { readMarker } from "../../protocol/marker.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { listOffsetsApi } from "../../protocol/messages/list_offsets.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { encodeBatch, type NewRecord, type StoredRecord } from "../../protocol/records.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { Progress } from "./progress.ts";
import type { Target } from "./remote_producer.ts";
import { NO_TIMESTAMP } from "./timestamps.ts";

const PROBE_RETRY_MS = 50;
const NEW_LEADER_TIMEOUT_MS = 5000;
const FETCH_BYTES = 256 * 1024;
/** The last versions that name a topic. */
const BY_NAME = { maxVersion: 12 };

const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** How far the partition has been read, so that a new session need not read it all again. */
interface Cursor {
  readonly topicId: string;
  readonly progress: Progress;
  /** By producer id: the site's records whose marker is still to come. */
  readonly undecided: Map<number, { readonly producerEpoch: number; readonly records: StoredRecord[] }>;
  offset: number;
  hasSeenOwnProbe: boolean;
}

export class ProgressReader {
  #cursor?: Cursor;

  constructor(
    private readonly siteId: string,
    private readonly senderId: string,
    /** Another sender has connected under this site's id since this one first did. */
    private readonly onOtherSender: (senderId: string) => void,
  ) {}

  /** Call only once the last sender has been fenced. `onTime` gets the remote's time, if that tells it. */
  async catchUp(
    { host: { clock }, closed }: Client,
    target: Target,
    onTime: (remoteMs: number) => void,
  ): Promise<Progress> {
    const { baseOffset: endOffset, logAppendTimeMs } = await retry(clock, {
      backoff: new Backoff(PROBE_RETRY_MS),
      timeoutMs: NEW_LEADER_TIMEOUT_MS,
      signal: closed,
      // Kafka names a new topic's leaders before they take writes.
      isRetriable: (error) =>
        !this.#cursor && isRefusal(error, ErrorCode.NotLeaderOrFollower, ErrorCode.UnknownTopicOrPartition),
    }, () => this.#probe(target));
    if (logAppendTimeMs >= 0) onTime(logAppendTimeMs);
    if (this.#cursor?.topicId !== target.topic.id || this.#cursor.offset > endOffset) {
      this.#cursor = {
        topicId: target.topic.id,
        progress: new Progress(this.siteId),
        undecided: new Map(),
        offset: await startOffsetOf(target),
        hasSeenOwnProbe: false,
      };
    }
    const cursor = this.#cursor;
    // If the last read was cut off long ago, compaction may have taken the marker that these wait for.
    for (const { records: [first] } of cursor.undecided.values()) cursor.offset = Math.min(cursor.offset, first.offset);
    cursor.undecided.clear();
    while (cursor.offset < endOffset || cursor.undecided.size > 0) await this.read(target);
    // The session adds its own commits to the copy. The next one must not count on them, in case the remote loses them.
    return cursor.progress.copy();
  }

  /** Applies the next batches, and returns their headers. Call only after `catchUp`. */
  async read({ topic: { name, leaders }, index }: Target): Promise<BatchHeader[]> {
    const cursor = this.#cursor!;
    const partitions = [{ partition: index, fetchOffset: cursor.offset, partitionMaxBytes: FETCH_BYTES }];
    const topics = [{ topic: name, partitions }];
    const request = { maxWaitMs: 5000, minBytes: 1, isolationLevel: Isolation.Uncommitted, topics };
    const data = accepted(await leaders[index].call(fetchApi, request, BY_NAME)).responses[0].partitions[0];
    if (data.errorCode === ErrorCode.OffsetOutOfRange) this.#cursor = undefined;
    return Array.from(batchesIn(accepted(data).records ?? NO_BYTES), (batch) => {
      const header = readBatchHeader(batch);
      const records = visibleRecords(batch, { topic: name, partition: index, offset: cursor.offset }, [])
        .filter((record) => cursor.progress.isOwn(record)).toArray();
      if (header.control) decide(cursor, header, readMarker(batch, header)?.isCommit === true);
      else if (header.transactional) holdBack(cursor, header, records);
      else this.#applyPlain(cursor, records);
      cursor.offset = Math.max(cursor.offset, header.nextOffset);
      return header;
    });
  }

  /** Finds the end by writing there, since a leader that has been replaced would answer a question with less. */
  async #probe({ topic: { name, leaders }, index }: Target): Promise<{ baseOffset: number; logAppendTimeMs: number }> {
    const headers = [{ key: encoder.encode("sender"), value: encoder.encode(this.senderId) }];
    const probe: NewRecord = { key: encoder.encode(this.siteId), value: null, headers, timestamp: NO_TIMESTAMP };
    const topicData = [{ name, partitionData: [{ index, records: encodeBatch([probe]) }] }];
    const { responses } = await leaders[index].call(produceApi, { acks: -1, timeoutMs: 30_000, topicData }, BY_NAME);
    return accepted(responses[0].partitionResponses[0]);
  }

  #applyPlain(cursor: Cursor, records: readonly StoredRecord[]): void {
    cursor.progress.apply(records);
    for (const { key, value, headers } of records) {
      if (value || decoder.decode(key!) !== this.siteId) continue;
      // The probes of release 0.1.0 name no sender.
      const senderId = decoder.decode(headers[0]?.value ?? undefined);
      if (senderId === this.senderId) cursor.hasSeenOwnProbe = true;
      else if (cursor.hasSeenOwnProbe) this.onOtherSender(senderId);
    }
  }
}

function holdBack({ undecided }: Cursor, { producerId, producerEpoch }: BatchHeader, records: StoredRecord[]): void {
  // A session ends with its first abort. So if compaction has taken a marker, no later commit is mistaken for it.
  if (undecided.get(producerId)?.producerEpoch !== producerEpoch) undecided.delete(producerId);
  if (records.length > 0) undecided.getOrInsert(producerId, { producerEpoch, records: [] }).records.push(...records);
}

function decide({ undecided, progress }: Cursor, { producerId }: BatchHeader, isCommit: boolean): void {
  if (isCommit) progress.apply(undecided.get(producerId)?.records ?? []);
  undecided.delete(producerId);
}

async function startOffsetOf({ topic: { name, leaders }, index }: Target): Promise<number> {
  const topics = [{ name, partitions: [{ partitionIndex: index, timestamp: EARLIEST }] }];
  return accepted((await leaders[index].call(listOffsetsApi, { replicaId: -1, topics })).topics[0].partitions[0])
    .offset;
}
