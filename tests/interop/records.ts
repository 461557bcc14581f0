import { Buffer } from "node:buffer";

/** Recent, so that retention leaves the records alone, but plainly not the time at which they are sent. */
export const AN_HOUR_AGO = Date.now() - 3_600_000;

const base64 = (data) => data === null ? null : Buffer.from(data).toString("base64");

/** A record in the form that the drivers take. */
export function record({ partition = 0, timestamp = AN_HOUR_AGO, key = null, value, headers = [] }) {
  return {
    partition,
    timestamp,
    key: base64(key),
    value: base64(value),
    headers: headers.map(([key, value]) => ({ key, value: base64(value) })),
  };
}

/** Every shape of record that a broker or codec might mangle. The label tells one set from another. */
export function awkwardRecords(label) {
  const everyByte = Array.from({ length: 256 }, (_, byte) => byte);
  const severalCodecBlocks = Array.from({ length: 20_000 }, (_, line) => `line ${line % 1000}`).join();
  return [
    { key: label, value: "plain", headers: [["trace", label]] },
    { key: null, value: "no key" },
    { key: "no value", value: null },
    { key: "", value: "" },
    { key: everyByte, value: everyByte, headers: [["binary", everyByte]] },
    { key: "\uFEFFключ", value: "値 🌊", headers: [["größe", "✓"], ["twice", "1"], ["twice", "2"]] },
    { key: "large", value: severalCodecBlocks },
  ].map((fields, index) => record({ ...fields, timestamp: AN_HOUR_AGO + (index % 2 ? -index : index) * 1000 }));
}

/** The records as a consumer should see them, when they are all that the topic holds. */
export function withOffsets(records) {
  const nextOffsets = new Map();
  return records.map((each) => {
    const offset = nextOffsets.get(each.partition) ?? 0;
    nextOffsets.set(each.partition, offset + 1);
    return { ...each, offset };
  });
}
