import {
  commit,
  consumerJoin,
  joinRequest,
  missingTopic,
  newTopic,
  offsetFetchRequest,
  offsets,
  own,
  shareJoin,
  shareMember,
  stableMember,
  write,
} from "../props.ts";

/** Kafka's epochs also count the steps by which it makes a state, which depend on timing. */
const withoutEpochs = (reply) =>
  JSON.parse(JSON.stringify(reply, (name, value) => name.endsWith("Epoch") ? Math.sign(value) : value));

const starts = (groupId, { name }, ...partitions) => ({
  groupId,
  topics: [{
    topicName: name,
    partitions: partitions.map(([partitionIndex, startOffset]) => ({ partitionIndex, startOffset })),
  }],
});
const allOffsets = (groupId) => ({ groups: [{ groupId, topics: null }] });

/** Without members, and at offset 1 of 3 in the first partition. */
async function placedGroup(t) {
  const topic = await newTopic(t);
  await write(t, topic, ["a", "b", "c"]);
  const member = await shareMember(t, "group", topic);
  await t.must("ShareGroupHeartbeat", { ...member, memberEpoch: -1 });
  await t.must("AlterShareGroupOffsets", starts(member.groupId, topic, [0, 1], [1, 0]));
  return { topic, groupId: member.groupId };
}

/** What the two calls that change offsets refuse alike. */
async function unchangeableGroups(t, topic, requestFor) {
  await t.odd("a group with a member", requestFor((await shareMember(t, "busy", topic)).groupId));
  await t.odd("a classic group", requestFor((await stableMember(t, "classic")).groupId));
  await t.odd("no group id", requestFor(""));
}

export async function ShareGroupHeartbeat(t) {
  const topic = await newTopic(t);
  const member = await shareMember(t, "group", topic);
  const { groupId } = member;
  const join = (rest?) => shareJoin(groupId, topic, rest);
  const beat = (rest?) => ({ ...member, ...rest });
  const view = withoutEpochs;
  await t.good("nothing new", beat(), { view });
  await t.good("the same topics", beat({ subscribedTopicNames: [topic.name] }), { view });
  await t.good("joining again", join(), { view });
  await t.odd("a future epoch", beat({ memberEpoch: 99 }));
  await t.odd("an unknown member", beat({ memberId: "nobody" }));
  await t.odd("an unknown member leaving", beat({ memberId: "nobody", memberEpoch: -1 }));
  await t.odd("an unknown group", beat({ groupId: t.name("missing") }));
  await t.odd("an epoch below -1", beat({ memberEpoch: -2 }));
  await t.odd("no group id", join({ groupId: "" }));
  await t.odd("no member id", join({ memberId: "" }));
  await t.odd("an empty rack", join({ rackId: "" }));
  await t.odd("no subscription", join({ subscribedTopicNames: null }));
  await t.odd("no topics", join({ subscribedTopicNames: [] }));
  await t.odd("an unknown topic", shareJoin(t.name("idle"), missingTopic(t)), { view });
  await t.odd("a classic group", join({ groupId: (await stableMember(t, "classic")).groupId }));
  await commit(t, t.name("offsets"), topic);
  await t.odd("a group with only offsets", join({ groupId: t.name("offsets") }));
  await t.effect("deleting it with a member", "DeleteGroups", { groupsNames: [groupId] });
  await t.effect("removing its member", "LeaveGroup", { groupId, members: [{ memberId: "first" }] });
  await t.good("a second member", join({ memberId: "second" }), { view: ({ errorCode }) => ({ errorCode }) });
  await t.must("ShareGroupHeartbeat", beat({ memberId: "second", memberEpoch: -1 }));
  await t.good("leaving", beat({ memberEpoch: -1 }));
  await t.odd("after leaving", beat());

  await t.effect("the list", "ListGroups", { typesFilter: ["share"] }, own(t, "groups", "groupId"));
  await t.effect("a classic member", "JoinGroup", joinRequest(groupId));
  await t.effect("a consumer", "ConsumerGroupHeartbeat", consumerJoin(groupId, topic));
  await t.effect("a commit", "OffsetCommit", { groupId, topics: offsets(topic) });
  await t.effect("its commits", "OffsetFetch", offsetFetchRequest(groupId, null));
  await t.effect("deleting a commit", "OffsetDelete", { groupId, topics: offsets(topic) });
  await t.effect("as a classic group", "DescribeGroups", { groups: [groupId] });
  await t.effect("as a consumer group", "ConsumerGroupDescribe", { groupIds: [groupId] });
  await t.effect("deleting it", "DeleteGroups", { groupsNames: [groupId] });
}

export async function ShareGroupDescribe(t) {
  const member = await shareMember(t, "group", await newTopic(t), { rackId: "left" });
  const groupIds = [member.groupId];
  const view = withoutEpochs;
  await t.good("a group", { groupIds }, { view });
  await t.good("with operations", { groupIds, includeAuthorizedOperations: true }, { view });
  await t.must("ShareGroupHeartbeat", { ...member, memberEpoch: -1 });
  await t.good("an empty group", { groupIds }, { view });
  await t.odd("a classic group", { groupIds: [(await stableMember(t, "classic")).groupId] });
  await t.odd("an unknown group", { groupIds: [t.name("missing")] });
  await t.odd("no group id", { groupIds: [""] });
}

export async function DescribeShareGroupOffsets(t) {
  const { topic, groupId } = await placedGroup(t);
  const named = (groupId, { name }, ...partitions) => ({
    groups: [{ groupId, topics: [{ topicName: name, partitions }] }],
  });
  await t.good("all", allOffsets(groupId));
  await t.good("one partition", named(groupId, topic, 0));
  await t.odd("no topics", { groups: [{ groupId, topics: [] }] });
  await t.odd("an unread topic", named(groupId, await newTopic(t, "unread"), 0));
  // There is no case with an unknown partition, since Kafka may never answer it.
  await t.odd("an unknown topic", named(groupId, missingTopic(t), 0));
  await t.odd("an unknown group", allOffsets(t.name("missing")));
  await t.odd("a partition of an unknown group", named(t.name("missing"), topic, 0));
  await t.odd("a classic group", allOffsets((await stableMember(t, "classic")).groupId));
  await t.odd("no group id", allOffsets(""));
  await t.odd("before the first fetch", allOffsets((await shareMember(t, "new", topic)).groupId));
}

export async function AlterShareGroupOffsets(t) {
  const { topic, groupId } = await placedGroup(t);
  await t.good("two partitions", starts(groupId, topic, [0, 2], [1, 0]));
  await t.effect("the new offsets", "DescribeShareGroupOffsets", allOffsets(groupId));
  await t.good("a new group", starts(t.name("new"), topic, [0, 1]));
  await t.effect("the new group", "DescribeShareGroupOffsets", allOffsets(t.name("new")));
  await t.odd("beyond the end", starts(groupId, topic, [0, 99]));
  await t.odd("no offset", starts(groupId, topic, [0, -1]));
  await t.odd("an unknown partition", starts(groupId, topic, [0, 1], [9, 1]));
  await t.odd("an unknown topic", starts(groupId, missingTopic(t), [0, 1]));
  await t.odd("no topics", { groupId, topics: [] });
  await unchangeableGroups(t, topic, (groupId) => starts(groupId, topic, [0, 1]));
}

export async function DeleteShareGroupOffsets(t) {
  const { topic, groupId } = await placedGroup(t);
  await t.good("a topic", starts(groupId, topic));
  await t.effect("what is left", "DescribeShareGroupOffsets", allOffsets(groupId));
  await t.odd("again", starts(groupId, topic));
  await t.odd("an unknown topic", starts(groupId, missingTopic(t)));
  await t.odd("no topics", { groupId, topics: [] });
  await t.odd("an unknown group", starts(t.name("missing"), topic));
  await unchangeableGroups(t, topic, (groupId) => starts(groupId, topic));
}
