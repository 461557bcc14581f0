/**
 * Runs a Rivulet broker inside another Deno program or test.
 *
 * ```ts
 * import { startBroker } from "./mod.ts";
 *
 * await using broker = await startBroker({ dataDir: await Deno.makeTempDir(), port: 0 });
 * console.log(`Kafka on ${broker.bootstrapServers}, HTTP on ${broker.httpUrl}`);
 * ```
 *
 * @module
 */
import { Broker } from "./broker/broker.ts";
import { loadConfig } from "./broker/config/mod.ts";
import { denoHost } from "./host/deno/mod.ts";
import { formatAddress } from "./host/mod.ts";

/** Takes the broker's events, one line in each call. `console` will do. */
export type BrokerLogger = Record<"debug" | "info" | "warn" | "error", (message: string) => void>;

/** How to start a broker. Neither a file nor `RIVULET_*` variables are read. */
export interface BrokerOptions {
  /** Where all data is kept. It is created if missing, and is still there after the broker has stopped. */
  readonly dataDir: string;
  /** The Kafka port, by default 9092. 0 means any free port. */
  readonly port?: number;
  /** The HTTP port, by default 1010 below the Kafka port, or any free port if that is 0. */
  readonly httpPort?: number;
  /** Any other settings, such as `{ "num.partitions": 3 }`. docs/configuration.md lists them. */
  readonly settings?: Readonly<Record<string, string | number | boolean>>;
  /** Gets events of every level. Without one, the broker is silent. */
  readonly logger?: BrokerLogger;
}

/** A broker that can take writes. `await using` stops it at the end of the block. */
export interface RunningBroker extends AsyncDisposable {
  /** The address for Kafka clients, such as `127.0.0.1:9092`. */
  readonly bootstrapServers: string;
  /** The root of the HTTP API, such as `http://127.0.0.1:8082`. */
  readonly httpUrl: string;
  /** Closes the ports and frees the data directory. Rejects if the disk failed. May be called more than once. */
  stop(): Promise<void>;
}

const SILENT: BrokerLogger = { debug() {}, info() {}, warn() {}, error() {} };

/**
 * Starts a broker and resolves once it can take writes. It installs no signal handlers. A bad setting, a busy port or a
 * data directory that is in use rejects with one line that names the cause.
 */
export async function startBroker(options: BrokerOptions): Promise<RunningBroker> {
  const { dataDir, port, httpPort, settings = {}, logger = SILENT } = options;
  const set = Object.fromEntries(Object.entries(settings).map(([key, value]) => [key, String(value)]));
  const { config, notices } = loadConfig({ set, flags: { dataDir, port, httpPort } });
  for (const notice of notices) logger.warn(notice);

  const broker = await Broker.start(config, denoHost(logger));
  await Promise.race([broker.ready, broker.stopped]);
  const stop = () => broker.stop().then(() => broker.stopped);
  return {
    bootstrapServers: formatAddress(broker.kafkaAddresses[0]),
    httpUrl: broker.httpUrl,
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
