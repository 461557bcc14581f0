/** Compares the records that two logs have of a keyed request, however each has cut them into batches. */
import type { KeyHash } from "../../protocol/keyed_batch.ts";
import { type NewRecord, recordsIn } from "../../protocol/records.ts";
import type { Log } from "../../storage/log.ts";
import * as is from "../base/shape.ts";

const CONTENT_BYTES = 15;

const crypto = () => process.getBuiltinModule("node:crypto");

export const Prefix = is.object({
  count: is.natural,
  /** If a batch ends there. */
  fingerprint: is.optional(is.natural),
  /** If the log still has all of those records. */
  digest: is.optional(is.string),
});
export type Prefix = is.Infer<typeof Prefix>;

/** How many records have each of the contents that were asked about, and how many have been removed, and so may have any. */
export const ContentCounts = is.object({ counts: is.array(is.natural), removed: is.natural });
export type ContentCounts = is.Infer<typeof ContentCounts>;

/** Among the first `count` records under the key. */
export async function countContents(
  log: Log,
  key: KeyHash,
  count: number,
  contents: readonly string[],
): Promise<ContentCounts> {
  const counts = new Map(contents.map((content) => [content, 0]));
  let removed = count;
  for await (const content of contentsUnder(log, key, count)) {
    if (counts.has(content)) counts.set(content, counts.get(content)! + 1);
    removed--;
  }
  return { counts: [...counts.values()], removed };
}

/** Of the first `count` records under the key. */
export async function prefixOf(log: Log, key: KeyHash, count: number): Promise<Prefix> {
  const hash = crypto().createHash("sha256");
  let [passed, hashed] = [0, 0];
  const last = log.requestKeys.batchesOf(key).find((it) => (passed += it.nextOffset - it.baseOffset) === count);
  for await (const content of contentsUnder(log, key, count)) hash.update(content), hashed++;
  return { count, fingerprint: last?.fingerprint, digest: hashed === count ? hash.digest("base64") : undefined };
}

/** A digest of all but the timestamp, which each attempt may get anew. */
export function contentOf({ key, value, headers = [] }: NewRecord): string {
  const hash = crypto().createHash("sha256");
  for (const bytes of [key, value, ...headers.flatMap((header) => [header.key, header.value])]) {
    hash.update(`${bytes?.length} `).update(bytes ?? "");
  }
  return hash.digest().toString("base64", 0, CONTENT_BYTES);
}

/** Of those among the first `count` records under the key that the log still has. */
async function* contentsUnder(log: Log, key: KeyHash, count: number): AsyncGenerator<string> {
  for (const { baseOffset, nextOffset } of log.requestKeys.batchesOf(key)) {
    if (count <= 0) return;
    const endOffset = Math.min(nextOffset, baseOffset + count);
    count -= nextOffset - baseOffset;
    if (baseOffset < log.startOffset) continue;
    for await (const batch of log.batches(baseOffset, nextOffset)) {
      for (const record of recordsIn(batch)) {
        if (record.offset >= baseOffset && record.offset < endOffset) yield contentOf(record);
      }
    }
  }
}

/** Undefined where that cannot be told. */
export function areAlike(a: Prefix, b: Prefix): boolean | undefined {
  if (a.fingerprint !== undefined && b.fingerprint !== undefined) return a.fingerprint === b.fingerprint;
  return a.digest && b.digest ? a.digest === b.digest : undefined;
}
