import { ErrorCode } from "../../protocol/errors.ts";
import { NO_LEADER, type TopicState } from "../metadata/records.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Services } from "../services.ts";
import { reachableBrokers } from "./addresses.ts";
import type { Session } from "./handler.ts";

interface TopicDescription {
  errorCode: ErrorCode;
  name: string;
  topicId: string;
  isInternal: boolean;
  partitions: {
    errorCode: ErrorCode;
    partitionIndex: number;
    leaderId: number;
    leaderEpoch: number;
    replicaNodes: readonly number[];
    isrNodes: readonly number[];
    offlineReplicas: readonly number[];
  }[];
}

/** A topic as Metadata and DescribeTopicPartitions both report it. */
export function describeTopic(services: Services, session: Session, topic: TopicState): TopicDescription {
  const reachable = reachableBrokers(services, session).map(({ nodeId }) => nodeId);
  return {
    errorCode: ErrorCode.None,
    name: topic.name,
    topicId: topic.id,
    isInternal: isInternalTopic(topic.name),
    partitions: topic.partitions.map(({ leader, leaderEpoch, replicas, isr, offline }, partitionIndex) => ({
      errorCode: reachable.includes(leader) ? ErrorCode.None : ErrorCode.LeaderNotAvailable,
      partitionIndex,
      leaderId: reachable.includes(leader) ? leader : NO_LEADER,
      leaderEpoch,
      replicaNodes: replicas,
      isrNodes: isr,
      offlineReplicas: replicas.filter((id) => !reachable.includes(id) || offline?.includes(id)),
    })),
  };
}
