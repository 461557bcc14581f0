import assert from "node:assert/strict";
import * as fc from "fast-check";
import { checkTopicOverrides, loadConfig } from "../../../broker/config/mod.ts";
import { describeTopicConfigs } from "../../../broker/admin/describe_configs.ts";
import { requireEnforceable } from "../../../broker/admin/config_versions.ts";
import { topicConfig } from "../../../broker/metadata/config_layers.ts";
import { TOPIC_SETTINGS } from "../../../broker/config/settings.ts";
import { Image } from "../../../broker/metadata/image.ts";
import { ErrorCode } from "../../../protocol/errors.ts";

const { config } = loadConfig({ set: { "log.retention.hours": "1", "write.caching": "true" } });
const check = (name, value) => checkTopicOverrides([{ name, value }]);

Deno.test("the most specific level prevails", () => {
  const image = new Image();
  const retentionMs = (overrides = {}) => topicConfig(config, image, 1, { name: "orders", overrides })["retention.ms"];
  image.brokerOverrides.set(2, { "log.retention.ms": "9" });
  assert.equal(retentionMs(), 3_600_000);
  image.brokerOverrides.set(null, { "log.retention.ms": "3" });
  assert.equal(retentionMs(), 3);
  image.brokerOverrides.set(1, { "log.retention.ms": "2" });
  assert.equal(retentionMs(), 2);
  assert.equal(retentionMs({ "retention.ms": "0" }), 0);
  assert.equal(retentionMs({ "retention.ms": "unreadable" }), 2);
});

Deno.test("committed offsets never expire with a segment or go unsynced", () => {
  const values = topicConfig(config, new Image(), 1, { name: "__consumer_offsets", overrides: {} });
  assert.partialDeepStrictEqual(values, { "retention.ms": -1, "retention.bytes": -1, "write.caching": false });
});

Deno.test("whatever is stored, every value has its setting's type", async () => {
  const stored = fc.dictionary(fc.oneof(fc.constantFrom(...TOPIC_SETTINGS.keys()), fc.string()), fc.string());
  await fc.assert(
    fc.property(stored, (overrides) => {
      const values = topicConfig(config, new Image(), 1, { name: "orders", overrides });
      for (const [name, setting] of TOPIC_SETTINGS) {
        if (setting.default !== null && !setting.hasNoEffect) assert.equal(typeof values[name], typeof setting.default);
      }
    }),
    { seed: 1 },
  );
});

Deno.test("an unset min.insync.replicas is described by what it comes to", () => {
  const described = (replicas) =>
    describeTopicConfigs(config, new Image(), 1, { name: "orders", overrides: {}, partitions: [{ replicas }] })
      .find(({ name }) => name === "min.insync.replicas").value;
  assert.deepEqual([[1], [1, 2], [1, 2, 3]].map(described), ["1", "1", "2"]);
});

Deno.test("overrides are stored in one spelling", () => {
  assert.deepEqual(check("message.timestamp.type", " logappendtime "), { "message.timestamp.type": "LogAppendTime" });
  assert.deepEqual(check("retention.ms", "9223372036854775807"), { "retention.ms": "9223372036854775807" });
  assert.deepEqual(check("cleanup.policy", "delete, DELETE"), { "cleanup.policy": "delete" });
  assert.deepEqual(check("preallocate", "False"), { preallocate: "false" });
});

Deno.test("an override that would not work is refused with its cause", () => {
  for (
    const [name, value, message] of [
      ["min.cleanable.dirty.ratio", "1.5", /a number from 0 to 1/],
      ["cleanup.policy", "shred", /give delete/],
      ["compression.gzip.level", "0", /give 1 to 9, or -1/],
      ["retention.ms", "-2", /from -1 up/],
      ["retention.ms", null, /needs a value/],
      ["segment.bytes", "2147483648", /to 2147483647/],
      ["retention.m", "1", /did you mean retention.ms\?/],
      ["log.retention.hours", "1", /did you mean retention.ms=3600000\?/],
      ["remote.storage.enable", "true", /no tiered storage; leave it out$/],
      ["__proto__", "1", /no topic config/],
      ["x".repeat(32_000), "1", /^.{1,400}$/],
    ]
  ) assert.throws(() => check(name, value), { code: ErrorCode.InvalidConfig, message });
});

Deno.test("a setting without effect is described back, and a start says that it is not needed", () => {
  const { config, notices } = loadConfig({ set: { "log.roll.jitter.hours": "1" } });
  assert.match(notices.join(), /does not need: log.roll.jitter.hours$/);
  const topic = { name: "orders", overrides: check("segment.index.bytes", "4096"), partitions: [{ replicas: [1] }] };
  const described = new Map(
    describeTopicConfigs(config, new Image(), 1, topic).map(({ name, value }) => [name, value]),
  );
  const names = ["segment.index.bytes", "segment.jitter.ms", "preallocate", "message.format.version"];
  assert.deepEqual(names.map((name) => described.get(name)), ["4096", "3600000", "false", undefined]);
});

Deno.test("only what an older leader would ignore waits for the upgrade", () => {
  const image = { version: 1, nodes: new Map([[3, { id: 3, protocolVersion: 1 }]]) };
  requireEnforceable(image, { "compression.type": "producer", "preallocate": "true", "compression.lz4.level": "1" });
  requireEnforceable(image, { "compression.type": null, "leader.replication.throttled.replicas": "" });
  for (const name of ["compression.type", "log.message.timestamp.after.max.ms", "max.decompressed.message.bytes"]) {
    assert.throws(() => requireEnforceable(image, { [name]: "1" }), /upgrade node 3 first/);
  }
});
