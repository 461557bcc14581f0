import { ErrorCode, KafkaError } from "../errors.ts";

/** What a moment, or another broker, may mend. */
const PASSING = new Set([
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

export function isPassing(error: unknown): error is KafkaError {
  return error instanceof KafkaError && PASSING.has(error.code);
}

interface Outcome {
  readonly errorCode: number;
  readonly errorMessage?: string | null;
}

/** Returns a response, or a part of one, unless it has an error. */
export function accepted<Part extends Outcome>(part: Part): Part {
  if (part.errorCode === ErrorCode.None) return part;
  throw errorOf(part);
}

/** Many refusals have no message, so the code is put into words. */
export function errorOf({ errorCode, errorMessage }: Outcome): KafkaError {
  const words = ErrorCode[errorCode]?.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  return new KafkaError(errorCode, errorMessage || words || `Error code ${errorCode}`);
}
