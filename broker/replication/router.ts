import { sleep } from "../../host/async.ts";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { walkRecords } from "../../protocol/records.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { concat } from "../../protocol/writer.ts";
import { abortedBy } from "../../storage/aborted.ts";
import { type Method, method } from "../cluster/peers/link.ts";
import type { PartitionRef } from "../metadata/commands.ts";
import { unknownTopicId } from "../metadata/topic_names.ts";
import type { Services } from "../services.ts";
import { fetchCommitted, type Fetched } from "./fetch.ts";
import { Isolation } from "./partition_reader.ts";

const ACK_TIMEOUT_MS = 30_000;
/** Long enough for a leader to be replaced. */
const PATIENCE_MS = 10_000;
const RETRY_MS = 50;

/** Refusals that mean that nothing was done, and that a moment may mend. */
const PASSING = [
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.BrokerNotAvailable,
  ErrorCode.NotEnoughReplicas,
  ErrorCode.UnknownTopicId,
  ErrorCode.UnknownTopicOrPartition,
];

export interface Write extends PartitionRef {
  /** One valid batch. */
  readonly bytes: Uint8Array;
}

export interface Read extends PartitionRef {
  /** Left out, the earliest. */
  readonly offset?: number;
  readonly maxBytes: number;
  readonly maxWaitMs: number;
}

/** Whole batches, the first of which may start before `offset`. Markers, and what is aborted or undecided, are left out. */
export interface ReadResult {
  readonly offset: number;
  readonly bytes: Uint8Array;
}

const writeMethod = method<Write, { baseOffset: number }>("write");
const readMethod = method<Read, ReadResult>("read");

/** Writes to and reads from any partition, here or at its leader, for callers that cannot go to the leader themselves. */
export class Router {
  readonly #closing = new AbortController();

  constructor(
    private readonly services: Pick<Services, "host" | "config" | "nodeId" | "metadata" | "replicas" | "peers">,
  ) {
    services.peers.handle(writeMethod, (write) => this.#writeHere(write));
    services.peers.handle(readMethod, (read) => this.#readHere(read));
  }

  /** As `acks=all`. After RequestTimedOut the batch may or may not be stored; after any other error it is not. */
  write(write: Write): Promise<{ baseOffset: number }> {
    return this.#atLeader(writeMethod, write, PASSING, () => this.#writeHere(write));
  }

  read(read: Read): Promise<ReadResult> {
    return this.#atLeader(readMethod, read, [...PASSING, ErrorCode.RequestTimedOut], () => this.#readHere(read));
  }

  close(): void {
    this.#closing.abort();
  }

  async #atLeader<Request extends PartitionRef, Response>(
    method: Method<Request, Response>,
    request: Request,
    passing: readonly ErrorCode[],
    here: () => Promise<Response>,
  ): Promise<Response> {
    const { host: { clock }, metadata, peers, nodeId } = this.services;
    const { signal } = this.#closing;
    for (const deadlineMs = clock.monotonicMs() + PATIENCE_MS;; await sleep(clock, RETRY_MS, signal)) {
      const topic = metadata.image.topicsById.get(request.topicId);
      if (!topic) throw unknownTopicId(request.topicId);
      const leader = metadata.image.nodes.get(topic.partitions[request.index].leader);
      try {
        if (!leader) {
          throw new KafkaError(ErrorCode.NotLeaderOrFollower, `${topic.name}-${request.index} has no leader now`);
        }
        if (leader.id === nodeId) return await here();
        return await (await peers.bulkLink(leader.directoryId)).call(method, request);
      } catch (error) {
        const isPassing = error instanceof KafkaError && passing.includes(error.code);
        if (!isPassing || signal.aborted || clock.monotonicMs() >= deadlineMs) throw error;
      }
    }
  }

  async #writeHere({ topicId, index, bytes }: Write): Promise<{ baseOffset: number }> {
    const { baseOffset, acknowledged } = this.services.replicas.leader({ id: topicId }, index).append(bytes, -1);
    const code = await acknowledged(ACK_TIMEOUT_MS);
    if (code === ErrorCode.None) return { baseOffset };
    throw new KafkaError(ErrorCode.RequestTimedOut, `The write was not confirmed (${ErrorCode[code]})`);
  }

  async #readHere({ topicId, index, offset, maxBytes, maxWaitMs }: Read): Promise<ReadResult> {
    const locate = () => this.services.replicas.leader({ id: topicId }, index);
    offset ??= locate().startOffset;
    const limits = {
      minBytes: 1,
      maxBytes,
      maxWaitMs,
      isolationLevel: Isolation.ReadCommitted,
      signal: new AbortController().signal,
    };
    while (true) {
      const [result]: Fetched[] = await fetchCommitted(this.services, [{ locate, offset, maxBytes }], limits);
      if (result instanceof KafkaError) throw result;
      if (!result.batches) return { offset, bytes: NO_BYTES };
      result.batches.slice[Symbol.dispose]();
      // Unlike a Kafka client, the caller has no CRC of its own to check, and cannot tell where a read without records ended.
      const { bytes, nextOffset } = await result.partition.reader.copy(offset, result.batches.nextOffset, maxBytes);
      const isAborted = abortedBy(result.batches.aborted!);
      const batches = [...batchesIn(bytes)].filter((batch) => {
        const header = readBatchHeader(batch);
        return !header.control && !isAborted(header);
      });
      const holdsRecords = batches.some((batch) => walkRecords(batch).some((record) => record.offset >= offset!));
      if (holdsRecords || nextOffset === offset) return { offset, bytes: concat(batches) };
      offset = nextOffset;
    }
  }
}
