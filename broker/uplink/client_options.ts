import { type ClientTls, messageOf, StartupError } from "../../host/mod.ts";
import { type ClientOptions, securityOf } from "../../protocol/client/options.ts";
import type { UplinkContext } from "./context.ts";

/** Each change of protocol that is suggested keeps the half of the present one that is not in question. */
export function settingNamesFor(protocol: string): ClientOptions["settingNames"] {
  const [login, transport] = [protocol.startsWith("SASL_") ? "SASL_" : "", protocol.replace("SASL_", "")];
  return {
    address: "uplink.bootstrap.servers",
    tls: `uplink.security.protocol=${login}SSL`,
    plain: `with uplink.security.protocol=${login}PLAINTEXT`,
    ca: "uplink.ssl.truststore.location",
    login: `uplink.security.protocol=SASL_${transport}, uplink.sasl.username and uplink.sasl.password`,
  };
}

/** Reads the certificates anew each time. Throws a `StartupError`. */
export async function clientOptionsOf(
  { host, config: { settings } }: Pick<UplinkContext, "host" | "config">,
): Promise<ClientOptions> {
  const get = (key: string) => (settings as Record<string, unknown>)[`uplink.${key}`] as string | null ?? undefined;
  const read = async (path: string) => {
    const bytes = await host.disk.readFile(path).catch((cause) => {
      const key = get("ssl.keystore.location") === path ? "keystore" : "truststore";
      throw new StartupError(`Cannot read ssl.${key}.location: ${messageOf(cause)}`, { cause });
    });
    return new TextDecoder().decode(bytes);
  };
  try {
    const { tls, credentials } = await securityOf(get, read);
    if (tls) checkStores(tls);
    return {
      bootstrap: settings["uplink.bootstrap.servers"]!,
      clientId: "rivulet-uplink",
      settingNames: settingNamesFor(settings["uplink.security.protocol"]),
      tls,
      credentials,
    };
  } catch (cause) {
    throw new StartupError(
      `Cannot use the uplink's settings: ${messageOf(cause).replace(/(?<= )(?=(ssl|sasl)\.)/g, "uplink.")}`,
      { cause },
    );
  }
}

/** A connection would blame the network for these. */
function checkStores({ caCertificates, certificateChain, key }: ClientTls): void {
  const lacksCertificate = (pem?: string) => pem !== undefined && !pem.includes("-----BEGIN CERTIFICATE-----");
  if (lacksCertificate(caCertificates)) {
    throw new StartupError("The file in ssl.truststore.location has no certificate");
  }
  if (key && /BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED/.test(key)) {
    throw new StartupError("The key in ssl.keystore.location is encrypted; decrypt it with: openssl pkey -in FILE");
  }
  if (lacksCertificate(certificateChain) || key?.includes("PRIVATE KEY-----") === false) {
    throw new StartupError("The file in ssl.keystore.location must have both the private key and its certificate");
  }
}
