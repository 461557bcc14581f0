import assert from "node:assert/strict";
import { randomBytes, X509Certificate } from "node:crypto";
import { once } from "node:events";
import tls from "node:tls";
import { ClientCertificates } from "../../host/deno/client_certificates.ts";
import { denoHost } from "../../host/deno/mod.ts";
import { subjectOf } from "../../host/deno/x509.ts";
import { certify, certifyV1 } from "../support/certificates.ts";
import { silentLogger } from "../support/real.ts";

const { network } = denoHost(silentLogger);
const LOOPBACK = { host: "127.0.0.1", port: 0 };
const authority = await certify("CN=Shop CA");
const impostor = await certify("CN=Shop CA");
const box = await certify("CN=box", { issuer: authority });
const till = await certify("O=Shop, CN=till", { issuer: authority });
const trusting = ({ cert }) => ({ certificateChain: box.cert, key: box.key, caCertificates: cert });

/** A `visit` resolves with the name that the client got, or with why it was refused. */
function listen(clientAuth) {
  const server = network.tlsServer(trusting(authority));
  let verdict;
  const listener = network.listen(LOOPBACK, (plain) => {
    verdict = server.accept(plain, clientAuth).then(async (connection) => {
      await connection.send([Uint8Array.of(1)]);
      connection.close();
      return connection.clientSubject ?? "anonymous";
    }).catch(({ message }) => `refused: ${message}`);
  });
  const visit = async ({ cert, key }, maxVersion) => {
    const socket = tls.connect({ ...listener.address, ca: authority.cert, cert, key, maxVersion });
    await new Promise((resolve) => socket.on("error", () => {}).on("close", resolve).resume());
    return await verdict;
  };
  return { ...listener, visit };
}

Deno.test("only a valid client certificate from the truststore's authority gives a name", async () => {
  const intermediate = await certify("CN=Tills", { issuer: authority, isAuthority: true });
  const cases = [
    [till, /^CN=till,O=Shop$/],
    [await certify("CN=far", { issuer: intermediate }), /^CN=far$/],
    [await certify("CN=till", { issuer: impostor }), /^refused.*truststore/],
    [await certify("CN=till", { issuer: till }), /^refused.*truststore/],
    [await certify("CN=till"), /^refused.*truststore/],
    [await certify("CN=till", { issuer: authority, usage: "serverAuth" }), /^refused.*truststore/],
    [await certify("CN=till", { issuer: authority, days: [-2, -1] }), /^refused.*expired/],
    [await certify("CN=till", { issuer: authority, days: [1, 2] }), /^refused.*not valid yet/],
    [await certifyV1("CN=till", authority), /^refused.*X.509 v1/],
    [await certifyV1("CN=till", impostor), /^refused.*X.509 v1/],
  ];
  for (const [clientAuth, unnamed] of [["required", /^refused.*no certificate/], ["requested", /^anonymous$/]]) {
    for (const version of ["TLSv1.2", "TLSv1.3"]) {
      await using door = listen(clientAuth);
      for (const [client, expected] of [...cases, [{}, unnamed]]) {
        assert.match(await door.visit(client, version), expected);
      }
    }
  }
});

// Deno's client cannot resume with a certificate. tests/interop/security_test.ts does it with OpenSSL.
Deno.test("Deno's word on a resumed session counts for nothing", async () => {
  const [forged, expired] = [
    await certify("CN=till", { issuer: impostor }),
    await certify("CN=till", { issuer: authority, days: [-2, -1] }),
  ];
  const clients = new ClientCertificates();
  const identify = ({ cert }, session, trusted = authority) => {
    const socket = {
      authorized: true,
      isSessionReused: () => session === "resumed",
      getPeerCertificate: () => ({ raw: new X509Certificate(cert).raw }),
    };
    return clients.identify(socket, [new X509Certificate(trusted.cert)]);
  };
  assert.throws(() => identify(forged, "resumed"), /truststore/);
  assert.throws(() => identify(expired, "resumed"), /expired/);
  assert.throws(() => identify(till, "resumed"), /truststore/);
  identify(till, "new");
  assert.equal(identify(till, "resumed"), "CN=till,O=Shop");
  assert.throws(() => identify(till, "resumed", impostor), /truststore/);
});

Deno.test("large messages pass both ways unchanged", async () => {
  const server = network.tlsServer(trusting(authority));
  await using listener = network.listen(LOOPBACK, async (plain) => {
    const connection = await server.accept(plain, "none");
    const buffer = new Uint8Array(200_000);
    for (let count; (count = await connection.read(buffer));) {
      await connection.send([buffer.subarray(0, count >> 1), buffer.subarray(count >> 1, count)]);
    }
    connection.close();
  });
  const client = await network.connect(listener.address, 10_000, { caCertificates: authority.cert });
  const sent = new Uint8Array(randomBytes(8_000_000));
  const sending = client.send([sent]);
  const echo = new Uint8Array(sent.length);
  for (let filled = 0, count = 1; filled < echo.length && count; filled += count) {
    count = await client.read(echo.subarray(filled));
  }
  await sending;
  client.close();
  assert.deepEqual(echo, sent);
});

Deno.test("the client refuses a forged v1 certificate, and gives up on a silent server", async () => {
  const trust = { caCertificates: authority.cert };
  const forger = tls.createServer(await certifyV1("CN=localhost", impostor)).listen(LOOPBACK);
  await once(forger, "listening");
  await assert.rejects(network.connect({ ...LOOPBACK, port: forger.address().port }, 10_000, trust), /certificate/);
  forger.close();

  using held = new DisposableStack();
  await using silent = network.listen(LOOPBACK, (connection) => held.defer(() => connection.close()));
  await assert.rejects(network.connect(silent.address, 200, trust), /no answer in 200 ms/);
});

Deno.test("a subject is written as Java writes it", async () => {
  const subject = [
    { C: ["GB"] },
    { DC: ["shop"] },
    { O: [{ utf8String: 'Müller, "A+B" <#1>; x=\\' }] },
    { OU: [{ utf8String: "  a b " }] },
    { E: ["a@b"] },
    { "L": ["x"], "CN": [{ utf8String: "tïll" }] },
  ];
  const { certificate } = await certify(subject);
  assert.equal(
    subjectOf(new Uint8Array(certificate.rawData)),
    String
      .raw`L=x+CN=tïll,1.2.840.113549.1.9.1=#1603614062,OU=\ \ a b\ ,O=Müller\, \"A\+B\" \<\#1\>\; x\=\\,DC=shop,C=GB`,
  );
});
