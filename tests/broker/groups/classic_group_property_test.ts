import assert from "node:assert/strict";
import * as fc from "fast-check";
import { ErrorCode } from "../../../protocol/errors.ts";
import { offer, REBALANCE_MS, SESSION_MS, Stage, textOf } from "./stage.ts";

/** Follows the protocol as real clients do, one request per `step`. */
class Client {
  memberId = "";
  /** The answer to its last successful join. */
  generation;
  assignment;
  call;

  constructor(stage, fields) {
    this.stage = stage;
    this.fields = { groupInstanceId: null, ...fields };
  }

  step() {
    if (this.call && !this.call.response) return;
    if (this.call) this.#read(this.call);
    const claim = { ...this.generation, groupInstanceId: this.fields.groupInstanceId };
    if (!this.generation) this.call = this.stage.join({ ...this.fields, memberId: this.memberId });
    else if (this.assignment === undefined) this.call = this.stage.sync(claim, this.#assign());
    else this.#handle(this.stage.heartbeat(claim));
  }

  #assign() {
    const { members, generationId } = this.generation;
    return Object.fromEntries(members.map(({ memberId }, at) => [memberId, `${generationId}/${at}`]));
  }

  #read({ event, response }) {
    this.call = undefined;
    if (event === "join" && [ErrorCode.None, ErrorCode.MemberIdRequired].includes(response.errorCode)) {
      this.memberId = response.memberId;
    }
    if (response.errorCode) this.#handle(response.errorCode);
    else if (event === "join") this.generation = response;
    else this.assignment = textOf(response.assignment);
  }

  #handle(errorCode) {
    assert.notEqual(errorCode, ErrorCode.FencedInstanceId, "the only live copy of an instance was fenced");
    if (errorCode === ErrorCode.UnknownMemberId) this.memberId = "";
    if (errorCode) this.generation = this.assignment = undefined;
  }
}

const KINDS = [
  { protocols: offer("range", "sticky") },
  { protocols: offer("range"), canRetryWithId: true },
  { protocols: offer("sticky", "range"), groupInstanceId: "till", canSkipAssignment: true },
  { protocols: offer("sticky", "range"), groupInstanceId: "scale", sessionTimeoutMs: 2 * REBALANCE_MS },
];

const who = fc.nat(KINDS.length - 1);
const event = fc.oneof(
  { weight: 12, arbitrary: fc.tuple(fc.constant("step"), who) },
  { weight: 4, arbitrary: fc.tuple(fc.constant("write"), fc.constantFrom(0, 0, 0, ErrorCode.CoordinatorNotAvailable)) },
  fc.tuple(fc.constantFrom("restart", "leave"), who),
  fc.tuple(fc.constant("pass"), fc.constantFrom(100, SESSION_MS / 2, SESSION_MS, REBALANCE_MS)),
  fc.tuple(fc.constant("failOver"), fc.nat(3)),
);

Deno.test("after any history of crashes and failed writes, all are answered and agree on one assignment", async () => {
  const history = fc.array(event, { minLength: 30, maxLength: 200, size: "max" });
  const property = fc.property(history, fc.constantFrom(0, 3000), (events, initialDelayMs) => {
    const stage = new Stage({ initialDelayMs });
    const clients = KINDS.map((fields) => new Client(stage, fields));
    const restart = (at) => {
      if (clients[at].call && !clients[at].call.response) stage.hangUp(clients[at].call);
      clients[at] = new Client(stage, KINDS[at]);
    };
    const actions = {
      step: (at) => clients[at].step(),
      restart,
      leave(at) {
        stage.leave(clients[at]);
        restart(at);
      },
      pass: (durationMs) => stage.pass(durationMs),
      write: (errorCode) => stage.writes.length > 0 && stage.finishWrite(errorCode),
      failOver(lostWrites) {
        const surviving = stage.log.length - Math.min(lostWrites, stage.writes.length);
        if (surviving === 0) return;
        stage.log.length = surviving;
        for (const call of stage.calls) call.response ??= { errorCode: ErrorCode.NotCoordinator };
        stage.failOver();
      },
    };
    stage.holdsWrites = true;
    for (const [name, argument] of events) actions[name](argument);

    stage.holdsWrites = false;
    actions.write(ErrorCode.None);
    for (let second = 0; second < 5 * REBALANCE_MS / 1000; second++) {
      for (const client of clients) client.step();
      stage.pass(1000);
    }
    assert.equal(stage.group.state, "Stable");
    assert.ok(stage.calls.every((call) => call.response));
    assert.deepEqual(stage.memberIds().sort(), clients.map((client) => client.memberId).sort());
    const { generation } = stage.log.at(-1);
    assert.deepEqual(clients.map((client) => client.assignment).sort(), KINDS.map((_, at) => `${generation}/${at}`));
  });
  await fc.assert(property, { seed: 11, numRuns: 1000 });
});
