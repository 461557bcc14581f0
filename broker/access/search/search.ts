/**
 * One step of a search through a topic: the partitions merged by time, oldest or newest first, and perhaps filtered.
 *
 * A step does a bounded amount of work and keeps nothing, so the next may go to any node. All that it hands on is a
 * position in each partition. Records of one partition always come in the order of their offsets, whatever their dates.
 * The scans hold no record, since there may be thousands of partitions; those that are chosen are read once more.
 */
import type { Clock } from "../../../host/mod.ts";
import { recordSizeBound, type StoredRecord } from "../../../protocol/records.ts";
import { Turns } from "../../base/turns.ts";
import type { Position } from "../../coordinators/groups/http_readers.ts";
import type { Limits } from "../page_reader.ts";
import type { Filter } from "./filter.ts";
import { leaderChanged, type Match, type Pages, PartitionScan, type Plan } from "./partition_scan.ts";

export const STEP_BYTES = 16 * 1024 * 1024;
/** Every partition must be looked at before the first record can be chosen. Those first reads share this much. */
const FIRST_READS_BYTES = 32 * 1024 * 1024;
const MIN_READ_BYTES = 16 * 1024;
const MAX_READ_BYTES = 1024 * 1024;
const MAX_HELD_MATCHES = 10_000;
/** A date before 2001, or over a day ahead, comes from a clock that was not set. */
const FIRST_LIKELY_MS = Date.UTC(2001, 0);
const LIKELY_LEAD_MS = 86_400_000;
/** Likely, too early and too late. */
const KINDS_OF_DATE = 3;

export interface Search extends Limits {
  /** `finalOffset` is the log's start when going backwards, and otherwise its stable offset. */
  readonly starts: readonly (Position & { readonly finalOffset: number })[];
  readonly isBackwards: boolean;
  readonly filter?: Filter;
  /** Keys, values and headers' values are cut to this length. */
  readonly maxFieldBytes: number;
  /** About how much to look at. */
  readonly stepBytes: number;
  readonly nowMs: number;
}

export interface Found {
  readonly index: number;
  readonly record: StoredRecord;
  /** Of the key and the value, before they were cut. */
  readonly lengths: readonly [number | null, number | null];
}

export interface Step {
  readonly found: Found[];
  /** By partition: where the next step starts. */
  readonly offsets: Record<number, number>;
  readonly isDone: boolean;
  readonly scannedBytes: number;
}

export async function searchStep(clock: Clock, pages: Pages, search: Search): Promise<Step> {
  const pageReader = givingWay(clock, pages);
  const { starts, isBackwards, filter, maxRecords, maxFieldBytes, stepBytes } = search;
  const readBytes = Math.min(MAX_READ_BYTES, stepBytes, Math.floor(FIRST_READS_BYTES / starts.length));
  const plan: Plan = {
    pageReader,
    isBackwards,
    filter,
    readBytes: Math.max(MIN_READ_BYTES, readBytes),
    maxMatches: Math.min(maxRecords, Math.ceil(MAX_HELD_MATCHES / starts.length)),
    sizeOf: (record) => recordSizeBound(withFields(record, (bytes) => bytes.subarray(0, maxFieldBytes))),
  };
  const scans = starts.map(({ offset, finalOffset, ...partition }) =>
    new PartitionScan(plan, partition, offset, finalOffset)
  );
  const matches = await merge(scans, search);
  return {
    found: await readMatches(pageReader, search, matches),
    offsets: Object.fromEntries(scans.map(({ index, position }) => [index, position])),
    isDone: scans.every(({ isDone }) => isDone),
    scannedBytes: scans.reduce((sum, { recordBytes }) => sum + recordBytes, 0),
  };
}

/** The page reader pauses only by bytes, and a step may make thousands of small reads, or unpack a batch for each. */
function givingWay(clock: Clock, pages: Pages): Pages {
  const turns = new Turns(clock);
  return {
    async read(starts, limits) {
      await turns.giveWay();
      return await pages.read(starts, limits);
    },
  };
}

async function merge(scans: readonly PartitionScan[], search: Search): Promise<Match[]> {
  for (const scan of scans) if (!scan.isDone) await scan.advance();
  const matches: Match[] = [];
  let [matchBytes, costBytes] = [0, 0];
  for (let kind = 0; matches.length < search.maxRecords; kind = (kind + 1) % KINDS_OF_DATE) {
    const leaders = leadersOf(scans, search);
    if (leaders.length === 0) break;
    while (!leaders[kind]) kind = (kind + 1) % KINDS_OF_DATE;
    const scan = leaders[kind];
    if (scan.next) {
      matchBytes += scan.next.bytes;
      if (matchBytes > search.maxBytes && matches.length > 0) break;
      matches.push(scan.take());
    } else {
      if (costBytes >= search.stepBytes) break;
      costBytes -= scan.costBytes;
      await scan.advance();
      costBytes += scan.costBytes;
    }
  }
  return matches;
}

/**
 * By kind of date, the scan that is next by time. Dates that are far too early or too late would put a partition behind all others, or
 * them behind it, so each of those kinds has a leader of its own, and the leaders take turns.
 */
function leadersOf(scans: readonly PartitionScan[], { isBackwards, nowMs }: Search): PartitionScan[] {
  const leaders: PartitionScan[] = [];
  for (const scan of scans) {
    const { timestamp, isDone } = scan;
    if (isDone) continue;
    if (timestamp === undefined) return [scan];
    const kind = timestamp < FIRST_LIKELY_MS ? 1 : timestamp > nowMs + LIKELY_LEAD_MS ? 2 : 0;
    const best = leaders[kind]?.timestamp;
    if (best === undefined || (isBackwards ? timestamp >= best : timestamp < best)) leaders[kind] = scan;
  }
  return leaders;
}

/** Leaves out any that compaction has removed meanwhile. */
async function readMatches(pageReader: Pages, search: Search, matches: readonly Match[]): Promise<Found[]> {
  const found = new Map<Match, Found>();
  for (const [index, own] of Map.groupBy(matches, ({ index }) => index)) {
    const wanted = new Map(own.map((match) => [match.offset, match]));
    const offsets = [...wanted.keys()].sort((a, b) => a - b);
    for (let offset: number | undefined = offsets[0]; offset !== undefined;) {
      const start: Position = { topicId: search.starts[0].topicId, index, offset };
      const limits = { maxBytes: MAX_READ_BYTES, maxRecords: offsets.at(-1)! - start.offset + 1 };
      const [page] = await pageReader.read([start], limits);
      if (!page) throw leaderChanged();
      for (const record of page.records) {
        const match = wanted.get(record.offset);
        if (!match) continue;
        const lengths = [record.key?.length ?? null, record.value?.length ?? null] as const;
        // A view would keep the whole read in memory. What is longer than a read has that to itself.
        const keep = (bytes: Uint8Array) =>
          Math.min(bytes.length, search.maxFieldBytes) > MAX_READ_BYTES ? bytes : bytes.slice(0, search.maxFieldBytes);
        found.set(match, { index, record: withFields(record, keep), lengths });
      }
      offset = offsets.find((offset) => offset >= page.offset);
    }
  }
  return matches.flatMap((match) => found.get(match) ?? []);
}

function withFields(record: StoredRecord, change: (bytes: Uint8Array) => Uint8Array): StoredRecord {
  const { key, value, headers } = record;
  return {
    ...record,
    key: key && change(key),
    value: value && change(value),
    headers: headers.map(({ key, value }) => ({ key: change(key), value: value && change(value) })),
  };
}
