import assert from "node:assert/strict";
import { denoHost } from "../../host/deno/mod.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { createAclsApi } from "../../protocol/messages/create_acls.ts";
import { findCoordinatorApi } from "../../protocol/messages/find_coordinator.ts";
import { freePort, run, startKafka, startRivulet } from "../../scripts/harness/processes.ts";
import { aclOf } from "../broker/security/support.ts";
import { getJson } from "../cli/support.ts";
import { Client } from "../support/client.ts";
import { silentLogger } from "../support/real.ts";
import { TransactionalRequests } from "../support/transactions.ts";
import { eventually } from "./broker.ts";
import { interopTest } from "./toolchains.ts";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

interopTest("records arrive at Apache Kafka past another site's open transaction, and stay whatever their timestamps", [
  "java",
  "mvn",
  "kcat",
], async () => {
  const [port, loginPort, controllerPort] = [freePort(), freePort(), freePort()];
  await using kafka = await startKafka({
    isShortRun: true,
    port,
    properties: {
      "listeners": `PLAINTEXT://127.0.0.1:${port},SASL_PLAINTEXT://127.0.0.1:${loginPort},` +
        `CONTROLLER://127.0.0.1:${controllerPort}`,
      "controller.quorum.voters": `1@127.0.0.1:${controllerPort}`,
      "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
      "sasl.enabled.mechanisms": "PLAIN",
      "listener.name.sasl_plaintext.plain.sasl.jaas.config":
        'org.apache.kafka.common.security.plain.PlainLoginModule required user_shop="hunter2";',
      "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
      "super.users": "User:ANONYMOUS",
      "transaction.state.log.num.partitions": 1,
      "log.initial.task.delay.ms": 0,
      "log.retention.check.interval.ms": 100,
    },
  });
  using admin = await Client.connect(denoHost(silentLogger), { host: "127.0.0.1", port });
  const creations = [
    ...["Read", "Write", "Create"].map((may) => aclOf("shop", may, "topic", "__", { patternType: "prefixed" })),
    ...["Write", "Create"].map((may) => aclOf("shop", may, "topic", "*")),
    aclOf("shop", "DescribeConfigs", "topic", "described"),
    aclOf("shop", "Write", "transactionalId", "rivulet-uplink-", { patternType: "prefixed" }),
  ];
  await admin.call(createAclsApi, { creations });
  await admin.createTopic("strict", { configs: { "message.timestamp.after.max.ms": MINUTE } });
  await admin.createTopic("described", { configs: { "retention.ms": DAY } });
  // As release 0.1.0 made it.
  await admin.createTopic("__old_progress", { configs: { "cleanup.policy": "compact" } });

  const other = new TransactionalRequests("rivulet-uplink-other", { timeoutMs: 480_000 });
  await eventually(async () => {
    await admin.call(findCoordinatorApi, { key: other.transactionalId, keyType: 1 }, 3);
    other.adopt(accepted(await other.init()(admin)));
  }, 60_000);
  accepted(await other.produce("__old_progress", [{ key: "other/topic/0", value: "{}" }])(admin));

  const startMs = Date.now();
  const timestamps = [5, startMs + 2 * HOUR, startMs + 30 * MINUTE, startMs - 2 * DAY, startMs];
  const forward = async (progressTopic, keptByTopic) => {
    await using site = await startRivulet({
      properties: {
        "uplink.bootstrap.servers": `127.0.0.1:${loginPort}`,
        "uplink.topics": ".*",
        "uplink.progress.topic": progressTopic,
        "uplink.security.protocol": "SASL_PLAINTEXT",
        "uplink.sasl.mechanism": "PLAIN",
        "uplink.sasl.username": "shop",
      },
      env: { RIVULET_UPLINK_SASL_PASSWORD: "hunter2" },
    });
    const topics = Object.keys(keptByTopic);
    for (const topic of topics) {
      for (const timestamp of timestamps) {
        const url = `${site.httpUrl}/topics/${topic}/records?timestamp=${timestamp}`;
        await (await fetch(url, { method: "POST", body: `${timestamp}` })).text();
      }
    }
    await eventually(async () => {
      const status = await getJson(site, "/uplink");
      // Each site has a topic whose retention it may not see, and sends it a record that is two days old.
      const expected = [topics.length * timestamps.length, ["uplink-retention-unknown"]];
      assert.deepEqual(
        [status.forwarded, [...new Set(status.problems.map(({ kind }) => kind))]],
        expected,
        site.output(),
      );
    }, 60_000);

    for (const topic of topics) {
      const line = `kcat -C -e -q -J -b ${kafka.bootstrapServers} -t ${topic}`;
      const records = await eventually(async () => {
        const records = (await run(line.split(" "))).stdout.trim().split("\n").map((json) => JSON.parse(json));
        assert.deepEqual(records.map(({ payload }) => Number(payload)), timestamps);
        return records;
      });
      assert.deepEqual(records.map(({ ts, payload }) => ts === Number(payload)), keptByTopic[topic], topic);
      for (const { ts, payload, headers } of records.filter(({ ts, payload }) => ts !== Number(payload))) {
        assert(startMs <= ts && ts <= Date.now(), `${ts}`);
        assert.deepEqual(headers.slice(-2), ["rivulet-timestamp", payload]);
      }
    }
  };
  await Promise.all([
    forward("__rivulet_uplink", {
      orders: [false, false, true, true, true],
      strict: [false, false, false, true, true],
      described: [false, false, true, false, true],
    }),
    forward("__old_progress", { readings: [false, false, true, true, true] }),
  ]);
});
