/** The control batch that ends a producer's transaction in one partition. */
import { readBatchHeader } from "./batch.ts";
import { encodeBatch, recordsIn } from "./records.ts";
import { decode, encode, int16, int32, struct } from "./schema.ts";

export interface Marker {
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly isCommit: boolean;
  readonly coordinatorEpoch: number;
}

/** Every marker has this size. */
export const MARKER_BYTES = 78;

const ABORT = 0;
const COMMIT = 1;

const markerKey = struct({ version: int16, type: int16 });
const markerValue = struct({ version: int16, coordinatorEpoch: int32 });

export function encodeMarker(marker: Marker, timestamp: number): Uint8Array {
  const { producerId, producerEpoch, isCommit, coordinatorEpoch } = marker;
  const key = encode(markerKey, { version: 0, type: isCommit ? COMMIT : ABORT });
  const value = encode(markerValue, { version: 0, coordinatorEpoch });
  return encodeBatch([{ key, value, timestamp }], { producerId, producerEpoch, transactional: true, control: true });
}

/** Undefined for a batch of records, and for a marker that compaction has emptied. */
export function readMarker(batch: Uint8Array, header = readBatchHeader(batch)): Marker | undefined {
  if (!header.control || header.recordCount === 0) return undefined;
  const [{ key, value }] = recordsIn(batch);
  return {
    producerId: header.producerId,
    producerEpoch: header.producerEpoch,
    isCommit: decode(markerKey, key!).type === COMMIT,
    coordinatorEpoch: decode(markerValue, value!).coordinatorEpoch,
  };
}
