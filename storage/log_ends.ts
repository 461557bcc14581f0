/**
 * How far each log was committed when the node last stopped. It is kept apart from the logs, because a partition's
 * directory, or a further disk, that is put back from an earlier copy looks whole by itself.
 */
import { readChecked, writeChecked } from "./checked_file.ts";
import type { DataDirectory } from "./data_directory.ts";
import type { Log } from "./log.ts";

const LOG_ENDS_FILE = "log-ends";

type Offsets = Readonly<Record<string, number>>;

interface PartitionLog {
  readonly topicId: string | undefined;
  readonly index: number;
  readonly log: Log;
}

export class LogEnds {
  private constructor(private readonly home: DataDirectory, private readonly offsets: Offsets) {}

  static async open(home: DataDirectory): Promise<LogEnds> {
    return new LogEnds(home, await readChecked<Offsets>(home.host.disk, home.path, LOG_ENDS_FILE) ?? {});
  }

  hasGoneBack(stored: PartitionLog): boolean {
    return stored.log.endOffset < (this.offsets[keyOf(stored)] ?? 0);
  }

  /** Unless `logs` is complete, the others may be on a disk that is offline, and are remembered as they were. */
  async save(logs: readonly PartitionLog[], { isComplete }: { isComplete: boolean }): Promise<void> {
    const offsets = { ...isComplete ? {} : this.offsets };
    for (const stored of logs) {
      // A log that has gone back must still show it at the next start, if this run ended before it was dealt with.
      const offset = this.hasGoneBack(stored)
        ? this.offsets[keyOf(stored)]
        : Math.min(stored.log.highWatermark, stored.log.recoveryPoint);
      if (stored.topicId && offset > 0) offsets[keyOf(stored)] = offset;
    }
    if (JSON.stringify(offsets) === JSON.stringify(this.offsets)) return;
    await writeChecked(this.home.host.disk, this.home.path, LOG_ENDS_FILE, offsets);
  }
}

function keyOf({ topicId, index }: PartitionLog): string {
  return `${topicId}/${index}`;
}
