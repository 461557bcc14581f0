import assert from "node:assert/strict";
import * as fc from "fast-check";
import { joinAddressLists } from "../../cli/address_lists.ts";
import { balanced } from "../../cli/cluster/balance.ts";
import { settingsIn } from "../../cli/configs/actions.ts";
import { lineFormatter } from "../../cli/consume/line_format.ts";
import { oneLine } from "../../cli/one_line.ts";
import { Latencies } from "../../cli/perf/meter.ts";
import { LineSplitter } from "../../cli/produce/lines.ts";
import { recordToJson } from "../../cli/record_json.ts";
import { explain } from "../../cli/remedies.ts";
import { time } from "../../cli/values.ts";
import { parseServers } from "../../protocol/client/options.ts";
import { errorOf } from "../../protocol/client/refusals.ts";
import { ErrorCode } from "../../protocol/errors.ts";

const SEED = { seed: 1 };

Deno.test("lines are the same wherever the chunks end", () => {
  const texts = fc.string({ unit: fc.constantFrom("a", "é", "\r", "\n", "\uFEFF") });
  fc.assert(
    fc.property(texts, fc.integer({ min: 1, max: 5 }), (text, step) => {
      const [bytes, splitter, lines] = [new TextEncoder().encode(text), new LineSplitter(1000), []];
      for (let at = 0; at < bytes.length; at += step) lines.push(...splitter.split(bytes.subarray(at, at + step)));
      const expected = text.replace(/^\uFEFF/, "").split(/\r?\n/);
      if (expected.at(-1) === "") expected.pop();
      const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
      assert.deepEqual([...lines, ...splitter.rest()].map((line) => decoder.decode(line)), expected);
    }),
    SEED,
  );
});

Deno.test("consume writes the JSON that dump-log shows, with all escaped that could command a terminal", () => {
  const unit = fc.constantFrom(...'a"\\\n\0\x1b\x7f\x85é\u061c\u2028\u202e\ufeff😀');
  const field = fc.oneof(
    fc.string({ unit }).map((text) => new TextEncoder().encode(text)),
    fc.uint8Array({ maxLength: 2 }),
  );
  const record = fc.record({
    offset: fc.maxSafeNat(),
    timestamp: fc.maxSafeInteger(),
    key: fc.option(field),
    value: fc.option(field),
    headers: fc.array(fc.record({ key: field, value: fc.option(field) }), { maxLength: 2 }),
  });
  const format = lineFormatter({ json: true }, false);
  fc.assert(
    fc.property(fc.array(record, { maxLength: 3 }), (records) => {
      const place = { topic: "t", partition: 3 };
      assert.equal(
        Array.from(format({ ...place, records }), (chunk) => new TextDecoder().decode(chunk)).join(""),
        records.map((record) => `${oneLine(JSON.stringify({ ...place, ...recordToJson(record) }))}\n`).join(""),
      );
    }),
    { ...SEED, numRuns: 500 },
  );
});

Deno.test("what came before an unreadable record is written", () => {
  const records = (function* () {
    yield { value: Uint8Array.of(97) };
    throw new Error("unreadable");
  })();
  const chunks = lineFormatter({}, false)({ records });
  assert.deepEqual([...chunks.next().value], [97, 10]);
  assert.throws(() => chunks.next(), /unreadable/);
});

Deno.test("a balanced cluster is even, copies no more than it must, and stays as it is", () => {
  const clusters = fc.tuple(fc.integer({ min: 3, max: 7 }), fc.integer({ min: 1, max: 3 })).chain(([size, factor]) => {
    const ids = Array.from({ length: size }, (_, at) => at + 1);
    const replicas = fc.shuffledSubarray(ids.slice(0, Math.max(3, size - 2)), { minLength: factor, maxLength: factor });
    return fc.tuple(fc.constant(ids), fc.array(replicas, { maxLength: 40, size: "max" }));
  });
  fc.assert(
    fc.property(clusters, ([ids, lists]) => {
      const nodes = ids.map((nodeId) => ({ nodeId, rack: null }));
      const before = lists.map((replicas, partition) => ({ topic: `t${partition % 3}`, partition, replicas }));
      const after = balanced(before, nodes);
      const loads = (placed, take) =>
        ids.map((id) => placed.filter(({ replicas }) => replicas.slice(0, take).includes(id)).length);
      for (const counts of [loads(after, 3), loads(after, 1)]) assert(Math.max(...counts) - Math.min(...counts) <= 1);
      after.forEach(({ replicas }, at) => assert.equal(new Set(replicas).size, lists[at].length));
      const copies = after.flatMap(({ replicas }, at) => replicas.filter((id) => !lists[at].includes(id))).length;
      assert.equal(
        copies,
        loads(after, 3).reduce((sum, load, at) => sum + Math.max(0, load - loads(before, 3)[at]), 0),
      );
      assert.deepEqual(balanced(after, nodes), after);
    }),
    SEED,
  );
});

Deno.test("balancing keeps a partition in as many racks", () => {
  const nodes = [{ nodeId: 1, rack: "a" }, { nodeId: 2, rack: "b" }, { nodeId: 3, rack: "b" }];
  const partitions = [0, 1, 2, 3].map((partition) => ({ topic: "t", partition, replicas: [1, 2] }));
  assert.deepEqual(balanced(partitions, nodes).map(({ replicas }) => replicas.toSorted().join()).sort(), [
    "1,2",
    "1,2",
    "1,3",
    "1,3",
  ]);
});

Deno.test("a time is UTC unless it has a zone, and nothing doubtful is one", () => {
  const parse = time("--time");
  const eight = Date.UTC(2030, 0, 31, 8);
  for (const text of ["2030-01-31T08:00:00.000", "2030-01-31 08:00", "2030-01-31T09:00+01:00", `${eight}`]) {
    assert.equal(parse(text), eight);
  }
  assert.deepEqual(["earliest", "-1", "1", "2030-01-31"].map(parse), [-2, -1, 1, Date.UTC(2030, 0, 31)]);
  for (const text of ["1896076800", "2030-02-30", "31/01/2030", "-5", "yesterday", ""]) {
    assert.throws(() => parse(text), /--time: Cannot use/, text);
  }
});

Deno.test("a list of brokers may have spaces, whether or not the shell has split it there", () => {
  for (const list of ["a:1, b:2, [::1]:3", "a:1 ,b:2 ,[::1]:3", "a:1 , b:2 , [::1]:3"]) {
    assert.deepEqual(joinAddressLists(`--peers ${list} orders`.split(" ")), ["--peers", "a:1,b:2,[::1]:3", "orders"]);
    assert.deepEqual(parseServers(`${list}, `).map(({ port }) => port), [1, 2, 3]);
  }
  for (const line of ["--bootstrap-server a:1, orders", "--key-separator , --broker-list a:1", "--topic a:0 b:1"]) {
    assert.deepEqual(joinAddressLists(line.split(" ")), line.split(" "));
  }
});

Deno.test("a list of settings may hold lists", () => {
  assert.deepEqual(
    settingsIn("a=1,b=[x,y=2], c=compact,delete,d="),
    [["a", "1"], ["b", "x,y=2"], ["c", "compact,delete"], ["d", ""]],
  );
});

Deno.test("percentiles are at most 1% too high", () => {
  const latencies = new Latencies();
  for (let latencyMs = 1; latencyMs <= 1000; latencyMs++) latencies.add(latencyMs);
  for (const exact of [500, 990, 1000]) {
    const found = latencies.percentile(exact / 1000);
    assert(exact <= found && found <= Math.min(1000, exact * 1.01), `${found}`);
  }
});

Deno.test("a refusal by policy names the memory budget, unless the broker gave its reason", () => {
  const lineFor = (errorMessage) => explain(errorOf({ errorCode: ErrorCode.PolicyViolation, errorMessage }), "consume");
  assert.match(lineFor(null), /^Cannot consume: .*memory\.max\.bytes.*; rivulet cluster status/);
  assert.equal(lineFor("Too many users; remove some"), "Cannot consume: Too many users; remove some");
});
