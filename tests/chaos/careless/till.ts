/**
 * A well-behaved client beside the careless ones. It writes, reads and commits until its input ends, checks that every record
 * is stored, and prints its figures.
 */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { connectKafka } from "./target.ts";

let isOver = false;
new Response(Deno.stdin.readable).text().then(() => isOver = true);

using client = await connectKafka();
await client.call(findCoordinatorApi, { key: "till", keyType: 0 }, 3);
const sales = await client.readAll("sales");
const figures = { earlierSales: sales.length, slowestWriteMs: 0 };
do {
  // Every tenth is too large for a connection's own buffer, and so must borrow memory.
  const value = `${sales.length}`.padEnd(sales.length % 10 ? 100 : 16_000);
  const startMs = performance.now();
  const { errorCode, errorMessage, baseOffset } = await client.produce("sales", [{ key: `${sales.length}`, value }]);
  figures.slowestWriteMs = Math.max(figures.slowestWriteMs, Math.round(performance.now() - startMs));
  assert.equal(errorCode, 0, errorMessage);
  assert.equal(baseOffset, sales.push(value) - 1);
  assert.deepEqual((await client.fetch("sales", baseOffset)).values, [value]);

  const partitions = [{ partitionIndex: 0, committedOffset: sales.length, committedMetadata: "" }];
  const commit = () => client.call(offsetCommitApi, { groupId: "till", topics: [{ name: "sales", partitions }] }, 8);
  const isFirst = sales.length === figures.earlierSales + 1;
  // After a start, the coordinator may still be loading.
  for (let tries = isFirst ? 1000 : 1; (await commit()).topics[0].partitions[0].errorCode; await sleep(50)) {
    assert.ok(--tries > 0, "A commit was refused");
  }
  if (isFirst) console.error("The till is open");
  await sleep(50);
} while (!isOver);
assert.deepEqual(await client.readAll("sales"), sales);
console.log(JSON.stringify({ ...figures, sales: sales.length }));
