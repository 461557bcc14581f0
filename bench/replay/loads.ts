/** The loads that the replay client makes. Each finds its brokers, and checks afterwards what they have stored. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { denoHost } from "../../host/deno/mod.ts";
import { Backoff, retry } from "../../host/retry.ts";
import { Client, RETRY_TIMEOUT_MS } from "../../protocol/client/client.ts";
import { parseServers } from "../../protocol/client/options.ts";
import { commitPositions, committedPositions, LATEST, positionsAt } from "../../protocol/client/offsets.ts";
import type { Codec } from "../../protocol/compression/mod.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { offsetCommitApi } from "../../protocol/messages/offset_commit.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import type { Target } from "../contenders.ts";
import { evictFromPageCache, syncDisk } from "../data_files.ts";
import type { Load, Outcome } from "../load.ts";
import { sum } from "../statistics.ts";
import { batchOf, compressedBatchOf } from "../wire_client.ts";
import { replay, type Replayed, type Script } from "./client.ts";

const VALUE_BYTES = 100;
/** Lengths and deltas. */
const RECORD_FRAMING_BYTES = 10;
/** A consumer's default `max.partition.fetch.bytes`. */
const FETCH_BYTES = 1 << 20;
const FETCHED_LOG_BYTES = 256 << 20;
const RETRY_MS = 20;
export const TIMEOUT_SECONDS = 300;
/** A group commits these in turn, so that no commit repeats the one before. */
const COMMITTED_OFFSETS = [1, 2, 3, 4, 5, 6, 7];

export interface ProduceOptions {
  partitions: number;
  /** Roughly. Without it, a batch is one record. */
  batchBytes?: number;
  valueBytes?: number;
  /** `batchBytes` is the size before compression. */
  codec?: Codec;
  inFlight: number;
  /** Each writes to one partition. Without it, there is one for each leader, whose requests hold all that it leads. */
  connections?: number;
}

export function connect({ bootstrapServers }: Target): Client {
  const settingNames = {
    address: "the bootstrap servers",
    tls: "TLS",
    plain: "without TLS",
    ca: "a CA",
    login: "a login",
  };
  return new Client(denoHost(console), { bootstrap: parseServers(bootstrapServers), clientId: "bench", settingNames });
}

/** With acks=all. */
export function producing(options: ProduceOptions): Load {
  const { partitions, batchBytes = 0, valueBytes = VALUE_BYTES, codec, inFlight, connections } = options;
  const records = recordsIn(batchBytes, valueBytes);
  return {
    unit: "records",
    partitions,
    async prepare({ client }, topic) {
      const batch = codec ? compressedBatchOf(records, valueBytes, codec) : batchOf(records, valueBytes);
      const ports = await leaderPorts(client, topic, partitions);
      const shares = connections
        ? Array.from({ length: connections }, (_, index) => [index % partitions])
        : [...Map.groupBy(ports.keys(), (partition) => ports[partition]).values()];
      const scripts = shares.map((share) => produceScript(ports[share[0]], topic, share, batch, inFlight));
      const acknowledged = ports.map(() => 0);
      return {
        async run(limits) {
          const replayed = await replay(scripts, limits);
          for (const [index, replies] of replayed.replies.entries()) {
            for (const partition of shares[index]) acknowledged[partition] += replies * records;
          }
          const batches = sum(replayed.replies.map((replies, index) => replies * shares[index].length));
          return outcomeOf(replayed, batches * records, batches * batch.length);
        },
        async verify() {
          const stored = await endOffsets(client, topic, partitions);
          assert.deepEqual(stored, acknowledged, "The partitions do not hold what was acknowledged");
        },
      };
    },
  };
}

/**
 * One connection reads a log that has just been written, with one fetch in flight. It does so over and over, unless the log
 * `isCold`: then a run takes it out of the page cache, and reads it once.
 */
export function fetching(batchBytes: number, { logBytes = FETCHED_LOG_BYTES, isCold = false } = {}): Load {
  return {
    unit: "records",
    partitions: 1,
    async prepare(site, topic) {
      const batch = batchOf(recordsIn(batchBytes), VALUE_BYTES);
      const batches = Math.floor(logBytes / batch.length);
      const filling = await producing({ partitions: 1, batchBytes, inFlight: 50 }).prepare(site, topic);
      await filling.run({ seconds: TIMEOUT_SECONDS, requests: batches });
      // Whole batches, because Kafka would fill the rest of a reply with a part of the next.
      const batchesPerFetch = Math.floor(FETCH_BYTES / batch.length);
      const offsets = Array.from(
        { length: Math.floor(batches / batchesPerFetch) },
        (_, index) => index * batchesPerFetch * recordsIn(batchBytes),
      );
      const [port] = await leaderPorts(site.client, topic, 1);
      const script = fetchScript(port, topic, offsets, batchesPerFetch * batch.length, batch);
      return {
        async beforeRun() {
          if (!isCold) return;
          await syncDisk(site.brokers[0].dataDir);
          evictFromPageCache(join(site.brokers[0].dataDir, `${topic}-0`));
        },
        async run(limits) {
          const replayed = await replay(
            [script],
            isCold ? { seconds: TIMEOUT_SECONDS, requests: offsets.length } : limits,
          );
          const count = Math.floor(replayed.replyBytes / batch.length) * recordsIn(batchBytes);
          return outcomeOf(replayed, count, replayed.replyBytes);
        },
        verify: filling.verify,
      };
    },
  };
}

/** Each group has a connection and no members, and commits one partition's offset, with one commit in flight. */
export function committing(groups: number): Load {
  return {
    unit: "commits",
    partitions: 1,
    async prepare({ client }, topic) {
      await leaderPorts(client, topic, 1);
      const groupIds = Array.from({ length: groups }, (_, index) => `${topic}-${index}`);
      const scripts = await Promise.all(groupIds.map(async (groupId) => {
        // This waits until the coordinator has loaded.
        await commitPositions(client, groupId, [{ topic, partition: 0, offset: 0 }]);
        return commitScript((await client.coordinatorOf(groupId)).address.port, groupId, topic);
      }));
      let acknowledged = groupIds.map(() => 0);
      return {
        async run(limits) {
          const replayed = await replay(scripts, limits);
          acknowledged = replayed.replies.map((count) => COMMITTED_OFFSETS[(count - 1) % COMMITTED_OFFSETS.length]);
          return outcomeOf(replayed, sum(replayed.replies), 0);
        },
        async verify() {
          const stored = await Promise.all(
            groupIds.map(async (id) => (await committedPositions(client, id))[0].offset),
          );
          assert.deepEqual(stored, acknowledged, "The groups' offsets are not the last that were acknowledged");
        },
      };
    },
  };
}

function outcomeOf({ seconds, replies }: Replayed, count: number, bytes: number): Outcome {
  return { seconds, count, bytes, requests: sum(replies) };
}

function recordsIn(batchBytes: number, valueBytes = VALUE_BYTES): number {
  return Math.max(1, Math.floor(batchBytes / (valueBytes + RECORD_FRAMING_BYTES)));
}

/** By partition. Waits until each leader serves, since the replay client tries nothing twice. */
export function leaderPorts(client: Client, topic: string, partitions: number): Promise<number[]> {
  const backoff = new Backoff(RETRY_MS, RETRY_MS);
  // Kafka may deny for a moment that the topic which it has just created exists.
  const isRetriable = (error: unknown) => error instanceof KafkaError;
  const policy = { backoff, timeoutMs: RETRY_TIMEOUT_MS, signal: client.closed, isRetriable };
  return retry(client.host.clock, policy, async () => {
    await endOffsets(client, topic, partitions);
    const metadata = await client.topic(topic);
    return await Array.fromAsync(
      metadata.partitions.keys(),
      async (partition) => (await client.leaderOf(metadata, partition)).address.port,
    );
  });
}

export async function endOffsets(client: Client, topic: string, count: number): Promise<number[]> {
  const partitions = Array.from({ length: count }, (_, partition) => ({ topic, partition }));
  return (await positionsAt(client, partitions, LATEST)).map(({ offset }) => offset);
}

// These use the last version of each API that names topics.

function produceScript(
  port: number,
  name: string,
  partitions: number[],
  records: Uint8Array,
  inFlight: number,
): Script<typeof produceApi> {
  const topicData = [{ name, partitionData: partitions.map((index) => ({ index, records })) }];
  return {
    port,
    api: produceApi,
    version: 12,
    requests: [{ acks: -1, timeoutMs: 30_000, topicData }],
    inFlight,
    replyWith: (errorCode) => ({
      responses: [{ name, partitionResponses: partitions.map((index) => ({ index, errorCode, baseOffset: 0 })) }],
    }),
  };
}

function fetchScript(
  port: number,
  topic: string,
  offsets: number[],
  partitionMaxBytes: number,
  records: Uint8Array,
): Script<typeof fetchApi> {
  return {
    port,
    api: fetchApi,
    version: 12,
    requests: offsets.map((fetchOffset) => ({
      maxWaitMs: 500,
      minBytes: 1,
      isolationLevel: 0,
      topics: [{ topic, partitions: [{ partition: 0, fetchOffset, partitionMaxBytes }] }],
    })),
    inFlight: 1,
    replyWith: (errorCode) => ({
      errorCode,
      responses: [{
        topic,
        partitions: [{ partitionIndex: 0, errorCode, highWatermark: 0, abortedTransactions: null, records }],
      }],
    }),
  };
}

function commitScript(port: number, groupId: string, name: string): Script<typeof offsetCommitApi> {
  return {
    port,
    api: offsetCommitApi,
    version: 9,
    requests: COMMITTED_OFFSETS.map((committedOffset) => ({
      groupId,
      memberId: "",
      topics: [{ name, partitions: [{ partitionIndex: 0, committedOffset, committedMetadata: "" }] }],
    })),
    inFlight: 1,
    replyWith: (errorCode) => ({ topics: [{ name, partitions: [{ partitionIndex: 0, errorCode }] }] }),
  };
}
