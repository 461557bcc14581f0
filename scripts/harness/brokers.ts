import { existsSync } from "node:fs";
import { join } from "node:path";
import { PROJECT_ROOT } from "./cache.ts";
import { type CommandResult, Process, run } from "./command.ts";
import { kafkaClasspath, logLevel } from "./maven.ts";
import { freePort } from "./ports.ts";
import { temporaryDirectory } from "./temporary.ts";

/** A running broker. Disposing of it kills it, and removes its data directory unless the caller supplied that. */
export interface BrokerProcess extends AsyncDisposable {
  pid: number;
  /** `host:port`. */
  bootstrapServers: string;
  dataDir: string;
  /** Everything that it has printed so far. */
  output(): string;
  /** For SIGSTOP and SIGCONT. */
  signal(signal: Deno.Signal): void;
  /** Sends SIGTERM and waits for the exit. */
  stop(): Promise<CommandResult>;
  /** Sends SIGKILL and waits for the exit. */
  kill(): Promise<CommandResult>;
}

export interface RivuletProcess extends BrokerProcess {
  httpUrl: string;
}

export interface BrokerOptions {
  /** A temporary directory by default. */
  dataDir?: string;
  /** The Kafka port, for a broker that must come back at the same address. A free one by default. */
  port?: number;
  /** Settings under Kafka's names. */
  properties?: Record<string, string | number | boolean>;
  env?: Record<string, string>;
}

export interface RivuletOptions extends BrokerOptions {
  /** What stands for `rivulet`: the source tree by default, or a compiled executable. */
  command?: string[];
  /** A free one by default. */
  httpPort?: number;
  /** Further arguments of `rivulet serve`. */
  args?: string[];
}

export interface KafkaOptions extends BrokerOptions {
  /** The JVM's heap size, such as `1g`. */
  heap?: string;
  /** Whether to start it with `SHORT_RUN_JVM_OPTIONS`, which no measurement may do. */
  isShortRun?: boolean;
  /** For a broker in a network namespace: its address there, and the command that enters it. */
  host?: string;
  wrapper?: string[];
}

/** Quiet, because Deno reports what it downloads on stderr, among the lines that tests examine. */
export const RIVULET_FROM_SOURCE: string[] = [Deno.execPath(), "run", "-A", "--quiet", join(PROJECT_ROOT, "main.ts")];

/** These save what only a long run repays: the optimising compiler, a concurrent collector and checking the jars. */
export const SHORT_RUN_JVM_OPTIONS: string[] = [
  "-XX:TieredStopAtLevel=1",
  "-XX:+UseSerialGC",
  "-XX:-UsePerfData",
  "-XX:+UnlockDiagnosticVMOptions",
  "-XX:-BytecodeVerificationRemote",
];

const RIVULET_READY = /is ready: Kafka on (\S+)(?: and \S+)*, HTTP on (\S+), data in /;
const KAFKA_READY = /Kafka Server started/;
const KAFKA_CLUSTER_ID = "cml2dWxldC1oYXJuZXNzIQ";

/** Starts one Rivulet broker on loopback and waits until it serves. */
export async function startRivulet(options: RivuletOptions = {}): Promise<RivuletProcess> {
  const { command = RIVULET_FROM_SOURCE, port = 0, httpPort = 0, properties = {}, args = [], env } = options;
  await using cleanup = new AsyncDisposableStack();
  const dataDir = options.dataDir ?? await temporaryDirectory(cleanup);

  // The flag would override log.dirs, whose first should then be `dataDir`.
  const places = [
    ..."log.dirs" in properties ? [] : ["--data-dir", dataDir],
    "--port",
    `${port}`,
    "--http-port",
    `${httpPort}`,
  ];
  const settings = assignments(properties).flatMap((setting) => ["--set", setting]);
  const process = cleanup.use(new Process([...command, "serve", ...places, ...settings, ...args], { env }));
  const [, bootstrapServers, httpUrl] = await process.until("its ready line", () => RIVULET_READY.exec(process.stderr));
  return { ...controls(process, cleanup.move()), bootstrapServers, httpUrl, dataDir };
}

/** Starts Apache Kafka on loopback, as one KRaft node that is both broker and controller, and waits until it serves. */
export async function startKafka(options: KafkaOptions = {}): Promise<BrokerProcess> {
  const { port = freePort(), properties = {}, heap = "512m", env, host = "127.0.0.1", wrapper = [] } = options;
  await using cleanup = new AsyncDisposableStack();
  const dataDir = options.dataDir ?? await temporaryDirectory(cleanup);

  const bootstrapServers = `${host}:${port}`;
  const file = join(await temporaryDirectory(cleanup), "server.properties");
  await Deno.writeTextFile(file, assignments({ ...singleNode(bootstrapServers, dataDir), ...properties }).join("\n"));

  const java = ["java", `-Xmx${heap}`, logLevel("warn"), "-cp", await kafkaClasspath()];
  const format = ["format", "--cluster-id", KAFKA_CLUSTER_ID, "--config", file];
  const isFormatted = existsSync(join(dataDir, "meta.properties"));
  if (!isFormatted) await run([...java, ...SHORT_RUN_JVM_OPTIONS, "kafka.tools.StorageTool", ...format]);

  const logReadiness = logLevel("info", "kafka.server.KafkaRaftServer");
  const tuning = options.isShortRun ? SHORT_RUN_JVM_OPTIONS : [];
  const process = cleanup.use(
    new Process([...wrapper, ...java, ...tuning, logReadiness, "kafka.Kafka", file], { env }),
  );
  await process.until("its ready line", () => KAFKA_READY.test(process.stderr), 120_000);
  return { ...controls(process, cleanup.move()), bootstrapServers, dataDir };
}

function singleNode(bootstrapServers: string, dataDir: string): BrokerOptions["properties"] {
  const controller = `127.0.0.1:${freePort()}`;
  return {
    "process.roles": "broker,controller",
    "node.id": 1,
    "listeners": `PLAINTEXT://${bootstrapServers},CONTROLLER://${controller}`,
    "controller.listener.names": "CONTROLLER",
    "controller.quorum.voters": `1@${controller}`,
    "log.dirs": dataDir,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "offsets.topic.replication.factor": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    // Rivulet's defaults, so that groups form as quickly on both.
    "offsets.topic.num.partitions": 3,
    "group.initial.rebalance.delay.ms": 0,
  };
}

function controls(
  process: Process,
  cleanup: AsyncDisposableStack,
): Omit<BrokerProcess, "bootstrapServers" | "dataDir"> {
  const endWith = (signal: Deno.Signal): Promise<CommandResult> => {
    process.signal(signal);
    return process.wait();
  };
  return {
    pid: process.pid,
    output: () => process.stdout + process.stderr,
    signal: (signal) => process.signal(signal),
    stop: () => endWith("SIGTERM"),
    kill: () => endWith("SIGKILL"),
    [Symbol.asyncDispose]: () => cleanup.disposeAsync(),
  };
}

function assignments(properties: object): string[] {
  return Object.entries(properties).map(([key, value]) => `${key}=${value}`);
}
