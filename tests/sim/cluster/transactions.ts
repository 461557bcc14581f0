/** Transactional producers that commit, abort, stall and restart, with the consumers and checks that watch them. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { fetchCommitted, fetchStableOffset, TransactionalRequests } from "../../support/transactions.ts";
import { Caller, expectSuccess } from "./caller.ts";
import { tableOf } from "./checker.ts";

const TRANSACTION_KEY = 1;
const FENCING = [ErrorCode.ProducerFenced, ErrorCode.InvalidProducerEpoch];

class Fenced extends Error {}

export class Transactions extends Caller {
  committed = 0;
  /** By name, which is also what each of its records starts with. */
  #transactions = new Map();

  /** Shares the workload's notion of running, and of when something was last written. */
  constructor(site, workload, partitions) {
    super(site);
    this.workload = workload;
    this.partitions = partitions;
  }

  run() {
    return Promise.all([
      this.#produce("till", true),
      this.#produce("scales", this.random.chance(0.3)),
      this.#consume(this.random.pick(this.partitions)),
    ]);
  }

  /** Once the faults have stopped. */
  async check() {
    const logs = () =>
      this.site.running.flatMap(({ services }) => services?.replicas.all() ?? []).filter((it) => it.isLeader);
    const stuck = () => logs().filter(({ log }) => log.stableOffset < log.endOffset).map(({ name }) => name);
    await this.world.until("the last stable offset", () => stuck().length === 0, 60_000).catch((error) => {
      throw new Error(`${error.message} of ${stuck()}`);
    });

    const served = new Map();
    for (const partition of this.partitions) served.set(partition, await this.#readAll(partition));
    const all = [...this.#transactions.values()];
    for (const [partition, records] of served) {
      const expected = this.committedIn(`${partition.name}-${partition.index}`);
      const found = records.map(({ offset, key, value }) => ({ offset, key, value }));
      const view = partition.isCompacted ? tableOf : (records) => records;
      assert.deepEqual(
        view(found),
        view(expected),
        `${partition.name} does not show exactly the committed transactions`,
      );
    }
    for (const [id, own] of Map.groupBy(all, ({ id }) => id)) {
      const expected = own.findLast(({ isVisible, hasOffset }) => isVisible && hasOffset)?.number ?? -1;
      assert.equal(await this.#stableOffset(id), expected, `The offset of ${id} is not that of its last commit`);
    }
  }

  /** Those that are known by now to be committed. */
  visible() {
    return [...this.#transactions.values()].filter(({ isVisible }) => isVisible);
  }

  /** After `check`: a copy of the site must have each transaction whole or not at all, and all that are `required`. */
  async checkCopy(required, read, offsetOf) {
    const offsets = new Set((await read(this.partitions[0])).map(({ offset }) => offset));
    const held = this.visible().filter(({ writes }) => offsets.has(writes[0].offset));
    for (const it of required) assert(held.includes(it), `Transaction ${it.id}:${it.number} is missing`);
    for (const partition of this.partitions) {
      const view = partition.isCompacted ? tableOf : (records) => records;
      const expected = this.committedIn(`${partition.name}-${partition.index}`, held);
      assert.deepEqual(view(await read(partition)), view(expected), `${partition.name} has a part of a transaction`);
    }
    for (const id of new Set(this.visible().map(({ id }) => id))) {
      const expected = held.findLast((it) => it.id === id && it.hasOffset)?.number ?? -1;
      assert.equal(
        await offsetOf(id, this.partitions[0].name),
        expected,
        `The offset of ${id} is of another transaction`,
      );
    }
  }

  /** In order. Complete once `check` has read everything. */
  committedIn(name, transactions = this.visible()) {
    return transactions.flatMap(({ writes }) => writes)
      .filter(({ partition }) => `${partition.name}-${partition.index}` === name)
      .map(({ offset, key, value }) => ({ offset, key, value })).sort((a, b) => a.offset - b.offset);
  }

  async #produce(id, isModern) {
    const { random, workload } = this;
    const requests = new TransactionalRequests(id, { isModern, timeoutMs: random.pick([2000, 15_000]) });
    workload.writtenMs.set(id, 0);
    let mustInit = true;
    let late = [];
    for (let number = 0; await workload.mayWrite(); number++) {
      const session = { sent: [], hasRetried: false };
      try {
        if (mustInit) requests.adopt(await this.#send(session, this.#coordinator(id), requests.init()));
        session.sent = [];
        const hasEnded = await this.#transact(requests, session, number, late);
        // With the old protocol, only a new epoch keeps a request that may still be on its way from the next transaction.
        mustInit = !hasEnded || (!isModern && session.hasRetried);
      } catch (error) {
        if (!(error instanceof Fenced)) throw error;
        mustInit = true;
      }
      late = isModern || mustInit ? session.sent : [];
      await this.world.sleep(random.between(0, random.pick([20, 1500])));
    }
  }

  /** Returns whether it ended the transaction. */
  async #transact(requests, session, number, late) {
    const { random } = this;
    const { transactionalId: id, isModern } = requests;
    const send = (locate, request) => this.#send(session, locate, request);
    const transaction = { id, number, writes: [] };
    this.#transactions.set(`${id}:${number}`, transaction);

    // The first is never compacted away, and so always tells whether the transaction was committed.
    const targets = [this.partitions[0], ...this.partitions.filter(() => random.chance(0.5))];
    for (const [i, partition] of targets.entries()) {
      const { name, index, isCompacted } = partition;
      const key = `key-${(number >> 2) + random.integer(0, 2)}`;
      const value = isCompacted && random.chance(0.2) ? null : `${id}:${number}:${i}`;
      if (!isModern) await send(this.#coordinator(id), requests.addPartition(name, index));
      const { baseOffset } = await send(
        () => this.leaderOf(name, index),
        requests.produce(name, [{ key, value }], index),
      );
      transaction.writes.push({ partition, offset: baseOffset, key, value });
      if (late.length > 0 && random.chance(0.3)) await this.persist(...random.pick(late));
    }
    if (random.chance(0.5)) {
      if (!isModern) await send(this.#coordinator(id), requests.addOffsets(id));
      await send(() => this.coordinatorOf(id), requests.commitOffset(id, this.partitions[0].name, number));
      transaction.hasOffset = true;
    }

    if (random.chance(0.05)) await this.world.sleep(3000);
    if (random.chance(0.1)) return false;
    transaction.mayCommit = random.chance(0.7);
    // This is how the new protocol refuses a commit that a timeout has overtaken.
    const fencing = isModern && transaction.mayCommit ? [...FENCING, ErrorCode.InvalidTxnState] : FENCING;
    requests.adopt(await this.#send(session, this.#coordinator(id), requests.end(transaction.mayCommit), fencing));
    if (!transaction.mayCommit) return true;
    transaction.isVisible = true;
    this.committed++;
    this.workload.writtenMs.set(id, this.world.nowMs);
    if (transaction.hasOffset && random.chance(0.3)) {
      assert.equal(await this.#stableOffset(id), number, `The offset that ${id} has just committed is not there`);
    }
    return true;
  }

  #send(session, locate, request, fencing = FENCING) {
    let attempts = 0;
    session.sent.push([locate, request]);
    return this.persist(locate, async (client) => {
      session.hasRetried ||= attempts++ > 0;
      const response = await request(client);
      if (fencing.includes(response.errorCode) || response.errorCode === ErrorCode.TransactionAbortable) {
        throw new Fenced();
      }
      expectSuccess(response);
      return response;
    });
  }

  async #consume(partition) {
    let next = 0;
    await this.keepCalling(
      () => this.leaderOf(partition.name, partition.index),
      () => this.workload.isRunning,
      async (client) => {
        if (this.random.chance(0.1)) next = this.random.integer(0, next);
        ({ nextOffset: next } = await this.#fetch(client, partition, next, 500));
      },
    );
  }

  #readAll(partition) {
    const { name, index } = partition;
    return this.persist(() => this.leaderOf(name, index), async (client) => {
      const latest = await client.listOffset(name, -1, { partition: index });
      expectSuccess(latest);
      const records = [];
      for (let offset = 0; offset < latest.offset;) {
        const fetched = await this.#fetch(client, partition, offset, 100);
        records.push(...fetched.records);
        offset = fetched.nextOffset;
      }
      return records;
    });
  }

  async #fetch(client, { name, index }, offset, maxWaitMs) {
    const maxBytes = this.random.pick([200, 1 << 20, 1 << 20]);
    const fetched = await fetchCommitted(client, name, offset, { partition: index, maxBytes, maxWaitMs });
    expectSuccess(fetched);
    for (const { value } of fetched.records.filter(({ value }) => value !== null)) {
      const transaction = this.#transactions.get(value.slice(0, value.lastIndexOf(":")));
      assert(transaction.mayCommit, `Record ${value} of ${name}-${index} was read, but is aborted or still open`);
      transaction.isVisible = true;
    }
    return fetched;
  }

  #stableOffset(id) {
    return this.persist(() => this.coordinatorOf(id), async (client) => {
      const response = await fetchStableOffset(client, id, this.partitions[0].name);
      expectSuccess(response);
      return response.committedOffset;
    });
  }

  #coordinator(id) {
    return () => this.coordinatorOf(id, TRANSACTION_KEY);
  }
}
