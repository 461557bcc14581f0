/** One round of a read by a member of a group that holds leases on its partitions, in place of an assignment. */
import type { Random } from "../../host/mod.ts";
import type { Move, PartitionProgress, ReaderId } from "../coordinators/groups/http_readers.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { askReaders, type GroupAccess, isUnanswered } from "./groups.ts";
import type { Limits, Page, PageReader, Round } from "./page_reader.ts";

interface Dependencies extends GroupAccess {
  readonly host: { readonly random: Random };
  readonly pageReader: PageReader;
}

export interface GroupRead extends Limits {
  readonly reader: ReaderId;
  readonly partitions: readonly TopicIdPartition[];
  readonly leaseMs: number;
  /** Identifies a consumer instance's read, which throws FencedInstanceId once a later one has begun. */
  readonly readId?: string;
  /** A reader that remembers its own position gets past markers and aborted records without a lease. */
  readonly tracksOwnPosition?: boolean;
  /** The offset at which to read a partition, or null for the earliest. */
  startOf(partition: TopicIdPartition, progress: PartitionProgress): number | null;
  hasGone(): boolean;
}

/** Reads first and leases afterwards, so that a reader which is only waiting holds nothing. */
export async function readForGroup(
  dependencies: Dependencies,
  read: GroupRead,
  waitMs: number,
): Promise<Round & { progresses: PartitionProgress[] }> {
  const { reader, partitions, leaseMs, readId } = read;
  const needsNoLease = ({ records }: Page) => read.tracksOwnPosition && records.length === 0;
  const progresses = await askReaders(dependencies, "look", reader, partitions);
  const free = partitions.flatMap((partition, at) =>
    progresses[at].isLeasedToOther
      ? []
      : [{ ...partition, offset: read.startOf(partition, progresses[at]) ?? -1, seen: progresses[at].position }]
  );
  const firstIndex = Math.floor(dependencies.host.random.fraction() * free.length);
  const { pages, unreached } = await dependencies.pageReader.readAvailable(free, read, { waitMs, firstIndex });
  if (pages.length === 0 || read.hasGone()) return { pages: [], unreached, progresses };
  const [passed, wanted] = [pages.filter(needsNoLease), pages.filter((page) => !needsNoLease(page))];
  if (wanted.length === 0) return { pages: passed, unreached, progresses };
  const granted = await askReaders(dependencies, "take", reader, wanted.map(moveOf), leaseMs, { readId }).catch(
    (error) => {
      if (read.tracksOwnPosition || !isUnanswered(error)) throw error;
      // The reader may have been moved past these records. To send them may repeat them, but to fail might skip them.
      return wanted.map(() => true);
    },
  );
  // Another reader was quicker everywhere, and there may be more elsewhere.
  return granted.includes(true)
    ? { pages: [...passed, ...wanted.filter((_, at) => granted[at])], unreached, progresses }
    : await readForGroup(dependencies, read, 0);
}

export function moveOf({ topicId, index, offset, seen = null }: Page): Move {
  return { topicId, index, offset, seen };
}
