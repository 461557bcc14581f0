import type { OutputOptions } from "../options.ts";
import { report, rowsAsTable } from "../print.ts";
import { size } from "../wording.ts";

/** Each bucket is 1% wider than the one before, so any number of latencies takes little memory. */
const GROWTH = 1.01;
const LEAST_MS = 0.001;
const PERCENTILES = { p50: 0.5, p95: 0.95, p99: 0.99, p999: 0.999, max: 1 };

export class Latencies {
  readonly #counts = new Float64Array(2400);
  #total = 0;
  #maxMs = 0;

  add(latencyMs: number): void {
    const bucket = Math.ceil(Math.log(Math.max(1, latencyMs / LEAST_MS)) / Math.log(GROWTH));
    this.#counts[Math.min(bucket, this.#counts.length - 1)] += 1;
    this.#total++;
    this.#maxMs = Math.max(this.#maxMs, latencyMs);
  }

  /** At most 1% too high. */
  percentile(fraction: number): number {
    let below = 0;
    const bucket = this.#counts.findIndex((count) => (below += count) >= fraction * this.#total);
    return Math.min(this.#maxMs, LEAST_MS * GROWTH ** bucket);
  }
}

/** Rates from its making to the last record that it has counted. */
export class Meter {
  records = 0;
  readonly latencies = new Latencies();
  #bytes = 0;
  #endMs: number;
  #lastLook: { atMs: number; records: number; bytes: number };

  constructor(private readonly startMs = performance.now()) {
    this.#endMs = startMs;
    this.#lastLook = { atMs: startMs, records: 0, bytes: 0 };
  }

  count(records: number, bytes: number): void {
    this.records += records;
    this.#bytes += bytes;
    this.#endMs = performance.now();
  }

  /** With the rates since the last call. */
  progress(): string {
    const last = this.#lastLook;
    const now = this.#lastLook = { atMs: performance.now(), records: this.records, bytes: this.#bytes };
    const rates = ratesOf(now.records - last.records, now.bytes - last.bytes, now.atMs - last.atMs);
    return `${grouped(now.records)} records so far, now ${inWords(rates)}`;
  }

  report(options: OutputOptions): void {
    const { records } = this;
    const seconds = rounded((this.#endMs - this.startMs) / 1000);
    const rates = ratesOf(records, this.#bytes, this.#endMs - this.startMs);
    const latencyMs = Object.fromEntries(
      Object.entries(PERCENTILES).map(([name, fraction]) => [name, rounded(this.latencies.percentile(fraction))]),
    );
    report(options, { records, bytes: this.#bytes, seconds, ...rates, latencyMs }, [
      `${grouped(records)} records (${size(this.#bytes)}) in ${seconds} s: ${inWords(rates)}`,
      ...rowsAsTable([{ latency: "ms", ...latencyMs }]),
    ]);
  }
}

function ratesOf(records: number, bytes: number, elapsedMs: number) {
  const perSecond = (amount: number) => amount && Math.round(amount * 1000 / elapsedMs);
  return { recordsPerSecond: perSecond(records), bytesPerSecond: perSecond(bytes) };
}

function inWords({ recordsPerSecond, bytesPerSecond }: ReturnType<typeof ratesOf>): string {
  return `${grouped(recordsPerSecond)} records/s, ${size(bytesPerSecond)}/s`;
}

function grouped(amount: number): string {
  return amount.toLocaleString("en-US");
}

function rounded(amount: number): number {
  return Number(amount.toPrecision(3));
}
