import type { BackgroundQueue } from "../host/async.ts";
import type { Histogram } from "../host/histogram.ts";
import { errnoOf, type Host, SyncError } from "../host/mod.ts";
import { KafkaError } from "../protocol/errors.ts";
import type { RangeMemory } from "./range_memory.ts";
import type { Scratch } from "./scratch.ts";
import type { StorageMemory } from "./storage_memory.ts";
import type { SyncTimer } from "./sync_timer.ts";
import type { TailBudget } from "./tail_budget.ts";

/** What the logs in one directory share. */
export interface StorageContext {
  readonly host: Host;
  readonly memory: StorageMemory;
  readonly syncDurations: Histogram;
  readonly syncTimer: SyncTimer;
  readonly rangeMemory: RangeMemory;
  readonly scratch: Scratch;
  readonly tailBudget: TailBudget;
  /** For the checkpoints that come by the clock, which do so together for all the logs that one request wrote to. */
  readonly checkpointQueue: BackgroundQueue;
  /** How long the node has run, over all its starts. Ages are measured by this, since the wall clock may be wrong. */
  runningMs(): number;
  /** The age of a record that was written at that running time. It includes the time switched off, where that is known. */
  elapsedSince(runningMs: number): number;
  /**
   * Reports a read, a chore or a write that failed and left the logs as they were. An I/O error takes the directory
   * offline, unless `isShortage` holds for it. Any other exception says nothing about the disk, and is only logged.
   */
  reportFault(error: unknown): void;
  /** After this, memory may no longer describe the files. So any cause but a shortage takes the directory offline. */
  reportFailedChange(error: unknown): void;
}

/** Whether the operating system refused or failed, as opposed to our own code. */
export function isIoError(error: unknown): boolean {
  if (error instanceof KafkaError) return isIoError(error.cause);
  if (error instanceof SuppressedError) return isIoError(error.error) || isIoError(error.suppressed);
  // Node's codes for a wrong argument or a bad compressed stream, such as ERR_OUT_OF_RANGE, have underscores.
  return error instanceof SyncError || /^[A-Z\d]+$/.test(errnoOf(error) ?? "");
}

/** Whether a disk operation failed for want of something that may come back, having harmed nothing. */
export function isShortage(error: unknown): boolean {
  // An append words its failure for a client, and keeps the disk's own as the cause.
  if (error instanceof KafkaError) return isShortage(error.cause);
  // A `using` failed to clean up after another failure.
  if (error instanceof SuppressedError) {
    return isIoError(error) && [error.error, error.suppressed].every((part) => isShortage(part) || !isIoError(part));
  }
  return ["ENOSPC", "EDQUOT", "EMFILE", "ENFILE"].includes(errnoOf(error) ?? "");
}
