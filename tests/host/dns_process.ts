/** Run by dns_test.ts, in a process whose names under ".test" are answered by tests/support/slow_dns.c. */
import assert from "node:assert/strict";
import { denoHost } from "../../host/deno/mod.ts";
import { certify } from "../support/certificates.ts";
import { SubjectAlternativeNameExtension } from "@peculiar/x509";

const silent = { debug() {}, info() {}, warn() {}, error() {} };
const { network, disk } = denoHost(silent);
const NAMESERVER_FILE = Deno.env.get("NAMESERVER_FILE");
const answer = (delayMs, ...addresses) => Deno.writeTextFileSync(NAMESERVER_FILE, [delayMs, ...addresses].join(" "));
const listen = (host, port = 0) => network.listen({ host, port }, (connection) => connection.close()).address.port;

async function addressReached(host, port, timeoutMs = 20_000, tls?) {
  const connection = await network.connect({ host, port }, timeoutMs, tls);
  connection.close();
  return connection.remoteAddress.host;
}

async function eventually(probe) {
  while (!await probe().catch(() => false)) await new Promise((resolve) => setTimeout(resolve, 20));
}

const port = listen("127.0.0.2");
listen("127.0.0.3", port);

// Every address is tried, and a changed one is picked up.
answer(0, "127.0.0.4", "127.0.0.2");
assert.equal(await addressReached("a.test", port), "127.0.0.2");
answer(0, "127.0.0.3");
await eventually(async () => await addressReached("a.test", port) === "127.0.0.3");

// A look-up that outlasts every caller's patience still gets them through.
answer(600, "127.0.0.2");
await assert.rejects(addressReached("late.test", port, 100), /does not resolve/);
await eventually(() => addressReached("late.test", port, 100));

// The certificate must be for the name, however good it is for the address. The client's own is sent too.
const authority = await certify("CN=CA");
const names = [{ type: "dns", value: "secure.test" }, { type: "ip", value: "127.0.0.1" }];
const box = await certify("CN=box", { issuer: authority, extensions: [new SubjectAlternativeNameExtension(names)] });
const till = await certify("CN=till", { issuer: authority });
const server = network.tlsServer({ certificateChain: box.cert, key: box.key, caCertificates: authority.cert });
const visitor = Promise.withResolvers();
const secure = network.listen({ host: "127.0.0.1", port: 0 }, (plain) => {
  server.accept(plain, "required").then((connection) => visitor.resolve(connection?.clientSubject), () => {});
}).address.port;
const tls = { caCertificates: authority.cert, certificateChain: till.cert, key: till.key };
answer(0, "127.0.0.4", "127.0.0.1");
await network.connect({ host: "secure.test", port: secure }, 20_000, tls);
assert.equal(await visitor.promise, "CN=till");
await assert.rejects(addressReached("other.test", secure, 20_000, tls), /certificate not valid for name "other.test"/);

// A name that fails is reported, and its last answer stays in use.
answer(0);
await eventually(async () => await addressReached("a.test", port) && network.unresolvedNames().length > 0);
assert.deepEqual(network.unresolvedNames(), [{ name: "a.test", reason: "EAI_AGAIN", lastAddresses: ["127.0.0.3"] }]);

// With a silent nameserver, more dials than Deno has threads keep neither a sync nor a known name waiting.
answer(600_000);
const dials = Array.from({ length: 100 }, (_, i) => addressReached(`silent-${i % 50}.test`, port, 100));
for (const { status } of await Promise.allSettled(dials)) assert.equal(status, "rejected");
const file = disk.create(`${NAMESERVER_FILE}.log`);
file.write(new Uint8Array(100), 0);
await file.sync();
assert.equal(await addressReached("a.test", port), "127.0.0.3");
Deno.exit(0);
