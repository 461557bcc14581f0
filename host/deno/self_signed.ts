/**
 * Deno's own TLS client refuses a server's certificate that calls itself an authority or has no subjectAltName, which is
 * what a plain `openssl req -x509` makes. The client of `node:tls` takes those, but it also takes an X.509 v1 certificate
 * that merely names a trusted issuer. So that client is used only for a certificate that is itself in the truststore.
 */
import { Buffer } from "node:buffer";
import process from "node:process";
import type { ConnectionOptions, TLSSocket } from "node:tls";
import type { ClientTls } from "../mod.ts";
import { isInDate } from "./client_certificates.ts";
import { certificatesIn } from "./pem.ts";
import { isVersion3 } from "./x509.ts";

/** Whether `connectSelfSigned` may succeed after this failure. It goes by the wording, since Deno gives it no code. */
export function mayBeSelfSigned(failure: string, { caCertificates }: ClientTls): boolean {
  return caCertificates !== undefined && /CaUsedAsEndEntity|not valid for any names/.test(failure);
}

/** Resolves once the server has shown that it has the key of such a certificate, in date and for `serverName`. */
export async function connectSelfSigned(
  transport: Pick<ConnectionOptions, "socket" | "host" | "port">,
  serverName: string,
  { caCertificates: ca, certificateChain: cert, key }: ClientTls,
  signal: AbortSignal,
): Promise<TLSSocket> {
  signal.throwIfAborted();
  const servername = process.getBuiltinModule("node:net").isIP(serverName) ? undefined : serverName;
  // The name is checked below, since this hook is skipped for a resumed session.
  const options = { ...transport, servername, ca, cert, key, checkServerIdentity: () => undefined };
  const socket = process.getBuiltinModule("node:tls").connect({ ...options, rejectUnauthorized: true });
  try {
    await new Promise((resolve, reject) => {
      socket.once("secureConnect", resolve).on("error", reject);
      socket.once("close", () => reject(new Error("it hung up during the TLS handshake")));
      signal.addEventListener("abort", () => reject(signal.reason));
    });
    check(socket, serverName, ca!);
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

function check(socket: TLSSocket, serverName: string, truststore: string): void {
  const shown = socket.getPeerCertificate();
  const known = certificatesIn(truststore, "the truststore").find(({ raw }) =>
    shown.raw && Buffer.compare(shown.raw, raw) === 0
  );
  if (!known) {
    throw new Error("its certificate is not in the truststore, and has CA:TRUE or no subjectAltName");
  }
  // With such a certificate, Deno does not check that the server has the key.
  if (!isVersion3(known.raw)) throw new Error("its certificate is X.509 v1, so it needs one with a subjectAltName");
  if (!isInDate(known)) throw new Error("its certificate has expired or is not valid yet, by this machine's clock");
  // As in OpenSSL, the common name counts only where there is no subjectAltName.
  const isNamed = (!known.subjectAltName && shown.subject?.CN === serverName) ||
    !process.getBuiltinModule("node:tls").checkServerIdentity(serverName, shown);
  if (!isNamed) {
    throw new Error(`its certificate is for ${known.subjectAltName ?? known.subject}, not for ${serverName}`);
  }
}
