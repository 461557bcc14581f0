import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { alterPartitionReassignmentsApi } from "../../../protocol/messages/alter_partition_reassignments.ts";
import { describeLogDirsApi } from "../../../protocol/messages/describe_log_dirs.ts";
import { describeQuorumApi } from "../../../protocol/messages/describe_quorum.ts";
import { electLeadersApi } from "../../../protocol/messages/elect_leaders.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { listPartitionReassignmentsApi } from "../../../protocol/messages/list_partition_reassignments.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { KAFKA_PORT, Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";

const [PREFERRED, UNCLEAN] = [0, 1];
const MANUAL_LEADERS = { settings: { "auto.leader.rebalance.enable": false } };
const QUORUM = { topics: [{ topicName: "__cluster_metadata", partitions: [{ partitionIndex: 0 }] }] };

/** A broker that must pass commands on. */
const bystander = (site) => site.running.find((box) => box !== site.controller);

async function call(box, api, request, version?) {
  using client = await box.connect();
  return await client.call(api, request, version);
}

/** Each move is `[topic, index, replicas]`. Returns their error codes. */
async function reassign(box, moves, options = {}) {
  const topics = moves.map(([name, partitionIndex, replicas]) => ({
    name,
    partitions: [{ partitionIndex, replicas }],
  }));
  const { responses } = await call(box, alterPartitionReassignmentsApi, { topics, ...options });
  return responses.flatMap(({ partitions }) => partitions.map(({ errorCode }) => errorCode));
}

async function listMoves(box, topics = null) {
  return (await call(box, listPartitionReassignmentsApi, { topics })).topics;
}

/** Returns the error codes by partition. */
async function elect(box, electionType, topicPartitions, version?) {
  const { replicaElectionResults } = await call(box, electLeadersApi, { electionType, topicPartitions }, version);
  return Object.fromEntries(
    replicaElectionResults.flatMap(({ topic, partitionResult }) =>
      partitionResult.map(({ partitionId, errorCode }) => [`${topic}-${partitionId}`, errorCode])
    ),
  );
}

async function stopAndFence(site, box) {
  await box.stop();
  await site.world.until("the fencing", () => site.image.nodes.get(box.nodeId).status === "fenced");
}

Deno.test("a partition is moved through any broker, and its records go with it", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { replicationFactor: 1 });
  await site.produce("orders", ["a", "b"]);
  const from = site.leader("orders");
  const to = site.boxes.filter((box) => box !== from).map(({ nodeId }) => nodeId);
  assert.deepEqual(await reassign(bystander(site), [["orders", 0, to]]), [ErrorCode.None]);
  await site.untilHealthy();
  assert.deepEqual(site.state("orders").replicas, to);
  assert.deepEqual(await site.readAll("orders"), ["a", "b"]);
  assert.deepEqual(await listMoves(from), []);
});

Deno.test("a move to a node that is down is listed until it is cancelled", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { replicationFactor: 1 });
  const from = site.leader("orders");
  const [to, other] = site.boxes.filter((box) => box !== from);
  await stopAndFence(site, to);
  assert.deepEqual(await reassign(other, [["orders", 0, [to.nodeId]]]), [ErrorCode.None]);
  const move = { replicas: [to.nodeId, from.nodeId], addingReplicas: [to.nodeId], removingReplicas: [from.nodeId] };
  const listed = [{ name: "orders", partitions: [{ partitionIndex: 0, ...move }] }];
  assert.deepEqual(await listMoves(other), listed);
  const named = [{ name: "orders", partitionIndexes: [0, 0, 7] }, { name: "nothing", partitionIndexes: [0] }];
  assert.deepEqual(await listMoves(other, named), listed);
  assert.deepEqual(await listMoves(other, []), []);

  assert.deepEqual(await reassign(other, [["orders", 0, null]]), [ErrorCode.None]);
  assert.deepEqual(await listMoves(other), []);
  assert.deepEqual(site.state("orders").replicas, [from.nodeId]);
});

Deno.test("each move of a request succeeds or fails alone", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 6, replicationFactor: 2 });
  const cases = [
    [["orders", 0, [3, 1]], ErrorCode.None],
    [["orders", 1, [1, 9]], ErrorCode.InvalidReplicaAssignment],
    [["orders", 2, [1, 1]], ErrorCode.InvalidReplicaAssignment],
    [["orders", 3, []], ErrorCode.InvalidReplicaAssignment],
    [["orders", 4, [1, 2, 3]], ErrorCode.InvalidReplicationFactor],
    [["orders", 5, null], ErrorCode.NoReassignmentInProgress],
    [["orders", 6, [1, 2]], ErrorCode.UnknownTopicOrPartition],
    [["orders", -1, [1, 2]], ErrorCode.UnknownTopicOrPartition],
    [["nothing", 0, [1, 2]], ErrorCode.UnknownTopicOrPartition],
  ];
  const codes = await reassign(bystander(site), cases.map(([move]) => move), { allowReplicationFactorChange: false });
  assert.deepEqual(codes, cases.map(([, code]) => code));
  await site.untilHealthy();
  assert.deepEqual(site.state("orders").replicas, [3, 1]);
});

Deno.test("without a controller, a request times out once and not for each partition", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 10 });
  const survivor = bystander(site);
  for (const box of site.boxes) if (box !== survivor) box.kill();
  await site.sleep(5000);
  const startMs = site.world.nowMs;
  const moves = Array.from({ length: 10 }, (_, index) => ["orders", index, [1, 2, 3]]);
  assert.deepEqual(await reassign(survivor, moves), Array(10).fill(ErrorCode.RequestTimedOut));
  assert(site.world.nowMs - startMs < 20_000);
  const one = [{ topic: "orders", partitions: [0] }];
  assert.deepEqual(await elect(survivor, PREFERRED, one, 0), { "orders-0": ErrorCode.RequestTimedOut });
  assert.equal((await call(survivor, describeQuorumApi, QUORUM)).errorCode, ErrorCode.RequestTimedOut);
});

Deno.test("preferred leaders are elected in one decision, with a result for each partition", async () => {
  using site = await Site.form(3, MANUAL_LEADERS);
  await site.createTopic("orders", { partitions: 6 });
  const away = site.leader("orders");
  const own = [0, 1, 2, 3, 4, 5].filter((index) => site.leader("orders", index) === away);
  const forOwn = (code) => Object.fromEntries(own.map((index) => [`orders-${index}`, code]));
  await stopAndFence(site, away);
  const named = [{ topic: "orders", partitions: [0, 1, 9] }, { topic: "nothing", partitions: [0] }];
  assert.deepEqual(await elect(bystander(site), PREFERRED, named), {
    "orders-0": ErrorCode.PreferredLeaderNotAvailable,
    "orders-1": ErrorCode.ElectionNotNeeded,
    "orders-9": ErrorCode.UnknownTopicOrPartition,
    "nothing-0": ErrorCode.UnknownTopicOrPartition,
  });

  await away.start();
  await site.untilHealthy();
  const commitOffset = async () => (await away.services.metadata.describeQuorum()).commitOffset;
  const before = await commitOffset();
  assert.deepEqual(await elect(bystander(site), PREFERRED, null), forOwn(ErrorCode.None));
  assert.equal(await commitOffset(), before + 1);
  assert.deepEqual(own.map((index) => site.state("orders", index).leader), [away.nodeId, away.nodeId]);
  assert.deepEqual(await elect(bystander(site), PREFERRED, null), {});
  assert.equal(
    (await call(away, electLeadersApi, { electionType: 2, topicPartitions: [] })).errorCode,
    ErrorCode.InvalidRequest,
  );
});

Deno.test("an unclean election brings back a partition from a replica that is behind", async () => {
  using site = await Site.form(5);
  await site.createTopic("orders", { replicationFactor: 2 });
  const [leader, [follower]] = [site.leader("orders"), site.followers("orders")];
  const unclean = async () =>
    (await elect(bystander(site), UNCLEAN, [{ topic: "orders", partitions: [0] }]))["orders-0"];
  await site.produce("orders", ["kept"]);
  assert.equal(await unclean(), ErrorCode.ElectionNotNeeded);
  await stopAndFence(site, follower);
  await site.produce("orders", ["lost"]);
  await stopAndFence(site, leader);
  assert.equal(await unclean(), ErrorCode.EligibleLeadersNotAvailable);
  await follower.start();
  assert.equal(await unclean(), ErrorCode.None);
  assert.deepEqual(await site.readAll("orders"), ["kept"]);
});

Deno.test("any broker describes the quorum, with its observer and the voter that has fallen behind", async () => {
  using site = await Site.form(4);
  const idsOf = (states) => states.map(({ replicaId }) => replicaId);
  const voterIds = site.image.voters.map((id) => site.image.nodeOfDirectory(id).id).sort();
  const away = site.box(voterIds.find((id) => id !== site.controller.nodeId));
  await stopAndFence(site, away);
  await site.createTopic("orders");
  await site.sleep(5000);
  for (const box of site.running) {
    const { topics: [{ partitions: [quorum] }], nodes } = await call(box, describeQuorumApi, QUORUM);
    assert.equal(quorum.leaderId, site.controller.nodeId);
    assert.deepEqual(idsOf(quorum.currentVoters), voterIds);
    assert.deepEqual(idsOf(quorum.observers), [1, 2, 3, 4].filter((id) => !voterIds.includes(id)));
    const nowMs = box.process.host.clock.wallMs();
    for (const state of [...quorum.currentVoters, ...quorum.observers]) {
      const isUp = state.replicaId !== away.nodeId;
      assert.equal(state.replicaDirectoryId, site.image.nodes.get(state.replicaId).directoryId);
      assert.equal(state.logEndOffset === quorum.highWatermark, isUp);
      assert.equal(nowMs - state.lastFetchTimestamp < 4000, isUp);
      assert.equal(state.lastCaughtUpTimestamp, isUp ? state.lastFetchTimestamp : -1);
    }
    assert.deepEqual(
      nodes.map(({ nodeId, listeners }) => [nodeId, listeners]).sort(),
      voterIds.map((id) => [id, [{ name: "PLAINTEXT", host: site.box(id).machine.ip, port: KAFKA_PORT }]]),
    );
  }
  const ask = (topics) => call(site.controller, describeQuorumApi, { topics });
  const other = await ask([{ topicName: "orders", partitions: [{ partitionIndex: 0 }] }]);
  assert.equal(other.topics[0].partitions[0].errorCode, ErrorCode.UnknownTopicOrPartition);
  assert.deepEqual(await ask([]), { errorCode: ErrorCode.None, errorMessage: null, topics: [], nodes: [] });
});

Deno.test("a broker reports the replicas that it holds, their sizes and its disk", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 3, replicationFactor: 1 });
  const batch = batchOf(["a"]);
  await site.produce("orders", batch);
  const box = site.leader("orders");
  const describe = async (topics) => (await call(box, describeLogDirsApi, { topics })).results;
  const { totalBytes, freeBytes } = box.process.host.disk.space("/data");
  const partitions = [{ partitionIndex: 0, partitionSize: batch.length, offsetLag: 0, isFutureKey: false }];
  const topics = [{ name: "orders", partitions }];
  const expected = { errorCode: 0, logDir: "/data", topics, totalBytes, usableBytes: freeBytes, isCordoned: false };
  assert.deepEqual(await describe(null), [expected]);
  assert.deepEqual((await describe([{ topic: "orders", partitions: [0, 1, 9] }]))[0].topics, topics);
  assert.deepEqual((await describe([{ topic: "nothing", partitions: [0] }]))[0].topics, []);
});

Deno.test("a refused Produce or Fetch names the leader and its address, if there is one", async () => {
  using site = await Site.form(3, MANUAL_LEADERS);
  await site.createTopic("orders", { replicationFactor: 2 });
  const topicId = site.image.topics.get("orders").id;
  const produce = async (box, version) => {
    const topicData = [{ name: "orders", topicId, partitionData: [{ index: 0, records: batchOf(["a"]) }] }];
    const { responses, nodeEndpoints } = await call(
      box,
      produceApi,
      { acks: -1, timeoutMs: 30_000, topicData },
      version,
    );
    const [{ errorCode, currentLeader }] = responses[0].partitionResponses;
    return { errorCode, currentLeader, nodeEndpoints };
  };
  const fetch = async (box, currentLeaderEpoch) => {
    const topics = [{ topicId, partitions: [{ partition: 0, currentLeaderEpoch }] }];
    const { responses, nodeEndpoints } = await call(box, fetchApi, { topics });
    const [{ errorCode, currentLeader }] = responses[0].partitions;
    return { errorCode, currentLeader, nodeEndpoints };
  };
  const hinted = (errorCode, { nodeId, machine }) => ({
    errorCode,
    currentLeader: { leaderId: nodeId, leaderEpoch: site.state("orders").leaderEpoch },
    nodeEndpoints: [{ nodeId, host: machine.ip, port: KAFKA_PORT, rack: null }],
  });
  const plain = (errorCode) => ({ errorCode, currentLeader: { leaderId: -1, leaderEpoch: -1 }, nodeEndpoints: [] });

  const [first, [second]] = [site.leader("orders"), site.followers("orders")];
  const outsider = site.boxes.find((box) => box !== first && box !== second);
  const oldEpoch = site.state("orders").leaderEpoch;
  await reassign(outsider, [["orders", 0, [second.nodeId, first.nodeId]]]);
  await elect(outsider, PREFERRED, null);
  await site.untilHealthy();
  for (const box of [first, outsider]) {
    for (const version of [10, 13]) {
      assert.deepEqual(await produce(box, version), hinted(ErrorCode.NotLeaderOrFollower, second));
    }
    assert.deepEqual(await fetch(box, -1), hinted(ErrorCode.NotLeaderOrFollower, second));
  }
  assert.deepEqual(await fetch(first, oldEpoch), hinted(ErrorCode.FencedLeaderEpoch, second));
  assert.deepEqual(await produce(second), plain(ErrorCode.None));
  assert.deepEqual(await fetch(second, -1), plain(ErrorCode.None));

  await reassign(outsider, [["orders", 0, [second.nodeId]]]);
  await site.untilHealthy();
  await stopAndFence(site, second);
  await site.sleep(1000);
  assert.deepEqual(await produce(outsider), plain(ErrorCode.NotLeaderOrFollower));
});

Deno.test("clients are given a broker as the controller while a witness leads, and it passes their changes on", async () => {
  using site = new Site({ settings: { expect: 3 } });
  await Promise.all([false, false, true].map((witness) => site.addBox({ witness }).start()));
  const witness = site.boxes[2];
  await site.untilHealthy();
  while (site.controller !== witness) {
    const former = site.controller;
    await former.stop();
    await former.start();
    await site.untilHealthy();
    assert(site.world.nowMs < 600_000, "The witness never came to lead");
  }
  for (const box of site.boxes.slice(0, 2)) {
    const { brokers, controllerId } = await call(box, metadataApi, { topics: [] });
    assert.deepEqual(new Set(brokers.map(({ nodeId }) => site.box(nodeId).name)), new Set(["a", "b"]));
    assert(brokers.some(({ nodeId }) => nodeId === controllerId));
    using client = await site.box(controllerId).connect();
    await client.createTopic(`made-through-${box.name}`);
    assert(witness.services.metadata.image.topics.has(`made-through-${box.name}`));
  }
});
