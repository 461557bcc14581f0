import { configList, missingTopic, newTopic } from "../props.ts";

const [TOPIC, BROKER, LOGGER, GROUP] = [2, 4, 8, 32];
const [SET, DELETE, APPEND, SUBTRACT] = [0, 1, 2, 3];

const GROUP_KEYS = [
  "consumer.session.timeout.ms",
  "share.session.timeout.ms",
  "share.heartbeat.interval.ms",
  "share.record.lock.duration.ms",
  "share.delivery.count.limit",
  "share.partition.max.record.locks",
  "share.auto.offset.reset",
  "share.isolation.level",
  "share.renew.acknowledge.enable",
];

const ofTopic = ({ name }) => ({ resourceType: TOPIC, resourceName: name });

/** Each differs from its default. The broker's form comes last, where there is one. */
const UNUSUAL = [
  ["compression.type", "zstd", "compression.type"],
  ["compression.gzip.level", "9", "compression.gzip.level"],
  ["compression.lz4.level", "17", "compression.lz4.level"],
  ["compression.zstd.level", "-131072", "compression.zstd.level"],
  ["errors.deadletterqueue.group.enable", "true"],
  ["file.delete.delay.ms", "5", "log.segment.delete.delay.ms"],
  ["index.interval.bytes", "0", "log.index.interval.bytes"],
  ["local.retention.bytes", "1000", "log.local.retention.bytes"],
  ["local.retention.ms", "1000", "log.local.retention.ms"],
  ["max.decompressed.message.bytes", "1000000", "max.decompressed.message.bytes"],
  ["message.timestamp.after.max.ms", "0", "log.message.timestamp.after.max.ms"],
  ["message.timestamp.before.max.ms", "0", "log.message.timestamp.before.max.ms"],
  ["min.cleanable.dirty.ratio", "1e-1", "log.cleaner.min.cleanable.ratio"],
  ["preallocate", "true", "log.preallocate"],
  ["remote.copy.lag.bytes", "0", "log.remote.copy.lag.bytes"],
  ["remote.copy.lag.ms", "-1", "log.remote.copy.lag.ms"],
  ["remote.log.copy.disable", "true"],
  ["remote.log.delete.on.disable", "true"],
  ["retention.bytes", "-5", "log.retention.bytes"],
  ["segment.index.bytes", "4096", "log.index.size.max.bytes"],
  ["segment.jitter.ms", "1000", "log.roll.jitter.ms"],
];

export async function DescribeConfigs(t) {
  const topic = ofTopic(await newTopic(t, "topic", 1, { "retention.ms": "86400000" }));
  const ask = (resource, configurationKeys = null, rest = {}) => ({
    resources: [{ ...resource, configurationKeys }],
    ...rest,
  });
  const keys = ["retention.ms", "cleanup.policy"];
  await t.good("two keys", ask(topic, keys));
  await t.good("synonyms", ask(topic, keys, { includeSynonyms: true }));
  const view = ({ results }) => ({
    configs: results[0].configs.map(({ name, documentation }) => ({ name, isGiven: !!documentation })),
  });
  await t.good("documentation", ask(topic, keys, { includeDocumentation: true }), { view });
  if (t.version === 4) await t.good("every key", ask(topic));
  const unusual = ofTopic(await newTopic(t, "unusual", 1, Object.fromEntries(UNUSUAL)));
  await t.good("unusual values", ask(unusual, UNUSUAL.map(([name]) => name)));
  await t.good("an unknown key", ask(topic, ["colour"]));
  await t.odd("an empty list of keys", ask(topic, []), { view: ({ results }) => results[0].configs.length > 0 });
  await t.good("the broker", ask({ resourceType: BROKER, resourceName: "1" }, ["num.partitions", "message.max.bytes"]));
  await t.good("the cluster", ask({ resourceType: BROKER, resourceName: "" }, ["message.max.bytes"]));
  await t.odd("another broker", ask({ resourceType: BROKER, resourceName: "7" }));
  await t.odd("a broker that is no number", ask({ resourceType: BROKER, resourceName: "one" }));
  await t.odd("an unknown topic", ask(ofTopic(missingTopic(t))));
  await t.odd("an illegal name", ask(ofTopic({ name: "a b" })));
  await t.odd("an unknown type", ask({ resourceType: 99, resourceName: "x" }));
  await t.odd("a group", ask({ resourceType: GROUP, resourceName: "x" }, ["colour"]));
  const group = { resourceType: GROUP, resourceName: t.name("group") };
  await t.good("a group's keys", ask(group, GROUP_KEYS, { includeSynonyms: true }));
  await t.odd("a group, without permission", ask(group, GROUP_KEYS), { line: t.stranger });
  await t.odd("a group without a name", ask({ resourceType: GROUP, resourceName: "" }));
  await t.odd("a logger", ask({ resourceType: LOGGER, resourceName: "1" }, ["colour"]));
  const withoutLevel = ({ results }) =>
    results[0].configs.map((config) => ({ ...config, value: null, documentation: null }));
  await t.good("the root logger", ask({ resourceType: LOGGER, resourceName: "1" }, ["root"]), { view: withoutLevel });
  await t.odd("another broker's logger", ask({ resourceType: LOGGER, resourceName: "7" }));
}

/** What both ways to alter have in common. Brokers are only validated, since other stories share them. */
async function alter(t) {
  const topic = ofTopic(await newTopic(t, "topic", 1, { "retention.bytes": "1000000" }));
  const set = (resource, configs, rest = {}) => ({
    resources: [{ ...resource, configs: configList(configs) }],
    ...rest,
  });
  const show = (label) =>
    t.effect(label, "DescribeConfigs", {
      resources: [{ ...topic, configurationKeys: ["retention.ms", "retention.bytes", "cleanup.policy"] }],
    });
  await t.good("a value", set(topic, { "retention.ms": "86400000" }));
  await t.good("only validating", set(topic, { "retention.ms": "5" }, { validateOnly: true }));
  await t.odd("an unknown key", set(topic, { colour: "red" }));
  await t.odd("a bad value", set(topic, { "retention.ms": "soon" }));
  await t.odd("a value out of range", set(topic, { "min.insync.replicas": "0" }));
  await t.odd("a level that gzip lacks", set(topic, { "compression.gzip.level": "0" }));
  await t.odd("tiered storage", set(topic, { "remote.storage.enable": "true" }));
  await t.odd("a null value", set(topic, { "retention.ms": null }));
  await t.odd("an unknown topic", set(ofTopic(missingTopic(t)), { "retention.ms": "5" }));
  await t.odd("an illegal name", set(ofTopic({ name: "a b" }), { "retention.ms": "5" }));
  await t.odd("an unknown type", set({ resourceType: 99, resourceName: "x" }, { "retention.ms": "5" }));
  const { resources: [resource] } = set(topic, { "retention.ms": "5" });
  // Kafka never answers such an AlterConfigs.
  if (t.api !== "AlterConfigs") await t.odd("a resource twice", { resources: [resource, resource] });
  await t.odd("a key twice", { resources: [{ ...topic, configs: [...resource.configs, ...resource.configs] }] });
  await show("the result");

  const validate = (resourceName, configs) =>
    set({ resourceType: BROKER, resourceName }, configs, { validateOnly: true });
  await t.good("the broker", validate("1", { "message.max.bytes": "2000000" }));
  await t.good("the cluster", validate("", { "message.max.bytes": "2000000", "min.insync.replicas": "1" }));
  const brokerForms = UNUSUAL.flatMap(([, value, name]) => name ? [[name, value]] : []);
  await t.good(
    "the cluster's unusual values",
    validate("", { ...Object.fromEntries(brokerForms), "min.insync.replicas": "1" }),
  );
  await t.odd("another broker", validate("7", { "message.max.bytes": "2000000" }));
  await t.odd("a broker's bad value", validate("1", { "message.max.bytes": "many" }));
  await t.odd("a broker's fixed key", validate("1", { "node.id": "2" }));
  await t.odd("a broker's unknown key", validate("1", { colour: "red" }));
  await t.odd(
    "an internal topic",
    set(ofTopic({ name: "__consumer_offsets" }), { "retention.ms": "5" }, { validateOnly: true }),
  );

  const group = { resourceType: GROUP, resourceName: t.name("group") };
  await t.good(
    "a group",
    set(group, { "share.auto.offset.reset": "by_duration:P1DT2H", "share.delivery.count.limit": "3" }),
  );
  await t.good("a group again", set(group, { "consumer.session.timeout.ms": "50000" }));
  await t.odd("a group, without permission", set(group, { "share.delivery.count.limit": "4" }), { line: t.stranger });
  await t.odd("a group's unknown key", set(group, { colour: "red" }));
  await t.odd("a group's value below its bound", set(group, { "share.record.lock.duration.ms": "2000" }));
  await t.odd("a group's value above its bound", set(group, { "consumer.session.timeout.ms": "60001" }));
  await t.odd("a group's negative duration", set(group, { "share.auto.offset.reset": "by_duration:-PT1H" }));
  await t.odd("a group without a name", set({ ...group, resourceName: "" }, { "share.delivery.count.limit": "4" }));
  await t.effect("the group's result", "DescribeConfigs", { resources: [{ ...group, configurationKeys: GROUP_KEYS }] });

  const log = (configs, resourceName = "1") =>
    set({ resourceType: LOGGER, resourceName }, configs, { validateOnly: true });
  await t.odd("the root logger", log({ root: "WARN" }));
  await t.odd("an unknown logger", log({ colour: "WARN" }));
  await t.odd("an unknown level", log({ root: "LOUD" }));
  await t.odd("another broker's logger", log({ root: "WARN" }, "7"));
  return { topic, show };
}

export const AlterConfigs = alter;

export async function IncrementalAlterConfigs(t) {
  const { topic, show } = await alter(t);
  const edit = (configOperation, name, value = null) => ({
    resources: [{ ...topic, configs: [{ configOperation, name, value }] }],
  });
  await t.good("deleting", edit(DELETE, "retention.bytes"));
  await t.odd("deleting an unknown key", edit(DELETE, "colour"));
  await t.good("appending", edit(APPEND, "cleanup.policy", "compact"));
  await t.good("appending again", edit(APPEND, "cleanup.policy", "compact"));
  await show("the longer list");
  await t.good("subtracting", edit(SUBTRACT, "cleanup.policy", "delete"));
  await show("the shorter list");
  await t.odd("appending to a number", edit(APPEND, "retention.ms", "5"));
  await t.odd("an unknown operation", edit(9, "retention.ms", "5"));
  await t.good("an empty list", edit(SET, "cleanup.policy", ""));
  await show("the empty list");
}

export async function ListConfigResources(t) {
  await newTopic(t);
  const configs = configList({ "share.delivery.count.limit": "3" });
  await t.must("IncrementalAlterConfigs", {
    resources: [{ resourceType: GROUP, resourceName: t.name("group"), configs }],
  });
  const view = ({ errorCode, configResources }) => ({
    errorCode,
    names: configResources.filter(({ resourceName }) => resourceName === "1" || resourceName.startsWith(t.prefix))
      .map(({ resourceType, resourceName }) => `${resourceType} ${resourceName.replace(t.prefix, "")}`).sort().join(),
  });
  await t.good("everything", { resourceTypes: [] }, { view });
  await t.good("groups and loggers", { resourceTypes: [GROUP, LOGGER] }, { view });
  await t.odd("an unknown type", { resourceTypes: [TOPIC, 99] }, { view });
}
