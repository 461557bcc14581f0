/** Tells whether two logs begin a keyed request with the same records, however each has cut them into batches. */
import type { KeyHash } from "../../protocol/keyed_batch.ts";
import { recordsIn } from "../../protocol/records.ts";
import type { Log } from "../../storage/log.ts";
import * as is from "../base/shape.ts";

export const Prefix = is.object({
  count: is.natural,
  /** If a batch ends there. */
  fingerprint: is.optional(is.natural),
  /** If the log still has all of those records. It leaves out their timestamps, which each attempt may get anew. */
  digest: is.optional(is.string),
});
export type Prefix = is.Infer<typeof Prefix>;

/** Of the first `count` records under the key. */
export async function prefixOf(log: Log, key: KeyHash, count: number): Promise<Prefix> {
  const hash = process.getBuiltinModule("node:crypto").createHash("sha256");
  const add = (bytes: Uint8Array | null) => hash.update(`${bytes?.length} `).update(bytes ?? "");
  let [passed, hashed] = [0, 0];
  let fingerprint;
  for (const { baseOffset, nextOffset, ...mark } of log.requestKeys.batchesOf(key)) {
    if (passed >= count) break;
    const endOffset = Math.min(nextOffset, baseOffset + count - passed);
    passed += nextOffset - baseOffset;
    if (passed === count) fingerprint = mark.fingerprint;
    if (baseOffset < log.startOffset) continue;
    for await (const batch of log.batches(baseOffset, nextOffset)) {
      for (const record of recordsIn(batch)) {
        if (record.offset < baseOffset || record.offset >= endOffset) continue;
        add(record.key);
        add(record.value);
        for (const header of record.headers) hash.update(header.key), add(header.value);
        hashed++;
      }
    }
  }
  return { count, fingerprint, digest: hashed === count ? hash.digest("base64") : undefined };
}

/** Undefined where that cannot be told. */
export function areAlike(a: Prefix, b: Prefix): boolean | undefined {
  if (a.fingerprint !== undefined && b.fingerprint !== undefined) return a.fingerprint === b.fingerprint;
  return a.digest && b.digest ? a.digest === b.digest : undefined;
}
