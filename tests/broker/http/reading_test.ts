import assert from "node:assert/strict";
import { poll } from "../../../broker/access/page_reader.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { joinGroupApi } from "../../../protocol/messages/join_group.ts";
import { encodeBatch } from "../../../protocol/records.ts";
import { utf8 } from "../../support/records.ts";
import { subscription } from "../groups/wire.ts";
import { brokerWith, valuesOf } from "./support.ts";

const PATH = "/topics/orders/records";
const IN_GROUP = `${PATH}?group=billing`;
const commit = (sim, { cursor }) => sim.http.post("/groups/billing/commit", { cursor });

Deno.test("one cursor pages through all partitions, those added later too", async () => {
  using sim = await brokerWith([[1, 2, 3], [], [4, 5]]);
  const seen = [];
  let page = await sim.http.get(`${PATH}?limit=2`);
  for (; page.records.length > 0; page = await sim.http.get(`${PATH}?limit=2&cursor=${page.cursor}`)) {
    seen.push(...page.records);
  }
  assert.deepEqual(valuesOf(seen), [1, 2, 3, 4, 5]);
  await sim.http.patch("/topics/orders", { partitions: 4 });
  const waiting = sim.http.get(`${PATH}?cursor=${page.cursor}&timeout=60000`);
  await sim.sleep(5000);
  await sim.http.post(`${PATH}?partition=3`, "6");
  assert.deepEqual(valuesOf(await waiting), [6]);
});

Deno.test("a read starts at the end, a time or an offset", async () => {
  using sim = await brokerWith([[], []]);
  for (const hour of [1, 2, 3, 4]) {
    await sim.http.post(`${PATH}?partition=${hour % 2}&timestamp=${Date.UTC(2030, 0, 1, hour)}`, `${hour}`);
  }
  const from = async (query) => valuesOf(await sim.http.get(`${PATH}?${query}`));
  assert.deepEqual(await from("from=2030-01-01T03:00:00Z"), [3, 4]);
  assert.deepEqual(await from("from=2030-01-01T03:00:00+01:00"), [2, 3, 4]);
  assert.deepEqual(await from(`from=${Date.UTC(2031, 0)}`), []);
  assert.deepEqual(await from("partition=1&offset=1"), [3]);
  const { cursor } = await sim.http.get(`${PATH}?from=latest`);
  await sim.http.post(PATH, "5");
  assert.deepEqual(await from(`cursor=${cursor}`), [5]);
  for (const time of ["1893456000", "2030-01-01T03:00:00", "yesterday"]) {
    await sim.http.refuses(40001, /from: expected earliest/, "GET", `${PATH}?from=${time}`);
  }
  await sim.http.refuses(41601, /out of range/, "GET", `${PATH}?partition=0&offset=9`);
});

Deno.test("a page is bounded by what its records expand to", async () => {
  using sim = await brokerWith([[]]);
  const records = Array(100).fill({ key: null, value: utf8("1".repeat(100_000)), timestamp: 1 });
  await sim.client.produce("orders", encodeBatch(records, { codec: 1 }));
  assert.equal((await sim.http.get(`${PATH}?format=text`)).records.length, 10);
  assert.equal((await sim.http.get(`${PATH}?format=text&max_bytes=1`)).records.length, 1);
});

Deno.test("a cursor tells what retention took from it, and is refused for a topic that was made again", async () => {
  using sim = await brokerWith([[1, 2, 3, 4]]);
  const { cursor } = await sim.http.get(`${PATH}?limit=1`);
  await sim.client.call(deleteRecordsApi, {
    topics: [{ name: "orders", partitions: [{ offset: 3 }] }],
    timeoutMs: 1000,
  });
  const page = await sim.http.get(`${PATH}?cursor=${cursor}`);
  assert.deepEqual([valuesOf(page), page.skipped], [[4], { 0: 2 }]);
  await sim.http.delete("/topics/orders");
  await sim.http.post(PATH, "5");
  await sim.http.refuses(40901, /deleted/, "GET", `${PATH}?cursor=${cursor}`);
  await sim.http.refuses(40001, /not a cursor/, "GET", `${PATH}?cursor=${cursor.slice(1)}`);
});

Deno.test("two scripts in a group share the work, and what one never commits is read again", async () => {
  using sim = await brokerWith([[1, 2], [3, 4]]);
  const first = await sim.http.get(`${IN_GROUP}&limit=2`);
  const second = await sim.http.get(IN_GROUP);
  assert.deepEqual(valuesOf([...first.records, ...second.records]), [1, 2, 3, 4]);
  const third = await sim.http.get(IN_GROUP);
  assert.deepEqual([third.records, third.leased], [[], [0, 1]]);
  await commit(sim, first);
  const again = await sim.http.get(`${IN_GROUP}&timeout=60000`);
  assert.deepEqual(again.records, second.records);
  await commit(sim, again);
  await sim.cutPowerAndRestart();
  assert.deepEqual((await sim.http.get(IN_GROUP)).records, []);
});

Deno.test("a cursor keeps its lease, and a late commit does not move the group back", async () => {
  using sim = await brokerWith([[1, 2, 3]]);
  const first = await sim.http.get(`${IN_GROUP}&limit=1`);
  await sim.sleep(20_000);
  const second = await sim.http.get(`${IN_GROUP}&limit=1&cursor=${first.cursor}`);
  assert.deepEqual(valuesOf(second), [2]);
  await sim.sleep(20_000);
  assert.deepEqual((await sim.http.get(IN_GROUP)).leased, [0]);
  await commit(sim, second);
  await commit(sim, first);
  assert.deepEqual(valuesOf(await sim.http.get(IN_GROUP)), [3]);
});

Deno.test("a new group that starts at the end misses nothing between its reads", async () => {
  using sim = await brokerWith([[1]]);
  assert.deepEqual(valuesOf(await sim.http.get(`${IN_GROUP}&from=latest`)), []);
  await sim.http.post(PATH, "2");
  assert.deepEqual(valuesOf(await sim.http.get(`${IN_GROUP}&from=latest`)), [2]);
});

Deno.test("a group with Kafka consumers answers 409", async () => {
  using sim = await brokerWith([[1]]);
  const page = await sim.http.get(IN_GROUP);
  const protocols = [{ name: "range", metadata: subscription("orders") }];
  const join = {
    groupId: "billing",
    sessionTimeoutMs: 30_000,
    rebalanceTimeoutMs: 30_000,
    protocolType: "consumer",
    protocols,
  };
  assert.equal((await sim.client.call(joinGroupApi, join, 3)).errorCode, ErrorCode.None);
  await sim.http.refuses(40901, /Kafka consumers/, "GET", IN_GROUP);
  await sim.http.refuses(40901, /Kafka consumers/, "POST", `/groups/billing/commit?cursor=${page.cursor}`);
  await sim.http.refuses(40901, /Kafka consumers/, "POST", "/groups/billing/reset", { topic: "orders", to: "latest" });
  await sim.http.refuses(40901, /Kafka consumers/, "DELETE", "/groups/billing");
  assert.equal((await sim.http.get("/groups/billing")).members.length, 1);
});

async function* eventsOf(response) {
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    for (const event of text.split("\n\n")) {
      const data = Array.from(event.matchAll(/^data: (.*)$/gm), ([, line]) => line).join("\n");
      if (data) yield { id: /^id: (.*)$/m.exec(event)?.[1], ...JSON.parse(data) };
    }
  }
}

Deno.test("a stream tails, resumes from any event, and is not fooled by line ends in a record", async () => {
  using sim = await brokerWith([[1, 2], [3]]);
  const open = async (headers = {}) =>
    eventsOf(await sim.http.send("GET", PATH, undefined, { accept: "text/event-stream", ...headers }));
  const events = await open();
  const { value: first } = await events.next();
  await events.return();

  const resumed = await open({ "last-event-id": first.id });
  const next = async () => (await resumed.next()).value;
  assert.deepEqual(valuesOf([first, await next(), await next()]), [1, 2, 3]);
  const waiting = next();
  await sim.sleep(25_000);
  await sim.http.post(PATH, "[4,\r\n\r\n5]");
  assert.deepEqual((await waiting).value, [4, 5]);
  await sim.http.delete("/topics/orders");
  assert.equal((await next()).error_code, 40901);
  assert.equal(await next(), undefined);
});

Deno.test("a wait with no leader to wait at sleeps to its very end", async () => {
  for (const waitMs of [1, 200, 1000]) {
    let [nowMs, rounds] = [0, 0];
    const clock = {
      monotonicMs: () => nowMs,
      after(delayMs, wake) {
        nowMs += delayMs;
        queueMicrotask(wake);
        return { [Symbol.dispose]() {} };
      },
    };
    await poll({ host: { clock }, router: { closed: new AbortController().signal } }, waitMs, () => false, () => {
      assert(++rounds < 30, `spins at ${nowMs} of ${waitMs} ms`);
      return Promise.resolve([]);
    });
    assert.equal(nowMs, waitMs);
  }
});

Deno.test("a stream's page is bounded although each event names every partition", async () => {
  using sim = await brokerWith(Array.from({ length: 200 }, () => Array(100).fill(1)));
  const { body } = await sim.http.send("GET", PATH, undefined, { accept: "text/event-stream" });
  const chunks = body.values();
  const { value: first } = await chunks.next();
  await chunks.return();
  assert(first.length > 10_000 && first.length < 5_000_000, `${first.length} bytes`);
});

Deno.test("a stream whose reads are refused at once pauses between them", async () => {
  using sim = await brokerWith([[]]);
  const { body } = await sim.http.send("GET", PATH, undefined, { accept: "text/event-stream" });
  const chunks = body.values();
  await chunks.next();
  let reads = 0;
  sim.broker.services.router.listOffsets = () => {
    reads++;
    return Promise.reject(new KafkaError(ErrorCode.KafkaStorageError, "orders-0 is being mended"));
  };
  let isOver = false;
  sim.sleep(2000).then(() => isOver = true);
  while (!isOver) await chunks.next();
  await chunks.return();
  assert(reads > 0 && reads < 10, `${reads} reads`);
});

Deno.test("a cursor from before a reset neither skips nor undoes it, also after a restart", async () => {
  using sim = await brokerWith([[1, 2], [3]]);
  let page = await sim.http.get(IN_GROUP);
  for (const [partition, again] of [[0, [1, 2]], [1, [3]], [undefined, [1, 2, 3]]]) {
    await commit(sim, page);
    assert.equal((await sim.http.get("/groups/billing")).lag, 0);
    await sim.http.post("/groups/billing/reset", { topic: "orders", partition, to: "earliest" });
    await sim.cutPowerAndRestart();
    await commit(sim, page);
    assert.equal((await sim.http.get("/groups/billing")).lag, again.length);
    page = await sim.http.get(`${IN_GROUP}&cursor=${page.cursor}`);
    assert.deepEqual(valuesOf(page), again);
  }
});

Deno.test("a group's stream follows a reset, and its ids commit afterwards", async () => {
  using sim = await brokerWith([[1, 2]]);
  const events = eventsOf(await sim.http.send("GET", IN_GROUP, undefined, { accept: "text/event-stream" }));
  const next = async () => (await events.next()).value;
  assert.deepEqual(valuesOf([await next(), await next()]), [1, 2]);
  await sim.http.post("/groups/billing/reset", { topic: "orders", to: "earliest" });
  const again = await next();
  await commit(sim, { cursor: again.id });
  assert.deepEqual([again.value, (await sim.http.get("/groups/billing")).lag], [1, 1]);
  await events.return();
});

Deno.test("a group's cursor neither reads nor commits in another group", async () => {
  using sim = await brokerWith([[1, 2]]);
  const { cursor } = await sim.http.get(`${PATH}?group=billing`);
  await sim.http.refuses(40901, /another group/, "POST", `/groups/audit/commit?cursor=${cursor}`);
  await sim.http.refuses(40901, /another group/, "GET", `${PATH}?group=audit&cursor=${cursor}`);
  assert.deepEqual(valuesOf(await sim.http.get(`${PATH}?group=audit`)), [1, 2]);
});

Deno.test("more readers at once than may put a page together all get theirs", async () => {
  using sim = await brokerWith([[1, 2], [3]]);
  const pages = await Promise.all(Array.from({ length: 20 }, () => sim.http.get(PATH)));
  assert.deepEqual(pages.map(valuesOf), Array(20).fill([1, 2, 3]));
});
