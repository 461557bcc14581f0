/**
 * Runs a Rivulet broker inside another Deno program or test.
 *
 * ```ts
 * import { startBroker } from "./mod.ts";
 *
 * await using broker = await startBroker();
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
  /** Where all data is kept. It is created if missing, and stays. By default, a temporary directory that `stop` removes. */
  readonly dataDir?: string;
  /** The Kafka port, by default any free one. */
  readonly port?: number;
  /** The HTTP port, by default any free one. */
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
  /** The absolute path of the data directory. */
  readonly dataDir: string;
  /** Closes the ports and frees the data directory. Rejects if the disk failed. May be called more than once. */
  stop(): Promise<void>;
}

const ANY_PORT = 0;
const SILENT: BrokerLogger = { debug() {}, info() {}, warn() {}, error() {} };

/**
 * Starts a broker and resolves once it can take writes. It installs no signal handlers. A bad setting, a busy port or a
 * data directory that is in use rejects with one line that names the cause.
 */
export async function startBroker(options: BrokerOptions = {}): Promise<RunningBroker> {
  const { settings = {}, logger = SILENT } = options;
  const set = Object.fromEntries(Object.entries(settings).map(([key, value]) => [key, String(value)]));
  // A flag beats a setting, so no default may become one where the settings have chosen.
  const isSet = (...keys: string[]) => Object.keys(set).some((key) => keys.includes(key.toLowerCase()));

  await using parts = new AsyncDisposableStack();
  const flags = {
    dataDir: options.dataDir ??
      (isSet("data.dir", "log.dirs", "log.dir") ? undefined : await temporaryDirectory(parts)),
    port: options.port ?? (isSet("port", "listeners") ? undefined : ANY_PORT),
    httpPort: options.httpPort ?? (isSet("http.port") ? undefined : ANY_PORT),
  };
  const { config, notices } = loadConfig({ set, flags });
  for (const notice of notices) logger.warn(notice);

  const broker = await Broker.start(config, parts.use(denoHost(logger)));
  await Promise.race([broker.ready, broker.stopped]);
  parts.defer(() => broker.stop().then(() => broker.stopped));

  const owned = parts.move();
  let stopping: Promise<void> | undefined;
  const stop = () => stopping ??= owned.disposeAsync();
  return {
    bootstrapServers: formatAddress(broker.kafkaAddresses[0]),
    httpUrl: broker.httpUrl,
    dataDir: config.dataDir,
    stop,
    [Symbol.asyncDispose]: stop,
  };
}

async function temporaryDirectory(owner: AsyncDisposableStack): Promise<string> {
  return owner.adopt(await Deno.makeTempDir({ prefix: "rivulet-" }), (path) => Deno.remove(path, { recursive: true }));
}
