import assert from "node:assert/strict";
import { join } from "node:path";
import { committedPositions, Isolation } from "../../protocol/client/offsets.ts";
import { freePort } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { sharedBroker } from "./broker.ts";
import { assertStoredInCodec, clientOf, describeTopic, readTopic, TOPICS } from "./connect/topics.ts";
import { prefixed, startWorker, untilDone, WORKER_PROPERTIES } from "./connect/worker.ts";
import { toolTest } from "./tools.ts";

const NAMES = Object.keys(TOPICS);
const LINES_PER_WAVE = 100;
const MAX_KILLS = 5;
/** The successor of a killed worker waits this long, and brokers allow no less. */
const SESSION = { "session.timeout.ms": 6000, "heartbeat.interval.ms": 500 };

const broker = sharedBroker();

/** It makes its own topic, and gives each line as the key too, which compaction needs and which spreads the lines. */
function fileSource(file, topic) {
  const { partitions, configs } = TOPICS[topic];
  return {
    "connector.class": "FileStreamSource",
    file,
    topic,
    "exactly.once.support": "required",
    // It looks at its file every second, so the lines that follow a commit wait two seconds for the next.
    "transaction.boundary": "interval",
    "transaction.boundary.interval.ms": 2500,
    ...prefixed("topic.creation.default.", { "replication.factor": -1, partitions, ...configs }),
    "transforms": "wrap,copy,key,value",
    ...prefixed("transforms.", {
      "wrap.type": "org.apache.kafka.connect.transforms.HoistField$Value",
      "wrap.field": "line",
      "copy.type": "org.apache.kafka.connect.transforms.ValueToKey",
      "copy.fields": "line",
      "key.type": "org.apache.kafka.connect.transforms.ExtractField$Key",
      "key.field": "line",
      "value.type": "org.apache.kafka.connect.transforms.ExtractField$Value",
      "value.field": "line",
    }),
  };
}

function fileSink(file) {
  return {
    "connector.class": "FileStreamSink",
    file,
    "topics": NAMES.join(),
    ...prefixed("consumer.override.", { ...SESSION, "isolation.level": "read_committed" }),
  };
}

toolTest("Kafka Connect makes its topics, and copies exactly once while its worker is killed", async () => {
  await using cleanup = new AsyncDisposableStack();
  const client = cleanup.use(clientOf(broker));
  const directory = await temporaryDirectory(cleanup);
  const url = `http://127.0.0.1:${freePort()}`;
  const start = () =>
    startWorker(cleanup, "cli.ConnectDistributed", {
      ...WORKER_PROPERTIES,
      ...SESSION,
      "bootstrap.servers": broker.bootstrapServers,
      "listeners": url,
      "group.id": "workers",
      "config.storage.topic": "connect-configs",
      "offset.storage.topic": "connect-offsets",
      "status.storage.topic": "connect-status",
      "key.converter": "org.apache.kafka.connect.storage.StringConverter",
      "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    });
  let worker = await start();
  const rest = (path, method = "GET", body?) =>
    untilDone(worker, async () => {
      const headers = { "content-type": "application/json" };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      const text = await response.text();
      assert(response.ok, text);
      return JSON.parse(text);
    });

  const written = [];
  const writeWave = async () => {
    for (const topic of NAMES) {
      const lines = Array.from({ length: LINES_PER_WAVE }, (_, index) => `${topic} ${written.length + index}`);
      await Deno.writeTextFile(join(directory, topic), lines.join("\n") + "\n", { append: true });
      written.push(...lines);
    }
  };
  const stored = async (isolation) =>
    (await Promise.all(NAMES.map((topic) => readTopic(client, topic, isolation)))).flat()
      .flatMap(({ records }) => records.map(({ value }) => value));
  const untilCommitted = () =>
    untilDone(worker, async () => assert(new Set(await stored()).size === written.length, "Lines are uncommitted"));

  await writeWave();
  for (const topic of NAMES) {
    await rest(`/connectors/${topic}/config`, "PUT", fileSource(join(directory, topic), topic));
  }
  await untilCommitted();
  // Only now, since its consumer would have the broker make the topics, with the defaults.
  const copy = join(directory, "copy");
  await rest("/connectors/sink/config", "PUT", fileSink(copy));

  // On a busy machine a commit can come before the kill, and a run that aborts nothing has shown nothing.
  for (let kills = 0; (await stored(Isolation.Uncommitted)).length === written.length; kills++) {
    assert(kills < MAX_KILLS, "No record was aborted");
    const count = written.length;
    await writeWave();
    await untilDone(
      worker,
      async () => assert((await stored(Isolation.Uncommitted)).length > count, "Nothing is sent"),
    );
    await worker[Symbol.asyncDispose]();
    await writeWave();
    worker = await start();
    await untilCommitted();
  }

  assert.deepEqual((await stored()).sort(), written.toSorted());
  const ends = new Set();
  for (const topic of NAMES) {
    assert.deepEqual(await describeTopic(client, topic), TOPICS[topic]);
    await assertStoredInCodec(client, topic, TOPICS[topic].configs);
    for (const [partition, { records }] of (await readTopic(client, topic)).entries()) {
      const values = records.map(({ value }) => value);
      assert.deepEqual(values, written.filter((line) => values.includes(line)), `The order of ${topic}-${partition}`);
      ends.add({ topic, partition, offset: records.at(-1).offset + 1 });
    }
    const { offsets } = await rest(`/connectors/${topic}/offsets`);
    assert.deepEqual(offsets.map(({ offset }) => offset.position), [(await Deno.stat(join(directory, topic))).size]);
  }

  await untilDone(
    worker,
    async () => assert.deepEqual(new Set(await committedPositions(client, "connect-sink")), ends),
  );
  // A sink repeats what it wrote after its last commit.
  assert.deepEqual(new Set((await Deno.readTextFile(copy)).trimEnd().split("\n")), new Set(written));
  await untilDone(worker, async () => {
    const statuses = Object.values(await rest("/connectors?expand=status")).map(({ status }) => status);
    const states = statuses.flatMap(({ connector, tasks }) => [connector, ...tasks]).map(({ state }) => state);
    assert.deepEqual(states, Array(2 * (NAMES.length + 1)).fill("RUNNING"));
  });
});
