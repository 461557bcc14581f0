import { resolve } from "node:path";
import { RELEASE } from "../broker/base/release.ts";
import { Broker } from "../broker/broker.ts";
import { Decommissioned } from "../broker/cluster/membership.ts";
import { type BrokerConfig, type Flags, loadConfig } from "../broker/config/mod.ts";
import { findSetting } from "../broker/config/settings.ts";
import { variableFor } from "../broker/config/sources.ts";
import { raiseOpenFileLimit } from "../host/deno/libc.ts";
import { denoHost } from "../host/deno/mod.ts";
import { residentMemory } from "../host/deno/resident_memory.ts";
import { shedStartupMemory } from "../host/deno/shed_memory.ts";
import { formatAddress, type Logger, messageOf, StartupError } from "../host/mod.ts";
import { stderrLogger } from "./logging.ts";
import { readEnvironment } from "./environment.ts";
import { readProperties } from "./properties_file.ts";

export type ServeOptions = Flags & { readonly set?: readonly string[]; readonly check?: boolean };

const READABLE_BY_OTHERS = 0o004;

/** Resolves once the broker has stopped as it was asked to. A signal never cuts a start short, but waits for it. */
export async function runBroker(
  path: string | undefined,
  { set = [], check, ...flags }: ServeOptions,
  signalled: Promise<Deno.Signal>,
): Promise<void> {
  const file = path === undefined ? undefined : await readProperties(path);
  const { config, notices } = loadConfig({ file, env: await readEnvironment(), set: parsePairs(set), flags });
  const logger = stderrLogger(config.settings["log.level"], config.settings["log.format"]);
  for (const notice of [...notices, ...await noticesOfOpenKeys(config)]) logger.warn(notice);
  if (check) return await (await import("./check_start.ts")).checkStart(config, logger);
  try {
    await serve(config, logger, signalled);
  } catch (error) {
    // Whatever reads JSON must not miss the last and most important line.
    if (!(error instanceof StartupError) || config.settings["log.format"] !== "json") throw error;
    logger.error(error.message);
    Deno.exitCode = 1;
  }
}

async function serve(config: BrokerConfig, logger: Logger, signalled: Promise<Deno.Signal>): Promise<void> {
  raiseOpenFileLimit();
  const broker = await Broker.start(config, { ...denoHost(logger), resident: residentMemory() });
  logger.info(`Running Rivulet ${RELEASE} on Deno ${Deno.version.deno} for ${Deno.build.arch}`);
  try {
    let signal = await Promise.race([signalled, broker.stopped, broker.ready]);
    if (!signal) {
      logger.info(readyLine(broker, config));
      shedStartupMemory();
      signal = await Promise.race([signalled, broker.stopped]);
    }
    logger.info(`Stopping on ${signal}`);
    await broker.stop();
    await broker.stopped;
  } catch (cause) {
    if (cause instanceof Decommissioned) return logger.info(cause.message);
    throw new StartupError(messageOf(cause), { cause });
  }
  logger.info("Stopped");
}

async function noticesOfOpenKeys({ listeners }: BrokerConfig): Promise<string[]> {
  const paths = listeners.flatMap(({ tls }) =>
    tls && !tls.keyPassword && "path" in tls.keystore ? tls.keystore.path : []
  );
  const notices = [];
  for (const path of new Set(paths)) {
    // The broker says what is wrong with a file that it cannot read.
    const info = await Deno.stat(path).catch(() => undefined);
    if (info?.isFile && info.mode! & READABLE_BY_OTHERS) {
      notices.push(`The key in ${path} is readable by other users; make the file private with chmod 600`);
    }
  }
  return notices;
}

function parsePairs(pairs: readonly string[]): Record<string, string> {
  return Object.fromEntries(pairs.map((pair) => {
    const at = pair.indexOf("=");
    if (at < 1) throw new StartupError("--set: Cannot tell the key from the value; write --set num.partitions=3");
    const key = pair.slice(0, at).trim();
    if (findSetting(key.toLowerCase())?.setting.isSecret) {
      throw new StartupError(
        `--set: Every user of this machine could read ${key} there; give it as ${variableFor(key)}`,
      );
    }
    return [key, pair.slice(at + 1)];
  }));
}

/** Scripts wait for this line and read the ports from it. */
function readyLine({ nodeId, kafkaAddresses, httpUrl }: Broker, { dataDir }: BrokerConfig): string {
  const kafka = kafkaAddresses.map(formatAddress).join(" and ");
  return `Broker ${nodeId} is ready: Kafka on ${kafka}, HTTP on ${httpUrl}, data in ${resolve(dataDir)}`;
}
