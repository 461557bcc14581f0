/**
 * Kafka refuses a timestamp that is far ahead of its clock, and deletes a record whose timestamp is older than the
 * retention. Such a record is given the remote's time, and carries its own in a header.
 */
import type { Clock } from "../../host/mod.ts";
import type { NewRecord } from "../../protocol/records.ts";
import { LONG_MAX } from "../../protocol/schema.ts";
import { dropExpired } from "./expiry.ts";
import type { RemoteClock } from "./remote_clock.ts";

/** Kafka takes this whatever its limits are. */
export const NO_TIMESTAMP = -1;

const HOUR_MS = 3_600_000;
/** Kafka 4's defaults, for a user who may not see the topic's configs. */
const ASSUMED: TimestampLimits = { aheadMs: HOUR_MS, behindMs: 7 * 24 * HOUR_MS };
/** Hardly any topic keeps records for less, so a younger record is taken to be safe whatever the retention is. */
const SAFE_AGE_MS = 600_000;
/** A record must stay for long enough to be read, so only this share of the retention may have passed. */
const USABLE_SHARE = 0.9;
/** The remote's limits may be raised, so those that refusals have shown are kept no longer than this. */
const LEARNED_MS = HOUR_MS;
/** This code was written later, so a wall clock that shows less is wrong. */
const EARLIEST_NOW_MS = Date.UTC(2026, 0);

const AFTER = "message.timestamp.after.max.ms";
const BEFORE = "message.timestamp.before.max.ms";
/** Stood for both until Kafka 3.6. */
const DIFFERENCE = "message.timestamp.difference.max.ms";
/** Kafka has only the second of these. */
const SIGNS_OF_RIVULET = ["write.caching", "preallocate"];
export const TIMESTAMP_SETTINGS = [
  ...SIGNS_OF_RIVULET,
  AFTER,
  BEFORE,
  DIFFERENCE,
  "message.timestamp.type",
  "cleanup.policy",
  "retention.ms",
];

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const HEADER = "rivulet-timestamp";

/** How far from the remote's time a timestamp may be. */
export interface TimestampLimits {
  readonly aheadMs: number;
  readonly behindMs: number;
}

export function timestampLimitsOf(settings: Readonly<Record<string, string | undefined>> | undefined): TimestampLimits {
  if (!settings) return ASSUMED;
  // Rivulet 0.1.0 has neither setting, and takes any timestamp.
  const goesByTimestamps = (AFTER in settings || DIFFERENCE in settings) &&
    settings["message.timestamp.type"] !== "LogAppendTime";
  if (!goesByTimestamps) return { aheadMs: Infinity, behindMs: Infinity };
  const least = (...keys: string[]) =>
    Math.min(...keys.map((key) => Number(settings[key])).filter((ms) => ms >= 0 && ms < LONG_MAX));
  // Rivulet ages a record from its arrival.
  const expires = settings["cleanup.policy"]?.includes("delete") && !SIGNS_OF_RIVULET.every((key) => key in settings);
  const retentionMs = expires ? least("retention.ms") : Infinity;
  return { aheadMs: least(AFTER, DIFFERENCE), behindMs: Math.min(least(BEFORE, DIFFERENCE), retentionMs) };
}

/** The timestamps that one remote topic will take and keep, at one moment. */
export class TimestampRange {
  constructor(
    private readonly minMs: number,
    private readonly maxMs: number,
    private readonly stampMs: number,
    private readonly onKept?: (timestamp: number) => void,
  ) {}

  /** Returns the record itself if it may keep its timestamp. */
  admit(record: NewRecord): NewRecord {
    const { timestamp, headers = [] } = record;
    if (timestamp === NO_TIMESTAMP) return record;
    if (this.minMs <= timestamp && timestamp <= this.maxMs) {
      this.onKept?.(timestamp);
      return record;
    }
    // After an earlier uplink, the header has the record's own timestamp already.
    const isNoted = headers.some(({ key }) => decoder.decode(key) === HEADER);
    const note = { key: encoder.encode(HEADER), value: encoder.encode(String(timestamp)) };
    return { ...record, timestamp: this.stampMs, headers: isNoted ? headers : [...headers, note] };
  }
}

/** Outlasts a session, since a refusal ends one. */
export class Timestamps {
  /** By remote topic. */
  readonly #learned = new Map<string, TimestampLimits & { refusesNow: boolean; untilMs: number }>();
  /** By remote topic whose retention is hidden: the age of the oldest record that was sent there with its own timestamp. */
  readonly riskedAgesMs = new Map<string, number>();

  constructor(private readonly clock: Clock, private readonly remoteClock: RemoteClock) {}

  rangeFor(topic: string, limits: TimestampLimits): TimestampRange {
    const { aheadMs, behindMs } = limits;
    const learned = this.#learnedOf(topic);
    const nowMs = this.#nowMs;
    const noteRisk = (timestamp: number) => {
      const ageMs = nowMs - timestamp;
      if (ageMs > (this.riskedAgesMs.get(topic) ?? SAFE_AGE_MS)) this.riskedAgesMs.set(topic, ageMs);
    };
    if (limits !== ASSUMED) this.riskedAgesMs.delete(topic);
    return new TimestampRange(
      nowMs - Math.min(USABLE_SHARE * behindMs, learned.behindMs),
      nowMs + Math.min(aheadMs, learned.aheadMs),
      learned.refusesNow ? NO_TIMESTAMP : this.remoteClock.nowMs ?? NO_TIMESTAMP,
      limits === ASSUMED ? noteRisk : undefined,
    );
  }

  /** Narrows the range to leave out the worst of these refused records. Returns false if none has a timestamp. */
  learn(topic: string, refused: readonly { timestamp: number; isRestamped: boolean }[]): boolean {
    const nowMs = this.#nowMs;
    const [worst] = refused.filter(({ timestamp }) => timestamp !== NO_TIMESTAMP)
      .sort((a, b) => Math.abs(b.timestamp - nowMs) - Math.abs(a.timestamp - nowMs));
    if (!worst) return false;
    const learned = { ...this.#learnedOf(topic), untilMs: this.clock.monotonicMs() + LEARNED_MS };
    const limitMs = USABLE_SHARE * Math.abs(worst.timestamp - nowMs) - 1;
    if (worst.isRestamped) learned.refusesNow = true;
    else if (worst.timestamp > nowMs) learned.aheadMs = Math.min(learned.aheadMs, limitMs);
    else learned.behindMs = Math.min(learned.behindMs, limitMs);
    dropExpired(this.#learned, this.clock.monotonicMs());
    this.#learned.set(topic, learned);
    return true;
  }

  get #nowMs(): number {
    return this.remoteClock.nowMs ?? Math.max(this.clock.wallMs(), EARLIEST_NOW_MS);
  }

  #learnedOf(topic: string): TimestampLimits & { refusesNow: boolean } {
    const learned = this.#learned.get(topic);
    return learned && learned.untilMs > this.clock.monotonicMs()
      ? learned
      : { aheadMs: Infinity, behindMs: Infinity, refusesNow: false };
  }
}
