import assert from "node:assert/strict";
import { checkBrokerOverride, checkTopicOverride } from "../../../broker/config/overrides.ts";
import { settingNamesFor } from "../../../broker/uplink/client_options.ts";
import { load, refusal } from "./support.ts";

Deno.test("a hint keeps the amount and the meaning", async () => {
  for (
    const [line, hint] of [
      ["log.retention.days=2", "log.retention.hours=48?"],
      ["log.retention.seconds=90", "log.retention.ms=90000?"],
      ["log.retention.days=-1", "log.retention.hours=-1?"],
      ["log.retention.hour=2", "log.retention.hours?"],
      ["log.retention.gb=1.5", "log.retention.bytes=1610612736?"],
      ["log.retention=2", "log.retention.ms? It is in milliseconds"],
      ["offsets.retention.ms=120000", "offsets.retention.minutes=2?"],
      ["offsets.retention.ms=1", "offsets.retention.minutes? It is in minutes"],
      ["log.scrub.mb.per.second=2", "log.scrub.bytes.per.second=2097152?"],
      ["memory.max.mb=lots", "memory.max.bytes? It is in bytes"],
      ["message.min.bytes=1", undefined],
      ["max.insync.replicas=1", undefined],
      ["delete.topic.disable=true", undefined],
      ["memory.max.ms=1", undefined],
    ]
  ) assert.equal((await load(line)).notices[0].split("; did you mean ")[1], hint, line);
  const { notices } = await load("", { env: { RIVULET_LOG_RETENTION_DAYS: "2" } });
  assert.match(notices[0], /did you mean RIVULET_LOG_RETENTION_HOURS=48\?$/);
  assert.throws(() => checkTopicOverride("log.retention.days", "2"), /did you mean retention.ms=172800000\?$/);
  assert.throws(() => checkBrokerOverride("log.retention.hours", "2"), /alter log.retention.ms to 7200000 instead$/);
});

Deno.test("a value with a unit is refused with the number to write", async () => {
  for (
    const [line, remedy] of [
      ["memory.max.bytes=128M", "the unit is bytes, so give 134217728"],
      ["log.retention.bytes=1.5 GiB", "the unit is bytes, so give 1610612736"],
      ["log.cleaner.dedupe.buffer.size=16Mi", "the unit is bytes, so give 16777216"],
      ["log.retention.ms=5m", "the unit is milliseconds, so give 300000"],
      ["log.retention.hours=7d", "the unit is hours, so give 168"],
      ["log.retention.hours=90m", "the unit is hours, so give a whole number of them"],
      ["memory.max.bytes=2h", "the unit is bytes, so give a whole number of them"],
    ]
  ) assert.equal((await refusal(line)).split('": ')[1], remedy);
  assert.throws(() => checkTopicOverride("retention.bytes", "1g"), /the unit is bytes, so give 1073741824$/);
});

Deno.test("what Kubernetes says about a Service is not a setting", async () => {
  const env = Object.fromEntries(
    ["RIVULET", "RIVULET_HTTP", "RIVULET_PEER", "RIVULET_UPLINK", "RIVULET_TLS"].flatMap((name) => [
      [`${name}_SERVICE_HOST`, "10.0.0.5"],
      [`${name}_SERVICE_PORT`, "9092"],
      [`${name}_SERVICE_PORT_SASL_SSL`, "9093"],
      [`${name}_PORT`, "tcp://10.0.0.5:9092"],
      [`${name}_PORT_9092_TCP`, "tcp://10.0.0.5:9092"],
      [`${name}_PORT_9092_TCP_PROTO`, "tcp"],
      [`${name}_PORT_9092_TCP_PORT`, "9092"],
      [`${name}_PORT_9094_UDP_ADDR`, "10.0.0.5"],
    ]),
  );
  assert.deepEqual(await load("", { env }), await load(""));
  assert.equal((await load("", { env: { ...env, RIVULET_PORT: "9192" } })).config.settings.port, 9192);
});

Deno.test("the uplink is told to change only the half of its protocol that is wrong", () => {
  const protocolIn = (hint) => /protocol=(\w+)/.exec(hint)[1];
  assert.deepEqual(
    [
      settingNamesFor("PLAINTEXT").login,
      settingNamesFor("SSL").login,
      settingNamesFor("PLAINTEXT").tls,
      settingNamesFor("SASL_PLAINTEXT").tls,
      settingNamesFor("SASL_SSL").plain,
    ].map(protocolIn),
    ["SASL_PLAINTEXT", "SASL_SSL", "SSL", "SASL_SSL", "SASL_PLAINTEXT"],
  );
});
