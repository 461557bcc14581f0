/** What stories set up before they make their requests. */

import { array, bytes, encode, int16, nullable, string, struct } from "../../../protocol/schema.ts";
import { batchOf, utf8 } from "../../support/records.ts";
import { APIS } from "./apis.ts";

export const TIMEOUT_MS = 60_000;
export const UNKNOWN_ID = "bm8gc3VjaCB0b3BpYyAhIQ";

/** Each version of a request takes the fields that it has, so a topic can be spread into any of them. */
function reference(name, topicId) {
  return { name, topic: name, topicId };
}

export function missingTopic(t) {
  return reference(t.name("missing"), UNKNOWN_ID);
}

export function configList(configs) {
  return Object.entries(configs).map(([name, value]) => ({ name, value }));
}

export async function newTopic(t, suffix = "topic", numPartitions = 2, configs = {}) {
  const name = t.name(suffix);
  const wanted = { name, numPartitions, replicationFactor: 1, configs: configList(configs) };
  return reference(name, (await t.must("CreateTopics", { topics: [wanted] })).topics[0].topicId);
}

export function produceRequest(topic, records, { index = 0, ...rest } = {}) {
  return { acks: -1, timeoutMs: TIMEOUT_MS, topicData: [{ ...topic, partitionData: [{ index, records }] }], ...rest };
}

export function write(t, topic, values, options?) {
  return t.must("Produce", produceRequest(topic, batchOf(values, options)));
}

export function fetchRequest(topic, partition = {}, rest = {}) {
  return { topics: [{ ...topic, partitions: [{ partitionMaxBytes: 1 << 20, ...partition }] }], ...rest };
}

export async function newProducer(t, suffix = "producer", transactionTimeoutMs = TIMEOUT_MS) {
  const transactionalId = suffix && t.name(suffix);
  const { producerId, producerEpoch } = await t.must("InitProducerId", { transactionalId, transactionTimeoutMs });
  return { transactionalId, producerId, producerEpoch };
}

export function transactionalWrite(topic, { transactionalId, ...producer }, baseSequence = 0) {
  const batch = batchOf(["pending"], { ...producer, baseSequence, transactional: true });
  return produceRequest(topic, batch, { transactionalId });
}

export function addPartitionsRequest({ transactionalId, producerId, producerEpoch }, topics) {
  return {
    v3AndBelowTransactionalId: transactionalId,
    v3AndBelowProducerId: producerId,
    v3AndBelowProducerEpoch: producerEpoch,
    v3AndBelowTopics: topics,
  };
}

export function untilEnded(t, { transactionalId }) {
  const hasEnded = ({ transactionStates }) => transactionStates[0].transactionState.startsWith("Complete");
  return t.until("DescribeTransactions", { transactionalIds: [transactionalId] }, hasEnded);
}

/** Returns the producer with its next epoch. */
export async function endTransaction(t, producer, committed) {
  const { producerId, producerEpoch } = await t.must("EndTxn", { ...producer, committed });
  await untilEnded(t, producer);
  return { ...producer, producerId, producerEpoch };
}

export function offsets(topic, partition = {}) {
  return [{ ...topic, partitions: [{ committedOffset: 5, committedMetadata: "note", ...partition }] }];
}

export function commit(t, groupId, topic, partition?) {
  return t.must("OffsetCommit", { groupId, topics: offsets(topic, partition) });
}

export function offsetFetchRequest(groupId, topics, member = {}) {
  return { groupId, topics, groups: [{ groupId, topics, ...member }] };
}

const subscription = struct({ version: int16, topics: array(string), userData: nullable(bytes) });

export function joinRequest(groupId, rest = {}, topics = []) {
  const protocols = [{ name: "range", metadata: encode(subscription, { version: 0, topics, userData: null }) }];
  const timeouts = { sessionTimeoutMs: TIMEOUT_MS, rebalanceTimeoutMs: TIMEOUT_MS };
  return { groupId, ...timeouts, protocolType: "consumer", protocols, ...rest };
}

/** The only member of a classic group that awaits its assignment. */
export async function joinedMember(t, suffix, groupInstanceId = null, topics = []) {
  const groupId = t.name(suffix);
  // Version 3 is the last that admits a new member at once, unless it is a static one.
  const request = joinRequest(groupId, { groupInstanceId }, topics);
  const { memberId, generationId } = await t.must("JoinGroup", request, groupInstanceId ? 9 : 3);
  return { groupId, memberId, generationId, groupInstanceId, generationIdOrMemberEpoch: generationId };
}

export function syncRequest(member, rest = {}) {
  const assignments = [{ memberId: member.memberId, assignment: utf8("share") }];
  return { ...member, protocolType: "consumer", protocolName: "range", assignments, ...rest };
}

export async function stableMember(t, suffix = "group", groupInstanceId?, topics?) {
  const member = await joinedMember(t, suffix, groupInstanceId, topics);
  await t.must("SyncGroup", syncRequest(member));
  return member;
}

export function untilRebalancing(t, { groupId }) {
  return t.until(
    "DescribeGroups",
    { groups: [groupId] },
    ({ groups }) => groups[0].groupState === "PreparingRebalance",
  );
}

/** Has a second member ask to join, and leaves it waiting. */
export async function startRebalance(t, member) {
  (await t.connect().client()).send(APIS.JoinGroup, joinRequest(member.groupId), 3);
  await untilRebalancing(t, member);
}

export function consumerJoin(groupId, topic, rest = {}) {
  const subscribedTopicNames = [topic.name];
  return {
    groupId,
    memberId: "first",
    rebalanceTimeoutMs: TIMEOUT_MS,
    subscribedTopicNames,
    topicPartitions: [],
    ...rest,
  };
}

/** The only member of a group under the consumer protocol. */
export async function consumerMember(t, suffix, topic, rest?) {
  const groupId = t.name(suffix);
  const { memberId, memberEpoch } = await t.must("ConsumerGroupHeartbeat", consumerJoin(groupId, topic, rest));
  return { groupId, memberId, memberEpoch, generationIdOrMemberEpoch: memberEpoch };
}

/** A view of a reply that keeps only this story's own elements of a list of everything. */
export function own(t, list, field) {
  return (reply) => ({ ...reply, [list]: reply[list].filter((element) => element[field].startsWith(t.prefix)) });
}

export function shareJoin(groupId, topic, rest = {}) {
  return { groupId, memberId: "first", memberEpoch: 0, subscribedTopicNames: [topic.name], ...rest };
}

/** The only member of a share group, once it has partitions. Kafka assigns none until it has made their state. */
export async function shareMember(t, suffix, topic, rest?) {
  const groupId = t.name(suffix);
  const isAssigned = ({ assignment }) => assignment?.topicPartitions.length > 0;
  const { memberId, memberEpoch } = await t.until("ShareGroupHeartbeat", shareJoin(groupId, topic, rest), isAssigned);
  return { groupId, memberId, memberEpoch };
}
