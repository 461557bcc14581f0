import { type Diagnosis, diagnosisOf, UnexplainedRefusal } from "../protocol/client/refusals.ts";
import { ErrorCode, type KafkaError } from "../protocol/errors.ts";

const ASK_FOR_ACL = "log in as another --user, or have it granted with rivulet acls add";
const LOOK_AT_NODES = "rivulet cluster status shows which nodes are down";
/** Metadata refuses a name without a word of why, and Kafka's scripts would take a pattern. */
const BAD_NAME: Diagnosis = {
  problem: "No topic can have that name",
  remedy: "give it in full, in letters, digits, '.', '_' and '-', and not as a pattern",
};
/** The replies that refuse a new group or producer have no room for a message. */
const POLICY: Diagnosis = {
  problem: "The broker refuses it by policy, as Rivulet does once memory.max.bytes has no room for a group or producer",
  remedy: "rivulet cluster status and the broker's log say what to do",
};
const UNEXPLAINED: Partial<Record<ErrorCode, Diagnosis>> = {
  [ErrorCode.InvalidTopicException]: BAD_NAME,
  [ErrorCode.PolicyViolation]: POLICY,
};

const REMEDIES: Partial<Record<ErrorCode, string>> = {
  [ErrorCode.UnknownTopicOrPartition]: "rivulet topics list shows them all",
  [ErrorCode.TopicAlreadyExists]: "choose another name, or pass --if-not-exists",
  [ErrorCode.InvalidTopicException]: "choose another name",
  [ErrorCode.InvalidPartitions]: "a topic can only gain partitions",
  [ErrorCode.InvalidReplicaAssignment]: "name each node once, by an id that rivulet cluster status shows",
  [ErrorCode.InvalidRecord]: "if the topic is compacted, give each record a key",
  [ErrorCode.OutOfOrderSequenceNumber]: "the partition has lost records, so look at its end before sending more",
  [ErrorCode.UnknownServerError]: "the broker's log says more",
  [ErrorCode.InvalidReplicationFactor]: "ask for no more replicas than there are brokers",
  [ErrorCode.InvalidConfig]: "rivulet configs describe --all shows the settings",
  [ErrorCode.MessageTooLarge]: "raise its max.message.bytes with rivulet configs alter",
  [ErrorCode.GroupIdNotFound]: "rivulet groups list shows them all",
  [ErrorCode.NonEmptyGroup]: "stop its consumers first",
  [ErrorCode.GroupSubscribedToTopic]: "stop its consumers first",
  [ErrorCode.InconsistentGroupProtocol]:
    "use another --group, as this is a share group or one whose members cannot work with the range or roundrobin assignor",
  [ErrorCode.TopicAuthorizationFailed]: ASK_FOR_ACL,
  [ErrorCode.GroupAuthorizationFailed]: ASK_FOR_ACL,
  [ErrorCode.ClusterAuthorizationFailed]: ASK_FOR_ACL,
  [ErrorCode.SaslAuthenticationFailed]: "check the user and the password",
  [ErrorCode.LeaderNotAvailable]: LOOK_AT_NODES,
  [ErrorCode.BrokerNotAvailable]: LOOK_AT_NODES,
  [ErrorCode.CoordinatorNotAvailable]: LOOK_AT_NODES,
  [ErrorCode.NotEnoughReplicas]: LOOK_AT_NODES,
  [ErrorCode.NotEnoughReplicasAfterAppend]: LOOK_AT_NODES,
  [ErrorCode.PreferredLeaderNotAvailable]: LOOK_AT_NODES,
  [ErrorCode.EligibleLeadersNotAvailable]: LOOK_AT_NODES,
  [ErrorCode.RequestTimedOut]: LOOK_AT_NODES,
};

/** Action, cause and remedy. The error's own action and remedy come before the general ones. */
export function explain(error: KafkaError, action: string): string {
  const { code } = error;
  const known = error instanceof UnexplainedRefusal ? UNEXPLAINED[code] : undefined;
  const { problem, remedy, namesAction } = known ?? diagnosisOf(error);
  const line = namesAction ? problem : `Cannot ${action}: ${problem}`;
  if (remedy !== undefined) return `${line}; ${remedy}`;
  return REMEDIES[code] ? `${line.replace(/\.$/, "")}; ${REMEDIES[code]}` : line;
}
