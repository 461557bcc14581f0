/** Keys and certificates, made afresh for each run. */
import { createPrivateKey, sign } from "node:crypto";
import * as x509 from "@peculiar/x509";

const DAY_MS = 86_400_000;
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** `subject` is in the order of the certificate, which RFC 2253 reverses. Without an `issuer` it signs itself. */
export async function certify(subject, { issuer, isAuthority = !issuer, usage, days = [-1, 1], extensions } = {}) {
  const keys = await crypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const names = [{ type: "dns", value: "localhost" }, { type: "ip", value: "127.0.0.1" }];
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer?.certificate.subjectName ?? subject,
    notBefore: new Date(Date.now() + days[0] * DAY_MS),
    notAfter: new Date(Date.now() + days[1] * DAY_MS),
    publicKey: keys.publicKey,
    signingKey: (issuer?.keys ?? keys).privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: extensions ?? [
      new x509.BasicConstraintsExtension(isAuthority, undefined, true),
      ...isAuthority ? [] : [new x509.SubjectAlternativeNameExtension(names)],
      ...usage ? [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[usage]])] : [],
    ],
  });
  const key = `${x509.PemConverter.encode(await crypto.subtle.exportKey("pkcs8", keys.privateKey), "PRIVATE KEY")}\n`;
  const cert = `${certificate.toString("pem")}\n${issuer?.issuer ? issuer.cert : ""}`;
  return { keys, certificate, issuer, key, cert, keystore: key + cert };
}

/** The library makes only version 3, so this drops the version field and signs again. */
export async function certifyV1(subject, issuer) {
  const { key, certificate } = await certify(subject, { issuer, extensions: [] });
  const tbs = new Uint8Array(certificate.tbs).toHex();
  const signed = element(0x30, tbs.slice(tbs.indexOf("a003020102") + 10).replace(/a3023000$/, ""));
  const signature = sign("sha256", Uint8Array.fromHex(signed), issuer.key).toString("hex");
  const ECDSA_WITH_SHA256 = "300a06082a8648ce3d040302";
  const der = Uint8Array.fromHex(element(0x30, signed + ECDSA_WITH_SHA256 + element(0x03, `00${signature}`)));
  const cert = `${x509.PemConverter.encode(der, "CERTIFICATE")}\n`;
  return { key, cert, keystore: key + cert };
}

export function encryptKey(key, passphrase) {
  return createPrivateKey(key).export({ type: "pkcs8", format: "pem", cipher: "aes-256-cbc", passphrase });
}

function element(tag, hex) {
  const length = hex.length / 2;
  const lengthBytes = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Uint8Array.of(tag, ...lengthBytes).toHex() + hex;
}
