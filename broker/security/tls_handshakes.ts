import {
  type ClientAuth,
  type Connection,
  errnoOf,
  formatAddress,
  type Host,
  messageOf,
  NotTlsError,
  type TlsServer,
} from "../../host/mod.ts";
import { InvariantError } from "../../host/invariant.ts";
import { logBug } from "../../host/log_bug.ts";
import { limitLog } from "../../host/log_limiter.ts";

const TIMEOUT_MS = 10_000;
const MAX_HANDSHAKES = 512;
const LOG_LINES_PER_MINUTE = 20;

/** The TLS handshakes that are under way on all Kafka listeners, bounded in time and number. */
export class TlsHandshakes implements Disposable {
  readonly #pending = new Set<Connection>();
  readonly #warn: (message: string) => void;

  constructor(private readonly host: Host) {
    this.#warn = limitLog(host.clock, LOG_LINES_PER_MINUTE, (line) => host.logger.warn(line));
  }

  /** Closes the connection unless it returns the encrypted one. `protocol` is what the log tells a plain client to use. */
  async secure(
    plain: Connection,
    server: TlsServer,
    clientAuth: ClientAuth,
    protocol: string,
  ): Promise<Connection | undefined> {
    // The oldest is closed to make room, so that idle connections cannot keep a client out.
    if (this.#pending.size >= MAX_HANDSHAKES) {
      this.#abandon(this.#pending.values().next().value!, `${MAX_HANDSHAKES} TLS handshakes are under way`);
    }
    this.#pending.add(plain);
    using _timer = this.host.clock.after(TIMEOUT_MS, () => this.#abandon(plain, "its TLS handshake took too long"));
    try {
      const connection = await server.accept(plain, clientAuth);
      if (this.#pending.delete(plain)) return connection;
      connection?.close();
    } catch (error) {
      if (isProgrammingError(error)) logBug(this.host.logger, "A TLS handshake", error);
      const remedy = error instanceof NotTlsError ? `; the client needs security.protocol=${protocol}` : "";
      this.#abandon(plain, `${messageOf(error)}${remedy}`);
    }
  }

  [Symbol.dispose](): void {
    for (const plain of this.#pending) plain.close();
    this.#pending.clear();
  }

  #abandon(plain: Connection, reason: string): void {
    if (!this.#pending.delete(plain)) return;
    this.#warn(`Closing the connection from ${formatAddress(plain.remoteAddress)}: ${reason}`);
    plain.close();
  }
}

/** `TlsServer.accept` refuses a client with a plain `Error` or one that has a code, so `isBug` would count those too. */
function isProgrammingError(error: unknown): boolean {
  return [InvariantError, TypeError, ReferenceError].some((type) => error instanceof type) && !errnoOf(error);
}
