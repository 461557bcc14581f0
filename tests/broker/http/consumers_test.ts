import assert from "node:assert/strict";
import { compilePattern } from "../../../broker/base/patterns.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { brokerWith, valuesOf } from "./support.ts";

// Virtual time would run on while the library loads.
await compilePattern("");

const at = (offset, partition = 0) => ({ topic: "orders", partition, offset });
const FIRST = { partitions: [{ topic: "orders", partition: 0 }] };

async function consumer(sim, name, settings = {}, subscription = { topics: ["orders"] }) {
  const body = { name, "format": "json", "auto.offset.reset": "earliest", ...settings };
  const base = new URL((await sim.http.post("/consumers/billing", body)).base_uri).pathname;
  if (subscription) await sim.http.post(`${base}/subscription`, subscription);
  return {
    base,
    post: (path, body?) => sim.http.post(base + path, body),
    poll: async (query = "") => valuesOf(await sim.http.get(`${base}/records${query}`)),
    committed: async () => (await sim.http.get(`${base}/offsets`)).offsets.map(({ offset }) => offset),
  };
}

Deno.test("the first poll has records, and the next one commits them", async () => {
  using sim = await brokerWith([[1, 2], [3]]);
  const one = await consumer(sim, "one");
  assert.deepEqual([await one.poll(), await one.committed()], [[1, 2, 3], []]);
  assert.deepEqual([await one.poll(), await one.committed()], [[], [2, 1]]);
});

Deno.test("each proxy's commit means what it does there", async () => {
  for (
    const [settings, body, committed] of [
      [{ "auto.commit.enable": "false" }, { offsets: [at(1)] }, 2],
      [{ "auto.commit.enable": "false" }, { offsets: [at(3)] }, 3],
      [{ "auto.commit.enable": "false" }, { partitions: [at(1)] }, 1],
      [{ "enable.auto.commit": false }, { offsets: [at(1)] }, 1],
      [{ "enable.auto.commit": false }, undefined, 3],
    ]
  ) {
    using sim = await brokerWith([[1, 2, 3]]);
    const one = await consumer(sim, "one", settings);
    await one.poll();
    await one.post("/offsets", body);
    assert.deepEqual(await one.committed(), [committed], JSON.stringify([settings, body]));
  }
});

Deno.test("a consumer that starts at the end gets what comes after it subscribed", async () => {
  using sim = await brokerWith([[1]]);
  const one = await consumer(sim, "one", { "auto.offset.reset": undefined }, { topic_pattern: "ord.*" });
  await sim.http.post("/topics/orders/records", "2");
  await sim.http.post("/topics/ordinary/records", "3");
  await sim.http.post("/topics/other/records", "4");
  assert.deepEqual(await one.poll(), [2, 3]);
});

Deno.test("assign and seek", async () => {
  using sim = await brokerWith([[1, 2, 3], [4]]);
  const one = await consumer(sim, "one", {}, null);
  await sim.http.refuses(40901, /subscription/, "GET", `${one.base}/records`);
  await one.post("/assignments", FIRST);
  assert.deepEqual(await sim.http.get(`${one.base}/assignments`), FIRST);
  await one.post("/positions", { offsets: [at(1)] });
  assert.deepEqual(await one.poll(), [2, 3]);
  await one.post("/positions/beginning", FIRST);
  assert.deepEqual(await one.poll("?max_bytes=1"), [1]);
  await one.post("/positions/end", FIRST);
  assert.deepEqual(await one.poll(), []);
});

Deno.test("consumers share the work, and an idle one is deleted and gives its share up", async () => {
  using sim = await brokerWith([[1], [2]]);
  const [one, two] = [await consumer(sim, "one"), await consumer(sim, "two")];
  const taken = await one.poll("?max_bytes=1");
  assert.deepEqual([...taken, ...await two.poll()].sort(), [1, 2]);
  for (let minute = 0; minute < 4; minute++) assert.deepEqual(await two.poll("?timeout=60000"), []);
  await sim.sleep(61_000);
  assert.deepEqual(await two.poll(), taken);
  await sim.http.refuses(40403, /create it again/, "GET", `${one.base}/records`);
});

Deno.test("a consumer outlives a power cut, until it is deleted", async () => {
  using sim = await brokerWith([[1]]);
  const one = await consumer(sim, "one");
  await sim.cutPowerAndRestart();
  await sim.http.refuses(40902, /already has/, "POST", "/consumers/billing", { name: "one" });
  await sim.http.refuses(40601, /json format/, "GET", `${one.base}/records`, undefined, {
    accept: "application/vnd.kafka.binary.v2+json",
  });
  assert.deepEqual(await one.poll(), [1]);
  await sim.http.delete(one.base);
  await sim.cutPowerAndRestart();
  await sim.http.refuses(40403, /no consumer/, "GET", `${one.base}/records`);
  assert.equal((await sim.http.get("/groups/billing")).lag, 0);
});

Deno.test("a commit of the next offset that is sent twice skips nothing", async () => {
  using sim = await brokerWith([[1, 2, 3]]);
  const one = await consumer(sim, "one", { "auto.commit.enable": "false" });
  await one.poll();
  await one.post("/offsets", { offsets: [at(3)] });
  await sim.http.post("/topics/orders/records", "4");
  await one.post("/offsets", { offsets: [at(3)] });
  assert.deepEqual(await one.poll(), [4]);
});

Deno.test("committing what was read before a seek does not undo the seek", async () => {
  using sim = await brokerWith([[1, 2, 3]]);
  const one = await consumer(sim, "one", { "auto.commit.enable": "false" });
  await one.poll();
  await one.post("/positions/beginning", FIRST);
  await one.post("/offsets", { offsets: [at(2)] });
  assert.deepEqual(await one.poll(), [1, 2, 3]);
  await one.post("/offsets");
  assert.deepEqual(await one.poll(), []);
});

Deno.test("a consumer is created although its coordinator's first answer is lost", async () => {
  using sim = await brokerWith([[1]]);
  const { peers } = sim.broker.services;
  const callSelf = peers.callSelf.bind(peers);
  let calls = 0;
  peers.callSelf = async (method, request) => {
    const answer = await callSelf(method, request);
    if (request?.operation === "create" && ++calls === 1) throw new KafkaError(ErrorCode.RequestTimedOut, "Lost");
    return answer;
  };
  const one = await consumer(sim, "one");
  assert.deepEqual([calls, await one.poll()], [2, [1]]);
});

Deno.test("a commit or a seek past the end is refused, and the group reads on", async () => {
  using sim = await brokerWith([[1, 2]]);
  const one = await consumer(sim, "one");
  await sim.http.refuses(41601, /orders-0 ends at 2/, "POST", `${one.base}/offsets`, { offsets: [at(7)] });
  await sim.http.refuses(41601, /orders-0 ends at 2/, "POST", `${one.base}/positions`, { offsets: [at(3)] });
  assert.deepEqual(await one.poll(), [1, 2]);
});

Deno.test("a commit is answered as the proxy does for which the script was written", async () => {
  using sim = await brokerWith([[1, 2]]);
  const statusOf = async (name, settings, body) =>
    (await sim.http.call("POST", `${(await consumer(sim, name, settings)).base}/offsets`, body)).status;
  assert.equal(await statusOf("confluent", {}, { offsets: [at(1)] }), 200);
  assert.equal(await statusOf("redpanda", {}, { partitions: [at(1)] }), 204);
  assert.equal(await statusOf("strimzi", { "enable.auto.commit": false }, { offsets: [at(1)] }), 204);
});

for (const autoCommit of ["true", "false"]) {
  Deno.test(`a commit means the same at a new coordinator (auto-commit ${autoCommit})`, async () => {
    for (const [offset, isReadAgain] of [[2, false], [3, false], [3, true]]) {
      using sim = await brokerWith([[1, 2, 3]]);
      const one = await consumer(sim, "one", { "auto.commit.enable": autoCommit });
      await one.poll();
      await sim.http.post("/topics/orders/records", "4");
      await sim.cutPowerAndRestart();
      if (isReadAgain) assert.deepEqual(await one.poll("?max_bytes=1"), [1]);
      await one.post("/offsets", { offsets: [at(offset)] });
      assert.deepEqual(await one.poll(), [4]);
    }
  });
}

Deno.test("a commit of the next offset skips nothing after the consumer has subscribed again", async () => {
  using sim = await brokerWith([[1, 2, 3]]);
  const one = await consumer(sim, "one", { "auto.commit.enable": "false" });
  await one.poll();
  await sim.http.post("/topics/orders/records", "4");
  await one.post("/subscription", { topics: ["orders"] });
  await one.post("/offsets", { offsets: [at(3)] });
  assert.deepEqual(await one.poll(), [4]);
});

const READERS = {
  async "an instance"(sim) {
    const one = await consumer(sim, "one");
    await one.poll();
    return one.poll;
  },
  async "a reader in a group"(sim) {
    const read = () => sim.http.get("/topics/orders/records?group=billing");
    await sim.http.post(`/groups/billing/commit?cursor=${(await read()).cursor}`);
    return async () => valuesOf(await read());
  },
};

for (const [kind, start] of Object.entries(READERS)) {
  Deno.test(`offsets last while ${kind} polls a quiet topic, across restarts, and expire after that`, async () => {
    using sim = await brokerWith([[1, 2]], { settings: { "offsets.retention.minutes": 10 } });
    const poll = await start(sim);
    for (let minute = 1; minute <= 30; minute++) {
      assert.deepEqual(await poll(), [], `in minute ${minute}`);
      await sim.sleep(60_000);
      if (minute % 15 === 0) await sim.restart();
    }
    assert.deepEqual(await poll(), []);
    await sim.sleep(20 * 60_000);
    assert.deepEqual(valuesOf(await sim.http.get("/topics/orders/records?group=billing")), [1, 2]);
  });
}

Deno.test("offsets last as long as an instance, however short their retention", async () => {
  using sim = await brokerWith([[1]], { settings: { "offsets.retention.minutes": 1 } });
  const poll = await READERS["an instance"](sim);
  await poll();
  await sim.sleep(4 * 60_000);
  assert.deepEqual(await poll(), []);
});

Deno.test("a consumer that hangs up while its coordinator notes the page gets that page again", async () => {
  using sim = await brokerWith([[1]]);
  const one = await consumer(sim, "one");
  sim.drive.syncMs = [500, 500];
  const hangUp = new AbortController();
  const request = new Request(`http://box${one.base}/records`, { signal: hangUp.signal });
  const reply = sim.machine.listeners.get(8082).respond(request);
  await sim.sleep(250);
  hangUp.abort();
  await reply;
  assert.deepEqual(await one.poll(), [1]);
});

Deno.test("after a failover, a page of one record is committed by its offset, and not by a repeated commit", async () => {
  for (const [first, second, rest] of [[0, 1, []], [1, 1, [2]]]) {
    using sim = await brokerWith([[1]]);
    const one = await consumer(sim, "one", { "auto.commit.enable": "false" });
    await one.poll();
    await one.post("/offsets", { offsets: [at(first)] });
    await sim.http.post("/topics/orders/records", "2");
    await one.poll();
    await sim.cutPowerAndRestart();
    await one.post("/offsets", { offsets: [at(second)] });
    assert.deepEqual(await one.poll(), rest);
  }
});
