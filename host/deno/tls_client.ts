import type { ClientTls } from "../mod.ts";

/**
 * Resolves after the handshake. The client of `node:tls` would take a signal, but it accepts an X.509 v1 certificate
 * that merely names a trusted issuer.
 */
export async function connectTls(
  { hostname, port, signal }: { hostname: string; port: number; signal: AbortSignal },
  { caCertificates, certificateChain: cert, key }: ClientTls,
): Promise<Deno.TlsConn> {
  const aborted = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  const dialling = Deno.connectTls({ hostname, port, caCerts: caCertificates ? [caCertificates] : [], cert, key });
  try {
    const socket = await Promise.race([dialling, aborted]);
    await Promise.race([socket.handshake(), aborted]);
    return socket;
  } catch (error) {
    dialling.then((socket) => socket.close()).catch(() => {});
    throw error;
  }
}
