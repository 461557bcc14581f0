import assert from "node:assert/strict";
import { Codec } from "../../protocol/batch.ts";
import { KeyType } from "../../protocol/client/client.ts";
import { Consumer } from "../../protocol/client/consumer.ts";
import { commitPositions, commitsOf, EARLIEST, Isolation, LATEST, positionsAt } from "../../protocol/client/offsets.ts";
import { crc32c } from "../../protocol/crc32c.ts";
import { createPartitionsApi } from "../../protocol/messages/create_partitions.ts";
import { deleteRecordsApi } from "../../protocol/messages/delete_records.ts";
import { startKafka, startRivuletCluster } from "../../scripts/harness/processes.ts";
import { commandsAt } from "../cli/support.ts";
import { batchOf, textOf } from "../support/records.ts";
import { TransactionalRequests } from "../support/transactions.ts";
import { assertNoErrorLogged, eventually } from "./broker.ts";
import { clientOf, describeTopic } from "./connect/topics.ts";
import { connect, succeed } from "./raw_requests.ts";
import { toolTest } from "./tools.ts";

const BULK_BATCHES = 120;

/** The committed records of each partition, with their offsets and times. */
async function contents(client, topic) {
  const partitions = (await client.retry(() => client.topic(topic))).partitions.map((_, partition) => ({
    topic,
    partition,
  }));
  const starts = await positionsAt(client, partitions, EARLIEST);
  const ends = await positionsAt(client, partitions, LATEST, Isolation.Committed);
  return Array.fromAsync(starts, async (start, index) => {
    const consumer = new Consumer(client, { isolation: Isolation.Committed, onOffsetReset: assert.fail });
    consumer.seek(start);
    const rows = [];
    for (let { offset } = start; offset < ends[index].offset;) {
      for (const page of await consumer.poll()) {
        for (const { offset, timestamp, key, value } of page.records) {
          rows.push(`${offset} ${timestamp} ${textOf(key)} ${value && crc32c(value)}`);
        }
        ({ offset } = page);
      }
    }
    return { start: start.offset, end: ends[index].offset, rows };
  });
}

toolTest(
  "import copies Apache Kafka into a cluster at the same offsets, through kills of itself and of a leader",
  async () => {
    await using cleanup = new AsyncDisposableStack();
    const properties = {
      "transaction.state.log.num.partitions": 1,
      "log.cleaner.dedupe.buffer.size": 2 ** 21,
      "log.cleaner.backoff.ms": 100,
      "log.retention.ms": -1,
    };
    const kafka = cleanup.use(await startKafka({ isShortRun: true, heap: "256m", properties }));
    // In a slow run, its own cleaner would take values that Kafka still has.
    const site = cleanup.use(await startRivuletCluster({ properties: { "log.cleaner.enable": false } }));
    const [raw, there, here] = [await connect(kafka), clientOf(kafka), clientOf(site)].map((it) => cleanup.use(it));
    const produce = (topic, values, options?, partition = 0) =>
      succeed(() => raw.produce(topic, batchOf(values, options), { partition }));
    const topics = {
      bulk: { partitions: 3, configs: { "min.insync.replicas": "1" } },
      ledger: { configs: { "message.timestamp.type": "LogAppendTime" } },
      prices: { configs: { "cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0.01" } },
      trimmed: {},
    };
    for (const [name, topic] of Object.entries(topics)) await raw.createTopic(name, topic);

    for (const codec of [Codec.None, Codec.Gzip, Codec.Snappy, Codec.Lz4, Codec.Zstd]) {
      await produce("trimmed", ["a", "b", "c"], { codec });
      const timestamp = 1000 * (codec + 1);
      await produce(
        "prices",
        [{ key: "hot", value: "1", timestamp }, { key: `cold ${codec}`, value: "2", timestamp }],
        { codec },
      );
    }
    await raw.call(deleteRecordsApi, { topics: [{ name: "trimmed", partitions: [{ offset: 4 }] }], timeoutMs: 30_000 });
    const till = new TransactionalRequests("till", { timeoutMs: 600_000 });
    await there.retry(() => there.coordinatorOf("till", KeyType.Transaction));
    till.adopt(await succeed(() => till.init()(raw)));
    const write = async (value) => {
      const request = till.produce("ledger", [value]);
      await succeed(() => request(raw));
    };
    const end = async (isCommit) => till.adopt(await succeed(() => till.end(isCommit)(raw)));
    for (const isCommit of [true, false, true, false]) {
      await write(`${isCommit}`);
      await end(isCommit);
    }
    await write("open");
    await produce("ledger", ["behind it"]);
    const billing = (offset) => [{ topic: "ledger", partition: 0, offset, metadata: "kept" }];
    await commitPositions(there, "billing", billing(10));
    await eventually(async () => assert((await contents(there, "prices"))[0].rows.length < 10));

    const { attempt, start } = commandsAt(site);
    const line = `import --json --from ${kafka.bootstrapServers}`;
    const assertSame = async () => {
      for (const topic of Object.keys(topics)) {
        const [ours, theirs] = await Promise.all([here, there].map((client) => contents(client, topic)));
        // Kafka may have compacted further since.
        if (topic === "prices") {
          ours[0].rows = ours[0].rows.filter((row) => !/hot/.test(row) || theirs[0].rows.includes(row));
        }
        assert.deepEqual(ours, theirs);
      }
    };
    const first = await attempt(line);
    assert.equal(first.code, 2, first.stderr);
    assert.partialDeepStrictEqual(JSON.parse(first.stdout), {
      problems: ["ledger-0 is copied up to offset 8, where a transaction is open; run this again once it has ended"],
      remarks: ["Left out min.insync.replicas=1 of topic bulk: it is about the source's brokers"],
    });
    await assertSame();
    assert.deepEqual(await commitsOf(here, "billing"), billing(8));
    assert.deepEqual((await describeTopic(here, "prices")).configs, { ...topics.prices.configs, "retention.ms": "-1" });

    await end(true);
    await raw.call(createPartitionsApi, {
      topics: [{ name: "trimmed", count: 2, assignments: null }],
      timeoutMs: 30_000,
    });
    await produce("trimmed", ["new"], {}, 1);
    for (let index = 0; index < BULK_BATCHES; index++) {
      await produce("bulk", Array.from({ length: 500 }, (_, at) => `${index} ${at}`.padEnd(1000)), {}, index % 3);
    }
    const bulk = [0, 1, 2].map((partition) => ({ topic: "bulk", partition }));
    const copied = async () => (await positionsAt(here, bulk, LATEST)).reduce((sum, { offset }) => sum + offset, 0);
    const startAndCatch = async () => {
      const before = await copied();
      const command = cleanup.use(start(line));
      while (await copied() === before) assert.equal(command.stdout, "", command.stderr);
      command.signal("SIGSTOP");
      assert(await copied() < 500 * BULK_BATCHES, "The import ended before it could be disturbed");
      return command;
    };
    await (await startAndCatch())[Symbol.asyncDispose]();
    const last = await startAndCatch();
    const { leaderId } = (await here.topic("bulk")).partitions[0];
    await site.nodes.find(({ nodeId }) => nodeId === leaderId).kill();
    last.signal("SIGCONT");
    await last.succeed(120_000);
    await assertSame();
    assert.deepEqual(await commitsOf(here, "billing"), billing(10));
    assertNoErrorLogged(site);
  },
);
