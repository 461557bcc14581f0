import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { describeProducersApi } from "../../../protocol/messages/describe_producers.ts";
import type { Log } from "../../../storage/log.ts";
import { lastSequenceOf } from "../../../storage/producers.ts";
import { checkTopicName } from "../../metadata/topic_names.ts";
import { handler } from "../handler.ts";
import { selectPartitions } from "../partition_selection.ts";

export const describeProducers = handler(
  describeProducersApi,
  { each: { topic: "Read" } },
  (request, { metadata, replicas }, { permit }) => {
    const selected = selectPartitions(
      metadata.image,
      request.topics.map((topic) => [topic.name, topic.partitionIndexes]),
    );
    const describe = (name: string, partitionIndex: number) => {
      try {
        permit.require("topic", name);
        checkTopicName(name);
        // As in Kafka, any replica answers: comparing them is how a hanging transaction is looked into.
        const { log } = replicas.partition(name, partitionIndex) ?? replicas.leader({ name }, partitionIndex);
        return { partitionIndex, errorCode: ErrorCode.None, activeProducers: producersOf(log) };
      } catch (error) {
        return { partitionIndex, ...errorFields(error) };
      }
    };
    return {
      topics: selected.map(({ name, indexes }) => ({ name, partitions: indexes.map((i) => describe(name, i)) })),
    };
  },
);

function producersOf({ producers, transactions }: Log) {
  return producers.snapshot().map(({ id, epoch, batches, lastMarker }) => {
    const last = batches.at(-1);
    return {
      producerId: id,
      producerEpoch: epoch,
      lastSequence: last && lastSequenceOf(last),
      lastTimestamp: last && last.baseOffset > (lastMarker?.offset ?? -1) ? last.maxTimestamp : lastMarker?.timestamp,
      coordinatorEpoch: lastMarker?.coordinatorEpoch ?? -1,
      currentTxnStartOffset: transactions.open.get(id),
    };
  });
}
