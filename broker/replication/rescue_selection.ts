/**
 * Which batches a replica must send for the leader to show all that the replica's history committed. A transaction that
 * was open where the two logs diverge has a marker in each, and must be seen whole if either commits it.
 */
import { At, type BatchHeader, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { emptyBatch } from "../../protocol/filter_batch.ts";
import { isKeyed, nameOfKey, readMark, stampKeptRows, stampMark } from "../../protocol/keyed_batch.ts";
import { type Marker, readMarker } from "../../protocol/marker.ts";
import { walkRecords } from "../../protocol/records.ts";
import { setInt64 } from "../../protocol/writer.ts";
import type { Log } from "../../storage/log.ts";

const MAX_READS = 100;

interface BatchOutcome {
  readonly batch: Uint8Array;
  readonly header: BatchHeader;
  /** A batch outside any transaction counts as committed. */
  readonly outcome: "committed" | "aborted" | "open";
  /** Where its transaction ends, if it is in one that does. */
  readonly markerOffset?: number;
}

type PlacedMarker = Marker & { readonly offset: number };

/**
 * Reads a log's data batches with the outcome of their transactions, as of when the reader was made. It reads to the log's
 * end, since the high watermark here may be behind what was committed.
 */
export class OutcomeReader {
  readonly endOffset: number;
  readonly #open: ReadonlyMap<number, number>;

  constructor(private readonly log: Log) {
    this.endOffset = log.endOffset;
    this.#open = new Map(log.transactions.open);
  }

  /** A second reader runs ahead to each transaction's marker, so only the markers in between are kept. */
  async *from(offset: number): AsyncGenerator<BatchOutcome> {
    const { log, endOffset } = this;
    offset = Math.max(offset, log.startOffset);
    await using ahead = markersIn(log, offset, endOffset);
    const upcoming = new Map<number, PlacedMarker[]>();
    const markersOf = async (producerId: number) => {
      while (!upcoming.has(producerId)) {
        const { done, value } = await ahead.next();
        if (done) return [];
        upcoming.getOrInsert(value.producerId, []).push(value);
      }
      return upcoming.get(producerId)!;
    };
    for await (const batch of log.batches(offset, endOffset)) {
      const header = readBatchHeader(batch);
      const { baseOffset, producerId } = header;
      // A batch that compaction has emptied still has its idempotency key.
      if (header.recordCount === 0 && !isKeyed(header)) continue;
      if (header.control) {
        const markers = await markersOf(producerId);
        markers.shift();
        if (markers.length === 0) upcoming.delete(producerId);
      } else if (!header.transactional) {
        yield { batch, header, outcome: "committed" };
      } else if (baseOffset >= (this.#open.get(producerId) ?? Infinity)) {
        yield { batch, header, outcome: "open" };
      } else {
        const [marker] = await markersOf(producerId);
        yield { batch, header, outcome: marker?.isCommit ? "committed" : "aborted", markerOffset: marker?.offset };
      }
    }
  }
}

export function stillOpen({ name }: { readonly name: string }): KafkaError {
  return new KafkaError(ErrorCode.ConcurrentTransactions, `The rescue waits for a transaction in ${name} to end`);
}

/** In a compacted topic, the leader recognises what it has already by these. */
export function* keysIn(batch: Uint8Array): Generator<string> {
  for (const { cursor } of walkRecords(batch)) yield nameOf(cursor.key());
}

export function nameOf(key: Uint8Array | null): string {
  return key?.toBase64() ?? "";
}

async function* markersIn(log: Log, offset: number, endOffset: number): AsyncGenerator<PlacedMarker> {
  for await (const batch of log.outlines(offset, endOffset)) {
    const header = readBatchHeader(batch);
    const marker = readMarker(batch, header);
    if (marker) yield { ...marker, offset: header.baseOffset };
  }
}

/** The leader already shows a "shared" batch to its readers. An "undecided" one has a marker in neither log. */
type RescueStatus = "shared" | "missing" | "aborted" | "undecided";

export interface Selection {
  /** No batch outside these is missing. */
  readonly startOffset: number;
  readonly endOffset: number;
  from(offset: number): AsyncGenerator<BatchOutcome & { readonly status: RescueStatus; readonly spansFork: boolean }>;
}

/** The logs diverge at `forkOffset`. `askLeader` tells which of the transactions that were open there it has committed. */
export async function selectForRescue(
  log: Log,
  forkOffset: number,
  askLeader: (producerIds: number[]) => Promise<readonly number[]>,
): Promise<Selection> {
  const openAtFork = await findOpenAtFork(log, forkOffset);
  const committedByLeader = new Set(openAtFork.size > 0 ? await askLeader([...openAtFork.keys()]) : []);
  const ownMarkers = await firstMarkers(log, forkOffset, new Set(openAtFork.keys()));
  const reader = new OutcomeReader(log);

  const isAcrossFork = ({ header: { producerId, transactional }, markerOffset }: BatchOutcome) =>
    transactional && openAtFork.has(producerId) && markerOffset === ownMarkers.get(producerId)?.offset;
  const statusOf = (
    { header: { baseOffset, producerId }, outcome }: BatchOutcome,
    spansFork: boolean,
  ): RescueStatus => {
    const isInBoth = baseOffset < forkOffset;
    if (spansFork && committedByLeader.has(producerId)) return isInBoth ? "shared" : "missing";
    if (outcome === "committed") return isInBoth && !spansFork ? "shared" : "missing";
    return outcome === "open" && !spansFork && !isInBoth ? "undecided" : "aborted";
  };
  // Two logs are compared only from where both have records, so a fork at this one's start may really lie before it.
  const firstKeyOffset = forkOffset === log.startOffset ? 0 : forkOffset;
  return {
    startOffset: Math.min(firstKeyOffset, ...openAtFork.values()),
    endOffset: reader.endOffset,
    async *from(offset) {
      for (const batch of removedKeyedBatches(log, Math.max(offset, firstKeyOffset))) {
        yield { batch, header: readBatchHeader(batch), outcome: "committed", spansFork: false, status: "missing" };
      }
      for await (const each of reader.from(offset)) {
        const spansFork = isAcrossFork(each);
        yield { ...each, spansFork, status: statusOf(each, spansFork) };
      }
    },
  };
}

/** A key outlives its records. Each batch that has been removed is made again, with its key and with no records. */
function* removedKeyedBatches(log: Log, offset: number): Generator<Uint8Array> {
  for (
    let row;
    (row = log.requestKeys.firstFrom(offset)) && row.nextOffset <= log.startOffset;
    offset = row.nextOffset
  ) {
    const batch = emptyBatch(row.baseOffset, 0, row.nextOffset - row.baseOffset);
    setInt64(batch, At.baseTimestamp, 0); // Or it would pass for the filler of lost offsets.
    stampMark(batch, row);
    stampKeptRows(batch, log.requestKeys.size);
    yield batch;
  }
}

/** Results are cached, since the search reads the whole log, and a rescue that has to wait is tried again every second. */
const searches = new WeakMap<Log, { offset: number; revision: number; openAtFork: Map<number, number> }>();

/** By producer id: the first offset of each transaction that was open at `offset`, if any has batches from there on. */
async function findOpenAtFork(log: Log, offset: number): Promise<ReadonlyMap<number, number>> {
  const { revision } = log;
  const known = searches.get(log);
  if (known?.offset === offset && known.revision === revision) return known.openAtFork;
  const openAtFork = new Map<number, number>();
  if (offset <= log.startOffset || !await hasTransactionsFrom(log, offset)) return openAtFork;
  for await (const batch of log.outlines(log.startOffset, offset)) {
    const { transactional, control, recordCount, producerId, baseOffset } = readBatchHeader(batch);
    if (control) openAtFork.delete(producerId);
    else if (transactional && recordCount > 0) openAtFork.getOrInsert(producerId, baseOffset);
  }
  searches.set(log, { offset, revision, openAtFork });
  return openAtFork;
}

async function hasTransactionsFrom(log: Log, offset: number): Promise<boolean> {
  if (log.transactions.isUnused) return false;
  for await (const batch of log.outlines(offset, log.endOffset)) if (readBatchHeader(batch).transactional) return true;
  return false;
}

/** By producer id: the first marker that each has from `offset` on. */
export async function firstMarkers(
  log: Log,
  offset: number,
  producerIds: ReadonlySet<number>,
): Promise<Map<number, PlacedMarker>> {
  const markers = new Map<number, PlacedMarker>();
  if (producerIds.size === 0) return markers;
  for await (const marker of markersIn(log, offset, log.endOffset)) {
    if (producerIds.has(marker.producerId)) markers.getOrInsert(marker.producerId, marker);
    if (markers.size === producerIds.size) break;
  }
  return markers;
}

/** Whether a log has grown past what a rescue has read. Throws if it keeps doing so, and the rescue is tried again later. */
export function mustReadOn({ log, name }: { log: Log; name: string }, offset: number, reads: number): boolean {
  if (offset >= log.endOffset) return false;
  if (reads < MAX_READS) return true;
  throw new KafkaError(ErrorCode.RequestTimedOut, `The rescue waits for a pause in the writes to ${name}`);
}

/** Names the idempotency key of a batch that has one. */
export function requestOf(batch: Uint8Array): string | undefined {
  return isKeyed(readBatchHeader(batch)) ? nameOfKey(readMark(batch).key) : undefined;
}
