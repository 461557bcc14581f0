/** Builds batches field by field, without the code under test, so that any field can be wrong. */
import { compress } from "../../protocol/compression/mod.ts";
import { crc32c } from "../../protocol/crc32c.ts";
import { concat } from "../../protocol/writer.ts";
import { join } from "./support.ts";

export function varint(value) {
  const bytes = [];
  let rest = value < 0 ? -2n * BigInt(value) - 1n : 2n * BigInt(value);
  for (; rest > 127n; rest /= 128n) bytes.push(Number(rest % 128n) + 128);
  return [...bytes, Number(rest)];
}

export const field = (bytes) => bytes === null ? varint(-1) : [...varint(bytes.length), ...bytes];

/** Every part is given as its encoded bytes. */
export function rawRecord({
  timestampDelta = varint(0),
  offsetDelta = varint(0),
  key = field([1]),
  value = field([2, 3]),
  headers = varint(0),
  lengthError = 0,
} = {}) {
  const body = join([0], timestampDelta, offsetDelta, key, value, headers);
  return join(varint(body.length + lengthError), body);
}

export function rawBatch({
  records = [rawRecord()],
  codec = 0,
  body = compress(codec, join(...records)),
  flags = 0,
  baseOffset = 0n,
  magic = 2,
  recordCount = records.length,
  lastOffsetDelta = recordCount - 1,
  baseTimestamp = 1000n,
  maxTimestamp = baseTimestamp,
  producerId = -1n,
  producerEpoch = -1,
  baseSequence = -1,
  lengthError = 0,
  crcError = 0,
} = {}) {
  const batch = concat([new Uint8Array(61), body]);
  const view = new DataView(batch.buffer);
  view.setBigInt64(0, baseOffset);
  view.setInt32(8, batch.length - 12 + lengthError);
  view.setInt32(12, -1);
  view.setInt8(16, magic);
  view.setInt16(21, codec | flags);
  view.setInt32(23, lastOffsetDelta);
  view.setBigInt64(27, baseTimestamp);
  view.setBigInt64(35, maxTimestamp);
  view.setBigInt64(43, producerId);
  view.setInt16(51, producerEpoch);
  view.setInt32(53, baseSequence);
  view.setInt32(57, recordCount);
  view.setUint32(17, crc32c(batch.subarray(21)) ^ crcError);
  return batch;
}
