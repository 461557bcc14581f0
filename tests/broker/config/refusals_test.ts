import assert from "node:assert/strict";
import { load, refusal } from "./support.ts";

Deno.test("a security setting is refused with a remedy, and without its value", async () => {
  for (
    const line of [
      "ssl.keystore.password=hunter2",
      "SSL.Key.Password = hunter2",
      "ssl.key.password＝hunter2",
      "KAFKA_SSL_KEY_PASSWORD=hunter2",
      "sasl.enabled.mechanisms=hunter2",
      'listener.name.internal.plain.sasl.jaas.config=Login required \\\n  password="hunter2";',
      "listener.name.internal.ssl.truststore.location=/hunter2",
      "authorizer.class.name=hunter2",
      "super.users=User:hunter2",
      "allow.everyone.if.no.acl.found=false",
      "create.topic.policy.class.name=hunter2",
      "security.inter.broker.protocol=SASL_SSL",
      "listeners=PLAINTEXT://:9092,SASL_SSL://:9094",
      "listeners=OUTSIDE://:9092\nlistener.security.protocol.map=outside:ssl",
      "listeners=PLAINTEXT://:9092\nlistener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT",
    ]
  ) {
    const message = await refusal(line);
    assert.match(message, /^server.properties:1: .*supported.*keep the broker on loopback/);
    assert.doesNotMatch(message, /hunter2/i);
  }
});

Deno.test("RIVULET_ADMIN_PASSWORD is refused rather than leave the broker open", async () => {
  const message = await refusal("", { env: { RIVULET_ADMIN_PASSWORD: "hunter2" }, flags: { host: "0.0.0.0" } });
  assert.match(message, /^RIVULET_ADMIN_PASSWORD: .*authentication is not supported yet/);
  assert.doesNotMatch(message, /hunter2/);
});

Deno.test("a secret that strays into another value is not shown", async () => {
  for (const line of ["num.partitions=1\\\nssl.key.password=hunter2", "listeners=PLAINTEXT://me:hunter2@box:9092"]) {
    assert.doesNotMatch(await refusal(line), /hunter2/);
  }
  const { notices } = await load("zookeeper.ssl.keystore.password=hunter2\nmy.token=hunter2");
  assert.equal(notices.length, 2);
  assert.doesNotMatch(notices.join(), /hunter2/);
});

Deno.test("security settings that ask for nothing are only named", async () => {
  const { notices } = await load("authorizer.class.name=\nsecurity.inter.broker.protocol=plaintext");
  assert.deepEqual(notices, [
    "Ignoring settings that Rivulet does not need: authorizer.class.name, security.inter.broker.protocol",
  ]);
});

Deno.test("a file for one node of several is refused with what to write instead", async () => {
  for (
    const line of [
      "controller.quorum.voters=1@a:9093,2@b:9093,3@c:9093",
      "controller.quorum.voters=2@b:9093",
      "controller.quorum.bootstrap.servers=a:9093,b:9093",
      "zookeeper.connect=a:2181,b:2181,c:2181/kafka",
      "process.roles=broker",
      "process.roles=controller",
      "default.replication.factor=3",
      "offsets.topic.replication.factor=3",
      "transaction.state.log.min.isr=2",
      "min.insync.replicas=2",
    ]
  ) {
    assert.match(await refusal(`node.id=1\n${line}`), /^server.properties:2: .*several nodes.*remove it$/);
  }
});

Deno.test("a quorum of this node alone, or a count that is overridden, is no cluster", async () => {
  const text = "node.id=1\ncontroller.quorum.voters=1@localhost:9093\ndefault.replication.factor=3";
  const { config } = await load(text, { set: { "default.replication.factor": "1" } });
  assert.equal(config.settings["default.replication.factor"], 1);
});
