/** Idempotent producers, consumers, groups and an operator. */
import assert from "node:assert/strict";
import { batchesIn, Codec, hasValidCrc, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { batchOf, recordsOf } from "../../support/records.ts";
import { Caller, expectSuccess, Retry } from "./caller.ts";
import { contentOf } from "./checker.ts";

const CODECS = [Codec.Gzip, Codec.Snappy, Codec.Lz4, Codec.Zstd];

export class Workload extends Caller {
  isRunning = true;
  acknowledged = 0;
  /** By partition, group or kind of client: when a write of it was last acknowledged. */
  writtenMs = new Map();
  /** By partition: the offsets below which deletion has been asked for, and has been confirmed. */
  deletions = new Map();
  #producerIds = new Set();
  #groups = [];
  #submissions = new Set();
  #idlePeriod;

  constructor(site, checker, faults) {
    super(site);
    this.faults = faults;
    this.checker = checker;
  }

  get hasCommandsUnderWay() {
    return this.#submissions.values().some(({ process }) => process.isAlive);
  }

  get isIdle() {
    return this.#idlePeriod !== undefined;
  }

  /** No client starts a write until the result is disposed. */
  idle() {
    this.world.note("the writers are idle");
    const { resolve } = this.#idlePeriod = Promise.withResolvers();
    return {
      [Symbol.dispose]: () => {
        this.world.note("the writers go on");
        this.#idlePeriod = undefined;
        resolve();
      },
    };
  }

  /** Waits for the end of an idle period. False once the clients are to finish. */
  async mayWrite() {
    await this.#idlePeriod?.promise;
    return this.isRunning;
  }

  acknowledge(partition, baseOffset, contents, writer = partition) {
    contents.forEach((content, i) => this.checker.saw(partition, baseOffset + i, content));
    this.writtenMs.set(writer, this.world.nowMs);
    this.acknowledged++;
    this.faults.noteAck();
  }

  async newProducerId() {
    const { producerId } = await this.persist(() => this.anyBox(), async (client) => {
      const response = await client.call(initProducerIdApi, { transactionalId: null });
      expectSuccess(response);
      return response;
    });
    assert(!this.#producerIds.has(producerId), `Producer id ${producerId} was given twice`);
    this.#producerIds.add(producerId);
    return producerId;
  }

  /** Sends up to three batches at a time, each again until it is acknowledged. */
  async produce(topic, partition, { isCompacted } = {}) {
    const name = `${topic}-${partition}`;
    this.writtenMs.set(name, 0);
    const producerId = await this.newProducerId();
    const pending = [];
    let sequence = 0;
    await this.keepCalling(
      () => this.leaderOf(topic, partition),
      () => pending.length > 0 || this.mayWrite(),
      async (client) => {
        // Like Kafka, a partition takes any sequence from a producer that it does not know, so the first goes alone.
        const window = sequence === 0 || pending[0]?.baseSequence === 0 ? 1 : this.random.integer(1, 3);
        while (this.isRunning && pending.length < window) {
          const baseSequence = sequence;
          const size = this.random.chance(0.02) ? 3000 : 20;
          const records = Array.from({ length: this.random.integer(1, 3) }, () => {
            const value = `${producerId}:${sequence++}:`.padEnd(size, "x");
            if (!isCompacted) return { value };
            // The keys in use drift, so that each has a last record which nothing later covers up.
            const key = `key-${(sequence >> 3) + this.random.integer(0, 5)}`;
            return { key, value: this.random.chance(0.3) ? null : value };
          });
          const codec = isCompacted && this.random.chance(0.2) ? this.random.pick(CODECS) : Codec.None;
          const batch = batchOf(records, { producerId, producerEpoch: 0, baseSequence, codec });
          pending.push({ records, baseSequence, batch });
        }
        const responses = await Promise.all(
          pending.map(({ batch }) => client.produce(topic, batch, { partition, timeoutMs: 2000 })),
        );
        for (const response of responses) {
          expectSuccess(response);
          this.acknowledge(name, response.baseOffset, pending.shift().records.map(contentOf));
        }
      },
    );
  }

  /** Follows the tail, and now and then goes back to read old records again. */
  async consume(topic, partition, { mayLoseOldRecords, isCompacted }) {
    const name = `${topic}-${partition}`;
    let next = 0;
    await this.keepCalling(() => this.leaderOf(topic, partition), () => this.isRunning, async (client) => {
      if (this.random.chance(0.03)) next = this.random.integer(0, next);
      const partitions = [{ partition, fetchOffset: next, partitionMaxBytes: 1 << 20 }];
      const { responses } = await client.call(fetchApi, {
        minBytes: 1,
        maxWaitMs: 500,
        topics: [{ topic, partitions }],
      }, 12);
      const [fetched] = responses[0].partitions;
      if (fetched.errorCode === ErrorCode.OffsetOutOfRange && mayLoseOldRecords) {
        const earliest = await client.listOffset(topic, -2, { partition });
        expectSuccess(earliest);
        assert(earliest.offset > next, `Offset ${next} of ${name} was called out of range`);
        return void (next = earliest.offset);
      }
      expectSuccess(fetched);
      for (const batch of batchesIn(fetched.records)) {
        assert(hasValidCrc(batch), `A consumer was sent a damaged batch of ${name}`);
        for (const record of recordsOf(batch)) {
          assert(isCompacted || record.offset <= next, `A fetch of ${name} skipped from ${next} to ${record.offset}`);
          this.checker.saw(name, record.offset, contentOf(record));
          next = Math.max(next, record.offset + 1);
        }
        next = Math.max(next, readBatchHeader(batch).nextOffset);
      }
    });
  }

  readAll(topic, partition) {
    return this.persist(() => this.leaderOf(topic, partition), async (client) => {
      const [earliest, latest] = await Promise.all(
        [-2, -1].map((time) => client.listOffset(topic, time, { partition })),
      );
      [earliest, latest].forEach(expectSuccess);
      const records = [];
      for (let offset = earliest.offset; offset < latest.offset;) {
        const fetched = await client.fetch(topic, offset, { partition });
        if (fetched.errorCode === ErrorCode.OffsetOutOfRange) throw new Retry(); // Retention has just run.
        expectSuccess(fetched);
        records.push(...fetched.records.filter((record) => record.offset >= offset));
        offset = fetched.nextOffset;
      }
      return { startOffset: earliest.offset, records };
    });
  }

  async deleteRecords(topic, partitionIndex) {
    const deletion = { asked: 0, confirmed: 0 };
    this.deletions.set(`${topic}-${partitionIndex}`, deletion);
    while (this.isRunning) {
      await this.world.sleep(this.random.between(0, 8000));
      await this.persist(() => this.leaderOf(topic, partitionIndex), async (client) => {
        const latest = await client.listOffset(topic, -1, { partition: partitionIndex });
        expectSuccess(latest);
        const offset = Math.max(0, latest.offset - this.random.pick([0, 5, 50]));
        deletion.asked = Math.max(deletion.asked, offset);
        const { topics } = await client.call(deleteRecordsApi, {
          topics: [{ name: topic, partitions: [{ partitionIndex, offset }] }],
        });
        expectSuccess(topics[0].partitions[0]);
        deletion.confirmed = Math.max(deletion.confirmed, offset);
      });
    }
  }

  /** Commits ever higher offsets, and reads them back. */
  async commitOffsets(groupId, topic) {
    const group = { groupId, offset: 0, abandoned: new Set() };
    this.#groups.push(group);
    this.writtenMs.set(groupId, 0);
    while (await this.mayWrite()) {
      const committedOffset = group.offset + 1;
      const topics = [{ name: topic, partitions: [{ partitionIndex: 0, committedOffset }] }];
      await this.persist(() => this.coordinatorOf(groupId), async (client) => {
        const response = await client.call(offsetCommitApi, { groupId, topics }, 8).catch((error) => {
          group.abandoned.add(committedOffset);
          throw error;
        });
        expectSuccess(response.topics[0].partitions[0]);
      });
      group.offset = committedOffset;
      this.writtenMs.set(groupId, this.world.nowMs);
      await this.world.sleep(this.random.between(0, 2000));
      if (this.random.chance(0.5)) await this.#checkCommit(group);
    }
  }

  async checkCommits() {
    for (const group of this.#groups) await this.#checkCommit(group);
  }

  /** Moves partitions, and makes enough other changes that the metadata log needs snapshots. */
  async administer(topic) {
    const { random } = this;
    while (this.isRunning) {
      await this.world.sleep(random.between(0, 6000));
      const { services, process } = random.pick(this.site.boxes);
      const { metadata } = services ?? {};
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
        const submission = { process };
        this.#submissions.add(submission);
        metadata.submit(command).catch((error) => assert(error instanceof KafkaError, error))
          .then(() => this.#submissions.delete(submission));
      }
    }
  }

  async #checkCommit({ groupId, offset, abandoned }) {
    const found = await this.persist(() => this.coordinatorOf(groupId), async (client) => {
      const response = await client.call(offsetFetchApi, { groupId, topics: null }, 7);
      expectSuccess(response);
      return response.topics[0]?.partitions[0].committedOffset;
    });
    // A request that was never answered may still be on its way, and replace a later one, as in Kafka.
    assert(found === offset || abandoned.has(found), `${groupId} has gone back from offset ${offset} to ${found}`);
  }
}
