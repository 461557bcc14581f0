/** A Kafka listener, and whom it lets in. Settings that open a broker by accident are refused, or else warned of. */
import type { Address } from "../../host/mod.ts";
import type { Given } from "./given.ts";
import { isLoopback } from "./hosts.ts";
import type { Settings } from "./settings.ts";
import { askingForTls, type TlsConfig } from "./tls.ts";
import type { SecurityProtocol } from "./value_types.ts";

export interface ListenerConfig {
  readonly name: string;
  readonly bind: Address;
  readonly protocol: SecurityProtocol;
  /** True where `listeners` is unset, so that the protocol follows from the other settings. */
  readonly isProtocolImplied: boolean;
  readonly mechanisms: Settings["sasl.enabled.mechanisms"];
  /** How long a SASL login lasts. Zero means as long as its connection. */
  readonly sessionLifetimeMs: number;
  /** Set for SSL and SASL_SSL. */
  readonly tls?: TlsConfig;
  /** Without it, or with a null host, the broker advertises the address that the client reached. */
  readonly advertised?: { readonly host: string | null; readonly port: number };
}

const TRUSTSTORES = ["ssl.truststore.location", "ssl.truststore.certificates"] as const;

/** Whether the settings alone turn ACLs on, and make HTTP demand a login. */
export function demandsAuthentication(given: Given, listeners: readonly ListenerConfig[]): boolean {
  return given.value("admin.password") !== null || Boolean(given.value("authorizer.class.name")) ||
    listeners.some(authenticates);
}

export function refuseOpenHost(given: Given, listeners: readonly ListenerConfig[]): void {
  if (isLoopback(given.value("host")) || given.value("allow.anonymous")) return;
  if (given.value("admin.password") !== null || listeners.some(asksForCertificate)) return;
  given.refuse(
    "host",
    "anyone who can reach it could read and delete everything; set RIVULET_ADMIN_PASSWORD, or add --allow-anonymous to accept that",
  );
}

export function refuseUnusedTls(given: Given, listeners: readonly ListenerConfig[]): void {
  for (const { name } of listeners.filter(({ tls }) => !tls)) {
    const own = given.forListener(name);
    const setting = askingForTls(own);
    const isForAnother = setting && own.choice(setting) === given.choice(setting) && listeners.some(({ tls }) => tls);
    if (setting && !isForAnother) {
      own.refuse(setting, `the ${name} listener does not use TLS; make its protocol SSL or SASL_SSL, or remove this`);
    }
  }
}

export function noteExposure(given: Given, listeners: readonly ListenerConfig[]): void {
  const isClosed = demandsAuthentication(given, listeners);
  if (isClosed) given.notices.push(...listeners.flatMap((listener) => anonymityNotices(given, listener)));
  const truststore = TRUSTSTORES.find((name) => given.choice(name));
  if (truststore && !listeners.some(asksForCertificate)) {
    given.notices.push(
      `Ignoring ${truststore}, because no listener asks for a client's certificate; for that, set ssl.client.auth`,
    );
  }
  if (isClosed && given.value("allow.anonymous")) {
    given.notices.push("Ignoring --allow-anonymous, because authentication is on");
  }
  given.notices.push(
    ...listeners.flatMap((listener) => exposureNotices(listener, isClosed || given.value("allow.anonymous"))),
  );
}

function anonymityNotices(given: Given, listener: ListenerConfig): string[] {
  const { name, bind, protocol, tls } = listener;
  if (protocol.startsWith("SASL_") || tls?.clientAuth === "required") return [];
  if (given.value("super.users")?.includes("User:ANONYMOUS")) {
    return [
      `The ${name} listener on ${bind.host} lets anyone who can reach it do everything, ` +
      "because super.users has User:ANONYMOUS",
    ];
  }
  if (authenticates(listener)) return [];
  return [`The ${name} listener asks for no login, so its clients may do only what User:ANONYMOUS is granted`];
}

function exposureNotices({ name, bind, advertised }: ListenerConfig, acknowledged: boolean): string[] {
  if (isLoopback(bind.host)) return [];
  const notices = [];
  if (!acknowledged) {
    notices.push(`The ${name} listener on ${bind.host} lets anyone who can reach it read and delete everything`);
  }
  if (advertised?.host && isLoopback(advertised.host)) {
    notices.push(
      `The ${name} listener advertises ${advertised.host}, which clients on other machines cannot use; ` +
        "to serve them, change or remove the advertised address",
    );
  }
  return notices;
}

function authenticates(listener: ListenerConfig): boolean {
  return listener.protocol.startsWith("SASL_") || asksForCertificate(listener);
}

function asksForCertificate({ tls }: ListenerConfig): boolean {
  return tls !== undefined && tls.clientAuth !== "none";
}
