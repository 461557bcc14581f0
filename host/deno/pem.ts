import type { KeyObject, X509Certificate } from "node:crypto";
import process from "node:process";
import type { ServerTls, Validity } from "../mod.ts";
import { isVersion3 } from "./x509.ts";

export interface Credentials {
  /** The server's own comes first. */
  readonly chain: readonly X509Certificate[];
  /** PEM that is not encrypted. */
  readonly key: string;
  readonly authorities: readonly X509Certificate[];
}

/** Throws an error that says what is wrong, and never quotes the text. */
export function parseCredentials({ certificateChain, key, keyPassword, caCertificates }: ServerTls): Credentials {
  const certificates = certificatesIn(certificateChain, "the keystore");
  const privateKey = keyIn(key, keyPassword);
  const own = certificates.find((certificate) => certificate.checkPrivateKey(privateKey));
  if (!own) throw new Error("the key does not match the certificate; give the key for which that was issued");
  if (!isVersion3(own.raw)) {
    throw new Error("the certificate is X.509 v1, which clients refuse; issue one with a subjectAltName");
  }
  if (!canSign(privateKey)) {
    throw new Error("the key is of an unsupported kind; use RSA of 2048 bits or more, P-256, P-384 or Ed25519");
  }
  return {
    chain: [own, ...certificates.filter((certificate) => certificate !== own)],
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
    authorities: caCertificates === undefined ? [] : certificatesIn(caCertificates, "the truststore"),
  };
}

export function toPem(certificates: readonly X509Certificate[]): string {
  return certificates.map((certificate) => certificate.toString().trim()).join("\n");
}

/** Of the path from the first certificate up. A root does not count, since a client goes by its own copy. */
export function validityOf([own, ...others]: readonly X509Certificate[]): Validity {
  const intermediates = others.filter(({ subject, issuer }) => subject !== issuer)
    .sort((a, b) => b.validToDate.getTime() - a.validToDate.getTime());
  const path = new Set([own]);
  for (const certificate of path) {
    const issuer = intermediates.find(({ subject }) => subject === certificate.issuer);
    if (issuer) path.add(issuer);
  }
  return {
    fromMs: Math.max(...path.values().map(({ validFromDate }) => validFromDate.getTime())),
    untilMs: Math.min(...path.values().map(({ validToDate }) => validToDate.getTime())),
  };
}

function canSign({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): boolean {
  if (type === "rsa") return details!.modulusLength! >= 2048;
  return type === "ed25519" || /^(prime256v1|secp384r1)$/.test(details?.namedCurve ?? "");
}

export function certificatesIn(text: string, store: string): X509Certificate[] {
  const { X509Certificate } = process.getBuiltinModule("node:crypto");
  const blocks = blocksIn(text, "CERTIFICATE");
  if (blocks.length === 0) throw new Error(`${store} has no PEM certificate; add one`);
  try {
    return blocks.map((block) => new X509Certificate(block));
  } catch {
    throw new Error(`a certificate in ${store} is damaged; copy it again`);
  }
}

function keyIn(text: string, passphrase: string | undefined): KeyObject {
  const [key] = blocksIn(text, "PRIVATE KEY");
  if (!key) throw new Error("the keystore has no PEM private key; put the key and its certificates in one file");
  try {
    return process.getBuiltinModule("node:crypto").createPrivateKey({ key, passphrase });
  } catch {
    if (!key.includes("ENCRYPTED")) throw new Error("the key is damaged or of an unsupported kind; make a new one");
    if (passphrase === undefined) throw new Error("the key is encrypted; set RIVULET_SSL_KEY_PASSWORD");
    throw new Error(
      "ssl.key.password does not open the key; if it is right, change the key's cipher with: openssl pkcs8 -topk8 -v2 aes256",
    );
  }
}

/** Restores the line breaks, which a properties file drops. */
function blocksIn(text: string, kind: string): string[] {
  return [...text.matchAll(/-----BEGIN ([A-Z ]+)-----(.*?)-----END \1-----/gs)]
    .filter(([, label]) => label.endsWith(kind))
    .map(([block, label, body]) => {
      const hasHeaders = body.includes(":");
      const lines = body.replace(/\s/g, "").match(/.{1,64}/g) ?? [];
      return hasHeaders ? block : [`-----BEGIN ${label}-----`, ...lines, `-----END ${label}-----`].join("\n");
    });
}
