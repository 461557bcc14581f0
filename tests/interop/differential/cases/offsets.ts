import {
  commit,
  consumerMember,
  endTransaction,
  joinedMember,
  missingTopic,
  newProducer,
  newTopic,
  offsetFetchRequest,
  offsets,
  stableMember,
  startRebalance,
} from "../props.ts";

const show = (t, label, groupId) => t.effect(label, "OffsetFetch", offsetFetchRequest(groupId, null));

/** What commits inside and outside a transaction have in common. `base` has the fields of either. */
async function commitAll(t, topic, base) {
  const request = (rest = {}, partition?) => ({ ...base, topics: offsets(topic, partition), ...rest });
  await t.good("an offset", request({}, { committedLeaderEpoch: 0 }));
  await t.good("no metadata", request({}, { partitionIndex: 1, committedOffset: -1, committedMetadata: null }));
  await t.odd("long metadata", request({}, { committedMetadata: "x".repeat(5000) }));
  await t.odd("an unknown partition", request({}, { partitionIndex: 9 }));
  await t.odd("an unknown topic", request({ topics: offsets(missingTopic(t)) }));
  await t.odd("no topics", request({ topics: [] }));
  await t.odd(
    "a generation of an unknown group",
    request({ groupId: t.name("missing"), memberId: "nobody", generationIdOrMemberEpoch: 1 }),
  );

  const member = await stableMember(t, "classic", "box");
  await t.odd("a member", request(member));
  await t.odd("an outsider", request({ groupId: member.groupId }));
  await t.odd("an unknown member", request({ ...member, memberId: "nobody", groupInstanceId: null }));
  await t.odd("a fenced instance", request({ ...member, memberId: "old" }));
  await t.odd("another generation", request({ ...member, generationIdOrMemberEpoch: 7 }));
  await t.odd("before its sync", request(await joinedMember(t, "joined")));
  await startRebalance(t, member);
  await t.odd("during a rebalance", request(member));

  const modern = await consumerMember(t, "modern", topic);
  await t.odd("a consumer", request(modern));
  await t.odd("an outsider among consumers", request({ groupId: modern.groupId }));
  await t.odd("an unknown consumer", request({ ...modern, memberId: "nobody" }));
  await t.odd("a future member epoch", request({ ...modern, generationIdOrMemberEpoch: 9 }));
  await t.odd("an old member epoch", request({ ...modern, generationIdOrMemberEpoch: 0 }));
  return request;
}

export async function OffsetCommit(t) {
  const groupId = t.name("group");
  const request = await commitAll(t, await newTopic(t), { groupId });
  await show(t, "the result", groupId);
  await t.odd("no group id", request({ groupId: "" }));
}

export async function TxnOffsetCommit(t) {
  const [topic, producer, groupId] = [await newTopic(t), await newProducer(t), t.name("group")];
  const idle = await newProducer(t, "idle");
  await t.odd("a group that was not added", { ...idle, groupId: t.name("other"), topics: offsets(topic) });
  await t.must("AddOffsetsToTxn", { ...producer, groupId });
  const request = await commitAll(t, topic, { ...producer, groupId });
  await t.odd("another producer id", request({ producerId: 1e9 }));
  await t.odd("a future epoch", request({ producerEpoch: 7 }));
  await t.odd("an unknown transactional id", request({ transactionalId: t.name("missing"), producerId: 1e9 }));
  await show(t, "before the commit", groupId);
  await endTransaction(t, producer, true);
  await show(t, "after the commit", groupId);
  await t.odd("an old epoch", request());
}

export async function OffsetFetch(t) {
  const [topic, groupId] = [await newTopic(t), t.name("group")];
  await commit(t, groupId, topic, { committedLeaderEpoch: 0 });
  const of = (partitionIndexes, target = topic) => [{ ...target, partitionIndexes }];
  await t.good("one committed and one not", offsetFetchRequest(groupId, of([0, 1])));
  await t.good("all", offsetFetchRequest(groupId, null));
  await t.good("no topics", offsetFetchRequest(groupId, []));
  await t.odd("an unknown partition", offsetFetchRequest(groupId, of([9])));
  await t.odd("a partition twice", offsetFetchRequest(groupId, of([0, 0])));
  await t.odd("an unknown topic", offsetFetchRequest(groupId, of([0], missingTopic(t))));
  await t.odd("an unknown group", offsetFetchRequest(t.name("missing"), of([0])));
  await t.odd("all of an unknown group", offsetFetchRequest(t.name("missing"), null));
  await t.odd("no group id", offsetFetchRequest("", of([0])));

  const member = await consumerMember(t, "modern", topic);
  const as = (rest) => offsetFetchRequest(member.groupId, of([0]), { ...member, ...rest });
  await t.good("a consumer", as({}));
  await t.odd("an unknown consumer", as({ memberId: "nobody" }));
  await t.odd("another member epoch", as({ memberEpoch: 9 }));

  await t.must("TxnOffsetCommit", { ...await newProducer(t), groupId, topics: offsets(topic, { committedOffset: 6 }) });
  await t.good("during a transaction", offsetFetchRequest(groupId, of([0])));
  await t.odd("stable during a transaction", { ...offsetFetchRequest(groupId, of([0, 1])), requireStable: true });
  await t.odd("all stable during a transaction", { ...offsetFetchRequest(groupId, null), requireStable: true });
}

export async function OffsetDelete(t) {
  const [topic, groupId] = [await newTopic(t), t.name("group")];
  const remove = (groupId, partitionIndex = 0, of = topic) => ({ groupId, topics: offsets(of, { partitionIndex }) });
  for (const partitionIndex of [0, 1]) await commit(t, groupId, topic, { partitionIndex });
  await t.good("an offset", remove(groupId));
  await show(t, "the result", groupId);
  await t.odd("again", remove(groupId));
  await t.odd("an unknown partition", remove(groupId, 9));
  await t.odd("an unknown topic", remove(groupId, 0, missingTopic(t)));
  await t.odd("an unknown group", remove(t.name("missing")));
  await t.odd("no group id", remove(""));
  await t.odd("a topic that is read", remove((await stableMember(t, "reading", null, [topic.name])).groupId));
  await t.odd("a topic that is not read", remove((await stableMember(t, "elsewhere")).groupId));
  await t.odd("a topic that a consumer reads", remove((await consumerMember(t, "modern", topic)).groupId));
}
