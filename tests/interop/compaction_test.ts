import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { denoHost } from "../../host/deno/mod.ts";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { initProducerIdApi } from "../../protocol/messages/init_producer_id.ts";
import { run } from "../../scripts/harness/processes.ts";
import { Client } from "../support/client.ts";
import { silentLogger, temporaryDirectory } from "../support/real.ts";
import { batchOf } from "../support/records.ts";
import { AGAINST_KAFKA, CODECS, eventually, sharedBroker } from "./broker.ts";
import { kafkaToolCommand } from "./java.ts";
import { ALL_NEEDS, READING_CLIENTS } from "./clients.ts";
import { Driver } from "./driver.ts";
import { AN_HOUR_AGO, record } from "./records.ts";
import { interopTest } from "./toolchains.ts";

const broker = sharedBroker({ "log.cleaner.backoff.ms": 50, "log.retention.check.interval.ms": 50 });

/** Kafka keeps other empty batches than Rivulet does, and closes no segment while its topic is quiet. */
const rivuletTest = AGAINST_KAFKA ? () => {} : interopTest;

const SEGMENT_BYTES = 1024;
/** Too large in any codec to share a segment, and a fetch stops at the end of one. */
const LARGE = randomBytes(2 * SEGMENT_BYTES).toString("base64");

/** The keys of each batch, and how many of its records compaction leaves. Without `left`, the batch goes altogether. */
const BATCHES = [
  { keys: ["a", "b"], left: 0 }, // The first of its leader epoch.
  { keys: ["a", "b"] },
  { keys: ["a", "kept-1", "b", "kept-2", "a"], left: 2 },
  { keys: ["kept-3"], value: LARGE, left: 1 },
  { keys: ["a", "b"], isIdempotent: true, left: 0 },
  { keys: ["b", "a"], isIdempotent: true, left: 0 },
  { keys: ["kept-4"], value: LARGE, left: 1 },
  { keys: ["kept-5", "a"], left: 1 },
  { keys: ["a", "b"], value: null, left: 0 }, // The last of its segment.
].map((batch, index, all) => ({ ...batch, baseOffset: all.slice(0, index).flatMap(({ keys }) => keys).length }));

const END_OFFSET = BATCHES.flatMap(({ keys }) => keys).length;
const SURVIVORS = BATCHES
  .flatMap(({ keys, value = "small", baseOffset }) => keys.map((key, at) => ({ key, value, offset: baseOffset + at })))
  .filter(({ key }) => key.startsWith("kept"));

const asDriversSee = ({ key, value, offset }) => ({ ...record({ key, value }), offset });

rivuletTest("clients read a compacted log in each codec to its end", ALL_NEEDS, async () => {
  await using cleanup = new AsyncDisposableStack();
  const drivers = new Map();
  for (const client of READING_CLIENTS) drivers.set(client, cleanup.use(await Driver.start(client, broker)));
  await Promise.all(CODECS.map((codec) => compactedTopic(`read-${codec}`, codec)));

  const allRead = (codec, from, records) =>
    Promise.all(
      READING_CLIENTS.filter((client) => client.has(codec)).map(async (client) => {
        const expected = records.map(asDriversSee);
        const request = { topic: `read-${codec}`, offset: from, count: expected.length };
        const actual = await drivers.get(client).call("read", request)
          .catch((cause) => Promise.reject(new Error(`${client.name} cannot read ${codec} from ${from}`, { cause })));
        assert.deepEqual({ reader: client.name, codec, actual }, { reader: client.name, codec, actual: expected });
      }),
    );

  await Promise.all(CODECS.map((codec) => allRead(codec, 0, SURVIVORS)));

  // Only a later record shows that a reader has got past the empty batch at the end.
  using client = await connect();
  const later = { key: "later", value: LARGE, offset: END_OFFSET, timestamp: AN_HOUR_AGO };
  await Promise.all(CODECS.map(async (codec) => {
    await client.produce(`read-${codec}`, batchOf([later], { codec: CODECS.indexOf(codec) }));
    await allRead(codec, END_OFFSET - 1, [later]);
  }));
});

rivuletTest("kafka-dump-log verifies compacted segments, in each codec", ["java", "mvn"], async () => {
  await Promise.all(CODECS.map((codec) => compactedTopic(`dump-${codec}`, codec)));
  const files = CODECS.flatMap((codec) => segmentsOf(`dump-${codec}`));

  const dump = await kafkaTool("DumpLogSegments", "--print-data-log", "--files", files.join());
  const all = (pattern) => Array.from(dump.matchAll(pattern), ([, ...values]) => values.join(" "));
  assert.deepEqual(
    all(/^\| offset: (\d+) .* key: (\S+) payload: (\S+)/gm),
    CODECS.flatMap(() => SURVIVORS.map(({ offset, key, value }) => `${offset} ${key} ${value}`)),
  );
  assert.deepEqual(new Set(all(/ compresscodec: (\w+)/g)), new Set(CODECS));
  assert.deepEqual(new Set(all(/ isvalid: (\w+)/g)), new Set(["true"]));
  assert.doesNotMatch(dump, /invalid bytes/);
});

interopTest("kafka-delete-records moves the start of a partition", ["java", "mvn"], async () => {
  using client = await connect();
  using directory = temporaryDirectory();
  await client.createTopic("trimmed");
  await eventually(async () => assert.equal((await client.produce("trimmed", ["a", "b", "c", "d"])).errorCode, 0));
  const file = join(directory.path, "offsets.json");
  Deno.writeTextFileSync(
    file,
    JSON.stringify({ version: 1, partitions: [{ topic: "trimmed", partition: 0, offset: 3 }] }),
  );

  const args = ["--bootstrap-server", broker.bootstrapServers, "--offset-json-file", file];
  assert.match(await kafkaTool("DeleteRecordsCommand", ...args), /partition: trimmed-0\s+low_watermark: 3$/m);
  assert.deepEqual(await client.readAll("trimmed"), ["d"]);
});

/** Writes `BATCHES`, and waits until they have the shape that they describe. */
async function compactedTopic(topic, codec) {
  using client = await connect();
  const configs = { "cleanup.policy": "compact", "segment.bytes": SEGMENT_BYTES, "delete.retention.ms": 0 };
  await client.createTopic(topic, { configs: { ...configs, "segment.ms": 500, "min.cleanable.dirty.ratio": 0 } });
  for (const { keys, value = "small", isIdempotent } of BATCHES) {
    const request = { transactionalId: null, transactionTimeoutMs: 1000 };
    const producer = isIdempotent && { ...await client.call(initProducerIdApi, request), baseSequence: 0 };
    const records = keys.map((key) => ({ key, value, timestamp: AN_HOUR_AGO }));
    const { errorCode } = await client.produce(topic, batchOf(records, { ...producer, codec: CODECS.indexOf(codec) }));
    assert.equal(errorCode, 0);
  }

  const expected = BATCHES.filter((batch) => "left" in batch).map(({ baseOffset, left }) => [baseOffset, left]);
  await eventually(() => {
    const stored = segmentsOf(topic).flatMap((path) =>
      Array.from(batchesIn(readFileSync(path)), (batch) => readBatchHeader(batch))
    );
    assert.deepEqual(stored.map(({ baseOffset, recordCount }) => [baseOffset, recordCount]), expected);
  });
}

function segmentsOf(topic) {
  const directory = join(broker.dataDir, `${topic}-0`);
  return readdirSync(directory).filter((name) => name.endsWith(".log")).sort().map((name) => join(directory, name));
}

function connect() {
  const [host, port] = broker.bootstrapServers.split(":");
  return Client.connect(denoHost(silentLogger), { host, port: Number(port) });
}

async function kafkaTool(name, ...args) {
  return (await run([...await kafkaToolCommand(name), ...args])).stdout;
}
