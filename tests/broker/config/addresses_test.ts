import assert from "node:assert/strict";
import { formatAddress } from "../../../host/mod.ts";
import { fixture, load, refusal } from "./support.ts";

/** Each listener, with what it advertises after an arrow, and then HTTP. */
async function addresses(text, flags = {}) {
  const { listeners, http } = (await load(text, { flags })).config;
  const kafka = listeners.map(({ bind, advertised }) =>
    formatAddress(bind) + (advertised ? ` > ${advertised.host}:${advertised.port}` : "")
  );
  return [...kafka, formatAddress(http)];
}

const TWO_LISTENERS =
  "listeners=inside://[::1]:9092, OUTSIDE://:9094\nlistener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT\n";

Deno.test("the HTTP port follows the Kafka port unless it is set", async () => {
  assert.deepEqual(await addresses("port=9093"), ["127.0.0.1:9093", "127.0.0.1:8083"]);
  assert.deepEqual(await addresses("", { port: 0 }), ["127.0.0.1:0", "127.0.0.1:0"]);
  assert.deepEqual(await addresses("port=1500"), ["127.0.0.1:1500", "127.0.0.1:8082"]);
  assert.deepEqual(await addresses("", { port: 0, httpPort: 8000 }), ["127.0.0.1:0", "127.0.0.1:8000"]);
});

Deno.test("--host beyond loopback needs --allow-anonymous", async () => {
  for (const host of ["0.0.0.0", "::", "", "10.0.0.5", "box.local", "127.0.0.1.example.com"]) {
    assert.match(await refusal("", { flags: { host } }), /^--host: .*add --allow-anonymous/);
  }
  assert.match(await refusal("", { env: { RIVULET_HOST: "0.0.0.0" } }), /^RIVULET_HOST: .*add --allow-anonymous/);
  assert.deepEqual(await addresses("", { host: "0.0.0.0", allowAnonymous: true }), ["0.0.0.0:9092", "0.0.0.0:8082"]);
  assert.deepEqual(await addresses("", { host: "[::1]" }), ["[::1]:9092", "[::1]:8082"]);
});

Deno.test("a Kafka file opens the Kafka port alone, and the log says so", async () => {
  for (const text of ["listeners=PLAINTEXT://:9092", "host.name=0.0.0.0"]) {
    assert.deepEqual(await addresses(text), ["0.0.0.0:9092", "127.0.0.1:8082"]);
    assert.match((await load(text)).notices[0], /on 0.0.0.0 lets anyone/);
  }
});

Deno.test("listeners beats the older keys of the same file", async () => {
  const text = "listeners=PLAINTEXT://localhost:9095\nport=9001\nhost.name=0.0.0.0";
  assert.deepEqual(await addresses(text), ["127.0.0.1:9095", "127.0.0.1:8085"]);
  assert.equal((await load(text)).notices.filter((line) => /because listeners/.test(line)).length, 2);
});

Deno.test("--host moves every listener and --port the first", async () => {
  assert.deepEqual(await addresses(TWO_LISTENERS), ["[::1]:9092", "0.0.0.0:9094", "127.0.0.1:8082"]);
  assert.deepEqual(
    await addresses(TWO_LISTENERS, { host: "127.0.0.2", port: 9099 }),
    ["127.0.0.2:9099", "127.0.0.2:9094", "127.0.0.2:8089"],
  );
});

Deno.test("advertised addresses come from either generation of keys", async () => {
  const first = async (text, flags?) => (await addresses(text, flags))[0];
  assert.equal(await first("advertised.listeners=PLAINTEXT://box:19092"), "127.0.0.1:9092 > box:19092");
  assert.equal(await first("advertised.listeners=PLAINTEXT://:19092"), "127.0.0.1:9092 > null:19092");
  assert.equal(await first("port=9095\nadvertised.host.name=box"), "127.0.0.1:9095 > box:9095");
  assert.equal(await first("advertised.port=19092"), "127.0.0.1:9092 > null:19092");
  assert.deepEqual(
    await addresses(`${TWO_LISTENERS}advertised.listeners=OUTSIDE://box:1`),
    ["[::1]:9092", "0.0.0.0:9094 > box:1", "127.0.0.1:8082"],
  );
});

Deno.test("--port takes along an advertised port that was the listener's, but not a mapped one", async () => {
  const flags = { port: 9099 };
  assert.equal((await addresses(fixture("kraft"), flags))[0], "0.0.0.0:9099 > localhost:9099");
  assert.equal((await addresses("port=9095\nadvertised.port=9095", flags))[0], "127.0.0.1:9099 > null:9099");
  assert.equal((await addresses("advertised.listeners=PLAINTEXT://box:1", flags))[0], "127.0.0.1:9099 > box:1");
  assert.equal((await addresses("advertised.port=9092", flags))[0], "127.0.0.1:9099 > null:9092");
});

Deno.test("an open listener that advertises loopback gets a notice", async () => {
  assert.match((await load(fixture("kraft"))).notices.at(-1), /advertises localhost, which clients on other machines/);
});

Deno.test("listeners that cannot work are refused", async () => {
  for (
    const [text, problem] of [
      ["listeners=INSIDE://:9092", /add INSIDE:PROTOCOL to listener.security.protocol.map, with one of .*SASL_SSL/],
      ["listeners=PLAINTEXT://:9092,PLAINTEXT://:9094", /two are named PLAINTEXT/],
      ["listeners=RAFT://:9093\ncontroller.listener.names=raft", /none is for clients/],
      [TWO_LISTENERS.replace("9094", "9092"), /two listeners would share port 9092/],
      [TWO_LISTENERS.replace("9094", "8082"), /Kafka and HTTP would share port 8082/],
      ["http.port=9092", /Kafka and HTTP would share port 9092/],
      ["advertised.listeners=PLAINTEXT://0.0.0.0:9092", /clients cannot connect to 0.0.0.0/],
      ["advertised.host.name=0.0.0.0", /clients cannot connect to 0.0.0.0/],
      ["advertised.listeners=SSL://box:9093", /no listener is named SSL/],
    ]
  ) assert.match(await refusal(text), problem);
});
