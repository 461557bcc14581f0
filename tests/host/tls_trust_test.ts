/** Which servers' certificates a client takes. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import net from "node:net";
import tls from "node:tls";
import * as x509 from "@peculiar/x509";
import { denoHost } from "../../host/deno/mod.ts";
import { connectSelfSigned } from "../../host/deno/self_signed.ts";
import { certify, certifyV1 } from "../support/certificates.ts";
import { silentLogger } from "../support/real.ts";

const { network } = denoHost(silentLogger);
const asAuthority = (...names) => ({
  extensions: [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.SubjectAlternativeNameExtension(names.map((value) => ({ type: "dns", value }))),
  ],
});

/** Has a server with that certificate echo more than fits in a TLS record. */
async function echo({ cert, key }, trusted, host = "localhost") {
  const server = tls.createServer({ cert, key }, (socket) => socket.on("error", () => {}).pipe(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  let connection;
  try {
    connection = await network.connect({ host, port: server.address().port }, 10_000, {
      caCertificates: trusted?.cert,
    });
    const [sent, received] = [crypto.getRandomValues(new Uint8Array(60_000)), new Uint8Array(60_000)];
    await connection.send([sent]);
    for (let at = 0, count = 1; at < received.length && count > 0; at += count) {
      count = await connection.read(received.subarray(at));
    }
    assert.deepEqual(received, sent);
  } finally {
    connection?.close();
    server.close();
  }
}

Deno.test("a self-signed certificate in the truststore is taken, also with CA:TRUE or no subjectAltName", async () => {
  const withoutNames = { extensions: [new x509.BasicConstraintsExtension(false)] };
  for (const options of [{}, { isAuthority: false }, withoutNames, asAuthority("localhost")]) {
    const own = await certify("CN=localhost", options);
    await echo(own, own);
  }
  const byAddress = await certify("CN=127.0.0.1");
  await echo(byAddress, byAddress, "127.0.0.1");
});

Deno.test("it is refused under another name, out of date, or unless it is the very one", async () => {
  const own = await certify("CN=localhost");
  await assert.rejects(echo(own, own, "127.0.0.1"), /is for CN=localhost, not for 127\.0\.0\.1/);
  const renamed = await certify("CN=localhost", asAuthority("elsewhere"));
  await assert.rejects(echo(renamed, renamed), /is for DNS:elsewhere, not for localhost/);
  for (const days of [[-2, -1], [1, 2]]) {
    const stale = await certify("CN=localhost", { days });
    await assert.rejects(echo(stale, stale), /expired|not valid yet/);
  }
  const namesake = await certify("CN=localhost");
  await assert.rejects(echo(own), /certificate/);
  await assert.rejects(echo(namesake, own), /certificate/);
  await assert.rejects(echo(await certifyV1("CN=localhost", namesake), own), /certificate/);
  await assert.rejects(echo(await certify("CN=localhost", { issuer: own, isAuthority: true }), own), /certificate/);
});

Deno.test("it is refused from a server that shows it without having its key", async () => {
  const derOf = ({ certificate }) => Buffer.from(certificate.rawData);
  let own, other;
  do [own, other] = [await certify("CN=localhost"), await certify("CN=localhost")]; while (
    derOf(own).length !== derOf(other).length
  );
  // TLS 1.2 sends the certificate in the clear, so a relay can put the trusted one in its place.
  const server = tls.createServer({ cert: other.cert, key: other.key, maxVersion: "TLSv1.2" });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const relay = net.createServer((client) => {
    const upstream = net.connect(server.address().port, "127.0.0.1").on("error", () => {});
    client.on("error", () => {}).pipe(upstream).on("data", (bytes) => {
      if (bytes.includes(derOf(other))) derOf(own).copy(bytes, bytes.indexOf(derOf(other)));
      client.write(bytes);
    });
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const address = { host: "127.0.0.1", port: relay.address().port };
  const connecting = connectSelfSigned(address, "localhost", { caCertificates: own.cert }, AbortSignal.timeout(10_000));
  await assert.rejects(connecting.finally(() => [server, relay].forEach((it) => it.close())), { code: /SIGNATURE/ });
});
