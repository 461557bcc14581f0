/** Consumers that share a topic in a classic or a KIP-848 group. They read, commit, leave, crash and come back. */
import assert from "node:assert/strict";
import { encodeSubscription } from "../../../protocol/consumer_protocol.ts";
import { partitionsIn, shareOut } from "../../../protocol/client/assignment.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { consumerGroupHeartbeatApi } from "../../../protocol/messages/consumer_group_heartbeat.ts";
import { heartbeatApi } from "../../../protocol/messages/heartbeat.ts";
import { joinGroupApi } from "../../../protocol/messages/join_group.ts";
import { leaveGroupApi } from "../../../protocol/messages/leave_group.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { syncGroupApi } from "../../../protocol/messages/sync_group.ts";
import { Caller, expectSuccess } from "./caller.ts";
import { GroupProgress } from "./group_progress.ts";

const SESSION_TIMEOUT_MS = 4000;

/** Sessions are short, so that they run out within a seed. */
export const GROUP_SETTINGS = {
  "group.min.session.timeout.ms": SESSION_TIMEOUT_MS,
  "group.consumer.session.timeout.ms": SESSION_TIMEOUT_MS,
};

/** What the coordinator answers when the group has moved on without a member. */
const REJOIN = [
  ErrorCode.UnknownMemberId,
  ErrorCode.IllegalGeneration,
  ErrorCode.RebalanceInProgress,
  ErrorCode.FencedMemberEpoch,
  ErrorCode.StaleMemberEpoch,
];

export class Group extends GroupProgress {
  constructor(workload, Member, topic) {
    super(workload, Member.name, topic);
    this.members = [new Member(this), new Member(this)];
    /** By partition: the member that was given it in the highest epoch or generation. */
    this.owners = this.committed.map(() => ({ epoch: -1 }));
    /** By partition: the offsets of commits that may take effect, now or later, without having been acknowledged. */
    this.unconfirmed = this.committed.map(() => new Set());
  }

  run() {
    return Promise.all(this.members.map((member) => member.run()));
  }
}

class Member extends Caller {
  memberId = "";
  epoch = 0;
  /** By the partitions that it owns: the next offset to read, or undefined until it has asked where the group is. */
  positions = new Map();

  constructor(group) {
    super(group.workload.site);
    this.group = group;
    this.coordinator = this.stayWith(() => this.coordinatorOf(group.groupId));
    this.leaders = group.committed.map((_, index) => this.stayWith(() => this.leaderOf(group.topic, index)));
  }

  async run() {
    const { group, random } = this;
    while (group.hasWorkLeft) {
      await this.heartbeat();
      for (const partition of this.positions.keys()) await this.#consume(partition);
      await this.world.sleep(random.between(0, 1500));
      if (group.workload.isIdle || !random.chance(0.05)) continue;
      if (random.chance(0.5)) await this.leave();
      this.memberId = "";
      this.own([]);
    }
  }

  /** Returns the coordinator's answer, which is a success or one of `expected`. */
  ask(api, request, version, { expected = REJOIN, timeoutMs } = {}) {
    const { groupId } = this.group;
    return this.coordinator(async (client) => {
      const response = await client.call(api, { groupId, memberId: this.memberId, ...request }, version);
      if (!expected.includes(response.errorCode)) expectSuccess(response);
      return response;
    }, timeoutMs);
  }

  own(partitions) {
    const { group: { owners, groupId }, epoch, memberId } = this;
    this.positions = new Map(partitions.map((partition) => [partition, this.positions.get(partition)]));
    for (const partition of partitions) {
      const owner = owners[partition];
      assert(owner.epoch !== epoch || owner.memberId === memberId, `Two members of ${groupId} own one partition`);
      if (epoch > owner.epoch) owners[partition] = { epoch, memberId };
    }
  }

  async #consume(partition) {
    const { group } = this;
    const start = this.positions.get(partition) ?? await this.#fetchCommitted(partition);
    const { records, nextOffset = start } = await this.leaders[partition](async (client) => {
      const fetched = await client.fetch(group.topic, start, { partition, maxWaitMs: 0 });
      expectSuccess(fetched);
      return fetched;
    });
    for (const record of records) group.deliver({ ...record, partition });
    this.positions.set(partition, nextOffset);
    if (nextOffset > group.committed[partition] && this.random.chance(0.7)) await this.#commit(partition, nextOffset);
  }

  async #fetchCommitted(partition) {
    const { group, group: { groupId, topic, committed, unconfirmed } } = this;
    const before = committed[partition];
    const offset = await this.coordinator(async (client) => {
      const topics = [{ name: topic, partitionIndexes: [partition] }];
      const response = await client.call(offsetFetchApi, { groupId, topics }, 7);
      expectSuccess(response);
      expectSuccess(response.topics[0].partitions[0]);
      return Math.max(0, response.topics[0].partitions[0].committedOffset);
    });
    group.checkNotSkipped(partition, offset);
    if (!unconfirmed[partition].has(offset)) {
      group.checkNotRepeated(partition, offset, Math.min(before, committed[partition]));
    }
    return offset;
  }

  #commit(partition, committedOffset) {
    const { group: { groupId, topic, committed, unconfirmed, owners }, memberId, epoch } = this;
    const topics = [{ name: topic, partitions: [{ partitionIndex: partition, committedOffset }] }];
    return this.coordinator(async (client) => {
      const isReplaced = owners[partition].epoch > epoch && owners[partition].memberId !== memberId;
      const isRetry = unconfirmed[partition].has(committedOffset);
      unconfirmed[partition].add(committedOffset);
      const request = { groupId, memberId, generationIdOrMemberEpoch: epoch, topics };
      const [result] = (await client.call(offsetCommitApi, request, 9)).topics[0].partitions;
      if (REJOIN.includes(result.errorCode)) return;
      expectSuccess(result);
      assert(!isReplaced, `A member of ${groupId} has committed a partition that had been given to another`);
      committed[partition] = committedOffset;
      if (!isRetry) unconfirmed[partition].delete(committedOffset);
    });
  }
}

export class ClassicMember extends Member {
  async heartbeat() {
    if (this.memberId && !(await this.ask(heartbeatApi, { generationId: this.epoch })).errorCode) return;
    this.own([]);
    while (!await this.#join() && this.group.hasWorkLeft);
  }

  leave() {
    return this.ask(leaveGroupApi, {}, 2);
  }

  /** Returns whether the member has its share. */
  async #join() {
    const { topic, committed } = this.group;
    const options = { expected: [...REJOIN, ErrorCode.MemberIdRequired], timeoutMs: 2 * SESSION_TIMEOUT_MS };
    const request = {
      sessionTimeoutMs: SESSION_TIMEOUT_MS,
      rebalanceTimeoutMs: SESSION_TIMEOUT_MS,
      protocolType: "consumer",
      protocols: [{ name: "range", metadata: encodeSubscription([topic]) }],
    };
    const joined = await this.ask(joinGroupApi, request, 9, options);
    this.memberId = joined.errorCode === ErrorCode.UnknownMemberId ? "" : joined.memberId;
    if (joined.errorCode) return false;

    const subscribers = joined.members.map(({ memberId }) => ({ memberId, topics: [topic] }));
    const partitions = committed.map((_, partition) => ({ topic, partition }));
    const assignments = joined.leader === this.memberId ? shareOut("range", subscribers, partitions) : [];
    const synced = await this.ask(syncGroupApi, { generationId: joined.generationId, assignments }, 4, options);
    if (synced.errorCode) return false;
    this.epoch = joined.generationId;
    this.own(partitionsIn(synced.assignment).map(({ partition }) => partition));
    return true;
  }
}

export class Kip848Member extends Member {
  #topicId;

  async heartbeat() {
    if (!this.memberId) [this.memberId, this.epoch] = [this.random.bytes(8).toHex(), 0];
    const owned = [...this.positions.keys()];
    const { errorCode, memberEpoch, assignment } = await this.ask(consumerGroupHeartbeatApi, {
      memberEpoch: this.epoch,
      rebalanceTimeoutMs: SESSION_TIMEOUT_MS,
      subscribedTopicNames: [this.group.topic],
      topicPartitions: owned.length > 0 ? [{ topicId: this.#topicId, partitions: owned }] : [],
    });
    this.epoch = errorCode ? 0 : memberEpoch;
    if (errorCode) return this.own([]);
    if (!assignment) return;
    this.#topicId ??= assignment.topicPartitions[0]?.topicId;
    this.own(assignment.topicPartitions.flatMap(({ partitions }) => partitions));
  }

  leave() {
    return this.ask(consumerGroupHeartbeatApi, { memberEpoch: -1 });
  }
}
