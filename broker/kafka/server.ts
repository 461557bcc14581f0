/**
 * The Kafka front end. Each socket has a `ClientConnection`, which reads frames and keeps the replies in the order of their
 * requests. `dispatch.ts` decodes a frame, checks its version, the login and the permissions that its handler declares,
 * runs the handler and encodes the reply. A handler translates between the wire and the layers below.
 *
 * A new API is a message in `protocol/messages/`, a file in `handlers/`, and a line in the list in `handlers.ts`.
 */
import type { Connection } from "../../host/mod.ts";
import type { ListenerConfig } from "../config/mod.ts";
import { Login } from "../security/login.ts";
import type { Services } from "../services.ts";
import { limitLog } from "../../host/log_limiter.ts";
import { ClientConnection, type SharedLimits } from "./client_connection.ts";
import type { ConnectionSlot } from "./connection_limits.ts";
import { DecompressionThrottle } from "./decompression_throttle.ts";
import { FetchSessionCache } from "./fetch_session_cache.ts";
import { ShareSessions } from "./share_sessions.ts";
import { emptySpool } from "./spool.ts";
import { UnreadReplies } from "./unread_replies.ts";

/** All Kafka client connections of a broker, whichever listener they came in by. */
export class KafkaServer {
  readonly #clients = new Map<ClientConnection, Promise<void>>();
  readonly #shared: SharedLimits;
  readonly #subscription: Disposable;
  #isClosed = false;

  constructor(private readonly services: Services) {
    const { clock, logger } = services.host;
    emptySpool(services);
    this.#shared = {
      warn: limitLog(clock, 20, (message) => logger.warn(message)),
      unread: new UnreadReplies(clock, services.memory.shares.replies),
      throttle: new DecompressionThrottle(clock),
      fetchSessions: new FetchSessionCache(services),
      shareSessions: new ShareSessions(services),
    };
    this.#subscription = services.metadata.onChange(() => {
      for (const client of this.#clients.keys()) {
        if (client.login.isRevoked) client.closeBecause("its user has been removed");
      }
    });
  }

  get fetchSessions(): FetchSessionCache {
    return this.#shared.fetchSessions;
  }

  /** Resolves once the connection is closed and none of its requests is running. */
  async serve(connection: Connection, listener: ListenerConfig, slot: ConnectionSlot): Promise<void> {
    if (this.#isClosed) return connection.close();
    const { guard, host } = this.services;
    const login = new Login(guard, host.clock, listener, connection.remoteAddress.host, connection.clientSubject);
    const client = new ClientConnection(connection, listener.name, login, slot, this.services, this.#shared);
    const served = client.serve().finally(() => this.#clients.delete(client));
    this.#clients.set(client, served);
    await served;
  }

  /** Closes the sockets at once, and resolves when the requests that were running have ended. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#subscription[Symbol.dispose]();
    for (const client of this.#clients.keys()) client.close();
    this.#shared.unread[Symbol.dispose]();
    this.#shared.throttle[Symbol.dispose]();
    await Promise.all(this.#clients.values());
  }
}
