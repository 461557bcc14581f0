import { KAFKA_VERSION } from "../../scripts/harness/maven.ts";
import { AGAINST_KAFKA } from "./broker.ts";
import { denoDriver, goDriver, javaDriver, pythonDriver } from "./builds.ts";

export const CONFLUENT_KAFKA = "confluent-kafka==2.16.2";
const JDK = ["java", "javac", "mvn"];
const PYTHON_CODECS = ["python-snappy==0.7.3", "cramjam==2.15.1", "lz4==4.4.5", "zstandard==0.26.0"];

/**
 * The client libraries under test: the programs that each `needs`, and the features that it `lacks`. Features under
 * `droppedByKafka` use DescribeConfigs v0 or OffsetCommit v1, which Rivulet serves and Kafka 4 no longer does.
 */
export const CLIENTS = [
  {
    name: `java-${KAFKA_VERSION}`,
    needs: JDK,
    build: () => javaDriver("CurrentDriver", KAFKA_VERSION),
  },
  {
    name: "java-0.11.0.1",
    needs: JDK,
    build: () => javaDriver("OldestDriver", "0.11.0.1"),
    lacks: ["zstd", "cooperative", "static", "growTopic", "groupAdmin"],
    droppedByKafka: ["configs"],
  },
  {
    name: "confluent-kafka-2.16.2",
    needs: ["python3"],
    build: () => pythonDriver("confluent.py", CONFLUENT_KAFKA),
  },
  {
    name: "kafka-python-3.0.13",
    needs: ["python3"],
    build: () => pythonDriver("kafka_python.py", "kafka-python==3.0.13", ...PYTHON_CODECS),
  },
  {
    name: "kafka-python-2.0.2",
    needs: ["python3"],
    build: () => pythonDriver("kafka_python_2_0.py", "kafka-python==2.0.2", "six==1.17.0", ...PYTHON_CODECS),
    lacks: ["cooperative", "static"],
  },
  {
    name: "franz-go",
    needs: ["go"],
    build: () => goDriver("franz"),
  },
  {
    name: "sarama",
    needs: ["go"],
    build: () => goDriver("sarama"),
  },
  {
    name: "sarama-1.38.1",
    needs: ["go"],
    build: () => goDriver("sarama", "-modfile=shopify.mod", "-tags=shopify"),
    lacks: ["zstd", "cooperative", "static", "deleteGroup"],
    droppedByKafka: ["configs", "groups"],
  },
].map(client);

const [java, oldestJava, librdkafka, , , franz] = CLIENTS;

/** Its driver has only `read`, and the calls that transactions need. */
const kafkajs = client({
  name: "kafkajs",
  needs: [],
  build: () => denoDriver("kafkajs.ts"),
  lacks: ["snappy", "lz4", "zstd"],
});

/** Its driver has only `read`. It never gets past a compressed batch that ends a reply and has lost its last record. */
const kafkaGo = client({
  name: "kafka-go",
  needs: ["go"],
  build: () => goDriver("kafkago"),
  lacks: ["gzip", "snappy", "lz4", "zstd"],
});

export const READING_CLIENTS = [...CLIENTS, kafkajs, kafkaGo];
export const TRANSACTIONAL_CLIENTS = [java, oldestJava, librdkafka, franz, kafkajs];
export const CONSUMER_PROTOCOL_CLIENTS = [java, librdkafka];

function client({ name, needs, build, lacks = [], droppedByKafka = [] }) {
  const unavailable = AGAINST_KAFKA ? [...lacks, ...droppedByKafka] : lacks;
  let command;
  return { name, needs, has: (feature) => !unavailable.includes(feature), command: () => command ??= build() };
}

export const ALL_NEEDS = CLIENTS.flatMap((client) => client.needs);
