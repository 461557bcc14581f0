import { ErrorCode } from "../../protocol/errors.ts";

/** PRODUCER_FENCED came to each API with some version. Before it, a bad epoch meant the same. */
export function fencingCode(errorCode: ErrorCode, version: number, knownSince: number): ErrorCode {
  return errorCode === ErrorCode.ProducerFenced && version < knownSince ? ErrorCode.InvalidProducerEpoch : errorCode;
}
