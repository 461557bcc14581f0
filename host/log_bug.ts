import type { Logger } from "./mod.ts";

/** Logs an exception that the broker outlives although nothing expected it. The simulator fails a run on such a line. */
export function logBug(logger: Logger, whatFailed: string, error: unknown): void {
  logger.error(`${whatFailed} failed because of a bug in Rivulet: ${error instanceof Error ? error.stack : error}`);
}
