import assert from "node:assert/strict";
import { MAX_PENDING_MEMBERS } from "../../../broker/coordinators/groups/classic/members.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { bytesOf, offer, REBALANCE_MS, SESSION_MS, Stage, textOf } from "./stage.ts";

const { None, RebalanceInProgress, UnknownMemberId, IllegalGeneration } = ErrorCode;

Deno.test("the first member leads at once, and gets its assignment only after that is stored", () => {
  const stage = new Stage();
  stage.holdsWrites = true;
  const member = stage.join().response;
  assert.deepEqual(member, {
    errorCode: None,
    generationId: 1,
    protocolType: "consumer",
    protocolName: "range",
    leader: "client-1",
    memberId: "client-1",
    members: [{ memberId: "client-1", groupInstanceId: null, metadata: bytesOf("range metadata") }],
  });
  const sync = stage.sync(member, { "client-1": "all" });
  assert.equal(sync.response, undefined);
  assert.equal(stage.heartbeat(member), None);
  stage.finishWrite();
  assert.equal(textOf(sync.response.assignment), "all");
  assert.equal(stage.group.state, "Stable");
});

Deno.test("a newcomer starts a rebalance, in which only the leader learns of the others", () => {
  const stage = new Stage();
  const [a] = stage.settle({});
  const joinB = stage.join();
  assert.equal(joinB.response, undefined);
  assert.equal(stage.heartbeat(a), RebalanceInProgress);
  assert.equal(stage.sync(a).response.errorCode, RebalanceInProgress);

  const leader = stage.rejoin(a).response;
  assert.deepEqual([leader.generationId, leader.leader, leader.members.length], [2, a.memberId, 2]);
  assert.deepEqual(joinB.response.members, []);
  assert.equal(stage.heartbeat(a), IllegalGeneration);

  const syncB = stage.sync(joinB.response);
  stage.sync(leader, { [a.memberId]: "all", stranger: "ignored" });
  assert.deepEqual([syncB.response.errorCode, syncB.response.assignment.length], [None, 0]);
});

Deno.test("a cooperative member that gave up partitions starts the second round by changing its metadata", () => {
  const stage = new Stage();
  const [a, b] = stage.settle({}, {});
  const protocols = [{ name: "range", metadata: bytesOf("owns less") }];
  const joinB = stage.rejoin(b, { protocols });
  assert.equal(stage.commit(a), None);
  assert.deepEqual(stage.rejoin(a).response.members.map((member) => textOf(member.metadata)), [
    "range metadata",
    "owns less",
  ]);
  assert.equal(joinB.response.generationId, b.generationId + 1);
});

Deno.test("an unchanged follower that rejoins gets its generation back, but the leader gets a rebalance", () => {
  const stage = new Stage();
  const [a, b] = stage.settle({}, {});
  assert.equal(stage.rejoin(b).response.generationId, b.generationId);
  assert.equal(textOf(stage.sync(b).response.assignment), "share 1");
  assert.equal(stage.rejoin(a).response, undefined);
  assert.equal(stage.heartbeat(b), RebalanceInProgress);
});

Deno.test("a request that is sent again releases the one that it replaces", () => {
  const stage = new Stage();
  const [a, b] = stage.settle({}, {});
  const [lostJoin, join] = [stage.rejoin(a), stage.rejoin(a)];
  assert.equal(lostJoin.response.errorCode, RebalanceInProgress);
  stage.rejoin(b);

  stage.holdsWrites = true;
  const lostSync = stage.sync(join.response, { [a.memberId]: "first" });
  const sync = stage.sync(join.response, { [a.memberId]: "second" });
  assert.equal(lostSync.response.errorCode, RebalanceInProgress);
  stage.finishWrite();
  assert.equal(textOf(sync.response.assignment), "first");
  assert.equal(textOf(stage.log.at(-1).members[0].assignment), "first");
});

Deno.test("a client that can retry is first given an id, and a rebalance waits for it to come back", () => {
  const stage = new Stage();
  const [a] = stage.settle({});
  const promised = stage.join({ canRetryWithId: true }).response;
  assert.equal(promised.errorCode, ErrorCode.MemberIdRequired);
  assert.equal(stage.heartbeat(a), None);
  const joinA = stage.rejoin(a);
  assert.equal(joinA.response, undefined);
  assert.equal(stage.rejoin(promised).response.memberId, promised.memberId);
  assert.equal(joinA.response.members.length, 2);
});

Deno.test("a promised id stops holding up a rebalance when it lapses or leaves", () => {
  for (const release of [(stage) => stage.pass(SESSION_MS), (stage, promised) => stage.leave(promised)]) {
    const stage = new Stage();
    const [a] = stage.settle({});
    const promised = stage.join({ canRetryWithId: true }).response;
    const joinA = stage.rejoin(a);
    release(stage, promised);
    assert.equal(joinA.response.members.length, 1);
    assert.equal(stage.rejoin(promised).response.errorCode, UnknownMemberId);
  }
});

Deno.test("too many promised ids push out the oldest", () => {
  const stage = new Stage();
  const promises = Array.from({ length: MAX_PENDING_MEMBERS + 1 }, () => stage.join({ canRetryWithId: true }).response);
  assert.equal(stage.rejoin(promises[0]).response.errorCode, UnknownMemberId);
  assert.equal(stage.rejoin(promises[1]).response.errorCode, None);
});

Deno.test("a silent member expires, while heartbeats and commits each keep one alive and write nothing", () => {
  const stage = new Stage();
  const [beating, committing, silent] = stage.settle({}, {}, {});
  stage.pass(SESSION_MS - 1, beating);
  assert.equal(stage.commit(committing), None);
  stage.pass(1);
  assert.deepEqual(stage.memberIds(), [beating.memberId, committing.memberId]);
  assert.equal(stage.heartbeat(silent), UnknownMemberId);
  assert.equal(stage.heartbeat(beating), RebalanceInProgress);
  assert.equal(stage.log.length, 1);
});

Deno.test("a member that beats but never rejoins is dropped at the rebalance timeout", () => {
  const stage = new Stage();
  const [busy] = stage.settle({});
  const join = stage.join();
  stage.pass(REBALANCE_MS - 1, busy);
  assert.equal(join.response, undefined);
  stage.pass(1);
  assert.equal(join.response.leader, join.response.memberId);
  assert.equal(stage.heartbeat(busy), UnknownMemberId);
});

Deno.test("a leader that never syncs is dropped, and the waiting followers are told to rejoin", () => {
  const stage = new Stage();
  const [a, b] = stage.settle({}, {});
  const [joinA, joinB] = [stage.rejoin(a), stage.rejoin(b)];
  const syncB = stage.sync(joinB.response);
  stage.pass(REBALANCE_MS, joinA.response);
  assert.equal(syncB.response.errorCode, RebalanceInProgress);
  assert.deepEqual(stage.memberIds(), [b.memberId]);
});

Deno.test("a follower that never syncs is dropped from a stable group", () => {
  const stage = new Stage();
  const [a, b] = stage.settle({}, {});
  const [joinA, joinB] = [stage.rejoin(a), stage.rejoin(b)];
  stage.sync(joinA.response);
  stage.pass(REBALANCE_MS, joinA.response, joinB.response);
  assert.deepEqual(stage.memberIds(), [a.memberId]);
});

Deno.test("each early member puts off the first generation, but not past the rebalance timeout", () => {
  const stage = new Stage({ initialDelayMs: 3000 });
  const first = stage.join({ rebalanceTimeoutMs: 6000 });
  stage.pass(2000);
  stage.join();
  stage.pass(2000);
  stage.join();
  stage.pass(1999);
  assert.equal(first.response, undefined);
  stage.pass(1);
  assert.equal(first.response.members.length, 3);
});

Deno.test("the protocol is the one with most first choices among those that all support", () => {
  const members = new Stage().settle(
    { protocols: offer("range", "sticky", "rare") },
    { protocols: offer("rare", "sticky", "range") },
    { protocols: offer("sticky", "range") },
  );
  assert.equal(members[0].protocolName, "sticky");
  assert.deepEqual(members[0].members[0].metadata, bytesOf("sticky metadata"));
});

Deno.test("a member with nothing in common with the group is refused, and disturbs nobody", () => {
  const stage = new Stage();
  const refused = ErrorCode.InconsistentGroupProtocol;
  assert.equal(stage.join({ protocols: [] }).response.errorCode, refused);
  assert.equal(stage.join({ protocolType: "" }).response.errorCode, refused);
  const [a] = stage.settle({});
  assert.equal(stage.join({ protocols: offer("sticky") }).response.errorCode, refused);
  assert.equal(stage.join({ protocolType: "connect" }).response.errorCode, refused);
  assert.equal(stage.sync(a, {}, { protocolName: "sticky" }).response.errorCode, refused);
  assert.equal(stage.sync(a, {}, { protocolType: "connect" }).response.errorCode, refused);
  assert.equal(stage.heartbeat(a), None);
});

Deno.test("a full group refuses newcomers, and sheds members when the limit was lowered", () => {
  const stage = new Stage({ maxSize: 2 });
  const [a, b] = stage.settle({}, {});
  assert.equal(stage.join().response.errorCode, ErrorCode.GroupMaxSizeReached);
  assert.equal(stage.heartbeat(a), None);

  stage.rules.maxSize = 1;
  stage.failOver();
  assert.equal(stage.heartbeat(a), RebalanceInProgress);
  assert.equal(stage.rejoin(a).response.errorCode, ErrorCode.GroupMaxSizeReached);
  assert.equal(stage.rejoin(b).response.members.length, 1);
});

Deno.test("when the last member leaves, the group is stored as empty and may change its protocol type", () => {
  const stage = new Stage();
  const [a] = stage.settle({});
  assert.deepEqual(stage.leave(a, a), [None, UnknownMemberId]);
  assert.deepEqual(stage.log.at(-1), {
    protocolType: "consumer",
    generation: 2,
    protocol: null,
    leader: null,
    members: [],
  });
  assert.equal(stage.group.nextDeadlineMs, Infinity);
  assert.equal(stage.join({ protocolType: "connect" }).response.generationId, 3);
});

Deno.test("a newcomer that hangs up is forgotten, but an old member keeps its place", () => {
  const stage = new Stage();
  const [a, b] = stage.settle({}, {});
  stage.hangUp(stage.join());
  stage.hangUp(stage.rejoin(a));
  assert.deepEqual(stage.memberIds(), [a.memberId, b.memberId]);
});

Deno.test("an assignment that cannot be stored reaches nobody", () => {
  const stage = new Stage();
  stage.holdsWrites = true;
  const sync = stage.sync(stage.join().response, { "client-1": "all" });
  stage.finishWrite(ErrorCode.CoordinatorNotAvailable);
  assert.deepEqual([sync.response.errorCode, sync.response.assignment.length], [ErrorCode.CoordinatorNotAvailable, 0]);
  assert.equal(stage.group.state, "PreparingRebalance");
});

Deno.test("a write from an overtaken generation does not complete the next", () => {
  const stage = new Stage();
  stage.holdsWrites = true;
  const a = stage.join().response;
  stage.sync(a);
  stage.join();
  stage.rejoin(a);
  stage.finishWrite();
  assert.equal(stage.group.state, "CompletingRebalance");
});

Deno.test("commits come from outsiders only while the group is empty, and from nobody between join and sync", () => {
  const stage = new Stage();
  const outsider = { memberId: "", generationId: -1 };
  assert.equal(stage.commit(outsider), None);
  const a = stage.join().response;
  assert.equal(stage.commit(a), RebalanceInProgress);
  stage.sync(a);
  assert.equal(stage.commit(a), None);
  assert.equal(stage.commit(outsider), UnknownMemberId);
  assert.equal(stage.commit({ ...a, generationId: 0 }), IllegalGeneration);
});

Deno.test("a new coordinator carries on with the stored generation, with fresh sessions", () => {
  const stage = new Stage();
  const [a, b] = stage.settle({}, {});
  const before = stage.group.describe();
  stage.pass(SESSION_MS - 1);
  stage.failOver();
  stage.pass(SESSION_MS - 1);
  assert.deepEqual(stage.group.describe(), before);
  assert.equal(textOf(stage.sync(b).response.assignment), "share 1");
  stage.pass(1);
  assert.equal(stage.heartbeat(a), UnknownMemberId);
});

Deno.test("a new coordinator asks the members what else they support before it refuses a newcomer's protocols", () => {
  const stage = new Stage();
  const both = { protocols: offer("range", "sticky") };
  const [a] = stage.settle(both);
  stage.failOver();
  assert.equal(stage.join({ protocols: offer("sticky") }).response.errorCode, ErrorCode.CoordinatorLoadInProgress);
  assert.equal(stage.heartbeat(a), RebalanceInProgress);
  stage.rejoin(a, both);
  assert.equal(stage.join({ protocols: offer("rare") }).response.errorCode, ErrorCode.InconsistentGroupProtocol);
  stage.join({ protocols: offer("sticky") });
  assert.equal(stage.rejoin(a, both).response.protocolName, "sticky");
});

Deno.test("a member id stays short and well-formed whatever the client id", () => {
  const { memberId } = new Stage().join({ clientId: "😀".repeat(8000) }).response;
  assert.ok(memberId.length < 300 && memberId.isWellFormed());
});
