/** Which records were aborted. The markers in the log are the only index, so there is none to lose or to keep in step. */
import { type BatchHeader, readBatchHeader } from "../protocol/batch.ts";
import { readMarker } from "../protocol/marker.ts";
import type { Log } from "./log.ts";
import { scanBatches } from "./log_reader.ts";
import type { Span, Transactions } from "./transactions.ts";

const MAX_FAR_ENDS = 64;

type Ended = Span & { readonly isCommit: boolean };

/** Transactions that ended beyond a range, kept so that reading through a long one does not search for its end each time. */
const farEnds = new WeakMap<Transactions, Ended[]>();

/**
 * The aborted transactions of a range below the last stable offset. Where there are several, each starts at its first
 * batch in the range and they are in that order, which is the only way that kafkajs reads the list right.
 */
export async function findAborted(log: Log, offset: number, endOffset: number): Promise<Span[]> {
  let aborted = log.transactions.abortedIn(offset, endOffset, log.marks.sparseBelow);
  if (!aborted || (aborted.length > 1 && aborted.some(({ firstOffset }) => firstOffset < offset))) {
    const { ended, open } = await readTransactions(log, offset, endOffset);
    aborted = [...ended, ...await findEnds(log, open, endOffset)].filter(({ isCommit }) => !isCommit);
  }
  return aborted.sort((a, b) => a.firstOffset - b.firstOffset);
}

/** `open` has the first offset, by producer id, of each that goes on past the range. */
async function readTransactions(log: Log, offset: number, endOffset: number) {
  const ended: Ended[] = [];
  const open = new Map<number, number>();
  for await (const batch of log.outlines(offset, endOffset)) {
    const header = readBatchHeader(batch);
    const { producerId, baseOffset } = header;
    if (!header.transactional || header.recordCount === 0) continue;
    const marker = readMarker(batch, header);
    const firstOffset = open.get(producerId);
    if (!marker) open.set(producerId, firstOffset ?? baseOffset);
    else if (open.delete(producerId)) ended.push({ ...marker, firstOffset: firstOffset!, markerOffset: baseOffset });
  }
  return { ended, open };
}

/** Takes each transaction out of `open` as it finds its marker. */
async function findEnds(log: Log, open: Map<number, number>, fromOffset: number): Promise<Ended[]> {
  const known = farEnds.get(log.transactions) ?? [];
  const ended: Ended[] = [];
  const close = (producerId: number, markerOffset: number, isCommit: boolean): void => {
    ended.push({ producerId, firstOffset: open.get(producerId)!, markerOffset, isCommit });
    open.delete(producerId);
  };

  for (const { producerId, firstOffset, markerOffset, isCommit } of known) {
    const seenOffset = open.get(producerId) ?? -1;
    if (firstOffset <= seenOffset && seenOffset < markerOffset) close(producerId, markerOffset, isCommit);
  }
  if (open.size === 0) return ended;
  const knownCount = ended.length;
  for await (const batch of log.outlines(fromOffset, log.highWatermark)) {
    const marker = readMarker(batch);
    if (marker && open.has(marker.producerId)) {
      close(marker.producerId, readBatchHeader(batch).baseOffset, marker.isCommit);
    }
    if (open.size === 0) break;
  }
  farEnds.set(log.transactions, [...known, ...ended.slice(knownCount)].slice(-MAX_FAR_ENDS));
  // Damage has taken their markers, and nothing may be shown that is not known to be committed.
  for (const producerId of open.keys()) close(producerId, log.highWatermark, false);
  return ended;
}

/** Returns a test of whether a batch holds aborted records. Give it batches in the order of the log. */
export function abortedBy(spans: readonly Span[]): (header: BatchHeader) => boolean {
  const latestFirst = Map.groupBy(spans.toReversed(), ({ producerId }) => producerId);
  return ({ transactional, control, producerId, baseOffset }) => {
    const own = transactional && !control && latestFirst.get(producerId) || [];
    while (own.length > 0 && own.at(-1)!.markerOffset < baseOffset) own.pop();
    return own.length > 0 && own.at(-1)!.firstOffset <= baseOffset;
  };
}

/** Each batch of a range below the last stable offset, and whether it was aborted. `scratch` is as for `scanBatches`. */
export async function* judgeBatches(
  log: Log,
  offset: number,
  endOffset: number,
  scratch?: Uint8Array,
): AsyncGenerator<{ batch: Uint8Array; header: BatchHeader; isAborted: boolean }> {
  // A segment at a time bounds the list.
  const ends = [...log.segments.map(({ baseOffset }) => baseOffset).filter((end) => end < endOffset), endOffset];
  for (const end of ends.filter((end) => end > offset)) {
    const isAborted = abortedBy(await findAborted(log, offset, end));
    for await (const batch of scanBatches(log, offset, end, scratch)) {
      const header = readBatchHeader(batch);
      yield { batch, header, isAborted: isAborted(header) };
    }
    offset = end;
  }
}
