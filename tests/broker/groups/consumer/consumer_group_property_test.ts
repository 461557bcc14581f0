import * as fc from "fast-check";
import assert from "node:assert/strict";
import { GroupMemory, ShardMemory } from "../../../../broker/coordinators/groups/memory.ts";
import { MemoryShare } from "../../../../host/memory_share.ts";
import { ConsumerGroup } from "../../../../broker/coordinators/groups/consumer/consumer_group.ts";
import { ConsumerGroupMetadata } from "../../../../broker/coordinators/groups/consumer/group_metadata.ts";
import { byTopic, partitionKeysOf } from "../../../../broker/coordinators/groups/consumer/partition_keys.ts";
import { decodeRecord, encodeRecords } from "../../../../broker/coordinators/groups/records.ts";
import { ErrorCode, errorFields } from "../../../../protocol/errors.ts";
import { formatUuid } from "../../../../protocol/schema.ts";

const SESSION_MS = 10_000;
const REBALANCE_MS = 4000;
const { FencedMemberEpoch, UnknownMemberId, UnreleasedInstanceId, NotCoordinator } = ErrorCode;

/** A group, its log and five consumers, of which the first two are static. */
class Scene {
  nowMs = 0;
  starts = 0;
  log = [];
  topics = new Map(
    ["x", "y"].map((name, at) => [name, { id: formatUuid(new Uint8Array(16).fill(at + 1)), partitions: [0, 0, 0] }]),
  );
  consumers = [0, 1, 2, 3, 4].map((at) => this.started({ instanceId: at < 2 ? `i${at}` : null, names: ["x", "y"] }));

  constructor(assignor) {
    const topics = () => this.topics;
    this.rules = {
      maxSize: 1000,
      timingOf: () => ({ sessionTimeoutMs: SESSION_MS, heartbeatIntervalMs: 1000 }),
      assignors: [assignor],
      topics,
      changeCount: 0,
      describableBy: () => () => true,
      report() {},
    };
    this.failOver(false);
  }

  started(consumer) {
    this.lose(consumer);
    return Object.assign(consumer, { memberId: `m${this.starts++}` });
  }

  failOver(isCompacted) {
    const isLast = ({ key }, at) => this.log.findLastIndex((other) => other.key.join() === key.join()) === at;
    if (isCompacted) this.log = this.log.filter(isLast);
    const metadata = new ConsumerGroupMetadata();
    for (const { key, value } of this.log) metadata.apply(decodeRecord(key, value));
    this.share = new MemoryShare("groups", 2 ** 25, () => 0);
    this.rules.memory = new ShardMemory(new GroupMemory(this.share), () => {});
    this.group = new ConsumerGroup("g", metadata, this.rules, this.nowMs);
  }

  /** The log takes `room` batches, and refuses the next. */
  perform(steps, room = Infinity) {
    try {
      for (let step = steps.next();; step = steps.next()) {
        if (step.done) return step.value;
        if (room-- === 0) return { errorCode: NotCoordinator };
        this.log.push(...encodeRecords(step.value));
      }
    } catch (error) {
      return errorFields(error);
    }
  }

  send({ memberId, instanceId, names, epoch, reported }, room?) {
    const heartbeat = {
      memberId,
      instanceId,
      memberEpoch: epoch,
      rackId: null,
      clientId: "",
      clientHost: "",
      principal: "",
      rebalanceTimeoutMs: REBALANCE_MS,
      subscribedTopicNames: names,
      subscribedTopicRegex: null,
      serverAssignor: null,
      topicPartitions: byTopic(reported),
    };
    return this.perform(this.group.heartbeat(heartbeat, this.nowMs), room);
  }

  /** New partitions are read at once, and old ones until `revoke`: the worst case for an overlap. */
  beat(consumer, room?) {
    const { errorCode, memberEpoch, assignment } = this.send(consumer, room);
    if ([FencedMemberEpoch, UnknownMemberId].includes(errorCode)) this.lose(consumer);
    else if (errorCode) assert.ok([UnreleasedInstanceId, NotCoordinator].includes(errorCode), ErrorCode[errorCode]);
    if (errorCode) return;
    consumer.epoch = memberEpoch;
    consumer.told = partitionKeysOf(assignment.topicPartitions);
    consumer.owned = consumer.owned.union(consumer.told);
  }

  /** As in the Java client, its reports change only now, when its callbacks have returned. */
  revoke(consumer) {
    consumer.reported = consumer.owned = consumer.told;
  }

  lose(consumer) {
    Object.assign(consumer, { epoch: 0, owned: new Set(), reported: new Set(), told: new Set() });
  }

  /** One that has overstayed a timeout is beyond any coordinator's control, and is stopped by its commits failing. */
  pass(delayMs) {
    this.nowMs += delayMs;
    this.perform(this.group.tick(this.nowMs));
    for (const consumer of this.consumers) if (!this.group.metadata.members.has(consumer.memberId)) this.lose(consumer);
  }

  ownedOnce() {
    const all = this.consumers.flatMap((consumer) => [...consumer.owned]);
    assert.equal(new Set(all).size, all.length, "a partition is owned twice");
    return all;
  }
}

const EVENTS = {
  beat: (scene, consumer) => scene.beat(consumer),
  revoke: (scene, consumer) => scene.revoke(consumer),
  loseReply: (scene, consumer) => scene.send(consumer),
  refuseWrite: (scene, consumer, n) => scene.beat(consumer, n),
  crash: (scene, consumer) => scene.started(consumer),
  leave(scene, consumer, n) {
    scene.send({ ...consumer, epoch: consumer.instanceId && n > 0 ? -2 : -1 });
    scene.started(consumer);
  },
  /** An application cannot do this while one of its callbacks runs. */
  subscribe(scene, consumer, n) {
    scene.revoke(consumer);
    consumer.names = [[], ["x"], ["y"], ["x", "y"]][n];
  },
  grow(scene, _consumer, n) {
    scene.topics.get(n % 2 ? "x" : "y").partitions.push(0);
    scene.rules.changeCount++;
  },
  wait: (scene, _consumer, n) => scene.pass(n * 1500),
  failOver: (scene, _consumer, n) => scene.failOver(n === 0),
};

Deno.test("whatever befalls members and coordinators, no partition is owned twice and the group converges", async () => {
  const name = fc.constantFrom(...Array(8).fill("beat"), "revoke", "revoke", "loseReply", ...Object.keys(EVENTS));
  const events = fc.array(fc.tuple(name, fc.nat(4), fc.nat(3)), { minLength: 40, maxLength: 120 });
  await fc.assert(
    fc.property(fc.constantFrom("uniform", "range"), events, (assignor, events) => {
      const scene = new Scene(assignor);
      for (const [name, who, n] of events) {
        EVENTS[name](scene, scene.consumers[who], n);
        scene.ownedOnce();
      }
      for (let elapsedMs = 0; elapsedMs < SESSION_MS + 5000; elapsedMs += 1000) {
        scene.pass(1000);
        for (const consumer of scene.consumers) {
          scene.beat(consumer);
          scene.ownedOnce();
          scene.revoke(consumer);
        }
      }
      const read = new Set(scene.consumers.flatMap((consumer) => consumer.names));
      assert.equal(scene.ownedOnce().length, [...read].flatMap((name) => scene.topics.get(name).partitions).length);
      assert.deepEqual([scene.group.state, scene.group.metadata.members.size], ["Stable", 5]);

      scene.pass(SESSION_MS);
      assert.equal(scene.share.usedBytes, 0);
    }),
    { seed: 1, numRuns: 300 },
  );
});
