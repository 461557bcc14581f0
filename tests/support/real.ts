import { denoHost } from "../../host/deno/mod.ts";
import { startBroker } from "../../mod.ts";
import { Client } from "./client.ts";

export const silentLogger = { debug() {}, info() {}, warn() {}, error() {} };

export function temporaryDirectory() {
  const path = Deno.makeTempDirSync({ prefix: "rivulet-test-" });
  return { path, [Symbol.dispose]: () => Deno.removeSync(path, { recursive: true }) };
}

/** A broker in this process, on real sockets and a real disk. */
export async function realBroker(settings = {}) {
  await using parts = new AsyncDisposableStack();
  const dataDir = parts.use(temporaryDirectory()).path;
  const broker = parts.use(await startBroker({ dataDir, port: 0, settings }));
  const owned = parts.move();
  const [host, port] = broker.bootstrapServers.split(":");
  return {
    dataDir,
    bootstrapServers: broker.bootstrapServers,
    httpUrl: broker.httpUrl,
    connect: async () => owned.use(await Client.connect(denoHost(silentLogger), { host, port: Number(port) })),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
