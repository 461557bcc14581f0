import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Broker } from "../../../broker/broker.ts";
import { loadConfig } from "../../../broker/config/mod.ts";
import { TlsHandshakes } from "../../../broker/security/tls_handshakes.ts";
import { denoHost } from "../../../host/deno/mod.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeConfigsApi } from "../../../protocol/messages/describe_configs.ts";
import { World } from "../../sim/world.ts";
import { certify, certifyV1, encryptKey } from "../../support/certificates.ts";
import { Client } from "../../support/client.ts";
import { temporaryDirectory } from "../../support/real.ts";
import { basic, logIn } from "../../support/sasl.ts";
import { load, refusal } from "../config/support.ts";

const authority = await certify("CN=Shop CA");
const box = await certify("CN=box", { issuer: authority });
const till = await certify("O=Shop, CN=till", { issuer: authority });
const guest = await certify("CN=guest", { issuer: authority });

/** A real broker. Whatever address it is told to serve, it binds loopback. */
async function start(settings = {}, keystore = box.keystore) {
  await using parts = new AsyncDisposableStack();
  const { path } = parts.use(temporaryDirectory());
  const write = (name, content) => {
    Deno.writeFileSync(join(path, "new"), typeof content === "string" ? new TextEncoder().encode(content) : content);
    Deno.renameSync(join(path, "new"), join(path, name));
  };
  write("box.pem", keystore);
  write("ca.pem", authority.cert);
  const lines = [];
  const log = (line) => lines.push(line);
  const host = denoHost({ debug() {}, info: log, warn: log, error: log });
  const { network } = host;
  for (const name of ["listen", "serveHttp"]) {
    const bind = network[name].bind(network);
    network[name] = ({ port }, ...rest) => bind({ host: "127.0.0.1", port }, ...rest);
  }
  const stores = { "ssl.keystore.location": join(path, "box.pem"), "ssl.truststore.location": join(path, "ca.pem") };
  const { config } = loadConfig({ set: { ...stores, ...settings }, flags: { dataDir: join(path, "data"), port: 0 } });
  const broker = parts.adopt(await Broker.start(config, host), (broker) => broker.stop());
  await broker.ready;
  const owned = parts.move();
  return {
    broker,
    network,
    lines,
    write,
    async connect({ listener = 0, trusted = authority, cert: certificateChain, key } = {}) {
      const tls = { caCertificates: trusted.cert, certificateChain, key };
      return owned.use(new Client(await network.connect(broker.kafkaAddresses[listener], 10_000, tls)));
    },
    async logged(pattern) {
      for (let tries = 0; !lines.some((line) => pattern.test(line)); tries++) {
        assert(tries < 1500, lines.join("\n"));
        await sleep(20);
      }
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

Deno.test("a keystore alone turns TLS on, and a plain client is told apart in the log", async () => {
  await using node = await start();
  const client = await node.connect();
  await client.createTopic("orders");
  const values = ["a".repeat(300_000), "b"];
  await client.produce("orders", values);
  assert.deepEqual(await client.readAll("orders"), values);
  assert.match(node.broker.httpUrl, /^http:/);

  using plain = await Client.connect(node, node.broker.kafkaAddresses[0]);
  await assert.rejects(plain.describeTopic("orders"));
  await node.logged(/^Closing the connection from 127.0.0.1:\d+: it does not speak TLS.*protocol=SSL$/);
});

Deno.test("a client with the wrong protocol is told in the log the one that its listener speaks", async () => {
  await using node = await start({
    "listeners": "SASL_SSL://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0",
    "admin.password": "hunter2",
  });
  for (const [listener, protocol] of ["SASL_SSL", "SASL_PLAINTEXT"].entries()) {
    await assert.rejects(async () => (await node.connect({ listener })).describeTopic("orders"));
    using plain = await Client.connect(node, node.broker.kafkaAddresses[listener]);
    await assert.rejects(plain.describeTopic("orders"));
    for (const mistake of ["without logging in", "speaks? TLS"]) {
      await node.logged(new RegExp(`${mistake}.*security.protocol=${protocol}$`));
    }
  }
});

Deno.test("each listener has its own protocol and settings, and a certificate's subject is the principal", async () => {
  await using node = await start({
    "listeners": "TILLS://127.0.0.1:0,SASL_SSL://127.0.0.1:0",
    "listener.security.protocol.map": "TILLS:SSL",
    "listener.name.tills.ssl.client.auth": "required",
    "listener.name.sasl.ssl.sasl.enabled.mechanisms": "SCRAM-SHA-512",
    "super.users": "User:CN=till,O=Shop",
    "admin.password": "hunter2",
  });
  await (await node.connect(till)).createTopic("orders");
  assert.equal((await (await node.connect(guest)).tryCreateTopic("x")).errorCode, ErrorCode.TopicAuthorizationFailed);
  await assert.rejects(async () => await (await node.connect()).describeTopic("orders"));
  await node.logged(/it showed no certificate/);

  const admin = await logIn(await node.connect({ listener: 1 }), "admin", "hunter2", { mechanism: "SCRAM-SHA-512" });
  await admin.createTopic("receipts");
  await assert.rejects(logIn(await node.connect({ listener: 1 }), "admin", "hunter2", { mechanism: "PLAIN" }));
});

Deno.test("new files take effect on Kafka and HTTPS without a restart, and bad ones do not", async () => {
  await using node = await start({
    "host": "0.0.0.0",
    "ssl.client.auth": "required",
    "super.users": "User:CN=till,O=Shop",
  });
  const statusOf = async (path, { cert }) => {
    using client = Deno.createHttpClient({ caCerts: [cert] });
    const response = await fetch(node.broker.httpUrl + path, { client });
    await response.body?.cancel();
    return response.status;
  };
  assert.match(node.broker.httpUrl, /^https:/);
  assert.deepEqual([await statusOf("/healthz", authority), await statusOf("/topics", authority)], [200, 401]);

  const successor = await certify("CN=New CA");
  const renewed = await certify("CN=box", { issuer: successor });
  node.write("box.pem", box.key + renewed.cert);
  await node.logged(/^Keeping the old certificates of the .*box.pem.*the key does not match/);
  const early = await node.connect(till);
  await early.createTopic("before");

  node.write("box.pem", renewed.keystore);
  node.write("ca.pem", successor.cert);
  await node.logged(/^Reloaded the certificates/);
  await early.createTopic("after");
  await assert.rejects(node.connect(till), /certificate/);
  await assert.rejects(async () => await (await node.connect({ ...till, trusted: successor })).describeTopic("after"));
  const newTill = await certify("O=Shop, CN=till", { issuer: successor });
  await (await node.connect({ ...newTill, trusted: successor })).createTopic("new");
  assert.equal(await statusOf("/healthz", successor), 200);
});

const problemsOf = async ({ broker }, headers?) =>
  (await (await fetch(`${broker.httpUrl}/cluster`, { headers })).json()).problemDetails;

Deno.test("a certificate that is not valid now replaces no good one, and is a problem until a good one comes", async () => {
  await using node = await start({ "ssl.client.auth": "requested", "admin.password": "hunter2" });
  const successor = await certify("CN=New CA");
  const lapsed = await certify("CN=Lapsed CA", { issuer: authority, isAuthority: true, days: [-9, -2] });
  const headers = basic("admin", "hunter2");
  const kinds = async () => (await problemsOf(node, headers)).map(({ kind }) => kind);
  node.write("ca.pem", successor.cert);
  for (
    const [options, reason] of [
      [{ issuer: authority, days: [-9, -1] }, /Keeping the old.*the new one expired at/],
      [{ issuer: authority, days: [1, 9] }, /Keeping the old.*the new one is not valid until/],
      [{ issuer: lapsed }, /Keeping the old.*the new one expired at/],
    ]
  ) {
    node.lines.length = 0;
    node.write("box.pem", (await certify("CN=box", options)).keystore);
    await node.logged(reason);
    await logIn(await node.connect(), "admin", "hunter2");
    assert.deepEqual(await kinds(), ["certificate-rejected"]);
  }
  // The truststore did not have to wait for the keystore.
  await assert.rejects(async () => await logIn(await node.connect(till), "admin", "hunter2"));

  node.lines.length = 0;
  node.write("box.pem", (await certify("CN=box", { issuer: successor })).keystore);
  await node.logged(/^Reloaded the certificates/);
  await logIn(await node.connect({ trusted: successor }), "admin", "hunter2");
  assert.deepEqual(await kinds(), []);
});

Deno.test("a certificate near its end is a problem, and its end is a metric", async () => {
  const { keystore, certificate } = await certify("CN=box", { issuer: authority, days: [-360, 5] });
  await using node = await start({}, keystore);
  const [{ kind, severity, summary }] = await problemsOf(node);
  assert.deepEqual([kind, severity], ["certificate-expiring", "warning"]);
  assert(summary.includes(`expires at ${certificate.notAfter.toISOString()}`), summary);
  const metrics = await (await fetch(`${node.broker.httpUrl}/metrics`)).text();
  const sample = `rivulet_certificate_expiry_timestamp_seconds{listener="PLAINTEXT"} ${certificate.notAfter / 1000}\n`;
  assert(metrics.includes(sample));
  await node.logged(/The certificate of .* expires at/);
});

Deno.test("a key may be encrypted and inline without line breaks, and is never described", async () => {
  const key = encryptKey(box.key, "hunter2").replaceAll("\n", "");
  await using node = await start({
    "ssl.keystore.location": "",
    "ssl.keystore.key": key,
    "ssl.keystore.certificate.chain": box.cert.replaceAll("\n", " "),
    "ssl.key.password": "hunter2",
  });
  const resources = [{ resourceType: 4, resourceName: "1", configurationKeys: null }];
  const { results } = await (await node.connect()).call(describeConfigsApi, { resources, includeSynonyms: true });
  assert(results[0].configs.find(({ name }) => name === "ssl.keystore.key").isSensitive);
  assert.doesNotMatch(JSON.stringify([results, node.lines]), /hunter2|PRIVATE KEY/);
});

Deno.test("a keystore that is of no use stops the start with the cause", async () => {
  const encrypted = encryptKey(box.key, "hunter2") + box.cert;
  for (
    const [keystore, expected, settings] of [
      [till.key + box.cert, /key does not match/],
      [box.cert, /no PEM private key/],
      [box.key, /no PEM certificate/],
      [box.key + box.cert.replace(/\n.{8}/, "\n"), /certificate in the keystore is damaged/],
      [(await certifyV1("CN=box", authority)).keystore, /X.509 v1/],
      [encrypted, /is encrypted; set RIVULET_SSL_KEY_PASSWORD/],
      [encrypted, /does not open the key/, { "ssl.key.password": "hunter3" }],
      [Uint8Array.fromHex("feedfeed00000002"), /keytool -importkeystore/, { "ssl.keystore.password": "hunter2" }],
      [Uint8Array.fromHex("3082041e02010330"), /running: openssl pkcs12 -in \S+box.pem/],
      ["", /keystore cannot be read: No such file/, { "ssl.keystore.location": "missing.pem" }],
    ]
  ) {
    await assert.rejects(start(settings, keystore), ({ name, message }) => {
      assert.match(message, expected);
      assert.doesNotMatch(message, /hunter|-----|\n/);
      return name === "StartupError";
    });
  }
});

Deno.test("TLS settings that cannot work are refused, without showing a key", async () => {
  const keystore = "ssl.keystore.location=box.pem\n";
  const key = `ssl.keystore.key=${box.key.trim().replaceAll("\n", "\\\n")}\n`;
  for (
    const [text, expected] of [
      ["listeners=SSL://:9093", /the SSL listener has no certificate/],
      [`${keystore}listeners=PLAINTEXT://:9092`, /PLAINTEXT listener does not use TLS/],
      [`${keystore}ssl.client.auth=required`, /set ssl.truststore.location/],
      [`${keystore}ssl.keystore.type=JKS\nssl.keystore.password=x`, /keytool -importkeystore -srckeystore box.pem/],
      [`${keystore}listener.name.typo.ssl.client.auth=required`, /no listener is named TYPO/],
      [`${keystore}ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/`, /whole subject/],
      [`${keystore}ssl.cipher.suites=X`, /fixed ciphers/],
      [key, /give both/],
      [key + keystore, /keep one of them/],
      [`ssl.keystore.key=${box.key}`, /with a backslash/],
    ]
  ) {
    const message = await refusal(text);
    assert.match(message, expected);
    assert.doesNotMatch(message, /PRIVATE|MIG/i);
  }
});

Deno.test("as in Kafka, a declared SASL_SSL listener asks for certificates only under its own name", async () => {
  const text = "ssl.keystore.location=a\nssl.truststore.location=b\nssl.client.auth=required\nadmin.password=c\n";
  const modeOf = async (more) => {
    const [{ protocol, tls }] = (await load(text + more)).config.listeners;
    return `${protocol} ${tls.clientAuth}`;
  };
  assert.equal(await modeOf(""), "SASL_SSL required");
  assert.equal(await modeOf("listeners=SASL_SSL://:9093"), "SASL_SSL none");
  assert.equal(
    await modeOf("listeners=SASL_SSL://:9093\nlistener.name.sasl_ssl.ssl.client.auth=required"),
    "SASL_SSL required",
  );
});

Deno.test("handshakes are bounded in number and time, and so is what they log", async () => {
  using world = new World({ seed: 1 });
  using handshakes = new TlsHandshakes(world.addMachine("broker").spawn().host);
  const open = new Set();
  for (let port = 0; port < 600; port++) {
    const { promise, resolve } = Promise.withResolvers();
    const plain = { remoteAddress: { host: "10.0.0.9", port }, close: () => open.delete(port) && resolve() };
    open.add(port);
    handshakes.secure(plain, { accept: () => promise }, "none");
  }
  await world.sleep(9000);
  assert.deepEqual([open.size, open.has(0), open.has(599)], [512, false, true]);
  await world.sleep(2000);
  assert.equal(open.size, 0);
  assert.equal(world.lines.filter((line) => /Closing the connection/.test(line)).length, 20);
});
