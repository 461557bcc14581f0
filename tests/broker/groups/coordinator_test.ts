/** What one broker cannot show: leadership that moves, a high watermark that lags, and a log that fails to load. */
import assert from "node:assert/strict";
import { MemoryBudget } from "../../../broker/base/memory_budget.ts";
import { GroupCoordinator } from "../../../broker/coordinators/groups/coordinator.ts";
import { decodeRecord } from "../../../broker/coordinators/groups/records.ts";
import { Image } from "../../../broker/metadata/image.ts";
import { Listeners } from "../../../host/async.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { encodeBatch, recordsIn } from "../../../protocol/records.ts";
import { World } from "../../sim/world.ts";
import { offer } from "./stage.ts";

const { None, NotCoordinator } = ErrorCode;
const [FIRST_ID, SECOND_ID] = ["AQAAAAAAAAAAAAAAAAAAAA", "AgAAAAAAAAAAAAAAAAAAAA"];
const KEY = { group: "billing", topic: "orders", partition: 0 };

/** A replicated partition as its leader sees it, with one offset to a batch. The test moves the high watermark. */
class ScriptedPartition {
  name = "__consumer_offsets-0";
  id = { topicId: "offsets", index: 0 };
  state = { isr: [1] };
  isLeader = true;
  leaderEpoch = 0;
  highWatermark = 0;
  batches = [];
  hasEnoughReplicas = true;
  maxBatchBytes = Infinity;
  isReadable = true;
  changes = new Listeners();

  get log() {
    return {
      startOffset: 0,
      endOffset: this.batches.length,
      batches: (from, to) => this.#read(from, to),
      storage: { runningMs: () => 0 },
      writtenBy: () => Promise.resolve({ writtenMs: 0 }),
    };
  }

  watch(listener) {
    return this.changes.add(listener);
  }

  append(batch) {
    if (!this.hasEnoughReplicas) throw new KafkaError(ErrorCode.NotEnoughReplicas, "Too few replicas are in sync");
    if (batch.length > this.maxBatchBytes) throw new KafkaError(ErrorCode.MessageTooLarge, "The batch is too large");
    return { nextOffset: this.batches.push(batch) };
  }

  whenCommitted(offset) {
    return new Promise((resolve) => this.watch(() => this.highWatermark >= offset && resolve(None)));
  }

  change(fields) {
    Object.assign(this, fields).changes.notify();
  }

  replicate() {
    this.change({ highWatermark: this.batches.length });
  }

  async *#read(from, to) {
    if (!this.isReadable) throw new Error("EIO");
    yield* this.batches.slice(from, to);
  }
}

class Cluster {
  world = new World();
  partition = new ScriptedPartition();
  image = new Image();
  metadataChanges = new Listeners();
  timers = new Set();

  constructor() {
    const { host } = this.world.addMachine("broker").spawn();
    const after = (delayMs, callback) => {
      const timer = host.clock.after(delayMs, () => this.timers.delete(timer) && callback());
      this.timers.add(timer);
      return { [Symbol.dispose]: () => this.timers.delete(timer) };
    };
    this.apply({
      kind: "topic",
      topic: { name: "__consumer_offsets", id: "offsets", partitions: [{ leader: 1, replicas: [1] }] },
    });
    this.createOrders(FIRST_ID);
    this.groups = new GroupCoordinator({
      host: { ...host, clock: { ...host.clock, after } },
      config: { settings: { "group.max.size": 10, "group.initial.rebalance.delay.ms": 0 } },
      nodeId: 1,
      memory: new MemoryBudget(host, null),
      metadata: { image: this.image, onChange: (listener) => this.metadataChanges.add(listener) },
      replicas: { partition: () => this.partition, onChange: (listener) => this.partition.watch(listener) },
    });
  }

  apply(record) {
    this.image.apply(record);
    this.metadataChanges.notify();
  }

  createOrders(id) {
    this.apply({ kind: "topic", topic: { name: "orders", id, partitions: [{ replicas: [1] }] } });
  }

  elect(fields = {}) {
    this.partition.change({ isLeader: true, leaderEpoch: this.partition.leaderEpoch + 1, ...fields });
  }

  commit(offset) {
    const value = { offset, leaderEpoch: -1, metadata: "", commitTimestamp: 0, topicId: FIRST_ID };
    const claim = { memberId: "", groupInstanceId: null, generationId: -1 };
    return this.#use((shard) => shard.commitOffsets("billing", claim, [{ key: KEY, value }]));
  }

  async commitAndReplicate(offset) {
    const commit = this.commit(offset);
    await this.world.sleep(1);
    this.partition.replicate();
    assert.equal(await commit, None);
  }

  /** Queues the commits at once, and gives their outcomes. */
  async commitTogether(...commits) {
    const outcomes = commits.map(({ group, offset, metadata = "", generationId = -1 }) => {
      const value = { offset, leaderEpoch: -1, metadata, commitTimestamp: 0, topicId: FIRST_ID };
      const sender = { memberId: "", groupInstanceId: null, generationId };
      const offsets = [{ key: { ...KEY, group }, value }];
      return this.#use((shard) => shard.queueCommit({ groupId: group, sender, offsets }));
    });
    await this.world.sleep(1);
    this.partition.replicate();
    return await Promise.all(outcomes);
  }

  read(group = KEY.group) {
    return this.#use((shard) => ({ offset: shard.offsets.read({ ...KEY, group })?.offset }));
  }

  join(groupId) {
    const timeouts = { sessionTimeoutMs: 10_000, rebalanceTimeoutMs: 60_000 };
    const request = {
      groupId,
      memberId: "",
      groupInstanceId: null,
      clientId: "c",
      protocolType: "consumer",
      ...timeouts,
    };
    return this.#use((shard) =>
      shard.managers.classic.join({ ...request, protocols: offer("range") }, new AbortController().signal)
    );
  }

  lastRecord() {
    const [{ key, value }] = recordsIn(this.partition.batches.at(-1));
    return decodeRecord(key, value);
  }

  #use(action) {
    return this.groups.withShard("billing", action, (errorCode) => errorCode);
  }

  [Symbol.dispose]() {
    this.world[Symbol.dispose]();
  }
}

Deno.test("commits that arrive together share a batch, and each is judged alone", async () => {
  using cluster = new Cluster();
  const [a, b, c] = ["a", "b", "c"].map((group) => (offset, fields?) => ({ group, offset, ...fields }));
  const stored = () => ["a", "b", "c"].map((group) => cluster.read(group).offset);
  await cluster.commitTogether(a(1), b(1), c(1));

  const batchCount = cluster.partition.batches.length;
  const outcomes = await cluster.commitTogether(a(2), b(2, { generationId: 7 }), c(2));
  assert.deepEqual(outcomes, [None, ErrorCode.UnknownMemberId, None]);
  assert.equal(cluster.partition.batches.length, batchCount + 1);
  assert.deepEqual(stored(), [2, 1, 2]);

  // The second repeats what the log says before the first, and must still be written.
  assert.deepEqual(await cluster.commitTogether(a(3), a(2)), [None, None]);
  assert.deepEqual(stored(), [2, 1, 2]);

  cluster.partition.maxBatchBytes = 300;
  const sized = await cluster.commitTogether(a(4), b(4, { metadata: "x".repeat(300) }), c(4));
  assert.deepEqual(sized, [None, ErrorCode.InvalidCommitOffsetSize, None]);
  assert.deepEqual(stored(), [4, 1, 4]);
});

Deno.test("a queued commit whose coordinator has moved is sent to the new one", async () => {
  using cluster = new Cluster();
  await cluster.commitAndReplicate(1);
  const outcomes = cluster.commitTogether({ group: "billing", offset: 2, generationId: 1 });
  cluster.partition.change({ isLeader: false });
  assert.deepEqual(await outcomes, [NotCoordinator]);
  assert.equal(cluster.partition.batches.length, 1);
});

Deno.test("a new leader serves nothing until all that it inherited is committed", async () => {
  using cluster = new Cluster();
  await cluster.commitAndReplicate(1);
  await cluster.commitAndReplicate(2);
  cluster.elect({ highWatermark: 1 });
  assert.equal(await cluster.read(), ErrorCode.CoordinatorLoadInProgress);
  assert.equal((await cluster.groups.gather((shard) => shard.list())).errorCode, ErrorCode.CoordinatorLoadInProgress);
  const waiting = cluster.read();
  await cluster.world.sleep(100);
  cluster.partition.replicate();
  assert.deepEqual(await waiting, { offset: 2 });
});

for (
  const [ending, end] of Object.entries({
    "losing the lead": (cluster) => cluster.partition.change({ isLeader: false }),
    "a new leader epoch": (cluster) => cluster.elect(),
    "closing": (cluster) => cluster.groups.close(),
  })
) {
  Deno.test(`${ending} answers every parked request and leaves no timer`, async () => {
    using cluster = new Cluster();
    await cluster.join("workers");
    const [join, commit] = [cluster.join("workers"), cluster.commit(1)];
    end(cluster);
    assert.deepEqual([(await join).errorCode, await commit], [NotCoordinator, NotCoordinator]);
    assert.equal(cluster.timers.size, 0);
  });
}

Deno.test("closing during a load releases those who wait for it", async () => {
  using cluster = new Cluster();
  await cluster.commitAndReplicate(1);
  cluster.elect({ highWatermark: 0 });
  const waiting = cluster.read();
  await cluster.world.sleep(1);
  cluster.groups.close();
  assert.equal(await waiting, NotCoordinator);
  assert.equal(cluster.timers.size, 0);
});

Deno.test("a commit that another leader truncated is forgotten", async () => {
  using cluster = new Cluster();
  await cluster.commitAndReplicate(1);
  const lost = cluster.commit(2);
  cluster.partition.change({ isLeader: false });
  assert.deepEqual([await lost, await cluster.read()], [NotCoordinator, NotCoordinator]);
  cluster.partition.batches.pop();
  cluster.elect();
  assert.deepEqual(await cluster.read(), { offset: 1 });
  await cluster.commitAndReplicate(2);
  assert.deepEqual(await cluster.read(), { offset: 2 });
});

Deno.test("offsets of a topic that was deleted, or replaced, under another coordinator are dropped", async () => {
  for (const isReplaced of [false, true]) {
    using cluster = new Cluster();
    await cluster.commitAndReplicate(1);
    cluster.partition.change({ isLeader: false });
    cluster.apply({ kind: "topicDeleted", topicId: FIRST_ID });
    if (isReplaced) cluster.createOrders(SECOND_ID);
    cluster.elect();
    assert.deepEqual(await cluster.read(), { offset: undefined });
    assert.deepEqual(cluster.lastRecord(), { kind: "offset", key: KEY, value: null });
  }
});

Deno.test("with too few replicas commits are refused, and orphaned offsets are hidden until they can go", async () => {
  using cluster = new Cluster();
  await cluster.commitAndReplicate(1);
  cluster.partition.hasEnoughReplicas = false;
  assert.equal(await cluster.commit(2), ErrorCode.CoordinatorNotAvailable);
  cluster.apply({ kind: "topicDeleted", topicId: FIRST_ID });
  assert.deepEqual(await cluster.read(), { offset: undefined });
  cluster.partition.hasEnoughReplicas = true;
  cluster.metadataChanges.notify();
  assert.equal(cluster.lastRecord().value, null);
});

Deno.test("a log that cannot be read is never served as empty, and is tried again", async () => {
  using cluster = new Cluster();
  await cluster.commitAndReplicate(1);
  cluster.elect({ isReadable: false });
  assert.equal(await cluster.read(), ErrorCode.CoordinatorNotAvailable);
  assert.match(cluster.world.lines.at(-1), /Cannot load __consumer_offsets-0.*EIO/);
  cluster.partition.isReadable = true;
  await cluster.world.until("another load", async () => (await cluster.read()).offset === 1);
});

Deno.test("a record that does not parse is reported, and does not hide the others", async () => {
  using cluster = new Cluster();
  cluster.partition.append(encodeBatch([{ key: Uint8Array.of(0, 1, 9), value: null, timestamp: 0 }]));
  await cluster.commitAndReplicate(1);
  cluster.elect();
  assert.deepEqual(await cluster.read(), { offset: 1 });
  assert.match(cluster.world.lines.at(-1), /Skipping the record at offset 0/);
});
