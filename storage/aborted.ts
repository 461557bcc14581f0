/** Which records were aborted. The markers in the log are the only index, so there is none to lose or to keep in step. */
import { type BatchHeader, readBatchHeader } from "../protocol/batch.ts";
import { readMarker } from "../protocol/marker.ts";
import type { Log } from "./log.ts";
import type { Span, Transactions } from "./transactions.ts";

const MAX_FAR_ENDS = 64;

/** Transactions that ended beyond a range, kept so that reading through a long one does not search for its end each time. */
const farEnds = new WeakMap<Transactions, (Span & { isCommit: boolean })[]>();

/** The aborted transactions that may have records in a range below the last stable offset, in the order of their markers. */
export async function findAborted(log: Log, offset: number, endOffset: number): Promise<Span[]> {
  const { transactions } = log;
  const remembered = transactions.abortedIn(offset, endOffset, log.marks.sparseBelow);
  if (remembered) return remembered;

  const known = farEnds.get(transactions) ?? farEnds.set(transactions, []).get(transactions)!;
  const undecided = new Map<number, number>();
  const aborted: Span[] = [];
  const decide = (producerId: number, markerOffset: number, isCommit: boolean) => {
    const span = { producerId, firstOffset: undecided.get(producerId)!, markerOffset };
    undecided.delete(producerId);
    if (!isCommit) aborted.push(span);
    return span;
  };

  for await (const batch of log.batches(offset, endOffset)) {
    const { producerId, baseOffset, transactional, recordCount } = readBatchHeader(batch);
    if (!transactional || recordCount === 0) continue;
    const marker = readMarker(batch);
    if (!marker) undecided.set(producerId, undecided.get(producerId) ?? baseOffset);
    else if (undecided.has(producerId)) decide(producerId, baseOffset, marker.isCommit);
  }
  for (const { producerId, firstOffset, markerOffset, isCommit } of known) {
    const seenOffset = undecided.get(producerId) ?? -1;
    if (firstOffset <= seenOffset && seenOffset < markerOffset) decide(producerId, markerOffset, isCommit);
  }
  for await (const batch of undecided.size > 0 ? log.batches(endOffset, log.highWatermark) : []) {
    const marker = readMarker(batch);
    if (!marker || !undecided.has(marker.producerId)) continue;
    const { producerId, isCommit } = marker;
    if (known.push({ ...decide(producerId, readBatchHeader(batch).baseOffset, isCommit), isCommit }) > MAX_FAR_ENDS) {
      known.shift();
    }
    if (undecided.size === 0) break;
  }
  // Damage has taken their markers, and nothing may be shown that is not known to be committed.
  for (const producerId of undecided.keys()) decide(producerId, log.highWatermark, false);
  return aborted;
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

/** Each batch of a range below the last stable offset, and whether it was aborted. */
export async function* judgeBatches(
  log: Log,
  offset: number,
  endOffset: number,
): AsyncGenerator<{ batch: Uint8Array; header: BatchHeader; isAborted: boolean }> {
  // A segment at a time bounds the list.
  const ends = [...log.segments.map(({ baseOffset }) => baseOffset).filter((end) => end < endOffset), endOffset];
  for (const end of ends.filter((end) => end > offset)) {
    const isAborted = abortedBy(await findAborted(log, offset, end));
    for await (const batch of log.batches(offset, end)) {
      const header = readBatchHeader(batch);
      yield { batch, header, isAborted: isAborted(header) };
    }
    offset = end;
  }
}
