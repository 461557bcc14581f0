import { sleep } from "../../host/async.ts";
import type { Clock, Host } from "../../host/mod.ts";
import type { Pace } from "../../storage/pace.ts";
import { Superseded } from "../../storage/log.ts";
import { DamageError } from "../../storage/log_reader.ts";
import { NoRoom } from "../../storage/segment_draft.ts";
import type { Partition } from "./partition.ts";

/** About a millisecond or two of work. Reads from the page cache never yield by themselves. */
const SLICE_BYTES = 256 * 1024;

/** Gives clients a turn between slices of a chore, and keeps it under a rate. Ends it by throwing once `signal` aborts. */
export function pacer(clock: Clock, bytesPerSecond: number, signal: AbortSignal): Pace {
  let sliceBytes = 0;
  return (bytes) => {
    signal.throwIfAborted();
    if ((sliceBytes += bytes) < SLICE_BYTES) return undefined;
    const delayMs = 1000 * sliceBytes / bytesPerSecond;
    sliceBytes = 0;
    return sleep(clock, delayMs, signal);
  };
}

/** Ends a chore that is to be tried again later. */
export class PutOff extends Error {}

/** Runs a chore on a partition that may be deleted, truncated or found damaged meanwhile. Undefined if it did not end. */
export async function attempt<T>(
  { log }: Partition,
  signal: AbortSignal,
  chore: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return signal.aborted || !log.isOpen ? undefined : await chore();
  } catch (error) {
    // Damage has marked its segment for repair.
    const isExpected = error instanceof Superseded || error instanceof PutOff || error instanceof DamageError ||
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
