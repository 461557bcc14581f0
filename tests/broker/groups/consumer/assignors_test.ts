import * as fc from "fast-check";
import assert from "node:assert/strict";
import { ASSIGNORS } from "../../../../broker/coordinators/groups/consumer/assignors.ts";
import { partitionKeysOf } from "../../../../broker/coordinators/groups/consumer/partition_keys.ts";

const counts = fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1, maxLength: 4 });
const topicsOf = (counts) => new Map(counts.map((count, at) => [`t${at}`, count]));

Deno.test("range gives runs in the order of names, the same for topics of one size", () => {
  const shares = ASSIGNORS.range(["b", "a"].map((name) => ({ name, topics: topicsOf([3, 3]), previous: [] })));
  assert.deepEqual(shares.map((share) => share.map((topic) => topic.partitions)), [[[2], [2]], [[0, 1], [0, 1]]]);
});

Deno.test("uniform gives each partition to one reader, none of which has two more than another reader", async () => {
  const wishes = fc.array(fc.subarray(["t0", "t1", "t2", "t3"]), { minLength: 1, maxLength: 7 });
  await fc.assert(
    fc.property(counts, fc.array(wishes, { minLength: 1, maxLength: 3 }), (counts, rounds) => {
      let shares = [];
      for (const round of rounds) {
        const subscribers = round.map((wanted, at) => ({
          name: `${at}`,
          topics: new Map([...topicsOf(counts)].filter(([id]) => wanted.includes(id))),
          previous: shares[at] ?? [],
        }));
        shares = ASSIGNORS.uniform(subscribers);
        const sizes = shares.map((share) => partitionKeysOf(share).size);
        const total = new Map(subscribers.flatMap(({ topics }) => [...topics])).values().reduce((a, b) => a + b, 0);
        assert.deepEqual([partitionKeysOf(shares.flat()).size, sizes.reduce((a, b) => a + b)], [total, total]);
        for (const [at, share] of shares.entries()) {
          for (const { topicId } of share) {
            assert.ok(subscribers[at].topics.has(topicId));
            assert.ok(subscribers.every(({ topics }, other) => !topics.has(topicId) || sizes[at] - sizes[other] < 2));
          }
        }
      }
    }),
    { seed: 1, numRuns: 300 },
  );
});

Deno.test("uniform moves partitions only to a member that joins, or from one that leaves", async () => {
  await fc.assert(
    fc.property(counts, fc.integer({ min: 1, max: 7 }), (counts, size) => {
      const assign = (shares) =>
        ASSIGNORS.uniform(shares.map((previous) => ({ name: "", topics: topicsOf(counts), previous })));
      const before = assign(Array(size).fill([]));
      const joined = assign([...before, []]);
      assert.ok(before.every((share, at) => partitionKeysOf(joined[at]).isSubsetOf(partitionKeysOf(share))));
      assert.ok(
        assign(joined.slice(1)).every((share, at) =>
          partitionKeysOf(share).isSupersetOf(partitionKeysOf(joined[at + 1]))
        ),
      );
    }),
    { seed: 1, numRuns: 300 },
  );
});
