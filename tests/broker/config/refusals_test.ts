import assert from "node:assert/strict";
import { load, refusal } from "./support.ts";

Deno.test("a security setting that would do nothing is refused with a remedy, and without its value", async () => {
  for (
    const line of [
      "ssl.key.password＝hunter2",
      "admin.password＝hunter2",
      "KAFKA_SSL_KEY_PASSWORD=hunter2",
      "sasl.kerberos.service.name=hunter2",
      'listener.name.internal.plain.sasl.jaas.config=Login required \\\n  password="hunter2";',
      "create.topic.policy.class.name=hunter2",
      "security.protocol=SASL_SSL",
      "authorizer.class.name=com.example.Authorizer",
    ]
  ) {
    const message = await refusal(line);
    assert.match(message, /^server.properties:1: .*remove it/);
    assert.doesNotMatch(message, /hunter2/i);
  }
  assert.match(await refusal("sasl.enabled.mechanisms=GSSAPI"), /GSSAPI is not supported/);
  assert.match(await refusal("super.users=User:a,User:b"), /semicolons/);
});

Deno.test("the admin password closes the listeners that name no protocol, and says what becomes of the others", async () => {
  const env = { RIVULET_ADMIN_PASSWORD: "hunter2" };
  const implied = await load("", { env, flags: { host: "0.0.0.0" } });
  assert.deepEqual([implied.config.listeners[0].protocol, implied.notices], ["SASL_PLAINTEXT", []]);
  const { config, notices } = await load("listeners=PLAINTEXT://:9092,SASL_PLAINTEXT://:9094", { env });
  assert.deepEqual(config.listeners.map(({ protocol }) => protocol), ["PLAINTEXT", "SASL_PLAINTEXT"]);
  assert.match(notices.join(), /^The PLAINTEXT listener asks for no login.*User:ANONYMOUS is granted$/);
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
  const { notices } = await load("authorizer.class.name=\nsasl.jaas.config=\nsecurity.inter.broker.protocol=plaintext");
  assert.deepEqual(notices, [
    "Ignoring settings that Rivulet does not need: sasl.jaas.config, security.inter.broker.protocol",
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
