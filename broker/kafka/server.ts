import type { Connection } from "../../host/mod.ts";
import type { ListenerConfig } from "../config/mod.ts";
import { Login } from "../security/login.ts";
import type { Services } from "../services.ts";
import { throttled } from "../throttled.ts";
import { ClientConnection } from "./client_connection.ts";

/** All Kafka client connections of a broker, whichever listener they came in by. */
export class KafkaServer {
  readonly #clients = new Map<ClientConnection, Promise<void>>();
  readonly #warn: (message: string) => void;
  readonly #subscription: Disposable;
  #isClosed = false;

  constructor(private readonly services: Services) {
    const { clock, logger } = services.host;
    this.#warn = throttled(clock, 20, (message) => logger.warn(message));
    this.#subscription = services.metadata.onChange(() => {
      for (const client of this.#clients.keys()) {
        if (client.login.isRevoked) client.closeBecause("its user has been removed");
      }
    });
  }

  accept(connection: Connection, listener: ListenerConfig): void {
    if (this.#isClosed) return connection.close();
    const login = new Login(this.services.guard, listener, connection.remoteAddress.host);
    const client = new ClientConnection(connection, listener.name, login, this.services, this.#warn);
    this.#clients.set(client, client.serve().finally(() => this.#clients.delete(client)));
  }

  /** Closes the sockets at once, and resolves when the requests that were running have ended. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#subscription[Symbol.dispose]();
    for (const client of this.#clients.keys()) client.close();
    await Promise.all(this.#clients.values());
  }
}
