/** Works out each listener's keystore and truststore from Kafka's `ssl.*` settings. */
import { resolve } from "node:path";
import type { ClientAuth } from "../../host/mod.ts";
import type { Given } from "./given.ts";
import type { SettingName } from "./settings.ts";
import type { SecurityProtocol } from "./value_types.ts";

/** A file that is watched, or the text itself. */
export type PemSource = { readonly path: string } | { readonly text: string };

export interface TlsConfig {
  readonly keystore: PemSource;
  readonly keyPassword?: string;
  readonly clientAuth: ClientAuth;
  /** Only where clients are asked for a certificate. */
  readonly truststore?: PemSource;
}

export type Store = "keystore" | "truststore";

const TLS_SWITCHES = ["ssl.keystore.location", "ssl.keystore.key", "ssl.keystore.certificate.chain"] as const;

/** The first setting that shows that the operator expects TLS. */
export function askingForTls(given: Given): SettingName | undefined {
  const asksForCertificates = given.value("ssl.client.auth") !== "none";
  return TLS_SWITCHES.find((name) => given.choice(name)) ?? (asksForCertificates ? "ssl.client.auth" : undefined);
}

/** `given` is as the listener sees it. */
export function resolveTls(given: Given, listener: string, protocol: SecurityProtocol): TlsConfig {
  const keystore = keystoreOf(given, listener);
  const keyPassword = given.value("ssl.key.password") ?? undefined;
  const clientAuth = clientAuthOf(given, listener, protocol);
  return { keystore, keyPassword, clientAuth, truststore: clientAuth === "none" ? undefined : truststoreOf(given) };
}

function keystoreOf(given: Given, listener: string): PemSource {
  const [location, key, chain] = TLS_SWITCHES.map((name) => given.value(name));
  if (key !== null || chain !== null) {
    const culprit = key === null ? "ssl.keystore.certificate.chain" : "ssl.keystore.key";
    if (location !== null) given.refuse(culprit, "ssl.keystore.location is set as well; keep one of them");
    if (key !== null && chain !== null) return { text: `${key}\n${chain}` };
    given.refuse(culprit, "give both ssl.keystore.key and ssl.keystore.certificate.chain");
  }
  const [culprit, name] = given.choice("listeners")
    ? ["listeners", listener] as const
    : ["ssl.client.auth", "Kafka"] as const;
  return fileOf(given, "keystore") ??
    given.refuse(
      culprit,
      `the ${name} listener has no certificate; set ssl.keystore.location to a PEM file with its key and certificate`,
    );
}

function truststoreOf(given: Given): PemSource {
  const text = given.value("ssl.truststore.certificates");
  if (text !== null && given.choice("ssl.truststore.location")) {
    given.refuse("ssl.truststore.certificates", "ssl.truststore.location is set as well; keep one of them");
  }
  return text !== null ? { text } : fileOf(given, "truststore") ?? given.refuse(
    "ssl.client.auth",
    "nothing says whose certificates to trust; set ssl.truststore.location to a PEM file with your CA's certificate",
  );
}

function fileOf(given: Given, store: Store): PemSource | undefined {
  const path = given.value(`ssl.${store}.location`);
  if (path === null) return undefined;
  const type = given.value(`ssl.${store}.type`);
  if (type !== "PEM") given.refuse(`ssl.${store}.type`, conversionAdvice(store, path, type));
  return { path: resolve(path) };
}

function clientAuthOf(given: Given, listener: string, protocol: SecurityProtocol): ClientAuth {
  const clientAuth = given.value("ssl.client.auth");
  const isInherited = given.choice("ssl.client.auth")?.key === "ssl.client.auth" && given.choice("listeners");
  if (protocol !== "SASL_SSL" || clientAuth === "none" || !isInherited) return clientAuth;
  given.notices.push(
    `As in Kafka, the ${listener} listener asks for a login and no certificate; ` +
      `for both, set listener.name.${listener.toLowerCase()}.ssl.client.auth`,
  );
  return "none";
}

export function conversionAdvice(store: Store, path: string, type: "JKS" | "PKCS12"): string {
  const file = /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", `'\\''`)}'`;
  const toPem = (from: string) => `openssl pkcs12 -in ${from} -nodes -out ${store}.pem`;
  const command = type === "PKCS12"
    ? toPem(file)
    : `keytool -importkeystore -srckeystore ${file} -destkeystore ${store}.p12 -deststoretype PKCS12 && ` +
      toPem(`${store}.p12`);
  return `Rivulet reads only PEM; set ssl.${store}.type=PEM and ssl.${store}.location=${store}.pem after running: ${command}`;
}
