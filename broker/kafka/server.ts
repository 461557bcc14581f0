import type { Connection } from "../../host/mod.ts";
import type { Services } from "../services.ts";
import { throttled } from "../throttled.ts";
import { ClientConnection } from "./client_connection.ts";

/** All Kafka client connections of a broker, whichever listener they came in by. */
export class KafkaServer {
  readonly #clients = new Map<ClientConnection, Promise<void>>();
  readonly #warn: (message: string) => void;
  #isClosed = false;

  constructor(private readonly services: Services) {
    const { clock, logger } = services.host;
    this.#warn = throttled(clock, 20, (message) => logger.warn(message));
  }

  accept(connection: Connection, listener: string): void {
    if (this.#isClosed) return connection.close();
    const client = new ClientConnection(connection, listener, this.services, this.#warn);
    this.#clients.set(client, client.serve().finally(() => this.#clients.delete(client)));
  }

  /** Closes the sockets at once, and resolves when the requests that were running have ended. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const client of this.#clients.keys()) client.close();
    await Promise.all(this.#clients.values());
  }
}
