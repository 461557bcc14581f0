import { ErrorCode } from "../../../../protocol/errors.ts";
import { ZERO_UUID } from "../../../../protocol/schema.ts";
import { configList, missingTopic, newTopic, own, TIMEOUT_MS, UNKNOWN_ID } from "../props.ts";

const describe = (t, label, { name }) =>
  t.effect(label, "Metadata", { topics: [{ name }], allowAutoTopicCreation: false });

export async function Metadata(t) {
  const topic = await newTopic(t);
  const ask = (topics, rest = {}) => ({ topics, allowAutoTopicCreation: false, ...rest });
  const named = [{ name: topic.name }];
  await t.good("a topic", ask(named));
  await t.odd("all topics", ask(null), { view: own(t, "topics", "name") });
  await t.odd("an empty list", ask([]), { view: own(t, "topics", "name") });
  await t.good(
    "with operations",
    ask(named, { includeTopicAuthorizedOperations: true, includeClusterAuthorizedOperations: true }),
  );
  await t.good("a topic twice", ask([...named, ...named]));
  await t.good("an internal topic", ask([{ name: "__consumer_offsets" }]));
  await t.odd("an illegal name", ask([{ name: "a b" }]));
  await t.odd("an empty name", ask([{ name: "" }]));
  await t.odd("creating an illegal name", { topics: [{ name: "a b" }] });
  if (t.version >= 4) await t.odd("an unknown topic", ask([{ name: t.name("missing") }]));
  if (t.version >= 10) {
    await t.odd("by id", ask([{ name: null, topicId: topic.topicId }]));
    await t.odd("an unknown id", ask([{ name: null, topicId: UNKNOWN_ID }]));
  }
  const created = { topics: [{ name: t.name("new") }] };
  await t.odd("creating", created, { view: ({ topics: [{ errorCode }] }) => ({ errorCode }) });
  await t.until("Metadata", ask(created.topics), ({ topics }) => topics[0].errorCode === ErrorCode.None);
  await t.good("what was created", created);
}

export async function DescribeTopicPartitions(t) {
  const [a, b] = [await newTopic(t, "a", 3), await newTopic(t, "b")];
  const from = (topic, partitionIndex) => ({ topics: [a, b], cursor: { topicName: topic.name, partitionIndex } });
  await t.good("two topics", { topics: [b, a] });
  await t.good("a page that ends inside a topic", { topics: [a, b], responsePartitionLimit: 2 });
  await t.good("a page that ends with a topic", { topics: [a, b], responsePartitionLimit: 3 });
  await t.good("from a cursor", from(a, 2));
  await t.odd("all topics", { topics: [] }, { view: own(t, "topics", "name") });
  await t.odd("a limit of 0", { topics: [a], responsePartitionLimit: 0 });
  await t.odd("a cursor past a topic's end", from(a, 9));
  await t.odd("a negative cursor", from(a, -1));
  await t.odd("a cursor in another topic", from(missingTopic(t), 0));
  await t.odd("an unknown topic", { topics: [missingTopic(t)] });
  await t.odd("an illegal name", { topics: [{ name: "a b" }] });
}

export async function CreateTopics(t) {
  const wanted = (suffix, rest = {}) => ({ name: t.name(suffix), numPartitions: 1, replicationFactor: 1, ...rest });
  // DescribeConfigs compares the whole list.
  const view = ({ topics }) => ({
    topics: topics.map((topic) => ({
      ...topic,
      configs: topic.configs && topic.configs.filter(({ name }) => name === "retention.ms"),
    })),
  });
  const odd = (label, rest) => t.odd(label, { topics: [wanted(label.replaceAll(/\W/g, "-"), rest)] }, { view });
  const assigned = (...assignments) => ({
    numPartitions: -1,
    replicationFactor: -1,
    assignments: assignments.map(([partitionIndex, ...brokerIds]) => ({ partitionIndex, brokerIds })),
  });
  const topic = wanted("topic", { numPartitions: 2, configs: configList({ "retention.ms": "86400000" }) });
  await t.good("a topic", { topics: [topic] }, { view });
  await describe(t, "the new topic", topic);
  await t.odd("again", { topics: [topic] });
  await t.good("only validating", { topics: [wanted("validated")], validateOnly: true }, { view });
  await describe(t, "the validated topic", wanted("validated"));
  await t.odd("a topic twice", { topics: [wanted("twin"), wanted("twin")] });
  await t.odd("no topics", { topics: [] });
  await odd("defaults", { numPartitions: -1, replicationFactor: -1 });
  await odd("an assignment", assigned([0, 1], [1, 1]));
  await odd("an assignment with a gap", assigned([0, 1], [2, 1]));
  await odd("a partition assigned twice", assigned([0, 1], [0, 1]));
  await odd("an unknown broker", assigned([0, 7]));
  await odd("a broker twice", assigned([0, 1, 1]));
  await odd("no broker", assigned([0]));
  await odd("an assignment and a count", { ...assigned([0, 1]), numPartitions: 1 });
  await odd("no partitions", { numPartitions: 0 });
  await odd("no replicas", { replicationFactor: 0 });
  await odd("too many replicas", { replicationFactor: 2 });
  await odd("an unknown config", { configs: configList({ colour: "red" }) });
  await odd("a bad value", { configs: configList({ "retention.ms": "soon" }) });
  await odd("a null value", { configs: configList({ "retention.ms": null }) });
  await odd("a codec for the topic", { configs: configList({ "compression.type": "gzip" }) });
  for (const name of ["", ".", "a b", "__consumer_offsets", "__cluster_metadata"]) {
    await odd(`the name "${name}"`, { name });
  }
  await t.odd("a long name", { topics: [{ ...topic, name: "x".repeat(250) }] }, {
    view: ({ topics }) => topics[0].errorCode,
  });
  await newTopic(t, "a.b", 1);
  await odd("a name that collides", { name: t.name("a_b") });
}

export async function CreatePartitions(t) {
  const topic = await newTopic(t);
  const grow = (count, brokers = null, of = topic) => ({
    topics: [{ ...of, count, assignments: brokers && brokers.map((brokerIds) => ({ brokerIds })) }],
    timeoutMs: TIMEOUT_MS,
  });
  await t.good("one more", grow(3));
  await t.good("with an assignment", grow(4, [[1]]));
  await t.good("only validating", { ...grow(9), validateOnly: true });
  await t.odd("as many", grow(4));
  await t.odd("fewer", grow(1));
  await t.odd("too few assignments", grow(6, [[1]]));
  await t.odd("an unknown broker", grow(5, [[7]]));
  await t.odd("a broker twice", grow(5, [[1, 1]]));
  await t.odd("an unknown topic", grow(5, null, missingTopic(t)));
  await t.odd("a topic twice", { ...grow(5), topics: [...grow(5).topics, ...grow(6).topics] });
  await describe(t, "the grown topic", topic);
  await t.odd("an empty assignment", { ...grow(5, []), validateOnly: true });
  await t.odd("an internal topic", { ...grow(5, null, { name: "__consumer_offsets" }), validateOnly: true });
}

export async function DeleteTopics(t) {
  const [topic, other] = [await newTopic(t, "topic", 1), await newTopic(t, "other", 1)];
  const byName = (...names) => ({ topicNames: names, topics: names.map((name) => ({ name })), timeoutMs: TIMEOUT_MS });
  await t.odd("a topic twice", byName(topic.name, topic.name));
  await t.good("a topic", byName(topic.name));
  await describe(t, "the deleted topic", topic);
  await t.odd("again", byName(topic.name));
  await t.odd("an illegal name", byName("a b"));
  await t.odd("no topics", byName());
  if (t.version < 6) return;
  const by = (reference) => ({ topics: [reference], timeoutMs: TIMEOUT_MS });
  await t.odd("a name and an id", by(other));
  await t.odd("neither", by({ topicId: ZERO_UUID }));
  await t.odd("an unknown id", by({ topicId: UNKNOWN_ID }));
  await t.good("by id", by({ topicId: other.topicId }));
}
