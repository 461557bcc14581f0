/** `serve --check`. Binding a port or making a directory would be the sure test, so these ask the system instead. */
import { accessSync, constants, existsSync } from "node:fs";
import { isIPv4 } from "node:net";
import { dirname } from "node:path";
import { type BrokerConfig, isLoopback, isWildcard } from "../broker/config/mod.ts";
import { preflight } from "../broker/preflight.ts";
import { denoHost } from "../host/deno/mod.ts";
import { type Logger, StartupError } from "../host/mod.ts";
import { print } from "./print.ts";

export async function checkStart(config: BrokerConfig, logger: Logger): Promise<void> {
  refuseForeignAddresses(config);
  refuseUnwritable(config.dataDir);
  await preflight(config, denoHost(logger));
  print("The configuration is fine.");
}

function refuseForeignAddresses({ listeners, http, cluster }: BrokerConfig): void {
  const hosts = [...listeners.map(({ bind }) => bind), http, ...cluster ? [cluster.bind] : []].map(({ host }) => host);
  const own = Deno.networkInterfaces().map(({ address }) => address);
  const foreign = hosts.find((host) => isIPv4(host) && !isLoopback(host) && !isWildcard(host) && !own.includes(host));
  if (foreign === undefined) return;
  throw new StartupError(
    `Cannot listen on ${foreign}: this machine has no such address; give one of its own, or 0.0.0.0, in --host or listeners`,
  );
}

function refuseUnwritable(dataDir: string): void {
  let nearest = dataDir;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  const refuse = (cause: string) => new StartupError(`Cannot use the data directory ${dataDir}: ${cause}`);
  if (!Deno.statSync(nearest).isDirectory) throw refuse(`${nearest} is a file; pass a different --data-dir`);
  try {
    accessSync(nearest, constants.W_OK);
  } catch {
    throw refuse(`this user may not write to ${nearest}; check as the broker's user, or pass a different --data-dir`);
  }
}
