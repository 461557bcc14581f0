import { encodeAssignment } from "../../../../protocol/consumer_protocol.ts";
import {
  commit,
  consumerJoin,
  consumerMember,
  joinedMember,
  joinRequest,
  missingTopic,
  newTopic,
  own,
  stableMember,
  startRebalance,
  syncRequest,
  untilRebalancing,
} from "../props.ts";

const describe = (t, label, { groupId }) => t.effect(label, "DescribeGroups", { groups: [groupId] });

export async function JoinGroup(t) {
  const groupId = t.name("group");
  const join = (rest?) => joinRequest(groupId, rest);
  await t.odd("no group id", join({ groupId: "" }));
  await t.odd("a short session", join({ sessionTimeoutMs: 1 }));
  await t.odd("a long session", join({ sessionTimeoutMs: 2e9 }));
  await t.odd("an unknown member of an unknown group", join({ memberId: "nobody" }));
  await t.odd("no protocols", join({ protocols: [] }));
  await t.odd("no protocol type", join({ protocolType: "" }));
  const idFor = async (label) => t.version >= 4 ? (await t.odd(label, join())).memberId : "";
  const { memberId } = await t.good("the first member", join({ memberId: await idFor("asking for an id") }));
  await t.good("again, before its sync", join({ memberId }));
  await t.must("SyncGroup", syncRequest({ groupId, memberId, generationId: 1 }));
  await t.odd("an unknown member", join({ memberId: "nobody" }));
  await t.odd("another protocol type", join({ protocolType: "connect" }));
  await t.odd("another protocol", join({ protocols: [{ name: "sticky" }] }));

  const second = t.good("the second member", join({ memberId: await idFor("asking for a second id") }), {
    line: t.connect(),
  });
  await untilRebalancing(t, { groupId });
  await t.good("the leader of two", join({ memberId }));
  await second;
  if (t.version < 5) return;

  const fixed = await stableMember(t, "static", "box");
  await t.good("a static member that returns", joinRequest(fixed.groupId, { groupInstanceId: "box" }));
  await t.odd("the instance that it replaced", joinRequest(fixed.groupId, fixed));
  await t.odd("an unknown instance", joinRequest(fixed.groupId, { ...fixed, groupInstanceId: "other" }));
}

/** The mistakes that any request of a classic member can make. */
async function misidentify(t, member, toRequest) {
  const odd = (label, rest) => t.odd(label, toRequest({ ...member, ...rest }));
  await odd("no group id", { groupId: "" });
  await odd("an unknown group", { groupId: t.name("missing") });
  await odd("an unknown member", { memberId: "nobody" });
  await odd("no member id", { memberId: "" });
  await odd("another generation", { generationId: 7 });
  await odd("an unknown instance", { groupInstanceId: "other" });
  await odd("a fenced instance", { ...await stableMember(t, "static", "box"), memberId: "old" });
  await odd("a group of the consumer protocol", await consumerMember(t, "modern", missingTopic(t)));
}

export async function SyncGroup(t) {
  const member = await joinedMember(t, "group");
  await t.good("the leader", syncRequest(member));
  await t.good("again", syncRequest(member, { assignments: [] }));
  await t.good("without a share", syncRequest(await joinedMember(t, "idle"), { assignments: [] }));
  await t.odd("another protocol", syncRequest(member, { protocolName: "sticky" }));
  await t.odd("another protocol type", syncRequest(member, { protocolType: "connect" }));
  await t.odd("no protocol", syncRequest(member, { protocolName: null }));
  await misidentify(t, member, syncRequest);
  await startRebalance(t, member);
  await t.odd("during a rebalance", syncRequest(member));
}

export async function Heartbeat(t) {
  const member = await stableMember(t);
  await t.good("a member", member);
  await t.odd("before its sync", await joinedMember(t, "joined"));
  await misidentify(t, member, (request) => request);
  await startRebalance(t, member);
  await t.odd("during a rebalance", member);
}

export async function LeaveGroup(t) {
  const leave = (member) => ({ ...member, members: [member] });
  await misidentify(t, await stableMember(t, "other"), leave);
  const member = await stableMember(t);
  await t.odd("nobody", { groupId: member.groupId, members: [] });
  await t.good("a member", leave(member));
  await describe(t, "the empty group", member);
  await t.odd("again", leave(member));
  await t.odd("by instance", leave({ ...await stableMember(t, "removed", "box"), memberId: "" }));
}

/** One group in each state that lasts. */
async function everyKind(t) {
  const topic = await newTopic(t);
  await stableMember(t, "stable", "box");
  await joinedMember(t, "completing");
  await startRebalance(t, await stableMember(t, "preparing"));
  const left = await stableMember(t, "empty");
  await t.must("LeaveGroup", { ...left, members: [left] });
  await commit(t, t.name("offsets"), topic);
  await consumerMember(t, "modern", topic);
  return ["stable", "completing", "preparing", "empty", "offsets", "modern"];
}

export async function DescribeGroups(t) {
  const kinds = await everyKind(t);
  await t.good("with operations", { groups: [t.name("stable")], includeAuthorizedOperations: true });
  for (const kind of [...kinds, "missing"]) await t.odd(kind, { groups: [t.name(kind)] });
  await t.odd("a group twice", { groups: [t.name("empty"), t.name("empty")] });
}

export async function ListGroups(t) {
  await everyKind(t);
  const view = own(t, "groups", "groupId");
  await t.good("all", {}, { view });
  await t.good("by state", { statesFilter: ["Stable", "EMPTY"] }, { view });
  await t.good("by type", { typesFilter: ["Consumer"] }, { view });
  await t.odd("an unknown state", { statesFilter: ["Asleep"] }, { view });
  await t.odd("an unknown type", { typesFilter: ["ancient"] }, { view });
}

export async function DeleteGroups(t) {
  const kinds = await everyKind(t);
  await t.good("a group", { groupsNames: [t.name("offsets")] });
  for (const kind of [...kinds, "missing"]) await t.odd(kind, { groupsNames: [t.name(kind)] });
  await t.effect("what is left", "ListGroups", {}, own(t, "groups", "groupId"));
  await t.odd("a group twice", { groupsNames: [t.name("stable"), t.name("stable")] });
}

export async function ConsumerGroupHeartbeat(t) {
  const topic = await newTopic(t);
  const groupId = t.name("group");
  const join = (rest?) => consumerJoin(groupId, topic, rest);
  const { memberEpoch } = await t.good("joining", join());
  const beat = (rest?) => ({ groupId, memberId: "first", memberEpoch, ...rest });
  const holding = (...partitions) => ({ topicPartitions: [{ ...topic, partitions }] });
  await t.good("acknowledging", beat(holding(0, 1)));
  await t.good("nothing new", beat());
  await t.odd("a future epoch", beat({ memberEpoch: 9 }));
  await t.odd("an unknown member", beat({ memberId: "nobody" }));
  await t.odd("an unknown group", beat({ groupId: t.name("missing") }));
  await t.odd("leaving an unknown group", beat({ groupId: t.name("missing"), memberEpoch: -1 }));
  await t.odd("an epoch below -2", beat({ memberEpoch: -3 }));
  await t.odd("a pause without an instance", beat({ memberEpoch: -2 }));
  await t.odd("no group id", join({ groupId: "" }));
  await t.odd("no member id", join({ groupId: t.name("unnamed"), memberId: "" }));
  await t.odd("an empty instance", join({ instanceId: "" }));
  await t.odd("an empty rack", join({ rackId: "" }));
  await t.odd("no rebalance timeout", join({ rebalanceTimeoutMs: -1 }));
  await t.odd("no subscription", join({ subscribedTopicNames: null }));
  await t.odd("joining with partitions", join(holding(0)));
  await t.odd("an unknown assignor", join({ serverAssignor: "magic" }));
  await t.odd("a bad pattern", join({ groupId: t.name("pattern"), subscribedTopicRegex: "(" }));
  await t.odd("an unknown topic", consumerJoin(t.name("idle"), missingTopic(t)));
  await t.good("leaving", beat({ memberEpoch: -1 }));
  await t.odd("after leaving", beat());

  // The range assignor leaves no choice of who gets what.
  const pair = { groupId: t.name("pair"), serverAssignor: "range" };
  const first = await t.good("the first of two", join({ ...pair, instanceId: "a" }));
  const second = await t.good("the second of two", join({ ...pair, memberId: "second", instanceId: "b" }));
  await t.good("told to give up", beat({ ...pair, memberEpoch: first.memberEpoch, ...holding(0, 1) }));
  await t.good("giving up", beat({ ...pair, memberEpoch: first.memberEpoch, ...holding(0) }));
  await t.good("taking over", beat({ ...pair, memberId: "second", memberEpoch: second.memberEpoch }));
  await t.odd("an instance in use", join({ ...pair, memberId: "third", instanceId: "a" }));
  await t.odd("another's instance", beat({ ...pair, memberEpoch: second.memberEpoch, instanceId: "b" }));
  await t.good("pausing", beat({ ...pair, memberEpoch: -2, instanceId: "a" }));
  await t.good("returning", join({ ...pair, memberId: "third", instanceId: "a" }));
  await bothProtocols(t, topic);
}

/** A classic group gains a member with the consumer protocol, and loses it again. */
async function bothProtocols(t, topic) {
  const opaque = await stableMember(t, "opaque", null, [topic.name]);
  await t.odd("a classic group with an unreadable assignment", consumerJoin(opaque.groupId, topic));

  const classic = await joinedMember(t, "both", "a", [topic.name]);
  const { groupId, memberId } = classic;
  const assignment = encodeAssignment([{ name: topic.name, partitions: [0, 1] }]);
  await t.must("SyncGroup", syncRequest(classic, { assignments: [{ memberId, assignment }] }));
  const join = consumerJoin(groupId, topic, { instanceId: "b", serverAssignor: "range" });
  const { memberEpoch } = await t.must("ConsumerGroupHeartbeat", join);
  await t.effect("an upgraded group", "ConsumerGroupDescribe", { groupIds: [groupId] });
  await t.effect("a classic member is told to join", "Heartbeat", classic);
  await t.effect("a classic member syncs too late", "SyncGroup", syncRequest(classic));
  const rejoin = (rest?) => joinRequest(groupId, { memberId, groupInstanceId: "a", ...rest }, [topic.name]);
  await t.effect("a joiner that is no consumer", "JoinGroup", rejoin({ protocolType: "connect" }));
  await t.effect("a joiner with another's instance", "JoinGroup", rejoin({ memberId: "other" }));
  const { generationId } = await t.effect("a classic member joins", "JoinGroup", rejoin());
  await t.effect("a classic member's old generation", "Heartbeat", classic);
  const rejoined = { ...classic, generationId };
  await t.effect("a classic member syncs another protocol", "SyncGroup", syncRequest(rejoined, { protocolName: "x" }));
  await t.effect("a classic member syncs", "SyncGroup", syncRequest(rejoined));
  await t.effect("a classic member is settled", "Heartbeat", rejoined);
  await t.good("taking over from a classic member", { groupId, memberId: "first", memberEpoch });
  await t.good("leaving a classic member behind", { groupId, memberId: "first", memberEpoch: -1 });
  await describe(t, "a downgraded group", classic);
  await t.effect("a classic member after the downgrade", "Heartbeat", rejoined);
}

export async function ConsumerGroupDescribe(t) {
  const topic = await newTopic(t);
  const member = await consumerMember(t, "group", topic, { instanceId: "box", rackId: "left" });
  const groupIds = [member.groupId];
  await t.good("a group", { groupIds });
  await t.good("with operations", { groupIds, includeAuthorizedOperations: true });
  await t.must("ConsumerGroupHeartbeat", { ...member, memberEpoch: -1 });
  await t.good("an empty group", { groupIds });
  await t.odd("a classic group", { groupIds: [(await stableMember(t, "classic")).groupId] });
  await t.odd("an unknown group", { groupIds: [t.name("missing")] });
  await t.odd("no group id", { groupIds: [""] });
}
