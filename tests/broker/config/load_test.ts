import assert from "node:assert/strict";
import { resolve } from "node:path";
import * as fc from "fast-check";
import { loadConfig, parseProperties } from "../../../broker/config/mod.ts";
import { BROKER_SETTINGS, SETTINGS } from "../../../broker/config/settings.ts";
import { formatValue, parseValue } from "../../../broker/config/values.ts";
import { fixture, load, refusal } from "./support.ts";

const MIB = 2 ** 20;

Deno.test("with no settings, it stays on loopback and syncs before it acknowledges", () => {
  const { config, notices } = loadConfig({});
  assert.deepEqual(config.listeners.map(({ name, bind }) => ({ name, bind })), [{
    name: "PLAINTEXT",
    bind: { host: "127.0.0.1", port: 9092 },
  }]);
  assert.deepEqual(config.http, { host: "127.0.0.1", port: 8082 });
  assert.deepEqual([config.nodeId, config.dataDir, config.settings["write.caching"]], [
    undefined,
    resolve("data"),
    false,
  ]);
  assert.deepEqual(notices, []);
});

Deno.test("every default is a value that its setting accepts", () => {
  for (const setting of SETTINGS.filter((setting) => setting.default !== null)) {
    const text = formatValue(setting, setting.name, setting.default);
    assert.deepEqual(parseValue(setting, setting.name, text), { value: setting.default }, setting.name);
  }
});

const tutorial = fixture("tutorial");
for (
  const [form, text] of Object.entries({
    "as written": tutorial,
    "with CRLF and a BOM": `\uFEFF${tutorial.replaceAll("\n", "\r\n")}`,
    "with CR": tutorial.replaceAll("\n", "\r"),
    "with no-break spaces": tutorial.replace(/(?<!:) /g, "\u00a0"),
    "in capitals": tutorial.toUpperCase().replace("SHOP-LOGS", "shop-logs"),
  })
) {
  Deno.test(`a tutorial's file ${form}`, async () => {
    const { config: { nodeId, dataDir, listeners, http, settings }, notices } = await load(text);
    assert.deepEqual([nodeId, dataDir, http.port], [12, resolve("shop-logs"), 8085]);
    assert.deepEqual(listeners.map(({ name, bind }) => ({ name, bind })), [{
      name: "PLAINTEXT",
      bind: { host: "127.0.0.1", port: 9095 },
    }]);
    assert.equal(settings["num.partitions"], 4);
    assert.equal(settings["log.retention.ms"], 48 * 3_600_000);
    assert.equal(settings["auto.create.topics.enable"], false);
    assert.deepEqual(notices, [
      "Ignoring settings that Rivulet does not need: zookeeper.connect, num.io.threads, socket.receive.buffer.bytes",
      'server.properties:9: Ignoring the unknown setting "message.max.byte"; did you mean message.max.bytes?',
    ]);
  });
}

for (const [name, nodeId] of [["kraft", 1], ["zookeeper", 0]]) {
  Deno.test(`Kafka's own ${name} file loads, with every key honoured or named`, async () => {
    const { config, notices } = await load(fixture(name));
    assert.deepEqual([config.nodeId, config.listeners.map(({ bind }) => bind.port)], [nodeId, [9092]]);
    const named = notices.filter((line) => line.startsWith("Ignoring settings")).join(" ").split(/[ ,]+/);
    for (const [key] of fixture(name).matchAll(/^[\w.]+/gm)) {
      assert.notEqual(BROKER_SETTINGS.has(key), named.includes(key), key);
    }
  });
}

Deno.test("a flag beats --set, which beats a variable, which beats the file", async () => {
  const env = { RIVULET_PORT: "9002", RIVULET_LOG_RETENTION_HOURS: "1", RIVULET_DATA_DIR: "/b", RIVULET_NODE_ID: "" };
  const settings = async (sources) =>
    (await load("port=9001\nlog.retention.ms=5\nlog.dirs=/a,/z\nnode.id=4", { env, ...sources })).config.settings;
  assert.partialDeepStrictEqual(
    await settings({}),
    { "port": 9002, "log.retention.ms": 3_600_000, "data.dir": "/b", "node.id": 4 },
  );
  const set = { "port": "9003", "log.dir": "/c" };
  assert.partialDeepStrictEqual(await settings({ set }), { "port": 9003, "data.dir": "/c" });
  const flags = { port: 9004, dataDir: "/d, e" };
  assert.partialDeepStrictEqual(await settings({ set, flags }), { "port": 9004, "data.dir": "/d, e" });
});

Deno.test("within a file the finer unit and the later line prevail, and the loser is named", async () => {
  const { config, notices } = await load("log.retention.ms=5\nlog.retention.hours=1\nport=9001\nport=9002\nport=9002");
  assert.deepEqual([config.settings["log.retention.ms"], config.settings.port], [5, 9002]);
  assert.deepEqual(notices, [
    "server.properties:2: Ignoring log.retention.hours, because log.retention.ms (server.properties:1) overrides it",
    "server.properties:3: Ignoring port, because port (server.properties:4) overrides it",
  ]);
});

Deno.test("Kafka's special values keep their meaning", async () => {
  const text = "broker.id=-1\nlog.retention.hours=-1\nhost.name=\nlog.roll.ms=9223372036854775807\nlog.dir=/a#b";
  const { config } = await load(text);
  assert.deepEqual([config.nodeId, config.listeners[0].bind.host, config.dataDir], [undefined, "127.0.0.1", "/a#b"]);
  assert.deepEqual([config.settings["log.retention.ms"], config.settings["log.roll.ms"]], [-1, 2 ** 63]);
});

Deno.test("the request limit grows to fit the largest message, unless it is set", async () => {
  const large = `message.max.bytes=${100 * MIB}\n`;
  assert.equal((await load("")).config.settings["socket.request.max.bytes"], 100 * MIB);
  assert.equal((await load(large)).config.settings["socket.request.max.bytes"], 101 * MIB);
  const { config, notices } = await load(`${large}socket.request.max.bytes=${100 * MIB}`);
  assert.equal(config.settings["socket.request.max.bytes"], 100 * MIB);
  assert.match(notices[0], /^server.properties:2: A batch of message.max.bytes does not fit/);
});

Deno.test("a bad value is refused with its line, cause and remedy", async () => {
  for (
    const [line, problem] of Object.entries({
      "num.partitions=two": /num.partitions="two": give a whole number from 1 to 20000$/,
      "num.partitions=": /give a whole number/,
      "num.partitions=1.5": /give a whole number/,
      "num.partitions=0x10": /give a whole number/,
      'num.partitions="2"': /without quotes/,
      "log.segment.bytes=2147483648": /to 2147483647/,
      [`log.retention.ms=${"9".repeat(400)}`]: /64-bit whole number/,
      "delete.topic.enable=yes": /give true or false/,
      "log.cleanup.policy=delete, Shred": /give delete or compact/,
      "compression.type=rar": /give producer, uncompressed, gzip/,
      "log.dirs=/a,/a/b": /inside another of them/,
      "log.dirs=C:\\kafka\\tmp": /forward slashes/,
      "log.dirs=~/kafka": /not expanded/,
      "host.name=127.0.0.1:9092": /without a port/,
      "listeners=127.0.0.1:9092": /NAME:\/\/host:port/,
      "group.max.session.timeout.ms=5": /no consumer could join/,
    })
  ) {
    const message = await refusal(`# A note\r\nnum.io.threads=\\\r\n  8\r\n${line}`);
    assert.match(message, /^server.properties:4: Cannot use /);
    assert.match(message, problem);
  }
});

Deno.test("a bad value elsewhere is refused with its variable or flag", async () => {
  assert.match(await refusal("", { env: { RIVULET_NUM_PARTITIONS: "0" } }), /^RIVULET_NUM_PARTITIONS: Cannot use/);
  assert.match(await refusal("", { flags: { httpPort: 70000 } }), /^--http-port: Cannot use .* 0 to 65535/);
  assert.match(await refusal("", { set: { "num.partition": "2" } }), /^--set: .*did you mean num.partitions\?/);
});

Deno.test("a UTF-16 file is refused, not read as unknown keys", async () => {
  assert.match(await refusal("port=1".replace(/./g, "$&\0")), /save it as UTF-8/);
});

Deno.test("no slip of one letter is taken for a key that is not needed", async () => {
  for (const name of BROKER_SETTINGS.keys()) {
    for (let at = 0; at < name.length; at++) {
      const typed = name.slice(0, at) + name.slice(at + 1);
      if (BROKER_SETTINGS.has(typed) || typed.length < 4) continue;
      const outcome = await load(`${typed}=1`).then(({ notices }) => notices[0], ({ message }) => message);
      assert.match(outcome, /did you mean|Cannot honour/, typed);
    }
  }
});

Deno.test("other keys are named for what they are", async () => {
  const text = "max.connection.creation.rate=9\nretention.ms=5\nconstructor=1\nhunter2";
  const { notices } = await load(text, { env: { RIVULET_NUM_PARTITION: "2", HOME: "/" } });
  assert.deepEqual(notices, [
    "Ignoring settings that Rivulet does not support yet: max.connection.creation.rate",
    'server.properties:2: Ignoring the unknown setting "retention.ms"; did you mean log.retention.ms?',
    'server.properties:3: Ignoring the unknown setting "constructor"',
    "server.properties:4: Ignoring this line, which sets nothing",
    "RIVULET_NUM_PARTITION: Ignoring this unknown variable; did you mean RIVULET_NUM_PARTITIONS?",
  ]);
});

Deno.test("any file either loads or is refused with a line number", async () => {
  const value = fc.oneof(
    fc.string(),
    fc.integer({ min: -2, max: 10_000 }).map(String),
    fc.constantFrom("true", "0.0.0.0", "::1", "PLAINTEXT://:8082", "PLAINTEXT://a:0,B://[::1]:9092", "B:PLAINTEXT"),
  );
  const key = fc.oneof(
    fc.constantFrom(...BROKER_SETTINGS.keys()),
    fc.constantFrom(...BROKER_SETTINGS.keys().filter((name) => /host|port|listener/.test(name))),
    fc.string(),
  );
  const file = fc.array(fc.tuple(key, value), { maxLength: 4 }).map((pairs) => pairs.map((pair) => pair.join("=")));
  await fc.assert(
    fc.asyncProperty(file, async (lines) => {
      await load(lines.join("\n")).catch((error) => assert.match(error.message, /^server.properties:\d: .+$/));
    }),
    { seed: 1, numRuns: 3000 },
  );
});

Deno.test("a # in a secret is part of it", async () => {
  const text = 'admin.password=my pass #1\nnum.partitions=2 # of password=x\nsasl.jaas.config=a \\\n password="b #2";';
  const { entries } = await parseProperties("file", text);
  assert.deepEqual(entries.map(({ text }) => text), ["my pass #1", "2", 'a password="b #2";']);
});
