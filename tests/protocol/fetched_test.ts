import assert from "node:assert/strict";
import { At } from "../../protocol/batch.ts";
import { visibleRecords } from "../../protocol/client/fetched.ts";
import { committedStretch } from "../../protocol/client/stretch.ts";
import { setInt32 } from "../../protocol/writer.ts";
import { batchOf } from "../support/records.ts";

const from = { topic: "old", partition: 0, offset: 0 };

Deno.test("a short message in an old format is refused, where a batch that is cut is only passed over", () => {
  const message = new Uint8Array(35);
  setInt32(message, At.length, message.length - At.leaderEpoch);
  message[At.magic] = 1;
  assert.throws(() => committedStretch(message, from, []), /old-0 has records in a format from before Kafka 0.11/);
  assert.throws(() => [...visibleRecords(message, from, [])], /before Kafka 0.11/);
  assert.equal(committedStretch(batchOf(["a"]).subarray(0, 35), from, []).nextOffset, 0);
});
