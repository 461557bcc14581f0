import assert from "node:assert/strict";
import { Nodes } from "../../cli/cluster/running_node.ts";
import { Process, RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";
import { certify, encryptKey } from "../support/certificates.ts";
import { freeClusterPorts } from "../support/dev_cluster.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { load, refusal } from "../broker/config/support.ts";
import { cluster, fails, succeeds, untilStatus } from "./support.ts";

const authority = await certify("CN=Shop CA");
const box = await certify("CN=box", { issuer: authority });
const till = await certify("O=Shop, CN=till", { issuer: authority });

const fromWindows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;

function files() {
  const directory = temporaryDirectory();
  const write = (name, content, mode = 0o600) => {
    const path = `${directory.path}/${name}`;
    Deno.writeFileSync(path, typeof content === "string" ? new TextEncoder().encode(content) : content);
    Deno.chmodSync(path, mode);
    return path;
  };
  return { ...directory, write };
}

Deno.test("commands take certificates as people save them, and blame the file that is wrong", async () => {
  using directory = files();
  const ca = directory.write("ca.pem", fromWindows(authority.cert));
  await using broker = await realBroker({
    "ssl.keystore.location": directory.write("box.pem", box.keystore),
    "ssl.truststore.location": ca,
    "ssl.client.auth": "required",
    "super.users": "User:CN=till,O=Shop",
  });
  const list = (keystore, { caFile = ca, env } = {}) =>
    tryRun([
      ...RIVULET_FROM_SOURCE,
      ...["users", "list", "--bootstrap-server", broker.bootstrapServers, "--ca-file", caFile],
      ...["--command-property", `ssl.keystore.location=${directory.write("till.pem", keystore)}`],
    ], { env });

  const encrypted = fromWindows(authority.cert + till.cert + encryptKey(till.key, "hunter2"));
  await succeeds(list(encrypted, { env: { RIVULET_SSL_KEY_PASSWORD: "hunter2" } }));
  await fails(list(encrypted), /client certificate: the key is encrypted; set RIVULET_SSL_KEY_PASSWORD/);
  await fails(list(box.key + till.cert), /client certificate: the key does not match/);
  await fails(list(till.keystore, { caFile: directory.write("ca.key", authority.key) }), /and not its key/);
  const damaged = directory.write("damaged.pem", authority.cert.replace(/\n./, "\n@"));
  await fails(cluster(["status", "--ca-file", damaged, "--url", broker.httpUrl]), /CA file: .* is damaged/);
});

Deno.test("status says whether the scheme, the authority or the date is wrong", async () => {
  using directory = files();
  const serve = ({ cert, key }) =>
    Deno.serve({ hostname: "127.0.0.1", port: 0, cert, key, onListen() {} }, () => Response.json({}));
  await using secure = serve(box);
  await using expired = serve(await certify("CN=box", { issuer: authority, days: [-3, -2] }));
  await using plain = serve({});
  const trusting = ["--ca-file", directory.write("ca.pem", authority.cert)];
  for (
    const [server, flags, line] of [
      [secure, [], /^Cannot reach http:\S+ it may speak HTTPS; pass --ca-file/],
      [secure, ["--tls"], /^Cannot reach https:\S+ its certificate is not from a trusted authority/],
      [secure, trusting, /^Cannot use https:\S+ what answers there is not Rivulet/],
      [expired, trusting, /certificate expired.*check this machine's clock/],
      [plain, trusting, /^Cannot reach https:\S+ it does not speak HTTPS/],
    ]
  ) await fails(cluster(["status", "--url", `127.0.0.1:${server.addr.port}`, ...flags]), line);
});

Deno.test("with TLS asked for, plain HTTP is tried on loopback alone", async () => {
  const { origins } = await Nodes.of({ tls: true, bootstrapServer: "box:9092,127.0.0.1:9093" });
  assert.deepEqual(origins, ["https://box:8082", "https://127.0.0.1:8083", "http://127.0.0.1:8083"]);
});

Deno.test("three nodes with TLS and logins form a cluster, and one is decommissioned", async () => {
  using directory = files();
  await using running = new AsyncDisposableStack();
  const ports = freeClusterPorts();
  const env = {
    RIVULET_ADMIN_PASSWORD: "hunter2",
    RIVULET_CLUSTER_SECRET: "the secret of this shop",
    RIVULET_SSL_KEYSTORE_LOCATION: directory.write("box.pem", box.keystore, 0o644),
  };
  const peers = ports.map(({ peerPort }) => `127.0.0.1:${peerPort}`).join();
  const nodes = ports.map(({ port }, index) => {
    const flags = `--port ${port} --cluster shop --expect 3 --peers ${peers} --set node.id=${index + 1}`.split(" ");
    const command = [...RIVULET_FROM_SOURCE, "serve", "--data-dir", `${directory.path}/${port}`, ...flags];
    return running.use(new Process(command, { env }));
  });
  for (const node of nodes) await node.until("its start", () => node.stderr.includes("is ready"));
  assert.match(nodes[0].stderr, /WARN +The key in \S+box.pem is readable by other users/);
  await untilStatus(
    { httpUrl: `http://admin:hunter2@127.0.0.1:${ports[2].httpPort}` },
    ({ nodes, problems }) => nodes.length === 3 && problems.length === 0,
  );

  const ca = directory.write("ca.pem", authority.cert);
  const third = ["--bootstrap-server", `127.0.0.1:${ports[2].port}`, "--ca-file", ca];
  await fails(cluster(["status", ...third], { env: { RIVULET_ADMIN_PASSWORD: "wrong" } }), /password is wrong/);
  assert.match(await succeeds(cluster(["decommission", "3", ...third], { env })), /Node 3 has left the cluster/);
});

Deno.test("a keystore in another format is named for what it is", async () => {
  using directory = files();
  for (
    const [content, message] of [
      [new Uint8Array(box.certificate.rawData), /keystore is DER, not PEM; convert it/],
      [new Uint8Array(Uint16Array.from(`\uFEFF${box.keystore}`, (char) => char.charCodeAt(0)).buffer), /is UTF-16/],
      [Uint8Array.fromHex("cececece00000002"), /keytool -importkeystore/],
    ]
  ) await assert.rejects(realBroker({ "ssl.keystore.location": directory.write("store", content) }), { message });
});

Deno.test("settings that protect less than they seem to are pointed out", async () => {
  assert.match(await refusal("ssl.key.location=box.key"), /go together in .* ssl.keystore.location/);
  assert.match(await refusal("ssl.ca.location=ca.pem"), /ssl.truststore.location names/);
  assert.match(await refusal("ssl.enabled.protocols=TLSv1.3"), /TLS is 1.2 or 1.3/);
  const noticesOf = async (text) => (await load(text)).notices.join();
  const stores = "ssl.keystore.location=a\nssl.truststore.location=b\n";
  assert.match(await noticesOf(stores), /^Ignoring ssl.truststore.location.* set ssl.client.auth$/);
  const anonymous = `${stores}super.users=User:ANONYMOUS\n`;
  assert.match(await noticesOf(`${anonymous}ssl.client.auth=requested`), /lets anyone who can reach it do everything/);
  assert.equal(await noticesOf(`${anonymous}ssl.client.auth=required`), "");
});

Deno.test("commands trust a self-signed certificate that they are given, and otherwise the system's authorities", async () => {
  using directory = files();
  const own = await certify("CN=127.0.0.1");
  const env = { SSL_CERT_FILE: directory.write("system.pem", authority.cert) };
  const ownFile = directory.write("own.pem", own.cert);
  for (const [{ keystore }, trust] of [[own, ["--ca-file", ownFile]], [box, ["--tls"]]]) {
    await using broker = await realBroker({ "ssl.keystore.location": directory.write("box.pem", keystore) });
    const list = (flags) =>
      tryRun([...RIVULET_FROM_SOURCE, "users", "list", "--bootstrap-server", broker.bootstrapServers, ...flags], {
        env,
      });
    await succeeds(list(trust));
    if (keystore !== own.keystore) await fails(list(["--ca-file", ownFile]), /UnknownIssuer/);
  }
});

Deno.test("so do those that use HTTPS", async () => {
  using directory = files();
  const own = await certify("CN=127.0.0.1");
  const echo = async (request) => Response.json([request.method, await request.json()]);
  await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, ...own, onListen() {} }, echo);
  const url = `https://127.0.0.1:${server.addr.port}`;
  const ask = async ({ cert }) =>
    (await Nodes.of({ url, caFile: directory.write("ca.pem", cert) })).ask(url, "POST", "/", "ask", 10_000, { a: 1 });
  assert.deepEqual(await ask(own), ["POST", { a: 1 }]);
  await assert.rejects(ask(await certify("CN=127.0.0.1")), /not from a trusted authority/);
});

Deno.test("a reply from a self-signed server is passed on as it arrives, as a backup needs", async () => {
  using directory = files();
  const own = await certify("CN=127.0.0.1");
  const cancelled = Promise.withResolvers();
  const endless = () =>
    new Response(new ReadableStream({ start: (it) => it.enqueue(Uint8Array.of(1, 2)), cancel: cancelled.resolve }));
  await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, ...own, onListen() {} }, endless);
  const url = `https://127.0.0.1:${server.addr.port}`;
  const nodes = await Nodes.of({ url, caFile: directory.write("ca.pem", own.cert) });
  const reader = (await nodes.request(url, "GET", "/", "ask", AbortSignal.timeout(5000), 5000)).body.getReader();
  const { value } = await reader.read();
  // The backup frees each chunk's buffer.
  assert.deepEqual(new Uint8Array(value.buffer), Uint8Array.of(1, 2));
  await reader.cancel();
  await cancelled.promise;
});
