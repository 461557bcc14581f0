import { InvariantError } from "./invariant.ts";
import type { Logger } from "./mod.ts";

/**
 * The fate of an exception that nothing expected, where the broker can outlive it: it costs only the work at hand, and is
 * logged. The simulator fails a run on such a line. A broken invariant cannot be outlived, and stops the process.
 */
export function logBug(logger: Logger, whatFailed: string, error: unknown): void {
  logger.error(`${whatFailed} failed because of a bug in Rivulet: ${error instanceof Error ? error.stack : error}`);
  // As a rejection that nothing handles, since a caller further up would catch an exception.
  if (error instanceof InvariantError) Promise.reject(error);
}
