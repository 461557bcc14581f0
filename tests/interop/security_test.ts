import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import kafkajs from "kafkajs";
import { startBroker } from "../../mod.ts";
import { KAFKA_VERSION } from "../../scripts/harness/maven.ts";
import { freePort, run, tryRun } from "../../scripts/harness/processes.ts";
import { certify } from "../support/certificates.ts";
import { temporaryDirectory } from "../support/real.ts";
import { eventually } from "./broker.ts";
import { goDriver, javaProgram } from "./builds.ts";
import { interopTest } from "./toolchains.ts";
import { runTool } from "./tools.ts";

const PASSWORD = "hunter2";
const authority = await certify("CN=Shop CA");
const impostor = await certify("CN=Shop CA");
const FILES = {
  "ca.pem": authority.cert,
  "other-ca.pem": impostor.cert,
  "box.pem": (await certify("CN=box", { issuer: authority })).keystore,
  "till.pem": (await certify("O=Shop, CN=till", { issuer: authority })).keystore,
  "forged.pem": (await certify("O=Shop, CN=till", { issuer: impostor })).keystore,
};

/** A broker with a listener of each kind, and every way to connect to it. */
async function shop() {
  await using parts = new AsyncDisposableStack();
  const { path } = parts.use(temporaryDirectory());
  const file = (name) => join(path, name);
  for (const [name, text] of Object.entries(FILES)) Deno.writeTextFileSync(file(name), text);
  const names = ["PLAINTEXT", "SSL", "TILLS", "OTHERS", "SASL_PLAINTEXT", "SASL_SSL"];
  const addresses = Object.fromEntries(names.map((name) => [name, `127.0.0.1:${freePort()}`]));
  const lines = [];
  const log = (line) => lines.push(line);
  parts.use(
    await startBroker({
      dataDir: file("data"),
      httpPort: 0,
      logger: { debug() {}, info: log, warn: log, error: log },
      settings: {
        "listeners": names.map((name) => `${name}://${addresses[name]}`).join(),
        "listener.security.protocol.map": "TILLS:SSL,OTHERS:SSL",
        "ssl.keystore.location": file("box.pem"),
        "ssl.truststore.location": file("ca.pem"),
        "listener.name.tills.ssl.client.auth": "required",
        "listener.name.others.ssl.client.auth": "required",
        "listener.name.others.ssl.truststore.location": file("other-ca.pem"),
        "admin.password": PASSWORD,
        "super.users": "User:ANONYMOUS;User:CN=till,O=Shop",
      },
    }),
  );
  const mode = (protocol, rest = {}) => ({
    protocol,
    address: addresses[protocol],
    ca: protocol.endsWith("SSL") ? file("ca.pem") : undefined,
    ...rest,
  });
  const logins = (password) =>
    ["SASL_PLAINTEXT", "SASL_SSL"].flatMap((protocol) =>
      ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map((mechanism) =>
        mode(protocol, { mechanism, user: "admin", password })
      )
    );
  const withCertificate = mode("SSL", { address: addresses.TILLS, keystore: file("till.pem") });
  const modes = [mode("PLAINTEXT"), mode("SSL"), withCertificate, ...logins(PASSWORD), ...logins("wrong")];
  const owned = parts.move();
  return { file, addresses, lines, mode, modes, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

function assertOutcomes(modes, outcomes, refusal) {
  assert.equal(outcomes.length, modes.length, outcomes.join("\n"));
  for (const [index, mode] of modes.entries()) {
    const outcome = outcomes[index];
    assert.match(outcome, mode.password === "wrong" ? refusal : /^hello$/, `${JSON.stringify(mode)}: ${outcome}`);
  }
}

const withoutUnset = (properties) => Object.entries(properties).filter(([, value]) => value !== undefined);

function javaProperties({ address, protocol, ca, keystore, mechanism, user, password }) {
  const module = mechanism === "PLAIN" ? "plain.PlainLoginModule" : "scram.ScramLoginModule";
  return Object.fromEntries(withoutUnset({
    "bootstrap.servers": address,
    "security.protocol": protocol,
    "ssl.truststore.type": ca && "PEM",
    "ssl.truststore.location": ca,
    "ssl.keystore.type": keystore && "PEM",
    "ssl.keystore.location": keystore,
    "sasl.mechanism": mechanism,
    "sasl.jaas.config": user &&
      `org.apache.kafka.common.security.${module} required username="${user}" password="${password}";`,
  }));
}

function kcat({ address, protocol, ca, keystore, mechanism, user, password }, args) {
  const properties = withoutUnset({
    "security.protocol": protocol,
    "ssl.ca.location": ca,
    "ssl.certificate.location": keystore,
    "ssl.key.location": keystore,
    "sasl.mechanism": mechanism,
    "sasl.username": user,
    "sasl.password": password,
  });
  return ["kcat", "-b", address, ...properties.flatMap((pair) => ["-X", pair.join("=")]), ...args.split(" ")];
}

interopTest("kcat connects in every mode", ["kcat"], async () => {
  await using broker = await shop();
  const outcomes = await Promise.all(broker.modes.map(async (mode, index) => {
    const { code, stderr } = await tryRun(kcat(mode, `-P -t mode-${index}`), { input: "hello\n" });
    return code === 0 ? (await run(kcat(mode, `-C -c 1 -t mode-${index}`))).stdout.trim() : stderr;
  }));
  assertOutcomes(broker.modes, outcomes, /password is wrong/);
});

interopTest("the Java client connects in every mode", ["java", "javac", "mvn"], async () => {
  const libraries = [`org.apache.kafka:kafka-clients:${KAFKA_VERSION}`, "com.google.code.gson:gson:2.11.0"];
  const command = await javaProgram(libraries, "Logins");
  await using broker = await shop();
  const input = JSON.stringify(broker.modes.map((mode) => ({ ...javaProperties(mode), "fetch.max.wait.ms": "10" })));
  const { stdout } = await run([...command, "greetings"], { input, timeoutMs: 180_000 });
  assertOutcomes(broker.modes, stdout.trim().split("\n"), /SaslAuthenticationException/);
});

interopTest("franz-go connects in every mode", ["go"], async () => {
  const command = await goDriver("logins");
  await using broker = await shop();
  const { stdout } = await run([...command, "greetings"], { input: JSON.stringify(broker.modes) });
  assertOutcomes(broker.modes, stdout.trim().split("\n"), /SASL_AUTHENTICATION_FAILED/);
});

Deno.test("kafkajs connects in every mode", async () => {
  await using broker = await shop();
  const read = (path) => path && Deno.readTextFileSync(path);
  const roundTrip = async ({ address, ca, keystore, mechanism, user: username, password }, index) => {
    const kafka = new kafkajs.Kafka({
      brokers: [address],
      ssl: ca && { ca: read(ca), cert: read(keystore), key: read(keystore) },
      sasl: mechanism && { mechanism: mechanism.toLowerCase(), username, password },
      connectionTimeout: 20_000,
      logLevel: kafkajs.logLevel.NOTHING,
    });
    const topic = `mode-${index}`;
    const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
    const consumer = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 100 });
    try {
      await producer.connect();
      await producer.send({ topic, messages: [{ value: "hello" }] });
      await consumer.subscribe({ topic, fromBeginning: true });
      return await new Promise((resolve) =>
        consumer.run({ eachMessage: ({ message }) => resolve(`${message.value}`) })
      );
    } catch (error) {
      return `${error}`;
    } finally {
      await Promise.all([producer.disconnect(), consumer.disconnect()]);
    }
  };
  assertOutcomes(broker.modes, await Promise.all(broker.modes.map(roundTrip)), /SASL.*password is wrong/);
});

interopTest("a resumed session keeps a good name, and launders no bad certificate", ["openssl"], async () => {
  await using broker = await shop();
  const { file, addresses, lines } = broker;
  // A client that is let in gets its session with the reply to ApiVersions, and is then shut out for speaking HTTP.
  const input = "\0\0\0\x0a\0\x12\0\0\0\0\0\x01\0\0GET /";
  const visit = async (listener, ...args) => {
    lines.length = 0;
    const command = ["openssl", "s_client", "-ign_eof", "-connect", addresses[listener], ...args];
    const { stdout } = await tryRun(command, { input });
    return `${/^Reused/m.test(stdout) ? "resumed" : "new"}: ${lines.findLast((line) => /^Closing/.test(line))}`;
  };
  const as = (name, session) => ["-cert", file(name), "-sess_out", file(session)];
  const VERSIONS = ["-tls1_2", "-tls1_3"];
  // A resumed visit shows no certificate, so a verdict on one proves that the session was resumed.
  const resume = (version, session) => visit("TILLS", version, "-sess_in", file(session));
  for (const version of VERSIONS) {
    assert.match(await visit("TILLS", version, ...as("till.pem", `good${version}`)), /^new.*speaks HTTP/);
    assert.match(await resume(version, `good${version}`), /^resumed.*speaks HTTP/);
    assert.match(await visit("TILLS", version, ...as("forged.pem", "refused")), /truststore/);
    assert(!existsSync(file("refused")), "A client that was refused has a session");
    assert.match(await visit("OTHERS", version, ...as("forged.pem", "borrowed")), /speaks HTTP/);
    assert.match(await resume(version, "borrowed"), /truststore/);
  }
  Deno.writeTextFileSync(file("ca.pem"), impostor.cert);
  await eventually(() => assert.match(lines.join(), /Reloaded the certificates of the TILLS/));
  for (const version of VERSIONS) assert.match(await resume(version, `good${version}`), /truststore/);
});

interopTest("kafka-configs and kafka-acls manage users and ACLs", ["java", "mvn", "kcat"], async () => {
  await using broker = await shop();
  const login = (user, password) => broker.mode("SASL_SSL", { mechanism: "SCRAM-SHA-512", user, password });
  const config = broker.file("admin.properties");
  const properties = Object.entries(javaProperties(login("admin", PASSWORD)));
  Deno.writeTextFileSync(config, properties.map((pair) => pair.join("=")).join("\n"));
  const tool = (line) => runTool(`${line} --command-config ${config}`, { bootstrapServers: broker.addresses.SASL_SSL });
  const user = "configs --entity-type users --entity-name till";
  const grant = "--allow-principal User:till --producer --topic sales- --resource-pattern-type prefixed";
  const produce = (topic) => tryRun(kcat(login("till", "secret"), `-P -t ${topic}`), { input: "hello\n" });

  await tool(`${user} --alter --add-config SCRAM-SHA-512=[iterations=8192,password=secret]`);
  assert.match(await tool(`${user} --describe`), /'till' are SCRAM-SHA-512=iterations=8192/);
  await tool(`acls --add ${grant}`);
  assert.match(await tool("acls --list"), /name=sales-, patternType=PREFIXED[^]*User:till, host=\*, operation=WRITE/);
  assert.equal((await produce("sales-1")).code, 0);
  assert.match((await produce("wages")).stderr, /Topic authorization failed/);
  await tool(`acls --remove --force ${grant}`);
  assert.match((await produce("sales-1")).stderr, /Topic authorization failed/);
  await tool(`${user} --alter --delete-config SCRAM-SHA-512`);
  assert.match((await produce("sales-1")).stderr, /password is wrong/);
});
