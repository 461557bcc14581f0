import { messageOf, StartupError } from "../../host/mod.ts";
import { type ClientOptions, securityOf } from "../../protocol/client/options.ts";
import type { Services } from "../services.ts";

const KNOBS = {
  address: "uplink.bootstrap.servers",
  tls: "uplink.security.protocol=SSL",
  ca: "uplink.ssl.truststore.location",
  login: "uplink.security.protocol=SASL_SSL, uplink.sasl.username and uplink.sasl.password",
};

/** Reads the certificates anew each time. Throws a `StartupError`. */
export async function clientOptionsOf(
  { host, config: { settings } }: Pick<Services, "host" | "config">,
): Promise<ClientOptions> {
  const get = (key: string) => (settings as Record<string, unknown>)[`uplink.${key}`] as string | null ?? undefined;
  const read = async (path: string) => new TextDecoder().decode(await host.disk.readFile(path));
  try {
    const { tls, credentials } = await securityOf(get, read);
    return {
      bootstrap: settings["uplink.bootstrap.servers"]!,
      clientId: "rivulet-uplink",
      knobs: KNOBS,
      tls,
      credentials,
    };
  } catch (cause) {
    throw new StartupError(
      `Cannot use the uplink's settings: ${messageOf(cause).replace(/\b(?=(ssl|sasl)\.)/g, "uplink.")}`,
      { cause },
    );
  }
}
