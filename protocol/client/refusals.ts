import { ErrorCode, KafkaError } from "../errors.ts";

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
