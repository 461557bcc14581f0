/** Finds what would stop a start, as far as reading alone can tell. It takes no lock and no port, so a broker may be running. */
import { type Host, messageOf, StartupError } from "../host/mod.ts";
import { checkDataDirectory } from "../storage/data_directory.ts";
import { checkExtraDirectory } from "../storage/extra_directory.ts";
import { MemoryBudget } from "./base/memory_budget.ts";
import { lineOf } from "./base/problem.ts";
import type { BrokerConfig } from "./config/mod.ts";
import { findMissingDisk } from "./disk_wait.ts";
import { openKeystores } from "./ports.ts";
import { clientOptionsOf } from "./uplink/client_options.ts";

/** Throws the `StartupError` that the start would, and logs its warnings. */
export async function preflight(config: BrokerConfig, host: Host): Promise<void> {
  new MemoryBudget(host, config.settings["memory.max.bytes"]);
  if (config.settings["uplink.bootstrap.servers"]) await clientOptionsOf({ host, config });
  await using opened = new AsyncDisposableStack();
  await openKeystores(host, config, opened);
  const missing = await findMissingDisk(host, config);
  if (missing) host.logger.warn(`A start would wait for a disk. ${lineOf(missing)}`);
  else await checkDirectories(config, host);
}

async function checkDirectories({ dataDir, logDirs, cluster }: BrokerConfig, { disk, logger }: Host): Promise<void> {
  const identity = await checkDataDirectory(disk, dataDir);
  for (const path of logDirs.filter((path) => path !== dataDir)) {
    await checkExtraDirectory(disk, path, dataDir, identity).catch((error) => {
      if (error instanceof StartupError) throw error;
      logger.warn(`A start would leave ${path} offline: ${messageOf(error)}`);
    });
  }
  // Only the metadata tells which it is, and that cannot be read beside a running broker.
  const name = identity?.clusterName;
  if (name === undefined || name === cluster?.name) return;
  logger.warn(
    `${dataDir} belongs to cluster ${name}; pass --cluster ${name}, unless ` +
      (cluster ? "every node is being given the new name" : "this is its only node"),
  );
}
