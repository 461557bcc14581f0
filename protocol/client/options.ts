/** How to reach a cluster, from the properties that Kafka's Java clients and librdkafka take. */
import { type Address, type ClientTls, StartupError } from "../../host/mod.ts";
import { quote } from "../errors.ts";
import type { Credentials } from "./sasl.ts";

export interface ClientOptions {
  readonly bootstrap: readonly Address[];
  readonly clientId: string;
  readonly tls?: ClientTls;
  readonly credentials?: Credentials;
  /** For errors: the flag or setting by which the user gives each of these. `plain` completes "try ...". */
  readonly settingNames: Readonly<Record<"address" | "tls" | "plain" | "ca" | "login", string>>;
}

const PROTOCOLS = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
const MECHANISMS = ["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] as const;

/** Takes a listener's name in front, as Kafka does, and commas or spaces between the brokers. */
export function parseServers(text: string): Address[] {
  return (text.match(/[^\s,]+/g) ?? [text]).map((server) => {
    const url = URL.parse(`kafka://${server.replace(/^\w+:\/\//, "")}`);
    if (url?.port && !url.username) return { host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port) };
    throw new StartupError(
      `Cannot use ${
        text.includes("@") ? "that" : quote(server)
      } as a broker's address: write host:port, like 127.0.0.1:9092`,
    );
  });
}

export function parseProtocol(text = "PLAINTEXT"): string {
  const protocol = text.toUpperCase();
  if (PROTOCOLS.includes(protocol)) return protocol;
  throw new StartupError(`Cannot use security.protocol=${quote(protocol)}: give one of ${PROTOCOLS.join(", ")}`);
}

/** Throws a `StartupError`, which never shows a password. */
export async function securityOf(
  get: (key: string) => string | undefined,
  readText: (path: string) => Promise<string>,
): Promise<Pick<ClientOptions, "tls" | "credentials">> {
  const protocol = parseProtocol(get("security.protocol"));
  const pemIn = async (...keys: string[]): Promise<string | undefined> => {
    const key = keys.find(get);
    const text = key && (key.endsWith(".location") ? await readText(get(key)!) : get(key)!);
    if (!key || text!.includes("-----BEGIN ")) return text;
    throw new StartupError(
      `Cannot use ${key}: it is not PEM; convert a store with: openssl pkcs12 -in STORE -nodes -out client.pem`,
    );
  };
  const tls = !protocol.endsWith("SSL") ? undefined : {
    caCertificates: await pemIn("ssl.truststore.certificates", "ssl.truststore.location", "ssl.ca.location"),
    certificateChain: await pemIn(
      "ssl.keystore.certificate.chain",
      "ssl.keystore.location",
      "ssl.certificate.location",
    ),
    key: await pemIn("ssl.keystore.key", "ssl.keystore.location", "ssl.key.location"),
  };
  return { tls, credentials: protocol.startsWith("SASL_") ? credentialsOf(get) : undefined };
}

function credentialsOf(get: (key: string) => string | undefined): Credentials {
  const wanted = (get("sasl.mechanism") ?? get("sasl.mechanisms"))?.toUpperCase() ?? MECHANISMS[0];
  const mechanism = MECHANISMS.find((mechanism) => mechanism === wanted);
  if (!mechanism) {
    throw new StartupError(`Cannot use sasl.mechanism=${quote(wanted)}: give one of ${MECHANISMS.join(", ")}`);
  }
  const fromJaas = (option: string) => {
    const match = new RegExp(`\\b${option}\\s*=\\s*(?:"((?:\\\\.|[^"\\\\])*)"|'([^']*)'|([^\\s;]+))`).exec(
      get("sasl.jaas.config") ?? "",
    );
    return match?.[1]?.replace(/\\(.)/g, "$1") ?? match?.[2] ?? match?.[3];
  };
  const name = get("sasl.username") ?? fromJaas("username");
  const password = get("sasl.password") ?? fromJaas("password");
  if (name && password) return { mechanism, name, password };
  throw new StartupError(
    "Cannot log in without a user and a password; give sasl.username and sasl.password, or sasl.jaas.config",
  );
}
