import assert from "node:assert/strict";
import { Entries } from "../../../broker/raft/entries.ts";
import { Raft } from "../../../broker/raft/raft.ts";

const TIMEOUT_MS = 1000;

/** Voter `a` of three, with an uncommitted entry for each of `terms`. */
function voterWith(terms, term = terms.at(-1)) {
  const snapshot = { offset: 0, term: 0, records: [{ kind: "voters", voters: ["a", "b", "c"] }] };
  const entries = new Entries(snapshot, terms.map((term) => ({ term, records: [] })));
  return new Raft("a", "start of a", { term, votedFor: null }, entries, 0, TIMEOUT_MS, { fraction: () => 0 });
}

function elect(raft) {
  const term = raft.term + 1;
  raft.tick(TIMEOUT_MS);
  for (const isTrial of [true, false]) {
    for (const from of ["a", "b"]) raft.receive(from, { kind: "vote", term, isTrial, isGranted: true });
  }
  assert.equal(raft.role, "leader");
  return raft;
}

const store = (raft, from, offset) => raft.receive(from, { kind: "appended", term: raft.term, isMatch: true, offset });

Deno.test("an entry of an earlier term is committed only by way of one from the leader's own", () => {
  // Voter c may hold an entry of term 3 at the same offset, and could yet be elected and overwrite this one.
  const raft = elect(voterWith([2], 3));
  store(raft, "a", 2);
  store(raft, "b", 1);
  assert.equal(raft.commitOffset, 0);
  store(raft, "b", 2);
  assert.equal(raft.commitOffset, 2);
});

Deno.test("a leader's own copy counts only once it is stored", () => {
  const raft = elect(voterWith([1]));
  store(raft, "b", 2);
  assert.equal(raft.commitOffset, 0);
  store(raft, "a", 2);
  assert.equal(raft.commitOffset, 2);
});

Deno.test("a term's one vote goes to the first candidate whose log is as recent", () => {
  const raft = voterWith([1, 2]);
  const ask = (from, lastTerm, endOffset) => {
    raft.receive(from, { kind: "askVote", term: 3, isTrial: false, lastTerm, endOffset });
    return raft.takeEffects().at(-1).message.isGranted;
  };
  assert.deepEqual([ask("b", 1, 9), ask("b", 2, 1), ask("c", 2, 2), ask("b", 2, 9)], [false, false, true, false]);
});
