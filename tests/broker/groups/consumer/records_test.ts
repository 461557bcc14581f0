import assert from "node:assert/strict";
import { MemberState } from "../../../../broker/coordinators/groups/consumer/current_assignment.ts";
import { decodeRecord, encodeRecords } from "../../../../broker/coordinators/groups/records.ts";

const key = { group: "g", memberId: "m" };
const share = { topicId: "AQIDBAUGBwgJCgsMDQ4PEA", partitions: [1] };

/** Each record with the key and value that Kafka 4.4 writes for it. */
const SAMPLES = [
  ["0003000167", "0000000000030100080000000000000007", {
    kind: "groupEpoch",
    key: { group: "g" },
    value: { epoch: 3, metadataHash: 7 },
  }],
  ["000500016700016d", "00000269000263032f6802027404742e2a000000090672616e676500", {
    kind: "member",
    key,
    value: {
      instanceId: "i",
      rackId: null,
      clientId: "c",
      clientHost: "/h",
      classic: null,
      principal: "",
      subscribedTopicNames: ["t"],
      subscribedTopicRegex: "t.*",
      rebalanceTimeoutMs: 9,
      serverAssignor: "range",
    },
  }],
  ["0006000167", "00000000000300", { kind: "targetEpoch", key: { group: "g" }, value: { assignmentEpoch: 3 } }],
  ["000700016700016d", "0000020102030405060708090a0b0c0d0e0f1002000000010000", {
    kind: "targetAssignment",
    key,
    value: { topicPartitions: [share] },
  }],
  ["000800016700016d", "0000000000030000000202020102030405060708090a0b0c0d0e0f10020000000101000502000000020100", {
    kind: "currentAssignment",
    key,
    value: {
      memberEpoch: 3,
      previousMemberEpoch: 2,
      state: MemberState.UnreleasedPartitions,
      assignedPartitions: [{ ...share, assignmentEpochs: [2] }],
      partitionsPendingRevocation: [],
      unacknowledgedPartitions: null,
    },
  }],
];

Deno.test("a consumer group's records are byte for byte Kafka's", () => {
  for (const [keyHex, valueHex, record] of SAMPLES) {
    const [{ key, value }] = encodeRecords([record]);
    assert.deepEqual([key.toHex(), value.toHex()], [keyHex, valueHex]);
    assert.deepEqual(decodeRecord(key, value), record);
  }
});
