import type { X509Certificate } from "node:crypto";
import process from "node:process";
import type { DetailedPeerCertificate, TLSSocket } from "node:tls";
import { isVersion3, subjectOf } from "./x509.ts";

const MAX_REMEMBERED = 50_000;
const MAX_CHAIN_LENGTH = 8;

/**
 * Judges the certificates of one listener's clients. Deno calls every resumed session authorized, even one that began
 * with a bad certificate or on another listener, and cannot be told not to resume. So a resumed certificate must have
 * passed a full handshake here, and must still lead to an authority.
 */
export class ClientCertificates {
  /** Fingerprints, the least recently used first. */
  readonly #passed = new Set<string>();

  /** Returns the subject, or undefined if the client showed no certificate. Throws if it showed a bad one. */
  identify(socket: TLSSocket, authorities: readonly X509Certificate[]): string | undefined {
    const [own, ...intermediates] = chainOf(socket);
    if (!own) return undefined;
    // With such a certificate, Deno does not check that the client has the key.
    if (!isVersion3(own.raw)) throw new Error("its certificate is X.509 v1; issue one with extensions");
    if (!isInDate(own)) throw new Error("its certificate has expired or is not valid yet, by this machine's clock");
    const isTrusted = socket.isSessionReused()
      ? this.#passed.has(own.fingerprint256) && leadsToAuthority(own, intermediates, authorities)
      : socket.authorized;
    if (!isTrusted) throw new Error("its certificate is not one that the truststore vouches for as a client's");
    const subject = subjectOf(own.raw);
    if (subject === "") throw new Error("its certificate has no subject");

    this.#passed.delete(own.fingerprint256);
    this.#passed.add(own.fingerprint256);
    if (this.#passed.size > MAX_REMEMBERED) this.#passed.delete(this.#passed.values().next().value!);
    return subject;
  }
}

function chainOf(socket: TLSSocket): X509Certificate[] {
  const { X509Certificate } = process.getBuiltinModule("node:crypto");
  const links = new Set<DetailedPeerCertificate>();
  let link = socket.getPeerCertificate(true);
  for (; link?.raw && !links.has(link) && links.size < MAX_CHAIN_LENGTH; link = link.issuerCertificate) links.add(link);
  return [...links].map(({ raw }) => new X509Certificate(raw));
}

function leadsToAuthority(
  certificate: X509Certificate,
  intermediates: readonly X509Certificate[],
  authorities: readonly X509Certificate[],
): boolean {
  const isIssuer = (other: X509Certificate) => certificate.checkIssued(other) && certificate.verify(other.publicKey);
  if (authorities.some((other) => other.fingerprint256 === certificate.fingerprint256 || isIssuer(other))) return true;
  const issuer = intermediates.find((other) => other.ca && isInDate(other) && isIssuer(other));
  return !!issuer && leadsToAuthority(issuer, intermediates.filter((other) => other !== issuer), authorities);
}

export function isInDate({ validFromDate, validToDate }: X509Certificate): boolean {
  return validFromDate.getTime() <= Date.now() && Date.now() <= validToDate.getTime();
}
