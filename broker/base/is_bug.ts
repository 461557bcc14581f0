import { ClosedError, StartupError } from "../../host/mod.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { isIoError } from "../../storage/context.ts";

/** Whether an error from disk or peer work belongs in `logBug`. A refusal, a failed disk and a closed file do not. */
export function isBug(error: unknown): boolean {
  return !(error instanceof KafkaError || error instanceof ClosedError || error instanceof StartupError ||
    isIoError(error));
}
