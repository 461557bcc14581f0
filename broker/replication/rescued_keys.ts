/**
 * What a rescue does with a batch that has an idempotency key. Its script may have repeated the request in the leader's
 * history, or may still do so. Where it is in doubt, the records are stored without their key, since twice beats never.
 */
import { readBatchHeader } from "../../protocol/batch.ts";
import { isKeyed, readMark } from "../../protocol/keyed_batch.ts";
import { recordCountOf, type RequestKeys } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";

/** Each batch looks at all those of its request, so a longer one loses its key. */
const MAX_BATCHES = 256;

/** Where a batch stands among those that its request has in the sender's log. */
export const PlaceInRequest = is.object({
  recordsBefore: is.natural,
  previousFingerprint: is.optional(is.natural),
  lastFingerprint: is.natural,
});
export type PlaceInRequest = is.Infer<typeof PlaceInRequest>;

/** Null unless the batch has a key that the sender still remembers. */
export function placeInRequest(keys: RequestKeys, batch: Uint8Array): PlaceInRequest | null {
  const header = readBatchHeader(batch);
  if (!isKeyed(header)) return null;
  const batches = keys.batchesOf(readMark(batch).key, MAX_BATCHES);
  const at = batches.findIndex(({ baseOffset }) => baseOffset === header.baseOffset);
  if (at < 0) return null;
  return {
    recordsBefore: recordCountOf(batches.slice(0, at)),
    previousFingerprint: batches[at - 1]?.fingerprint,
    lastFingerprint: batches.at(-1)!.fingerprint,
  };
}

/** Whether the leader has stored the whole of the same request since `forkOffset`. */
export function wasRepeated(keys: RequestKeys, batch: Uint8Array, place: PlaceInRequest, forkOffset: number): boolean {
  const newest = keys.newest(readMark(batch).key);
  return newest?.fingerprint === place.lastFingerprint && newest.isLast && newest.baseOffset >= forkOffset;
}

/** Whether the leader has under the key just what the sender has before this batch. */
export function canKeepKey(keys: RequestKeys, batch: Uint8Array, place: PlaceInRequest): boolean {
  const { key } = readMark(batch);
  const newest = keys.newest(key);
  return newest?.fingerprint === place.previousFingerprint && !newest?.isLast &&
    recordCountOf(keys.batchesOf(key, MAX_BATCHES)) === place.recordsBefore;
}
