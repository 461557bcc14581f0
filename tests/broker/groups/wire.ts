/** Group requests over a simulated connection, with defaults that stories need not repeat. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { deleteGroupsApi } from "../../../protocol/messages/delete_groups.ts";
import { describeGroupsApi } from "../../../protocol/messages/describe_groups.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { heartbeatApi } from "../../../protocol/messages/heartbeat.ts";
import { joinGroupApi } from "../../../protocol/messages/join_group.ts";
import { leaveGroupApi } from "../../../protocol/messages/leave_group.ts";
import { listGroupsApi } from "../../../protocol/messages/list_groups.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetDeleteApi } from "../../../protocol/messages/offset_delete.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { syncGroupApi } from "../../../protocol/messages/sync_group.ts";
import { array, encode, int16, string, struct } from "../../../protocol/schema.ts";
import { textOf, utf8 } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

export const SESSION_MS = 10_000;

/** A broker that coordinates groups, and has a topic `orders` with two partitions. */
export async function simulateGroups(options?) {
  const sim = await simulateBroker(options);
  sim.ordersId = (await sim.client.createTopic("orders", { partitions: 2 })).topicId;
  assert.equal((await sim.client.call(findCoordinatorApi, { key: "billing" }, 0)).errorCode, ErrorCode.None);
  return sim;
}

export function subscription(...topics) {
  return encode(struct({ version: int16, topics: array(string) }), { version: 0, topics });
}

export function versionsOf({ minVersion, maxVersion }) {
  return Array.from({ length: maxVersion - minVersion + 1 }, (_, at) => minVersion + at);
}

/** One client of a group: an outsider until it joins. It has its own connection, and dials again after a restart. */
export class GroupClient {
  memberId = "";
  generationId = -1;
  #connection;
  #process;

  constructor(sim, { groupId = "billing", groupInstanceId = null, protocolType = "consumer" } = {}) {
    Object.assign(this, { sim, groupId, groupInstanceId, protocolType });
  }

  async call(api, fields, version?) {
    if (this.#process !== this.sim.process) [this.#process, this.#connection] = [this.sim.process, this.sim.connect()];
    const { groupId, memberId, generationId, groupInstanceId } = this;
    const request = { groupId, memberId, generationId, groupInstanceId, ...fields };
    return await (await this.#connection).call(api, request, version);
  }

  async hangUp() {
    this.#process = undefined;
    (await this.#connection).close();
  }

  async join(fields = {}, version?) {
    const response = await this.call(joinGroupApi, {
      sessionTimeoutMs: SESSION_MS,
      rebalanceTimeoutMs: 60_000,
      protocolType: this.protocolType,
      protocols: [{ name: "range", metadata: subscription("orders") }],
      ...fields,
    }, version);
    if (response.errorCode === ErrorCode.None) this.generationId = response.generationId;
    else if (response.errorCode !== ErrorCode.MemberIdRequired) return response;
    this.memberId = response.memberId;
    return response.errorCode ? { ...await this.join(fields, version), wasAskedForId: true } : response;
  }

  /** `shares` are pairs of a client and its assignment. Gives this member's assignment, or an error code. */
  async sync(shares = [], version?) {
    const assignments = shares.map(([{ memberId }, share]) => ({ memberId, assignment: utf8(share) }));
    const { errorCode, assignment } = await this.call(syncGroupApi, {
      protocolType: this.protocolType,
      protocolName: "range",
      assignments,
    }, version);
    return errorCode || textOf(assignment);
  }

  /** Becomes the only member of a stable group. */
  async settle(fields?) {
    await this.join(fields);
    assert.equal(await this.sync([[this, "all"]]), "all");
    return this;
  }

  async heartbeat(version?) {
    return (await this.call(heartbeatApi, {}, version)).errorCode;
  }

  async leave(version?) {
    const { errorCode, members } = await this.call(leaveGroupApi, { members: [this] }, version);
    return errorCode || (members[0]?.errorCode ?? ErrorCode.None);
  }

  async commit(committedOffset, { name = "orders", topicId = this.sim.ordersId, version = 9, ...fields } = {}) {
    const topics = [{ name, topicId, partitions: [{ partitionIndex: 0, committedOffset, ...fields }] }];
    const response = await this.call(
      offsetCommitApi,
      { generationIdOrMemberEpoch: this.generationId, topics },
      version,
    );
    return response.topics[0].partitions[0].errorCode;
  }

  /** The group's part of the response, whatever the version. */
  async fetch(topics, version = 9) {
    const response = await this.call(offsetFetchApi, { topics, groups: [{ groupId: this.groupId, topics }] }, version);
    return version >= 8 ? response.groups[0] : response;
  }

  /** All of the group's offsets, as `{ "orders-0": 42 }`. */
  async offsets() {
    const { errorCode, topics } = await this.fetch(null);
    assert.equal(errorCode, ErrorCode.None);
    return Object.fromEntries(
      topics.flatMap(({ name, partitions }) =>
        partitions.map((p) => [`${name}-${p.partitionIndex}`, p.committedOffset])
      ),
    );
  }

  async deleteOffset(name, partitionIndex = 0) {
    const { errorCode, topics } = await this.call(offsetDeleteApi, {
      topics: [{ name, partitions: [{ partitionIndex }] }],
    });
    return errorCode || topics[0].partitions[0].errorCode;
  }

  async describe(version?, fields?) {
    return (await this.call(describeGroupsApi, { groups: [this.groupId], ...fields }, version)).groups[0];
  }

  async deleteGroup(version?) {
    return (await this.call(deleteGroupsApi, { groupsNames: [this.groupId] }, version)).results[0].errorCode;
  }

  async listIds(filters = {}, version?) {
    const { errorCode, groups } = await this.call(listGroupsApi, filters, version);
    assert.equal(errorCode, ErrorCode.None);
    return groups.map((group) => group.groupId).sort();
  }
}
