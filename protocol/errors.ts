/** The error codes of Kafka that Rivulet sends, or may hear as a client and put into words. */
export enum ErrorCode {
  UnknownServerError = -1,
  None = 0,
  OffsetOutOfRange = 1,
  CorruptMessage = 2,
  UnknownTopicOrPartition = 3,
  LeaderNotAvailable = 5,
  NotLeaderOrFollower = 6,
  RequestTimedOut = 7,
  BrokerNotAvailable = 8,
  ReplicaNotAvailable = 9,
  MessageTooLarge = 10,
  OffsetMetadataTooLarge = 12,
  NetworkException = 13,
  CoordinatorLoadInProgress = 14,
  CoordinatorNotAvailable = 15,
  NotCoordinator = 16,
  InvalidTopicException = 17,
  RecordListTooLarge = 18,
  NotEnoughReplicas = 19,
  NotEnoughReplicasAfterAppend = 20,
  InvalidRequiredAcks = 21,
  IllegalGeneration = 22,
  InconsistentGroupProtocol = 23,
  InvalidGroupId = 24,
  UnknownMemberId = 25,
  InvalidSessionTimeout = 26,
  RebalanceInProgress = 27,
  InvalidCommitOffsetSize = 28,
  TopicAuthorizationFailed = 29,
  GroupAuthorizationFailed = 30,
  ClusterAuthorizationFailed = 31,
  InvalidTimestamp = 32,
  UnsupportedSaslMechanism = 33,
  IllegalSaslState = 34,
  UnsupportedVersion = 35,
  TopicAlreadyExists = 36,
  InvalidPartitions = 37,
  InvalidReplicationFactor = 38,
  InvalidReplicaAssignment = 39,
  InvalidConfig = 40,
  NotController = 41,
  InvalidRequest = 42,
  UnsupportedForMessageFormat = 43,
  PolicyViolation = 44,
  OutOfOrderSequenceNumber = 45,
  InvalidProducerEpoch = 47,
  InvalidTxnState = 48,
  InvalidProducerIdMapping = 49,
  InvalidTransactionTimeout = 50,
  ConcurrentTransactions = 51,
  TransactionalIdAuthorizationFailed = 53,
  SecurityDisabled = 54,
  OperationNotAttempted = 55,
  KafkaStorageError = 56,
  LogDirNotFound = 57,
  SaslAuthenticationFailed = 58,
  UnknownProducerId = 59,
  ReassignmentInProgress = 60,
  NonEmptyGroup = 68,
  GroupIdNotFound = 69,
  FetchSessionIdNotFound = 70,
  InvalidFetchSessionEpoch = 71,
  TopicDeletionDisabled = 73,
  FencedLeaderEpoch = 74,
  UnknownLeaderEpoch = 75,
  UnsupportedCompressionType = 76,
  StaleBrokerEpoch = 77,
  OffsetNotAvailable = 78,
  MemberIdRequired = 79,
  PreferredLeaderNotAvailable = 80,
  GroupMaxSizeReached = 81,
  FencedInstanceId = 82,
  EligibleLeadersNotAvailable = 83,
  ElectionNotNeeded = 84,
  NoReassignmentInProgress = 85,
  GroupSubscribedToTopic = 86,
  InvalidRecord = 87,
  UnstableOffsetCommit = 88,
  ProducerFenced = 90,
  ResourceNotFound = 91,
  DuplicateResource = 92,
  UnacceptableCredential = 93,
  InvalidUpdateVersion = 95,
  UnknownTopicId = 100,
  BrokerIdNotRegistered = 102,
  InconsistentTopicId = 103,
  TransactionalIdNotFound = 105,
  FetchSessionTopicIdError = 106,
  IneligibleReplica = 107,
  FencedMemberEpoch = 110,
  UnreleasedInstanceId = 111,
  UnsupportedAssignor = 112,
  StaleMemberEpoch = 113,
  MismatchedEndpointType = 114,
  UnsupportedEndpointType = 115,
  TransactionAbortable = 120,
  InvalidRecordState = 121,
  ShareSessionNotFound = 122,
  InvalidShareSessionEpoch = 123,
  FencedStateEpoch = 124,
  InvalidRegularExpression = 128,
  RebootstrapRequired = 129,
  ShareSessionLimitReached = 133,
}

/** A refusal on its way to a client. Handlers turn it into the code and message of the item that it concerns. */
export class KafkaError extends Error {
  override name = "KafkaError";

  constructor(readonly code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
  }
}

export function isRefusal(error: unknown, ...codes: ErrorCode[]): error is KafkaError {
  return error instanceof KafkaError && codes.includes(error.code);
}

/** Refusals that a moment, or another broker, may mend. */
const RETRIABLE = new Set([
  ErrorCode.NetworkException,
  ErrorCode.LeaderNotAvailable,
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.RequestTimedOut,
  ErrorCode.BrokerNotAvailable,
  ErrorCode.ReplicaNotAvailable,
  ErrorCode.CoordinatorLoadInProgress,
  ErrorCode.CoordinatorNotAvailable,
  ErrorCode.NotCoordinator,
  ErrorCode.NotEnoughReplicas,
  ErrorCode.NotEnoughReplicasAfterAppend,
  ErrorCode.NotController,
  ErrorCode.ConcurrentTransactions,
  ErrorCode.KafkaStorageError,
  ErrorCode.FencedLeaderEpoch,
  ErrorCode.UnknownLeaderEpoch,
  ErrorCode.OffsetNotAvailable,
  ErrorCode.UnstableOffsetCommit,
]);

export function isRetriableCode(code: ErrorCode): boolean {
  return RETRIABLE.has(code);
}

export function isRetriable(error: unknown): error is KafkaError {
  return error instanceof KafkaError && isRetriableCode(error.code);
}

/** Retriable only for a caller which knows that the topic exists, and so that this broker has yet to hear of it. */
export function isUnknownTopicCode(code: ErrorCode): boolean {
  return code === ErrorCode.UnknownTopicOrPartition || code === ErrorCode.UnknownTopicId;
}

/** The fields by which a response reports `error`. Anything but a `KafkaError` is our own bug, and is thrown on. */
export function errorFields(error: unknown): { errorCode: ErrorCode; errorMessage: string } {
  if (!(error instanceof KafkaError)) throw error;
  return { errorCode: error.code, errorMessage: error.message };
}

/** The fields by which a response reports success. */
export const NO_ERROR = { errorCode: ErrorCode.None, errorMessage: null } as const;

/** For `catch`, where a refusal needs no handling. Anything but a `KafkaError` is thrown on. */
export function ignoreRefusal(error: unknown): undefined {
  if (!(error instanceof KafkaError)) throw error;
}

/** Quotes a client's text for a message or a log line, which it can then neither break nor overflow. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 300 ? `${text.slice(0, 300)}…` : text);
}
