import assert from "node:assert/strict";
import { partitionForKey } from "../../protocol/partitioner.ts";
import { utf8 } from "./support.ts";

/** What the Java client 4.4.0 gives for 2^31 - 1 partitions, which shows the whole hash, and for 12. */
const JAVA_PLACEMENTS = [
  ["", 275646681, 9],
  ["a", 584102524, 4],
  ["ab", 316155434, 2],
  ["abc", 479470107, 3],
  ["abcd", 823834100, 8],
  ["abcde", 461995741, 1],
  ["sensor-17", 1309595035, 7],
  ["température", 1838254785, 9],
  ["日本語のキー", 1412807942, 2],
  ["a much longer key that spans several words", 799680405, 9],
];

Deno.test("places keys where the Java client does", () => {
  for (const [key, amongAll, amongTwelve] of JAVA_PLACEMENTS) {
    assert.equal(partitionForKey(utf8(key), 2 ** 31 - 1), amongAll, key);
    assert.equal(partitionForKey(utf8(key), 12), amongTwelve, key);
  }
});
