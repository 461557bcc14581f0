import assert from "node:assert/strict";
import * as fc from "fast-check";
import { filterFor } from "../../../broker/access/search/filter.ts";
import { PartitionScan } from "../../../broker/access/search/partition_scan.ts";
import { searchStep } from "../../../broker/access/search/search.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { utf8 } from "../../support/records.ts";
import { brokerWithOrders } from "../transactions/support.ts";
import { brokerWith, httpOf } from "./support.ts";

const PAST_MS = Date.UTC(2020, 0);
const range = (count, first = 0) => Array.from({ length: count }, (_, at) => first + at);
const valuesIn = ({ records }) => records.map(({ value }) => value);
const search = (sim, query) => sim.http.get(`/topics/orders/search?${query}`);

async function allSteps(sim, query) {
  const steps = [await search(sim, query)];
  while (!steps.at(-1).done) steps.push(await search(sim, `${query}&cursor=${steps.at(-1).cursor}`));
  return steps;
}

/** Record n is dated n seconds on, in a partition that looks random. */
async function brokerWithSales(count, partitionCount) {
  const sim = await brokerWith(range(partitionCount).map(() => []));
  for (const [partition, own] of Map.groupBy(range(count), (n) => (n * n + (n >> 2)) % partitionCount)) {
    const records = own.map((n) => ({ key: `Till-${n % 7}`, value: `${n}`, timestamp: PAST_MS + 1000 * n }));
    await sim.client.produce("orders", records, { partition });
  }
  return sim;
}

Deno.test("a search merges partitions by time in both directions, and can turn round", async () => {
  using sim = await brokerWithSales(230, 6);
  assert.deepEqual((await allSteps(sim, "")).flatMap(valuesIn), range(230));
  assert.deepEqual((await allSteps(sim, "order=newest&limit=7")).flatMap(valuesIn), range(230).reverse());
  const page = await search(sim, `from=${PAST_MS + 100_000}`);
  assert.deepEqual([valuesIn(page), page.older, page.newer, page.done], [range(50, 100), 150, 80, false]);
  assert.deepEqual(valuesIn(await search(sim, `order=newest&cursor=${page.start}`)), range(50, 50).reverse());
  assert.deepEqual(valuesIn(await search(sim, `order=newest&cursor=${page.cursor}`)), range(50, 100).reverse());
});

Deno.test("a search finds a whole key, and text in a key, a value or a header", async () => {
  using sim = await brokerWithSales(230, 3);
  const found = async (query) => (await allSteps(sim, `limit=4&${query}`)).flatMap(valuesIn);
  const ofTill = range(230).filter((n) => n % 7 === 3);
  assert.deepEqual(await found("key=Till-3"), ofTill);
  assert.deepEqual(await found("text=tILL-3&order=newest"), ofTill.toReversed());
  assert.deepEqual(await found("key=Till"), []);
  assert.deepEqual(await found("key=Till-3&text=22"), [122, 220, 227]);
  await sim.http.post("/topics/orders/records?header=trace:abc123", "-1");
  assert.deepEqual(await found("text=BC12"), [-1]);
});

Deno.test("text is found wherever it is", () => {
  const text = (minLength) => fc.string({ unit: fc.constantFrom("a", "A", "b", "é"), minLength, maxLength: 20 });
  const agrees = (value, part) =>
    filterFor(undefined, utf8(part))({ key: null, value: utf8(value), headers: [] }) ===
      value.toLowerCase().includes(part.toLowerCase());
  fc.assert(
    fc.property(text(0), text(1), text(0), (a, b, c) => agrees(a + b.slice(0, -1) + b + c, b) && agrees(a + c, b)),
  );
});

Deno.test("a long search goes in bounded steps that show progress", async () => {
  using sim = await brokerWith([[]]);
  for (const n of range(45)) await sim.client.produce("orders", [`${n % 20 ? "hay" : "needle"}${"x".repeat(900_000)}`]);
  for (const order of ["oldest", "newest"]) {
    const steps = await allSteps(sim, `text=needle&cut=6&order=${order}`);
    assert.deepEqual(steps.flatMap(valuesIn), ["needle", "needle", "needle"]);
    assert.deepEqual(steps[0].lengths[0], [null, 900_006]);
    const left = steps.map((step) => order === "oldest" ? step.newer : step.older);
    assert(left[0] > 15 && left[0] < 35 && left.at(-1) === 0, `${left}`);
  }
  assert.equal((await search(sim, "")).records.length, 1);
});

Deno.test("a search of many small partitions lets other clients in every few milliseconds", async () => {
  let [nowMs, pausedMs, longestMs] = [0, 0, 0];
  const clock = {
    monotonicMs: () => nowMs,
    nextTurn: () => Promise.resolve(),
    after(_, wake) {
      pausedMs = nowMs;
      queueMicrotask(wake);
      return { [Symbol.dispose]() {} };
    },
  };
  const read = () => {
    longestMs = Math.max(longestMs, ++nowMs - pausedMs);
    return [{ offset: 1, records: [{ offset: 0, timestamp: PAST_MS, key: null, value: null, headers: [] }] }];
  };
  const starts = range(300).map((index) => ({ index, offset: 0, finalOffset: 1 }));
  const limits = { maxRecords: 1000, maxBytes: 1e6, maxFieldBytes: Infinity, stepBytes: 1e6 };
  const { found } = await searchStep(clock, { read }, { starts, isBackwards: false, nowMs: PAST_MS, ...limits });
  assert.equal(found.length, 300);
  assert(longestMs <= 10, `${longestMs} ms without a pause`);
});

Deno.test("the last records are found behind aborted ones, and those of an open transaction are counted", async () => {
  using sim = await brokerWithOrders();
  sim.http = httpOf(sim.machine);
  await sim.client.produce("orders", ["0", "1", "2"]);
  const till = await sim.producer();
  await till.write(range(600).map(String));
  assert.equal((await search(sim, "order=newest")).undecided, 600);
  await sim.send(till.end(false));
  await sim.sleep(100);
  await sim.client.produce("orders", ["3"]);
  assert.deepEqual(valuesIn(await search(sim, "order=newest")), [3, 2, 1, 0]);
});

Deno.test("wrong dates in one partition hide the last records of no other", async () => {
  using sim = await brokerWith([[], [], []]);
  for (const [partition, timestamp] of [0, PAST_MS, Date.UTC(2099, 0)].entries()) {
    await sim.client.produce("orders", range(60).map((n) => ({ value: `${n}`, timestamp })), { partition });
  }
  assert.deepEqual(valuesIn(await search(sim, "order=newest&limit=6")), [59, 59, 59, 58, 58, 58]);
});

Deno.test("going backwards gives every record once, in few reads, however the offsets are spread", async () => {
  const run = fc.tuple(fc.constantFrom(0, 1, 70, 5000, 1e10), fc.integer({ min: 0, max: 300 }));
  await fc.assert(fc.asyncProperty(fc.array(run, { maxLength: 4 }), async (runs) => {
    let end = 0;
    const offsets = runs.flatMap(([gap, count]) => range(count, (end += gap + count) - count));
    let readCount = 0;
    const read = ([start], { maxRecords }) => {
      readCount++;
      const taken = offsets.filter((offset) => offset >= start.offset).slice(0, Math.min(10, maxRecords));
      const records = taken.map((offset) => ({ offset, timestamp: 0, key: null, value: null }));
      return [{ records, offset: taken.length > 0 ? taken.at(-1) + 1 : end }];
    };
    const plan = { pageReader: { read }, isBackwards: true, readBytes: 360, maxMatches: 20, sizeOf: () => 1 };
    const scan = new PartitionScan(plan, { index: 0 }, end, 0);
    const seen = [];
    while (!scan.isDone) scan.next ? seen.push(scan.take().offset) : await scan.advance();
    assert.deepEqual(seen, offsets.toReversed());
    assert(readCount <= offsets.length / 3 + 200 * runs.length, `${readCount} reads`);
  }));
});

Deno.test("a search says what retention removed, waits for news, and refuses what makes no sense", async () => {
  using sim = await brokerWith([range(10)]);
  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, offset: 7 }] }];
  await sim.client.call(deleteRecordsApi, { topics, timeoutMs: 1000 });
  const page = await search(sim, "partition=0&offset=2");
  assert.deepEqual([valuesIn(page), page.skipped], [[7, 8, 9], { 0: 5 }]);
  assert.deepEqual(valuesIn(await search(sim, "partition=0&offset=9&order=newest")), [8, 7]);
  const waiting = search(sim, `cursor=${page.cursor}&timeout=5000`);
  await sim.client.produce("orders", ["10"]);
  assert.deepEqual(valuesIn(await waiting), [10]);

  const refuses = (code, message, query) => sim.http.refuses(code, message, "GET", `/topics/orders/search?${query}`);
  await refuses(41601, /ends at 11/, "partition=0&offset=12");
  await refuses(40001, /offset goes with partition/, "offset=1");
  await refuses(40001, /timeout goes with cursor/, "timeout=1");
  await refuses(40001, /limit/, "limit=1001");
  await refuses(40402, /no partition 1/, "partition=1");
});

Deno.test("a write with create=false makes no topic", async () => {
  using sim = await brokerWith([[]]);
  await sim.http.post("/topics/orders/records?create=false", "1");
  await sim.http.refuses(40401, /gone/, "POST", "/topics/gone/records?create=false", "1");
  assert.deepEqual(await sim.http.get("/topics"), ["orders"]);
});
