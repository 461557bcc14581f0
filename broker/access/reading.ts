/** Reads across partitions and nodes, within a bound, alone or for a group. */
import { sleep } from "../../host/async.ts";
import { batchesIn } from "../../protocol/batch.ts";
import { recordsIn, recordSizeBound, type StoredRecord } from "../../protocol/records.ts";
import type { Move, Position, ReaderId, Standing } from "../coordinators/groups/readers.ts";
import { askReaders, isUnanswered } from "./groups.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { findTopic } from "./find_topic.ts";
import type { TopicState } from "../metadata/records.ts";
import { hasRecordsAfter } from "./router.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError } from "../http/errors.ts";

export const DEFAULT_BYTES = 1024 * 1024;
const MAX_BYTES = 2 * DEFAULT_BYTES;
export const MAX_WAIT_MS = 60_000;
/** A wait is made of these, so that it notices new leaders, new partitions and leases that have ended. */
const ROUND_MS = 500;
/** How long a read waits while slow readers hold all the room: enough for those that have stalled to be cut off. */
const ROOM_WAIT_MS = 10_000;

export interface Limits {
  readonly maxBytes: number;
  readonly maxRecords: number;
}

/** What is left of a read's limits. */
interface Room {
  maxBytes: number;
  maxRecords: number;
  takenBytes: number;
}

/** What was read of one partition. `offset` is the next to read. */
export interface Page extends Position {
  readonly records: readonly StoredRecord[];
  /** How many offsets retention had removed before they were read. */
  readonly skipped: number;
  /** In a group: the reader's position before. */
  readonly seen?: number | null;
}

export interface Round {
  readonly pages: Page[];
  /** The partitions for which no leader answered. */
  readonly unreached: TopicIdPartition[];
}

export function partitionsOf({ id, partitions }: TopicState): TopicIdPartition[] {
  return partitions.map((_, index) => ({ topicId: id, index }));
}

export function checkPartition(name: string, partitionCount: number, index: number): void {
  if (index < partitionCount) return;
  throw new HttpError(
    HttpCode.NoSuchPartition,
    `Topic ${name} has no partition ${index}; its last is ${partitionCount - 1}`,
  );
}

export function findPartition(services: Services, name: string, index: number): TopicIdPartition {
  const topic = findTopic(services, name);
  checkPartition(name, topic.partitions.length, index);
  return { topicId: topic.id, index };
}

/**
 * Repeats `round` until it has records, the time is up or the client has gone. A round may get past aborted records
 * without finding any to show, and is then repeated at once.
 */
export async function poll(
  { host: { clock }, router }: Services,
  waitMs: number,
  hasGone: () => boolean,
  round: (waitMs: number) => Promise<Page[]>,
): Promise<Page[]> {
  const deadlineMs = clock.monotonicMs() + Math.min(waitMs, MAX_WAIT_MS);
  for (let roundMs = 0;; roundMs = Math.max(0, Math.min(ROUND_MS, deadlineMs - clock.monotonicMs()))) {
    const endMs = clock.monotonicMs() + roundMs;
    const pages = await round(roundMs);
    if (pages.some(({ records }) => records.length > 0) || router.closed.aborted) return pages;
    if (pages.length === 0 && (clock.monotonicMs() >= deadlineMs || hasGone())) return pages;
    // With no leader to wait at, a round ends early.
    const unusedMs = endMs - clock.monotonicMs();
    if (pages.length === 0 && unusedMs > 0) await sleep(clock, Math.min(unusedMs, ROUND_MS / 10), router.closed);
  }
}

/**
 * One partition after another until the limits are reached, which leaves the rest of a backlog to other readers. A
 * negative offset is for the earliest. Only partitions in which the read has got further have a page.
 */
export async function readPages(
  services: Services,
  positions: readonly Position[],
  limits: Limits,
  { waitMs, turn }: { waitMs: number; turn: number },
): Promise<Round> {
  const partitions = positions.map((position) => ({ ...position, offset: Math.max(0, position.offset) }));
  const extents = await services.router.survey({ partitions, maxWaitMs: waitMs });
  const hasAnyNews = partitions.some((partition, at) => hasRecordsAfter(partition, extents[at]));
  // News ends a wait before the other leaders have answered.
  const unreached = hasAnyNews && waitMs > 0 ? [] : positions.filter((_, at) => extents[at] === null);
  const fill = async (room: Room) => {
    const pages: Page[] = [];
    for (let i = 0; i < positions.length && (room.takenBytes === 0 || room.maxBytes > 0) && room.maxRecords > 0; i++) {
      const at = (i + turn) % positions.length;
      if (!hasRecordsAfter(partitions[at], extents[at])) continue;
      const offset = Math.max(positions[at].offset, extents[at]!.startOffset);
      const page = await readPage(services, { ...positions[at], offset }, room);
      if (page.offset > offset) {
        pages.push({ ...page, skipped: positions[at].offset < 0 ? 0 : offset - positions[at].offset });
      }
    }
    return pages;
  };
  return { pages: hasAnyNews ? await inTurn(services, limits, fill) : [], unreached };
}

/**
 * Only a few reads run at once. One that waits, for a new leader or for the room that slow readers hold, leaves its turn
 * to the others, and then starts over.
 */
export async function inTurn<Result>(
  { host: { clock }, router, requestMemory, slowReaders }: Services,
  { maxBytes, maxRecords }: Limits,
  read: (room: Room) => Promise<Result>,
): Promise<Result> {
  const deadlineMs = clock.monotonicMs() + ROOM_WAIT_MS;
  const wantedBytes = Math.min(maxBytes, MAX_BYTES);
  /** Of a first record that did not fit, so that it is not read again in vain. */
  let neededBytes = 1;
  const attempt = async () => {
    const { roomBytes } = slowReaders;
    if (roomBytes < neededBytes) return undefined;
    const room = { maxBytes: Math.min(wantedBytes, roomBytes), maxRecords, takenBytes: 0 };
    const result = await read(room);
    neededBytes = room.takenBytes;
    if (neededBytes > roomBytes) return undefined;
    if (roomBytes < wantedBytes && room.maxBytes <= 0) slowReaders.makeRoom();
    return { result };
  };
  for (;; await slowReaders.untilRoom(deadlineMs)) {
    const outcome = await router.patiently(() => requestMemory.pageReads.run(attempt));
    if (outcome) return outcome.result;
  }
}

/** Takes what it reads from `room`, counting decompressed bytes. A first record is taken however large it is. */
export async function readPage(
  { router, meters: { traffic } }: Services,
  position: Position,
  room: Room,
): Promise<Page> {
  const { bytes, nextOffset } = await router.readOnce({ ...position, maxBytes: Math.max(1, room.maxBytes) });
  const records: StoredRecord[] = [];
  for (const batch of batchesIn(bytes)) {
    traffic.countOut(position.topicId, batch.length, 0);
    for (const record of recordsIn(batch)) {
      if (record.offset < position.offset) continue;
      const recordBytes = recordSizeBound(record);
      room.maxBytes -= recordBytes;
      if ((room.maxBytes < 0 && room.takenBytes > 0) || room.maxRecords === 0) {
        return { ...position, offset: record.offset, records, skipped: 0 };
      }
      room.maxRecords--;
      room.takenBytes += recordBytes;
      records.push(record);
      traffic.countOut(position.topicId, 0, 1);
    }
  }
  return { ...position, offset: nextOffset, records, skipped: 0 };
}

export interface GroupRead extends Limits {
  readonly reader: ReaderId;
  readonly partitions: readonly TopicIdPartition[];
  readonly leaseMs: number;
  /** Of an instance's read, which throws FencedInstanceId once there is a later one. */
  readonly readId?: string;
  /** With a cursor to remember its place, a reader gets past markers and aborted records without a lease. */
  readonly hasCursor?: boolean;
  /** Null is for the earliest. */
  startOf(partition: TopicIdPartition, standing: Standing): number | null;
  hasGone(): boolean;
}

/** Reads first and leases afterwards, so that a reader which is only waiting holds nothing. */
export async function readForGroup(
  services: Services,
  read: GroupRead,
  waitMs: number,
): Promise<Round & { standings: Standing[] }> {
  const { reader, partitions, leaseMs, readId } = read;
  const needsNoLease = ({ records }: Page) => read.hasCursor && records.length === 0;
  const standings = await askReaders(services, "look", reader, partitions);
  const free = partitions.flatMap((partition, at) =>
    standings[at].isLeasedToOther
      ? []
      : [{ ...partition, offset: read.startOf(partition, standings[at]) ?? -1, seen: standings[at].position }]
  );
  const turn = Math.floor(services.host.random.fraction() * free.length);
  const { pages, unreached } = await readPages(services, free, read, { waitMs, turn });
  if (pages.length === 0 || read.hasGone()) return { pages: [], unreached, standings };
  const [passed, wanted] = [pages.filter(needsNoLease), pages.filter((page) => !needsNoLease(page))];
  if (wanted.length === 0) return { pages: passed, unreached, standings };
  const granted = await askReaders(services, "take", reader, wanted.map(moveOf), leaseMs, { readId }).catch((error) => {
    if (read.hasCursor || !isUnanswered(error)) throw error;
    // The reader may have been moved past these records. To send them may repeat them, but to fail might skip them.
    return wanted.map(() => true);
  });
  // Another reader was quicker everywhere, and there may be more elsewhere.
  return granted.includes(true)
    ? { pages: [...passed, ...wanted.filter((_, at) => granted[at])], unreached, standings }
    : await readForGroup(services, read, 0);
}

export function moveOf({ topicId, index, offset, seen = null }: Page): Move {
  return { topicId, index, offset, seen };
}
