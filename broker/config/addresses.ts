/** Works out where to listen and what to advertise, from Rivulet's settings and both generations of Kafka's. */
import type { Address } from "../../host/mod.ts";
import { type ListenerConfig, noteExposure, refuseOpenHost, refuseUnusedTls } from "./listener.ts";
import type { Given } from "./given.ts";
import { bindable, isWildcard, LOOPBACK } from "./hosts.ts";
import { askingForTls, resolveTls } from "./tls.ts";
import { type ListenerUrl, SECURITY_PROTOCOLS, type SecurityProtocol } from "./value_types.ts";

const DEFAULT_HTTP_PORT = 8082;
const HTTP_PORT_DISTANCE = 9092 - DEFAULT_HTTP_PORT;
const FIRST_UNPRIVILEGED_PORT = 1024;

/** `controllers` names the KRaft listeners, which Rivulet has no use for. */
export function resolveAddresses(
  given: Given,
  controllers: readonly string[],
): { listeners: ListenerConfig[]; http: Address } {
  const declared = declaredListeners(given, controllers);
  given.refuseOtherListeners([...declared.map(({ name }) => name), ...controllers]);
  const advertised = advertisedListeners(given, declared, controllers);
  const hostName = given.stronger("host", "host.name");
  const movesHost = given.stronger("listeners", hostName) === hostName;
  const movesPort = given.stronger("listeners", "port") === "port";

  const listeners = declared.map(({ name, ...address }, index): ListenerConfig => {
    const host = movesHost ? given.value(hostName)! : address.host;
    const port = movesPort && index === 0 ? given.value("port") : address.port;
    const bind = { host: bindable(host), port };
    const told = advertised.find((url) => url.name === name);
    const isProtocolImplied = given.value("listeners") === null;
    const own = given.forListener(name);
    const protocol = isProtocolImplied ? impliedProtocol(own) : protocolOf(given, name);
    const tls = protocol.endsWith("SSL") ? resolveTls(own, name, protocol) : undefined;
    const mechanisms = own.value("sasl.enabled.mechanisms");
    const sessionLifetimeMs = own.value("connections.max.reauth.ms");
    const listener = { name, bind, protocol, isProtocolImplied, mechanisms, sessionLifetimeMs, tls };
    if (!told) return listener;
    const follows = told.port === 0 || told.port === portBesideAdvertised(given, name);
    return { ...listener, advertised: { host: told.host || null, port: follows ? port : told.port } };
  });
  refuseOpenHost(given, listeners);
  refuseUnusedTls(given, listeners);
  const http = {
    host: bindable(given.value("host")),
    port: given.value("http.port") ?? httpPortFor(listeners[0].bind),
  };
  refuseSharedPorts(given, listeners, http);
  noteExposure(given, listeners);
  return { listeners, http };
}

function declaredListeners(given: Given, controllers: readonly string[]): ListenerUrl[] {
  const all = given.value("listeners");
  if (!all) return [{ name: "PLAINTEXT", host: LOOPBACK, port: 9092 }];
  const listeners = all.filter(({ name }) => !controllers.includes(name));
  if (listeners.length === 0) given.refuse("listeners", "none is for clients; add PLAINTEXT://127.0.0.1:9092");
  for (const { name } of all) {
    if (controllers.includes(name)) given.notices.push(`Ignoring the ${name} listener, which Rivulet does not need`);
    if (all.filter((other) => other.name === name).length > 1) {
      given.refuse("listeners", `two are named ${name}; rename one, and add it to listener.security.protocol.map`);
    }
  }
  return listeners;
}

function impliedProtocol(given: Given): SecurityProtocol {
  const transport = askingForTls(given) ? "SSL" : "PLAINTEXT";
  return given.value("admin.password") === null ? transport : `SASL_${transport}`;
}

function protocolOf(given: Given, name: string): SecurityProtocol {
  const mapping = given.value("listener.security.protocol.map")?.findLast((entry) => entry.startsWith(`${name}:`));
  const protocol = SECURITY_PROTOCOLS.find((protocol) => protocol === (mapping?.slice(name.length + 1) ?? name));
  return protocol ??
    given.refuse(
      "listeners",
      `${name} has no protocol; add ${name}:PROTOCOL to listener.security.protocol.map, ` +
        `with one of ${SECURITY_PROTOCOLS.join(", ")}`,
    );
}

function advertisedListeners(given: Given, declared: readonly ListenerUrl[], controllers: readonly string[]) {
  const urls = given.value("advertised.listeners")?.filter(({ name }) => !controllers.includes(name)) ?? [];
  for (const { name, host } of urls) {
    if (!declared.some((listener) => listener.name === name)) {
      given.refuse("advertised.listeners", `no listener is named ${name}; use the names in listeners`);
    }
    refuseWildcard(given, "advertised.listeners", host);
  }
  const olderHost = given.stronger("advertised.listeners", "advertised.host.name") !== "advertised.listeners";
  const olderPort = given.stronger("advertised.listeners", "advertised.port") !== "advertised.listeners";
  if (!olderHost && !olderPort) return urls;
  const { name } = declared[0];
  const first = urls.find((url) => url.name === name);
  const host = olderHost ? given.value("advertised.host.name")! : first?.host ?? "";
  refuseWildcard(given, "advertised.host.name", host);
  return [{ name, host, port: olderPort ? given.value("advertised.port")! : first?.port ?? 0 }, ...urls];
}

/**
 * The port that a listener has in the source that advertises it. Where the two are equal, no port mapping is meant, and
 * an advertised port that --port left behind would send clients to some other broker.
 */
function portBesideAdvertised(given: Given, name: string): number | undefined {
  const rank = Math.max(given.rank("advertised.listeners"), given.rank("advertised.port"));
  return given.valueFrom(rank, "listeners")?.find((url) => url.name === name)?.port ?? given.valueFrom(rank, "port");
}

function refuseWildcard(given: Given, name: "advertised.listeners" | "advertised.host.name", host: string): void {
  if (isWildcard(host)) {
    given.refuse(name, `clients cannot connect to ${host}; give an address that they can, or remove it`);
  }
}

export function httpPortFor({ port }: Address): number {
  if (port === 0) return 0;
  return port - HTTP_PORT_DISTANCE >= FIRST_UNPRIVILEGED_PORT ? port - HTTP_PORT_DISTANCE : DEFAULT_HTTP_PORT;
}

/** Refuses two listeners on one port. Left until binding, the clash would look as if another process held the port. */
function refuseSharedPorts(given: Given, listeners: readonly ListenerConfig[], http: Address): void {
  const clash = (a: Address, b: Address) =>
    a.port !== 0 && a.port === b.port && (a.host === b.host || isWildcard(a.host) || isWildcard(b.host));
  for (const [index, { bind }] of listeners.entries()) {
    if (listeners.slice(0, index).some((other) => clash(bind, other.bind))) {
      given.refuse("listeners", `two listeners would share port ${bind.port}; give each its own`);
    }
    if (clash(bind, http)) {
      const culprit = given.choice("http.port") ? "http.port" : "listeners";
      given.refuse(culprit, `Kafka and HTTP would share port ${bind.port}; pass a different --http-port`);
    }
  }
}
