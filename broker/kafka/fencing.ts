import { ErrorCode } from "../../protocol/errors.ts";

/**
 * Each API gained PRODUCER_FENCED in some version, `knownSince`. Older versions report INVALID_PRODUCER_EPOCH instead.
 */
export function fencingCode(errorCode: ErrorCode, version: number, knownSince: number): ErrorCode {
  return errorCode === ErrorCode.ProducerFenced && version < knownSince ? ErrorCode.InvalidProducerEpoch : errorCode;
}
