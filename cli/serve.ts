import { resolve } from "node:path";
import { Command } from "commander";
import { Broker } from "../broker/broker.ts";
import { type BrokerConfig, type Flags, loadConfig, parseProperties, type Sources } from "../broker/config/mod.ts";
import { denoHost } from "../host/deno/mod.ts";
import { errnoOf, formatAddress, messageOf, StartupError } from "../host/mod.ts";
import { stderrLogger } from "./logging.ts";

const STOP_SIGNALS: readonly Deno.Signal[] = ["SIGTERM", "SIGINT", "SIGHUP"];

const EXAMPLES = `
A flag beats a RIVULET_* variable, which beats the file. Every setting has a
variable: num.partitions is RIVULET_NUM_PARTITIONS. See docs/configuration.md.

Examples:
  rivulet serve
  rivulet serve config/server.properties
  rivulet serve --data-dir /var/lib/rivulet --set log.retention.hours=24
  rivulet serve --host 0.0.0.0 --allow-anonymous`;

export function serveCommand(): Command {
  return new Command("serve")
    .description("Run a broker until it is stopped with Ctrl-C or SIGTERM")
    .argument("[server.properties]", "a file of settings, such as Kafka's own")
    .option("--data-dir <dir>", "where to keep all data (default: ./data)")
    .option("--host <address>", "where to listen (default: 127.0.0.1)")
    .option("--allow-anonymous", "let anyone who can reach --host read, write and delete everything")
    .option("--port <n>", "the Kafka port, or 0 for any free one (default: 9092)")
    .option("--http-port <n>", "the HTTP port (default: 1010 below the Kafka port)")
    .option("--set <key=value>", "any setting; may be repeated", (pair, pairs: string[] = []) => [...pairs, pair])
    .addHelpText("after", EXAMPLES)
    .action(serve);
}

async function serve(path: string | undefined, { set = [], ...flags }: Flags & { set?: string[] }): Promise<void> {
  const signalled = stopSignal();
  const file = path === undefined ? undefined : await readProperties(path);
  const { config, notices } = loadConfig({ file, env: Deno.env.toObject(), set: parsePairs(set), flags });
  const logger = stderrLogger(config.settings["log.level"]);
  for (const notice of notices) logger.warn(notice);

  const broker = await Broker.start(config, denoHost(logger));
  broker.ready.then(() => logger.info(readyLine(broker, config)), () => {}); // `stopped` reports a failure.
  signalled.then((signal) => {
    logger.info(`Stopping on ${signal}`);
    return broker.stop();
  });
  try {
    await broker.stopped;
  } catch (cause) {
    throw new StartupError(messageOf(cause), { cause });
  }
  logger.info("Stopped");
}

/** The listeners stay, so that a second signal cannot cut the stop short: `deno task` passes on the Ctrl-C that both got. */
function stopSignal(): Promise<Deno.Signal> {
  return new Promise((resolve) => {
    for (const signal of STOP_SIGNALS) Deno.addSignalListener(signal, () => resolve(signal));
  });
}

async function readProperties(path: string): Promise<Sources["file"]> {
  const text = await Deno.readTextFile(path).catch((cause) => {
    const reason = errnoOf(cause) === "ENOENT" ? "there is no such file" : messageOf(cause);
    throw new StartupError(`Cannot read ${path}: ${reason}; give the path of a server.properties file, or none`, {
      cause,
    });
  });
  return parseProperties(path, text);
}

function parsePairs(pairs: readonly string[]): Record<string, string> {
  return Object.fromEntries(pairs.map((pair) => {
    const at = pair.indexOf("=");
    if (at < 1) throw new StartupError("--set: Cannot tell the key from the value; write --set num.partitions=3");
    return [pair.slice(0, at).trim(), pair.slice(at + 1)];
  }));
}

/** Scripts wait for this line and read the ports from it. */
function readyLine({ nodeId, kafkaAddresses, httpAddress }: Broker, { dataDir }: BrokerConfig): string {
  const kafka = kafkaAddresses.map(formatAddress).join(" and ");
  const http = `http://${formatAddress(httpAddress)}`;
  return `Broker ${nodeId} is ready: Kafka on ${kafka}, HTTP on ${http}, data in ${resolve(dataDir)}`;
}
