import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { KAFKA_VERSION } from "../../scripts/harness/maven.ts";
import { Process } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { assertNoErrorLogged, eventually, startCluster } from "./broker.ts";
import { javaProgram } from "./builds.ts";
import { CLIENTS } from "./clients.ts";
import { Driver, Member } from "./driver.ts";
import { kafkaToolCommand } from "./java.ts";
import { record } from "./records.ts";
import { createTopic, produce } from "./scenario.ts";
import { interopTest } from "./toolchains.ts";

const [java] = CLIENTS;
const PATIENCE_MS = 120_000;

const range = (count, first = 0) => Array.from({ length: count }, (_, index) => first + index);

/** Every value that a new consumer finds in the topic, which must be idle. A last record shows where it ends. */
async function readAll(cluster, driver, topic, isolation) {
  const partitions = (await driver.call("listLeaders", { topic })).keys().toArray();
  const last = `end of ${isolation}`;
  await produce(driver, topic, partitions.map((partition) => record({ partition, value: last })));
  await using reader = await Member.start(java, cluster);
  await reader.join({ topic, group: isolation, isolation });
  await eventually(() => assert.equal(reader.values.filter((value) => value === last).length, partitions.length));
  return reader.values.filter((value) => !value.startsWith("end of "));
}

/** The committed values of the topic. A run that aborted nothing would have shown nothing. */
async function readCommitted(cluster, driver, topic) {
  const committed = await readAll(cluster, driver, topic, "read_committed");
  const aborted = (await readAll(cluster, driver, topic, "read_uncommitted")).length - committed.length;
  console.log(`${committed.length} records committed, ${aborted} aborted`);
  assert(aborted > 0, "No record was aborted");
  return committed;
}

/** Sends words without a pause, spread over the partitions without regard to the word, so that counting them takes a repartition. */
function feedWords(driver, partitionCount) {
  const sent = [];
  let isFeeding = true;
  const feeding = (async () => {
    while (isFeeding) {
      const batch = range(30, sent.length).map((n) => ({ partition: n % partitionCount, value: `word-${n % 20}` }));
      await produce(driver, "words", batch.map(record));
      sent.push(...batch.map(({ value }) => value));
      await sleep(100);
    }
  })();
  feeding.catch(() => {}); // Reported by `stop`.
  const stop = () => {
    isFeeding = false;
    return feeding.then(() => sent);
  };
  return { stop, [Symbol.asyncDispose]: stop };
}

interopTest("Kafka Streams counts exactly while its instances and the brokers are killed", java.needs, async () => {
  const PARTITIONS = 3;
  const [program, ...args] = await javaProgram([`org.apache.kafka:kafka-streams:${KAFKA_VERSION}`], "WordCount");
  await using cluster = await startCluster();
  await using driver = await Driver.start(java, cluster);
  await using cleanup = new AsyncDisposableStack();
  const directory = await temporaryDirectory(cleanup);
  for (const topic of ["words", "counts"]) await createTopic(driver, topic, PARTITIONS);

  // RocksDB unpacks itself into the JVM's temporary directory, and a killed one leaves that behind.
  const command = [program, `-Djava.io.tmpdir=${directory}`, ...args, cluster.bootstrapServers];
  const startInstance = (index) => cleanup.use(new Process([...command, join(directory, `${index}`), `app-${index}`]));
  const instances = range(2).map(startInstance);
  const [committed, written] = await Promise.all(["read_committed", "read_uncommitted"].map(async (isolation) => {
    const reader = cleanup.use(await Member.start(java, cluster));
    await reader.join({ topic: "counts", group: `live-${isolation}`, isolation });
    return reader;
  }));
  const feed = cleanup.use(feedWords(driver, PARTITIONS));

  /** Waits until an instance counts something more, and the reader has that count. */
  const untilCounted = async (instance, reader) => {
    const position = instance.stdout.length;
    const [, count] = await instance.until(
      "a count",
      () => /\n(.+)\n/.exec(instance.stdout.slice(position)),
      PATIENCE_MS,
    );
    await eventually(() => assert(reader.values.includes(count), instance.failure(`No "${count}"`)), PATIENCE_MS);
  };
  /** Records that follow a commit belong to a transaction with most of its time ahead. */
  const untilMidTransaction = async (instance) => {
    await untilCounted(instance, committed);
    await untilCounted(instance, written);
  };

  for (const [round, node] of cluster.nodes.entries()) {
    const index = round % instances.length;
    await untilMidTransaction(instances[index]);
    await instances[index][Symbol.asyncDispose]();
    instances[index] = startInstance(index);
    await untilMidTransaction(instances[index]);
    await node.kill();
    for (const instance of instances) await untilCounted(instance, committed);
    await node.restart();
  }

  const totals = Map.groupBy(await feed.stop(), (word) => word);
  const expected = [...totals].flatMap(([word, { length }]) => range(length, 1).map((count) => `${word} ${count}`));
  await eventually(() => assert(committed.values.length >= expected.length, "Words remain uncounted"), PATIENCE_MS);
  const inOrderByWord = (lines) => Object.groupBy(lines, (line) => line.split(" ")[0]);
  assert.deepEqual(inOrderByWord(committed.values), inOrderByWord(expected));
  assert.deepEqual(inOrderByWord(await readCommitted(cluster, driver, "counts")), inOrderByWord(expected));
  const topics = await driver.call("listTopics");
  for (const kind of ["repartition", "changelog"]) assert(topics.some((topic) => topic.endsWith(kind)), kind);
  assertNoErrorLogged(cluster);
});

interopTest("TransactionalMessageCopier copies exactly while it and the brokers are killed", java.needs, async () => {
  const RECORDS_PER_ROUND = 2_000;
  await using cluster = await startCluster();
  await using driver = await Driver.start(java, cluster);
  for (const topic of ["originals", "copies"]) await createTopic(driver, topic);
  const command = [
    ...await kafkaToolCommand("TransactionalMessageCopier"),
    ...["--broker-list", cluster.bootstrapServers, "--consumer-group", "copier", "--transactional-id", "copier"],
    ...["--input-topic", "originals", "--input-partition", "0", "--output-topic", "copies"],
    ...["--transaction-size", "25", "--enable-random-aborts"],
  ];
  /** It reports before each transaction. */
  const remaining = (copier) => Array.from(copier.stdout.matchAll(/"remaining":(\d+)/g), ([, count]) => Number(count));
  const untilCopying = (copier) => copier.until("five commits", () => new Set(remaining(copier)).size > 5, PATIENCE_MS);

  const originals = [];
  for (const node of cluster.nodes) {
    const values = range(RECORDS_PER_ROUND, originals.length).map(String);
    await produce(driver, "originals", values.map((value) => record({ value })));
    originals.push(...values);
    {
      // Its successor asks for stable offsets before it fences, so waits for any left pending to time out.
      await using killed = new Process([...command, "--transaction-timeout", "10000"]);
      await untilCopying(killed);
    }
    await using copier = new Process(command);
    await untilCopying(copier);
    await node.kill();
    assert(remaining(copier).at(-1) > 0, "The copier had finished before the broker was killed");
    await copier.succeed(PATIENCE_MS);
    await node.restart();
  }

  assert.deepEqual(await readCommitted(cluster, driver, "copies"), originals);
  assert.equal(await driver.call("fetchCommitted", { group: "copier", topic: "originals" }), originals.length);
  assertNoErrorLogged(cluster);
});
