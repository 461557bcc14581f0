import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { fetchStableOffset } from "../../support/transactions.ts";
import { brokerWithOrders } from "./support.ts";

async function offsetOf(sim, options?) {
  const { errorCode, committedOffset } = await fetchStableOffset(sim.client, "billing", "orders", options);
  return errorCode ? ErrorCode[errorCode] : committedOffset;
}

function commitPlainly(sim, committedOffset) {
  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, committedOffset }] }];
  return sim.client.call(offsetCommitApi, { groupId: "billing", topics }, 8);
}

Deno.test("an offset in a transaction is unstable until that ends, and counts only if it commits", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  for (const [offset, isCommit, before, after] of [[1, true, -1, 1], [2, false, 1, 1], [3, true, 1, 3]]) {
    await sim.send(till.commitOffset("billing", "orders", offset));
    await sim.cutPowerAndRestart();
    assert.equal(await offsetOf(sim), "UnstableOffsetCommit");
    const all = await sim.client.call(offsetFetchApi, { groupId: "billing", topics: null, requireStable: true }, 7);
    assert.equal(all.topics[0].partitions[0].errorCode, ErrorCode.UnstableOffsetCommit);
    assert.equal(await offsetOf(sim, { requireStable: false }), before);
    await till.finish(isCommit);
    assert.equal(await offsetOf(sim), after);
  }
});

Deno.test("of two commits the later in the log wins, whichever transaction ends last", async () => {
  using sim = await brokerWithOrders();
  const [first, second] = [await sim.producer("first"), await sim.producer("second")];
  await sim.send(first.commitOffset("billing", "orders", 1));
  await sim.send(second.commitOffset("billing", "orders", 2));
  await second.finish(true);
  await first.finish(true);
  assert.equal(await offsetOf(sim), 2);

  await sim.send(first.commitOffset("billing", "orders", 3));
  await commitPlainly(sim, 2);
  await first.finish(true);
  assert.equal(await offsetOf(sim), 2);
  await sim.cutPowerAndRestart();
  assert.equal(await offsetOf(sim), 2);
});

Deno.test("an offset is refused outside a transaction, and from a member that the group does not have", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer("till", { isModern: false });
  assert.equal(await sim.outcome(till.commitOffset("billing", "orders", 1)), "TransactionAbortable");
  await sim.send(till.addOffsets("billing"));
  const stranger = { memberId: "gone", generationIdOrMemberEpoch: 4 };
  assert.equal(await sim.outcome(till.commitOffset("billing", "orders", 1, stranger)), "IllegalGeneration");
  await sim.send(till.commitOffset("billing", "orders", 1));
  await till.finish(false);
  assert.equal(await sim.outcome(till.commitOffset("billing", "orders", 2)), "TransactionAbortable");
  assert.equal(await offsetOf(sim), -1);
});
