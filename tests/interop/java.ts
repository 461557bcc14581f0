/** JVMs that start quickly, at the expense of the peak speed that no test needs. */
import { basename, delimiter, join } from "node:path";
import { cachedDirectory } from "../../scripts/harness/cache.ts";
import { KAFKA_VERSION, kafkaClasspath, logLevel } from "../../scripts/harness/maven.ts";
import { run, SHORT_RUN_JVM_OPTIONS, startRivulet } from "../../scripts/harness/processes.ts";

const JAVA = ["java", "-Xmx256m", ...SHORT_RUN_JVM_OPTIONS, logLevel("warn")];
const CURRENT_CLIENT = `kafka-clients-${KAFKA_VERSION}.jar`;

let archiving;

/** The command that runs a class. */
export async function javaCommand(classpath, mainClass) {
  if (!classpath.some((path) => basename(path) === CURRENT_CLIENT)) {
    return [...JAVA, "-cp", classpath.join(delimiter), mainClass];
  }
  // The JVM uses an archive only if the class path starts with the very files that it was made from.
  const { archive, jars } = await (archiving ??= archiveClient());
  const others = classpath.filter((path) => !jars.some((jar) => basename(jar) === basename(path)));
  return [...JAVA, `-XX:SharedArchiveFile=${archive}`, "-cp", [...jars, ...others].join(delimiter), mainClass];
}

/** The command that runs one of Kafka's tools, named by its class under `org.apache.kafka.tools`. */
export async function kafkaToolCommand(name) {
  return javaCommand((await kafkaClasspath()).split(delimiter), `org.apache.kafka.tools.${name}`);
}

/** Saves the classes that Kafka's client loads in the form in which the JVM maps them, which halves a short run. */
async function archiveClient() {
  const classpath = await kafkaClasspath();
  const jars = classpath.split(delimiter).filter((path) => /^(kafka-clients|slf4j)-/.test(basename(path)));
  const { stderr: version } = await run(["java", "-version"]);
  const directory = await cachedDirectory("java-archive", [version, ...jars], async (cwd) => {
    await using broker = await startRivulet();
    // This tool has an admin client, a producer and a consumer.
    const rehearsal = [
      ...["org.apache.kafka.tools.EndToEndLatency", "--bootstrap-server", broker.bootstrapServers],
      ...["--topic", "rehearsal", "--num-records", "1", "--record-size", "1", "--producer-acks", "all"],
    ];
    await run([...JAVA, "-XX:DumpLoadedClassList=classes.txt", "-cp", classpath, ...rehearsal], { cwd });
    const dump = ["-Xshare:dump", "-XX:SharedClassListFile=classes.txt", "-XX:SharedArchiveFile=client.jsa"];
    await run([...JAVA, ...dump, "-cp", jars.join(delimiter)], { cwd, timeoutMs: 600_000 });
  });
  return { archive: join(directory, "client.jsa"), jars };
}
