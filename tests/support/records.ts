import { batchesIn } from "../../protocol/batch.ts";
import { encodeBatch, recordsIn } from "../../protocol/records.ts";

export const utf8 = (text) => new TextEncoder().encode(text);
export const textOf = (bytes) => bytes && new TextDecoder().decode(bytes);

/** A batch of records, each given as its value or as `{ key, value, timestamp }`. */
export function batchOf(values, options?) {
  return encodeBatch(
    values.map((value) => ({
      key: value.key === undefined ? null : utf8(value.key),
      value: value.value === null ? null : utf8(value.value ?? value),
      timestamp: value.timestamp ?? 1000,
    })),
    options,
  );
}

/** The records in a run of batches, as `{ offset, key, value, timestamp }`. */
export function recordsOf(bytes) {
  return [...batchesIn(bytes)].flatMap((batch) =>
    Array.from(
      recordsIn(batch),
      ({ offset, key, value, timestamp }) => ({ offset, key: textOf(key), value: textOf(value), timestamp }),
    )
  );
}
