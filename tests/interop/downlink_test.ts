import assert from "node:assert/strict";
import { denoHost } from "../../host/deno/mod.ts";
import { deleteRecordsApi } from "../../protocol/messages/delete_records.ts";
import { deleteTopicsApi } from "../../protocol/messages/delete_topics.ts";
import { findCoordinatorApi } from "../../protocol/messages/find_coordinator.ts";
import { freePort, run, startKafka, startRivulet } from "../../scripts/harness/processes.ts";
import { getJson } from "../cli/support.ts";
import { Client } from "../support/client.ts";
import { silentLogger, temporaryDirectory } from "../support/real.ts";
import { TransactionalRequests } from "../support/transactions.ts";
import { eventually } from "./broker.ts";
import { interopTest } from "./toolchains.ts";

const COMPACTED = {
  "cleanup.policy": "compact",
  "segment.ms": 50,
  "delete.retention.ms": 1,
  "min.cleanable.dirty.ratio": 0,
};

async function read({ bootstrapServers }, topic) {
  return (await run(["kcat", "-C", "-e", "-q", "-b", bootstrapServers, "-t", topic, "-f", "%o %T %k=%s\n"])).stdout;
}

interopTest(
  "copies of Apache Kafka's topics are right after aborts, deletions, a purged tombstone and a new topic id",
  [
    "java",
    "mvn",
    "kcat",
  ],
  async () => {
    const port = freePort();
    await using kafka = await startKafka({
      isShortRun: true,
      port,
      properties: { "transaction.state.log.num.partitions": 1, "log.cleaner.backoff.ms": 50 },
    });
    using admin = await Client.connect(denoHost(silentLogger), { host: "127.0.0.1", port });
    const succeed = (call) =>
      eventually(async () => {
        const result = await call(admin);
        assert.equal(result.errorCode, 0);
        return result;
      });
    const write = (topic, key, value) => succeed(() => admin.produce(topic, [{ key, value, timestamp: Date.now() }]));
    const topics = ["ledger", "news", "menu", "prices"];
    for (const topic of topics) await admin.createTopic(topic, { configs: topic === "prices" ? COMPACTED : {} });
    for (const topic of topics) await write(topic, "first", "1");
    await succeed(() => admin.call(findCoordinatorApi, { key: "till", keyType: 1 }, 3));
    const requests = new TransactionalRequests("till");
    requests.adopt(await succeed(requests.init()));
    for (const isCommitted of [true, false, true, false]) {
      await succeed(requests.produce("ledger", [{ key: "committed", value: `${isCommitted}`, timestamp: Date.now() }]));
      requests.adopt(await succeed(requests.end(isCommitted)));
    }

    using directory = temporaryDirectory();
    const properties = { "uplink.bootstrap.servers": kafka.bootstrapServers, "downlink.topics": topics.join() };
    const catchUp = async (losses) => {
      await using shop = await startRivulet({ dataDir: directory.path, properties });
      await eventually(async () => {
        const { lag, problems } = await getJson(shop, "/downlink");
        assert.deepEqual([lag, problems.map(({ kind, topic }) => `${kind} ${topic}`).sort()], [0, losses]);
      });
      for (const topic of topics) {
        // Kafka may compact further at any moment.
        const [ours, theirs] = await Promise.all([shop, kafka].map((broker) => read(broker, topic)));
        assert.equal(ours.replace(/.*filler.*\n/g, ""), theirs.replace(/.*filler.*\n/g, ""));
      }
    };
    await catchUp([]);

    for (const value of ["2", "3", "4"]) await write("news", "k", value);
    await admin.call(deleteRecordsApi, {
      topics: [{ name: "news", partitions: [{ partitionIndex: 0, offset: 3 }] }],
      timeoutMs: 5000,
    });
    await admin.call(deleteTopicsApi, { topics: [{ name: "menu" }], timeoutMs: 5000 });
    await succeed(() => admin.tryCreateTopic("menu"));
    await write("menu", "other", "1");
    await write("prices", "kept", "1");
    await write("prices", "first", null);
    await eventually(async () => {
      await write("prices", "filler", "1");
      assert((await admin.readRecords("prices")).every(({ key }) => key !== "first"));
    });
    await catchUp(["downlink-gap news", "downlink-recopied menu", "downlink-recopied prices"]);
  },
);
