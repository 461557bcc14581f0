import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { offer, REBALANCE_MS, SESSION_MS, Stage, textOf } from "./stage.ts";

const { None, FencedInstanceId, UnknownMemberId } = ErrorCode;
const till = { groupInstanceId: "till" };
const scale = { groupInstanceId: "scale" };

Deno.test("a static member needs no second join, and its id begins with its instance id", () => {
  const { errorCode, memberId } = new Stage().join({ ...till, canRetryWithId: true }).response;
  assert.deepEqual([errorCode, memberId], [None, "till-1"]);
});

Deno.test("a restarted static member gets its assignment back without a rebalance, and its old self is fenced", () => {
  const stage = new Stage();
  const [leader, old] = stage.settle(till, scale);
  const restarted = { ...stage.join(scale).response, ...scale };
  assert.deepEqual([restarted.generationId, restarted.leader], [old.generationId, leader.memberId]);

  for (let coordinator = 0; coordinator < 2; coordinator++, stage.failOver()) {
    assert.equal(textOf(stage.sync(restarted).response.assignment), "share 1");
    assert.equal(stage.heartbeat(leader), None);
    assert.equal(stage.heartbeat(old), FencedInstanceId);
    assert.equal(stage.commit(old), FencedInstanceId);
    assert.equal(stage.sync(old).response.errorCode, FencedInstanceId);
    assert.equal(stage.rejoin(old).response.errorCode, FencedInstanceId);
    assert.deepEqual(stage.leave(old), [FencedInstanceId]);
  }
});

Deno.test("a restarted static leader is told to skip the assignment, or else not told that it leads", () => {
  const stage = new Stage();
  stage.settle(till, scale);
  const current = stage.join({ ...till, canSkipAssignment: true }).response;
  assert.deepEqual([current.leader, current.skipAssignment, current.members.length], [current.memberId, true, 2]);
  const older = stage.join(till).response;
  assert.deepEqual([older.leader, older.skipAssignment, older.members], [current.memberId, undefined, []]);
  assert.equal(stage.log.at(-1).leader, older.memberId);
  assert.equal(stage.group.state, "Stable");
});

Deno.test("a restart causes a rebalance if it changes the choice of protocol, but not by reordering a tie", () => {
  const stage = new Stage();
  const prefersRange = { ...till, protocols: offer("range", "sticky") };
  stage.settle(prefersRange, { ...scale, protocols: offer("sticky", "range") });
  stage.join(prefersRange);
  assert.equal(stage.group.state, "Stable");
  stage.join({ ...till, protocols: offer("sticky") });
  assert.equal(stage.group.state, "PreparingRebalance");
});

Deno.test("a restart between join and sync fences the parked sync and starts over", () => {
  const stage = new Stage();
  const [a, b] = stage.settle(till, scale);
  stage.rejoin(a);
  const sync = stage.sync({ ...stage.rejoin(b).response, ...scale });
  stage.join(scale);
  assert.equal(sync.response.errorCode, FencedInstanceId);
  assert.equal(stage.group.state, "PreparingRebalance");
});

Deno.test("an id given out in mid-rebalance is stored first, so the next coordinator does not fence it", () => {
  const stage = new Stage();
  const [a] = stage.settle(till, scale);
  stage.rejoin(a);
  stage.holdsWrites = true;
  const join = stage.join(scale);
  stage.pass(REBALANCE_MS);
  assert.equal(join.response, undefined);
  stage.finishWrite();

  stage.failOver();
  const restarted = { ...join.response, ...scale };
  assert.equal(stage.sync(restarted).response.errorCode, ErrorCode.IllegalGeneration);
  assert.equal(textOf(stage.sync({ ...stage.rejoin(restarted).response, ...scale }).response.assignment), "share 1");
});

Deno.test("a static member that left and came back gets no id while its leaving could still be lost", () => {
  const stage = new Stage();
  const [old] = stage.settle(till);
  stage.holdsWrites = true;
  stage.leave(old);
  const join = stage.join(till);
  assert.equal(join.response, undefined);
  stage.holdsWrites = false;
  stage.finishWrite();
  assert.equal(join.response.errorCode, None);
});

Deno.test("a restart whose new id cannot be stored is refused, and succeeds on the next try", () => {
  const stage = new Stage();
  stage.settle(till);
  stage.holdsWrites = true;
  const refused = stage.join(till);
  stage.finishWrite(ErrorCode.CoordinatorNotAvailable);
  assert.equal(refused.response.errorCode, ErrorCode.CoordinatorNotAvailable);
  stage.holdsWrites = false;
  assert.equal(textOf(stage.sync({ ...stage.join(till).response, ...till }).response.assignment), "share 0");
});

Deno.test("a static member that misses a rebalance keeps its place until its session ends, but not the lead", () => {
  const stage = new Stage();
  const patient = { ...till, sessionTimeoutMs: REBALANCE_MS + SESSION_MS };
  const [absent] = stage.settle(patient);
  const join = stage.join({ sessionTimeoutMs: REBALANCE_MS });
  stage.pass(REBALANCE_MS);
  assert.equal(join.response.leader, join.response.memberId);
  assert.deepEqual(join.response.members.map((member) => member.groupInstanceId), ["till", null]);
  stage.sync(join.response);
  stage.pass(SESSION_MS);
  assert.equal(stage.heartbeat(absent), UnknownMemberId);
});

Deno.test("a rebalance that only absent static members are left in waits for one to return", () => {
  const stage = new Stage();
  const [a, b] = stage.settle(till, scale);
  stage.leave(b);
  stage.pass(3 * REBALANCE_MS, a);
  assert.equal(stage.group.state, "PreparingRebalance");
  assert.equal(stage.rejoin(a).response.generationId, a.generationId + 1);
});

Deno.test("an admin removes a static member by its instance id", () => {
  const stage = new Stage();
  const [, b] = stage.settle(till, scale);
  const codes = stage.leave({ memberId: "", ...till }, { memberId: "", groupInstanceId: "other" }, { memberId: "" });
  assert.deepEqual(codes, [None, UnknownMemberId, UnknownMemberId]);
  assert.deepEqual(stage.memberIds(), [b.memberId]);
});
