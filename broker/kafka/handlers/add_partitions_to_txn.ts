import { ErrorCode } from "../../../protocol/errors.ts";
import { addPartitionsToTxnApi } from "../../../protocol/messages/add_partitions_to_txn.ts";
import { isInternalTopic } from "../../metadata/topic_names.ts";
import { fencingCode } from "../fencing.ts";
import { handler } from "../handler.ts";

export const addPartitionsToTxn = handler(
  addPartitionsToTxnApi,
  { each: { transactionalId: "Write", topic: "Write" } },
  async (request, services, { version, permit }) => {
    const { v3AndBelowTopics: topics } = request;
    const producer = {
      transactionalId: request.v3AndBelowTransactionalId,
      producerId: request.v3AndBelowProducerId,
      producerEpoch: request.v3AndBelowProducerEpoch,
    };
    const { image } = services.metadata;
    const faultOf = (topic: string, index: number) => {
      const denial = permit.errorCode("transactionalId", producer.transactionalId) || permit.errorCode("topic", topic);
      if (denial) return denial;
      if (isInternalTopic(topic)) return ErrorCode.TopicAuthorizationFailed;
      return image.topics.get(topic)?.partitions[index] ? ErrorCode.None : ErrorCode.UnknownTopicOrPartition;
    };
    const added = topics.flatMap(({ name, partitions }) => partitions.map((partition) => ({ topic: name, partition })));
    const outcome = added.length === 0 || added.some(({ topic, partition }) => faultOf(topic, partition))
      ? ErrorCode.OperationNotAttempted
      : fencingCode((await services.transactions.add(producer, added)).errorCode, version, 2);

    return {
      resultsByTopicV3AndBelow: topics.map(({ name, partitions }) => ({
        name,
        resultsByPartition: partitions.map((partitionIndex) => ({
          partitionIndex,
          partitionErrorCode: faultOf(name, partitionIndex) || outcome,
        })),
      })),
    };
  },
);
