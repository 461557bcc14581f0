/** Makes a topic here ready to take the source's records. One that is not a copy of the source's is not touched. */
import { forEachConcurrently } from "../../host/async.ts";
import type { Client, TopicMetadata } from "../../protocol/client/client.ts";
import { EARLIEST, Isolation, LATEST, positionsAt } from "../../protocol/client/offsets.ts";
import { nameOf } from "../../protocol/client/partitions.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { createPartitionsApi } from "../../protocol/messages/create_partitions.ts";
import { createTopicsApi } from "../../protocol/messages/create_topics.ts";
import { ADMIN_TIMEOUT_MS } from "../connect.ts";
import { count } from "../wording.ts";
import { notACopy } from "./agreement.ts";
import { configsOf, copyConfigs } from "./configs.ts";
import { PartitionCopy } from "./partition_copy.ts";
import { type Receipt, writeReceipts } from "./receipts.ts";
import type { Run } from "./run.ts";
import { atSource } from "./source.ts";

/** Each holds a fetch from either side. */
const COMPARISONS_AT_ONCE = 2;

export async function prepareTopic(
  run: Run,
  theirs: TopicMetadata,
  receipts: ReadonlyMap<string, Receipt>,
): Promise<PartitionCopy[]> {
  const { source, site, door } = run;
  const topic = theirs.name!;
  const partitions = theirs.partitions.map((_, partition) => ({ topic, partition }));
  const configs = await atSource(configsOf(source, topic));
  // In this order, so that only a transaction which is still open lies between the two ends.
  const written = await atSource(positionsAt(source, partitions, LATEST));
  const starts = await atSource(positionsAt(source, partitions, EARLIEST));
  const ends = await atSource(positionsAt(source, partitions, LATEST, Isolation.Committed));

  const ours = await findOrCreate(site, topic, partitions.length);
  if (ours.partitions.length > partitions.length) {
    throw notACopy(`It has ${count(ours.partitions.length, "partition")} here, and ${partitions.length} at the source`);
  }
  const copies = partitions.map((name, index) =>
    new PartitionCopy({ ...name, topicId: ours.topicId }, {
      topicId: theirs.topicId,
      configs,
      start: starts[index].offset,
      end: ends[index].offset,
      writtenEnd: written[index].offset,
    }, receipts.get(nameOf(name)))
  );
  await forEachConcurrently(
    copies.slice(0, ours.partitions.length),
    COMPARISONS_AT_ONCE,
    (copy) => copy.findPlace(run),
  );

  await copyConfigs(run, topic, configs);
  if (ours.partitions.length < partitions.length) {
    const request = {
      topics: [{ name: topic, count: partitions.length, assignments: null }],
      timeoutMs: ADMIN_TIMEOUT_MS,
    };
    accepted((await (await site.any()).call(createPartitionsApi, { ...request, validateOnly: false })).results[0]);
    await untilKnown(site, topic, partitions.length);
    door.forgetLeaders();
  }
  await writeReceipts(site, copies.map((copy) => copy.receipt(run)));
  return copies;
}

async function findOrCreate(site: Client, name: string, numPartitions: number): Promise<TopicMetadata> {
  try {
    return await site.retry(() => site.topic(name));
  } catch (error) {
    if (!isRefusal(error, ErrorCode.UnknownTopicOrPartition)) throw error;
  }
  const topics = [{ name, numPartitions, replicationFactor: -1, assignments: [], configs: [] }];
  await site.retry(async () => {
    const [result] = (await (await site.any()).call(createTopicsApi, { topics, timeoutMs: ADMIN_TIMEOUT_MS })).topics;
    if (result.errorCode !== ErrorCode.TopicAlreadyExists) accepted(result);
  });
  return await untilKnown(site, name, 1);
}

function untilKnown(site: Client, name: string, partitionCount: number): Promise<TopicMetadata> {
  return site.retry(async () => {
    const [topic] = (await site.metadata([name])).topics;
    if (topic.partitions.length >= partitionCount) return topic;
    throw new KafkaError(ErrorCode.LeaderNotAvailable, `The partitions of ${name} have not appeared`);
  });
}
