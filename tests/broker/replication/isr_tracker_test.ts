import assert from "node:assert/strict";
import { IsrTracker } from "../../../broker/partitions/isr_tracker.ts";

const NODE_EPOCH = 7;
const STATE = { replicas: [1, 2, 3], isr: [1, 2], leader: 1, leaderEpoch: 1, partitionEpoch: 5 };
const HEALTH = {
  maxLagMs: 30_000,
  maxStallMs: 2500,
  awakeMs: 0,
  syncMs: () => 0,
  isReachable: () => true,
  isCutOff: () => false,
  isTooSlowToStay: () => false,
  isTooSlowToJoin: () => false,
};
const RULES = { minIsr: 2, health: HEALTH, activeEpoch: () => NODE_EPOCH, isFenced: () => false };

/** Node 1 takes the lead with 10 records. */
function newLeader(state = STATE) {
  const tracker = new IsrTracker(1, 10);
  tracker.update(state, RULES, 0);
  return tracker;
}

Deno.test("the high watermark waits for a proposed member until the proposal has lapsed", () => {
  const tracker = newLeader();
  for (const id of [2, 3]) tracker.stored(id, NODE_EPOCH, 10, 0);
  tracker.review(10, 0);
  assert.deepEqual(tracker.proposal.add, [{ nodeId: 3, nodeEpoch: NODE_EPOCH }]);
  tracker.appended(20, 0);
  tracker.stored(2, NODE_EPOCH, 20, 0);
  assert.equal(tracker.committable(20, 5000), 10);
  tracker.update({ ...STATE, partitionEpoch: 6 }, RULES, 5000);
  assert.equal(tracker.committable(20, 5000), 20);
});

Deno.test("a follower joins only with all that earlier leaders may have committed, however the watermark lags", () => {
  // It has only just left the ISR, so its lag alone does not keep it out.
  const tracker = newLeader({ ...STATE, isr: [1, 2, 3], partitionEpoch: 4 });
  tracker.update(STATE, RULES, 0);
  tracker.stored(3, NODE_EPOCH, 9, 0);
  assert.equal(tracker.review(4, 0), false);
  tracker.stored(3, NODE_EPOCH, 10, 0);
  assert.equal(tracker.review(4, 0), true);
});

Deno.test("what a follower reported before its last start does not get it into the ISR", () => {
  const tracker = newLeader();
  tracker.stored(3, NODE_EPOCH - 1, 10, 0);
  assert.equal(tracker.review(10, 0), false);
});
