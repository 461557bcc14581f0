import assert from "node:assert/strict";
import { ConfigSource } from "../../../broker/metadata/config_layers.ts";
import { Operation } from "../../../broker/admin/alter_configs.ts";
import { ResourceType } from "../../../protocol/messages/describe_configs.ts";
import { MAX_ENTRIES_PER_REQUEST } from "../../../broker/kafka/handlers/describe_configs.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { alterConfigsApi } from "../../../protocol/messages/alter_configs.ts";
import { describeConfigsApi } from "../../../protocol/messages/describe_configs.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const topic = (resourceName) => ({ resourceType: ResourceType.Topic, resourceName });
const broker = (resourceName) => ({ resourceType: ResourceType.Broker, resourceName });
const ORDERS = topic("orders");

async function brokerWithOrders(configs = {}) {
  const sim = await simulateBroker({ settings: { "log.retention.hours": 24 } });
  await sim.client.createTopic("orders", { configs });
  return sim;
}

async function describe(sim, resource, configurationKeys = null, { version, ...options } = {}) {
  const request = { resources: [{ ...resource, configurationKeys }], ...options };
  const [result] = (await sim.client.call(describeConfigsApi, request, version)).results;
  assert.equal(result.errorCode, ErrorCode.None);
  return Object.fromEntries(result.configs.map((entry) => [entry.name, entry]));
}

async function overridesOfOrders(sim) {
  const entries = Object.values(await describe(sim, ORDERS)).filter((entry) =>
    entry.configSource === ConfigSource.Topic
  );
  return Object.fromEntries(entries.map(({ name, value }) => [name, value]));
}

/** Each edit is a name, a value and, unless it sets, an operation. */
function edit(resource, ...edits) {
  return { ...resource, configs: edits.map(([name, value, configOperation]) => ({ name, value, configOperation })) };
}

async function alter(sim, resources, { api = incrementalAlterConfigsApi, validateOnly = false } = {}) {
  return (await sim.client.call(api, { resources, validateOnly })).responses.map(({ errorCode }) => errorCode);
}

Deno.test("synonyms show every level, and all survive a power cut", async () => {
  using sim = await brokerWithOrders({ "retention.ms": 1000 });
  await alter(sim, [edit(broker("1"), ["log.retention.ms", "2000"]), edit(broker(""), ["log.retention.ms", "3000"])]);
  await sim.cutPowerAndRestart();
  const described = await describe(sim, ORDERS, ["retention.ms", "unheard.of"], { includeSynonyms: true });
  assert.deepEqual(Object.keys(described), ["retention.ms"]);
  assert.deepEqual(described["retention.ms"].synonyms, [
    { name: "retention.ms", value: "1000", source: ConfigSource.Topic },
    { name: "log.retention.ms", value: "2000", source: ConfigSource.DynamicBroker },
    { name: "log.retention.ms", value: "3000", source: ConfigSource.DynamicCluster },
    { name: "log.retention.hours", value: "24", source: ConfigSource.Static },
    { name: "log.retention.ms", value: "604800000", source: ConfigSource.Default },
  ]);
  assert.deepEqual(Object.values(await describe(sim, broker(""))).map(({ value }) => value), ["3000"]);
});

Deno.test("synonyms and documentation are sent only when asked for", async () => {
  using sim = await brokerWithOrders();
  const { synonyms, documentation, configType } = (await describe(sim, ORDERS, []))["retention.ms"];
  assert.deepEqual([synonyms, documentation, configType], [[], null, 5]);
  const documented = await describe(sim, ORDERS, null, { includeDocumentation: true });
  assert.match(documented["retention.ms"].documentation, /How long records are kept/);
});

Deno.test("a broker describes what is in effect, under old names too", async () => {
  using sim = await brokerWithOrders();
  assert.partialDeepStrictEqual(await describe(sim, broker("1")), {
    "broker.id": { value: "1", readOnly: true },
    "log.dirs": { value: "/data" },
    "listeners": { value: "PLAINTEXT://0.0.0.0:9092" },
    "default.replication.factor": { value: "1", configSource: ConfigSource.Default },
    "log.retention.hours": { value: "24", readOnly: true, configSource: ConfigSource.Static },
    "log.retention.ms": { value: "86400000", readOnly: false },
    "log.flush.interval.messages": { value: "9223372036854775807" },
    "advertised.listeners": { value: null },
  });
});

Deno.test("version 0 tells defaults from what was set", async () => {
  using sim = await brokerWithOrders({ "segment.ms": 1000 });
  assert.partialDeepStrictEqual(
    await describe(sim, ORDERS, null, { version: 0 }),
    { "segment.ms": { isDefault: false }, "retention.ms": { isDefault: true } },
  );
  assert.partialDeepStrictEqual(
    await describe(sim, broker("1"), null, { version: 0 }),
    { "log.retention.ms": { isDefault: false }, "num.partitions": { isDefault: true } },
  );
});

Deno.test("each resource is described or refused by itself", async () => {
  using sim = await brokerWithOrders();
  const resources = [
    ORDERS,
    topic("missing"),
    topic("a b"),
    broker("2"),
    { resourceType: 16, resourceName: "1" },
    ORDERS,
  ];
  const { results } = await sim.client.call(describeConfigsApi, { resources });
  assert.deepEqual(results.map(({ errorCode }) => ErrorCode[errorCode]), [
    "None",
    "UnknownTopicOrPartition",
    "InvalidTopicException",
    "InvalidRequest",
    "InvalidRequest",
    "None",
  ]);
});

Deno.test("a request that repeats a resource without end is cut short", async () => {
  using sim = await brokerWithOrders();
  const served = Math.ceil(MAX_ENTRIES_PER_REQUEST / Object.keys(await describe(sim, broker("1"))).length);
  const resources = Array(served + 1).fill({ ...broker("1"), configurationKeys: ["node.id"] });
  const { results } = await sim.client.call(describeConfigsApi, { resources });
  assert.deepEqual(results.slice(-2).map(({ errorCode }) => errorCode), [ErrorCode.None, ErrorCode.InvalidRequest]);
});

Deno.test("an altered limit applies to the next produce, at every level", async () => {
  using sim = await brokerWithOrders();
  const produce = async () => (await sim.client.produce("orders", ["x".repeat(500)])).errorCode;
  await alter(sim, [edit(broker(""), ["message.max.bytes", "100"])]);
  assert.equal(await produce(), ErrorCode.MessageTooLarge);
  await alter(sim, [edit(broker("1"), ["message.max.bytes", "1000"])]);
  assert.equal(await produce(), ErrorCode.None);
  await alter(sim, [edit(ORDERS, ["max.message.bytes", "100"])]);
  assert.equal(await produce(), ErrorCode.MessageTooLarge);
});

Deno.test("the incremental API keeps other overrides, and the older one drops them", async () => {
  using sim = await brokerWithOrders({ "retention.ms": 1, "segment.ms": 2, "preallocate": false });
  await alter(sim, [edit(ORDERS, ["flush.ms", "3"], ["segment.ms", null, Operation.Delete])]);
  assert.deepEqual(await overridesOfOrders(sim), { "retention.ms": "1", "flush.ms": "3", "preallocate": "false" });
  await alter(sim, [edit(ORDERS, ["segment.ms", "4"])], { api: alterConfigsApi });
  assert.deepEqual(await overridesOfOrders(sim), { "segment.ms": "4" });
});

Deno.test("appending and subtracting start from the value in effect", async () => {
  using sim = await brokerWithOrders();
  for (const [value, operation] of [["compact", Operation.Subtract], ["delete", Operation.Append]]) {
    const edits = [
      edit(ORDERS, ["cleanup.policy", value, operation]),
      edit(broker(""), ["log.cleanup.policy", value, operation]),
    ];
    assert.deepEqual(await alter(sim, edits), [ErrorCode.None, ErrorCode.None]);
    assert.deepEqual(await overridesOfOrders(sim), { "cleanup.policy": "delete" });
  }
});

Deno.test("validateOnly checks and changes nothing", async () => {
  using sim = await brokerWithOrders();
  for (const api of [alterConfigsApi, incrementalAlterConfigsApi]) {
    const edits = [edit(ORDERS, ["retention.ms", "1"]), edit(topic("missing"))];
    assert.deepEqual(await alter(sim, edits, { api, validateOnly: true }), [0, ErrorCode.UnknownTopicOrPartition]);
  }
  assert.deepEqual(await overridesOfOrders(sim), {});
});

Deno.test("one bad edit refuses its whole resource", async () => {
  using sim = await brokerWithOrders();
  const good = ["segment.ms", "5"];
  for (
    const [resource, code] of [
      [edit(ORDERS, good, ["retention.ms", "soon"]), ErrorCode.InvalidConfig],
      [edit(ORDERS, good, ["retention.ms", null]), ErrorCode.InvalidRequest],
      [edit(ORDERS, good, good), ErrorCode.InvalidRequest],
      [edit(ORDERS, good, ["retention.ms", "1", Operation.Append]), ErrorCode.InvalidConfig],
      [edit(ORDERS, good, ["cleanup.policy", "shred", Operation.Append]), ErrorCode.InvalidConfig],
      [edit(ORDERS, good, ["retention.ms", "1", Operation.Subtract]), ErrorCode.InvalidConfig],
      [edit(ORDERS, good, ["retention.ms", "1", 7]), ErrorCode.InvalidRequest],
      [edit(topic("__consumer_offsets"), good), ErrorCode.InvalidTopicException],
      [edit(broker("2"), ["log.roll.ms", "5"]), ErrorCode.InvalidRequest],
      [edit(broker("1"), ["node.id", "5"]), ErrorCode.InvalidRequest],
      [edit(broker(""), ["log.retention.hours", "5"]), ErrorCode.InvalidRequest],
      [edit(broker(""), ["log.retention.ms", "soon"]), ErrorCode.InvalidRequest],
      [edit(broker(""), ["ssl.key.password", "hunter2"]), ErrorCode.InvalidRequest],
    ]
  ) assert.deepEqual(await alter(sim, [resource]), [code], JSON.stringify(resource));
  assert.deepEqual(await overridesOfOrders(sim), {});
  assert.deepEqual(await describe(sim, broker("")), {});
});

Deno.test("a resource that is named twice is refused both times, and the others go ahead", async () => {
  using sim = await brokerWithOrders();
  const twice = edit(ORDERS, ["segment.ms", "5"]);
  const codes = await alter(sim, [twice, edit(broker(""), ["log.roll.ms", "6"]), twice]);
  assert.deepEqual(codes, [ErrorCode.InvalidRequest, ErrorCode.None, ErrorCode.InvalidRequest]);
  assert.equal((await describe(sim, ORDERS))["segment.ms"].value, "6");
});
