import { readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, errorFields, ignoreRefusal, isRefusal, KafkaError } from "../../protocol/errors.ts";
import * as is from "../base/shape.ts";
import { callNode, patiently } from "../cluster/call_node.ts";
import { type Method, method } from "../peers/link.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import { NO_LEADER } from "../metadata/records.ts";
import type { Services } from "../services.ts";
import { copyCommitted } from "../partitions/fetch.ts";
import { longPoll } from "../partitions/long_poll.ts";
import type { Partition, ProduceOptions } from "../partitions/partition.ts";
import { Isolation } from "../partitions/partition_reader.ts";

const PRODUCE_OPTIONS: ProduceOptions = { acks: -1, timeoutMs: 30_000, allowZstd: true, isBuiltByBroker: true };

/** Refusals that a moment may mend. */
const PASSING = [
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.BrokerNotAvailable,
  ErrorCode.NotEnoughReplicas,
  ErrorCode.UnknownTopicId,
  ErrorCode.UnknownTopicOrPartition,
  ErrorCode.RequestTimedOut,
];

export const Write = is.object({
  ...TopicIdPartition.fields,
  /** One valid batch from an idempotent producer, since it may be sent more than once. */
  bytes: is.bytes,
});
export type Write = is.Infer<typeof Write>;

export const Read = is.object({
  ...TopicIdPartition.fields,
  offset: is.integer,
  maxBytes: is.number,
  /** As the last read gave it. If the log has since lost that end, `nextOffset` goes back to where the two still agree. */
  leaderEpoch: is.optional(is.integer),
});
export type Read = is.Infer<typeof Read>;

/** Whole batches, the first of which may start before the offset. Markers, and what is aborted or undecided, are left out. */
export const ReadResult = is.object({
  bytes: is.bytes,
  nextOffset: is.integer,
  /** Of the record before `nextOffset`. */
  leaderEpoch: is.integer,
});
export type ReadResult = is.Infer<typeof ReadResult>;

export const Survey = is.object({
  /** With an offset, a partition ends the wait as soon as it has something there, or cannot have. */
  partitions: is.array(is.object({ ...TopicIdPartition.fields, offset: is.optional(is.integer) })),
  maxWaitMs: is.optional(is.number),
  timestamp: is.optional(is.number),
});
export type Survey = is.Infer<typeof Survey>;

export const OffsetBounds = is.object({
  startOffset: is.integer,
  stableOffset: is.integer,
  highWatermark: is.integer,
  sizeBytes: is.integer,
  /** Of the first record at or after the survey's timestamp, or else the stable offset. */
  offsetAtTime: is.integer,
  /** The offsets that were skipped after a loss, and hold no record. */
  gap: is.optional(is.object({ offset: is.integer, endOffset: is.integer })),
});
export type OffsetBounds = is.Infer<typeof OffsetBounds>;

const writeMethod = method("write", Write, is.object({ baseOffset: is.integer }));
const readMethod = method("read", Read, ReadResult);
const surveyMethod = method("survey", Survey, is.array(is.nullable(OffsetBounds)));

/** Writes to and reads from any partition, here or at its leader, for callers that cannot go to the leader themselves. */
export class Router {
  readonly #closing = new AbortController();

  constructor(
    private readonly services: Pick<Services, "host" | "nodeId" | "metadata" | "replicas" | "peers" | "meters">,
  ) {
    services.peers.handle(writeMethod, (write) => this.#writeHere(write));
    services.peers.handle(readMethod, (read) => this.#readHere(read));
    services.peers.handle(surveyMethod, (survey) => this.#surveyHere(survey));
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** As `acks=all`. After RequestTimedOut the batch may or may not be stored; after any other error it is not. */
  async write(write: Write): Promise<{ baseOffset: number }> {
    let doubt: KafkaError | undefined;
    const attempt = () =>
      this.#atLeader(writeMethod, write).catch((error) => {
        if (errorFields(error).errorCode === ErrorCode.RequestTimedOut) doubt = error;
        throw error;
      });
    return await this.patiently(attempt).catch((error) => Promise.reject(doubt ?? error));
  }

  read(read: Read): Promise<ReadResult> {
    return this.patiently(() => this.readOnce(read));
  }

  readOnce(read: Read): Promise<ReadResult> {
    return this.#atLeader(readMethod, read);
  }

  /** Repeats an attempt while a leader is being replaced. */
  patiently<Result>(attempt: () => Promise<Result>): Promise<Result> {
    return patiently(this.services, PASSING, this.closed, attempt);
  }

  /** The extent of each partition, or null where no leader tells it. A wait ends with the first leader that has news. */
  async survey({ partitions, ...rest }: Survey): Promise<(OffsetBounds | null)[]> {
    const extents: (OffsetBounds | null)[] = partitions.map(() => null);
    const byLeader = Map.groupBy(partitions.keys(), (at) => this.#leaderOf(partitions[at]));
    byLeader.delete(NO_LEADER);
    const answers = Array.from(byLeader, async ([leader, places]) => {
      const survey = { ...rest, partitions: places.map((at) => partitions[at]) };
      const found = await callNode(this.services, leader, surveyMethod, survey).catch(ignoreRefusal);
      found?.forEach((extent, i) => extents[places[i]] = extent);
      return places.some((at) => hasRecordsAfter(partitions[at], extents[at]));
    });
    const first = Promise.withResolvers<void>();
    if (rest.maxWaitMs) { for (const answer of answers) answer.then((isNews) => isNews && first.resolve(), () => {}); }
    await Promise.race([first.promise, Promise.all(answers)]);
    return [...extents];
  }

  /** As `survey`, but waits for leaders that are being replaced, and then throws. */
  surveyAll(survey: Survey): Promise<OffsetBounds[]> {
    return this.patiently(async () => {
      const extents = await this.survey(survey);
      if (extents.every((extent) => extent !== null)) return extents;
      throw this.#leaderless(survey.partitions[extents.indexOf(null)]);
    });
  }

  close(): void {
    this.#closing.abort();
  }

  #leaderOf(ref: TopicIdPartition): number {
    return this.services.metadata.image.partition(ref)?.leader ?? NO_LEADER;
  }

  #leaderless({ topicId, index }: TopicIdPartition): KafkaError {
    const topic = this.services.metadata.image.topicsById.get(topicId);
    if (!topic) return new KafkaError(ErrorCode.InconsistentTopicId, "The topic has been deleted");
    return new KafkaError(ErrorCode.NotLeaderOrFollower, `${topic.name}-${index} has no leader now`);
  }

  async #atLeader<Request extends TopicIdPartition, Response>(
    method: Method<Request, Response>,
    request: Request,
  ): Promise<Response> {
    const leader = this.services.metadata.image.nodes.get(this.#leaderOf(request));
    if (!leader) throw this.#leaderless(request);
    return await callNode(this.services, leader.id, method, request, "bulk").catch((error) => {
      if (!isRefusal(error, ErrorCode.BrokerNotAvailable) || this.services.metadata.controller) throw error;
      const cause = "no other can take its place; most of the cluster's voters must be running";
      throw new KafkaError(error.code, `${error.message}, and ${cause}`);
    });
  }

  async #writeHere({ topicId, index, bytes }: Write): Promise<{ baseOffset: number }> {
    const partition = this.services.replicas.leader({ id: topicId }, index);
    // Appending stamps a batch in place, and a caller on this node needs its own unchanged for a retry.
    const batch = new Uint8Array(bytes);
    const { errorCode, baseOffset } = await partition.produce(batch, readBatchHeader(batch), PRODUCE_OPTIONS);
    if (errorCode === ErrorCode.None) return { baseOffset };
    throw new KafkaError(ErrorCode.RequestTimedOut, `The write was not confirmed (${ErrorCode[errorCode]})`);
  }

  async #readHere(read: Read): Promise<ReadResult> {
    return await copyCommitted(this.services, this.services.replicas.leader({ id: read.topicId }, read.index), read);
  }

  async #surveyHere({ partitions: wanted, maxWaitMs = 0, timestamp }: Survey): Promise<(OffsetBounds | null)[]> {
    const { host, replicas } = this.services;
    const partitions = wanted.map((ref) => replicas.find(ref));
    const extents = await longPoll(host.clock, {
      maxWaitMs,
      signal: this.closed,
      watch: (wake) => partitions.flatMap((partition) => partition?.watch(wake) ?? []),
      attempt(isLast) {
        const extents = partitions.map(extentOf);
        return Promise.resolve(
          isLast || extents.some((extent, at) => hasRecordsAfter(wanted[at], extent)) ? extents : undefined,
        );
      },
    });
    for (const [at, extent] of timestamp === undefined ? [] : extents.entries()) {
      const found = extent && await partitions[at]!.reader.findRecord(timestamp!, Isolation.ReadCommitted);
      if (found) extents[at] = { ...extent, offsetAtTime: found.offset };
    }
    return extents;
  }
}

function extentOf(partition: Partition | undefined): OffsetBounds | null {
  if (!partition?.isWatermarkCurrent) return null;
  const { startOffset, stableOffset, highWatermark, gap, log } = partition;
  return { startOffset, stableOffset, highWatermark, sizeBytes: log.size, offsetAtTime: stableOffset, gap };
}

export function hasRecordsAfter({ offset }: { offset?: number }, extent: OffsetBounds | null): boolean {
  if (extent === null || offset === undefined) return false;
  return Math.max(offset, extent.startOffset) < extent.stableOffset || offset > extent.highWatermark;
}
