import assert from "node:assert/strict";
import * as fc from "fast-check";
import { LineSplitter } from "../../../broker/http/lines.ts";
import { partitionForKey } from "../../../protocol/partitioner.ts";
import { utf8 } from "../../support/records.ts";
import { brokerWith, NDJSON } from "./support.ts";

const PATH = "/topics/orders/records";

Deno.test("a body is stored byte for byte, where the Java client would put its key", async () => {
  using sim = await brokerWith([[], [], [], [], []]);
  const bytes = Uint8Array.from({ length: 70_000 }, (_, at) => at * 7);
  const partition = partitionForKey(utf8("kasse ü"), 5);
  const reply = await sim.http.post(`${PATH}?key=kasse%20%C3%BC&header=a:1:2&header=b:&timestamp=5`, bytes);
  assert.deepEqual(reply, { partition, offset: 0, last_offset: 0, stored: 1 });
  const raw = await sim.http.send("GET", `/topics/orders/partitions/${partition}/records/0`);
  assert.deepEqual(await raw.bytes(), bytes);
  const [{ key, headers, timestamp }] = (await sim.http.get(`${PATH}?format=text`)).records;
  assert.deepEqual([key, headers, timestamp], [
    "kasse ü",
    [{ key: "a", value: btoa("1:2") }, { key: "b", value: "" }],
    5,
  ]);
});

Deno.test("an empty body is an empty value, and only a tombstone is null", async () => {
  using sim = await brokerWith([[]]);
  await sim.http.post(PATH);
  await sim.http.post(`${PATH}?key=k&tombstone=true`);
  await sim.http.refuses(40001, /no body/, "POST", `${PATH}?tombstone=true`, "1");
  assert.deepEqual(await sim.client.readAll("orders"), ["", null]);
});

Deno.test("lines give the same records with CRLF, a BOM, blank lines or no final newline", async () => {
  using sim = await brokerWith([[]]);
  const lines = ['{"id": 12345678901234567890}', '"ü"', "1.10"];
  const bodies = [
    `${lines.join("\n")}\n`,
    lines.join("\n"),
    `\uFEFF${lines.join("\r\n")}\r\n`,
    `\n \r\n${lines.join("\n\n")}\n\n`,
  ];
  for (const body of bodies) assert.equal((await sim.http.post(PATH, body, NDJSON)).stored, 3);
  assert.deepEqual(await sim.client.readAll("orders"), bodies.flatMap(() => lines));
});

Deno.test("it makes no difference where the chunks of a body end", () => {
  const bytes = utf8("\uFEFF1\r\n\r\n22\n\n333");
  fc.assert(
    fc.property(fc.array(fc.nat(bytes.length)), (cuts) => {
      const ends = [...cuts.sort((a, b) => a - b), bytes.length];
      const splitter = new LineSplitter(100);
      const chunks = [...ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end)), undefined];
      const lines = [];
      for (const chunk of chunks) splitter.split(chunk, (bytes, number) => lines.push({ bytes, number }));
      assert.deepEqual(
        lines,
        [["1", 1], ["22", 3], ["333", 5]].map(([text, number]) => ({ bytes: utf8(text), number })),
      );
    }),
    { seed: 1 },
  );
});

Deno.test("lines are stored while the body is still open, and a quiet sender is given up on", async () => {
  using sim = await brokerWith([[]]);
  const { readable, writable } = new TransformStream();
  const refused = sim.http.refuses(50301, /too long/, "POST", PATH, readable, NDJSON);
  const writer = writable.getWriter();
  for (let count = 1; count <= 3; count++) {
    await writer.write(utf8(`${count}\n`));
    await sim.sleep(100_000);
    assert.equal((await sim.client.readAll("orders")).length, count);
  }
  assert.equal((await refused).stored, 3);
});

Deno.test("a bad line is named, and the reply counts those before it", async () => {
  using sim = await brokerWith([[]]);
  const first = await sim.http.refuses(40001, /Line 4 is not JSON/, "POST", PATH, "1\n\n2\n{\n3\n", NDJSON);
  const second = await sim.http.refuses(
    41301,
    /Line 2.*max.message.bytes/,
    "POST",
    PATH,
    `4\n${"9".repeat(2 << 20)}\n5`,
    NDJSON,
  );
  assert.deepEqual([first.stored, second.stored], [2, 1]);
  assert.deepEqual(await sim.client.readAll("orders"), ["1", "2", "4"]);
});

Deno.test("a mistaken request names its cause, and stores nothing", async () => {
  using sim = await brokerWith([[]]);
  await sim.client.createTopic("prices", { configs: { "cleanup.policy": "compact" } });
  const { refuses } = sim.http;
  await refuses(40001, /"kye".*takes key/, "POST", `${PATH}?kye=1`, "1");
  await refuses(40402, /no partition 1/, "POST", `${PATH}?partition=1`, "1");
  await refuses(41301, /over the limit/, "POST", PATH, new Uint8Array(2 << 20));
  await refuses(41501, /uncompressed/, "POST", PATH, "1", { "content-encoding": "gzip" });
  await refuses(41501, /without \/records/, "POST", PATH, "{}", {
    "content-type": "application/vnd.kafka.json.v2+json",
  });
  await refuses(42201, /no key/, "POST", "/topics/prices/records", "1");
  await refuses(40501, /takes POST, GET, not PUT/, "PUT", PATH, "1");
  assert.deepEqual(await sim.client.readAll("orders"), []);
});

Deno.test("writes that overlap share batches, and each is told its own offset", async () => {
  using sim = await brokerWith([[]]);
  const replies = await Promise.all(Array.from({ length: 200 }, (_, n) => sim.http.post(PATH, `${n}`)));
  const stored = await sim.client.readAll("orders");
  assert.deepEqual(replies.map(({ offset }) => stored[offset]), Array.from(replies.keys(), String));
  assert(sim.broker.services.replicas.partition("orders", 0).log.size < 200 * 20);
});

Deno.test("a timestamp that cannot be stored exactly is refused, and harms no write beside it", async () => {
  using sim = await brokerWith([[]]);
  const path = "/topics/orders/records";
  for (const timestamp of ["9007199254740993", "9999999999999999999"]) {
    await Promise.all([
      sim.http.post(path, "1"),
      sim.http.refuses(40001, /timestamp/, "POST", `${path}?timestamp=${timestamp}`, "2"),
      sim.http.post(path, "3"),
    ]);
  }
});

Deno.test("a form, or a key that is not UTF-8, is refused rather than stored as something else", async () => {
  using sim = await brokerWith([[]]);
  await sim.http.refuses(41501, /--data-binary/, "POST", PATH, new FormData());
  await sim.http.refuses(40001, /not UTF-8/, "POST", `${PATH}?key=caf%E9`, "1");
  assert.deepEqual((await sim.http.get(PATH)).records, []);
});

Deno.test("files that were joined, each with its BOM, give their lines", async () => {
  using sim = await brokerWith([[]]);
  await sim.http.post(PATH, "\uFEFF1\r\n\uFEFF2\r\n", { "content-type": "application/jsonlines" });
  assert.deepEqual((await sim.http.get(PATH)).records.map(({ value }) => value), [1, 2]);
});

Deno.test("as with Confluent, a key alone is a tombstone, and the plain v2 type is binary", async () => {
  using sim = await brokerWith([[]]);
  await sim.http.post("/topics/orders", { records: [{ key: "MQ==" }] }, {
    "content-type": "application/vnd.kafka.v2+json",
  });
  assert.deepEqual((await sim.http.get(PATH)).records.map(({ key, value }) => [key, value]), [[1, null]]);
});
