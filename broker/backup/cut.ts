/**
 * Chooses where each log of a backup ends. The order is what makes the ends agree:
 *
 * 1. The transaction coordinators finish the commits that they have decided, and hold back the markers of later ones. So
 *    a transaction has its commit marker in all of its partitions or in none, and a restore aborts those that have none.
 * 2. The groups' offsets are cut, before any records, so that no group is ahead.
 * 3. The metadata is read. It has every topic that those offsets name, and an uplink's position that is not ahead either.
 * 4. The other logs are cut, in the leader epochs that this metadata has.
 * 5. The coordinators confirm that they have held back all along, and carry on.
 */
import type { Host } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { randomId } from "../../storage/data_directory.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { Image } from "../metadata/image.ts";
import { NO_LEADER, type TopicState } from "../metadata/records.ts";
import { isInternalTopic, OFFSETS_TOPIC, TRANSACTIONS_TOPIC } from "../metadata/topic_names.ts";
import { cutLogs, holdCommits, type LogCut, releaseCommits } from "./source.ts";

export interface Cut {
  /** A copy. It lacks the topic of transactions, since none may go on after a restore. */
  readonly image: Image;
  readonly logs: readonly LogCut[];
}

type Node = Cluster & { readonly host: Host };

/** One attempt. Throws a `KafkaError` if a leader is missing, or changes meanwhile. */
export async function cutSite(node: Node): Promise<Cut> {
  const { topics } = await latestImage(node);
  topics.forEach(checkLeaders); // So that nothing is held back in vain.
  const internalNames = [...topics.keys()].filter(isInternalTopic);
  const offsetsTopic = topics.get(OFFSETS_TOPIC);
  const coordinators = topics.get(TRANSACTIONS_TOPIC)?.partitions ?? [];
  const id = randomId(node.host);
  const tellCoordinators = (method: typeof holdCommits) =>
    Promise.all(coordinators.map(({ leader }, shard) => callNode(node, leader, method, { id, shard })));

  let cut: Cut;
  try {
    await tellCoordinators(holdCommits);
    const offsets = await cutTopics(node, offsetsTopic ? [offsetsTopic] : []);
    const records = (await latestImage(node)).snapshot();
    const image = Image.of(records.filter((it) => it.kind !== "topic" || it.topic.name !== TRANSACTIONS_TOPIC));
    const others = await cutTopics(node, [...image.topics.values()].filter(({ name }) => !isInternalTopic(name)));
    cut = { image, logs: [...offsets, ...others] };
  } catch (error) {
    await tellCoordinators(releaseCommits).catch(() => {});
    throw error;
  }
  await tellCoordinators(releaseCommits);

  const after = await latestImage(node);
  if ([OFFSETS_TOPIC, TRANSACTIONS_TOPIC].some((name) => after.topics.has(name) && !internalNames.includes(name))) {
    throw new KafkaError(ErrorCode.CoordinatorNotAvailable, "A coordinator has only just started");
  }
  // The downlink notes what it knows of records before it stores them, so its notes must not be behind the logs.
  for (const { id, name, copy } of cut.image.topics.values()) {
    if (JSON.stringify(copy) === JSON.stringify(after.topicsById.get(id)?.copy)) continue;
    throw new KafkaError(ErrorCode.LeaderNotAvailable, `The downlink keeps changing ${name}`);
  }
  return cut;
}

/** A write that changes nothing, after which this node has all that was committed before it. */
async function latestImage({ metadata }: Node): Promise<Image> {
  await metadata.submit({ kind: "allocateProducerIds", count: 0 });
  return metadata.image;
}

async function cutTopics(node: Node, topics: readonly TopicState[]): Promise<LogCut[]> {
  topics.forEach(checkLeaders);
  const partitions = topics.flatMap(({ id: topicId, partitions }) =>
    partitions.map(({ leader, leaderEpoch }, index) => ({ topicId, index, leader, leaderEpoch }))
  );
  const byLeader = Map.groupBy(partitions, ({ leader }) => leader);
  return (await Promise.all(Array.from(byLeader, ([leader, led]) => callNode(node, leader, cutLogs, led, "bulk"))))
    .flat();
}

function checkLeaders({ name, partitions }: TopicState): void {
  const index = partitions.findIndex(({ leader }) => leader === NO_LEADER);
  if (index >= 0) throw new KafkaError(ErrorCode.LeaderNotAvailable, `${name}-${index} has no leader`);
}
