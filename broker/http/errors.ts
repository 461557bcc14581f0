import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { UnknownPartitionError } from "../access/find_topic.ts";
import { KeyReusedError } from "../access/keyed_request.ts";
import { MissingKeyError, type Written } from "../access/topic_writer.ts";

/** `code` has five digits, as in Confluent's and Redpanda's proxies, and its first three are the HTTP status. */
export class HttpError extends Error {
  override name = "HttpError";

  constructor(readonly code: number, message: string) {
    super(message);
  }

  get status(): number {
    return Math.floor(this.code / 100);
  }

  toJSON(): { error_code: number; message: string } {
    return { error_code: this.code, message: this.message };
  }
}

export enum HttpCode {
  BadRequest = 40001,
  Unauthenticated = 40101,
  Forbidden = 40301,
  NoSuchRoute = 40400,
  NoSuchTopic = 40401,
  NoSuchPartition = 40402,
  NoSuchConsumer = 40403,
  NoSuchNode = 40404,
  NoSuchGroup = 40405,
  NoSuchRecord = 40406,
  WrongMethod = 40501,
  NotAcceptable = 40601,
  Conflict = 40901,
  NameTaken = 40902,
  StaleReceipt = 40903,
  TooLarge = 41301,
  UnsupportedMediaType = 41501,
  OffsetOutOfRange = 41601,
  InvalidBody = 42201,
  KeyReused = 42202,
  OverQuota = 42901,
  Internal = 50001,
  /** Worth another try. */
  Unavailable = 50301,
  /** A write that may or may not be stored. */
  Unconfirmed = 50302,
}

const CODES: Partial<Record<ErrorCode, HttpCode>> = {
  [ErrorCode.UnknownTopicOrPartition]: HttpCode.NoSuchTopic,
  [ErrorCode.SaslAuthenticationFailed]: HttpCode.Unauthenticated,
  [ErrorCode.TopicAuthorizationFailed]: HttpCode.Forbidden,
  [ErrorCode.GroupAuthorizationFailed]: HttpCode.Forbidden,
  [ErrorCode.ClusterAuthorizationFailed]: HttpCode.Forbidden,
  [ErrorCode.UnknownTopicId]: HttpCode.NoSuchTopic,
  [ErrorCode.InvalidTopicException]: HttpCode.BadRequest,
  [ErrorCode.InvalidReplicationFactor]: HttpCode.BadRequest,
  [ErrorCode.PolicyViolation]: HttpCode.BadRequest,
  [ErrorCode.BrokerIdNotRegistered]: HttpCode.NoSuchNode,
  [ErrorCode.InvalidRequest]: HttpCode.Conflict,
  [ErrorCode.InvalidConfig]: HttpCode.BadRequest,
  [ErrorCode.InvalidPartitions]: HttpCode.BadRequest,
  [ErrorCode.InvalidRegularExpression]: HttpCode.BadRequest,
  [ErrorCode.InvalidTimestamp]: HttpCode.BadRequest,
  [ErrorCode.InvalidCommitOffsetSize]: HttpCode.TooLarge,
  [ErrorCode.TopicDeletionDisabled]: HttpCode.Forbidden,
  [ErrorCode.GroupIdNotFound]: HttpCode.NoSuchGroup,
  [ErrorCode.UnknownMemberId]: HttpCode.NoSuchConsumer,
  [ErrorCode.InconsistentGroupProtocol]: HttpCode.Conflict,
  [ErrorCode.InvalidRecordState]: HttpCode.Conflict,
  [ErrorCode.NonEmptyGroup]: HttpCode.Conflict,
  [ErrorCode.InconsistentTopicId]: HttpCode.Conflict,
  [ErrorCode.TopicAlreadyExists]: HttpCode.NameTaken,
  [ErrorCode.DuplicateResource]: HttpCode.NameTaken,
  [ErrorCode.MessageTooLarge]: HttpCode.TooLarge,
  [ErrorCode.OffsetOutOfRange]: HttpCode.OffsetOutOfRange,
};

export function isExpected(error: unknown): boolean {
  return error instanceof HttpError || error instanceof KafkaError;
}

/** Anything but a refusal is our own bug, and is thrown on. */
export function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof KafkaError) return new HttpError(httpCodeOf(error), error.message);
  throw error;
}

/** Why a write did not store all of its records, if it did not. */
export function writeErrorOf({ error, unconfirmedCount }: Omit<Written, "offsets">): HttpError | undefined {
  if (!error || unconfirmedCount === 0) return error && toHttpError(error);
  return new HttpError(HttpCode.Unconfirmed, `${error.message}, so the record may or may not be stored`);
}

function httpCodeOf(error: KafkaError): HttpCode {
  if (error instanceof UnknownPartitionError) return HttpCode.NoSuchPartition;
  if (error instanceof MissingKeyError) return HttpCode.InvalidBody;
  if (error instanceof KeyReusedError) return HttpCode.KeyReused;
  return CODES[error.code] ?? HttpCode.Unavailable;
}
