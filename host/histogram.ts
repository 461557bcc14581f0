/** The upper ends of the buckets, from an fsync on a fast disk to a request that has timed out. */
export const BUCKETS_MS = [0.25, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, Infinity];

/** Counts durations without allocating, so that it may stand on the data path. */
export class Histogram {
  /** Each duration is in one bucket only. */
  readonly counts: number[] = BUCKETS_MS.map(() => 0);
  sumMs = 0;

  observe(durationMs: number): void {
    let bucket = 0;
    while (durationMs > BUCKETS_MS[bucket]) bucket++;
    this.counts[bucket]++;
    this.sumMs += durationMs;
  }
}
