/** Drives one `ClassicGroup` by hand: time, the log's answers and every client are the test's to move. */
import assert from "node:assert/strict";
import { ClassicGroup } from "../../../broker/coordinators/groups/classic/classic_group.ts";
import { ErrorCode } from "../../../protocol/errors.ts";

export const SESSION_MS = 10_000;
export const REBALANCE_MS = 60_000;

export const bytesOf = (text) => new TextEncoder().encode(text);
export const textOf = (bytes) => new TextDecoder().decode(bytes);
export const offer = (...names) => names.map((name) => ({ name, metadata: bytesOf(`${name} metadata`) }));

export class Stage {
  nowMs = 0;
  /** Every snapshot that was appended. */
  log = [];
  /** Writes whose outcome the group has yet to hear. */
  writes = [];
  holdsWrites = false;
  /** A call's ticket is its place here, and it gains a `response` when answered. */
  calls = [];
  #suffix = 0;

  constructor(rules = {}) {
    this.rules = { maxSize: 100, initialDelayMs: 0, uniqueSuffix: () => String(++this.#suffix), ...rules };
    this.group = new ClassicGroup(this.rules);
  }

  join(fields = {}) {
    return this.#call("join", {
      groupId: "g",
      memberId: "",
      groupInstanceId: null,
      sessionTimeoutMs: SESSION_MS,
      rebalanceTimeoutMs: REBALANCE_MS,
      protocolType: "consumer",
      protocols: offer("range"),
      clientId: "client",
      clientHost: "/10.0.0.7",
      canRetryWithId: false,
      canSkipAssignment: false,
      ...fields,
    });
  }

  sync(member, assignments = {}, fields = {}) {
    return this.#call("sync", {
      ...claimOf(member),
      protocolType: null,
      protocolName: null,
      assignments: Object.entries(assignments).map(([memberId, text]) => ({ memberId, assignment: bytesOf(text) })),
      ...fields,
    });
  }

  rejoin(member, fields = {}) {
    return this.join({ memberId: member.memberId, groupInstanceId: member.groupInstanceId ?? null, ...fields });
  }

  heartbeat(member) {
    return this.group.heartbeat(claimOf(member), this.nowMs);
  }

  commit(member) {
    return this.group.validateOffsetCommit(claimOf(member), this.nowMs);
  }

  leave(...members) {
    const codes = this.group.leave(members.map(claimOf), this.nowMs);
    this.#drive();
    return codes;
  }

  hangUp(call) {
    this.group.abandon(this.calls.indexOf(call), this.nowMs);
    this.#drive();
  }

  /** Ticks only when the group asks for it, as the real driver does. The `alive` send heartbeats meanwhile. */
  pass(durationMs, ...alive) {
    const endMs = this.nowMs + durationMs;
    while (this.nowMs < endMs) {
      for (const member of alive) this.heartbeat(member);
      this.nowMs = Math.max(this.nowMs, Math.min(endMs, this.nowMs + 1000, this.group.nextDeadlineMs));
      if (this.group.nextDeadlineMs > this.nowMs) continue;
      this.group.tick(this.nowMs);
      this.#drive();
      assert.ok(this.group.nextDeadlineMs > this.nowMs, "the timer would spin");
    }
  }

  finishWrite(errorCode = ErrorCode.None) {
    this.writes.shift().onStored(errorCode, this.nowMs);
    this.#drive();
  }

  /** Hands the group to a new coordinator, which has only the log. */
  failOver() {
    this.writes = [];
    this.group = ClassicGroup.restore(this.log.at(-1), this.rules, this.nowMs);
    this.#drive();
  }

  /** Brings members with these join fields into a stable group. The first leads, and the nth is assigned `share n`. */
  settle(...joins) {
    const first = this.join(joins[0]).response;
    const others = joins.slice(1).map((fields) => this.join(fields));
    const calls = [this.rejoin(first, joins[0]), ...others];
    const members = calls.map(({ response }, at) => ({ ...response, groupInstanceId: joins[at].groupInstanceId }));
    this.sync(members[0], Object.fromEntries(members.map(({ memberId }, at) => [memberId, `share ${at}`])));
    for (const member of members.slice(1)) this.sync(member);
    assert.equal(this.group.state, "Stable");
    return members;
  }

  memberIds() {
    return this.group.describe().members.map((member) => member.memberId);
  }

  #call(event, request) {
    const call = { event, request };
    this.group[event](request, this.calls.push(call) - 1, this.nowMs);
    this.#drive();
    return call;
  }

  #drive() {
    for (const effect of this.group.takeEffects()) {
      if (effect.kind === "store") {
        this.log.push(effect.group);
        effect.onAppended();
        this.writes.push(effect);
      } else if (effect.kind !== "report") {
        assert.equal(this.calls[effect.ticket].response, undefined, "a request was answered twice");
        this.calls[effect.ticket].response = effect.response;
      }
    }
    if (!this.holdsWrites && this.writes.length > 0) this.finishWrite();
  }
}

function claimOf({ memberId, generationId, groupInstanceId = null }) {
  return { memberId, generationId, groupInstanceId };
}
