/** Reading records within bounds, however large they are and however fast they come. */
import { type Query, request, type Topic, topicPath, urlOf } from "./api.ts";
import { plural } from "./format.ts";

const PAGE_RECORDS = 50;
/** Each takes a request of its own. */
export const MAX_NEWEST_PARTITIONS = 24;
const MAX_NEWEST_BYTES = 1_000_000;
const MAX_FIELD_LENGTH = 20_000;
const MAX_HEADERS = 100;

export interface Field {
  /** Base64 if `isBinary`. */
  readonly text: string;
  readonly isBinary: boolean;
  readonly isCut: boolean;
}

export interface ShownRecord {
  readonly partition: number;
  readonly offset: number;
  readonly timestamp: number;
  readonly key: Field | null;
  readonly value: Field | null;
  readonly headers: readonly { name: Field; value: Field | null }[];
  readonly headerCount: number;
}

export interface Page {
  readonly records: readonly ShownRecord[];
  readonly cursor: string;
  /** Of all values, before they were cut. */
  readonly length: number;
  /** The partitions that have no leader. */
  readonly offline?: readonly number[];
}

interface ServedRecord extends Pick<ShownRecord, "partition" | "offset" | "timestamp"> {
  key: string | null;
  value: string | null;
  key_format?: "binary";
  value_format?: "binary";
  headers: { key: string; value: string | null }[];
}

/** As text, because a value that was read as JSON would have its large numbers rounded. */
export async function readPage(topic: string, query: Query, signal: AbortSignal): Promise<Page> {
  const url = urlOf(`${topicPath(topic)}/records`, { format: "text", limit: PAGE_RECORDS, ...query });
  const { records, ...rest } = await request<{ records: ServedRecord[]; cursor: string }>(url, { signal });
  const length = records.reduce((sum, { value }) => sum + (value?.length ?? 0), 0);
  return { ...rest, length, records: records.map(toShown) };
}

/** The last records of one partition, or of the first few that have any. Newest first. */
export async function readNewest(topic: string, partition: number | undefined, signal: AbortSignal) {
  const { partitions } = await request<Topic>(urlOf(topicPath(topic)), { signal });
  const filled = partitions.filter((it) =>
    it.partition === (partition ?? it.partition) && it.end_offset !== it.beginning_offset
  );
  const chosen = filled.slice(0, MAX_NEWEST_PARTITIONS);
  const pages = await Promise.all(chosen.map(({ partition, beginning_offset, end_offset, size_bytes }) => {
    const stored = end_offset! - beginning_offset!;
    const fitting = Math.ceil(stored * MAX_NEWEST_BYTES / chosen.length / size_bytes!);
    // The very last offset may be a transaction's marker.
    const limit = Math.min(stored, PAGE_RECORDS, Math.max(2, fitting));
    return readPage(topic, { partition, offset: end_offset! - limit, limit, max_bytes: 2 * MAX_NEWEST_BYTES }, signal);
  }));
  return { records: newestFirst(pages.flatMap(({ records }) => records)), isPartial: filled.length > chosen.length };
}

/** Arrivals go on top whatever their timestamps, unless what is shown of their partition has already got past them. */
export function withArrivals(shown: readonly ShownRecord[], arrivals: readonly ShownRecord[]): ShownRecord[] {
  const isNew = ({ partition, offset }: ShownRecord) =>
    !shown.some((record) => record.partition === partition && record.offset >= offset);
  return [...newestFirst(arrivals.filter(isNew)), ...shown].slice(0, PAGE_RECORDS);
}

function newestFirst(records: readonly ShownRecord[]): ShownRecord[] {
  return records.toSorted((a, b) => b.timestamp - a.timestamp || b.offset - a.offset).slice(0, PAGE_RECORDS);
}

export function offlineRemark({ offline }: Page): string | undefined {
  return offline && `${plural(offline.length, "partition")} of this topic cannot be read right now.`;
}

function toShown({ partition, offset, timestamp, headers, ...record }: ServedRecord): ShownRecord {
  return {
    partition,
    offset,
    timestamp,
    key: record.key === null ? null : toField(record.key, record.key_format === "binary"),
    value: record.value === null ? null : toField(record.value, record.value_format === "binary"),
    headers: headers.slice(0, MAX_HEADERS).map(({ key, value }) => (
      { name: toField(key, false), value: value === null ? null : fromBase64(value) }
    )),
    headerCount: headers.length,
  };
}

function toField(text: string, isBinary: boolean): Field {
  // A mere slice would keep the whole string in memory.
  return { text: structuredClone(text.slice(0, MAX_FIELD_LENGTH)), isBinary, isCut: text.length > MAX_FIELD_LENGTH };
}

function fromBase64(base64: string): Field {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  try {
    return toField(new TextDecoder("utf-8", { fatal: true }).decode(bytes), false);
  } catch {
    return toField(base64, true);
  }
}
