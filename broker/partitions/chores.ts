/** What compaction, retention, the scrub and repair share: they work in the background on logs that are in use. */
import { sleep } from "../../host/async.ts";
import type { Clock, Host } from "../../host/mod.ts";
import { Superseded } from "../../storage/log.ts";
import { DamageError } from "../../storage/log_reader.ts";
import type { Pace } from "../../storage/pace.ts";
import { NoRoom } from "../../storage/segment_draft.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Partition } from "./partition.ts";
import type { Replicas } from "./replicas.ts";

export interface ChoreContext extends Cluster {
  readonly host: Host;
  readonly config: BrokerConfig;
  readonly replicas: Replicas;
}

/** About a millisecond or two of work. Reads from the page cache never yield by themselves. */
const SLICE_BYTES = 256 * 1024;
/** A turn of the event loop that takes longer has had work to do. */
const IDLE_TURN_MS = 0.05;

/** Gives clients a turn between slices of a chore, and keeps it under a rate. Ends it by throwing once `signal` aborts. */
export function pacer(clock: Clock, bytesPerSecond: number, signal: AbortSignal): Pace {
  let sliceBytes = 0;
  return (bytes) => {
    signal.throwIfAborted();
    if ((sliceBytes += bytes) < SLICE_BYTES) return undefined;
    const delayMs = 1000 * sliceBytes / bytesPerSecond;
    sliceBytes = 0;
    return delayMs > 0 ? sleep(clock, delayMs, signal) : giveWay(clock, signal);
  };
}

/** Even a timer of 0 takes longer than a slice, so a chore waits for one only if others have work. */
async function giveWay(clock: Clock, signal: AbortSignal): Promise<void> {
  const startMs = clock.monotonicMs();
  await clock.nextTurn();
  if (clock.monotonicMs() - startMs > IDLE_TURN_MS) await sleep(clock, 0, signal);
}

/** Ends a chore that is to be tried again later. */
export class Postponed extends Error {}

/** Runs a chore on a partition that may be deleted, truncated or found damaged meanwhile. Undefined if it did not finish. */
export async function attempt<T>(
  { log }: Partition,
  signal: AbortSignal,
  chore: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return signal.aborted || !log.isOpen ? undefined : await chore();
  } catch (error) {
    // Whoever threw a `DamageError` has marked the segment for repair.
    const isExpected = error instanceof Superseded || error instanceof Postponed || error instanceof DamageError ||
      error === signal.reason;
    if (!isExpected && log.isOpen) log.storage.reportFault(error);
    return undefined;
  }
}

/** Runs the chores that write a new segment. One that found no room waits until there is more, since each try wears the disk. */
export class Rewriter {
  readonly #freeBytesAtFailure = new WeakMap<Partition, number>();

  constructor(private readonly host: Host, private readonly signal: AbortSignal) {}

  attempt<T>(partition: Partition, chore: () => Promise<T>): Promise<T | undefined> {
    const { log } = partition;
    const freeBytes = () => this.host.disk.space(log.directory).freeBytes;
    return attempt(partition, this.signal, async () => {
      const failedAt = this.#freeBytesAtFailure.get(partition);
      if (failedAt !== undefined && freeBytes() <= 1.25 * failedAt) return undefined;
      this.#freeBytesAtFailure.delete(partition);
      return await log.rewriteAlone(chore).catch((error) => {
        if (!(error instanceof NoRoom)) throw error;
        this.#freeBytesAtFailure.set(partition, freeBytes());
        this.host.logger.warn(
          `There is no room to compact or repair ${partition.name}; that waits until there is more`,
        );
        return undefined;
      });
    });
  }
}
