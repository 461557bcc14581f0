/** An Apache Kafka and a Rivulet, set up alike. Each has an open listener, and one that demands a login. */
import { freePort, startKafka, startRivulet } from "../../../scripts/harness/processes.ts";

export const ADMIN_PASSWORD = "hunter2";

const SHARED = {
  "node.id": 1,
  "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
  "super.users": "User:ANONYMOUS",
  "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
  "offsets.topic.num.partitions": 1,
  "transaction.state.log.num.partitions": 1,
  "group.consumer.heartbeat.interval.ms": 5000,
  // Kafka goes by the records' times, so a marker would start a new segment, and a fetch would stop before it.
  "log.roll.ms": Number.MAX_SAFE_INTEGER,
  // No member's session may run out on a busy machine.
  "group.consumer.session.timeout.ms": 60_000,
  "group.share.session.timeout.ms": 60_000,
};

function listeners() {
  const [port, loginPort] = [freePort(), freePort()];
  return { port, loginPort, text: `PLAINTEXT://127.0.0.1:${port},SASL_PLAINTEXT://127.0.0.1:${loginPort}` };
}

export async function kafkaSide() {
  const { port, loginPort, text } = listeners();
  const controller = `127.0.0.1:${freePort()}`;
  const login = (mechanism) => `listener.name.sasl_plaintext.${mechanism}.sasl.jaas.config`;
  const modules = "org.apache.kafka.common.security";
  const properties = {
    ...SHARED,
    "listeners": `${text},CONTROLLER://${controller}`,
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "controller.quorum.voters": `1@${controller}`,
    [login("plain")]: `${modules}.plain.PlainLoginModule required user_admin="${ADMIN_PASSWORD}";`,
    [login("scram-sha-256")]: `${modules}.scram.ScramLoginModule required;`,
    [login("scram-sha-512")]: `${modules}.scram.ScramLoginModule required;`,
    // The cases' records date from 1970, and retention must not take them.
    "log.initial.task.delay.ms": 86_400_000,
    // These only shorten waits.
    "controller.quorum.append.linger.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": false,
    "group.share.assignment.interval.ms": 0,
    "group.share.assignor.offload.enable": false,
    "share.coordinator.append.linger.ms": 0,
    "share.coordinator.state.topic.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
  };
  return { ...await startKafka({ port, properties, isShortRun: true }), port, loginPort };
}

export async function rivuletSide() {
  const { port, loginPort, text } = listeners();
  const properties = { ...SHARED, listeners: text };
  return {
    ...await startRivulet({ port, properties, env: { RIVULET_ADMIN_PASSWORD: ADMIN_PASSWORD } }),
    port,
    loginPort,
  };
}
