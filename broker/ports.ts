import {
  type Address,
  type Connection,
  errnoOf,
  formatAddress,
  type Host,
  type HttpListener,
  type Listener,
  messageOf,
  StartupError,
} from "../host/mod.ts";
import { type BrokerConfig, isLoopback, isWildcard, type ListenerConfig } from "./config/mod.ts";
import type { Endpoint } from "./metadata/records.ts";
import { Keystore } from "./security/keystore.ts";
import { TlsHandshakes } from "./security/tls_handshakes.ts";

/** What serves each port. The ports are bound first of all, so that a busy one is reported before any data is touched. */
interface PortHandlers {
  /** `secure` shakes hands if the listener uses TLS, and closes the connection unless it returns one. */
  kafka(
    plain: Connection,
    listener: ListenerConfig,
    secure: (protocol: string) => Promise<Connection | undefined>,
  ): void;
  peer(connection: Connection): void;
  http(request: Request, remoteAddress: Address): Response | Promise<Response>;
}

export interface Ports extends AsyncDisposable {
  readonly kafka: readonly Address[];
  readonly http: HttpListener;
  readonly isHttps: boolean;
  readonly httpUrl: string;
  /** Only a node of a cluster has one. */
  readonly peer?: Address;
  /** The Kafka listeners as clients are to hear of them. */
  readonly endpoints: readonly Endpoint[];
  /** By listener, for those that use TLS. */
  readonly keystores: ReadonlyMap<string, Keystore>;
}

export async function bindPorts(host: Host, config: BrokerConfig, handlers: PortHandlers): Promise<Ports> {
  const { network } = host;
  await using bound = new AsyncDisposableStack();
  const bind = <Bound extends Listener>(address: Address, option: string, listen: () => Bound): Bound => {
    try {
      return bound.use(listen());
    } catch (cause) {
      throw new StartupError(`Cannot listen on ${formatAddress(address)}: ${explain(cause, option)}`, { cause });
    }
  };
  const keystores = await openKeystores(host, config, bound);
  const handshakes = bound.use(new TlsHandshakes(host));
  const admit = (plain: Connection, listener: ListenerConfig) => {
    const { name, tls } = listener;
    const secure = (protocol: string) =>
      tls ? handshakes.secure(plain, keystores.get(name)!.server, tls.clientAuth, protocol) : Promise.resolve(plain);
    handlers.kafka(plain, listener, secure);
  };
  const kafka = config.listeners.map((listener) =>
    bind(listener.bind, "--port", () => network.listen(listener.bind, (plain) => admit(plain, listener))).address
  );
  const https = isLoopback(config.http.host) ? undefined : keystores.values().next().value?.server;
  const http = bind(config.http, "--http-port", () => network.serveHttp(config.http, handlers.http, https));
  const httpUrl = `${https ? "https" : "http"}://${formatAddress(http.address)}`;
  const { cluster } = config;
  const peer = cluster && bind(cluster.bind, "--peer-port", () => network.listen(cluster.bind, handlers.peer)).address;
  const endpoints = config.listeners.map(({ name, bind, advertised }, i) => ({
    listener: name,
    host: advertised?.host ?? (isWildcard(bind.host) ? null : kafka[i].host),
    port: advertised?.port || kafka[i].port,
  }));
  const listeners = bound.move();
  return {
    kafka,
    http,
    isHttps: !!https,
    httpUrl,
    peer,
    endpoints,
    keystores,
    [Symbol.asyncDispose]: () => listeners.disposeAsync(),
  };
}

/** By listener. `owner` closes them. */
export async function openKeystores(
  host: Host,
  config: BrokerConfig,
  owner: AsyncDisposableStack,
): Promise<Map<string, Keystore>> {
  const keystores = new Map<string, Keystore>();
  for (const { name, tls, isProtocolImplied } of config.listeners) {
    if (tls) keystores.set(name, owner.use(await Keystore.open(host, isProtocolImplied ? "Kafka" : name, tls)));
  }
  return keystores;
}

function explain(error: unknown, option: string): string {
  switch (errnoOf(error)) {
    case "EADDRINUSE":
      return `another process is using that port; stop it or pass a different ${option}`;
    case "EACCES":
      return `this user may not use that port; pass a ${option} of 1024 or more`;
    case "EADDRNOTAVAIL":
      return "this machine has no such address; give one of its own, or 0.0.0.0, in --host or listeners";
    default:
      return `${messageOf(error)}; check --host and listeners`;
  }
}
