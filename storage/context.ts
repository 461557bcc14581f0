import type { Histogram } from "../host/histogram.ts";
import { errnoOf, type Host } from "../host/mod.ts";
import { KafkaError } from "../protocol/errors.ts";

/** What the logs in one directory share. */
export interface StorageContext {
  readonly host: Host;
  readonly syncDurations: Histogram;
  /** How long the node has run, over all its starts. Ages are measured by this, since the wall clock may be wrong. */
  runningMs(): number;
  /** Reports a failed disk operation. Unless `isPassing` holds for it, this takes the directory offline. */
  reportFault(error: unknown): void;
}

/** Whether a disk operation failed for want of something that may come back, having harmed nothing. */
export function isPassing(error: unknown): boolean {
  // An append words its failure for a client, and keeps the disk's own as the cause.
  if (error instanceof KafkaError) return isPassing(error.cause);
  return ["ENOSPC", "EDQUOT", "EMFILE", "ENFILE"].includes(errnoOf(error) ?? "");
}
