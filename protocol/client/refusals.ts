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

/** A refusal that came without a message, as many do. Its code is put into words instead. */
export class UnexplainedRefusal extends KafkaError {}

export function errorOf({ errorCode, errorMessage }: Outcome): KafkaError {
  if (errorMessage) return new KafkaError(errorCode, errorMessage);
  const words = ErrorCode[errorCode]?.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  return new UnexplainedRefusal(errorCode, words || `Error code ${errorCode}`);
}
