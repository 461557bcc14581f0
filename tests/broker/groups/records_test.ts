import assert from "node:assert/strict";
import { partitionOfKey } from "../../../broker/coordinators/runtime/coordinator.ts";
import { decodeRecord, encodeRecords } from "../../../broker/coordinators/groups/records.ts";
import { MalformedError } from "../../../protocol/reader.ts";

// The hex and the partition numbers in this file are what Apache Kafka 4.4's own classes give for the same values.
const OFFSET_KEY = Uint8Array.fromHex("0001000762696c6c696e6700066f726465727300000002");
const OFFSET_V4 = Uint8Array.fromHex(
  "0004000000000000002a00000007056e6f74650000018bcfe568000100100102030405060708090a0b0c0d0e0f10",
);
const OFFSET_V1 = Uint8Array.fromHex("0001000000000000002a00046e6f74650000018bcfe56800ffffffffffffffff");
const GROUP_KEY = Uint8Array.fromHex("0002000762696c6c696e67");
const GROUP_V3 = Uint8Array.fromHex(
  "00030008636f6e73756d657200000005000572616e676500016d0000018bcfe568000000000100016d000474696c6c00016300022f68" +
    "0000ea60000027100000000101000000020203",
);

const offset = {
  kind: "offset",
  key: { group: "billing", topic: "orders", partition: 2 },
  value: {
    offset: 42,
    leaderEpoch: 7,
    metadata: "note",
    commitTimestamp: 1_700_000_000_000,
    topicId: "AQIDBAUGBwgJCgsMDQ4PEA",
  },
};

const group = {
  kind: "group",
  key: { group: "billing" },
  value: {
    protocolType: "consumer",
    generation: 5,
    protocol: "range",
    leader: "m",
    currentStateTimestamp: 1_700_000_000_000,
    members: [{
      memberId: "m",
      groupInstanceId: "till",
      clientId: "c",
      clientHost: "/h",
      rebalanceTimeout: 60_000,
      sessionTimeout: 10_000,
      subscription: Uint8Array.of(1),
      assignment: Uint8Array.of(2, 3),
    }],
  },
};

Deno.test("records and tombstones are Kafka's, byte for byte", () => {
  for (const [record, key, value] of [[offset, OFFSET_KEY, OFFSET_V4], [group, GROUP_KEY, GROUP_V3]]) {
    const encoded = encodeRecords([record, { ...record, value: null }, record]);
    assert.deepEqual(encoded, [{ key, value }, { key, value: null }, { key, value }]);
    assert.deepEqual(decodeRecord(key, value), record);
    assert.deepEqual(decodeRecord(key, null), { ...record, value: null });
  }
});

Deno.test("a version that Rivulet never wrote is refused, not misread", () => {
  assert.throws(() => decodeRecord(OFFSET_KEY, OFFSET_V1), /version 1 is unknown/);
});

Deno.test("an unknown type of key is passed over, but a known one must parse", () => {
  assert.equal(decodeRecord(Uint8Array.of(0, 99, 9), Uint8Array.of(9)), undefined);
  assert.throws(() => decodeRecord(null, OFFSET_V4), MalformedError);
  assert.throws(() => decodeRecord(OFFSET_KEY, OFFSET_V4.subarray(0, 9)), MalformedError);
  assert.throws(() => decodeRecord(OFFSET_KEY, OFFSET_V4.with(1, 5)), /version 5 is unknown/);
});

Deno.test("a group belongs to the same partition as in Kafka", () => {
  // "polygenelubricants" hashes to the lowest int32.
  const groupIds = ["", "billing", "console-consumer-12345", "polygenelubricants", "grüppe-😀"];
  assert.deepEqual(groupIds.map((groupId) => partitionOfKey(groupId, 50)), [0, 9, 6, 0, 14]);
});
