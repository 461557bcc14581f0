/** Reading records within bounds, however large they are and however far apart. */
import { type ApiError, type Query, request, topicPath, urlOf } from "./api.ts";
import { count, plural } from "./format.ts";
import type { Field } from "./record_fields.ts";

export const PAGE_RECORDS = 50;
export const RETRY_MS = 2000;
const MAX_FIELD_BYTES = 20_000;
const MAX_HEADERS = 100;

export interface ShownRecord {
  readonly partition: number;
  readonly offset: number;
  readonly timestamp: number;
  readonly key: Field | null;
  readonly value: Field | null;
  readonly headers: readonly { name: Field; value: Field | null }[];
  readonly headerCount: number;
}

/** One reply of `GET /topics/{topic}/search`, or several that follow each other. */
export interface Page {
  readonly records: readonly ShownRecord[];
  readonly start: string;
  readonly cursor: string;
  readonly done: boolean;
  /** How many offsets lie on either side of the cursor. */
  readonly older: number;
  readonly newer: number;
  readonly undecided?: number;
  readonly skipped?: Readonly<Record<number, number>>;
  readonly offline?: readonly number[];
}

interface Served extends Omit<Page, "records"> {
  records: (Pick<ShownRecord, "partition" | "offset" | "timestamp"> & {
    key: string | null;
    value: string | null;
    headers: { key: string; value: string | null }[];
  })[];
  lengths: [number | null, number | null][];
}

export function idOf({ partition, offset }: ShownRecord): string {
  return `${partition}:${offset}`;
}

export async function readStep(topic: string, query: Query, signal: AbortSignal): Promise<Page> {
  const url = urlOf(`${topicPath(topic)}/search`, { format: "binary", cut: MAX_FIELD_BYTES, ...query });
  const { records, lengths, ...rest } = await request<Served>(url, { signal });
  return { ...rest, records: records.map((record, at) => toShown(record, lengths[at])) };
}

/** Adds a step to a page that is not yet full, or begins one. */
export async function fill(topic: string, query: Query, page: Page | undefined, signal: AbortSignal): Promise<Page> {
  const rest = page && { cursor: page.cursor, limit: PAGE_RECORDS - page.records.length };
  const step = await readStep(topic, { ...query, limit: PAGE_RECORDS, ...rest }, signal);
  if (!page) return step;
  const skipped = { ...step.skipped, ...page.skipped };
  return { ...step, start: page.start, skipped, records: [...page.records, ...step.records] };
}

export function isFull(page: Page | undefined): page is Page {
  return page !== undefined && (page.done || page.records.length >= PAGE_RECORDS);
}

/** Whether asking again may help. */
export function mayPass({ status }: ApiError): boolean {
  return status < 400 || status === 429 || status >= 500;
}

/** What cannot be shown at present, and why. */
export function remarksOn({ offline, undecided }: Page): string[] {
  return [
    offline &&
    `The records of ${offline.length > 1 ? `${count(offline.length)} partitions` : `partition ${offline[0]}`}` +
      " are left out, because no leader answers.",
    undecided && `A transaction that is still open holds back the last ${plural(undecided, "offset")}.`,
  ].filter((remark) => typeof remark === "string");
}

function toShown(
  { partition, offset, timestamp, key, value, headers }: Served["records"][number],
  [keyLength, valueLength]: Served["lengths"][number],
): ShownRecord {
  return {
    partition,
    offset,
    timestamp,
    key: fromBase64(key, keyLength),
    value: fromBase64(value, valueLength),
    headers: headers.slice(0, MAX_HEADERS).map(({ key, value }) => {
      const name = new TextEncoder().encode(key);
      return { name: { bytes: name, length: name.length }, value: fromBase64(value, null) };
    }),
    headerCount: headers.length,
  };
}

function fromBase64(base64: string | null, length: number | null): Field | null {
  if (base64 === null) return null;
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  // The length of a header is not given, so one that fills the limit is taken to have been cut.
  return { bytes, length: length ?? bytes.length + Number(bytes.length === MAX_FIELD_BYTES) };
}
