/** The node that a load runs against, as given on the command line: its two ports, and the file of its CA if it uses TLS. */
import { denoHost } from "../../../host/deno/mod.ts";
import { Client } from "../../support/client.ts";
import { silentLogger } from "../../support/real.ts";

const [kafkaPort, httpPort, caFile] = Deno.args;
const tls = caFile ? { caCertificates: Deno.readTextFileSync(caFile) } : undefined;
const { network } = denoHost(silentLogger);
const dial = (port) => network.connect({ host: "127.0.0.1", port: Number(port) }, 30_000, tls);

export const connectKafka = async () => new Client(await dial(kafkaPort));

/** Sends the text as it is, and reads nothing. */
export async function sendHttp(text) {
  const connection = await dial(httpPort);
  await connection.send([new TextEncoder().encode(text)]);
  return { connection, [Symbol.dispose]: () => connection.close() };
}
