import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { LogLimiter } from "../log_limiter.ts";
import {
  type Address,
  type ClientTls,
  type Clock,
  type Connection,
  errnoOf,
  type HttpListener,
  type Listener,
  type Logger,
  messageOf,
  type Network,
  type ServerTls,
  type UnresolvedName,
} from "../mod.ts";
import { DenoConnection, toAddress } from "./connection.ts";
import { dialAny } from "./dial.ts";
import { HttpSockets } from "./http_sockets.ts";
import type { Libc } from "./libc.ts";
import { discoverByMdns } from "./mdns.ts";
import { Resolver } from "./resolver.ts";
import { connectSelfSigned, mayBeSelfSigned } from "./self_signed.ts";
import { connectTls } from "./tls_client.ts";
import { TlsConnection } from "./tls_connection.ts";
import { DenoTlsServer } from "./tls_server.ts";

const BACKLOG = 4096;
const RETRY_MS = 100;
const WARNING_RATE = { lines: 1, intervalMs: 60_000 };

export class DenoNetwork implements Network {
  readonly #resolver: Resolver;
  readonly #warnings: LogLimiter;

  constructor(private readonly libc: Libc | undefined, private readonly clock: Clock, private readonly logger: Logger) {
    this.#warnings = new LogLimiter(clock, WARNING_RATE);
    this.#resolver = new Resolver(
      clock,
      async (name) => (await lookup(name, { all: true })).map(({ address }) => address),
    );
  }

  listen({ host, port }: Address, onConnection: (connection: Connection) => void): Listener {
    const listener = Deno.listen({ hostname: host, port, tcpBacklog: BACKLOG });
    let closed = false;
    const accepting = (async () => {
      while (!closed) {
        const connection = await listener.accept().then((socket) => this.#wrap(socket)).catch(async (error) => {
          // A client that resets before it is accepted makes `accept` throw too, and is of no concern.
          if (errnoOf(error) === "EMFILE" || errnoOf(error) === "ENFILE") await this.#backOff(error);
        });
        if (closed) connection?.close();
        else if (connection) onConnection(connection);
      }
    })();
    return {
      address: toAddress(listener.addr),
      async [Symbol.asyncDispose]() {
        closed = true;
        listener.close();
        await accepting;
      },
    };
  }

  serveHttp(
    wanted: Address,
    respond: (request: Request, remoteAddress: Address) => Response | Promise<Response>,
    tls?: DenoTlsServer,
  ): HttpListener {
    let closed = false;
    let sockets: HttpSockets | undefined;
    let closing: AbortController;
    const serve = ({ host, port }: Address) =>
      Deno.serve(
        { hostname: host, port, signal: (closing = new AbortController()).signal, onListen() {}, ...tls?.identity },
        (request, info) => {
          const remoteAddress = toAddress(info.remoteAddr);
          const reply = respond(request, remoteAddress);
          return sockets?.track(request, remoteAddress.port, reply, info) ?? reply;
        },
      );
    let server: Deno.HttpServer<Deno.NetAddr> | undefined = serve(wanted);
    const address = toAddress(server.addr);
    if (this.libc) sockets = new HttpSockets(address);
    const serving = (async () => {
      // Deno's server cannot change its certificate, and gives up when `accept` runs out of descriptors.
      using _subscription = tls?.renewals.add(() => closing.abort());
      while (!closed) {
        try {
          // By the bound address, since Deno would look a name up on the event loop.
          await (server ?? serve(address)).finished;
        } catch (error) {
          await this.#backOff(error);
        }
        server = undefined;
      }
    })();
    return {
      address,
      sockets: sockets?.list.bind(sockets),
      async [Symbol.asyncDispose]() {
        closed = true;
        closing.abort();
        await serving;
        sockets?.[Symbol.dispose]();
      },
    };
  }

  tlsServer(tls: ServerTls): DenoTlsServer {
    return new DenoTlsServer(tls);
  }

  async connect({ host, port }: Address, timeoutMs: number, tls?: ClientTls): Promise<Connection> {
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(new Error(`no answer in ${timeoutMs} ms`)), timeoutMs);
    try {
      const { signal } = timeout;
      const addresses = isIP(host) ? [host] : await this.#resolver.resolve(host, signal);
      const dial = (hostname: string, signal: AbortSignal) => this.#dial({ hostname, port, signal }, host, tls);
      return await dialAny(this.clock, addresses, { timeoutMs, signal }, dial);
    } finally {
      clearTimeout(timer);
    }
  }

  unresolvedNames(): UnresolvedName[] {
    return this.#resolver.unresolvedNames();
  }

  discover(cluster: string, own: Address, onFound: (address: Address) => void): Disposable {
    return discoverByMdns(cluster, own, onFound, this.logger);
  }

  async #dial(
    target: { hostname: string; port: number; signal: AbortSignal },
    serverName: string,
    tls: ClientTls | undefined,
  ): Promise<Connection> {
    if (!tls) return this.#wrap(await Deno.connect(target));
    try {
      return this.#wrap(await connectTls(target, serverName, tls));
    } catch (error) {
      if (!mayBeSelfSigned(messageOf(error), tls)) throw error;
    }
    const connection = new TlsConnection(this.#wrap(await Deno.connect(target)));
    await connection.shakeHandsAsClient((socket) => connectSelfSigned({ socket }, serverName, tls, target.signal));
    return connection;
  }

  #wrap(socket: Deno.TcpConn | Deno.TlsConn): Connection {
    try {
      return new DenoConnection(socket, this.libc);
    } catch (error) {
      socket.close();
      throw error;
    }
  }

  async #backOff(error: unknown): Promise<void> {
    if (this.#warnings.admit()) {
      this.logger.warn(`Cannot accept connections: ${messageOf(error)}; raise the open-file limit (ulimit -n)`);
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
