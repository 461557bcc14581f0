/** What the sender of a rescue tells the leader about the idempotency keys of its batches. */
import { readBatchHeader } from "../../protocol/batch.ts";
import { isKeyed, nameOfKey, readMark } from "../../protocol/keyed_batch.ts";
import type { Log } from "../../storage/log.ts";
import type { RequestKeys } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";
import { ContentCounts, countContents, Prefix, prefixOf } from "./request_prefix.ts";

export const Key = is.tuple(is.integer, is.integer);

/** What the sender's log has under one key. */
const SentRequest = is.object({
  key: Key,
  offset: is.natural,
  count: is.natural,
  /** These three are those of its last batch. */
  fingerprint: is.natural,
  isLast: is.boolean,
  isSpread: is.boolean,
  /** Of its batch before the first that is in this message. */
  previousFingerprint: is.optional(is.natural),
  /** These are added when the leader asks for them. */
  prefix: is.optional(Prefix),
  earlier: is.optional(ContentCounts),
});
export type SentRequest = is.Infer<typeof SentRequest>;

export const SentKeys = is.object({
  requests: is.array(SentRequest),
  /** For each batch with a key that the sender remembers: which request it is of, and how many records come before it. */
  places: is.array(is.nullable(is.object({ at: is.natural, recordsBefore: is.natural }))),
});
export type SentKeys = is.Infer<typeof SentKeys>;

/**
 * The requests of which the leader must see the first `count` records before it stores anything of a message. With
 * `contents`, it wants those counted among them.
 */
export const WantedPrefixes = is.array(
  is.object({ at: is.natural, count: is.natural, contents: is.optional(is.array(is.string)) }),
);
export type WantedPrefixes = is.Infer<typeof WantedPrefixes>;

export function describeKeys(keys: RequestKeys, batches: readonly Uint8Array[]): SentKeys {
  const requests: SentRequest[] = [];
  const places: SentKeys["places"][number][] = batches.map(() => null);
  const keyed = batches.keys().filter((i) => isKeyed(readBatchHeader(batches[i])));
  for (const indexes of Map.groupBy(keyed, (i) => nameOfKey(readMark(batches[i]).key)).values()) {
    const indexAt = new Map(indexes.map((i) => [readBatchHeader(batches[i]).baseOffset, i]));
    const stored = keys.batchesOf(readMark(batches[indexes[0]]).key);
    const first = stored.findIndex(({ baseOffset }) => indexAt.has(baseOffset));
    if (first < 0) continue;
    let count = 0;
    for (const { baseOffset, nextOffset } of stored) {
      if (indexAt.has(baseOffset)) places[indexAt.get(baseOffset)!] = { at: requests.length, recordsBefore: count };
      count += nextOffset - baseOffset;
    }
    const { key, fingerprint, isLast, isSpread } = stored.at(-1)!;
    const previousFingerprint = stored[first - 1]?.fingerprint;
    requests.push({ key, offset: stored[0].baseOffset, count, fingerprint, isLast, isSpread, previousFingerprint });
  }
  return { requests, places };
}

export async function withPrefixes(log: Log, sent: SentKeys, wanted: WantedPrefixes): Promise<SentKeys> {
  const requests = [...sent.requests];
  for (const { at, count, contents } of wanted) {
    const request = requests[at];
    requests[at] = contents
      ? { ...request, earlier: await countContents(log, request.key, count, contents) }
      : { ...request, prefix: await prefixOf(log, request.key, count) };
  }
  return { ...sent, requests };
}
