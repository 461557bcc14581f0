import { Listeners } from "../async.ts";
import type { ClientAuth, Connection, ServerTls, TlsServer, Validity } from "../mod.ts";
import { ClientCertificates } from "./client_certificates.ts";
import { type Credentials, parseCredentials, toPem, validityOf } from "./pem.ts";
import { TlsConnection } from "./tls_connection.ts";

/** Built on `node:tls`, because `Deno.listenTls` can neither ask for a client's certificate nor change its own. */
export class DenoTlsServer implements TlsServer {
  readonly renewals = new Listeners();
  readonly #clients = new ClientCertificates();
  #credentials: Credentials;

  constructor(tls: ServerTls) {
    this.#credentials = parseCredentials(tls);
  }

  get validity(): Validity {
    return validityOf(this.#credentials.chain);
  }

  get identity(): { cert: string; key: string } {
    return { cert: toPem(this.#credentials.chain), key: this.#credentials.key };
  }

  renew(tls: ServerTls): void {
    const { cert } = this.identity;
    this.#credentials = parseCredentials(tls);
    if (this.identity.cert !== cert) this.renewals.notify();
  }

  async accept(plain: Connection, clientAuth: ClientAuth): Promise<Connection | undefined> {
    const connection = new TlsConnection(plain);
    const requestCert = clientAuth !== "none";
    const { authorities } = this.#credentials;
    const ca = requestCert ? toPem(authorities) : undefined;
    try {
      const socket = await connection.shakeHands({ ...this.identity, ca, requestCert, rejectUnauthorized: false });
      if (!socket) return void connection.close();
      if (requestCert) connection.clientSubject = this.#clients.identify(socket, authorities);
      if (clientAuth === "required" && !connection.clientSubject) {
        throw new Error("it showed no certificate, and ssl.client.auth requires one");
      }
      return connection;
    } catch (error) {
      connection.close();
      throw error;
    }
  }
}
