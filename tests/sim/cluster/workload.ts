/** Clients that behave as real ones do: they find leaders through metadata, time out, and retry. */
import assert from "node:assert/strict";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { Client } from "../../support/client.ts";
import { ConnectionClosed } from "../../support/raw_client.ts";
import { batchOf } from "../../support/records.ts";
import { KAFKA_PORT } from "./site.ts";

const REQUEST_TIMEOUT_MS = 3000;
const RETRIABLE = [
  "UnknownTopicOrPartition",
  "LeaderNotAvailable",
  "NotLeaderOrFollower",
  "RequestTimedOut",
  "NotEnoughReplicas",
  "NotEnoughReplicasAfterAppend",
  "KafkaStorageError",
  "OffsetNotAvailable",
  "CoordinatorLoadInProgress",
  "CoordinatorNotAvailable",
  "NotCoordinator",
].map((name) => ErrorCode[name]);

class Retry extends Error {}

function expectSuccess({ errorCode, errorMessage }) {
  if (RETRIABLE.includes(errorCode)) throw new Retry();
  assert.equal(ErrorCode[errorCode], "None", `A client was told ${ErrorCode[errorCode]}: ${errorMessage}`);
}

export class Workload {
  isRunning = true;
  acknowledged = 0;
  #producerIds = new Set();
  #commits = [];

  constructor(site, checker) {
    this.site = site;
    this.world = site.world;
    this.random = site.world.random;
    this.checker = checker;
  }

  /** Sends up to three batches at a time, each again until it is acknowledged. */
  async produce(topic, partition) {
    const { producerId } = await this.#persist(() => this.#anyBox(), async (client) => {
      const response = await client.call(initProducerIdApi, { transactionalId: null });
      expectSuccess(response);
      return response;
    });
    assert(!this.#producerIds.has(producerId), `Producer id ${producerId} was given twice`);
    this.#producerIds.add(producerId);

    const pending = [];
    let sequence = 0;
    await this.#keepCalling(
      () => this.#leaderOf(topic, partition),
      () => this.isRunning || pending.length > 0,
      async (client) => {
        // Like Kafka, a partition takes any sequence from a producer that it does not know, so the first goes alone.
        const window = sequence === 0 || pending[0]?.baseSequence === 0 ? 1 : this.random.integer(1, 3);
        while (this.isRunning && pending.length < window) {
          const baseSequence = sequence;
          const size = this.random.chance(0.02) ? 3000 : 20;
          const values = Array.from(
            { length: this.random.integer(1, 3) },
            () => `${producerId}:${sequence++}:`.padEnd(size, "x"),
          );
          pending.push({
            values,
            baseSequence,
            batch: batchOf(values, { producerId, producerEpoch: 0, baseSequence }),
          });
        }
        const responses = await Promise.all(
          pending.map(({ batch }) => client.produce(topic, batch, { partition, timeoutMs: 2000 })),
        );
        for (const response of responses) {
          expectSuccess(response);
          pending.shift().values.forEach((value, i) =>
            this.checker.saw(`${topic}-${partition}`, response.baseOffset + i, value)
          );
          this.acknowledged++;
        }
      },
    );
  }

  async consume(topic, partition, { mayLoseOldRecords }) {
    let next = 0;
    await this.#keepCalling(() => this.#leaderOf(topic, partition), () => this.isRunning, async (client) => {
      const fetched = await client.fetch(topic, next, { partition, maxWaitMs: 500 });
      if (fetched.errorCode === ErrorCode.OffsetOutOfRange && mayLoseOldRecords) {
        const earliest = await client.listOffset(topic, -2, { partition });
        expectSuccess(earliest);
        assert(earliest.offset > next, `Offset ${next} of ${topic}-${partition} was called out of range`);
        return void (next = earliest.offset);
      }
      expectSuccess(fetched);
      for (const { offset, value } of fetched.records) {
        assert(offset <= next, `A fetch of ${topic}-${partition} skipped from ${next} to ${offset}`);
        this.checker.saw(`${topic}-${partition}`, offset, value);
        next = Math.max(next, offset + 1);
      }
    });
  }

  /** Each commit is to a group of its own, so that one which arrives late cannot replace a later one. */
  async commitOffsets(topic) {
    while (this.isRunning) {
      const commit = { groupId: `group-${this.#commits.length}`, offset: this.random.integer(1, 1e6) };
      const topics = [{ name: topic, partitions: [{ partitionIndex: 0, committedOffset: commit.offset }] }];
      await this.#persist(() => this.#coordinatorOf(commit.groupId), async (client) => {
        expectSuccess(
          (await client.call(offsetCommitApi, { groupId: commit.groupId, topics }, 8)).topics[0].partitions[0],
        );
      });
      this.#commits.push(commit);
      await this.world.sleep(this.random.between(0, 3000));
    }
  }

  async checkCommits() {
    for (const { groupId, offset } of this.#commits) {
      const found = await this.#persist(() => this.#coordinatorOf(groupId), async (client) => {
        const response = await client.call(offsetFetchApi, { groupId, topics: null }, 7);
        expectSuccess(response);
        return response.topics[0]?.partitions[0].committedOffset;
      });
      assert.equal(found, offset, `The offset that ${groupId} committed is lost`);
    }
  }

  /** Moves partitions, and makes enough other changes that the metadata log needs snapshots. */
  async administer(topic) {
    const { random } = this;
    while (this.isRunning) {
      await this.world.sleep(random.between(0, 6000));
      const { metadata } = random.pick(this.site.boxes).services ?? {};
      const { id: topicId, partitions } = metadata?.image.topics.get(topic) ?? {};
      if (!partitions) continue;
      const index = random.integer(0, partitions.length - 1);
      const ids = metadata.image.brokers.map(({ id }) => [random.fraction(), id]).sort().map(([, id]) => id);
      const commands = random.pick([
        [{ kind: "reassign", topicId, index, replicas: ids.slice(0, 3), mayChangeFactor: false }],
        [{ kind: "electLeaders", election: "preferred", partitions: [{ topicId, index }] }],
        Array(random.chance(0.3) ? 120 : 1).fill({ kind: "allocateProducerIds", count: 1 }),
      ]);
      // Not awaited, since the process may die.
      for (const command of commands) {
        metadata.submit(command).catch((error) => assert(error instanceof KafkaError, error));
      }
    }
  }

  #anyBox() {
    return { host: this.random.pick(this.site.boxes).machine.ip, port: KAFKA_PORT };
  }

  #leaderOf(name, partition) {
    return this.#attempt(this.#anyBox(), async (client) => {
      const { brokers, topics: [topic] } = await client.call(metadataApi, {
        topics: [{ name }],
        allowAutoTopicCreation: false,
      });
      expectSuccess(topic);
      expectSuccess(topic.partitions[partition]);
      return brokers.find(({ nodeId }) => nodeId === topic.partitions[partition].leaderId);
    });
  }

  #coordinatorOf(key) {
    return this.#attempt(this.#anyBox(), async (client) => {
      const response = await client.call(findCoordinatorApi, { key }, 3);
      expectSuccess(response);
      return response;
    });
  }

  /** Makes one call after another on one connection, and finds the broker anew after each failure. */
  #keepCalling(locate, goesOn, call) {
    return this.#persist(locate, async (client, renewTimeout) => {
      while (goesOn()) {
        await call(client);
        renewTimeout();
        await this.world.sleep(this.random.chance(0.3) ? this.random.between(0, 1000) : this.random.between(0, 20));
      }
    });
  }

  async #persist(locate, call) {
    while (true) {
      try {
        return await this.#attempt(await locate(), call);
      } catch (error) {
        if (!(error instanceof Retry || error instanceof ConnectionClosed || /^E[A-Z]+$/.test(error.code))) throw error;
        await this.world.sleep(this.random.between(20, 400));
      }
    }
  }

  async #attempt({ host, port }, call) {
    using client = await Client.connect(this.site.clientHost, { host, port });
    let timer;
    const renewTimeout = () => {
      timer?.[Symbol.dispose]();
      timer = this.world.scheduler.after(REQUEST_TIMEOUT_MS, () => client.close());
    };
    renewTimeout();
    try {
      return await call(client, renewTimeout);
    } finally {
      timer[Symbol.dispose]();
    }
  }
}
