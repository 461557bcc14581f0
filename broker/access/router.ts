/**
 * access/ lets this node read, write and commit wherever the partition's leader or the group's coordinator is, on behalf of
 * callers that cannot go there themselves: HTTP routes, the uplink and the metrics. It knows neither HTTP nor Kafka's
 * requests, and every refusal is a `KafkaError`.
 *
 * - `Router` carries one write, read or offset query to the leader, and retries through a failover.
 * - Writes go from `TopicWriter` (checks, partitioning) through `Batcher` (one idempotent producer) to the router.
 *   With an idempotency key they go through keyed_request.ts and keyed_writes.ts instead of the batcher.
 * - Reads go from `PageReader` (limits, decoding) to the router. In a group, group_read.ts adds leases through groups.ts.
 *
 * A retry must never store a batch twice, a write whose outcome is unknown must say so (RequestTimedOut), and a read shows
 * only committed records.
 */
import type { Host } from "../../host/mod.ts";
import { Backoff, retry } from "../../host/retry.ts";
import { BATCH_HEADER_BYTES, readBatchHeader } from "../../protocol/batch.ts";
import {
  ErrorCode,
  errorFields,
  ignoreRefusal,
  isRefusal,
  isRetriableCode,
  isUnknownTopicCode,
  KafkaError,
} from "../../protocol/errors.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { type Method, method } from "../peers/link.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import { NO_LEADER } from "../metadata/records.ts";
import { copyCommitted } from "../partitions/fetch.ts";
import { isLogEndUnconfirmed } from "../partitions/leader_check.ts";
import { longPoll } from "../partitions/long_poll.ts";
import type { ClientWrite, Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { Isolation } from "../partitions/partition_reader.ts";
import { compressionOf } from "../partitions/recompressor.ts";

const ACK_TIMEOUT_MS = 30_000;

/** Long enough for a leader to be replaced. */
const RETRY_TIMEOUT_MS = 10_000;
const RETRY_BACKOFF_MS = 50;

export const Write = is.object({
  ...TopicIdPartition.fields,
  /** One valid batch from an idempotent producer, since it may be sent more than once. */
  bytes: is.bytes,
});
export type Write = is.Infer<typeof Write>;

/** The offset of a read that only asks where its leader epoch ends. No client has been told of it. */
export const PAST_ANY_END = Number.MAX_SAFE_INTEGER;

export const Read = is.object({
  ...TopicIdPartition.fields,
  offset: is.integer,
  maxBytes: is.number,
  /** A first batch that is larger is not read. Release 0.1.0 ignores this. */
  limitBytes: is.optional(is.number),
  /** No batch that begins here or later is needed. Release 0.1.0 ignores this too. */
  enoughOffset: is.optional(is.integer),
  /** From the previous result. If the log has been truncated since, `nextOffset` goes back to the point of divergence. */
  leaderEpoch: is.optional(is.integer),
});
export type Read = is.Infer<typeof Read>;

/** Whole batches, the first of which may start before the offset. Markers, and what is aborted or undecided, are left out. */
export const ReadResult = is.object({
  bytes: is.bytes,
  nextOffset: is.integer,
  /** Of the record before `nextOffset`. */
  leaderEpoch: is.integer,
  /** The size of the batch that `limitBytes` kept out. */
  refusedBytes: is.optional(is.number),
  /** If the log has diverged: an offset by which the read's epoch had ended, perhaps a removed one. Not from release 0.1.0. */
  epochEndOffset: is.optional(is.integer),
});
export type ReadResult = is.Infer<typeof ReadResult>;

export const ListOffsets = is.object({
  /** A partition with an offset ends the wait once `hasRecordsAfter` holds for it. */
  partitions: is.array(is.object({ ...TopicIdPartition.fields, offset: is.optional(is.integer) })),
  maxWaitMs: is.optional(is.number),
  timestamp: is.optional(is.number),
  /** Whether a leader whose log may end too early must give no answer. */
  confirmsEnd: is.optional(is.boolean),
});
export type ListOffsets = is.Infer<typeof ListOffsets>;

export const OffsetBounds = is.object({
  startOffset: is.integer,
  stableOffset: is.integer,
  highWatermark: is.integer,
  sizeBytes: is.integer,
  /** Of the first record at or after the request's timestamp, or else the stable offset. */
  offsetAtTime: is.integer,
  /** The offsets that were skipped after a loss, and hold no record. */
  gap: is.optional(is.object({ offset: is.integer, endOffset: is.integer })),
});
export type OffsetBounds = is.Infer<typeof OffsetBounds>;

/** A `Stretch` of another log, and where it goes. */
export const Copy = is.object({
  ...TopicIdPartition.fields,
  offset: is.natural,
  nextOffset: is.natural,
  bytes: is.bytes,
  /** Whether to wait for a leader which knows that the topic takes no other writes. */
  mustBeReadOnly: is.optional(is.boolean),
});
export type Copy = is.Infer<typeof Copy>;

const copyMethod = method("copy", Copy, is.object({ endOffset: is.natural }));
const writeMethod = method("write", Write, is.object({ baseOffset: is.integer }));
const readMethod = method("read", Read, ReadResult);
/** The name on the wire is the one that release 0.1.0 knows. */
const listOffsetsMethod = method("survey", ListOffsets, is.array(is.nullable(OffsetBounds)));

interface Dependencies extends Cluster {
  readonly host: Host;
  readonly replicas: Replicas;
}

/** Writes to and reads from any partition, here or at its leader, for callers that cannot go to the leader themselves. */
export class Router {
  readonly #closing = new AbortController();

  constructor(private readonly node: Dependencies) {
    node.peers.handle(writeMethod, (write) => this.writeHere(write));
    node.peers.handle(copyMethod, (copy) => this.#copyHere(copy));
    node.peers.handle(readMethod, (read) => this.#readHere(read));
    node.peers.handle(listOffsetsMethod, (request) => this.#listOffsetsHere(request));
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** As `acks=all`. After RequestTimedOut the batch may or may not be stored; after any other error it is not. */
  write(write: Write): Promise<{ baseOffset: number }> {
    return this.writeBy(writeMethod, write);
  }

  /** As `write`, for a method that is also safe to repeat. */
  async writeBy<Request extends Write, Response>(method: Method<Request, Response>, write: Request): Promise<Response> {
    let timeout: KafkaError | undefined;
    const attempt = () =>
      this.atLeader(method, write).catch((error) => {
        if (errorFields(error).errorCode === ErrorCode.RequestTimedOut) timeout = error;
        throw error;
      });
    return await this.retry(attempt).catch((error) => Promise.reject(timeout ?? error));
  }

  /** As `Partition.appendStretch`. Returns where the log ends, all of it committed. Needs version 2 of the cluster. */
  copy(copy: Copy): Promise<{ endOffset: number }> {
    return this.retry(() => this.atLeader(copyMethod, copy));
  }

  read(read: Read): Promise<ReadResult> {
    return this.retry(() => this.readOnce(read));
  }

  readOnce(read: Read): Promise<ReadResult> {
    return this.atLeader(readMethod, read);
  }

  /** Repeats an attempt for as long as a failover may take, or until the node stops. */
  retry<Result>(attempt: () => Promise<Result>, isRetriable = isRetriableAtLeader): Promise<Result> {
    const policy = {
      backoff: new Backoff(RETRY_BACKOFF_MS),
      timeoutMs: RETRY_TIMEOUT_MS,
      signal: this.closed,
      isRetriable,
    };
    return retry(this.node.host.clock, policy, attempt);
  }

  /** Null for a partition whose leader does not answer. A wait ends as soon as any leader has records. */
  async listOffsets({ partitions, ...rest }: ListOffsets): Promise<(OffsetBounds | null)[]> {
    const allBounds: (OffsetBounds | null)[] = partitions.map(() => null);
    const byLeader = Map.groupBy(partitions.keys(), (at) => this.#leaderOf(partitions[at]));
    byLeader.delete(NO_LEADER);
    const answers = Array.from(byLeader, async ([leader, indexes]) => {
      const request = { ...rest, partitions: indexes.map((at) => partitions[at]) };
      const found = await callNode(this.node, leader, listOffsetsMethod, request).catch(ignoreRefusal);
      found?.forEach((bounds, i) => allBounds[indexes[i]] = bounds);
      return indexes.some((at) => hasRecordsAfter(partitions[at], allBounds[at]));
    });
    const first = Promise.withResolvers<void>();
    if (rest.maxWaitMs) {
      for (const answer of answers) answer.then((hasRecords) => hasRecords && first.resolve(), () => {});
    }
    await Promise.race([first.promise, Promise.all(answers)]);
    return [...allBounds];
  }

  /** As `listOffsets`, but waits for leaders that are being replaced, and then throws. */
  listAllOffsets(request: ListOffsets): Promise<OffsetBounds[]> {
    return this.retry(async () => {
      const allBounds = await this.listOffsets(request);
      if (allBounds.every((bounds) => bounds !== null)) return allBounds;
      throw this.leaderless(request.partitions[allBounds.indexOf(null)]);
    });
  }

  close(): void {
    this.#closing.abort();
  }

  #leaderOf(partition: TopicIdPartition): number {
    return this.node.metadata.image.partition(partition)?.leader ?? NO_LEADER;
  }

  leaderless({ topicId, index }: TopicIdPartition): KafkaError {
    const topic = this.node.metadata.image.topicsById.get(topicId);
    if (!topic) return new KafkaError(ErrorCode.InconsistentTopicId, "The topic has been deleted");
    return new KafkaError(ErrorCode.NotLeaderOrFollower, `${topic.name}-${index} has no leader now`);
  }

  async atLeader<Request extends TopicIdPartition, Response>(
    method: Method<Request, Response>,
    request: Request,
  ): Promise<Response> {
    const leader = this.node.metadata.image.nodes.get(this.#leaderOf(request));
    if (!leader) throw this.leaderless(request);
    return await callNode(this.node, leader.id, method, request, "bulk").catch((error) => {
      if (!isRefusal(error, ErrorCode.BrokerNotAvailable) || this.node.metadata.controller) throw error;
      const cause = "no other can take its place; too many of the cluster's nodes may be down";
      throw new KafkaError(error.code, `${error.message}, and ${cause}`);
    });
  }

  /** The leader's part of `write`. */
  async writeHere({ topicId, index, bytes }: Write, admit?: ClientWrite["admit"]): Promise<{ baseOffset: number }> {
    const partition = this.node.replicas.leader({ id: topicId }, index);
    const header = bytes.slice(0, BATCH_HEADER_BYTES);
    // A recompression may outlast this call's first turn, after which a peer's bytes are reused.
    const batch = compressionOf(partition.config)?.codec ? bytes.slice() : bytes;
    let baseOffset = -1;
    const outcome = new Promise<ErrorCode>((onOutcome, onRefusal) =>
      partition.produce(batch, readBatchHeader(batch), {
        acks: -1,
        timeoutMs: ACK_TIMEOUT_MS,
        allowZstd: true,
        isBuiltByBroker: true,
        admit,
        onAppended: (offset) => baseOffset = offset,
        onOutcome,
      })?.catch(onRefusal)
    );
    // Appending stamps the header in place, and a caller on this node needs its batch unchanged for a retry.
    bytes.set(header);
    checkConfirmed(await outcome);
    return { baseOffset };
  }

  async #copyHere(copy: Copy): Promise<{ endOffset: number }> {
    const partition = this.node.replicas.leader({ id: copy.topicId }, copy.index);
    if (copy.mustBeReadOnly && !partition.isReadOnly) throw partition.notLeader();
    const { nextOffset, acknowledged } = partition.appendStretch(copy);
    checkConfirmed(await acknowledged(ACK_TIMEOUT_MS));
    return { endOffset: nextOffset };
  }

  async #readHere(read: Read): Promise<ReadResult> {
    const partition = this.node.replicas.leader({ id: read.topicId }, read.index);
    if (read.offset !== PAST_ANY_END) this.node.replicas.clientsAhead.note(partition, read.leaderEpoch, read.offset);
    return await copyCommitted(this.node, partition, read);
  }

  async #listOffsetsHere(
    { partitions: wanted, maxWaitMs = 0, timestamp, confirmsEnd }: ListOffsets,
  ): Promise<(OffsetBounds | null)[]> {
    const { host, replicas } = this.node;
    const partitions = wanted.map((partition) => replicas.find(partition));
    const allBounds = await longPoll(host.clock, {
      maxWaitMs,
      signal: this.closed,
      watch: (wake) => partitions.flatMap((partition) => partition?.watch(wake) ?? []),
      attempt(isLast) {
        const allBounds = partitions.map(boundsOf);
        return Promise.resolve(
          isLast || allBounds.some((bounds, at) => hasRecordsAfter(wanted[at], bounds)) ? allBounds : undefined,
        );
      },
    });
    for (const [at, bounds] of timestamp === undefined ? [] : allBounds.entries()) {
      const found = bounds && await partitions[at]!.reader.findRecord(timestamp!, Isolation.ReadCommitted);
      if (found) allBounds[at] = { ...bounds, offsetAtTime: found.offset };
    }
    for (const [at, bounds] of confirmsEnd ? allBounds.entries() : []) {
      if (bounds && await isLogEndUnconfirmed(this.node, partitions[at]!)) allBounds[at] = null;
    }
    return allBounds;
  }
}

/** Throws as a write of the records before `offset` would. */
export async function awaitCommit(partition: Partition, offset: number): Promise<void> {
  checkConfirmed(await partition.whenCommitted(offset, ACK_TIMEOUT_MS));
}

function checkConfirmed(errorCode: ErrorCode): void {
  if (errorCode === ErrorCode.None) return;
  throw new KafkaError(ErrorCode.RequestTimedOut, `The write was not confirmed (${ErrorCode[errorCode]})`);
}

export function isRetriableAtLeader(error: unknown): boolean {
  if (!(error instanceof KafkaError)) return false;
  // A full or failed disk outlasts any wait here, and the caller should hear of it at once.
  if (error.code === ErrorCode.KafkaStorageError) return false;
  // This node knows the topic, so the leader has yet to hear of it.
  return isRetriableCode(error.code) || isUnknownTopicCode(error.code);
}

function boundsOf(partition: Partition | undefined): OffsetBounds | null {
  if (!partition?.isWatermarkCurrent) return null;
  const { startOffset, stableOffset, highWatermark, gap, log } = partition;
  return { startOffset, stableOffset, highWatermark, sizeBytes: log.size, offsetAtTime: stableOffset, gap };
}

/** Also true of an offset beyond the end, so that the read which follows reports it as out of range. */
export function hasRecordsAfter({ offset }: { offset?: number }, bounds: OffsetBounds | null): boolean {
  if (bounds === null || offset === undefined) return false;
  return Math.max(offset, bounds.startOffset) < bounds.stableOffset || offset > bounds.highWatermark;
}
