import { denoHost } from "../host/deno/mod.ts";
import { StartupError } from "../host/mod.ts";
import { Client } from "../protocol/client/client.ts";
import { type ClientOptions, parseProtocol, parseServers, securityOf } from "../protocol/client/options.ts";
import { KafkaError } from "../protocol/errors.ts";
import { MAX_STRING_BYTES, StringTooLongError } from "../protocol/schema.ts";
import { checkedTls } from "./certificates.ts";
import { readSecret } from "./environment.ts";
import { stderrLogger } from "./logging.ts";
import type { ConnectionOptions } from "./options.ts";
import { readProperties } from "./properties_file.ts";
import { explain } from "./remedies.ts";
import { keyAndValue } from "./values.ts";
import { whyUnreadable } from "./wording.ts";

/** How long a broker may take over a change. Below the client's own limit, so that the broker's reason comes first. */
export const ADMIN_TIMEOUT_MS = 30_000;

const LOCAL_BROKER = "127.0.0.1:9092";

/** Runs a command's work with a client. `action` completes "Cannot ..." if a broker refuses. */
export async function withClient<Result>(
  options: ConnectionOptions,
  action: string,
  work: (client: Client) => Promise<Result>,
): Promise<Result> {
  using client = new Client(denoHost(stderrLogger("error")), await clientOptionsOf(options));
  try {
    // A first request without retries, so that a wrong address or login fails at once.
    await client.metadata([]);
    return await work(client);
  } catch (cause) {
    if (cause instanceof StringTooLongError) {
      throw new StartupError(`Cannot ${action}: a name or value is over ${MAX_STRING_BYTES} bytes; shorten it`);
    }
    throw cause instanceof KafkaError ? new StartupError(explain(cause, action), { cause }) : cause;
  }
}

/** By path. A file may be a pipe, as with `<(...)`, which a second reading would find empty. */
const configFiles = new Map<string, ReturnType<typeof readProperties>>();

/** The file's, and over them those of the command line. */
export async function propertiesOf(
  { commandConfig, commandProperty = [] }: ConnectionOptions,
): Promise<Map<string, string>> {
  const file = commandConfig === undefined
    ? undefined
    : await configFiles.getOrInsertComputed(commandConfig, readProperties);
  const pairs = commandProperty.map(keyAndValue).map(([key, text]) => ({ key, text }));
  return new Map([...file?.entries ?? [], ...pairs].map(({ key, text }) => [key, text.trim()]));
}

export async function clientOptionsOf(options: ConnectionOptions, findLogin = loginOf): Promise<ClientOptions> {
  const properties = await propertiesOf(options);
  const protocol = parseProtocol(properties.get("security.protocol"));
  const usesTls = options.tls || options.caFile !== undefined || protocol.endsWith("SSL");
  if (options.caFile !== undefined) properties.set("ssl.truststore.certificates", await readAuthority(options.caFile));

  const login = await findLogin(options, properties.has("security.protocol"));
  if (login) properties.set("sasl.username", login.name).set("sasl.password", login.password);
  if (login || usesTls) {
    const usesSasl = login || protocol.startsWith("SASL_");
    properties.set("security.protocol", `${usesSasl ? "SASL_" : ""}${usesTls ? "SSL" : "PLAINTEXT"}`);
  }
  const { tls, credentials } = await securityOf((key) => properties.get(key), readPem);
  return {
    bootstrap: parseServers(
      options.bootstrapServer ?? options.brokerList ?? properties.get("bootstrap.servers") ?? LOCAL_BROKER,
    ),
    clientId: properties.get("client.id") ?? "rivulet-cli",
    settingNames: settingNamesFor(protocol),
    tls: tls && checkedTls(tls, properties.get("ssl.key.password") ?? await readSecret("RIVULET_SSL_KEY_PASSWORD")),
    credentials: credentials && { ...credentials, isOptional: login && options.user === undefined },
  };
}

/** `protocol` is what the properties say. No flag can take TLS away from that. */
function settingNamesFor(protocol: string): ClientOptions["settingNames"] {
  return {
    address: "--bootstrap-server",
    tls: "--tls",
    plain: protocol.endsWith("SSL")
      ? `with security.protocol=${protocol.replace(/SSL$/, "PLAINTEXT")}`
      : "without --tls and --ca-file",
    ca: "--ca-file",
    login: "--user with RIVULET_PASSWORD, or RIVULET_ADMIN_PASSWORD",
  };
}

async function loginOf(
  { user }: ConnectionOptions,
  isConfigured: boolean,
): Promise<{ name: string; password: string } | undefined> {
  if (user === undefined && isConfigured) return undefined;
  const name = user ?? "admin";
  const password = (user !== undefined && await readSecret("RIVULET_PASSWORD")) ||
    (name === "admin" && await readSecret("RIVULET_ADMIN_PASSWORD"));
  if (password) return { name, password };
  if (user !== undefined) throw new StartupError("--user: Cannot log in without a password; set RIVULET_PASSWORD");
}

async function readAuthority(path: string): Promise<string> {
  const text = await readPem(path);
  if (text.includes("-----BEGIN ")) return text;
  throw new StartupError(
    `--ca-file: ${path} is not PEM; convert a DER file with: openssl x509 -inform der -in FILE -out ca.pem, ` +
      "or a store with: openssl pkcs12 -in STORE -nokeys -out ca.pem",
  );
}

function readPem(path: string): Promise<string> {
  return Deno.readTextFile(path).catch((error) => {
    const reason = whyUnreadable(error);
    throw new StartupError(
      `Cannot read a certificate or key from ${path}: ${reason}; check the path, and who may read it`,
    );
  });
}
