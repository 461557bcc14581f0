import { type BrokerProcess, startKafka, startRivulet } from "../scripts/harness/brokers.ts";

/** One of the brokers under comparison. */
export interface Contender {
  /** Starts one node on loopback, with an empty data directory and default settings. */
  start(): Promise<BrokerProcess>;
}

/** What `kafka-server-start.sh` gives the JVM, apart from logging and JMX. */
const KAFKA_JVM_OPTIONS = [
  "-Xms1g",
  "-XX:+UseG1GC",
  "-XX:MaxGCPauseMillis=20",
  "-XX:InitiatingHeapOccupancyPercent=35",
  "-XX:+ExplicitGCInvokesConcurrent",
  "-XX:MaxInlineLevel=15",
];

export function kafka(env: Record<string, string>): Contender {
  return { start: () => startKafka({ heap: "1g", env: { ...env, JDK_JAVA_OPTIONS: KAFKA_JVM_OPTIONS.join(" ") } }) };
}

export function rivulet(executable: string, env: Record<string, string>): Contender {
  return { start: () => startRivulet({ command: [executable], env }) };
}
