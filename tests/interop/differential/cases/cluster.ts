import { APIS } from "../apis.ts";
import { missingTopic, newTopic, own, write } from "../props.ts";

export async function ApiVersions(t) {
  const software = { clientSoftwareName: "test", clientSoftwareVersion: "1.0" };
  // Which APIs and versions there are is compared once, further down.
  const view = ({ apiKeys, errorCode, throttleTimeMs }) => ({ errorCode, throttleTimeMs, hasKeys: apiKeys.length > 0 });
  await t.good("a client", software, { view });
  await t.good("before a login", software, { view, line: t.connect({ demandsLogin: true }) });
  await t.odd("an illegal software name", { ...software, clientSoftwareName: "a b" }, { view });
  await t.odd("no software version", { ...software, clientSoftwareVersion: "" }, { view });
  if (t.version < 5) return;
  const { clusterId } = await t.must("DescribeCluster", {});
  await t.good("the right node", { ...software, clusterId, nodeId: 1 }, { view });
  await t.odd("another node", { ...software, clusterId, nodeId: 7 }, { view });
  await t.odd("another cluster", { ...software, clusterId: "other", nodeId: 1 }, { view });
  await t.odd("a node without a cluster", { ...software, nodeId: 1 }, { view });
  const served = Object.values(APIS).map(({ key }) => key);
  await t.good("the newest versions", software, {
    view: ({ apiKeys, finalizedFeatures }) => ({
      apiKeys: apiKeys.filter(({ apiKey }) => served.includes(apiKey)).map(({ apiKey, maxVersion }) => ({
        apiKey,
        maxVersion,
      })),
      features: finalizedFeatures,
    }),
  });
  const client = await t.connect().client();
  client.send(APIS.ApiVersions, software, 99);
  t.note("a version from the future", await client.frames.read());
}

export async function DescribeCluster(t) {
  await t.good("the brokers", {});
  await t.good("with operations", { includeClusterAuthorizedOperations: true, includeFencedBrokers: true });
  await t.odd("the controllers", { endpointType: 2 });
  await t.odd("an unknown type", { endpointType: 9 });
}

export async function DescribeQuorum(t) {
  const ask = (topicName, partitionIndex = 0) => ({ topics: [{ topicName, partitions: [{ partitionIndex }] }] });
  // How far a metadata log has come depends on its format, and on the other stories.
  const counters = ["highWatermark", "logEndOffset", "leaderEpoch"];
  const view = (reply) =>
    JSON.parse(JSON.stringify(reply), (name, value) => counters.includes(name) && value > 0 ? "some" : value);
  await t.good("the quorum", ask("__cluster_metadata"), { view });
  await t.odd("another partition", ask("__cluster_metadata", 1));
  await t.odd("another topic", ask("other"));
  await t.odd("no topics", {});
  await t.odd("two topics", { topics: [...ask("__cluster_metadata").topics, ...ask("other").topics] });
}

export async function DescribeLogDirs(t) {
  const topic = await newTopic(t);
  await write(t, topic, ["a"]);
  const view = (reply) => ({
    ...reply,
    results: reply.results.map((result) => ({
      ...own(t, "topics", "name")(result),
      usableBytes: result.usableBytes > 0,
    })),
  });
  await t.good("a partition", { topics: [{ ...topic, partitions: [0] }] }, { view });
  await t.good("everything", { topics: null }, { view });
  await t.good("nothing", { topics: [] }, { view });
  await t.odd("an unknown partition", { topics: [{ ...topic, partitions: [9] }] }, { view });
  await t.odd("an unknown topic", { topics: [{ ...missingTopic(t), partitions: [0] }] }, { view });
}

export async function AlterReplicaLogDirs(t) {
  const topic = await newTopic(t);
  await write(t, topic, ["a"]);
  const [{ logDir }] = (await t.must("DescribeLogDirs", { topics: [] })).results;
  const move = ({ name }, partitions, path = logDir) => ({ dirs: [{ path, topics: [{ name, partitions }] }] });
  await t.good("to where it is", move(topic, [0]));
  await t.odd("an unknown directory", move(topic, [0], "/elsewhere"));
  await t.odd("a relative path", move(topic, [0], "data"));
  await t.odd("an unknown partition", move(topic, [9]));
  await t.odd("an unknown topic", move(missingTopic(t), [0]));
}

export async function ElectLeaders(t) {
  const topic = await newTopic(t);
  const elect = (of, partitions, electionType = 0) => ({ electionType, topicPartitions: [{ ...of, partitions }] });
  await t.good("no partitions", { topicPartitions: [] });
  await t.odd("the preferred leader", elect(topic, [0, 1]));
  await t.odd("an unclean election", elect(topic, [0], 1));
  await t.odd("an unknown type", elect(topic, [0], 9));
  await t.odd("an unknown partition", elect(topic, [9]));
  await t.odd("an unknown topic", elect(missingTopic(t), [0]));
  await t.odd("all partitions", { topicPartitions: null }, { view: own(t, "replicaElectionResults", "topic") });
}

export async function AlterPartitionReassignments(t) {
  const topic = await newTopic(t);
  const move = (replicas, partitionIndex = 0, of = topic) => ({
    topics: [{ ...of, partitions: [{ partitionIndex, replicas }] }],
  });
  await t.good("to where it is", move([1]));
  await t.good("keeping the factor", { ...move([1]), allowReplicationFactorChange: false });
  await t.odd("cancelling none", move(null));
  await t.odd("to an unknown broker", move([7]));
  await t.odd("to a broker twice", move([1, 1]));
  await t.odd("to nowhere", move([]));
  await t.odd("an unknown partition", move([1], 9));
  await t.odd("an unknown topic", move([1], 0, missingTopic(t)));
}

export async function ListPartitionReassignments(t) {
  await t.good("all", {});
  await t.good("a topic", { topics: [{ ...await newTopic(t), partitionIndexes: [0, 9] }] });
  await t.odd("an unknown topic", { topics: [{ ...missingTopic(t), partitionIndexes: [0] }] });
}

export async function FindCoordinator(t) {
  const find = (keyType, ...keys) => ({ keyType, key: keys[0], coordinatorKeys: keys });
  await t.good("a group", find(0, "a", "b"));
  await t.good("a transactional id", find(1, "a"));
  await t.odd("an empty key", find(0, ""));
  await t.odd("an empty transactional id", find(1, ""));
  await t.odd("a key twice", find(0, "a", "a"));
  await t.odd("no keys", find(0));
  await t.odd("a malformed share key", find(2, "a"));
  await t.odd("an unknown type", find(9, "a"));
}
