import { ErrorCode, KafkaError } from "../errors.ts";

export interface Outcome {
  readonly errorCode: number;
  readonly errorMessage?: string | null;
}

/** Returns a response, or a part of one, unless it has an error. */
export function accepted<Part extends Outcome>(part: Part): Part {
  if (part.errorCode === ErrorCode.None) return part;
  throw errorOf(part);
}

/** What went wrong, and what to do about it if that is known. */
export interface Diagnosis {
  readonly problem: string;
  readonly remedy?: string;
  /** Whether `problem` already says what could not be done, as in "Cannot reach ...". */
  readonly namesAction?: boolean;
}

/** Keeps the parts of its message apart, so that a caller can add those that are missing or give a better remedy. */
export class DiagnosedError extends KafkaError {
  constructor(code: ErrorCode, readonly diagnosis: Diagnosis, options?: ErrorOptions) {
    const { problem, remedy } = diagnosis;
    super(code, remedy === undefined ? problem : `${problem}; ${remedy}`, options);
  }
}

export function diagnosisOf(error: KafkaError): Diagnosis {
  return error instanceof DiagnosedError ? error.diagnosis : { problem: error.message };
}

/** The protocol has one string for an error. Rivulet's brokers write it as "Cannot ACTION: CAUSE; REMEDY", or a part of that. */
export function parseErrorMessage(errorMessage: string): Diagnosis {
  const [problem, ...rest] = errorMessage.split("; ");
  return { problem, remedy: rest.length > 0 ? rest.join("; ") : undefined, namesAction: problem.startsWith("Cannot ") };
}

/** A refusal that came without a message, as many do. Its code is put into words instead. */
export class UnexplainedRefusal extends KafkaError {}

export function errorOf({ errorCode, errorMessage }: Outcome): KafkaError {
  if (errorMessage) return new DiagnosedError(errorCode, parseErrorMessage(errorMessage));
  const words = ErrorCode[errorCode]?.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  return new UnexplainedRefusal(errorCode, words || `Error code ${errorCode}`);
}
