import { join } from "node:path";
import {
  type BrokerProcess,
  type Cluster,
  type ClusterNode,
  type ClusterOptions,
  freePort,
  type KafkaOptions,
  Process,
  startKafka,
  startKafkaCluster,
  startRivulet,
  startRivuletCluster,
} from "../scripts/harness/processes.ts";

/** A broker or a cluster, as its clients know it. */
export interface Target {
  bootstrapServers: string;
}

export interface ControlledCluster extends Cluster {
  /** To be asked while every node is up. */
  controllerId(): Promise<number | undefined>;
}

/** One of the brokers under comparison. */
export interface Contender {
  name: string;
  /** Rivulet's, for its other commands. */
  executable?: string;
  /** It takes no more warm-up than this, where a scenario offers more. */
  maxWarmUpSeconds: number;
  /** Nor more rounds than this, in the scenarios whose rounds are long. */
  maxRounds: number;
  /** Runs one of Rivulet's commands. Kafka has none. */
  run?(args: string[]): Process;
  /** Starts one node on loopback, by default with an empty data directory and default settings. */
  start(options?: KafkaOptions): Promise<BrokerProcess>;
  /** Starts one with a second listener, which speaks TLS. `keystore` is a PEM file. */
  startWithTls(tlsAddress: string, keystore: string, options?: KafkaOptions): Promise<BrokerProcess>;
  /** Starts three such nodes, on which a topic has three replicas and needs two in sync. */
  startCluster(options?: ClusterOptions<KafkaOptions>): Promise<ControlledCluster>;
}

/** What `kafka-server-start.sh` gives the JVM, apart from logging and JMX. */
const KAFKA_JVM_OPTIONS = [
  "-XX:+UseG1GC",
  "-XX:MaxGCPauseMillis=20",
  "-XX:InitiatingHeapOccupancyPercent=35",
  "-XX:+ExplicitGCInvokesConcurrent",
  "-XX:MaxInlineLevel=15",
];

/** Kafka would keep a deleted topic's files for a minute. */
const KAFKA_PROPERTIES = { "log.segment.delete.delay.ms": 100, "log.initial.task.delay.ms": 100 };

export function kafka(baseEnv: Record<string, string>): Contender {
  const complete = ({ heap = "1g", env, properties, ...rest }: KafkaOptions = {}): KafkaOptions => ({
    ...rest,
    heap,
    properties: { ...KAFKA_PROPERTIES, ...properties },
    env: { ...baseEnv, JDK_JAVA_OPTIONS: [`-Xms${heap}`, ...KAFKA_JVM_OPTIONS].join(" "), ...env },
  });
  return {
    name: "Apache Kafka",
    maxWarmUpSeconds: Infinity,
    maxRounds: Infinity,
    start: (options) => startKafka(complete(options)),
    startWithTls(tlsAddress, keystore, options) {
      const [port, controller] = [freePort(), `127.0.0.1:${freePort()}`];
      const properties = {
        ...options?.properties,
        ...tlsProperties(port, tlsAddress, keystore, `CONTROLLER://${controller}`),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": `1@${controller}`,
      };
      return this.start({ ...options, port, properties });
    },
    async startCluster(options) {
      const cluster = await startKafkaCluster(complete(options));
      return { ...cluster, controllerId: () => quorumLeaderKnownTo(cluster.nodes[0]) };
    },
  };
}

export function rivulet(executable: string, env: Record<string, string>): Contender {
  const command = [executable];
  return {
    name: "Rivulet",
    executable,
    maxWarmUpSeconds: 3,
    maxRounds: Infinity,
    run: (args) => new Process([...command, ...args], { env }),
    start: (options) => startRivulet({ ...options, command, env: { ...env, ...options?.env } }),
    startWithTls(tlsAddress, keystore, options) {
      const port = freePort();
      const properties = { ...options?.properties, ...tlsProperties(port, tlsAddress, keystore) };
      return this.start({ ...options, port, properties });
    },
    async startCluster(options) {
      const cluster = await startRivuletCluster({ ...options, command, env: { ...env, ...options?.env } });
      const controllerId = async () => (await cluster.nodes[0].status()).nodes.find((node) => node.isController)?.id;
      return { ...cluster, controllerId };
    },
  };
}

function tlsProperties(port: number, tlsAddress: string, keystore: string, ...otherListeners: string[]) {
  return {
    "listeners": [`PLAINTEXT://127.0.0.1:${port}`, `SSL://${tlsAddress}`, ...otherListeners].join(),
    "ssl.keystore.type": "PEM",
    "ssl.keystore.location": keystore,
  };
}

/** From its file, because Kafka's Metadata response names a random broker as the controller. */
async function quorumLeaderKnownTo({ dataDir }: ClusterNode): Promise<number> {
  return JSON.parse(await Deno.readTextFile(join(dataDir, "__cluster_metadata-0", "quorum-state"))).leaderId;
}
