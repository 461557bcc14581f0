/** Checks a command's PEM files first. Deno's client would skip what it cannot read, and the broker get the blame. */
import { X509Certificate } from "node:crypto";
import { parseCredentials, toPem } from "../host/deno/pem.ts";
import { type ClientTls, messageOf, StartupError } from "../host/mod.ts";

export function checkedTls({ caCertificates, certificateChain, key }: ClientTls, keyPassword?: string): ClientTls {
  return {
    caCertificates: caCertificates && authoritiesIn(caCertificates),
    ...(certificateChain || key) && identityIn(`${key ?? ""}\n${certificateChain ?? ""}`, keyPassword),
  };
}

function authoritiesIn(pem: string): string {
  const refuse = (problem: string) => new StartupError(`Cannot use the CA file: ${problem}`);
  const bodies = Array.from(pem.matchAll(/-----BEGIN CERTIFICATE-----([^-]*)/g), ([, body]) => body);
  if (bodies.length === 0) throw refuse("it has no certificate; give the authority's certificate, and not its key");
  try {
    return toPem(bodies.map((body) => new X509Certificate(Uint8Array.fromBase64(body))));
  } catch {
    throw refuse("a certificate in it is damaged; copy it again");
  }
}

function identityIn(pem: string, keyPassword: string | undefined): ClientTls {
  try {
    const { chain, key } = parseCredentials({ certificateChain: pem, key: pem, keyPassword });
    return { certificateChain: toPem(chain), key };
  } catch (error) {
    throw new StartupError(`Cannot use the client certificate: ${messageOf(error)}`);
  }
}
