/** Makes topics and writes to all their partitions, with no back-off and no metadata but theirs, which would blur the figures. */
import { allEnded } from "../host/async.ts";
import { denoHost } from "../host/deno/mod.ts";
import { Client } from "../protocol/client/client.ts";
import { parseServers } from "../protocol/client/options.ts";
import { accepted } from "../protocol/client/refusals.ts";
import { ErrorCode, isRetriable } from "../protocol/errors.ts";
import { createTopicsApi } from "../protocol/messages/create_topics.ts";
import { deleteTopicsApi } from "../protocol/messages/delete_topics.ts";
import { describeQuorumApi } from "../protocol/messages/describe_quorum.ts";
import { produceApi } from "../protocol/messages/produce.ts";
import { until } from "../tests/chaos/until.ts";
import type { Target } from "./contenders.ts";
import { batchOf } from "./wire_client.ts";

const TIMEOUT_MS = 300_000;
const RECORDS = batchOf(1, 100);

export class TopicClient implements Disposable {
  readonly #host = denoHost(console);
  readonly #client: Client;

  constructor({ bootstrapServers }: Target) {
    const settingNames = { address: "", tls: "", plain: "", ca: "", login: "" };
    this.#client = new Client(this.#host, {
      bootstrap: parseServers(bootstrapServers),
      clientId: "bench",
      settingNames,
    });
  }

  async create(name: string, numPartitions: number): Promise<void> {
    const topics = [{ name, numPartitions, replicationFactor: -1, assignments: [], configs: [] }];
    const broker = await this.#client.any();
    accepted((await broker.call(createTopicsApi, { topics }, { timeoutMs: TIMEOUT_MS })).topics[0]);
  }

  async delete(topicNames: string[]): Promise<void> {
    const broker = await this.#client.any();
    const request = { topicNames, timeoutMs: TIMEOUT_MS };
    (await broker.call(deleteTopicsApi, request, { maxVersion: 5 })).responses.forEach(accepted);
  }

  /** Resolves once each partition has acknowledged a record, with acks=all. */
  async writeToAll(name: string, partitionCount: number, retryMs: number): Promise<void> {
    const unwritten = new Set(Array(partitionCount).keys());
    const isDone = async () => {
      await this.#write(name, unwritten).catch((error) => isRetriable(error) || Promise.reject(error));
      return unwritten.size === 0;
    };
    await until(`every partition of ${name} to take a record`, isDone, retryMs, TIMEOUT_MS);
  }

  /** It rises with each election of a controller, or of a leader of one of this topic's partitions. */
  async sumOfEpochs(name: string): Promise<number> {
    const topics = [{ topicName: "__cluster_metadata", partitions: [{ partitionIndex: 0 }] }];
    const quorum = accepted(await (await this.#client.any()).call(describeQuorumApi, { topics }));
    const { partitions } = await this.#client.topic(name);
    return [...quorum.topics[0].partitions, ...partitions].reduce((sum, { leaderEpoch }) => sum + leaderEpoch, 0);
  }

  [Symbol.dispose](): void {
    this.#client[Symbol.dispose]();
    this.#host[Symbol.dispose]();
  }

  async #write(name: string, unwritten: Set<number>): Promise<void> {
    const topic = await this.#client.topic(name);
    const due = topic.partitions.filter(({ partitionIndex, leaderId }) =>
      unwritten.has(partitionIndex) && leaderId >= 0
    );
    const writes = Array.from(Map.groupBy(due, ({ leaderId }) => leaderId), async ([leaderId, partitions]) => {
      const partitionData = partitions.map(({ partitionIndex }) => ({ index: partitionIndex, records: RECORDS }));
      const request = { acks: -1, timeoutMs: 20_000, topicData: [{ name, partitionData }] };
      const { responses } = await (await this.#client.broker(leaderId)).call(produceApi, request, { maxVersion: 12 });
      for (const { index, errorCode } of responses[0].partitionResponses) {
        if (errorCode === ErrorCode.None) unwritten.delete(index);
      }
    });
    await allEnded(writes);
  }
}
