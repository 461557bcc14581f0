import process from "node:process";
import type { ClientTls } from "../mod.ts";

/** The key of an option of `Deno.connectTls` that is not documented. Without it, a certificate would be refused. */
// @ts-expect-error: Deno's types leave its internals out.
const SERVER_NAME: symbol = Deno[Deno.internal].serverNameSymbol;

/** Besides Deno's own list of public ones. As for kcat, a truststore takes the place of the system's. */
export function authoritiesOf({ caCertificates }: ClientTls): string[] {
  return caCertificates ? [caCertificates] : [...process.getBuiltinModule("node:tls").getCACertificates("system")];
}

/**
 * Dials the address in `hostname`, and checks the certificate against `serverName`. Resolves after the handshake.
 * `Deno.startTls` would drop the client's certificate. The client of `node:tls` would take a signal, but it accepts an
 * X.509 v1 certificate that merely names a trusted issuer.
 */
export async function connectTls(
  { hostname, port, signal }: { hostname: string; port: number; signal: AbortSignal },
  serverName: string,
  tls: ClientTls,
): Promise<Deno.TlsConn> {
  const { certificateChain: cert, key } = tls;
  const aborted = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  const caCerts = authoritiesOf(tls);
  const dialling = Deno.connectTls({ hostname, port, caCerts, cert, key, [SERVER_NAME]: serverName });
  try {
    const socket = await Promise.race([dialling, aborted]);
    await Promise.race([socket.handshake(), aborted]);
    return socket;
  } catch (error) {
    dialling.then((socket) => socket.close()).catch(() => {});
    throw error;
  }
}
