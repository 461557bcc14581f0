import assert from "node:assert/strict";
import { request } from "node:http";
import { partitionForKey } from "../../../protocol/partitioner.ts";
import { encodeBatch } from "../../../protocol/records.ts";
import { realBroker } from "../../support/real.ts";
import { utf8 } from "../../support/records.ts";
import { brokerWith } from "./support.ts";

const mediaType = (format) => `application/vnd.kafka.${format}.v2+json`;

async function call(broker, path, init?) {
  const response = await fetch(broker.httpUrl + path, init);
  const text = await response.text();
  return { status: response.status, text, body: JSON.parse(text) };
}

function post(broker, topic, body, type = "application/json") {
  const text = typeof body === "string" ? body : JSON.stringify({ records: body });
  return call(broker, `/topics/${topic}`, { method: "POST", headers: { "content-type": type }, body: text });
}

const read = (broker, topic, query = "offset=0", accept = "*/*") =>
  call(broker, `/topics/${topic}/partitions/0/records?${query}`, { headers: { accept } });

Deno.test("records that are posted are read back, over HTTP and over Kafka", async () => {
  await using broker = await realBroker();
  assert.equal((await call(broker, "/healthz")).status, 200);
  assert.equal((await call(broker, "/readyz")).status, 200);
  const headers = [{ key: "trace", value: "AQI=" }];
  const posted = await post(broker, "orders", [{ key: "k", value: { n: 1 }, headers, timestamp: 5 }, { value: null }]);
  assert.deepEqual(posted.body.offsets.map(({ partition, offset }) => [partition, offset]), [[0, 0], [0, 1]]);
  const { body } = await read(broker, "orders");
  assert.deepEqual(body[0], {
    topic: "orders",
    key: "k",
    value: { n: 1 },
    partition: 0,
    offset: 0,
    timestamp: 5,
    headers,
  });
  assert.deepEqual((await read(broker, "orders", "offset=1")).body.map(({ value }) => value), [null]);
  assert.deepEqual((await call(broker, "/topics")).body, ["orders"]);
  assert.deepEqual(await (await broker.connect()).readAll("orders"), ['{"n":1}', null]);
});

Deno.test("no number or order of keys is altered, and a BOM or CRLF changes nothing", async () => {
  await using broker = await realBroker();
  const value = '{"id":12345678901234567890,"price":1.10,"2":[{}," a\\" ,"],"1":1e-400,"__proto__":-0}';
  assert.equal(
    (await post(broker, "orders", `\uFEFF{"records":\r\n[ {"partition":0.0, "value" : ${value} }]}\r\n`)).status,
    200,
  );
  assert((await read(broker, "orders")).text.includes(`"value":${value},`));
});

Deno.test("each format stores exactly its bytes, and a record in another format neither fails nor garbles a read", async () => {
  await using broker = await realBroker();
  await post(broker, "mixed", [{ value: "/wA=" }], mediaType("binary"));
  await post(broker, "mixed", [{ value: 'not "json"' }, { value: "[1]" }], mediaType("text"));
  const values = async (accept) => (await read(broker, "mixed", "", accept)).body.map((r) => [r.value, r.value_format]);
  assert.deepEqual(await values(mediaType("json")), [["/wA=", "binary"], ['not "json"', "text"], [[1], undefined]]);
  assert.deepEqual(await values(mediaType("text")), [["/wA=", "binary"], ['not "json"', undefined], [
    "[1]",
    undefined,
  ]]);
  assert.deepEqual((await values(mediaType("binary"))).map(([value]) => value), [
    "/wA=",
    btoa('not "json"'),
    btoa("[1]"),
  ]);
});

Deno.test("a key decides the partition, and the reply follows the order of the request", async () => {
  await using broker = await realBroker({ "num.partitions": "5" });
  const keys = [..."abcdefgh"];
  const { body } = await post(broker, "orders", keys.map((key) => ({ key, value: key })), mediaType("text"));
  assert.deepEqual(body.offsets.map(({ partition }) => partition), keys.map((key) => partitionForKey(utf8(key), 5)));
});

Deno.test("a body larger than one batch is stored in order, and a record over max_bytes is still returned", async () => {
  await using broker = await realBroker();
  const { body } = await post(broker, "big", Array(5).fill({ value: "x".repeat(600_000) }));
  assert.deepEqual(body.offsets.map(({ offset }) => offset), [0, 1, 2, 3, 4]);
  assert.deepEqual((await read(broker, "big", "offset=3&max_bytes=1")).body.map(({ offset }) => offset), [3]);
});

Deno.test("a read with a timeout waits for the next record", async () => {
  await using broker = await realBroker();
  const client = await broker.connect();
  await client.createTopic("orders");
  const waiting = read(broker, "orders", "offset=0&timeout=60000");
  await client.produce("orders", encodeBatch([{ key: null, value: utf8("7"), timestamp: 1 }], { codec: 1 }));
  assert.equal((await waiting).body[0].value, 7);
});

Deno.test("a bad request names its cause and stores none of its records", async () => {
  await using broker = await realBroker();
  await (await broker.connect()).createTopic("orders");
  const good = { value: 1 };
  for (
    const [code, message, response] of [
      [41501, /Content-Type: application\/json/, post(broker, "orders", [good], mediaType("avro"))],
      [40001, /not JSON/, post(broker, "orders", "{")],
      [42201, /records/, post(broker, "orders", "{}")],
      [42201, /records\[1\].*vaule/, post(broker, "orders", [good, { vaule: 1 }])],
      [42201, /records\[0\]\.value/, post(broker, "orders", [{ value: "%" }], mediaType("binary"))],
      [42201, /value_schema_id/, post(broker, "orders", '{"records":[{"value":1}],"value_schema_id":3}')],
      [42201, /records\[0\]/, post(broker, "orders", [[1, { value: 2 }], good])],
      [40402, /no partition 5/, post(broker, "unmade", [{ ...good, partition: 5 }])],
      [40402, /no partition 1/, post(broker, "orders", [good, { ...good, partition: 1 }])],
      [41301, /records\[1\].*max.message.bytes/, post(broker, "orders", [good, { value: "x".repeat(2 << 20) }])],
      [40001, /not allowed/, post(broker, "..%2Fx", [good])],
      [40001, /internal/, post(broker, "__consumer_offsets", [good])],
      [40401, /does not exist/, read(broker, "nowhere")],
      [40001, /offset: expected a whole number/, read(broker, "orders", "offset=-1")],
      [41601, /starts at 0, and 0 is next/, read(broker, "orders", "offset=5")],
      [40601, /Accept/, read(broker, "orders", "offset=0", "text/csv")],
      [40400, /GET \/topics/, call(broker, "/nothing")],
    ]
  ) {
    const { status, body } = await response;
    assert.deepEqual([status, body.error_code], [Math.floor(code / 100), code], body.message);
    assert.match(body.message, message);
  }
  assert.deepEqual((await read(broker, "orders")).body, []);
  assert.deepEqual((await call(broker, "/topics")).body, ["orders"]);
});

Deno.test("a broker on loopback does not answer to a web page's own name for it", async () => {
  await using broker = await realBroker();
  const status = await new Promise((resolve) =>
    request(
      `${broker.httpUrl}/topics`,
      { headers: { host: "shop.example" }, agent: false },
      (response) => response.resume().on("end", () => resolve(response.statusCode)),
    ).end()
  );
  assert.equal(status, 403);
});

Deno.test("first posts to a new topic all succeed, however they overlap", async () => {
  await using broker = await realBroker({ "num.partitions": 20 });
  const responses = [];
  for (let i = 0; i < 20; i++) {
    responses.push(post(broker, "orders", [{ value: i }]));
    await call(broker, "/healthz");
  }
  assert.deepEqual(new Set((await Promise.all(responses)).map(({ status }) => status)), new Set([200]));
});

Deno.test("a record that has rotted on disk is reported, not served", async () => {
  await using broker = await realBroker();
  for (const amount of [100, 200]) await post(broker, "orders", [{ value: amount }]);
  const path = `${broker.dataDir}/orders-0/00000000000000000000.log`;
  const bytes = Deno.readFileSync(path);
  bytes[bytes.length - 2] ^= 1;
  Deno.writeFileSync(path, bytes);
  assert.deepEqual((await read(broker, "orders")).body.map(({ value }) => value), [100]);
  assert.match((await read(broker, "orders", "offset=1")).body.message, /at offset 1 of .* is damaged/);
});

Deno.test("a body with a flood of values is refused before it is parsed, and commas in strings do not count", async () => {
  await using broker = await realBroker();
  assert.match((await post(broker, "orders", Array(300_000).fill(0))).body.message, /250000 JSON values/);
  assert.equal((await post(broker, "orders", [{ value: '",'.repeat(300_000) }])).status, 200);
});

Deno.test("members beside records change nothing of what is stored", async () => {
  using sim = await brokerWith([[]]);
  const records = [{ value: "null" }, { value: "a" }];
  await sim.http.post("/topics/orders", { key_schema_id: null, records, value_schema_id: null });
  await sim.http.post("/topics/orders", { records: [{ value: { b: 1 } }], value_schema_id: null });
  const stored = await sim.http.get("/topics/orders/records?format=text");
  assert.deepEqual(stored.records.map(({ value }) => value), ['"null"', '"a"', '{"b":1}']);
});
