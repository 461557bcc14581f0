import assert from "node:assert/strict";
import { decide } from "../../../broker/controller/controller.ts";
import { Image } from "../../../broker/metadata/image.ts";
import { World } from "../../sim/world.ts";

const NODE_EPOCH = 7;
const STATE = { replicas: [1, 2, 3], isr: [1, 2], leader: 1, leaderEpoch: 1, partitionEpoch: 5, replicationFactor: 3 };
const CIRCUMSTANCES = { liveness: () => ({ isHeard: true }), configOf: () => ({ "min.insync.replicas": 2 }) };

/** The ISR and the partition epoch after a request to admit node 3. */
function admit({ partitionEpoch = 5, nodeEpoch = NODE_EPOCH, status = "active" }) {
  const image = Image.of([
    ...[1, 2, 3].map((id) => ({ kind: "node", node: { id, epoch: NODE_EPOCH, status: id === 3 ? status : "active" } })),
    { kind: "topic", topic: { id: "id", name: "orders", overrides: {}, partitions: [STATE] } },
  ]);
  const changes = [{ topicId: "id", index: 0, partitionEpoch, add: [{ nodeId: 3, nodeEpoch }], remove: [] }];
  const [state] = decide(image, { kind: "alterIsr", changes }, CIRCUMSTANCES).image.partitions();
  return [state.isr, state.partitionEpoch];
}

Deno.test("the controller admits a follower to the ISR", () => {
  assert.deepEqual(admit({}), [[1, 2, 3], 6]);
});

Deno.test("a follower that has restarted or is not active is refused, and the request can never apply later", () => {
  for (const change of [{ nodeEpoch: NODE_EPOCH - 1 }, { status: "fenced" }, { status: "stopping" }]) {
    assert.deepEqual(admit(change), [[1, 2], 6]);
  }
});

Deno.test("a request that is based on an older state changes nothing", () => {
  assert.deepEqual(admit({ partitionEpoch: 4 }), [[1, 2], 5]);
});

Deno.test("a member that came back with a shorter log is not preferred until its leader has vouched for it", () => {
  const doubted = { 1: { epoch: 1, offset: 2 }, 2: { epoch: 1, offset: 3 } };
  let image = Image.of([
    ...[1, 2].map((id) => ({ kind: "node", node: { id, epoch: NODE_EPOCH, status: "active" } })),
    {
      kind: "topic",
      topic: { id: "id", name: "orders", overrides: {}, partitions: [{ ...STATE, leader: -1, doubted }] },
    },
  ]);
  const circumstances = { ...CIRCUMSTANCES, liveness: () => ({ isHeard: true, isSettled: true }) };
  const after = (command) => [...(image = decide(image, command, circumstances).image).partitions()][0];
  const partition = { topicId: "id", index: 0 };
  const prefer = { kind: "electLeaders", election: "preferred", partitions: [partition] };

  assert.equal(after(prefer).leader, 2);
  const { leader, partitionEpoch } = after(prefer);
  assert.equal(leader, 2);
  after({
    kind: "alterIsr",
    changes: [{ ...partition, partitionEpoch, add: [{ nodeId: 1, nodeEpoch: NODE_EPOCH }], remove: [] }],
  });
  assert.equal(after(prefer).leader, 1);
});

/** The partition after a decision that changes nothing by itself. Node 3 is down. */
function reconciled(changes, liveness = {}) {
  const image = Image.of([
    ...[1, 2, 3].map((id) => ({ kind: "node", node: { id, status: id === 3 ? "fenced" : "active" } })),
    {
      kind: "topic",
      topic: { id: "id", name: "orders", overrides: {}, partitions: [{ ...STATE, leader: -1, ...changes }] },
    },
  ]);
  const circumstances = {
    ...CIRCUMSTANCES,
    liveness: ({ id }) => ({ isHeard: id !== 3, isSettled: true, ...liveness }),
    random: new World(1).random,
    wallMs: () => 0,
  };
  const after = decide(image, { kind: "alterIsr", changes: [] }, circumstances).image;
  return { ...[...after.partitions()][0], losses: after.losses.open.map(({ kind }) => kind) };
}

Deno.test("a member waits long for one that is known to have a longer log", () => {
  const withEndOf3 = (offset) => ({ isr: [1, 3], doubted: { 1: { epoch: 1, offset: 5 }, 3: { epoch: 1, offset } } });
  assert.equal(reconciled(withEndOf3(5)).leader, 1);
  assert.equal(reconciled(withEndOf3(6)).leader, -1);
  assert.equal(reconciled(withEndOf3(6), { isLongSettled: true }).leader, 1);
});

Deno.test("a partition that loses its only replica during a move goes on from the new one, if that runs", () => {
  const movingTo = (id) => ({ replicas: [id, 1], isr: [], blank: [1], reassignment: { from: [1], to: [id] } });
  const { leader, losses } = reconciled(movingTo(2));
  assert.deepEqual([leader, losses], [2, ["unclean-election"]]);
  assert.equal(reconciled(movingTo(3)).leader, -1);
});
