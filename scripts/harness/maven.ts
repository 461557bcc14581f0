import { delimiter, join } from "node:path";
import { cachedDirectory } from "./cache.ts";
import { run } from "./command.ts";

export const KAFKA_VERSION = "4.4.0";
const CONNECT_VERSION = "4.3.1";

/** A logger for Kafka's jars that writes to stderr. Its level comes from `logLevel`. */
export const SIMPLE_LOGGER = "org.slf4j:slf4j-simple:1.7.36";

const COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies";
/** Maven ends before the optimising compiler has repaid its time. */
const MAVEN_OPTS = `-XX:TieredStopAtLevel=1 ${Deno.env.get("MAVEN_OPTS") ?? ""}`;
const DOWNLOAD_TIMEOUT_MS = 600_000;

/** Returns the paths of the artifacts, each given as `group:artifact:version`, and of their dependencies. */
export async function mavenJars(...coordinates: string[]): Promise<string[]> {
  const directory = await cachedDirectory("maven", coordinates, async (cwd) => {
    await Deno.writeTextFile(join(cwd, "pom.xml"), pomDependingOn(coordinates));
    const mvn = ["mvn", "--batch-mode", "--quiet", COPY_DEPENDENCIES, "-DoutputDirectory=lib"];
    await run(mvn, { cwd, timeoutMs: DOWNLOAD_TIMEOUT_MS, env: { MAVEN_OPTS } });
  });
  const jars = await Array.fromAsync(Deno.readDir(join(directory, "lib")));
  return jars.map((jar) => join(directory, "lib", jar.name)).sort();
}

/** Returns the value for `java -cp` that holds Apache Kafka's broker and tools. */
export async function kafkaClasspath(): Promise<string> {
  const jars = await mavenJars(
    `org.apache.kafka:kafka_2.13:${KAFKA_VERSION}`,
    `org.apache.kafka:kafka-tools:${KAFKA_VERSION}`,
    SIMPLE_LOGGER,
  );
  return jars.join(delimiter);
}

/** The JVM option that sets the level of `SIMPLE_LOGGER`, for every logger or for one. */
export function logLevel(level: "info" | "warn" | "error", logger?: string): string {
  return `-Dorg.slf4j.simpleLogger.${logger ? `log.${logger}` : "defaultLogLevel"}=${level}`;
}

function pomDependingOn(coordinates: string[]): string {
  const identify = (coordinate: string): string => {
    const [group, artifact, version] = coordinate.split(":");
    return `<groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version>`;
  };
  const dependencies = coordinates.map((coordinate) => `<dependency>${identify(coordinate)}</dependency>`);
  return `<project>
  <modelVersion>4.0.0</modelVersion>
  ${identify("rivulet:jars:1")}
  <dependencies>${dependencies.join("")}</dependencies>
</project>\n`;
}

/** Kafka Connect, with MirrorMaker 2. */
export function connectJars(): Promise<string[]> {
  const artifacts = ["connect-runtime", "connect-mirror", "connect-file"];
  return mavenJars(...artifacts.map((name) => `org.apache.kafka:${name}:${CONNECT_VERSION}`), SIMPLE_LOGGER);
}
